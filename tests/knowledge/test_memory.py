import pytest

from bulma_bus import BadInput, Refused
from support import cli, edit, put
from support.processes import race


def titles(memories):
    return [memory.title for memory in memories]


def test_search_ranks_and_sees_files_that_were_added_or_edited_by_hand(bus):
    assert cli("memory add 'Release steps' --body 'Run the tests, then tag.' --json").json["id"] == "mem-0001"
    bus.memory.add("Flaky tests", tags=["CI"], body="Retry the login test once.")
    bus.memory.add("Unrelated")
    put(bus.path / "memory/My notes.md", "# การทดสอบระบบ\r\nThe deploy key is in the vault.")
    edit(bus.path / "memory/mem-0003.md", "Unrelated", "Vault rotation")
    assert titles(bus.memory.search("flaky testing")) == ["Flaky tests", "Release steps"]
    assert titles(bus.memory.search("vault")) == ["Vault rotation", "การทดสอบระบบ"]
    assert bus.memory.search("ทดสอบ")[0].id == bus.memory.show("my notes").id == "My notes"
    assert titles(bus.memory.list(tag="ci")) == ["Flaky tests"]
    assert "Vault rotation" in bus.memory.rebuild_index().read_text()


def test_add_points_out_a_near_duplicate(bus):
    bus.memory.add("The e2e tests need port 5173")
    assert "much like mem-0001" in cli("memory add 'E2E tests need the port 5173 free'").out
    assert bus.memory.add("The unit tests are slow").similar == ()


def test_an_edit_can_insist_on_a_revision_and_the_audit_keeps_the_old_text(ada, bob):
    first = ada.memory.add("Port", body="5173")
    edit(first.path, "5173", "5174")
    with pytest.raises(Refused, match="has changed"):
        bob.memory.edit(first.id, body="5175", if_rev=first.rev)
    bob.memory.edit(first.id, body="5175", if_rev=bob.memory.show("1").rev)
    ada.memory.forget(first.id)
    changes = ada.memory.audit(first.id)
    assert [(each.action, each.by) for each in changes] == [
        ("added", "ada"),
        ("edited by hand", ""),
        ("edited", "bob"),
        ("forgotten", "ada"),
    ]
    assert "5174" in changes[2].earlier.read_text()
    assert (ada.memory.list(), ada.memory.search("port"), len(ada.memory.list(all=True))) == ((), (), 1)


def test_numbers_are_never_reused_and_never_collide(bus):
    bus.memory.add("Deleted").path.unlink()
    bus.memory.forget(bus.memory.add("Forgotten").id)
    (bus.path / "memory/.last").unlink()
    assert sorted(race(8, lambda number: bus.memory.add(f"Fact {number}").id)) == [f"mem-{n:04}" for n in range(3, 11)]


@pytest.mark.parametrize(
    "line", ["memory add Login --body", "memory add", "memory edit 1 --body", "decision new Login --body"]
)
def test_a_secret_is_refused_and_not_repeated(bus, line):
    bus.memory.add("Login")
    assert "hunter22" not in cli(line, "password=hunter22", code=3).err


def test_resume_has_the_callers_tasks_the_open_decisions_and_the_memory_inside_its_budget(ada):
    ada.start("developer", body="x" * 9000)
    ada.task.claim(ada.task.add("Mine").id)
    ada.decision.resolve(ada.decision.new("Settled").id)
    for number in range(60):
        ada.decision.new(f"Choice {number} " + "x" * 200)
        ada.memory.add(f"Fact {number} " + "x" * 200)
    out = cli("resume --as ada").out
    assert len(out) <= 8000 and "Settled" not in out
    assert all(
        each in out
        for each in ("finish developer done", "You hold task-0001", "Choice 59", "Fact 59", "more in memory list")
    )


@pytest.mark.parametrize(
    ("title", "query"),
    [
        ("テストはDockerで動かす", "docker"),
        ("部署前运行pytest测试", "pytest"),
        ("ポート5173を使う", "5173"),
        ("테스트는Docker로 실행", "Docker"),
        ("Run it in Docker", "Dockerで"),
        ("テストはDockerで動かす", "テスト、ビルド"),
    ],
)
def test_a_word_is_found_in_a_script_that_has_no_spaces(bus, title, query):
    bus.memory.add("Undocker nothing")
    assert [each.id for each in (bus.memory.add(title), *bus.memory.search(query))] == ["mem-0002"] * 2


def test_a_memory_has_a_size_limit(bus):
    with pytest.raises(BadInput, match="Keep it in a file"):
        bus.memory.add("Long", body="x" * 70_000)
