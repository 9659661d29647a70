"""What `run` takes from a host's record of a launch. tests/real_hosts/test_night.py confirms these forms."""

import json
import os
import sys
import time
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bulma_bus import Bus
from bulma_bus.agents.context import Context
from bulma_bus.core.program import LAUNCH_MARK
from bulma_bus.hosts import headless
from bulma_bus.hosts.transcripts import BUSY, CONTEXT_FULL, LIMIT, UNUSABLE, Record
from bulma_bus.overview import last_session
from support import put
from support.transcripts import ClaudeSession, CodexSession, answered, counted

BEGAN = int(time.time()) - 60.5
RESET = int(BEGAN) + 3600
PROMPT = f"{LAUNCH_MARK}\n\nDo it."
CODEX_LIMIT = "You’ve hit your usage limit. Upgrade, or try again at Jan 2nd, 2031 7:30 PM."
TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"


def moment(seconds):
    return datetime.fromtimestamp(BEGAN + seconds, UTC).isoformat()


class Timed:
    """A session whose lines bear the time `at`, in seconds since the launch began."""

    at = 1

    def add(self, *records):
        return super().add(*(each | {"timestamp": moment(self.at)} for each in records))

    def when(self, at):
        self.at = at
        return self


class Claude(Timed, ClaudeSession):
    def spends(self, tokens):
        return self.add(answered(next(self._calls) + self.name, tokens - 6, 1, 2, 3))

    def fails(self, text="It failed.", **fields):
        return self.message("assistant", [{"type": "text", "text": text}], isApiErrorMessage=True, **fields)

    def meets_limit(self):
        limit = {"rate_limit_info": {"resetsAt": RESET}}
        return self.fails(apiError="usage_limit_reached", error="rate_limit", apiErrorParams=limit)

    def subagent(self):
        helper = Claude("agent-1", self.cwd)
        helper.path = self.path.with_suffix("") / "subagents/agent-1.jsonl"
        return helper


class Codex(Timed, CodexSession):
    total = 0

    def __init__(self, name, cwd, **meta):
        super().__init__(name, cwd, day=moment(0)[:10], **meta)

    def spends(self, tokens):
        self.total += tokens
        return self.record("event_msg", **counted(self.total - 1, 2, 1))

    def fails(self, text="It failed.", info="other"):
        return self.record("event_msg", type="task_complete", error={"message": text, "codex_error_info": info})

    def meets_limit(self):
        windows = {"primary": {"used_percent": 100.0, "resets_at": RESET}, "secondary": {"resets_at": RESET + 9}}
        return self.record("event_msg", type="token_count", rate_limits=windows).fails(CODEX_LIMIT)

    def subagent(self):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": self.name}}}
        return Codex(f"{self.name}-helper", self.cwd, source=source).when(5)


@pytest.fixture(params=[Claude, Codex])
def kind(request):
    return request.param


def record(command="./agent.sh", *printed, folder=None):
    text = "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in printed)
    return headless.record_of(command.split(), folder or Path.cwd(), BEGAN, put(Path.home() / "launch.log", text))


def thread(seconds):
    milliseconds = f"{int(1000 * (BEGAN + seconds)):012x}"
    return {"type": "thread.started", "thread_id": f"{milliseconds[:8]}-{milliseconds[8:]}-7000-8000-000000000000"}


def result(seconds, **fields):
    used = {"modelUsage": {"any": {"inputTokens": 30, "outputTokens": 2}}, "total_cost_usd": 0.5}
    return {"type": "result", "session_id": "it", "written_at": moment(seconds), **used, **fields}


def test_only_this_launchs_sessions_count_with_their_subagents(kind, checkout, worktree):
    kind("earlier", checkout).when(-0.2).asks(PROMPT).spends(1000).fails()
    kind("beside", worktree).asks(PROMPT).spends(1000).fails()
    kind("users", checkout).asks("Why?").says(PROMPT).spends(1000).fails().subagent().spends(1000)
    assert record() == Record()
    assert record(kind.host) == Record(host=kind.host)

    own = kind("own", checkout).when(-9).asks("It is continued.").spends(1000).when(1).asks(PROMPT).spends(100)
    own.subagent().spends(20).fails()
    assert record() == Record(tokens=120, host=kind.host)

    own.meets_limit()
    assert (record().failure, record().resets_at) == (LIMIT, RESET)


def test_a_launch_is_read_after_its_worktree_is_gone(kind, checkout):
    gone = checkout.with_name("gone")
    kind("beside", checkout.with_name("gone-2")).asks(PROMPT).spends(1000)
    kind("own", gone).asks(PROMPT).spends(100)
    assert record(folder=gone).tokens == 100


@pytest.mark.parametrize(
    ("kind", "fields", "failure"),
    [
        (Claude, {"error": "rate_limit", "apiErrorStatus": 429}, BUSY),
        (Claude, {"error": "unknown", "apiErrorStatus": 502}, BUSY),
        (Claude, {"error": "billing_error", "apiErrorStatus": 400}, UNUSABLE),
        (Claude, {"error": "authentication_failed"}, UNUSABLE),
        (Claude, {"error": "invalid_request", "apiError": "prompt_too_long"}, CONTEXT_FULL),
        (Claude, {"error": "invalid_request", "apiErrorStatus": 400}, ""),
        (Codex, {"info": "server_overloaded"}, BUSY),
        (Codex, {"info": {"response_stream_disconnected": {}}}, BUSY),
        (Codex, {"info": {"http_connection_failed": {}}, "text": "unexpected status 401 Unauthorized"}, UNUSABLE),
        (Codex, {"info": {"http_connection_failed": {}}, "text": "unexpected status 404 Not Found"}, ""),
        (Codex, {"info": "usage_limit_exceeded", "text": "Quota exceeded."}, UNUSABLE),
        (Codex, {"info": "context_window_exceeded"}, CONTEXT_FULL),
        (Codex, {"info": ["not", "known"]}, ""),
    ],
)
def test_each_kind_of_failure(kind, fields, failure, checkout):
    kind("own", checkout).asks(PROMPT).fails(**fields)
    assert record() == Record(failure, error=fields.get("text", "It failed."), tokens=0, host=kind.host)


def test_an_error_is_masked_and_on_one_line(kind, checkout):
    kind("own", checkout).asks(PROMPT).fails(f"No\n{TOKEN}")
    assert record().error == "No [masked token]"


def test_a_retry_is_a_failure_only_until_the_model_answers(checkout):
    own = Claude("own", checkout).asks(PROMPT).add({"type": "system", "subtype": "api_error", "error": {}})
    assert record().failure == BUSY
    own.says("You've hit your 5-hour limit")
    assert record() == Record(tokens=0, host="claude", last_words="You've hit your 5-hour limit")

    own.path.unlink()
    Codex("own", checkout).asks(PROMPT).spends(100)
    hanging = (thread(1), {"type": "error", "message": "Reconnecting... waiting for network"})
    assert (record("codex", *hanging).failure, record("codex", *hanging).tokens) == (BUSY, 100)
    assert record("codex", *hanging, {"type": "item.started", "item": {"type": "command_execution"}}).failure == ""


def test_a_script_that_goes_on_with_another_host_has_not_failed(checkout):
    Claude("first", checkout).asks(PROMPT).spends(100).meets_limit().add({"type": "cost-state", "totalCostUSD": 0.25})
    Codex("second", checkout).when(2).asks(PROMPT).spends(20)
    assert record() == Record(tokens=120, cost=0.25, host="codex")


def test_without_a_transcript_the_json_output_tells():
    failed = result(1, is_error=True, api_error_status=529, result="Overloaded")
    expected = Record(BUSY, error="Overloaded", tokens=32, cost=0.5, host="claude")
    assert record("claude -p --output-format=json", [failed]) == record("./agent.sh", "Starting", failed) == expected

    limited = record("./agent.sh", thread(1), {"type": "turn.failed", "error": {"message": CODEX_LIMIT}})
    assert (limited.failure, limited.resets_at, limited.tokens) == (
        LIMIT,
        datetime(2031, 1, 2, 19, 31).timestamp(),
        None,
    )
    completed = {"type": "turn.completed", "usage": {"input_tokens": 30, "cached_input_tokens": 9, "output_tokens": 2}}
    assert record("codex exec --json", thread(1), completed).tokens == 32


def test_a_quoted_line_of_json_is_not_the_hosts():
    failed = {"type": "turn.failed", "error": {"message": CODEX_LIMIT}}
    assert record("codex exec -", thread(1), failed) == Record(host="codex")
    assert record("claude -p", result(1, is_error=True, api_error_status=529)) == Record(host="claude")
    assert record("./agent.sh", thread(-5), failed) == record("./agent.sh", result(-5, is_error=True)) == Record()
    assert record("./agent.sh", failed, "{torn", "[{]") == Record()


def test_which_commands_can_be_measured():
    known = ("claude", "/opt/codex exec -", "claude -p --no-session-persistence --output-format json")
    unknown = ("./agent.sh", "gemini --yolo", "codex exec --ephemeral", "claude -p --no-session-persistence")
    assert [each for each in (*known, *unknown) if headless.can_measure(each.split())] == list(known)


def test_only_a_bare_name_gets_a_sandbox_also_before_its_worktree_is_made(checkout, home):
    assert headless.sandboxed(["codex", "exec"], checkout, home) == ["codex", "exec"]
    folder, common = checkout.with_name('a "new" ône'), checkout / ".git"
    words = headless.sandboxed(["/opt/codex"], folder, home, common)
    settings = tomllib.loads("\n".join(word for word in words if "=" in word))
    rights = settings["permissions"][settings["default_permissions"]]["filesystem"]
    assert [rights[str(each)] for each in (folder, home, common / "worktrees" / folder.name)] == ["write"] * 3
    assert [rights[str(common / name)] for name in ("hooks", "config", "HEAD")] == ["read"] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="only there do the sandboxes need other programs")
def test_what_a_sandbox_lacks_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install bubblewrap socat" in headless.lacks(["claude"])
    assert "gemini --yolo" in headless.lacks(["gemini"])
    assert headless.lacks(["claude", "-p"]) == headless.lacks(["./agent.sh"]) == ""
    put(tmp_path / "bwrap", "#!/bin/sh\necho Not permitted >&2; exit 1\n").chmod(0o755)
    assert "user namespaces, which do not work here (Not permitted)" in headless.lacks(["codex"])


def test_a_launch_is_told_of_the_last_launch_and_never_of_the_users_session(kind, checkout, home, monkeypatch):
    context = Context.open(None, None, None, None, time.time, print)
    launch = kind("launch", checkout).asks(PROMPT).edits("login.py").runs(f"make {TOKEN}", 2, "It broke.")
    kind("idle", checkout).asks(PROMPT).fails()
    kind("users", checkout).work("Use sesame.")

    told, outline = (last_session.of_last_launch(context, hosts) for hosts in ([kind.host], ["gemini"]))

    assert launch.session in told and "> [FAILED, exit 2] make [masked token]\n>     It broke." in told
    assert "> login.py" in outline and "It broke." not in outline and "sesame" not in told + outline
    assert last_session.of_last_launch(context, [kind.host], since=os.stat(launch.path).st_mtime + 1) == ""
    put(home / "config.yaml", "resume_transcripts: all\n")
    assert "It broke." in last_session.of_last_launch(context, [])
    monkeypatch.setenv("BULMA_LAUNCH", "1")
    assert Bus().resume().last_session is None
    put(home / "config.yaml", "resume_transcripts: false\n")
    assert last_session.of_last_launch(context, [kind.host]) == ""
