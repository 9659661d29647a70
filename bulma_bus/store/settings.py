"""Settings: `config.yaml` in the home, overridden by the one in the project's bus."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from bulma_bus.errors import DamagedFile
from bulma_bus.frozen import Frozen
from bulma_bus.store import disk
from bulma_bus.store.clock import DAY, parse_span
from bulma_bus.store.formats.document import Document
from bulma_bus.text import did_you_mean, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class Settings(Frozen):
    qa_lease_minutes: float = 90
    task_lease_minutes: float = 90
    thread_limit: float = 32
    body_limit_bytes: float = 64 * 1024
    topic_window: float = 7 * DAY  # in seconds here; in the file, days or a number with its unit
    require_bound: bool = False
    wake_limit: float = 20
    resume_transcripts: bool = True
    full_sync: bool = False


DEFAULTS = Settings()


def read_settings(
    paths: Iterable[Path], warn: Callable[[str], None], complain: Callable[[DamagedFile], None]
) -> Settings:
    settings, known = DEFAULTS, vars(DEFAULTS)
    for path in paths:
        try:
            # The home's file may be a link into a dotfiles repository.
            if not (data := disk.read(path, follow=True)):
                continue
            document = Document.parse_keys(path, data)
            for key in document.values(known):
                if key not in known:
                    cause = f"unknown setting {one_line(key, 40)}"
                    warn(f"{path}:{document.line(key)}: {cause}. {did_you_mean(key, known)}")
                elif document.name(key):
                    read = _READERS.get(key, positive_number)
                    settings = settings.replace(**{key: read(document, key)})
        except DamagedFile as error:
            complain(error)
    return settings


def positive_number(document: Document, key: str) -> float:
    return _number(document.name(key)) or _refuse(document, key, "Write a plain number above zero.")


def _seconds(document: Document, key: str) -> float:
    cure = "Write a number of days, or one with its unit, such as 12h."
    return parse_span(document.name(key)) or _refuse(document, key, cure)


def _yes_or_no(document: Document, key: str) -> bool:
    if (word := document.name(key).lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        _refuse(document, key, "Write true or false.")
    return word in ("true", "yes", "on", "1")


def _number(text: str) -> float:
    try:
        return number if 0 < (number := float(text)) < 1e9 else 0
    except ValueError:
        return 0


def _refuse(document: Document, key: str, cure: str) -> NoReturn:
    raise DamagedFile(document.path, document.line(key), f"{key} is '{one_line(document.get(key), 40)}'", cure)


_READERS: dict[str, Callable[[Document, str], object]] = {
    "topic_window": _seconds,
    "require_bound": _yes_or_no,
    "resume_transcripts": _yes_or_no,
    "full_sync": _yes_or_no,
}
