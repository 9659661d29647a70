"""How agents, messages and threads are named outside their own repository."""

from __future__ import annotations

import os
import re
from binascii import crc32
from urllib.parse import quote

from bulma_bus.store.location import Checkout
from bulma_bus.store.names import MAX_LENGTH, TAG_LENGTH, name_from
from bulma_bus.store.origins import unescaped

_TAGGED = re.compile(rf"(msg-[0-9a-z]{{8,9}}|.+\.)[0-9a-f]{{{TAG_LENGTH}}}")


def address(name: str, repository: str) -> str:
    """`ann@shop`. It has `%XX` for odd characters, so that it is one harmless word in a shell, a list or a prompt."""
    return f"{name}@" + "".join(char if char.isalnum() else quote(os.fsencode(char)) for char in repository)


def split(target: str) -> tuple[str, str]:
    """The agent in lower case, and the repository, which is empty if none is named."""
    name, _, repository = target.removeprefix("@").partition("@")
    return name.lower(), repository


def tidied(written: str) -> str:
    """An address from a file or a caller, as `address` writes it."""
    name, repository = split(written)
    return address(name, unescaped(repository)) if repository else name


def stand_in(sender: str) -> str:
    """A plain name for the `from` key. Earlier versions would take an address for damage, and `ann` for their ann."""
    name, repository = split(sender)
    return f"{name[: MAX_LENGTH - 30].rstrip('.')}.at.{name_from(repository)[:26]}"


def tag(project: Checkout) -> str:
    """Each bus counts its ids by itself. This ending keeps them apart from those of other buses."""
    return f"{crc32(os.fsencode(project.root.name)):08x}"[:TAG_LENGTH]


def exported(record: str, project: Checkout) -> str:
    """The id by which other repositories know a message or a task of this one."""
    if not record or _TAGGED.fullmatch(record):
        return record
    return f"{record}.{tag(project)}"


def imported(record: str, project: Checkout) -> str:
    return record.removesuffix(f".{tag(project)}")
