"""What Grok's sessions spent, which it notes in one log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from bulma_bus.hosts.json_lines import mapping
from bulma_bus.hosts.transcripts import Prompt, Reader, Usage, time_of, tokens

_DONE = "shell.turn.inference_done"  # the line that has a response's tokens
_COUNTS = ("prompt_tokens", "cached_prompt_tokens", "completion_tokens")


def files(folder: Path, since: float) -> list[Path]:
    path = folder / "logs" / "unified.jsonl"
    return [path] if path.is_file() else []


def usage(paths: Sequence[Path], reader: Reader) -> Iterator[Usage]:
    for path in paths:
        folders = {each.name: unquote(each.parent.name) for each in path.parent.parent.glob("sessions/*/*")}
        for record in reader.records(path, _DONE.encode()):
            if record.get("msg") == _DONE:
                used, cwd = mapping(record.get("ctx")), folders.get(str(record.get("sid")), "")
                yield Usage("grok", cwd, time_of(record, "ts"), *(tokens(used, key) for key in _COUNTS))


def prompts(path: Path, reader: Reader) -> Iterator[Prompt]:
    """The log holds none."""
    return iter(())
