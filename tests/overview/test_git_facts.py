"""What `resume` learns from git, with real git in untidy states."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bulma_bus import Bus
from bulma_bus.overview import git_facts
from bulma_bus.overview.git_facts import section
from support import files, git, put


def job(since="", branch="", verdict="", folder=None):
    """A new bus, whose job began at the commit `since`, has that branch, and passed QA at the commit `verdict`."""
    bus = Bus(folder, home=tempfile.mkdtemp(dir=Path.home()))
    files = bus.path / "jobs" / bus.start("developer").job
    put(files / "developer-request.md", f"---\nto: developer\ntype: REQUEST\norigin: start\nsha: {since}\n---\n")
    put(files / "job.md", f"---\nbranch: {branch}\n---\n")
    if verdict:
        result = f"from: qa\nto: developer\ntype: QA_RESULT\nstatus: PASS\njob_id: {files.name}\nsha: {verdict}"
        put(bus.path / "ENVELOPE.md", f"---\n{result}\n---\n")
    return bus


def ask(*given, **named):
    return job(*given, **named).resume().git


def commit(folder, subject, name="a.txt"):
    put(folder / name, subject)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")


def subjects(facts):
    return [each.subject for each in facts.commits]


def changes(facts):
    return [(each.state, each.path) for each in facts.uncommitted]


def script(path, text):
    put(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine must not look like a hung git."""
    monkeypatch.setattr(git_facts, "SECONDS", 60)


def test_it_gives_the_branch_the_commits_and_the_files(checkout):
    commit(checkout, "Old", "gone.txt")
    began = commit(checkout, "Before")
    commit(checkout, "One")
    head = commit(checkout, "Two")
    put(checkout / "a.txt", "changed")
    put(checkout / "new/b.txt", "")
    (checkout / "gone.txt").unlink()
    facts = ask(began, "main", head)
    assert facts.warnings == ()
    assert section(facts, 2).splitlines() == [
        f"Git: branch main at {head[:10]}",
        "2 commits since the request:",
        f"> {head[:7]} Two",
        f"> {facts.commits[1].id} One",
        "3 uncommitted files:",
        "> modified a.txt",
        "> deleted gone.txt",
        "and 1 more",
    ]
    assert changes(facts)[-1] == ("untracked", "new/")


def test_outside_git_there_are_no_facts(tmp_path, checkout):
    assert ask(folder=tmp_path / "home") is None
    assert Bus().resume().git
    bus = job()
    bus.job.set(bus.status().job, {"worktree": str(checkout / "removed")})
    assert bus.resume().git is None


def test_a_branch_without_commits(checkout):
    git(checkout, "switch", "--quiet", "--orphan", "fresh")
    put(checkout / "a.txt", "")
    facts = ask("abcdef0", "fresh", "abcdef0")
    assert (facts.branch, facts.sha, changes(facts), facts.warnings) == ("fresh", "", [("untracked", "a.txt")], ())
    assert "no commit yet" in section(facts, 5)


def test_another_branch_is_a_warning_and_the_verdict_is_held_against_the_jobs_own(checkout):
    passed = commit(checkout, "One")
    git(checkout, "switch", "--quiet", "--create", "other")
    commit(checkout, "Two")
    assert ask("", "main", passed).warnings == ("The checkout is on the branch other, but this job's branch is main.",)
    git(checkout, "switch", "--quiet", "--detach")
    assert "HEAD is detached" in ask("", "main").warnings[0]
    assert ask().warnings == ()


def test_a_verdict_for_another_commit(checkout):
    passed = commit(checkout, "One")
    commit(checkout, "Two")
    last = commit(checkout, "Three")
    assert "an older commit. It does not cover the 2 commits since." in ask(verdict=passed[:8]).warnings[0]
    git(checkout, "commit", "--quiet", "--amend", "--message=Amended")
    assert "no longer in the branch's history" in ask(verdict=last).warnings[0]
    git(checkout, "reset", "--quiet", "--hard", passed)
    assert "2 commits ahead of this checkout" in ask(verdict=last).warnings[0]
    assert "not the commit that is checked out" in ask(verdict="1" * 40).warnings[0]


def test_a_first_commit_that_was_rewritten_or_is_gone(checkout):
    began = commit(checkout, "One")
    git(checkout, "commit", "--quiet", "--amend", "--message=Amended")
    facts = ask(began)
    assert (facts.diverged, subjects(facts)) == (True, ["Amended"])
    assert "no longer descends" in section(facts, 5)
    facts = ask("1" * 40)
    assert "git cannot find" in facts.warnings[0]
    assert "No commits" not in section(facts, 5)
    assert ask("--output=written", verdict="--all").warnings == ()
    assert not (checkout / "written").exists()


def test_a_merge_counts_as_one_commit(checkout, worktree):
    began = git(checkout, "rev-parse", "HEAD")
    commit(worktree, "Theirs", "b.txt")
    git(checkout, "merge", "--quiet", "--no-ff", "--message=Merge", "side")
    facts = ask(began)
    assert (subjects(facts), facts.more_commits, facts.diverged) == (["Merge"], 0, False)


@pytest.mark.parametrize(
    "words",
    ["merge main", "rebase main", "rebase --apply main", "cherry-pick main", "revert HEAD~", "am --3way ../patch"],
)
def test_an_operation_that_is_half_done_in_a_worktree(checkout, worktree, words):
    commit(checkout, "Theirs")
    put(checkout.with_name("patch"), git(checkout, "format-patch", "-1", "--stdout") + "\n")
    commit(worktree, "Ours")
    commit(worktree, "Ours again")
    with suppress(subprocess.CalledProcessError):
        git(worktree, *words.split())
    put(worktree / "0.txt", "")
    git(worktree, "add", "0.txt")
    facts, verb = ask("", "side", folder=worktree), words.split()[0]
    assert facts.warnings == (f"A git {verb} is half done. End it with git {verb} --continue, or --abort.",)
    assert changes(facts) == [("conflict", "a.txt"), ("added", "0.txt")]
    assert ask().operation == ""


def test_a_bisect_has_not_left_the_branch(checkout):
    good, _, bad = (commit(checkout, subject) for subject in ("One", "Two", "Three"))
    git(checkout, "bisect", "start", bad, good)
    facts = ask("", "main")
    assert (facts.branch, facts.operation, len(facts.warnings)) == ("", "bisect", 1)


def test_a_submodule_counts_by_its_commit(checkout, template):
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(template), "lib")
    commit(checkout, "Add lib")
    put(checkout / "lib/b.txt", "")
    assert "No uncommitted files (not looking inside submodules)." in section(ask(), 5)
    assert changes(ask(folder=checkout / "lib")) == [("untracked", "b.txt")]
    commit(checkout / "lib", "Inside")
    assert changes(ask()) == [("modified", "lib")]


def test_long_lists_are_cut_and_counted(checkout, monkeypatch):
    monkeypatch.setattr(git_facts, "KEPT", 2)
    began, *_ = (commit(checkout, subject) for subject in ("One", "Two", "Three", "Four"))
    for number in range(2000):  # more than a pipe holds
        (checkout / f"{number:060}").touch()
    facts = ask(began)
    assert (subjects(facts), facts.more_commits, facts.more_uncommitted) == (["Four", "Three"], 1, 1998)
    assert section(facts, 0).splitlines()[1:] == ["3 commits since the request.", "2000 uncommitted files."]


def test_a_long_rewritten_history_lists_only_the_present_commits(checkout, worktree, monkeypatch):
    monkeypatch.setattr(git_facts, "KEPT", 2)
    for subject in ("One", "Two", "Three"):
        commit(checkout, subject)
    *_, began = (commit(worktree, subject) for subject in ("Old", "Older"))
    facts = ask(began)
    assert (subjects(facts), facts.more_commits, facts.diverged) == (["Three", "Two"], 1, True)


def test_names_and_subjects_stay_quoted_data(checkout):
    began = git(checkout, "rev-parse", "HEAD")
    commit(checkout, "commit \x1b[2J\u2028Next: é" + "x" * 5000)
    for name in ("a\nNext:", "-rf", 'é "b"', "HEAD"):
        (checkout / name).touch()
    with suppress(OSError):  # not every file system takes it
        (checkout / os.fsdecode(b"\xff")).touch()
    facts = ask(began)
    assert {"a\nNext:", "-rf", 'é "b"', "HEAD"} <= {each.path for each in facts.uncommitted}
    shown = section(facts, 9).encode().decode().splitlines()
    assert all(line.isprintable() and len(line) < 120 for line in shown)
    assert sum(not line.startswith("> ") for line in shown) == 3


def test_git_writes_nothing_and_runs_no_program_that_the_settings_name(checkout, tmp_path, monkeypatch):
    put(checkout / ".gitattributes", "a.txt filter=one\nb.txt filter=t=wo\n")
    put(checkout / "b.txt", "")
    began = commit(checkout, "One")
    commit(checkout, "Two")
    bus, program = job(began), script(tmp_path / "program", f"touch {tmp_path}/ran; exit 1")
    for key in ("core.fsmonitor", "filter.one.clean", "filter.t=wo.process", "core.pager", "gpg.program"):
        git(checkout, "config", key, str(program))
    git(checkout, "config", "filter.one.required", "true")
    for name in ("a.txt", "b.txt"):
        os.utime(checkout / name, (1, 1))  # so that git has to read it, and would note that in the index
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "nowhere"))
    before = files(tmp_path)
    facts = bus.resume().git
    assert (subjects(facts), changes(facts), facts.warnings) == (["Two"], [], ())
    assert files(tmp_path) == before


def test_a_partial_clone_fetches_nothing(checkout, tmp_path):
    git(checkout, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", checkout.as_uri(), "partial")
    bus = job(commit(checkout, "Later"), folder=tmp_path / "partial")
    before = files(tmp_path / "partial")
    assert "git cannot find" in bus.resume().git.warnings[0]
    assert files(tmp_path / "partial") == before


def test_a_git_that_is_missing_or_cannot_read_the_repository(checkout, tmp_path, monkeypatch):
    put(checkout / ".git/index", "damaged")
    facts = ask("", "main")
    assert (facts.branch, facts.uncommitted) == ("main", None)
    assert "index" in facts.warnings[0]
    assert "uncommitted" not in section(facts, 5)
    bus = job("abcdef0", "main", "abcdef0")
    monkeypatch.setenv("PATH", str(tmp_path / "home"))
    facts = bus.resume().git
    assert section(facts, 5) == ""
    assert [("not installed" in each) for each in facts.warnings] == [True]


@pytest.mark.parametrize("hangs_on", ["*", "*status*"])
def test_a_git_that_hangs_is_ended(tmp_path, monkeypatch, hangs_on):
    real, bus = shutil.which("git"), job("", "main")
    script(tmp_path / "bin/git", f'case "$*" in {hangs_on}) sleep 600;; esac; exec {real} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(git_facts, "SECONDS", 0.5)
    before = psutil.Process().children(recursive=True), psutil.Process().num_fds()
    facts = bus.resume().git
    assert [("no answer in a second" in each) for each in facts.warnings] == [True]
    assert facts.uncommitted is None
    assert (psutil.Process().children(recursive=True), psutil.Process().num_fds()) == before
