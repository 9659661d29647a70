"""Claude Code's transcripts."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

from bulma_bus.hosts.skills import host_folders
from bulma_bus.hosts.transcripts.lines import Prompt, Reader, Usage, files_under, mapping, text_of, tokens
from bulma_bus.store.clock import parse_time

HOST = "claude"
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_NOT_TYPED = ("isMeta", "isSidechain", "isCompactSummary")
_ECHOES = ("<local-command-", "<task-notification>", "<system-reminder>", "[Request interrupted")


def files() -> list[Path]:
    return files_under([host_folders()[HOST] / "projects"], lambda name: name.endswith(".jsonl"))


def usage(paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
    """One response is written as several lines, perhaps in several files. Its largest counts."""
    # Packed, because a gigabyte of transcripts holds a few hundred thousand responses.
    where: dict[int, int] = {}
    packed, folders = array("q"), dict[str, int]()
    for path in paths:
        for record in reader.records(path, b'"usage"', b'"assistant"'):
            message = mapping(record.get("message"))
            if not (used := mapping(message.get("usage"))):
                continue
            if not isinstance(response := message.get("id") or record.get("uuid"), str):
                reader.skip(path, "of usage with no message id")
                continue
            prompt, output = sum(tokens(used, key) for key in _INPUTS), tokens(used, "output_tokens")
            at = where.setdefault(hash(response), len(packed))
            if at == len(packed) or prompt + output > packed[at] + packed[at + 2]:
                moment = int(1000 * (parse_time(str(record.get("timestamp"))) or 0))
                folder = folders.setdefault(str(record.get("cwd") or ""), len(folders))
                packed[at : at + 5] = array("q", (prompt, tokens(used, _INPUTS[2]), output, moment, folder))
    names = list(folders)
    for at in range(0, len(packed), 5):
        prompt, cached, output, moment, folder = packed[at : at + 5]
        yield Usage(HOST, names[folder], moment / 1000 or None, prompt, cached, output)


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    for record in reader.records(path, b'"user"'):
        if record.get("type") == "user" and not any(map(record.get, _NOT_TYPED)):
            text, at = text_of(mapping(record.get("message")).get("content")), parse_time(str(record.get("timestamp")))
            if at and text.strip() and not text.startswith(_ECHOES):
                yield Prompt(HOST, str(record.get("cwd") or ""), at, text)
