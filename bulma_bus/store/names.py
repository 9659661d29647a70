"""The one check for every name that becomes part of a path, whether it comes from a caller or from disk."""

from __future__ import annotations

import re
from functools import lru_cache

from bulma_bus.errors import BadInput
from bulma_bus.text import one_line

MAX_LENGTH = 100
TAG_LENGTH = 6  # of the ending that makes an id unique among repositories
RULE = f"Use up to {MAX_LENGTH} letters, digits, '.' and '-', starting with a letter or digit."

PACK_SCRIPT_PREFIX = "qa-thread-"  # of the ids that the skill pack's QA script makes, which alone may have '_'


def is_name(name: str) -> bool:
    if len(name) > MAX_LENGTH or ".." in name or not (name.isascii() and name[:1].isalnum()):
        return False
    rest = name.replace(".", "").replace("-", "")
    return (rest.replace("_", "") if name.startswith(PACK_SCRIPT_PREFIX) else rest).isalnum()


def check_name(name: str, what: str) -> str:
    if not is_name(name):
        raise BadInput(f"'{one_line(name, 60)}' is not a valid {what}. {RULE}")
    return name


def is_handle(name: str) -> bool:
    """An agent's or a topic's name. These may have underscores, which the skill pack forbids in job ids."""
    return name == name.lower() and is_name(name.replace("_", "-"))


@lru_cache(maxsize=256)
def check_handle(name: str, what: str) -> str:
    """The name in lower case."""
    if not (name.isascii() and is_handle(name.lower())):
        raise BadInput(f"'{one_line(name, 60)}' is not a valid {what}. {RULE} '_' is fine too.")
    return name.lower()


def name_from(text: str) -> str:
    """The nearest thing to free text that can be part of a name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-")
