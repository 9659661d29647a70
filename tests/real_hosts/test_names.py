"""A session never speaks as another, and never reads another's mail."""

import shlex

import pytest

from real_hosts.rig import Say, until

pytestmark = pytest.mark.hosts

SECRET = "For ada alone."


@pytest.mark.parametrize("launched_with", [{}, {"BULMA_AGENT": "cy"}], ids=["no-name", "another-name"])
def test_a_second_codex_terminal_has_a_name_of_its_own(world, codex, launched_with):
    codex.install()
    first = codex.open(BULMA_AGENT="ada")
    assert "You are ada (bound)" in first.turn("bulma-bus whoami").results[0]
    world.mail("ada", SECRET)

    second = codex.open(**launched_with)
    turn = second.turn(
        "bulma-bus whoami", "bulma-bus read", "bulma-bus join cy", "bulma-bus whoami", "bulma-bus send bob Hello"
    )

    assert "Your name is ada" not in turn.opening
    assert "You are ada" not in turn.results[0]
    assert SECRET not in turn.requests[-1].text
    assert "You are cy (bound)" in turn.results[3]
    assert "from cy" in world.bus("read --as bob")
    assert SECRET in first.turn("bulma-bus read").results[0]


def test_codex_keeps_its_name_over_clear_and_a_quick_restart(world, codex):
    codex.install()
    terminal = codex.open(BULMA_AGENT="ada")
    terminal.turn("bulma-bus start developer --job dev-1 --body 'Add a login form.'")

    terminal.clear()
    cleared = terminal.turn("bulma-bus whoami")
    assert "You are ada (bound)" in cleared.results[0]
    assert "Add a login form." in cleared.opening

    terminal.quit()
    restarted = codex.open(BULMA_AGENT="ada").turn("bulma-bus whoami")
    assert "You are ada (bound)" in restarted.results[0]
    assert "Add a login form." in restarted.opening


def test_claudes_mcp_server_keeps_the_name_over_clear_and_continue(world, claude):
    claude.install("--mcp")
    world.bus("join bob")

    def speaks_as_ada(terminal):
        terminal.turn(claude.mcp("send", target="bob", body=f"Message {len(world.model.turns)}."))
        return "from ada" in world.bus("read --as bob")

    terminal = claude.open(*claude.ALLOW_SHELL, *claude.ALLOW_MCP)
    terminal.turn("bulma-bus join ada")
    until(lambda: "mcp__bulma-bus__send" in terminal.turn().requests[0].text, "the MCP server to start")
    assert speaks_as_ada(terminal)
    terminal.clear()
    assert speaks_as_ada(terminal)
    terminal.quit()

    terminal = claude.open(*claude.CONTINUE, *claude.ALLOW_MCP)
    until(lambda: "mcp__bulma-bus__send" in terminal.turn().requests[0].text, "the MCP server to start")
    assert speaks_as_ada(terminal)
    terminal.clear()
    assert speaks_as_ada(terminal)


@pytest.mark.parametrize("direction", ["claude-starts-codex", "codex-starts-claude", "claude-starts-claude"])
def test_a_host_launched_from_another_is_not_its_parent(request, world, direction):
    parent, child = map(request.getfixturevalue, direction.split("-starts-"))
    parent.install()
    child.install()
    prompt, inner = child.prepare(
        None, ["bulma-bus whoami", "bulma-bus read", "bulma-bus send bob Hello", "bulma-bus join cy"]
    )

    def launch(turn):
        world.mail("ada", SECRET)
        return shlex.join(child.headless(prompt, *child.ALLOW_SHELL)) + " </dev/null"

    flags = (*parent.ALLOW_SHELL, *parent.NO_SANDBOX)  # the child has to reach the model
    outer = parent.run("bulma-bus whoami", launch, "bulma-bus read", flags=flags, BULMA_AGENT="ada")

    assert "You are ada (bound)" in outer.results[0]
    assert "Your name is ada" not in inner.wait().opening
    assert "You are ada" not in inner.results[0]
    assert SECRET not in inner.requests[-1].text
    assert "from ada" not in world.bus("read --as bob")
    assert "You are cy (bound)" in inner.results[3]
    assert SECRET in outer.results[2]


def test_a_subagent_works_on_its_job_but_not_on_its_parents_mail_or_stack(world, host):
    host.install()
    world.bus("start developer --job dev-1 --body 'Add a login form.'")
    world.bus("job add dev-2 developer --worktree --body 'Add a logout button.'")
    subagent = host.expect(
        "as-a-subagent",
        "bulma-bus read",
        "bulma-bus switch qa --branch main --body Check",
        "bulma-bus resume --worker --job dev-2",
        "bulma-bus state --worker --job dev-2 --set status=testing",
        Say("The button is in."),
    )

    def delegate(turn):
        world.mail("ada", SECRET)
        return host.subagent("Work as-a-subagent")

    def read_afterwards(turn):
        subagent.wait()
        return "bulma-bus read"

    parent = host.run("bulma-bus join ada", delegate, read_afterwards, flags=host.ALLOW_SHELL)

    assert SECRET not in subagent.requests[-1].text
    assert world.json("status")["stack"] == ["developer"]
    assert "Add a logout button." in subagent.results[2]
    assert "> status: testing" in subagent.results[3]
    assert SECRET in parent.results[2]
