"""What a session did, gathered from the end of its transcript backwards."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from bulma_bus.core.frozen import Frozen
from bulma_bus.core.masking import masked
from bulma_bus.core.program import NAME, is_notice
from bulma_bus.hosts.json_lines import Tail, head

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class LineReader(Protocol):
        """Tells a `Turns` what one transcript's lines say. It is given the newest first."""

        def is_landmark(self, line: bytes) -> bool:
            """Whether a line may hold a request or a plan, which are sought further back than the rest."""

        def read(self, line: bytes) -> None: ...

        def end(self) -> None: ...

    class Sessions(Protocol):
        """How one host's sessions are found."""

        def listing(self, folder: str, checkout: str, wanted: Collection[str]) -> tuple[dict[str, str], bool]:
            """The transcripts that may be the checkout's, by session id, and whether those are surely all.

            `folder` is the host's own. The sessions in `wanted` are listed however old they are.
            """

        def folders(self, path: str) -> Iterator[str]:
            """Where a session worked. Nothing for a subagent."""

        def earlier(self, path: str) -> Iterator[tuple[str, int]]:
            """The files that a transcript continues, newest first, each with the size that counts."""

        def reader(self, turns: Turns) -> LineReader: ...


OK, FAILED, DECLINED, INTERRUPTED, UNKNOWN = "ok", "failed", "declined", "interrupted", "unknown"
NOT_RUN = "not_run"
_FULL_REQUEST = 40  # characters; in any language, a shorter one may be only a reply

_SHORT_PROMPT = 100  # if it led to `resume` and no work, it said something like "carry on"
# What an agent runs to get its bearings.
_LOOKS = frozenset({"cat", "cd", "find", "grep", "head", "ls", "nl", "pwd", "rg", "sed", "tail", "wc", "which"})
_GIT_LOOKS = frozenset({"branch", "diff", "log", "rev-parse", "show", "status"})
_PREPARES = frozenset({".", "cd", "do", "done", "echo", "export", "fi", "set", "source"})
_CONTROL_C = 130

WHOLE_BYTES = 512 << 10  # this much of the end is read for everything,
SEARCHED_BYTES = 4 << 20  # and this much for a request
HEAD_BYTES = 512 << 10  # and then this much of the start
REQUESTS, COMMANDS, FILES, PLAN_STEPS = 3, 8, 30, 30
TEXT_CHARACTERS, LINE_CHARACTERS = 2000, 300


class CommandRun(Frozen):
    """A shell command of a session."""

    command: str
    outcome: str  # ok, failed, declined, interrupted, not_run, or unknown if no end is on record
    exit_code: int | None = None  # of one that failed, if the host noted it
    output: str = ""  # the end of what the latest failed command printed


class PlanStep(Frozen):
    """One step of the plan that a session kept with its host's tool."""

    text: str
    status: str  # in the host's words, such as pending, in_progress or completed


class LastSession(Frozen):
    """The end of a session's transcript, with secrets masked. Each list has its newest last."""

    session: str = ""  # host:id; empty if none was found, and the fields below say why that proves nothing
    transcript: str = ""  # the path of its file
    age_seconds: int = 0  # since the transcript was last written
    requests: tuple[str, ...] = ()  # what the user asked of it
    plan: tuple[PlanStep, ...] = ()  # its to-do list
    plan_text: str = ""  # the plan that it wrote in its host's plan mode
    files: tuple[str, ...] = ()  # those that the host's editing tools changed
    commands: tuple[CommandRun, ...] = ()  # the shell commands that it ran
    last_words: str = ""  # the last that it said to the user
    stopped_by: str = ""  # the host's error that ended its last turn, such as a usage limit
    partial: bool = False  # the transcript has more than was read
    withheld: bool = False  # it is another host's, so there are only `files`, and `commands` names what failed
    requests_from: str = ""  # the earlier session that has the requests, if this one only resumed its work
    own: bool = False  # it is the caller's own session
    moved_job: bool = False  # it was the last to move the job
    agent: str = ""  # another agent that is present, if the session is that agent's
    later: LastSession | None = None  # a session that worked here after the one that moved the job
    passed_over: tuple[str, ...] = ()  # the present agents whose newer sessions were left out
    gave_up: bool = False  # the search ended at its limit
    first_request: str = ""  # from the transcript's start, if the end has only short requests


def is_reply(request: str) -> bool:
    """Whether it may say little without the request before it, as "1" or "yes, go ahead"."""
    return len(request) < _FULL_REQUEST


def latest(requests: Sequence[str], most: int) -> tuple[str, ...]:
    """The last ones. Short replies crowd out neither the last full request nor, if there is none, the longest."""
    kept = tuple(requests[-most:])
    asked = max(reversed(requests), key=lambda each: min(len(each), _FULL_REQUEST), default="")
    return (asked, *(kept[1:] or kept)) if asked and asked not in kept else kept


class Turn:
    """A prompt and what followed it. Each list has its newest first."""

    def __init__(self) -> None:
        self.prompt = ""
        self.answers: list[str] = []  # what the user said in the host's dialogs
        self.files: list[str] = []
        self.commands: list[CommandRun] = []
        self.words = ""
        self.error = ""
        self.compacted = False

    @property
    def request(self) -> str:
        """The prompt, if it is the user's and asks for more than `resume`."""
        return "" if is_notice(self.prompt) or _asks_to_resume(self.prompt) else self.prompt.strip()

    @property
    def resumed(self) -> bool:
        return _asks_to_resume(self.prompt) or any(_runs_resume(each.command) for each in self.commands)

    @property
    def worked(self) -> bool:
        return bool(self.files) or not all(_only_looks(each.command) for each in self.commands)

    def is_callers(self) -> bool:
        """For the last turn of the caller's own session: whether it is the one that asks what happened before it."""
        if self.files or self.compacted:
            return False
        is_resuming = any(each.outcome == UNKNOWN and _runs_resume(each.command) for each in self.commands[:1])
        return is_resuming or not (self.worked or self.words or self.error)


class Turns:
    """A host's reader calls these methods, for the newest event first."""

    def __init__(self, *, own: bool) -> None:
        self.plan: list[PlanStep] | None = None
        self.proposal = ""
        self.kept: list[Turn] = []  # newest first
        self.resumed = False  # whether its oldest turn so far took up earlier work
        self.has_request = False  # that says more than a short reply
        self._own = own
        self._turn = Turn()
        self._is_last = True
        self._later_plans: tuple[list[PlanStep] | None, str] = (None, "")  # without those of the turn being read

    def prompted(self, prompt: str) -> None:
        turn, self._turn = self._turn, Turn()
        turn.prompt = prompt
        self._later_plans = self.plan, self.proposal
        is_callers = self._own and self._is_last and turn.is_callers()
        self._is_last = False
        if prompt:
            work_came_first = turn.worked and any(_runs_resume(each.command) for each in turn.commands[:1])
            self.resumed = _asks_to_resume(prompt) or (turn.resumed and not work_came_first)
        only_resumed = turn.resumed and len(prompt) < _SHORT_PROMPT
        if not is_callers and (turn.worked or (turn.request and not only_resumed)):
            self.kept.append(turn)
            self.has_request |= not is_reply(turn.request)

    def withdrawn(self) -> None:
        """In place of `prompted`, for a prompt that the user took back."""
        self._turn = Turn()
        self.plan, self.proposal = self._later_plans

    def answered(self, words: str) -> None:
        self._turn.answers.append(words)

    def edited(self, path: str) -> None:
        if path:
            self._turn.files.append(path)

    def ran(self, command: str, outcome: str, exit_code: int | None = None, output: str = "") -> None:
        if exit_code == _CONTROL_C:
            outcome, exit_code = INTERRUPTED, None
        if command.strip():
            self._turn.commands.append(CommandRun(command, outcome, exit_code, output))

    def said(self, words: str) -> None:
        self._turn.words = self._turn.words or words.strip()

    def stopped(self, error: str) -> None:
        """An error counts only if the session did nothing after it."""
        turn = self._turn
        if not (turn.words or turn.commands or turn.files or turn.error):
            turn.error = error

    def compacted(self) -> None:
        self._turn.compacted = True

    def planned(self, steps: list[PlanStep]) -> None:
        if self.plan is None:
            self.plan = steps

    def proposed(self, text: str) -> None:
        """A plan in prose, as the hosts' plan modes make it."""
        self.proposal = self.proposal or text.strip()

    def has_work(self) -> bool:
        return bool(self.kept or self._turn.files or self._turn.commands)

    def requests(self) -> list[str]:
        """Newest last. Each is followed by what the user answered during its turn."""
        asked = ("\n".join([turn.request, *reversed(turn.answers)]).strip() for turn in self.kept)
        return list(dict.fromkeys(filter(None, asked)))[::-1]


# What a prompt or a command is for


def _asks_to_resume(prompt: str) -> bool:
    words = prompt[:200].lower().replace("`", " ").strip(" \n.!").split()
    if words and words[0].lstrip("/$![").startswith(NAME):
        return words[1:2] in ([], ["resume"]) and all(word.startswith("-") for word in words[2:])
    return words in (["resume"], ["run", NAME, "resume"])


def _runs_resume(command: str) -> bool:
    return "resume" in command and any("resume" in _bus_arguments(words)[:3] for words in _parts(command))


def _only_looks(command: str) -> bool:
    """The bus's own commands count too, since the bus has their effects on record."""
    return all(
        _bus_arguments(words) or words[0] in _LOOKS or (words[0] == "git" and not _GIT_LOOKS.isdisjoint(words[1:3]))
        for words in _parts(command)
    ) and not (" > " in command or " >> " in command or "sed -i" in command)


def _programs(command: str) -> list[str]:
    """The names of those that a command runs. It is read only as far as no argument can be taken for one."""
    text = re.split(r"<<|[(`]|\$'", re.sub(r"(?m)^ *#.*|\\\n", "", command[:4000]))[0]
    words = shlex.shlex(text.replace("\n", " ; "), posix=True)
    words.whitespace_split, words.commenters = True, ""
    names, is_first = [], True
    with suppress(ValueError):  # an open quote
        for word in words:
            if word in ("&&", "||", "|") or word.endswith(";"):
                names += [word.rstrip(";")] * is_first
                is_first = True
            elif is_first and "=" not in word:
                names.append(word.rpartition("/")[2])
                is_first = False
    return [name for name in dict.fromkeys(names) if re.fullmatch(r"[\w.+-]{1,40}", name) and name not in _PREPARES]


def _bus_arguments(words: list[str]) -> list[str]:
    for at, word in enumerate(words[:4]):
        if word.rstrip("'\"").rpartition("/")[2] in (NAME, "bulma_bus") and words[0] not in _LOOKS:
            return words[at + 1 :]
    return []


def _parts(command: str) -> list[list[str]]:
    """Roughly, the words of each simple command."""
    text = command.partition("<<")[0][:1000]
    for separator in ("&&", "|", ";"):
        text = text.replace(separator, "\n")
    return [words for line in text.split("\n") if (words := line.split())]


# Reading a transcript


class Reading:
    """The end of one transcript, which is read at once."""

    def __init__(self, sessions: Sessions, path: str, *, own: bool) -> None:
        self.turns = Turns(own=own)
        self._sessions, self._path = sessions, path
        tail, reader, skimmed = Tail(path, sessions.earlier(path)), sessions.reader(self.turns), False
        with suppress(OSError):  # what was read until then still holds
            for line in tail.lines():
                is_far_back = tail.given - len(line) > WHOLE_BYTES and self.turns.has_work()
                skimmed |= is_far_back
                if is_far_back and self.turns.has_request:
                    break
                if not is_far_back or reader.is_landmark(line):
                    reader.read(line)
                if tail.given > SEARCHED_BYTES:
                    break
        reader.end()
        self.turns.prompted("")  # which keeps what was read of a turn whose prompt was not reached
        self.size, self.reached_start = tail.given + tail.skipped, tail.reached_start
        self.partial = skimmed or not tail.reached_start
        self.began_by_resuming = tail.reached_start and self.turns.resumed

    def requests(self) -> tuple[str, ...]:
        return tuple(_shown(text, TEXT_CHARACTERS) for text in latest(self.turns.requests(), REQUESTS))

    def recap(self, checkout: str) -> LastSession:
        turns = self.turns.kept
        plan = (self.turns.plan or [])[-PLAN_STEPS:]
        return LastSession(
            requests=self.requests(),
            first_request=_shown(self._first_request(), TEXT_CHARACTERS),
            plan=tuple(PlanStep(_shown(step.text, LINE_CHARACTERS), _shown(step.status, 20)) for step in plan),
            plan_text=_shown(self.turns.proposal, TEXT_CHARACTERS),
            files=self._files(checkout),
            commands=_commands(self._runs()),
            last_words=_shown(next((turn.words for turn in turns if turn.words), ""), TEXT_CHARACTERS),
            stopped_by=_shown(turns[0].error, LINE_CHARACTERS),
            partial=self.partial,
        )

    def outline(self, checkout: str) -> LastSession:
        """What another vendor's model may see. It has no free text, since no filter finds every secret in that."""
        failed = dict.fromkeys(
            CommandRun(
                _shown(", ".join(_programs(each.command)) or "a command", LINE_CHARACTERS), FAILED, each.exit_code
            )
            for each in _standing_failures(self._runs())[:COMMANDS]
        )
        return LastSession(
            files=self._files(checkout), commands=(*reversed(failed),), partial=self.partial, withheld=True
        )

    def _first_request(self) -> str:
        """Nothing if the end told what was asked."""
        if self.reached_start or self.turns.has_request:
            return ""
        turns = Turns(own=False)
        reader = self._sessions.reader(turns)
        with suppress(OSError):
            path, size = [(self._path, HEAD_BYTES), *islice(self._sessions.earlier(self._path), 100)][-1]
            for line in reversed(head(path, min(size, HEAD_BYTES)).split(b"\n")):
                reader.read(line)
        return next((each for each in turns.requests()[:1] if each not in self.turns.requests()), "")

    def _files(self, checkout: str) -> tuple[str, ...]:
        files = dict.fromkeys(path.removeprefix(checkout + os.sep) for turn in self.turns.kept for path in turn.files)
        return tuple(_shown(path, LINE_CHARACTERS) for path in reversed(list(files)[:FILES]))

    def _runs(self) -> list[CommandRun]:
        return [each for turn in self.turns.kept for each in turn.commands]


def _commands(newest_first: list[CommandRun]) -> tuple[CommandRun, ...]:
    """The last ones. A failure that still stands is kept however many followed it."""
    kept, failure = newest_first[:COMMANDS], next(iter(_standing_failures(newest_first)), None)
    if failure and failure not in kept:
        kept[-1] = failure
    failure = failure or next((each for each in kept if each.outcome == FAILED), None)
    return tuple(
        each.replace(command=_shown(each.command, LINE_CHARACTERS), output=_end(each.output) if each is failure else "")
        for each in reversed(kept)
    )


def _standing_failures(newest_first: list[CommandRun]) -> list[CommandRun]:
    """Those that did not pass later. A search that found nothing is no failure."""
    ends: dict[str, CommandRun] = {}
    for each in newest_first:
        if each.outcome in (OK, FAILED):
            ends.setdefault(each.command, each)
    return [each for each in ends.values() if each.outcome == FAILED and not _only_looks(each.command)]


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
