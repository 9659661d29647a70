import os
import re
import subprocess

from support import cli, files, put


def test_install_copies_the_skill_and_its_references_with_a_command_that_works_anywhere(home):
    (home.parent / ".claude").mkdir()
    cli("install")
    folder = home.parent / ".claude/skills/bulma-bus"
    assert {"SKILL.md", "references/PROTOCOL.md", "references/docs/commands.md"} <= files(folder).keys()
    command = re.search(r"(?m)^\S.* resume$", (folder / "SKILL.md").read_text())[0]
    assert b"No bus yet" in subprocess.check_output(command, shell=True, env={**os.environ, "PATH": os.defpath})
    assert not cli("install --json").json["changed"]


def test_install_leaves_someone_elses_skill_alone(home):
    theirs = put(home.parent / ".agents/skills/bulma-bus/SKILL.md", "Mine.")
    assert "Left alone" in cli("install codex").out
    assert files(theirs.parent) == {"SKILL.md": b"Mine."}


def test_with_no_host_in_sight_it_asks_for_one():
    assert "Name a host" in cli("install", code=2).err
