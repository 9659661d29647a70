"""The tmux bell. Typed into a shell or a dialog it would be executed, so in any doubt it types nothing."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Sequence

from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.system.notices import WAKE_LINE
from bulma_bus.system.processes import SHELLS
from bulma_bus.system.ringing import RING_SECONDS, Bell, BellFailed, NotNow
from bulma_bus.system.screens import BUSY, HALF_TYPED, Screen, read_input, squeezed

QUIET_SECONDS = 1.0
ENTER_SECONDS = 0.2  # an Enter that follows the text at once is taken for part of a paste
ARRIVAL_SECONDS = 3.0

_GATEWAYS = {"ssh", "mosh-client", "sudo", "su", "login", "tmux", "screen"}  # what runs behind these cannot be seen
_LINE = squeezed(WAKE_LINE)
_FORMATS = (
    "pane_id pane_pid pane_current_command pane_dead pane_in_mode pane_synchronized cursor_flag cursor_x cursor_y"
)


class _State(Frozen):
    pane: str
    program: tuple[str, ...]  # its name first
    obstacle: str  # why tmux would not hand keys to that program alone
    screen: Screen


class Pane(Bell):
    kind = "tmux"

    def __init__(self, pane: str, socket: str | None) -> None:
        self._tmux = ["tmux", "-u"]
        if socket:
            self._tmux += ["-S" if "/" in socket else "-L", socket]
        self._pane = pane
        self._typed_at: Screen | None = None  # the screen that a line was typed at, until the line is seen
        try:
            state = self._state()
        except BellFailed as error:
            raise BadInput(f"Cannot see the tmux pane {pane}: {error}. tmux list-panes -a shows the ids.") from None
        self._pane, self._program = state.pane, state.program
        if (name := state.program[0].lstrip("-")) in SHELLS | _GATEWAYS:
            raise Refused(f"The pane {pane} runs {name}, which would execute the bell. Start the agent there first.")

    def gone(self) -> str:
        try:
            pane_pid, name = self._state().program[1], self._program[0]
        except BellFailed:
            return f"the pane {self._pane} is gone"
        # Another program may be in front for a while, such as the agent's editor.
        alive = pane_pid == self._program[1] and _ps("pid", self._program[2] or pane_pid)
        return "" if alive or not self._program[2] else f"{name} has ended in the pane {self._pane}"

    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        before = self._ready_screen()
        time.sleep(QUIET_SECONDS)
        screen = self._ready_screen()
        found = read_input(screen)
        # Below an input box there may be a status line with a clock.
        if screen.lines[: found.end] != before.lines[: found.end]:
            raise NotNow(BUSY)
        if not found.text:  # else an earlier attempt left the line there
            self._type_line(screen)
        self._typed_at = None
        time.sleep(ENTER_SECONDS)
        if not read_input(self._ready_screen()).text:
            raise BellFailed("the line left the input before Enter was pressed")
        self._run("send-keys", "-t", self._pane, "Enter")
        if not _soon(lambda: not self._holds_line()):
            raise BellFailed("the line is in the input, but Enter did not submit it")

    def _ready_screen(self) -> Screen:
        """The screen, if keys would go to an input that is empty or holds only the bell's line."""
        state = self._state()
        if state.program != self._program:
            raise NotNow("another program is in front")
        found = read_input(state.screen)
        if obstacle := state.obstacle or found.obstacle:
            raise NotNow(obstacle)
        if found.text not in ("", _LINE):
            raise NotNow(HALF_TYPED)
        return state.screen

    def _type_line(self, screen: Screen) -> None:
        # A program that has drawn nothing since the last attempt may have that line still to read.
        if screen != self._typed_at:
            # As a paste, so that a dialog that opens just now does not take the letters for its shortcuts.
            buffer = ("-b", f"bulma-bus-{os.getpid()}-{self._pane}")
            self._run("set-buffer", *buffer, WAKE_LINE, ";", "paste-buffer", "-p", "-d", *buffer, "-t", self._pane)
            self._typed_at = screen
        if not _soon(self._holds_line):
            raise BellFailed("the line was typed but is not alone in the input, so Enter was not pressed")

    def _holds_line(self) -> bool:
        return read_input(self._state().screen).text == _LINE

    def _state(self) -> _State:
        wanted = "|".join(f"#{{{name}}}" for name in _FORMATS.split())
        target = ("-p", "-t", self._pane)
        *lines, facts = self._run("capture-pane", "-e", *target, ";", "display-message", *target, wanted)
        pane, pid, *command, dead, in_mode, synchronized, shown, x, y = facts.split("|")
        flags = {"the pane is dead": dead, "copy mode": in_mode, "synchronized panes": synchronized}
        obstacle = next((reason for reason, flag in flags.items() if flag not in ("0", "")), "")
        screen = Screen(tuple(lines), int(x), int(y), cursor_shown=shown == "1")
        return _State(pane, ("|".join(command), pid, _ps("tpgid", pid)), obstacle, screen)

    def _run(self, *words: str) -> list[str]:
        try:
            done = subprocess.run(
                [*self._tmux, *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=RING_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BellFailed(f"tmux: {error}") from None
        if done.returncode:
            raise BellFailed(done.stderr.decode(errors="replace").strip())
        return done.stdout.decode(errors="replace").removesuffix("\n").split("\n")


def _soon(holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + ARRIVAL_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _ps(column: str, pid: str) -> str:
    """Empty if there is no such process, or no ps."""
    try:
        return subprocess.run(["ps", "-o", f"{column}=", "-p", pid], capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
