import hashlib
import os

import pytest

from bulma_bus import BadInput
from support import cli, git, put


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
