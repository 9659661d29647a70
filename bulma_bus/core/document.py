"""A Markdown file with front matter. It is updated by replacing lines, so everything else in it survives."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from bulma_bus.core.errors import BadInput, DamagedFile
from bulma_bus.core.header import Entry, index_entries, key_of, parse_entries, written_values
from bulma_bus.core.text import decode, encode, one_line, refuse_conflict, shared_text, undecorated

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


MAX_TITLE = 300
LONG_BYTES = 1 << 20
_FENCE = b"\n---\n\n"

# Their bodies are tables. Any other body is someone's text, which may well quote a merge conflict.
_WITH_TABLES = ("JOBS.md", "FRAMES.md", "job.md")

_BARE_KEY = r"\s*[\w.-]+\s*:(\s|\"|$)"
_PREAMBLE = r"(#.*|<!--.*-->|```\w*|%YAML.*)?"


class Document:
    def __init__(self, path: Path, fields: Mapping[str, str] | None = None, body: str = "") -> None:
        self.path = path
        self.body = body
        self.body_line = 1
        self._opening = ["---"]
        self._closing = ["---", ""]
        self._written = ""  # an unchanged header in the written form, split into entries only when they are needed
        self._texts: dict[str, str] = {}  # by the spelling under which a key is looked up
        if fields:
            self._entries = [Entry.written(key, value) for key, value in fields.items()]
            self._index = {key_of(entry.key): entry for entry in self._entries}
            self._texts = dict(zip(map(key_of, fields), fields.values(), strict=True))

    @cached_property
    def _entries(self) -> list[Entry]:
        return parse_entries(self.path, self._written.split("\n")[1:], 2)

    @cached_property
    def _index(self) -> dict[str, Entry]:
        return index_entries(self.path, self._entries)

    def _read_header(self, lines: list[str], first: int) -> None:
        self._entries = parse_entries(self.path, lines, first)
        self._index = index_entries(self.path, self._entries)
        self._texts = {key: _as_text(entry.value) for key, entry in self._index.items()}

    @classmethod
    def parse(cls, path: Path, data: bytes) -> Document:
        if len(data) > LONG_BYTES and (document := cls._parse_long(path, data)):
            return document
        text = decode(path, data)
        if "<<<<<<<" in text or ">>>>>>>" in text:
            _refuse_conflict(path, text)
        header_text, fence, rest = text.partition("\n---\n\n")
        if fence and len(header_text) < 4096 and (values := written_values(header_text)) is not None:
            document = cls(path, body=rest)
            document._written, document._texts = header_text, dict(values)
            document.body_line = len(values) + 4
            return document
        lines = text.split("\n")
        document = cls(path, body=text)
        if span := _find_header(path, lines):
            start, end, body = span
            header = _dedented([line.rstrip("\r") for line in lines[start:end]])
            if body < len(lines) - 1 and not lines[body].strip():
                body += 1
            document._opening = [line.strip() for line in lines[:start] if line.strip()]
            document._read_header(header, start + 1)
            document._closing = [line.strip() for line in lines[end:body]]
            document.body = "\n".join(lines[body:])
            document.body_line = body + 1
        elif "\0" in text:
            raise DamagedFile(path, 1, "this is not text", "Restore the file, or delete it.")
        return document

    @classmethod
    def _parse_long(cls, path: Path, data: bytes) -> Document | None:
        """With a body that all its readers share. None unless the header and the encoding are the usual ones."""
        end = data.find(_FENCE, 0, LONG_BYTES) + len(_FENCE)
        if not data.startswith(b"---\n") or end < len(_FENCE) or path.name in _WITH_TABLES:
            return None
        document = cls.parse(path, data[:end])
        if document.body or (body := shared_text(memoryview(data)[end:])) is None:
            return None
        document.body = body
        return document

    @classmethod
    def parse_keys(cls, path: Path, data: bytes) -> Document:
        """A file of keys alone, such as config.yaml."""
        lines = [line.rstrip() for line in decode(path, data).split("\n")]
        refuse_conflict(path, lines, in_code=True)
        document = cls(path)
        keys = ["" if line in ("---", "...") or line.startswith(("%", "```")) else line for line in lines]
        document._read_header(_dedented(keys), 1)
        return document

    def __contains__(self, key: str) -> bool:
        return key_of(key) in self._texts

    def get(self, key: str) -> str:
        """A value as text, empty if there is none. A list is joined by commas."""
        return self._texts.get(key_of(key), "")

    def name(self, key: str) -> str:
        """A value that is a name, without its decoration."""
        return (text := self.get(key)) and undecorated(text)

    def names(self, key: str) -> list[str]:
        """A list of names, however it is written."""
        if not (text := self.get(key)):
            return []
        return list(filter(None, map(undecorated, text.replace(";", ",").replace("\n", ",").split(","))))

    def paths(self, key: str) -> tuple[str, ...]:
        """A list whose items may hold any character; see `joined`."""
        parts = (part.strip() for part in self.get(key).split(","))
        return tuple(part.replace("%2C", ",").replace("%25", "%") for part in parts if part)

    def number(self, key: str) -> float:
        """Zero if there is none."""
        if key_of(key) not in self._texts:
            return 0.0
        try:
            if 0 <= (number := float(self.name(key) or 0)) < 1e18:
                return number
        except ValueError:
            pass
        cause = f"{key} is '{one_line(self.get(key), 40)}'"
        raise DamagedFile(self.path, self.line(key), cause, "Write a plain number, zero or more.")

    def values(self, known: Iterable[str] = ()) -> dict[str, Any]:
        """Every key and value. Keys in `known` get their usual spelling, the others keep the one they were given."""
        if self._written:
            return dict(self._texts)
        usual = set(known)
        return {key if key in usual else entry.key: entry.value for key, entry in self._index.items()}

    def line(self, key: str) -> int:
        entry = self._index.get(key_of(key))
        return entry.number if entry else 1

    def set(self, key: str, value: str) -> None:
        """Put `key` in the written form. A comment that followed it moves to a line of its own."""
        wanted = key_of(key)
        new = Entry.written(key, value, self.line(key))
        if wanted not in self._index:
            self._entries.append(new)
        else:
            first, entries = self._index[wanted], []
            for entry in self._entries:
                if not entry.key or key_of(entry.key) != wanted:
                    entries.append(entry)
                    continue
                if entry.comment:
                    entries.append(Entry([entry.comment], entry.number))
                if entry is first:
                    entries.append(new)
            self._entries = entries
        self._index[wanted], self._texts[wanted] = new, value
        self._written = ""

    def update(self, fields: Mapping[str, str]) -> None:
        for key, value in fields.items():
            self.set(key, value)

    def to_bytes(self) -> bytes:
        lines = [*self._opening, *[line for entry in self._entries for line in entry.lines], *self._closing]
        return encode("\n".join(lines) + "\n") + encode(self.body)


class Key:
    """An attribute that is one key of its owner's `document`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> str:
        document: Document = instance.document
        return document.get(self.name)

    def __set__(self, instance: Any, value: str) -> None:
        if instance.document.get(self.name) != value:
            instance.document.set(self.name, value)


def joined(items: Iterable[str]) -> str:
    return ",".join(item.replace("%", "%25").replace(",", "%2C") for item in items)


def title_of(document: Document) -> str:
    """Of a file that was written by hand, its first line or its name will do."""
    first = document.body.strip().partition("\n")[0].lstrip("#").strip()
    return document.get("title") or first[:MAX_TITLE] or document.path.stem


def check_title(title: str, what: str) -> str:
    if not (line := " ".join(title.split())) or len(line) > MAX_TITLE:
        raise BadInput(f"{what} is one line of 1 to {MAX_TITLE} characters. Put anything longer in a body.")
    encode(line)
    return line


def check_fields(fields: Mapping[str, object] | None, reserved: Iterable[str] = ()) -> dict[str, str]:
    """A caller's own keys and values, fit for front matter."""
    fields = fields or {}
    for key in fields:
        if not re.fullmatch(r"[A-Za-z]([\w.-]{0,62}[A-Za-z0-9])?", key, re.ASCII):
            raise BadInput(f"'{one_line(key, 40)}' is not a valid key. Use letters, digits, '_', '.' and '-'.")
        if key_of(key) in reserved:
            raise BadInput(f"The bus sets {key} itself. Choose another key.")
    usual = {
        key.lower() if key.isupper() else key: "" if value is None else str(value) for key, value in fields.items()
    }
    if len({key_of(key) for key in usual}) < len(fields):
        raise BadInput("Two keys differ only in their spelling. Give each key once.")
    if sum(map(len, usual.values())) > 64 * 1024:
        raise BadInput("The values are over 64 KiB. Put long text in the body, or in a file.")
    return usual


def _refuse_conflict(path: Path, text: str) -> None:
    """Without fences round the front matter, a marker may stand where it hides the keys that follow."""
    span = _find_header(path, lines := text.split("\n"))
    if span and span[2] > span[1] and path.name not in _WITH_TABLES:
        refuse_conflict(path, lines[: span[1]], in_code=True)
    else:
        refuse_conflict(path, lines)


def _find_header(path: Path, lines: list[str]) -> tuple[int, int, int] | None:
    """The indexes at which the keys begin and end, and at which the body begins."""
    at = 0
    while at < len(lines) and not _is_fence(lines[at]) and re.fullmatch(_PREAMBLE, lines[at].strip()):
        at += 1
    if at == len(lines):
        return None
    return _fenced_header(path, lines, at) if _is_fence(lines[at]) else _bare_header(lines, at)


def _fenced_header(path: Path, lines: list[str], at: int) -> tuple[int, int, int] | None:
    following = next((line for line in lines[at + 1 :] if line.strip()), "")
    if any(line.strip() for line in lines[:at]) and not re.match(_BARE_KEY, following):
        return None  # a rule under a heading
    for end in range(at + 1, len(lines)):
        closes = _is_fence(lines[end]) or lines[end].rstrip() == "..."
        if closes and _indent(lines[end]) <= _indent(lines[at]) + 1:
            return at + 1, end, end + 1
    raise DamagedFile(path, at + 1, "the front matter is never closed", "Add a line of --- after its last key.")


def _bare_header(lines: list[str], at: int) -> tuple[int, int, int] | None:
    """Old STATE files have their keys at the top, with no fences."""
    end = at
    for index in range(at, len(lines)):
        if re.match(_BARE_KEY, lines[index]) or (index == end > at and re.match(r"\s+\S|- ", lines[index])):
            end = index + 1
        elif lines[index].strip() and not (index == end and lines[index].startswith("#")):
            break
    return (at, end, end) if end > at else None


def _is_fence(line: str) -> bool:
    line = line.strip()
    return len(line) >= 3 and not line.strip("-")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _dedented(lines: list[str]) -> list[str]:
    if not any(line[:1].isspace() for line in lines):
        return lines
    margin = min((_indent(line) for line in lines if line.strip() and not line.startswith("#")), default=0)
    return [line[min(margin, _indent(line)) :] for line in lines]


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_as_text(item)}" for key, item in value.items())
    return str(value or "")
