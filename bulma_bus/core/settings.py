"""Settings: `config.yaml` in the home, overridden by the one in the project's bus."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.clock import DAY, parse_span
from bulma_bus.core.document import Document
from bulma_bus.core.errors import DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.text import decode, did_you_mean, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, NoReturn


class Settings(Frozen):
    qa_lease_minutes: float = 90
    task_lease_minutes: float = 90
    thread_limit: float = 32
    body_limit_bytes: float = 64 * 1024
    topic_window: float = 7 * DAY  # in seconds here; in the file, days or a number with its unit
    require_bound: bool = False
    wake_limit: float = 20
    resume_transcripts: bool | Literal["all"] = True
    full_sync: bool = False


DEFAULTS = Settings()
# Each safeguard's safe choice, and the words by which a mistake may be about it.
_SAFEGUARDS = {
    "resume_transcripts": (False, ("resume", "transcripts", "privacy")),
    "require_bound": (True, ("require", "bound")),
    "full_sync": (True, ("sync",)),
}
_NEAR_NAME = r"(?i)\.?(c[onfig]{3,6}s?|configuration|settings?)([.,_](y[aml]{1,4}|json|toml|ini|conf|txt))* ?"


def read_settings(
    paths: Sequence[Path],
    warn: Callable[[str], None],
    complain: Callable[[DamagedFile], None],
    wrong_folders: Iterable[Path] = (),
) -> Settings:
    """Every mistake is reported, and a safeguard that it may be about gets its safe choice."""
    values: dict[str, object] = {}
    safe: dict[str, bool] = {}

    def doubt(text: str, warning: str) -> None:
        meant = _safeguards_in(text)
        safe.update(meant)
        warn(warning + "".join(f" For now, {key} counts as {str(value).lower()}." for key, value in meant.items()))

    for path in paths:
        try:
            for file in _files_like(path):
                # The home's file may be a link into a dotfiles repository.
                if file.exists() and not os.path.realpath(file).endswith(file.name):  # or a warning could quote it
                    raise DamagedFile(file, 0, "it is a link to a file of another name", "Replace it with that file.")
                if (data := disk.read(file, follow=True)) is None:
                    raise DamagedFile(file, 0, "it is a link to nothing", "Restore its target, or delete it.")
                if file == path:
                    values |= _values(Document.parse_keys(path, data), doubt)
                else:
                    doubt(decode(file, data), f"{file} is not read. Put its settings into {path.name}, and delete it.")
        except DamagedFile as error:
            safe |= {key: value for key, (value, _) in _SAFEGUARDS.items()}
            complain(error)
    for folder in wrong_folders:
        with suppress(OSError):
            for file in _files_like(folder / paths[-1].name):
                if not any(os.path.realpath(folder) == os.path.realpath(path.parent) for path in paths):
                    doubt(_stray_text(file), f"{file} is not read. Put its settings into {paths[-1]}, and delete it.")
    return DEFAULTS.replace(**values | safe)


def _stray_text(file: Path) -> str:
    """It may have come with a clone, so it stops nothing and no link is followed. Unread, it may be about privacy."""
    with suppress(OSError, DamagedFile):
        if file.is_file() and not file.is_symlink():
            return decode(file, disk.read(file) or b"")
    return "privacy"


def _files_like(path: Path) -> list[Path]:
    try:
        names = os.listdir(path.parent)
    except (FileNotFoundError, NotADirectoryError):
        return []
    likely = [name for name in names if name.lower().startswith(("c", ".c", "set", ".set"))]  # spares the regex
    near = [path.with_name(name) for name in sorted(likely) if re.fullmatch(_NEAR_NAME, name)]
    return [file for file in near if file == path or file.is_file()]


def _values(document: Document, doubt: Callable[[str, str], None]) -> dict[str, object]:
    values, known = {}, vars(DEFAULTS)
    for key in document.values(known):
        where = f"{document.path}:{document.line(key)}"
        if key not in known:
            warning = f"{where}: unknown setting {one_line(key, 40)}. {did_you_mean(key, known)}"
            doubt(f"{key} {document.get(key)}", warning)
        elif document.name(key):
            values[key] = _READERS.get(key, positive_number)(document, key)
        else:
            doubt(key, f"{where}: {key} has no value. Give it one, or delete the line.")
    return values


def _safeguards_in(text: str) -> dict[str, bool]:
    from difflib import get_close_matches

    words = set(re.findall("[a-z]+", text[:20_000].lower()))
    return {
        key: value
        for key, (value, signs) in _SAFEGUARDS.items()
        if any(get_close_matches(sign, words, cutoff=0.7) for sign in (key, *signs))
    }


def positive_number(document: Document, key: str) -> float:
    return _number(document.name(key)) or _refuse(document, key, "Write a plain number above zero.")


def _seconds(document: Document, key: str) -> float:
    cure = "Write a number of days, or one with its unit, such as 12h."
    return parse_span(document.name(key)) or _refuse(document, key, cure)


def _transcripts(document: Document, key: str) -> bool | Literal["all"]:
    return "all" if document.name(key).lower() == "all" else _yes_or_no(document, key, "Write true, false or all.")


def _yes_or_no(document: Document, key: str, cure: str = "Write true or false.") -> bool:
    if (word := document.name(key).lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        _refuse(document, key, cure)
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
    "resume_transcripts": _transcripts,
    "full_sync": _yes_or_no,
}
