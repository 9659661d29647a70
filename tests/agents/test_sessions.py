"""A session never speaks as another, whatever variables its host hands it."""

import json
import os
import shlex
import subprocess

import pytest

from bulma_bus import Bus
from support import PROGRAM, cli, git, inside, pr, put, taken
from support.hooks import hook, payload

BUS = shlex.join(PROGRAM)


def shell(script, **env):
    """The shell stands for a host: it is the ancestor that sets variables for its children."""
    ran = subprocess.run(["bash", "-c", f"{script}; true"], env={**os.environ, **env}, capture_output=True, text=True)
    return ran.stdout + ran.stderr


def test_a_successor_of_the_same_name_is_briefed_after_a_clean_exit():
    hook("SessionStart", env={"BULMA_AGENT": "ada"})
    Bus(session="claude:one").start("developer", body="The ticket.")
    hook("SessionEnd")
    briefing = hook("SessionStart", "two", env={"BULMA_AGENT": "ada"})
    assert "The ticket." in briefing and "Your name is ada" in briefing and "nother" not in briefing


def test_a_successor_is_briefed_at_once_if_the_hosts_process_is_gone():
    start = f"echo {shlex.quote(payload('SessionStart').decode())} | {BUS} hook"
    work = f"{BUS} start developer --body 'The ticket.'"
    shell(f"export CLAUDE_PID=$$; {start}; {work}", CLAUDE_CODE_SESSION_ID="one", BULMA_AGENT="ada")
    briefing = hook("SessionStart", "two", env={"BULMA_AGENT": "ada"})
    assert "The ticket." in briefing and "Your name is ada" in briefing and "nother" not in briefing


def test_a_pid_carries_a_name_over_clear_only_while_it_is_the_same_process():
    join, ask = f"CLAUDE_CODE_SESSION_ID=one {BUS} join ada", f"CLAUDE_CODE_SESSION_ID=two {BUS} whoami"
    assert shell(f"export CLAUDE_PID=$$; {join}; {ask}").count("You are ada") == 2
    pid, started, namespace, *_ = Bus().agents()[0].session.partition("@")[2].split(".")
    assert Bus(session=f"claude:three@{pid}.{int(started) + 60}.{namespace}").resume().me is None
    assert "no name" in shell(f"CLAUDE_CODE_SESSION_ID=three {BUS} whoami", CLAUDE_PID=pid)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"),
        ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"),
        ("CLAUDE_CODE_SESSION_ID", "COPILOT_AGENT_SESSION_ID"),
        ("CODEX_THREAD_ID", "GEMINI_CLI"),
    ],
)
def test_a_host_that_another_launched_is_a_session_of_its_own(outer, inner):
    Bus(session="any:outer").join("ada")
    out = shell(f"export {inner}=1; {BUS} read; {BUS} join kid; {BUS} whoami", BULMA_AGENT="ada", **{outer: "outer"})
    assert "ada belongs to another session" in out and out.count("You are kid (bound)") == 2


def test_where_the_ancestors_do_not_tell_the_hook_does_and_otherwise_it_is_neither(monkeypatch):
    Bus(session="codex:outer").join("ada")
    Bus(session="claude:one").join("kid")
    monkeypatch.setenv("CODEX_THREAD_ID", "outer")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "one")
    assert "no name" in cli("whoami", code=3).err
    hook("SessionStart")
    assert "You are kid" in cli("whoami").out


def test_a_session_that_was_refused_a_name_does_not_get_it_when_the_holder_ends(monkeypatch):
    monkeypatch.setenv("BULMA_AGENT", "ada")
    hook("SessionStart")
    assert "could not join" in hook("SessionStart", "two")
    hook("SessionEnd")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "two")
    assert "no name" in cli("read", code=3).err


def test_a_session_hears_its_mail_inside_a_nested_checkout(bob, checkout, monkeypatch):
    hook("SessionStart", env={"BULMA_AGENT": "ada"})
    git(checkout, "init", "--quiet", "vendor")
    monkeypatch.chdir(checkout / "vendor")
    bob.send("ada", "Hold the release.")
    notice = json.loads(hook("PostToolUse"))["hookSpecificOutput"]["additionalContext"]
    assert f"read -C {checkout}`" in notice
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "one")
    assert f"Add -C {checkout}" in cli("read", code=3).err


def test_a_codex_subagent_is_refused_exactly_what_is_declared_the_main_threads(ada, bob, checkout, monkeypatch):
    ada.start("developer", job="dev-1", pr_url=pr(1))
    ada.job.add("dev-2", "developer")
    bob.send("ada", "Hello.")
    for name in ("ticket.md", "findings.md"):
        put(checkout / name, "Text.")
    put(checkout / "plan.yaml", "tasks: [{name: one, title: One}]")
    monkeypatch.setenv("CODEX_SESSION_ID", "ada")
    monkeypatch.setenv("CODEX_THREAD_ID", "child")
    examples = {"attend": "attend --bell command -- true", "watch": "watch --wait 0", "qa run": "qa run x -- true"}
    examples["run"] = "run -- true"  # no test may start an agent that is on this machine
    for command in inside.commands():
        if command.name not in ("install", "uninstall", "demo", "hook", "mcp"):
            ran = cli(examples.get(command.name, command.example), code=None)
            assert ("A subagent" in ran.err) == command.access.as_agent, (command.name, ran)
    assert "Hello" not in cli("resume").out and taken(ada) == ["Hello."]
    cli("state --worker --job dev-2 --set status=building")
    cli("finish developer done --worker --job dev-2")


@pytest.mark.parametrize(
    ("script", "refused"),
    [
        ("bulma-bus read", "read"),
        ("cd x && timeout 9 /opt/bin/bulma-bus --json -C . switch qa | tail", "switch"),
        ("bulma-bus state --worker --job a\npython -m bulma_bus task claim --next", "task claim"),
        ("bash -lc 'bulma-bus read'", "read"),
        ('echo "$(bulma-bus read)"', "read"),
        ("bulma-bus finish developer done \\\n --worker --job dev-2", None),
        ("bulma-bus status; bulma-bus memory search read", None),
        ("cat > notes.md <<'EOF'\nbulma-bus read\nEOF", None),
        ("grep 'bulma-bus read' README.md", None),
    ],
)
def test_a_claude_subagents_commands_are_found_in_its_script(script, refused):
    answer = hook("PreToolUse", agent_id="helper", tool_name="Bash", tool_input={"command": script})
    assert f"Bulma Bus refuses {refused}." in answer if refused else not answer


def test_a_claude_subagents_tool_calls_are_refused_too():
    call = {"agent_id": "sub", "tool_name": "mcp__bulma-bus__finish"}
    assert "deny" in hook("PreToolUse", tool_input={"graph": "qa"}, **call)
    assert hook("PreToolUse", tool_input={"graph": "developer", "worker": True}, **call) == ""
