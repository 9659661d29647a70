"""Making, furnishing, tidying and removing a worktree."""

import contextlib
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from bulma_bus import Refused
from bulma_bus.core import furnishing, worktrees
from support import git


def write(path, text="", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)


def commit(folder, files=()):
    for name, text in dict(files).items():
        write(folder / name, text)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def listed(checkout):
    return git(checkout, "worktree", "list", "--porcelain")


@pytest.fixture
def tree(tmp_path):
    return tmp_path / "trees" / "one"


@pytest.fixture
def restore(checkout, tree, tmp_path):
    with (tmp_path / "lock").open("w") as lock:
        yield lambda branch="work", stop=None: worktrees.restore(checkout, tree, branch, "main", lock.fileno(), stop)


@pytest.fixture
def furnish(checkout, tree, warned):
    return lambda is_new=True, stop=None: furnishing.furnish(
        checkout, tree, is_new=is_new, warn=warned.append, stop=stop
    )


@pytest.fixture
def job_tree(bus):
    return lambda: Path(bus.job.add("one", "developer", worktree=True).worktree)


@pytest.fixture
def theme(checkout, template, tmp_path):
    """A submodule with one inside it. Their remotes are gone."""
    inner, outer = (shutil.copytree(template, tmp_path / name) for name in ("inner", "outer"))
    local = ("-c", "protocol.file.allow=always", "submodule")
    commit(inner, {"font": "serif"})
    git(outer, *local, "add", str(inner), "fonts")
    commit(outer, {"colour": "red"})
    git(checkout, *local, "add", str(outer), "lib/theme")
    git(checkout, *local, "update", "--init", "--recursive")
    commit(checkout)
    shutil.rmtree(inner)
    shutil.rmtree(outer)
    return checkout / "lib/theme"


def stop_once(path):
    """An event that counts as set when the file is there."""
    stop = threading.Event()
    stop.is_set = path.exists
    return stop


def test_restore_runs_no_hook_and_a_detached_worktree_follows_its_start(checkout, tree, restore, tmp_path):
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        write(checkout / ".git/hooks" / hook, f"#!/bin/sh\ntouch {tmp_path}/ran", 0o755)
    restore("")
    assert "detached" in listed(checkout) and "locked" not in listed(checkout) and not (tmp_path / "ran").exists()
    shutil.rmtree(checkout / ".git/hooks")
    later = commit(checkout, {"a": "1"})
    restore("")
    assert git(tree, "rev-parse", "HEAD") == later and (tree / "a").exists()


def test_restore_is_stopped_in_a_filter_and_can_be_repeated(checkout, tree, restore, tmp_path):
    commit(checkout, {".gitattributes": "z filter=slow", "a": "1", "z": "2"})
    git(checkout, "config", "filter.slow.smudge", f"touch {tmp_path}/begun; sleep 600")
    with pytest.raises(Refused, match="stopped"):
        restore(stop=stop_once(tmp_path / "begun"))
    git(checkout, "config", "--unset", "filter.slow.smudge")
    write(checkout / ".git/refs/heads/work.lock")
    restore()
    work = commit(tree, {"b": "3"})
    shutil.rmtree(tree)
    restore()
    assert git(tree, "rev-parse", "HEAD") == work and worktrees.is_clean(tree) and (tree / "z").read_text() == "2"
    shutil.rmtree(checkout / ".git/worktrees")
    with pytest.raises(Refused, match="no longer knows"):
        restore()
    assert (tree / "b").exists()


def test_included_files_are_copied_and_nothing_else_is_touched(checkout, tree, restore, furnish, warned, tmp_path):
    (tmp_path / "outside").mkdir()
    (checkout / "away").symlink_to(tmp_path / "outside")
    commit(checkout, {"tracked.env": "branch", "deleted.env": "branch"})
    commit(checkout, {".gitignore": "*.env\nkeys/\nbuild/\n"})
    restore()
    (tree / "deleted.env").unlink()
    write(tree / "own.env", "mine")
    git(checkout, "rm", "away", "tracked.env", "deleted.env")
    write(checkout / ".gitignore", "*.env\nkeys/\nbuild/\n*.late\n")
    write(checkout / ".worktreeinclude", "# secrets\n*.env\n!not.env\nkeys/\nnotes\n*.late\n")
    odd = ":é *.env"
    for name in ("a.env", odd, "not.env", "own.env", "tracked.env", "deleted.env", "away/b.env", "notes", "c.late"):
        write(checkout / name, "user", 0o640)
    write(checkout / "keys/deep/id", "key", 0o400)
    write(checkout / "build/out")
    (checkout / "keys").chmod(0o700)
    (checkout / "link.env").symlink_to("a.env")
    furnish()
    found = {".git", ".gitignore", "away", "a.env", odd, "own.env", "tracked.env", "keys", "link.env"}
    assert set(os.listdir(tree)) == found and not os.listdir(tmp_path / "outside")
    assert [(tree / name).read_text() for name in ("a.env", "own.env", "tracked.env")] == ["user", "mine", "branch"]
    assert [(tree / name).stat().st_mode & 0o777 for name in ("a.env", "keys", "keys/deep/id")] == [0o640, 0o700, 0o400]
    assert os.readlink(tree / "link.env") == "a.env" and git(tree, "status", "--porcelain").strip() == "D deleted.env"
    assert len(warned) == 1 and "c.late" in warned[0] and "does not ignore" in warned[0]
    commit(tree, {".gitignore": "*.env\nkeys/\n*.late\n"})
    furnish(is_new=False)
    assert (tree / "c.late").exists() and worktrees.is_clean(tree)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_the_list_is_read_as_editors_save_it(checkout, job_tree, warned, encoding, end):
    commit(checkout, {".gitignore": "*.env", "a.env": "", "é.env": ""})
    (checkout / ".worktreeinclude").write_bytes(f"a.env {end}é.env{end}".encode(encoding))
    assert len(list(job_tree().glob("*.env"))) == 2 and not warned


def test_generated_hooks_apply_and_post_checkout_runs_as_for_git(checkout, tree, restore, furnish, warned, tmp_path):
    write(checkout / ".husky/_/.gitignore", "*")
    write(checkout / ".husky/_/pre-commit", "#!/bin/sh\nexit 1", 0o755)
    write(checkout / ".husky/_/post-checkout", f'echo "$0 $* $(pwd -P)" >> {tmp_path}/ran; echo Oops; exit 1', 0o755)
    git(checkout, "config", "core.hooksPath", ".husky/_")
    restore()
    furnish()
    furnish(is_new=False)
    hook, head = checkout / ".husky/_/post-checkout", git(tree, "rev-parse", "HEAD")
    assert (tmp_path / "ran").read_text() == f"{hook} {'0' * 40} {head} 1 {tree}\n"
    assert len(warned) == 1 and "Oops" in warned[0] and worktrees.is_clean(tree)
    with pytest.raises(subprocess.CalledProcessError):
        commit(tree)


def test_a_hook_that_hangs_is_stopped_and_hooks_out_of_reach_are_named(checkout, restore, furnish, warned, tmp_path):
    write(checkout / ".git/hooks/post-checkout", f"#!/bin/sh\nread answer; touch {tmp_path}/begun; sleep 600", 0o755)
    git(checkout, "config", "core.hooksPath", ".git/hooks")
    restore()
    furnish(stop=stop_once(tmp_path / "begun"))
    assert "No git hooks apply" in warned[0] and "stopped" in warned[1]


def test_submodules_come_from_the_users_copy_and_follow_a_merge(checkout, theme, tree, restore, furnish, warned):
    settings = (checkout / ".git/config").read_text()
    restore()
    furnish()
    own = tree / "lib/theme"
    assert (own / "fonts/font").exists() and (checkout / ".git/config").read_text() == settings
    assert git(own, "config", "remote.origin.url") == git(theme, "config", "remote.origin.url")
    (checkout / ".git/worktrees/one/modules/lib/theme/index").unlink()  # as after a kill
    (own / "colour").unlink()
    furnish()
    assert worktrees.is_clean(tree) and (own / "fonts/font").exists()
    git(theme, "checkout", "--detach")
    commit(theme, {"colour": "blue"})
    git(tree, "merge", commit(checkout))
    furnish(is_new=False)
    assert (own / "colour").read_text() == "blue" and worktrees.is_clean(tree)
    git(checkout, "mv", "lib/theme", "skin")
    git(tree, "merge", commit(checkout))
    furnish(is_new=False)
    assert (tree / "skin/fonts/font").exists() and worktrees.is_clean(tree)
    git(checkout, "rm", "--force", "skin")
    git(tree, "merge", commit(checkout))
    furnish(is_new=False)
    assert not (tree / "skin").exists() and worktrees.is_clean(tree) and not warned


def test_a_submodule_that_nobody_has_is_a_warning(checkout, theme, job_tree, warned):
    git(checkout, "submodule", "deinit", "--force", "--all")
    assert git(job_tree(), "status", "--porcelain", "--ignore-submodules=none") == ""
    assert len(warned) == 1 and "lib/theme could not be filled" in warned[0]


MESSES = [
    "echo 2 > a; mkdir -p new/in; touch new/in/b; chmod 500 new/in; echo b > new/.gitignore; git init -q nested",
    "git checkout -q -B other; git add -f .env; git commit -qm env; rm a; touch $(git rev-parse --git-dir)/index.lock",
    "echo 3 > a; git commit -qam 3; git merge main",
    "echo 3 > a; git commit -qam 3; git rebase main",
    "cd lib/theme; echo green > colour; git commit -qam green; touch new fonts/new",
    "rm -rf lib/theme",
]


@pytest.mark.parametrize("branch", ["work", ""])
def test_tidy_undoes_what_a_command_did(checkout, theme, tree, restore, furnish, branch):
    start = commit(checkout, {"a": "1", ".gitignore": ".env"})
    restore(branch)
    furnish()
    commit(checkout, {"a": "main"})
    write(tree / ".env")
    write(tree.parents[1] / "home/.gitconfig", "[user]\nname = t\nemail = t@example.com")
    before = sorted(tree.rglob("*"))
    for mess in MESSES if branch else MESSES[1:2]:
        subprocess.run(["sh", "-c", mess], cwd=tree, capture_output=True)
        worktrees.tidy(tree, branch, start)
        assert git(tree, "rev-parse", "HEAD") == start and git(tree, "branch", "--show-current") == branch, mess
        assert sorted(tree.rglob("*")) == before and worktrees.is_clean(tree) and not worktrees.half_done(tree), mess


def test_only_a_worktree_is_tidied_or_removed(checkout):
    write(checkout / "plain/work")
    head = git(checkout, "rev-parse", "HEAD")
    with pytest.raises(Refused):
        worktrees.tidy(checkout / "plain", "main", head)
    for folder in (checkout / "plain", checkout):
        with pytest.raises(Refused):
            worktrees.remove(checkout, folder)
    assert (checkout / "plain/work").exists()


def test_only_its_own_locks_are_cleared(checkout, tree, restore):
    restore()
    own = ["worktrees/one/index.lock", "worktrees/one/modules/a/HEAD.lock", "refs/heads/work.lock"]
    others = ["index.lock", "refs/heads/main.lock"]
    for name in own + others:
        write(checkout / ".git" / name)
    worktrees.clear_locks(tree, "work")
    worktrees.clear_locks(checkout, "main")
    assert sorted((checkout / ".git").rglob("*.lock")) == [checkout / ".git" / name for name in others]


@pytest.mark.parametrize("killed_at", [1, 2, 3])
def test_removal_takes_everything_and_can_be_repeated(checkout, tree, restore, monkeypatch, killed_at):
    commit(checkout, {"a": "1"})
    restore()
    write(tree / "cache/deep/file")
    (tree / "cache/deep").chmod(0o500)
    (tree / "link").symlink_to(checkout)
    calls, rmtree = iter(range(1, 99)), shutil.rmtree

    def dying(path):
        assert not tree.exists()
        if next(calls) == killed_at:
            raise KeyboardInterrupt
        rmtree(path)

    with monkeypatch.context() as patched, contextlib.suppress(KeyboardInterrupt):
        patched.setattr(shutil, "rmtree", dying)
        worktrees.remove(checkout, tree)
    worktrees.remove(checkout, tree)
    assert not os.listdir(tree.parent) and not os.listdir(checkout / ".git/worktrees") and (checkout / "a").exists()
