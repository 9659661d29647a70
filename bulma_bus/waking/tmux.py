"""The tmux bell. Typed into a shell or a dialog it would be executed, so in any doubt it is not rung.

Claude Code and Codex draw their input between two rules, and a dialog takes the place of that box. So whatever is
above the box is conversation, however much it reads like a question. A prompt with no box gives no such evidence, and
there the lines above it count too.
"""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.processes import SHELLS
from bulma_bus.core.program import WAKE_LINE
from bulma_bus.waking.bells import RING_SECONDS, Bell, BellFailed, NotNow

BUSY, DIALOG, HALF_TYPED, NO_PROMPT = "busy", "dialog", "half-typed input", "no prompt"

_FRAME = " \u00a0│┃|▌"
_PROMPTS = (">", "❯", "›", "→")
_PROMPT_COLUMNS = 8
_NEARBY_ROWS = 12
_RULE = re.compile(r"\s*[╭╰┌└]?[─━-]{3,}")
_STYLE = re.compile(r"\x1b\[([\d;:]*)m")
_LINK = re.compile(r"\x1b\].*?(\x1b\\|\x07)")
_CONTROLS = re.compile(
    r"(?i)[>❯›→]\s*\d+[.)]\s|\besc (to )?(cancel|close|exit|quit|(go )?back)\b"
    r"|\benter (to )?(confirm|select|continue|submit|open|return)\b"
)
_QUESTION = re.compile(
    r"(?i)[(\[]y(es)?/no?\b|do you (want to|trust)|would you like to|press (enter|any key)"
    r"|pass(word|phrase)[^:]*:\s*$|(allow|proceed|continue)\?"
)
_WORKING = "esc to interrupt"


# Reading the screen


class Screen(Frozen):
    lines: tuple[str, ...]  # with their colours
    x: int
    y: int
    cursor_shown: bool  # some agents hide it, and draw one of their own


class Input(Frozen):
    text: str = ""  # without white space, since a long line is wrapped
    obstacle: str = ""  # why keys would not go there, or should not now
    end: int | None = None  # the row of its box's lower rule


def read_input(screen: Screen) -> Input:
    shown = [_STYLE.sub("", _LINK.sub("", line)).strip(_FRAME) for line in screen.lines]
    typed = [line.strip(_FRAME) for line in _without_placeholders(screen.lines)]
    rules = [row for row, line in enumerate(shown) if _RULE.match(line)]
    prompts = [row for row, line in enumerate(typed) if line.startswith(_PROMPTS)]
    if box := _input_box(typed, rules, prompts):
        return _boxed(screen, shown, typed, *box)
    if any(map(_CONTROLS.search, _filled(shown)[-_NEARBY_ROWS:])):
        return Input(obstacle=DIALOG)
    # An agent that draws its own cursor at an empty prompt hides the real one on an empty row.
    if prompts and typed[last := prompts[-1]] in _PROMPTS and not (screen.cursor_shown or typed[screen.y]):
        if sum(row > last for row in rules) > 1:  # a box further down has the keys
            return Input(obstacle=NO_PROMPT)
        return _unboxed(shown, typed, last, last)
    return _at_cursor(screen, shown, typed)


def squeezed(text: str) -> str:
    return "".join(text.split())


def _input_box(typed: Sequence[str], rules: Sequence[int], prompts: Sequence[int]) -> tuple[int, int] | None:
    """The rows of the last two rules around a prompt, unless an empty prompt follows them."""
    for top, end in reversed(list(pairwise(rules))):
        if top + 1 in prompts and not any(row > end and typed[row] in _PROMPTS for row in prompts):
            return top, end
    return None


def _boxed(screen: Screen, shown: Sequence[str], typed: Sequence[str], top: int, end: int) -> Input:
    footer, inside = shown[end + 1 :], top < screen.y < end
    if any(map(_asks, footer)) or (screen.cursor_shown and not inside) or _CONTROLS.match(shown[top + 1]):
        return Input(obstacle=DIALOG)
    if any(map(_RULE.match, footer)):  # this box is only part of the conversation
        return Input(obstacle=NO_PROMPT)
    spinner = _filled(shown[:top])[-3:]
    if _WORKING in "\n".join(footer) or f"{_WORKING})" in "\n".join(spinner):
        return Input(obstacle=BUSY)
    text = squeezed("".join(typed[top + 1 : end])[1:])
    if not text and inside and (screen.y > top + 1 or screen.x > _PROMPT_COLUMNS):
        return Input(obstacle=HALF_TYPED)
    return Input(text, end=end)


def _at_cursor(screen: Screen, shown: Sequence[str], typed: Sequence[str]) -> Input:
    """A prompt with no box, or a program that reads lines with no prompt at all."""
    if not typed[screen.y]:
        if screen.cursor_shown and screen.x == 0:
            return _unboxed(shown, typed, screen.y, screen.y)
        return Input(obstacle=NO_PROMPT)
    if typed[screen.y] in _PROMPTS and screen.x > _PROMPT_COLUMNS:
        return Input(obstacle=HALF_TYPED)
    for first in range(screen.y, -1, -1):
        if typed[first].startswith(_PROMPTS):
            return _unboxed(shown, typed, first, screen.y)
        if not typed[first] or _RULE.match(shown[first]):
            break
    return _unboxed(shown, typed, screen.y, screen.y)


def _unboxed(shown: Sequence[str], typed: Sequence[str], first: int, last: int) -> Input:
    text = "".join(typed[first : last + 1])
    above = list(shown[max(0, first - _NEARBY_ROWS) : first])
    if text.startswith(_PROMPTS):
        text = text[1:]
        while "" in above:  # a blank line parts an answer from the prompt for the next one
            del above[: above.index("") + 1]
    if any(map(_asks, (*above, *shown[first:]))):
        return Input(obstacle=DIALOG)
    if any(_WORKING in line for line in _filled(shown)[-4:]):
        return Input(obstacle=BUSY)
    if any(character.isalnum() for character in "".join(typed[last + 1 : last + 2])):  # the input's next line
        return Input(obstacle=HALF_TYPED)
    return Input(squeezed(text))


def _asks(line: str) -> bool:
    return bool(_CONTROLS.search(line) or _QUESTION.search(line))


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line]


def _without_placeholders(lines: Sequence[str]) -> Iterator[str]:
    """The screen without its faint text, which is how agents show a suggestion in an empty prompt."""
    for cells in _cells(lines):
        text = ""
        for at, (character, faint, inverse) in enumerate(cells):
            is_prompt = character in _PROMPTS and not text.strip(_FRAME)
            # A drawn cursor inverts the suggestion's first letter.
            is_cursor = inverse and at + 1 < len(cells) and cells[at + 1][1]
            if is_prompt or not (faint or is_cursor):
                text += character
        yield text


def _cells(lines: Sequence[str]) -> Iterator[list[tuple[str, bool, bool]]]:
    """Each line's characters, with whether they are faint and whether inverse. A style lasts across lines."""
    dim = grey = inverse = False
    for line in lines:
        cells = []
        for at, part in enumerate(_STYLE.split(_LINK.sub("", line))):
            if at % 2 == 0:
                cells += [(character, dim or grey, inverse) for character in part]
                continue
            for code in re.sub(r"\b([345]8);(5;\d+|2;\d+;\d+;\d+)", r"\1", part).split(";"):
                dim = _is_on(dim, code, on="2", off="22")
                inverse = _is_on(inverse, code, on="7", off="27")
                grey = _is_on(grey, code, on="90", off=r"[39]\d")
        yield cells


def _is_on(was_on: bool, code: str, *, on: str, off: str) -> bool:
    """Whether a style holds after `code`. An empty code or 0 ends every style."""
    return code == on or (was_on and not re.fullmatch(f"0?|{off}", code))


# Typing into the pane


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
    program: tuple[str, str, str]  # its name, the pane's pid, and the process group in front, if ps tells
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
        name, pane_pid, group = self._program
        try:
            _, present_pid, _ = self._state().program
        except BellFailed:
            return f"the pane {self._pane} is gone"
        # Another program may be in front for a while, such as the agent's editor.
        has_ended = group and not (present_pid == pane_pid and _ps("pid", group))
        return f"{name} has ended in the pane {self._pane}" if has_ended else ""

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
