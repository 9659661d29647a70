import stat

import pytest

from bulma_bus import BadInput, Bus, Refused
from support import edit, files, git, put


def bus_of(home, folder):
    return home / str(folder)[1:].replace("/", "-") / ".bulma-bus"


def test_a_subfolder_and_a_symlink_lead_to_the_checkouts_bus(checkout, home, tmp_path):
    (checkout / "src" / "deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to(checkout / "src")
    assert Bus().path == Bus("src/deep").path == Bus(tmp_path / "link").path == bus_of(home, checkout)


def test_a_worktree_has_its_own_stack_and_shares_the_project(checkout, worktree, home):
    assert (Bus(worktree).path, Bus(worktree).join("ada").bus) == (bus_of(home, worktree), bus_of(home, checkout))
    Bus(worktree).start("developer")
    assert (Bus(worktree).status().stack, Bus().status().stack) == (("developer",), ())


def test_a_bare_repositorys_project_is_its_git_folder(checkout, tmp_path, home):
    git(tmp_path, "clone", "--quiet", "--bare", str(checkout), "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "--quiet", str(tmp_path / "one"))
    assert Bus(tmp_path / "one").join("ada").bus == bus_of(home, tmp_path / "bare.git")


def test_outside_git_the_folder_is_the_checkout(tmp_path, home):
    (folder := tmp_path / "plain").mkdir()
    Bus(folder).switch("reviewer", branch="main")
    assert (bus_of(home, folder) / "STACK.md").read_text() == "developer\nreviewer\n"


def test_the_bus_is_private_and_nothing_is_written_in_the_checkout(bus, checkout):
    before = files(checkout)
    bus.start("developer")
    assert stat.S_IMODE(bus.path.stat().st_mode) == 0o700
    assert files(checkout) == before


def test_looking_and_refusals_create_nothing(bus, home):
    assert not bus.status().exists and not bus.resume().exists and not bus.doctor().exists and not bus.report().nodes
    with pytest.raises(Refused):
        bus.finish("developer")
    assert not home.exists()


def test_two_live_folders_with_one_slug_are_refused_by_name(tmp_path):
    one, other = tmp_path / "a" / "b-c", tmp_path / "a-b" / "c"
    for folder in (one, other):
        folder.mkdir(parents=True)
    Bus(one).init()
    with pytest.raises(Refused, match=f"{other} and {one}"):
        Bus(other).status()
    one.rmdir()
    assert Bus(other).start("developer").active == "developer"


def test_a_newer_format_is_refused(bus):
    bus.init()
    edit(bus.path / "BUS.md", 'format: "3"', "format: 4")
    with pytest.raises(Refused, match="format 4"):
        bus.status()


def test_a_folder_that_does_not_exist_is_bad_input():
    with pytest.raises(BadInput, match="nowhere is not a folder"):
        Bus("nowhere")


def test_the_projects_settings_override_the_homes_and_a_typo_names_the_nearest_key(bus, home, warned):
    put(home / "config.yaml", "qa_lease_minutes: 30\nqa_lease_minuts: 1\n")
    assert bus.status().qa.lease_minutes == 30
    assert "config.yaml:2: unknown setting qa_lease_minuts. Did you mean qa_lease_minutes?" in warned[0]
    put(bus.path / "config.yaml", "\ufeffQA_Lease_Minutes: '5'\r\n")
    assert bus.status().qa.lease_minutes == 5
