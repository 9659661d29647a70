"""developer → qa → triage and back, with a queued PR and a crashed QA."""

from __future__ import annotations

import re
import time

from bulma_bus.commands.demo.stage import Scene, Stage, throwaway_stage
from bulma_bus.store.clock import stamp

_PR = "https://github.com/acme/app/pull"


def play() -> tuple[Scene, ...]:
    with throwaway_stage() as stage:
        stage.scene("A developer takes a ticket, and hands its PR to QA. All of this is in a throwaway home.")
        stage.run("start developer --job dev-abc-123 --body 'ABC-123: add a login form.'", brief=True)
        stage.run(f"switch qa --pr {_PR}/7 --body 'Check the login form.'", brief=True)
        for name in ("STACK.md", "ENVELOPE.md"):
            stage.cat(name)

        stage.scene("A second PR wants QA. There is never a second QA, so it queues.")
        stage.run(f"switch qa --pr {_PR}/8 --body 'Check the search box.'", brief=True)
        stage.cat("JOBS.md")

        stage.scene("QA finds something, and asks triage whose bug it is.")
        stage.run("node enter execute")
        stage.run("switch triage --body 'The footer overlaps the form on a phone.'", brief=True)
        stage.cat("STACK.md")
        stage.run("finish triage EXISTING_BUG --body 'It does that on main too.'", brief=True)
        stage.run("state --set status=testing --set checked=desktop,phone")

        stage.scene("The session crashes. Two hours later, a new one asks where the work stands.")
        _age_the_claim(stage)
        stage.run("resume")

        stage.scene("It renews the claim, ends the run, and the developer applies the verdict.")
        stage.run("qa renew dev-abc-123", brief=True)
        stage.run("node exit execute --result pass")
        stage.run(
            "finish qa PASS --job dev-abc-123 --body 'Login works; the footer bug is not from this PR.'", brief=True
        )
        stage.run("finish developer done")

        stage.scene("The queued PR gets its turn, and the bus drains.")
        stage.run("qa next", brief=True)
        stage.run("finish qa PASS --job qa-pr-8", brief=True)
        stage.run("finish developer done", brief=True)
        stage.cat("log.md")
        stage.run("status", brief=True)
        stage.run("doctor")
        return tuple(stage.scenes)


def _age_the_claim(stage: Stage) -> None:
    path, line = stage.bus / "JOBS.md", f'qa_claimed_at: "{stamp(time.time() - 2 * 3600)}"'
    path.write_text(re.sub(r"qa_claimed_at: .*", line, path.read_text(encoding="utf-8")), encoding="utf-8")
    stage.show("$EDITOR JOBS.md  # instead of waiting", line)
