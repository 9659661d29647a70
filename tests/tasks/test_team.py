import hashlib
import os

import pytest

from bulma_bus import BadInput, Bus, Refused
from support import as_person, cli, files, git, put, words_of


def test_a_worktree_has_one_present_agent(ada, bob, worktree, tmp_path, clock):
    (tmp_path / "link").symlink_to(worktree)
    assert ada.worktree.bind(tmp_path / "link").worktree == str(worktree)
    assert "ada is present" in cli(f"worktree bind {worktree} --as bob", code=3).err
    cli(f"worktree bind {tmp_path} --as bob", code=2)
    clock.advance(minutes=11)
    bob.worktree.bind(worktree)
    assert [agent.worktree for agent in bob.agents()] == [None, str(worktree)]


def test_a_commit_is_stored_by_its_full_id(ada, checkout):
    assert ada.artifact.add("commit", "HEAD").ref == git(checkout, "rev-parse", "HEAD")
    assert ada.artifact.show("1").changed is False
    for ref in ("nosuch", "--all", "HEAD^{tree}", "0" * 40):
        with pytest.raises(BadInput, match="is no commit"):
            ada.artifact.add("commit", ref)


def test_a_file_is_stored_by_its_hash_and_show_says_whether_it_changed(ada, checkout):
    ada.task.claim(task := ada.task.add("One").id)
    report = put(checkout / "out/report.md", "All green.")
    assert ada.artifact.add("report", "out/report.md", task="1").sha256 == hashlib.sha256(b"All green.").hexdigest()
    assert (
        ada.task.done(task, artifacts=["1"]).artifacts
        == ("art-0001",)
        == tuple(each.id for each in ada.artifact.list(task=task))
    )
    assert "unchanged" in cli("artifact show 1").out
    put(report, "All red.")
    assert "CHANGED" in cli("artifact show 1").out
    report.unlink()
    assert "gone" in cli("artifact show 1").out


def test_a_file_must_be_regular_inside_the_worktree_and_small(ada, checkout, tmp_path):
    put(tmp_path / "outside", "x")
    put(checkout / "real/file", "x")
    (checkout / "link").symlink_to("real")
    (checkout / "file-link").symlink_to("real/file")
    os.mkfifo(checkout / "fifo")
    os.truncate(put(checkout / "big", ""), (32 << 20) + 1)
    for ref in ("../outside", "link/file", "file-link", ".git/HEAD", "fifo", "real", "big", "missing"):
        cli(f"artifact add log {ref} --as ada", code=2)
    assert ada.artifact.list() == ()


@pytest.fixture
def code(ada, bob):
    bob.task.claim(ada.task.add("Deploy").id)
    return as_person("approval grant deploy --task 1 --json").json["code"]


def test_only_a_person_grants_and_only_the_hash_is_stored(code, home):
    cli("approval grant deploy --task 1", code=3)
    as_person("approval grant deploy --task 1 --as ada", code=3)
    as_person("approval grant deploy --task 1", env={"CLAUDE_CODE_CHILD_SESSION": "1"}, code=3)
    assert not any(code.encode() in data for data in files(home).values())


def test_a_code_works_once_for_its_holder_task_and_operation(code, ada, bob):
    bob.task.claim(ada.task.add("Other").id)
    for wrong in (
        "--task 1 --operation deploy --as ada",
        "--task 2 --operation deploy --as bob",
        "--task 1 --operation delete --as bob",
    ):
        cli(f"approval use {code} {wrong}", code=3)
    assert "Approved" in cli(f"approval use {code.lower()} --task 1 --operation deploy --as bob").out
    assert "has been used" in cli(f"approval use {code} --task 1 --operation deploy --as bob", code=3).err


def test_a_code_expires(code, bob, clock):
    clock.advance(minutes=16)
    with pytest.raises(Refused, match="expired"):
        bob.approval.use(code, task="1", operation="deploy")


def test_a_code_cannot_be_passed_on(code):
    for line in (
        "send ada",
        "broadcast",
        "publish news",
        "task block 1",
        "task done 1 --body",
        "progress update",
        "memory add",
    ):
        assert "approval code" in cli(f"--as bob {line}", f"Use `{code.lower()}`.", code=3).err


def test_with_require_bound_a_session_writes_only_once_a_person_has_confirmed_it(home, monkeypatch):
    put(home / "config.yaml", "require_bound: yes\n")
    ada = Bus(session="codex:one")
    confirmation = words_of(ada.join("ada").confirm)
    for verb in (lambda: ada.publish("news", "Hello."), lambda: ada.start("developer"), lambda: ada.confirm("ada")):
        with pytest.raises(Refused):
            verb()
    as_person("", *confirmation, env={"CODEX_SESSION_ID": "one"}, code=3)
    as_person("", *confirmation)
    assert ada.publish("news", "Hello.").id
    cli("publish news Hello. --as ada", code=3)
    assert Bus(session="codex:two").join("ada", takeover=True).confirm
    as_person("", *confirmation, code=3)
