"""A crash that left no notes, and then a hand-off to QA with a queued PR and a second crash."""

from __future__ import annotations

import json
import re
import shutil
import time

from bulma_bus.commands.demo.stage import Scene, Stage, throwaway_stage
from bulma_bus.hosts.claude.sessions import slug
from bulma_bus.store.clock import stamp

_PR = "https://github.com/acme/app/pull"


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.scene("An agent dies halfway through a change, and leaves no notes. A new one asks what happened.")
        _leave_a_dead_session(stage)
        stage.run("resume", brief=True)
        shutil.rmtree(stage.home / ".claude")
        stage.git("add", ".")
        stage.git("commit", "--quiet", "--message", "Reject an empty password")

        stage.scene("Larger work gets a job, which goes from developer to QA. From here on, outputs are shortened.")
        stage.run("start developer --job dev-abc-123 --body 'ABC-123: add a login form.'", brief=True)
        stage.run(f"switch qa --pr {_PR}/7 --body 'Check the login form.'", brief=True)
        stage.run("step execute --set passed=desktop")
        for name in ("STACK.md", "ENVELOPE.md"):
            stage.cat(name)

        stage.scene("A second PR wants QA. There is never a second QA, so it queues.")
        stage.run(f"switch qa --pr {_PR}/8 --body 'Check the search box.'", brief=True)

        stage.scene("The QA session crashes. Two hours later, a new one asks where the work stands.")
        _age_the_claim(stage)
        stage.run("resume")

        stage.scene("It takes the QA run up again and gives its verdict, and the developer ends the job.")
        stage.run("qa renew dev-abc-123", brief=True)
        stage.run("finish qa PASS --job dev-abc-123 --body 'Login works on a desktop and a phone.'", brief=True)
        stage.run("finish developer done", brief=True)

        stage.scene("The queued PR gets its turn, and nothing is left.")
        stage.run("qa next", brief=True)
        stage.run("finish qa PASS --job qa-pr-8", brief=True)
        stage.run("finish developer done", brief=True)
        stage.cat("log.md")
        stage.run("doctor")
        return tuple(stage.scenes)


def _leave_a_dead_session(stage: Stage) -> None:
    """An edited file, and a made-up transcript in Claude Code's form."""
    file = stage.checkout / "login.py"
    file.write_text("def validate(password): ...\n", encoding="utf-8")
    turns = (
        ("user", {"type": "text", "text": "Add a login form. Reject an empty password."}),
        ("assistant", {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": str(file)}}),
        ("user", {"type": "tool_result", "tool_use_id": "1", "content": "Written."}),
        ("assistant", {"type": "tool_use", "id": "2", "name": "Bash", "input": {"command": "pytest -q"}}),
        ("user", {"type": "tool_result", "tool_use_id": "2", "is_error": True, "content": "Exit code 1\n1 failed"}),
        ("assistant", {"type": "text", "text": "An empty password still gets through. I will check it in validate()."}),
    )
    place = {"cwd": str(stage.checkout), "timestamp": stamp(time.time())}
    records = ({"type": role, **place, "message": {"role": role, "content": [block]}} for role, block in turns)
    transcript = stage.home / ".claude" / "projects" / slug(str(stage.checkout)) / "demo.jsonl"
    transcript.parent.mkdir(parents=True)
    transcript.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def _age_the_claim(stage: Stage) -> None:
    path, line = stage.bus / "JOBS.md", f'qa_claimed_at: "{stamp(time.time() - 2 * 3600)}"'
    path.write_text(re.sub(r"qa_claimed_at: .*", line, path.read_text(encoding="utf-8")), encoding="utf-8")
    stage.show("$EDITOR JOBS.md  # instead of waiting", line)
