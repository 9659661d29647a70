import errno
import os
import resource
import subprocess

import pytest

from bulma_bus import __version__
from support import PROGRAM, cli, files, inside, outcome, pr, put, spawn


def test_a_transition_ends_with_the_chat_lines_and_what_to_load(home):
    skill = put(home.parent / ".claude/skills/bulma-qa/SKILL.md", "")
    graph = put(skill.with_name("GRAPH.md"), "")
    assert cli("start developer --job dev-1").out.splitlines()[-3:-1] == ["S: bus developer started", "P: developer"]
    assert cli(f"switch qa --pr {pr(1)}").out.endswith(
        f"S: bus developer→qa QA_REQUEST\nP: qa\nLoad: {skill}\nLoad: {graph}\n"
    )
    cli("finish qa PASS --job dev-1")
    assert cli("finish developer").out.endswith("S: bus developer finished\nP: idle\n")


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("stauts", 2, "Did you mean status?"),
        ("qa", 2, "needs one of: next"),
        ("qa nxt", 2, "Did you mean qa next?"),
        ("start devloper", 2, "Did you mean developer?"),
        ("start developer --jo x", 2, "Did you mean --job?"),
        ("start developer --job", 2, "needs a value"),
        ("start developer --job ../x", 2, "not a valid job id"),
        ("start developer --pr 7", 2, "Give the whole link"),
        ("start developer --set nothing", 2, "not KEY=VALUE"),
        ("start developer --set type=X", 2, "sets type itself"),
        ("start developer --body-file missing.md", 2, "Cannot read the body from missing.md"),
        ("start developer --body a --body-file b", 2, "not both"),
        ("start developer --job --worker", 2, "--job needs a value"),
        ("start developer --job a --job b", 2, "given twice"),
        ("start developer reviewer", 2, "one argument too many"),
        ("task done 1 'It is in.'", 2, "Give a text with --body"),
        ("status --json=true", 2, "takes no value"),
        ("status --bogus", 2, "(--all, --live)"),
        ("qa run smoke true", 2, "Put -- before the command"),
        ("-- status", 2, "The command comes before"),
        ("qa next --wait soon", 2, "takes a number"),
        ("qa next --wait nan", 2, "Cannot wait"),
        ("-C nowhere status", 2, "not a folder"),
        ("finish developer", 3, "the stack is empty"),
    ],
)
def test_an_error_is_short_has_its_exit_status_and_is_one_object_in_json(home, line, code, message):
    ran = cli(line, code=code)
    assert message in ran.err and not ran.out and len(ran.err.splitlines()) <= 2
    assert message in cli("--json " + line, code=code).json["error"]["message"]
    assert not home.exists()


def test_global_flags_work_before_and_after_the_command(worktree):
    cli(f"start developer -C {worktree}")
    assert (
        cli(f"-C {worktree} --json status").json
        == cli(f"status --json -C {worktree}").json
        != cli("status --json").json
    )


def test_a_body_comes_from_stdin_byte_for_byte_in_any_locale(bus):
    body = "- `a` $(b)\r\n---\nสวัสดี 🙂\n\n"
    process = spawn(
        f"switch reviewer --pr {pr(1)} --body-file -", stdin=subprocess.PIPE, env={"LC_ALL": "C", "PYTHONUTF8": "0"}
    )
    assert outcome(process, body.encode()).code == 0
    assert bus.envelope().body == body


def test_a_value_may_look_like_a_flag(bus):
    cli("start developer --body --json")
    assert bus.resume().request.body == "--json"


def test_printed_commands_run_in_a_shell_outside_the_virtual_environment(bus, tmp_path):
    (folder := tmp_path / "it's $(a) folder").mkdir()
    env = {**os.environ, "PATH": os.defpath}
    started = subprocess.run([*PROGRAM, "-C", folder, "start", "developer"], env=env, capture_output=True, text=True)
    command = next(line for line in started.stdout.splitlines() if "finish developer done" in line)
    assert "developer finished" in subprocess.check_output(command, shell=True, env=env, text=True)


def test_version_and_help():
    assert cli("--version").out == f"bulma-bus {__version__}\n"
    overview = cli("--help --all").out
    for command in inside.commands():
        assert command.example in overview and command.summary in cli(f"{command.name} --help").out


def test_a_full_disk_is_a_clear_error_with_nothing_half_written(bus, home):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    bus.start("developer", pr_url=pr(1))
    before = files(home)
    env = {"PYTHONDONTWRITEBYTECODE": "1"}  # or it leaves truncated bytecode for the other tests
    ran = outcome(spawn("switch qa --body", "x" * 3000, env=env, preexec_fn=fill_the_disk))
    assert (ran.code, files(home)) == (1, before) and "Nothing was changed" in ran.err


def test_on_a_read_only_disk_looking_works_and_writing_says_why_not(bus, monkeypatch):
    def open_read_only(path, flags, *rest, real=os.open, **more):
        if flags & (os.O_WRONLY | os.O_RDWR) and str(path).startswith(str(bus.path)):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
        return real(path, flags, *rest, **more)

    bus.start("developer", pr_url=pr(1))
    monkeypatch.setattr(os, "open", open_read_only)
    assert "P: developer" in cli("resume").out
    monkeypatch.setenv("CODEX_THREAD_ID", "one")
    refusal = cli("switch qa", code=1).err
    assert "Read-only file system. Nothing was changed." in refusal and "writable_roots" in refusal


@pytest.mark.parametrize(
    ("story", "shown"), [("mail", "[read, done]"), ("team", "Now open: task-0003"), ("workflow", "release SHIPPED")]
)
def test_the_other_demos_play(story, shown):
    assert shown in (out := cli(f"demo {story}").out) and "no problems" in out


def test_the_night_demo_has_a_failed_check_a_conflict_and_the_green_branch():
    out = cli("demo night").out
    story = ("The check exited with 1", "It conflicts with night", "3 done", "Land task-0002", "\n  green")
    assert [out.index(each) for each in story] == sorted(out.index(each) for each in story)


def test_the_demo_plays_on_a_home_of_its_own(home):
    out = cli("demo").out
    assert all(
        each in out
        for each in (
            "[FAILED, exit 1] pytest",
            "developer→qa",
            "position 1",
            "crashed",
            "$ cat STACK.md",
            "no problems",
        )
    )
    assert not home.exists()
