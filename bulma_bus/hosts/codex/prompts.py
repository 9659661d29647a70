"""Telling what the user typed from the rest that Codex records as a prompt."""

from __future__ import annotations

from bulma_bus.hosts.records import mapping, text_of
from bulma_bus.system.notices import is_notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def prompt_of(event: dict[str, Any]) -> str:
    """Nothing for an event of any other kind. One prompt may be written in both forms."""
    item = mapping(event.get("item"))
    if event.get("type") == "user_message":
        return text_of(event.get("message"))
    if event.get("type") == "item_completed" and item.get("type") == "UserMessage":
        return text_of(item.get("content"))
    return ""


def is_typed(text: str) -> bool:
    return bool(text.strip()) and not text.startswith("<hook_prompt") and not is_notice(text)
