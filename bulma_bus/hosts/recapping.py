"""From the end of one transcript to a `LastSession`: how far it is read, and what is kept of it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from bulma_bus.hosts.recap import FAILED, OK, CommandRun, LastSession, PlanStep
from bulma_bus.hosts.tail import Tail
from bulma_bus.hosts.turns import Turns, only_looks
from bulma_bus.masking import masked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.hosts.session_files import Sessions

WHOLE_BYTES = 512 << 10  # this much of the end is read for everything,
SEARCHED_BYTES = 4 << 20  # and this much for a request
REQUESTS, COMMANDS, FILES, PLAN_STEPS = 3, 8, 30, 30
TEXT_CHARACTERS, LINE_CHARACTERS = 2000, 300


class Reading:
    def __init__(self, sessions: Sessions, path: str, *, own: bool) -> None:
        self.turns = Turns(own=own)
        self._reader = sessions.reader(self.turns)
        self._tail = Tail(path)
        self._skimmed = False
        for line in self._lines():
            self._reader.read(line)
        self._reader.end()
        self.turns.end()

    @property
    def size(self) -> int:
        return self._tail.given + self._tail.skipped

    @property
    def partial(self) -> bool:
        return self._skimmed or not self._tail.reached_start

    @property
    def reached_start(self) -> bool:
        return self._tail.reached_start

    @property
    def began_by_resuming(self) -> bool:
        return self.reached_start and self.turns.resumed

    def requests(self) -> tuple[str, ...]:
        return tuple(_shown(text, TEXT_CHARACTERS) for text in reversed(self.turns.requests()[:REQUESTS]))

    def recap(self, checkout: str) -> LastSession:
        turns = self.turns.kept
        files = dict.fromkeys(path.removeprefix(checkout + os.sep) for turn in turns for path in turn.files)
        plan = (self.turns.plan or [])[-PLAN_STEPS:]
        return LastSession(
            requests=self.requests(),
            plan=tuple(PlanStep(_shown(step.text, LINE_CHARACTERS), _shown(step.status, 20)) for step in plan),
            plan_text=_shown(self.turns.proposal, TEXT_CHARACTERS),
            files=tuple(_shown(path, LINE_CHARACTERS) for path in reversed(list(files)[:FILES])),
            commands=_commands([each for turn in turns for each in turn.commands]),
            last_words=_shown(next((turn.words for turn in turns if turn.words), ""), TEXT_CHARACTERS),
            stopped_by=_shown(turns[0].error, LINE_CHARACTERS),
            partial=self.partial,
        )

    def _lines(self) -> Iterator[bytes]:
        with suppress(OSError):  # what was read until then still holds
            for line in self._tail.lines():
                if self._tail.given - len(line) <= WHOLE_BYTES or not self.turns.has_work():
                    yield line
                elif self.turns.has_request():
                    self._skimmed = True
                    return
                else:
                    self._skimmed = True
                    if self._reader.is_landmark(line):
                        yield line
                if self._tail.given > SEARCHED_BYTES:
                    return


def _commands(newest_first: list[CommandRun]) -> tuple[CommandRun, ...]:
    """The last ones. A failure that still stands is kept however many followed it."""
    kept, failure = newest_first[:COMMANDS], _standing_failure(newest_first)
    if failure and failure not in kept:
        kept[-1] = failure
    failure = failure or next((each for each in kept if each.outcome == FAILED), None)
    return tuple(
        each.replace(command=_shown(each.command, LINE_CHARACTERS), output=_end(each.output) if each is failure else "")
        for each in reversed(kept)
    )


def _standing_failure(newest_first: list[CommandRun]) -> CommandRun | None:
    """The latest, unless it passed later. A search that found nothing is no failure."""
    passed = set()
    for each in newest_first:
        if each.outcome == OK:
            passed.add(each.command)
        elif each.outcome == FAILED and each.command not in passed and not only_looks(each.command):
            return each
    return None


def _shown(text: str, limit: int) -> str:
    """Masked first, because half a secret is no longer recognised."""
    text = _masked(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _end(output: str) -> str:
    text = "\n".join([line for line in _masked(output).splitlines() if line.strip()][-4:])
    return text if len(text) <= LINE_CHARACTERS else "…" + text[1 - LINE_CHARACTERS :]


def _masked(text: str) -> str:
    """JSON can hold half a surrogate pair, which cannot be printed."""
    return masked(text.encode(errors="replace").decode()).strip()
