import os
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, types

from bulma_bus import BadInput, Bus
from bulma_bus.front.mcp_caller import Folder
from support import PROGRAM, eventually, git


@pytest.fixture
def other(tmp_path):
    (folder := tmp_path / "another app é").mkdir()
    git(folder, "init", "--quiet")
    return folder


def titles(folder):
    return [each.title for each in Bus(folder).memory.list()]


def chosen(*roots, given=None):
    folder = Folder(given)
    folder.set_roots(map(str, roots))
    return folder.choose()


def test_a_server_in_the_home_folder_follows_the_clients_roots(connect, checkout, other, home):
    client = connect(cwd=Path.home(), roots=[])
    for roots in ([], [Path.home()], ["/"], "broken"):
        client.roots = roots
        assert "-C DIR" in client.call("memory_add", title="Lost")["error"]["message"]
    assert not home.exists()
    for roots, title in (([checkout], "One"), ([other, checkout], "Two"), ([other], "Three")):
        client.roots = roots
        client.call("memory_add", title=title)
    assert sorted(titles(checkout)) == ["One", "Two"] and titles(other) == ["Three"]


def test_the_bell_moves_with_the_roots(connect, checkout, other, agent, tmp_path):
    for folder in (checkout, other):
        Bus(folder, agent="ada").join("ada")
    client = connect("--as", "ada", "--bell", "command", "--", "touch", str(tmp_path / "rung"), roots=[checkout])
    client.call("resume")
    client.roots = [other]
    client.call("resume")
    agent("bob", other).send("ada", "Hello.")
    eventually((tmp_path / "rung").exists)


def test_codex_names_its_workspace_in_a_call(connect, checkout):
    client = connect(cwd=Path.home())
    client.call("memory_add", {"x-codex-turn-metadata": {"workspaces": {str(checkout): {}}}}, title="One")
    client.call("memory_add", title="Two")
    assert sorted(titles(checkout)) == ["One", "Two"]


@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
def test_roots_are_asked_for_in_the_protocol_that_has_no_requests_from_the_server(other):
    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=other.as_uri())])

    async def main():
        server = StdioServerParameters(command=PROGRAM[0], args=[*PROGRAM[1:], "mcp"], env=dict(os.environ))
        async with Client(server, list_roots_callback=roots) as client:
            assert client.protocol_version >= "2026-07-28"
            await client.call_tool("memory_add", {"title": "One"})

    anyio.run(main)
    assert titles(other) == ["One"]


def test_of_several_roots_the_servers_own_comes_first(checkout, other, worktree):
    Bus(other).init()
    assert chosen(other, checkout) is None
    assert chosen(other, worktree) == str(worktree)


def test_several_roots_are_refused_unless_one_stands_out(checkout, other, monkeypatch):
    monkeypatch.chdir(Path.home())
    (checkout / "src").mkdir()
    assert chosen(Path.home(), checkout, checkout / "src", checkout / "gone") == str(checkout)
    with pytest.raises(BadInput, match="several folders"):
        chosen(checkout, other)
    Bus(other).init()
    assert chosen(checkout, other) == str(other)


def test_a_folder_that_was_given_outranks_the_roots_even_if_it_is_the_home(other):
    assert chosen(other, given=str(Path.home())) == str(Path.home())


def test_a_root_that_is_gone_is_refused(checkout):
    with pytest.raises(BadInput, match="not a folder"):
        chosen(checkout.with_name("gone"))
