"""The commands that show where things stand, and what needs a person."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from bulma_bus.core.errors import BadInput
from bulma_bus.overview import status, status_text
from bulma_bus.verbs import ALL, JOB, READS, SINCE, TEXT, WORKER, WRITES_AS_AGENT, Group, Param, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.overview.answering import Answered
    from bulma_bus.overview.inbox import Overview, UserInbox
    from bulma_bus.overview.report import Report
    from bulma_bus.overview.resume import Briefing
    from bulma_bus.overview.status import Status


def _report(bus: OverviewVerbs, no_tokens: bool = False, **options: Any) -> object:
    return bus.report(tokens=not no_tokens, **options)


def _status(bus: OverviewVerbs, all: bool = False, live: bool = False, as_text: bool = False) -> object:
    if all and live:
        raise BadInput("--live shows one checkout. Leave out --all.")
    if all:
        return bus.status_all()
    return bus.status_live() if live else status.status(bus._context, always_advise=not as_text)


def _status_text(result: Any) -> str:
    return status_text.of_machine(result) if hasattr(result, "checkouts") else status_text.of_checkout(result)


def _resume_text(result: Briefing) -> str:
    from bulma_bus.overview import resume_text

    return resume_text.render(result)


def _inbox_text(result: UserInbox) -> str:
    from bulma_bus.overview import inbox_text

    return inbox_text.inbox(result)


def _answered_text(result: Answered) -> str:
    from bulma_bus.overview import inbox_text

    return inbox_text.answered(result)


def _report_text(result: Report) -> str:
    from bulma_bus.overview import report_text

    return report_text.render(result)


def _damage(result: Any) -> str:
    return "\n".join(map(str, getattr(result, "problems", ())))


def _damaged(result: Any) -> int:
    return 1 if _damage(result) else 0


class OverviewVerbs(Group):
    """The methods of `Bus` that show where the work stands, and answer what waits for the user."""

    @command(
        "resume",
        READS,
        "Show where the work stopped, and the commands that can come next",
        WORKER,
        JOB,
        text=_resume_text,
        exit_status=_damaged,
        complaint=_damage,
    )
    def resume(self, *, job: str | None = None, worker: bool = False) -> Briefing:
        """Return everything needed to continue. It writes nothing, and lists damaged files under `problems`.

        With `worker`, it is about that `job`'s own files. Raises BadInput if only one of the two is given.
        """
        from bulma_bus.overview import resume

        return resume.resume(self._context, job, worker=worker)

    @command(
        "status",
        READS,
        "Show what needs you, and then who is working on what",
        ALL,
        Param("live", "--live", "keep a board on the screen, redrawn as things change", in_tools=False),
        example="--all",
        text=_status_text,
        exit_status=_damaged,
        complaint=_damage,
        live_screen=True,
        through=_status,
    )
    def status(self) -> Status:
        """Return where the work stands. It writes nothing, and lists damaged files under `problems`."""
        return status.status(self._context)

    def status_live(self) -> Iterator[Status]:
        """Yield the status now, after each commit, and every few seconds, without end."""
        from bulma_bus.core import waiting

        return (self.status() for _ in waiting.commits(self._context.location, float("inf")))

    def status_all(self) -> Overview:
        """Return the status of every checkout under the home. One that cannot be read is listed as `unreadable`."""
        from bulma_bus.overview import inbox

        return inbox.status_all(self._context)

    @command(
        "inbox",
        READS,
        "List what needs a person, each with its command, and then what was finished",
        ALL.replace(help="every repository on this machine"),
        Param("since", "--since TIME", "list finished work from this time, or an age such as 2d (default: 24h)"),
        example="--all",
        text=_inbox_text,
    )
    def inbox(self, all: bool = False, since: str | None = None) -> UserInbox:
        """What needs a person in this repository's worktrees, or with `all` on the machine, and what was finished.

            for item in bus.inbox().items:
                print(item.id, item.kind, item.text, item.command)

        Items are listed however old they are. Finished work is listed from `since`, a time or an age such as "2d",
        which is 24 hours by default. It writes nothing. Raises BadInput if `since` is no time.
        """
        from bulma_bus.overview import inbox

        return inbox.inbox_for(self._context, all, since)

    @command(
        "answer",
        WRITES_AS_AGENT.asking(),  # an agent must not answer for the user, so its host asks the user
        "Give the user's answer to a question, a lap cap, a blocked job or task, or mail",
        Param("id", "ID", "the id that inbox shows, or that of a job or task"),
        TEXT.replace(name="text"),
        Param("allow", "--allow", "only a person: also lift a cap once, waive a refusal, or accept failed work"),
        example="q-7k3m9x2 'Use port 8080.'",
        text=_answered_text,
    )
    def answer(self, id: str, text: str, *, allow: bool = False) -> Answered:
        """Give the user's answer to what waits under `id`, wake its agent, and return what that did, as a `Hop`.

            bus.answer(bus.inbox().items[0].id, "Use port 8080.")

        `id` is an item's of the inbox or a job's, on any bus of the machine, or a task's in this repository. A blocked
        job or task is opened again, and mail gets a reply. The answer is kept as the user's own words only if a
        person's terminal gave it, and otherwise as relayed. With `allow`, which only a person may give, it also lifts
        a lap cap once, waives a refused ending, or accepts the work of a task that `run` has given up on.

        Raises BadInput for an unknown id or an empty text. Raises Refused if it does not wait for an answer or has had
        another, if there is nothing to allow, and if the caller is a subagent or was launched by `run`.
        """
        from bulma_bus.overview import answering

        return answering.answer(self._context, id, text, allow)

    @command(
        "report",
        READS.replace(permission="without arguments"),  # --html overwrites a file
        "Show where the time and the tokens went",
        ALL,
        SINCE,
        Param(
            "html",
            "--html FILE",
            "also write it as one self-contained page, with a timeline",
            in_tools=False,
            opens=True,
        ),
        Param("no_tokens", "--no-tokens", "do not read the hosts' transcripts"),
        example="--since 7d --html report.html",
        text=_report_text,
        progress_title="Reading transcripts",
        through=_report,
    )
    def report(
        self,
        *,
        all: bool = False,
        since: str | None = None,
        tokens: bool = True,
        html: os.PathLike[str] | str | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Report:
        """Return the time spent in each node of each graph, and the tokens that this project's sessions have used.

        `all` covers every checkout. `since` is a date or an age, such as `2d`. The tokens are read from the hosts'
        transcripts unless `tokens` is false, and `progress` is told how many bytes have been read, and of how many.
        With `html`, the report is also written to that file as a page. Raises `BadInput` for a malformed `since`.
        """
        from bulma_bus.overview import report

        return report.report(self._context, all, since, tokens, Path(html) if html else None, progress)
