"""Which agent's command a run may use now. A failure of the host costs that command some time, and no task a try."""

from __future__ import annotations

import os
import threading

from bulma_bus.core.clock import Clock, local_time
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import quoted
from bulma_bus.hosts import transcripts
from bulma_bus.runner.options import Command, Options
from bulma_bus.runner.records import LIMITED, UNUSABLE, RunOver

TRY_LATER = 75  # the exit code with which any program can say so
FIRST_PAUSE_SECONDS = 60  # each further one is twice as long
LONGEST_PAUSE_SECONDS = 30 * 60
LONGEST_WAIT_SECONDS = 12 * 3600
_MARGIN_SECONDS = 1  # after a reset, which hosts give to the second
_CAUSES = {
    transcripts.LIMIT: "has reached its usage limit",
    transcripts.BUSY: "cannot work just now",
    transcripts.UNUSABLE: "cannot be used",
}


class MustWait(Exception):
    """No command for a graph is free before `until`. The message says why."""

    def __init__(self, why: str, until: float) -> None:
        super().__init__(why)
        self.until = until


class _Trouble(Frozen):
    why: str
    until: float  # infinite if the command is dropped
    noted_at: float
    since: float  # the first failure since it last worked
    pause: float


class Fallbacks:
    def __init__(self, options: Options, clock: Clock) -> None:
        self._options, self._clock = options, clock
        self._troubles: dict[Command, _Trouble] = {}
        self._lock = threading.Lock()

    def choose(self, graph: str) -> Command:
        """The graph's own command, or else the first fallback that is free. Raises MustWait or RunOver."""
        now, troubles = self._clock(), []
        for command in dict.fromkeys((self._options.command_for(graph), *self._options.fallbacks)):
            if (trouble := self._troubles.get(command)) is None or trouble.until <= now:
                return command
            troubles.append(trouble)
        first, why = min(troubles, key=lambda each: each.until), "; ".join(each.why for each in troubles)
        if first.until == float("inf"):
            raise RunOver(UNUSABLE, f"No agent is left: {why}. Put that right, and run this again.")
        if first.until > min(first.since + LONGEST_WAIT_SECONDS, self._options.until):
            raise RunOver(
                LIMITED, f"No agent is free: {why}. Try again at {local_time(first.until, now)}.", first.until
            )
        raise MustWait(why, first.until)

    def note(self, command: Command, record: transcripts.Record, exit_status: int, began: float) -> str:
        """Take in how a launch went. Returns the kind of its host's failure, if it had one that excuses the task."""
        kind = record.failure or (transcripts.BUSY if exit_status == TRY_LATER else "")
        with self._lock:
            now, earlier = self._clock(), self._troubles.get(command)
            is_news = earlier is None or began >= earlier.noted_at  # launches side by side meet the same trouble
            if kind not in _CAUSES:
                if earlier and is_news:
                    del self._troubles[command]
                return ""
            pause = earlier.pause * (2 if is_news else 1) if earlier else FIRST_PAUSE_SECONDS
            until, since = now + min(pause, LONGEST_PAUSE_SECONDS), earlier.since if earlier else now
            if kind == transcripts.UNUSABLE:
                until = float("inf")
            elif record.resets_at and record.resets_at > began:
                until, since = record.resets_at + _MARGIN_SECONDS, now
            said = f" ({quoted(record.error, 200)})" if record.error else ""
            why = f"{record.host or os.path.basename(command[0])} {_CAUSES[kind]}{said}"
            if is_news or (earlier and until > earlier.until and (record.resets_at or kind == transcripts.UNUSABLE)):
                self._troubles[command] = _Trouble(why, until, now, since, pause)
        return kind
