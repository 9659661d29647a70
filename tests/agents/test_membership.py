import pytest

from bulma_bus import Bus, Refused
from support import as_person, cli, put, words_of


def test_a_worktree_has_one_present_agent(ada, bob, worktree, tmp_path, clock):
    (tmp_path / "link").symlink_to(worktree)
    assert ada.worktree.bind(tmp_path / "link").worktree == str(worktree)
    assert "ada is present" in cli(f"worktree bind {worktree} --as bob", code=3).err
    cli(f"worktree bind {tmp_path} --as bob", code=2)
    clock.advance(minutes=11)
    bob.worktree.bind(worktree)
    assert [agent.worktree for agent in bob.agents()] == [None, str(worktree)]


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
