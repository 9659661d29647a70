"""Finding the terminal that a Codex session belongs to.

Codex's terminals share one daemon, which runs all their hooks and commands with the environment of the first one. So a
session's own BULMA_AGENT is found only in its terminal's process, and nothing says which that is. A session starts at
its first prompt, though, so its terminal has just been typed into.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from bulma_bus.core import processes
from bulma_bus.core.processes import Process
from bulma_bus.hosts.host import Event, Launch
from bulma_bus.hosts.session import time_in_id

PROGRAM = "codex"
TYPED_SECONDS = 15  # Linux records a terminal's input only every eight seconds
DRAWING_SECONDS = 0.3
LATE_END_SECONDS = 90  # Codex ends a session about a minute after its terminal has left it

_HEADLESS = {"exec", "e", "review"}
_NO_SESSION = {"app-server", "mcp-server", "exec-server", "queue", "mcp", "login", "--no-daemon", *_HEADLESS}


class _Terminal:
    def __init__(self, found: psutil.Process) -> None:
        self.found = found
        self.process = processes.describe(found)
        self.env = found.environ()
        self.folder = found.cwd()
        self.device = found.terminal() or ""

    def was_typed_into(self) -> bool:
        """A prompt can also come on the command line."""
        last = self.found.create_time()
        with suppress(OSError):
            last = max(last, os.stat(self.device).st_atime)
        return time.time() - last < TYPED_SECONDS

    def has_session(self, in_use: Mapping[str, Process]) -> bool:
        return any(map(self.process.is_same, in_use.values()))

    def bytes_written(self) -> int:
        try:
            return int(self.found.io_counters().write_chars)
        except (psutil.Error, AttributeError):  # macOS has no such count
            return 0


def launch_of(event: Event, in_use: Mapping[str, Process]) -> Launch:
    own_name, starter = os.environ.get("BULMA_AGENT", ""), processes.starter()
    words = processes.command_of(starter) if starter else []
    if not words or os.path.basename(words[0]) != PROGRAM:
        return Launch(None, own_name, attended=False)
    if "app-server" not in words:
        return Launch(starter, own_name, attended=_HEADLESS.isdisjoint(words))
    if "--managed-daemon" not in words:  # an editor's server, which holds all its sessions
        return Launch(None, own_name, attended=False)
    terminals = _likeliest(_terminals(), event, in_use)
    names = {terminal.env.get("BULMA_AGENT", "") for terminal in terminals}
    process = terminals[0].process if len(terminals) == 1 else None
    return Launch(process, names.pop() if len(names) == 1 else None, attended=True)


def may_have_cleared(folder: Path, session_id: str, in_use: Mapping[str, Process]) -> bool:
    """After /clear no hook runs until the next prompt, and the old session would answer a wake-up unseen.

    The only sign is a newer session that has had no prompt, and that no new terminal accounts for.
    """
    since = max(time_in_id(session_id) or 0, time.time() - LATE_END_SECONDS)
    opened = (path.name for path in folder.glob("tui-thread-reference-capabilities/*"))
    unprompted = [each for each in opened if each not in in_use and (time_in_id(each) or 0) > since]
    return bool(unprompted) and len(unprompted) > sum(not each.has_session(in_use) for each in _terminals())


def _terminals() -> list[_Terminal]:
    """Those that use this daemon."""
    found = []
    for each in psutil.process_iter():
        with suppress(psutil.Error):
            if each.name() == PROGRAM and each.terminal() and _NO_SESSION.isdisjoint(each.cmdline()):
                found.append(_Terminal(each))
    return [each for each in found if _home(each.env) == _home(os.environ)]


def _home(env: Mapping[str, str]) -> str:
    return os.path.realpath(env.get("CODEX_HOME") or os.path.join(env.get("HOME", ""), ".codex"))


def _likeliest(terminals: list[_Terminal], event: Event, in_use: Mapping[str, Process]) -> list[_Terminal]:
    """Each test narrows the choice, unless none passes it. The surest come first."""
    made = time_in_id(event.session_id) if event.source != "resume" else None
    known = in_use.get(event.session_id)
    tests: list[Callable[[_Terminal], bool]] = [
        lambda each: each.process.is_same(known),
        lambda each: made is None or each.process.started <= made + processes.DRIFT_SECONDS,
        _Terminal.was_typed_into,
        lambda each: each.folder == os.path.realpath(event.folder),
    ]
    for test in tests:
        terminals = list(filter(test, terminals)) or terminals
    if len(terminals) > 1:
        terminals = _drawing(terminals) or terminals
    return [each for each in terminals if each.has_session(in_use) == (event.source == "clear")] or terminals


def _drawing(terminals: list[_Terminal]) -> list[_Terminal]:
    """A terminal whose turn has begun animates its status line, and an idle one draws nothing."""
    before = [each.bytes_written() for each in terminals]
    time.sleep(DRAWING_SECONDS)
    return [each for each, written in zip(terminals, before, strict=True) if each.bytes_written() > written]
