"""Comparing the output that a page shows with the real one."""

import difflib
import re

GAP = "..."
_CLAIM = r"\b[cf][0-9a-f]{8}\b"
_MESSAGE = r"\bmsg-[0-9a-z]{8,}\b"
_ITEM = r"\bq-[0-9a-z]{7}\b"
_AMOUNT = r"\d+(\.\d+)? ?(ms|[smhd]|min|(second|minute|hour|day)s?)\b"
_VARYING = {
    _MESSAGE: "MESSAGE",
    _ITEM: "ITEM",
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "UUID",
    r"\b[0-9a-f]{6,64}\b": "HEX",
    r"\b\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|\+00:00)?)?|\b\d\d:\d\d(:\d\d)?\b": "TIME",
    rf"just now|(<|under )?\b{_AMOUNT}( ?{_AMOUNT})*( ago)?": "DURATION",
    r"\b(pid|process):? \d+": "PROCESS",
    r"\s+": " ",
}


def agree(shown, real):
    return _steady_lines(shown) == _steady_lines(real)


def difference(command, shown, real):
    lines = difflib.unified_diff(_steady_lines(shown), _steady_lines(real), "shown", "real", lineterm="")
    return "\n".join([f"$ {command}", *lines, ""])


def abridged(printed, like):
    """What was printed, with a gap wherever the page has one."""
    shown, steady, real = _steady_lines(like), _steady_lines(printed), printed.rstrip().splitlines()
    if GAP in shown:
        real = _fitted(shown, steady, real) or _nearest(shown, steady, real)
    return "".join(line.rstrip() + "\n" for line in real)


def _fitted(shown, steady, real):
    """The real lines, if all that the page shows is still among them."""
    pattern = "".join(r"(?:.*\n)*?" if line == GAP else f"({re.escape(line)}\n)" for line in shown)
    text = "".join(line + "\n" for line in steady)
    if not (found := re.fullmatch(pattern, text)):
        return None
    kept = (real[text.count("\n", 0, start)] for start, _ in found.regs[1:])
    return [GAP if line == GAP else next(kept) for line in shown]


def _nearest(shown, steady, real):
    """Where a change borders on a gap, it keeps as many lines on each side as the page had."""
    lines = []
    for _, start, end, real_start, real_end in difflib.SequenceMatcher(None, shown, steady, False).get_opcodes():
        old, new = shown[start:end], real[real_start:real_end]
        if GAP in old:
            before, after = old.index(GAP), old[::-1].index(GAP)
            new = [*new[:before], GAP, *new[max(before, len(new) - after) :]]
        lines += new
    return lines


def _steady_lines(text):
    lines = text.rstrip().splitlines()
    for pattern, name in _VARYING.items():
        lines = [re.sub(pattern, name, line).rstrip() for line in lines]
    return lines


class Names:
    """Which real claim, message or inbox item each one on the page stands for."""

    def __init__(self):
        self._real, self._latest = {}, {}

    def learn(self, shown, real):
        for kind in (_CLAIM, _MESSAGE, _ITEM):
            if printed := re.findall(kind, real):
                self._real.update(zip(re.findall(kind, shown), printed, strict=False))
                self._latest[kind] = printed[-1]

    def made_real(self, command):
        for kind, latest in self._latest.items():
            for name in re.findall(kind, command):
                command = command.replace(name, self._real.setdefault(name, latest))
        return command
