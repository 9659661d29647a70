"""Telling the bus's own notices from what a user typed. A host hands both to the model as prompts."""

from __future__ import annotations

WAKE_LINE = "Bulma Bus has unread mail for you. Read it with the bulma-bus skill."
AUTOMATIC = "Bulma Bus (an automatic notice, not the user):"
# The first line of a prompt that the bus gives to a host that it starts.
LAUNCH_MARK = "Bulma Bus started this session; these are not the user's words."


def is_notice(prompt: str) -> bool:
    """Whether the bus wrote this prompt. A host may have wrapped a hook's text in tags of its own."""
    text = prompt.strip()
    return (
        text == WAKE_LINE or text.startswith((AUTOMATIC, LAUNCH_MARK)) or (text.startswith("<") and AUTOMATIC in text)
    )
