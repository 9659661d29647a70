"""Claude Code transcripts for `resume` to read, with the kinds and sizes of records that a working session has."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

REQUEST = "Lock an account after five wrong passwords."
COMMAND = "pytest tests/test_lockout.py"
LAST_WORDS = "The lockout test still fails."
_SOURCE = "".join(f'{n:6}\tdef check_{n}(user): return user.get("role") == "admin"\n' for n in range(1, 70))


class Project:
    """A checkout's folder of transcripts, under the home."""

    def __init__(self, checkout: Path) -> None:
        self._checkout, self._host = checkout, Path.home() / ".claude"
        self._folder = self._host / "projects" / re.sub("[^A-Za-z0-9]", "-", str(checkout))
        self._folder.mkdir(parents=True)

    def add_old(self, number: int) -> None:
        """Sessions of one short turn."""
        for _ in range(number):
            session = str(uuid.uuid4())
            self._write(session, [self._turn(session, "Tidy the imports.", rounds=1, words="They are tidy.")])

    def add_last(self, megabytes: int) -> None:
        """Turns of 25 tool calls, which are about 150 KB each. The end is the same whatever the size."""
        session = str(uuid.uuid4())
        earlier = self._turn(session, "Go on with the login form.", rounds=8, words="That part works.")
        last = self._turn(session, REQUEST, rounds=8, words=LAST_WORDS)
        self._write(session, [earlier] * (megabytes * 1_000_000 // len(earlier)) + [last])

    def _write(self, session: str, turns: list[str]) -> None:
        with (self._folder / f"{session}.jsonl").open("w") as file:
            file.writelines(turns)
        with (self._host / "history.jsonl").open("a") as file:
            file.write(_line({"display": REQUEST, "project": str(self._checkout), "sessionId": session}))

    def _turn(self, session: str, request: str, rounds: int, words: str) -> str:
        records = [{"type": "user", "message": {"role": "user", "content": request}}]
        records += _call("TodoWrite", {"todos": [{"content": request, "status": "in_progress"}]}, "Noted.")
        for number in range(rounds):
            path = str(self._checkout / f"src/module_{number}.py")
            records += _call("Read", {"file_path": path}, _SOURCE)
            records += _call("Edit", {"file_path": path, "old_string": "admin", "new_string": "owner"}, _SOURCE[:600])
            records += _call("Bash", {"command": COMMAND}, f"Exit code 1\n{_SOURCE[:900]}\n1 failed", failed=True)
        records.append(_response({"type": "text", "text": words}))
        common = {"isSidechain": False, "cwd": str(self._checkout), "sessionId": session, "gitBranch": "main"}
        common["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
        return "".join(_line({**common, **record, "uuid": str(uuid.uuid4())}) for record in records)


def _call(tool: str, given: dict, output: str, *, failed: bool = False) -> Iterator[dict]:
    call = f"toolu_{uuid.uuid4().hex}"
    yield _response({"type": "thinking", "thinking": "The counter is reset too early. " * 8, "signature": "s" * 400})
    yield _response({"type": "tool_use", "id": call, "name": tool, "input": given})
    result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed}
    yield {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": {"content": output}}


def _response(block: dict) -> dict:
    usage = {"input_tokens": 10, "cache_read_input_tokens": 40_000, "output_tokens": 300}
    message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [block], "usage": usage}
    return {"type": "assistant", "message": message}


def _line(record: dict) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"
