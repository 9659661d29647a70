"""Settings: `config.yaml` in the home, overridden by the one in the project's bus."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from bulma_bus.errors import DamagedFile
from bulma_bus.frozen import Frozen
from bulma_bus.store import disk
from bulma_bus.store.document import Document
from bulma_bus.text import did_you_mean, one_line


class Settings(Frozen):
    qa_lease_minutes: float = 90


def read_settings(
    paths: Iterable[Path], warn: Callable[[str], None], complain: Callable[[DamagedFile], None]
) -> Settings:
    settings = Settings()
    known = settings.to_json()
    for path in paths:
        try:
            document = Document.parse_keys(path, disk.read(path) or b"")
            for key in document.values(known):
                if key not in known:
                    cause = f"unknown setting {one_line(key, 40)}"
                    warn(f"{path}:{document.line(key)}: {cause}. {did_you_mean(key, known)}")
                elif document.name(key):
                    settings = settings.replace(**{key: positive_number(document, key)})
        except DamagedFile as error:
            complain(error)
    return settings


def positive_number(document: Document, key: str) -> float:
    try:
        number = float(document.name(key))
    except ValueError:
        number = 0
    if not 0 < number < 1e9:
        cause = f"{key} is '{one_line(document.get(key), 40)}'"
        raise DamagedFile(document.path, document.line(key), cause, "Write a plain number above zero.")
    return number
