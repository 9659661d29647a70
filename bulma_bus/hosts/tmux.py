"""The tmux bell. Typed into a shell or a dialog it would be executed, so in any doubt it types nothing."""

from __future__ import annotations

import re
import subprocess
import time
from collections.abc import Sequence

from bulma_bus.errors import BadInput, Refused
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.bells import RING_SECONDS, Bell, BellFailed, NotNow
from bulma_bus.hosts.notices import WAKE_LINE
from bulma_bus.hosts.processes import SHELLS

QUIET_SECONDS = 1.0
ENTER_SECONDS = 0.2  # an Enter that follows the text at once is taken for part of a paste

_GATEWAYS = {"ssh", "mosh-client", "sudo", "su", "login", "tmux", "screen"}  # what runs behind these cannot be seen
_FRAME = " \u00a0│┃|▌"
_PROMPTS = (">", "❯", "›", "→")
_DIALOG = re.compile(
    r"(?i)[(\[]y(es)?/no?\b|[>❯›→]\s*\d+[.)]\s|do you (want|trust)|would you like|esc to (cancel|go back)"
    r"|press (enter|any key)|enter to (confirm|select|continue)|pass(word|phrase)[^:]*:\s*$|(allow|proceed|continue)\?"
)
_FORMATS = (
    "pane_id pane_pid pane_current_command pane_dead pane_in_mode pane_synchronized cursor_flag cursor_x cursor_y"
)


class _Screen(Frozen):
    pane: str
    program: tuple[str, ...]  # its name first
    blocked: bool
    cursor: tuple[int, int] | None
    lines: tuple[str, ...]  # with their colours


class Pane(Bell):
    kind = "tmux"

    def __init__(self, pane: str, socket: str | None) -> None:
        self._tmux = ["tmux", "-u", *(("-S" if "/" in socket else "-L", socket) if socket else ())]
        self._pane = pane
        try:
            screen = self._screen()
        except BellFailed as error:
            raise BadInput(f"Cannot see the tmux pane {pane}: {error}. tmux list-panes -a shows the ids.") from None
        self._pane, self._program = screen.pane, screen.program
        if (name := screen.program[0].lstrip("-")) in SHELLS | _GATEWAYS:
            raise Refused(f"The pane {pane} runs {name}, which would execute the bell. Start the agent there first.")

    def gone(self) -> str:
        try:
            pane_pid, name = self._screen().program[1], self._program[0]
        except BellFailed:
            return f"the pane {self._pane} is gone"
        # Another program may be in front for a while, such as the agent's editor.
        alive = pane_pid == self._program[1] and _ps("pid", self._program[2] or pane_pid)
        return "" if alive or not self._program[2] else f"{name} has ended in the pane {self._pane}"

    def ring(self, agent: str, count: int, senders: Sequence[str]) -> None:
        before = self._screen()
        time.sleep(QUIET_SECONDS)
        screen = self._screen()
        if screen != before or screen.program != self._program or not _awaits_input(screen):
            raise NotNow
        self._run("send-keys", "-t", self._pane, "-l", WAKE_LINE)
        time.sleep(ENTER_SECONDS)
        screen = self._screen()
        if screen.program != self._program or screen.blocked or _shows_dialog(screen):
            raise BellFailed("the pane changed while the line was typed, so Enter was not pressed")
        self._run("send-keys", "-t", self._pane, "Enter")

    def _screen(self) -> _Screen:
        wanted = "|".join(f"#{{{name}}}" for name in _FORMATS.split())
        target = ("-p", "-t", self._pane)
        facts, *lines = self._run("capture-pane", "-e", *target, ";", "display-message", *target, wanted)[::-1]
        pane, pid, *command, dead, in_mode, synchronized, visible, x, y = facts.split("|")
        program = ("|".join(command), pid, _ps("tpgid", pid))
        cursor = (int(x), int(y)) if visible == "1" else None
        return _Screen(pane, program, {dead, in_mode, synchronized} - {"0", ""} != set(), cursor, tuple(lines[::-1]))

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


def _awaits_input(screen: _Screen) -> bool:
    """An empty prompt, or a blank line with the cursor at its start."""
    if screen.blocked or _shows_dialog(screen):
        return False
    typed = [line.strip(_FRAME) for line in _without_placeholders(screen.lines)]
    if screen.cursor:
        x, y = screen.cursor
        empty = typed[y] in _PROMPTS and x <= 8
        if not (empty or (x == 0 and not typed[y])):
            return False
    else:  # some agents draw a cursor of their own
        y = max((at for at, line in enumerate(typed) if line.startswith(_PROMPTS)), default=-1)
        if y < 0 or typed[y] not in _PROMPTS:
            return False
    return not any(character.isalnum() for character in "".join(typed[y + 1 : y + 2]))  # the input's second line


def _shows_dialog(screen: _Screen) -> bool:
    plain = (re.sub(r"\x1b\[[\d;:]*m", "", line).strip() for line in screen.lines)
    return any(map(_DIALOG.search, [line for line in plain if line][-12:]))


def _without_placeholders(lines: Sequence[str]) -> list[str]:
    """The screen without its faint text, which is how agents show a suggestion in an empty prompt."""
    kept, faint, grey = [], False, False
    for line in lines:
        # A drawn cursor inverts the suggestion's first letter.
        line = re.sub(r"\x1b\[7m[^\x1b](?=(\x1b\[(0|27|39|49)m)*\x1b\[(0;)?2m)", "", line)
        text = ""
        for at, part in enumerate(re.split(r"\x1b\[([\d;:]*)m", line)):
            if at % 2 == 0:
                text += "".join(each for each in part if not (faint or grey) or each in _PROMPTS)
                continue
            for code in re.sub(r"\b([345]8);(5;\d+|2;\d+;\d+;\d+)", r"\1", part).split(";"):
                faint = code == "2" or (faint and code not in ("", "0", "22"))
                grey = code == "90" or (grey and not re.fullmatch(r"0?|[39]\d", code))
        kept.append(text)
    return kept


def _ps(column: str, pid: str) -> str:
    """Empty if there is no such process, or no ps."""
    try:
        return subprocess.run(["ps", "-o", f"{column}=", "-p", pid], capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
