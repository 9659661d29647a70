import os
import subprocess

import pytest

from bulma_bus import BadInput, Bus, Refused
from support import as_person, cli, taken
from support.processes import race


def present(bus):
    return {agent.name: agent.present for agent in bus.agents()}


def test_the_flag_outranks_the_variable_which_outranks_the_session(monkeypatch):
    cli("join ada")
    cli("join House.Bob")
    assert "Nothing says who is speaking" in cli("whoami", code=3).err
    monkeypatch.setenv("BULMA_AGENT", "ADA")
    assert cli("whoami --json").json["name"] == "ada"
    assert cli("whoami --as house.bob --json").json.items() >= {"name": "house.bob", "trust": "asserted"}.items()
    assert "Did you mean ada?" in cli("read --as adda", code=2).err


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "CURSOR_CONVERSATION_ID"])
def test_a_session_keeps_its_name_and_cannot_act_as_another(variable, monkeypatch, bus):
    cli("join bob")
    monkeypatch.setenv(variable, "one")
    cli("join ada")
    assert cli("whoami --json").json.items() >= {"name": "ada", "trust": "bound"}.items()
    for line in ("send ada hello --as bob", "read --as bob", "join bob", "start developer --as bob"):
        assert "ada" in cli(line, code=3).err
    assert (bus.path / "log.md").read_text().count("tried to act as bob") == 4


def test_a_claude_session_keeps_its_name_through_clear_and_then_resume():
    Bus(session="claude:one@7.100.0").join("ada")
    Bus(session="claude:two@7.101.0").publish("notes", "After /clear.")
    assert Bus(session="claude:two@8.200.0").whoami().name == "ada"


def test_a_terminal_speaks_as_the_person_unless_an_agent_runs_in_it(ada):
    as_person("send ada 'Ship it.'", env={"CLAUDECODE": "1"})
    assert "from user (the person" in cli("read --as ada").out
    ada.send("user", "Shipped.")
    assert ada.status().needs_person and "> Shipped." in as_person("read").out
    for variable in ("CLAUDE_CODE_CHILD_SESSION", "CODEX_THREAD_ID", "CURSOR_AGENT"):
        as_person("send ada hello", env={variable: "1"}, code=3)
    for line in ("send ada hello --as USER", "join user", "join bus"):
        assert "reserved" in as_person(line, code=3).err


def test_of_sessions_racing_for_a_name_one_gets_it(bus):
    def join(number):
        try:
            return bool(Bus(session=f"codex:{number}").join("ada"))
        except Refused as error:
            assert "held by the session codex:" in str(error)
            return False

    assert sum(race(8, join)) == 1


def test_a_takeover_moves_the_inbox_and_refuses_the_old_session_for_good(ada, bob, clock):
    bob.send("ada", "Hello.")
    new = Bus(session="codex:new", clock=clock)
    new.join("ada", takeover=True)
    clock.advance(minutes=11)
    for old in (ada, Bus(agent="ada", session="codex:ada", clock=clock)):
        with pytest.raises(Refused, match="Stop acting as ada"):
            old.send("bob", "Still me.")
    assert (
        "taken over" in ada.resume().nameless
        and "--takeover" in Bus(agent="ada", session="codex:third").resume().nameless
    )
    assert taken(new) == ["Hello."]


def test_presence_lasts_ten_minutes_and_an_absent_name_is_free(ada, bob, clock):
    clock.advance(minutes=9)
    taken(bob)
    clock.advance(minutes=2)
    assert present(ada) == {"ada": False, "bob": True}
    assert bob.send("ada", "Held.").away == ("ada",)
    assert Bus(session="codex:new", clock=clock).join("ada").unread == 1


def test_an_agent_is_present_for_as_long_as_its_process_runs(agent, clock):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        bus = agent("ada", pid=child.pid)
        agent("bob", pid=os.getpid())
    assert present(bus) == {"ada": False, "bob": True}
    clock.advance(minutes=11)
    assert present(bus) == {"ada": False, "bob": True}


def test_leaving_keeps_the_mail_and_frees_the_session(ada, bob, agent):
    bob.send("ada", "One.")
    ada.leave()
    assert "ada is away" in cli("send ada Two. --as bob").out
    assert ada.join("eve").name == "eve"
    assert taken(Bus(agent="ada")) == ["One.", "Two."]


def test_a_name_or_nickname_means_one_agent(agent):
    agent("ada", nickname="Chief")
    for name, nickname in (("bob", "chief"), ("bob", "ada"), ("chief", None), ("../x", None)):
        with pytest.raises(BadInput):
            agent(name, nickname=nickname)
