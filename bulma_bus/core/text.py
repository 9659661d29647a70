"""Keeping text as text: reading it from bytes, quoting it, seeing through decoration, and laying it out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.frozen import Frozen

# Controls, line separators, direction overrides, the byte-order mark, surrogates and non-characters.
_UNSAFE = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xDC80, 0xDD00),
    0xFEFF,
    0xFFFE,
    0xFFFF,
)

PATH_SHOWN = 4096  # a path is of no use when it is cut

_WRAPPING = "*_`'\"“”‘’<>[] \t\u00a0\u200b"
_NOTHING = frozenset({"", "-", "–", "—", "~", "null", "none", "nil", "n/a", "(none)", "(empty)"})


def quote(value: str) -> str:
    """A one-line YAML string that reads back as exactly `value`."""
    plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'"{value if plain else value.translate(_escapes("yaml"))}"'


def printable(text: str) -> str:
    """`text` with everything that could steer a terminal spelled out. Newlines and tabs stay."""
    return text if text.replace("\n", "").isprintable() else text.translate(_escapes("terminal"))


def printable_json(text: str) -> str:
    """Encoded JSON with the same characters escaped in JSON's own way."""
    return text.translate(_escapes("json"))


def one_line(text: str, limit: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def quoted(text: str, limit: int = 120) -> str:
    """Someone else's words inside one of the bus's sentences: on one line, and in quotes that they cannot close.

    A plain single word, path or URL stays bare, because it cannot pass for a sentence.
    """
    line = one_line(text, limit)
    if re.fullmatch(r"[\w./:@#+=~-]*[\w/]", line, re.ASCII):
        return line
    escaped = line.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def blockquote(text: str) -> str:
    """Someone else's words, marked on every line so that they cannot pass for the bus's own."""
    lines = text.replace("\r\n", "\n").lstrip("\n").rstrip().split("\n")
    return "\n".join(f"> {printable(line)}".rstrip() for line in lines)


def undecorated(text: str) -> str:
    """A name without the bullet, link, emphasis, colour or quotes around it; empty for a placeholder like `none`."""
    name = text.strip()
    if "\x1b" in name:  # pasted from a terminal
        name = re.sub(r"\x1b\[[\d;]*m", "", name).strip()
    if name and not (
        (name[-1].isalnum() or name[-1] == "_") and (name[0].isalpha() or (name[0].isdigit() and " " not in name))
    ):
        name = re.sub(r"^(?:(?:[-*+•>]|\d+[.)]|\[[ xX]\])\s+)+", "", name)
        name = re.sub(r"^\[([^\]]*)\]\([^)]*\)$", r"\1", name).strip(_WRAPPING)
    return "" if name.lower() in _NOTHING else name


@lru_cache(maxsize=512)
def folded(key: str) -> str:
    """The spelling under which keys, columns and statuses are compared: `**Job ID**` is `job_id`."""
    return "_".join(undecorated(key).lower().replace("\\_", "_").replace("-", " ").split())


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    from difflib import get_close_matches

    names = {each.lower(): each for each in known}
    swapped = [each for each in names if sorted(each) == sorted(name.lower())]
    if close := swapped or get_close_matches(name.lower(), names, n=1, cutoff=0.5):
        return f"Did you mean {names[close[0]]}?"
    if otherwise:
        return otherwise
    listed = list(names.values())
    more = f" and {len(listed) - 12} more" if len(listed) > 12 else ""
    return f"Known: {', '.join(listed[:12])}{more}." if listed else "There are none yet."


def is_one_typo_from(word: str, meant: str) -> bool:
    """Whether one letter is missing, added or wrong, or two neighbours are swapped."""
    if word == meant:
        return False
    at = next((at for at, pair in enumerate(zip(word, meant, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return abs(len(word) - len(meant)) == 1
    word, meant = word[at:], meant[at:]
    swapped = word[1::-1] + word[2:]
    return meant in (swapped, word[1:]) or meant[1:] in (word, word[1:])


def duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 60:
        return f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m {whole % 60:02}s"
    if whole < 86400:
        return f"{whole // 3600}h {whole % 3600 // 60:02}m"
    return f"{whole // 86400}d {whole % 86400 // 3600}h"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def as_tuple(given: Iterable[object]) -> tuple[str, ...]:
    """A list of texts, for which one text may stand."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def check_limit(limit: int) -> int:
    if limit < 1:
        raise BadInput(f"The limit is {limit}. Give 1 or more.")
    return limit


@cache
def _escapes(reader: str) -> dict[int, str]:
    if reader == "json":
        return {code: f"\\u{code:04x}" for code in _UNSAFE if code >= 0x7F}
    escapes = {code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}" for code in _UNSAFE}
    if reader == "yaml":
        return escapes | {9: "\\t", 10: "\\n", 13: "\\r", 34: '\\"', 92: "\\\\"}
    return {code: escape for code, escape in escapes.items() if code not in (9, 10)}


# What is printed


class Step(Frozen):
    """When to act, and the commands to choose from."""

    why: str  # the case in which to take this step
    commands: tuple[str, ...]  # each can be run as it stands


def joined(separator: str, *parts: object) -> str:
    """Join the parts that are there, so that a caller can write `thing and f"{thing}"`."""
    return separator.join(str(part) for part in parts if part)


def lines(*parts: object) -> str:
    return joined("\n", *parts)


def paragraphs(*parts: object) -> str:
    return joined("\n\n", *parts)


def titled(title: str, items: Iterable[object]) -> str:
    """The items indented under their title. Nothing if there are none."""
    shown = lines(*(f"  {item}" for item in items if item))
    return shown and lines(title, shown)


def table(titles: Sequence[str], rows: Iterable[Sequence[object]], *, width: int = 100) -> str:
    """Aligned columns, without those that are empty. Nothing if there are no rows."""
    cells = [[one_line(str(cell), width) for cell in row] for row in rows]
    used = [at for at in range(len(titles)) if any(row[at] for row in cells)]
    cells.insert(0, [one_line(title, width) for title in titles])
    widths = {at: max(len(row[at]) for row in cells) for at in used}
    return lines(*("  ".join(row[at].ljust(widths[at]) for at in used).rstrip() for row in cells))


def some(items: Sequence[str], limit: int, where: object = None) -> list[str]:
    """The first `limit` items, and how many more there are."""
    if len(items) <= limit:
        return list(items)
    return [*items[:limit], f"and {len(items) - limit} more" + (f" in {where}" if where else "")]


def excerpt(text: str, limit: int, where: object) -> str:
    """Quoted text of at most about `limit` characters, pointing to where the rest is."""
    quoted = blockquote(text[: limit + 1]) if text.strip() else ""
    if len(quoted) <= limit and len(text) <= limit + 1:
        return quoted
    return lines(quoted[:limit].rstrip("\n> "), f"(cut; the whole text is in {where})")


def repeat(already_done: bool, text: str) -> str:
    return f"Already done. {text}" if already_done else text


def steps(choices: Sequence[Step]) -> str:
    if not choices:
        return ""
    parts = [
        lines(f"  {step.why}{':' if step.commands else '.'}", *(f"    {each}" for each in step.commands))
        for step in choices
    ]
    return lines("Next:", *parts)


# Bytes and text, for files that any editor has saved or a merge has left its marks in


MAX_BODY_BYTES = 16 * 1024 * 1024
CONFLICT = "it has the markers of a merge conflict"
CONFLICT_CURE = "Keep one side, and delete the markers."


_latest = b"", ""


def decode(path: Path, data: bytes) -> str:
    """The text of a file. Line ends become LF only if its first line shows that the whole file has others."""
    try:
        text = data.decode(json.detect_encoding(data)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line, cause = error.object.count(b"\n", 0, error.start) + 1, f"this is not valid {error.encoding.upper()}"
        raise DamagedFile(path, line, cause, "Save the file as UTF-8.") from None
    return with_lf(text) if "\r" in text.partition("\n")[0] else text


def shared_text(data: memoryview) -> str | None:
    """UTF-8 as text, or None. The latest is kept, so that reading a long body again and again makes no copies."""
    import hashlib

    global _latest
    digest, (known, text) = hashlib.sha256(data).digest(), _latest
    if digest != known:
        try:
            _latest = digest, (text := str(data, "utf-8"))
        except UnicodeDecodeError:
            return None
    return text


def with_lf(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise BadInput("An argument holds bytes that are not UTF-8 text. Convert it to UTF-8.") from None


def check_body(body: str) -> bytes:
    if len(data := encode(body)) > MAX_BODY_BYTES:
        raise BadInput(f"The body is over {MAX_BODY_BYTES >> 20} MiB. Keep it in a file, and send the file's path.")
    return data


def conflict_line(lines: list[str], *, in_code: bool = False) -> int:
    """The number of the first marker, or 0. Unless `in_code`, one in a fenced code block is taken for a quotation."""
    fenced = False
    for number, line in enumerate(lines, 1):
        if line.startswith(("```", "~~~")) and not in_code:
            fenced = not fenced
        elif not fenced and line.startswith(("<" * 7, ">" * 7)) and not line[7:8].strip():
            return number
    return 0


def refuse_conflict(path: Path, lines: list[str], *, in_code: bool = False) -> None:
    if number := conflict_line(lines, in_code=in_code):
        raise DamagedFile(path, number, CONFLICT, CONFLICT_CURE)
