import pytest

from bulma_bus import Refused
from support import as_person, cli, files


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
