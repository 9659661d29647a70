"""The JSON records of a transcript, in which any field may be missing or of another type."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def parsed(line: bytes | str) -> dict[str, Any]:
    """Empty for a line that is torn, or holds no object."""
    import json

    try:
        return mapping(json.loads(line if isinstance(line, str) else line.decode(errors="replace")))
    except (ValueError, RecursionError):
        return {}


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """A string, or the text blocks of a list."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in mappings(content) if isinstance(block.get("text"), str))


def string_after(key: bytes, data: bytes) -> str:
    """The first value of a key, in JSON that may be cut off. Inside a string its quotes would be escaped."""
    rest = data.partition(b'"%s":' % key)[2].lstrip()
    if not rest.startswith(b'"'):
        return ""
    return leading_string(rest.decode(errors="replace"))


def leading_string(text: str) -> str:
    """The JSON string that a text begins with."""
    import json

    try:
        return text_of(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, RecursionError):
        return ""
