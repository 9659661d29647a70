"""A repository, a worktree or the home is moved, and git's layout changes under a bus."""

import os
import re
import shutil
from pathlib import Path

import pytest

from bulma_bus import BadInput, Bus, BusWarning, Refused
from support import cli, files, follow, git, pr, put, taken

LARGE = "x" * 70_000


def stranded(bus):
    return bus.status().stranded


def old_paths(bus):
    return [each.old_path for each in stranded(bus)]


def titles(bus):
    return [task.title for task in bus.task.list()]


def as_released(home):
    """Take out of each BUS.md what the first release did not write."""
    for path in home.glob("*/.bulma-bus/BUS.md"):
        path.write_text(re.sub(r"(?m)^(marks|worktrees?|earlier):.*\n", "", path.read_text()))


@pytest.fixture(params=["today's", "released"])
def age(request, home):
    return lambda: request.param == "released" and as_released(home)


@pytest.fixture
def renamed(checkout, monkeypatch):
    def rename(name="renamed"):
        monkeypatch.chdir(new := checkout.rename(checkout.with_name(name)))
        return Bus(new)

    return rename


def test_a_renamed_repository_is_recognised_and_adopted_whole(bus, ada, bob, checkout, home, renamed, age):
    bus.start("developer", job="login", pr_url=pr(1))
    bus.switch("reviewer", body=LARGE)
    ada.task.add("One")
    ada.send("bob", "Hello.")
    age()
    new = renamed()
    assert old_paths(new) == [checkout] and not new.doctor().ok
    assert follow(new, stranded(new)[0].command).files > 10
    assert new.resume().request.full_body() == LARGE and titles(new) == ["One"]
    assert taken(Bus(session="codex:bob")) == ["Hello."] and len(new.transcript().events) == 3
    assert str(new.checkout) in (new.path / "agents/ada.md").read_text()
    assert not stranded(new) and new.doctor().ok and not new.doctor().notes and not bus.path.parent.exists()
    assert "already part of" in cli("relink", checkout).out


def test_the_old_bus_is_still_named_after_an_agent_has_joined_the_new_one(ada, bob, agent, checkout, renamed):
    ada.send("bob", "Hello.")
    new = renamed()
    again = agent("bob")
    assert old_paths(new) == [checkout]
    assert "The old bus's version is" in cli("relink", checkout).err
    assert taken(again) == ["Hello."]


@pytest.mark.parametrize("work", [lambda bus: bus.memory.add("Fact"), lambda bus: bus.start("developer")])
def test_relink_overwrites_no_work(work, bus, checkout, home, renamed):
    work(bus)
    work(new := renamed())
    before = files(home)
    with pytest.raises(Refused, match="has work of its own"):
        new.relink(checkout)
    assert files(home) == before


def test_relink_takes_no_bus_that_is_in_use_and_names_those_that_are_not(bus, checkout, tmp_path, renamed):
    bus.start("developer")
    (other := tmp_path / "other").mkdir()
    with pytest.raises(Refused, match="still exists"):
        Bus(other).relink(checkout)
    with pytest.raises(BadInput, match="is a checkout of this repository now"):
        bus.relink(checkout)
    with pytest.raises(BadInput, match=f"There is no bus for .* are gone: {checkout}"):
        renamed().relink(tmp_path / "typo")


def test_a_deleted_repositorys_bus_is_not_offered_to_another(bus, checkout, tmp_path):
    bus.start("developer")
    git(tmp_path, "init", "--quiet", "other")
    git(tmp_path / "other", "commit", "--quiet", "--allow-empty", "--message=Other")
    shutil.rmtree(checkout)
    assert not stranded(Bus(tmp_path / "other")) and Bus(tmp_path / "other").doctor().ok


def test_a_repository_is_recognised_after_git_has_trimmed_its_reflog(bus, checkout, renamed):
    put(checkout / ".git/description", "")
    bus.start("developer")
    git(checkout, "reflog", "expire", "--expire=all", "--all")
    assert old_paths(renamed()) == [checkout]


def test_a_commit_that_was_cut_short_before_the_move_is_adopted_too(bus, checkout, home, renamed):
    bus.init()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bulma_bus.core.journal._finish", lambda *_: None)
        bus.start("developer")
    assert not (bus.path / "STACK.md").exists()
    (new := renamed()).relink(checkout)
    assert new.status().active == "developer" and new.doctor().ok


def test_a_home_that_is_copied_to_another_machine(bus, checkout, home, tmp_path, age):
    bus.switch("reviewer", pr_url=pr(1), body=LARGE)
    age()
    copy = shutil.move(home, tmp_path / "another-home")
    assert Bus(home=copy).resume().request.full_body() == LARGE
    there = Bus(shutil.copytree(checkout, tmp_path / "elsewhere" / "app"), home=copy)
    shutil.rmtree(checkout)
    there.relink(*old_paths(there))
    with open(there.resume().request.get("payload_path")) as payload:
        assert payload.read() == LARGE


def test_the_worktrees_of_a_renamed_repository_follow_it(bus, side, worktree, checkout, renamed, age):
    bus.memory.add("Fact")
    side.qa.claim("one")
    age()
    new = renamed()
    git(new.checkout, "worktree", "repair")
    side = Bus(worktree)
    side.relink(*old_paths(side))
    assert len(side.memory.list()) == 1 and new.qa.claim("two").queued and side.doctor().ok
    assert str(new.checkout) in (side.path / "BUS.md").read_text()


def test_worktrees_share_the_slot_and_warn_until_git_repairs_their_links(side, worktree, checkout, renamed):
    git(checkout, "worktree", "add", "-q", str(other := worktree.with_name("other")))
    side.qa.claim("one")
    renamed()
    with pytest.warns(BusWarning, match="git worktree repair"):
        assert Bus(other).qa.claim("two").queued


def test_a_worktree_that_is_moved_during_a_qa_keeps_the_slot(bus, side, worktree, checkout, age):
    side.switch("qa", pr_url=pr(1))
    age()
    git(checkout, "worktree", "move", str(worktree), str(new := worktree.with_name("moved")))
    assert bus.switch("qa", pr_url=pr(2)).queued and bus.switch("qa", pr_url=pr(3)).queued
    assert old_paths(Bus(new)) == [worktree]
    bus.relink(worktree)
    assert Bus(new).status().active == "qa" and Bus(new).doctor().ok and bus.doctor().ok


def test_a_removed_worktree_holds_no_slot_and_doctor_names_its_work(bus, side, worktree, checkout):
    side.start("developer", job="login", pr_url=pr(1))
    side.switch("qa")
    git(checkout, "worktree", "remove", str(worktree))
    git(checkout, "worktree", "add", "--quiet", "--detach", str(checkout.with_name("more") / worktree.name))
    assert "has left unfinished work: login" in bus.doctor().problems[0].cause
    assert not bus.switch("qa", pr_url=pr(2)).queued


def test_everyday_commands_do_not_list_the_home(bus, side, monkeypatch):
    side.start("developer")
    listing = Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda at: pytest.fail("it was listed") if at == bus.home else listing(at))
    for each in (bus, side):
        each.qa.claim(each.checkout.name)
        assert each.resume().exists and not stranded(each)


def test_the_project_stays_when_core_bare_flips(side, worktree, checkout):
    side.memory.add("Fact")
    git(checkout, "config", "core.bare", "true")
    assert len(Bus(worktree).memory.list()) == 1


def test_the_released_bus_of_a_bare_dot_git_is_kept(checkout, worktree, home):
    root = home / str(checkout / ".git")[1:].replace("/", "-") / ".bulma-bus"
    put(root / "BUS.md", f"---\nformat: 1\ncheckout: {checkout}/.git\nproject: {checkout}/.git\n---\n")
    put(root / "memory/fact.md", "A fact.")
    Bus().start("developer")
    assert [len(Bus(each).memory.list()) for each in (checkout, worktree)] == [1, 1] and Bus().doctor().ok


@pytest.mark.parametrize("bus_first", [True, False])
def test_worktrees_find_each_other_with_a_separate_git_folder(bus_first, checkout, tmp_path):
    if bus_first:
        Bus().memory.add("Fact")
    git(checkout, "init", "--quiet", "--separate-git-dir", str(tmp_path / "app.git"))
    if not bus_first:
        Bus().memory.add("Fact")
    git(checkout, "worktree", "add", "--quiet", "--detach", str(side := tmp_path / "side"))
    Bus().qa.claim("one")
    assert Bus(side).qa.claim("two").queued and len(Bus(side).memory.list()) == 1


def test_a_submodules_project_stays_when_its_settings_move(checkout, template, tmp_path):
    git(checkout, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(template), "lib")
    git(lib := checkout / "lib", "worktree", "add", "--quiet", "--detach", str(side := tmp_path / "side"))
    Bus(lib).memory.add("Fact")
    git(lib, "sparse-checkout", "init")
    assert [len(Bus(each).memory.list()) for each in (lib, side, checkout)] == [1, 1, 0]


@pytest.mark.parametrize("with_git", [True, False])
def test_jujutsu_workspaces_share_a_project_and_an_earlier_bus_is_adopted(with_git, checkout, tmp_path, home):
    if not with_git:
        shutil.rmtree(checkout / ".git")
    (second := tmp_path / "second" / "src").mkdir(parents=True)
    Bus(second.parent).memory.add("Fact")
    Bus(second.parent).qa.claim("one")
    as_released(home)
    (checkout / ".jj/repo").mkdir(parents=True)
    put(second.parent / ".jj/repo", "../../app/.jj/repo")
    Bus(second).relink(*old_paths(Bus(second)))
    assert len(Bus().memory.list()) == 1 and Bus().qa.claim("two").queued and Bus(second).doctor().ok


@pytest.mark.parametrize("parts", [["é" * 100] * 3, [os.fsdecode(b"caf\xe9, 100%")]])
def test_any_path_can_have_a_bus(parts, checkout, tmp_path):
    for name in ("one", "two"):
        try:
            (folder := tmp_path.joinpath(*parts, name)).parent.mkdir(parents=True, exist_ok=True)
        except OSError:
            pytest.skip("this file system has no such names")
        git(checkout, "worktree", "add", "--quiet", "--detach", str(folder))
        assert Bus(folder).qa.claim(name).queued == (name == "two")
    assert Bus(folder).doctor().ok
