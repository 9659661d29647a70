import pytest

from bulma_bus import BadInput, Bus
from bulma_bus.front import mcp
from support import put


def test_all_tools_leave_out_whatever_reaches_beyond_the_bus():
    default, everything = mcp.tools(), mcp.tools("all")
    assert len(default) == 20 and set(default) < set(everything)
    unsafe = "qa_run attend watch install uninstall prune demo hook mcp approval_grant confirm task_import"
    assert not set(unsafe.split()) & set(everything)
    assert "live" not in mcp.schema(everything["status"])["properties"]
    # These have arguments that a host must ask about, so a new one needs a decision.
    partly_safe = {name: each for name, each in everything.items() if each.access.permission == "without arguments"}
    assert {name: list(mcp.schema(each)["properties"]) for name, each in partly_safe.items()} == {
        "report": ["all", "since", "no_tokens"],
        "task_check": ["task"],
    }
    with pytest.raises(BadInput, match="--tools all"):
        mcp.tools("every")


def test_a_step_is_a_tool(connect, bus):
    bus.start("developer", job="dev-1")
    assert connect("--tools", "all").call("step", node="build", fields={"plan": "form"})["lap"] == 1
    assert bus.state().get("plan") == "form"


def test_an_agent_with_no_shell_can_do_a_whole_task(connect, ada, bob, checkout, monkeypatch):
    client = connect("--as", "ada", "--tools", "all")
    bob.task.add("Deploy")
    assert client.call("worktree_bind")["worktree"] == str(checkout)
    client.call("task_claim", task=1)
    assert client.call("artifact_add", kind="commit", ref="HEAD", task=1)["id"] == "art-0001"
    monkeypatch.setattr("bulma_bus.agents.identity.at_a_terminal", lambda: True)
    code = Bus().approval.grant("deploy", task="1").code
    assert "error" not in client.call("approval_use", code=code, task=1, operation="deploy")
    assert "error" in client.call("approval_use", code=code, task=1, operation="deploy")
    client.call("memory_add", title="The port is 5173")
    client.call("memory_edit", memory=1, title="The port is 5174")
    assert [each.title for each in bob.memory.list()] == ["The port is 5174"]

    assert client.call("report", html="page.html")["error"]["code"] == "bad_input"
    assert not (checkout / "page.html").exists()
    for name, command in mcp.tools("all").items():
        if not command.access.writes and "required" not in mcp.schema(command) and name not in ("wait", "envelope"):
            assert "error" not in client.call(name), name


def test_the_tools_name_the_workflow_in_force_and_serve_a_job_of_another(connect, bus, checkout):
    bus.start("developer", job="old")
    put(checkout / ".bulma/workflow.yaml", "graphs:\n  planner:\n    verdicts: [READY, REJECTED]\n")
    client = connect()
    listed = {tool["name"]: tool["inputSchema"] for tool in client.answer(client.ask("tools/list"))["tools"]}
    assert listed["start"]["properties"]["graph"] == {"type": "string", "description": "planner"}
    assert listed["finish"]["properties"]["status"] == {"type": "string", "description": "for planner READY, REJECTED"}
    assert client.call("finish", graph="developer", status="done")["summary"] == "developer finished"
    assert client.call("start", graph="planner")["active"] == "planner"


def test_a_lock_that_is_only_queued_for_is_an_error(connect):
    client = connect("--tools", "all")
    answers = [client.answer(client.begin("lock_take", name="db")) for _ in range(2)]
    assert [bool(each.get("isError")) for each in answers] == [False, True]
