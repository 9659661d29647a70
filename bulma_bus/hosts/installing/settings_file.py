"""Adding to a host's JSON or TOML, and taking the additions out again, with all else in the file kept."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bulma_bus.hosts.installing.files import Change, Site
from bulma_bus.store.journal import digest
from bulma_bus.text import one_line

MAX_BYTES = 32 << 20


class Addition(NamedTuple):
    topic: str  # hooks, sandbox or mcp
    keys: list[str]
    value: Any
    is_item: bool  # of the list at `keys`; else it is the value there


class Unreadable(Exception):
    pass


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.exists() and (not path.is_file() or path.stat().st_size > MAX_BYTES):
                raise Unreadable("it is not a regular file of a sensible size")
            self.text = path.read_bytes().decode() if path.exists() else None
            source = (self.text or "").removeprefix("\ufeff")
            is_toml = path.suffix == ".toml"
            self.data: Any = (
                tomlkit.parse(source) if is_toml else json.loads(source.strip() or "{}", object_pairs_hook=_unique)
            )
        except (ValueError, TOMLKitError, RecursionError, OSError) as error:
            raise Unreadable(one_line(str(error), 200)) from None
        if not isinstance(self.data, Mapping):
            raise Unreadable("it is not an object")

    def has(self, addition: Addition) -> bool:
        found = self._at(addition.keys)
        return addition.value in found if addition.is_item and isinstance(found, list) else found == addition.value

    def add(self, addition: Addition) -> list[list[str]]:
        """Returns the keys of the containers that it had to make."""
        made, keys = [], addition.keys
        for depth in range(1, len(keys) + addition.is_item):
            empty: Any = [] if depth == len(keys) else {}
            if self._at(keys[:depth]) is None:
                self._at(keys[: depth - 1])[keys[depth - 1]] = empty
                made.append(keys[:depth])
            elif not isinstance(self._at(keys[:depth]), list if empty == [] else MutableMapping):
                raise Unreadable(f"{'.'.join(keys[:depth])} is not what the host's documentation describes")
        if addition.is_item:
            self._at(keys).append(addition.value)
        else:
            self._at(keys[:-1])[keys[-1]] = addition.value
        return made

    def is_taken(self, addition: Addition) -> bool:
        return not addition.is_item and self._at(addition.keys) is not None

    def remove(self, addition: Addition) -> None:
        if self.has(addition) and addition.is_item:
            (items := self._at(addition.keys)).pop(list(items).index(addition.value))
        elif self.has(addition):
            del self._at(addition.keys[:-1])[addition.keys[-1]]

    def remove_if_empty(self, containers: Sequence[list[str]]) -> None:
        for keys in sorted(containers, key=len, reverse=True):
            if self._at(keys) in ([], {}):
                del self._at(keys[:-1])[keys[-1]]

    def render(self) -> str:
        text = self.text or ""
        if self.path.suffix == ".toml":
            return "\ufeff" * text.startswith("\ufeff") + tomlkit.dumps(self.data)
        indent = re.search(r'(?m)^([ \t]+)"', text)
        rendered = json.dumps(self.data, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        return rendered.replace("\n", "\r\n") if "\r\n" in text else rendered

    def _at(self, keys: Sequence[str]) -> Any:
        found = self.data
        for key in keys:
            found = found.get(key) if isinstance(found, Mapping) else None
        return found


def add_to(site: Site, path: Path, wanted_for: Callable[[Any], list[Addition]]) -> None:
    try:
        file = SettingsFile(path)
        if not (wanted := wanted_for(file.data)):
            return
        if not (record := site.settings.get(str(path), {})).get("added"):
            record = {"original": file.text, "added": [], "made": []}
        untouched = "written" not in record or (record["written"] == _checksum(file.text) and "original" in record)
        added, made = [Addition(*each) for each in record["added"]], list(record["made"])
        for old in [each for each in added if each not in wanted and each.topic in {new.topic for new in wanted}]:
            file.remove(old)  # an earlier install's, with another command or home
            added.remove(old)
        new = [each for each in wanted if not file.has(each)]
        for each in list(new):
            if file.is_taken(each):
                site.left_alone.append(Change(path, f"{'.'.join(each.keys)} is set already, to something else"))
                new.remove(each)
            else:
                made += file.add(each)
    except Unreadable as error:
        site.left_alone.append(Change(path, f"it cannot be read ({error}). Correct it, and run install again"))
        site.settings.setdefault(str(path), {"added": [], "made": []})  # so that doctor looks at it
        return
    if not new:
        return
    text = file.render()
    site.settings[str(path)] = {
        "added": [*added, *(each for each in new if each not in added)],
        "made": made,
        "written": _checksum(text),
        **({"original": record["original"]} if untouched else {}),
    }
    site.put(path, text.encode(errors="backslashreplace"))
    site.changes += [Change(path, f"add {what}") for what in _described(new)]


def take_from(site: Site, path: Path, recognised: Sequence[Addition] = ()) -> None:
    """Undo what the record says. If it says nothing, as after the home was deleted, remove what is `recognised`."""
    record = site.settings.get(str(path), {})
    try:
        file = SettingsFile(path)
    except Unreadable as error:
        if record.get("added"):
            site.left_alone.append(Change(path, f"it cannot be read ({error}). Correct it, and run uninstall again"))
        else:
            site.settings.pop(str(path), None)
        return
    added = [Addition(*each) for each in record["added"]] if record else recognised
    if present := [each for each in added if file.has(each)]:
        site.changes += [Change(path, f"remove {what}") for what in _described(present)]
        for each in present:
            file.remove(each)
        file.remove_if_empty(record["made"] if record else [each.keys for each in present])
        if "original" not in record or record["written"] != _checksum(file.text):
            site.put(path, file.render().encode(errors="backslashreplace"))
        elif record["original"] is None:
            site.remove(path)
        else:
            site.put(path, record["original"].encode())
    site.settings.pop(str(path), None)


def _described(additions: Sequence[Addition]) -> list[str]:
    events = ", ".join(dict.fromkeys(each.keys[-1] for each in additions if each.topic == "hooks" and each.is_item))
    others = [each for each in additions if each.topic != "hooks"]
    shown = [".".join(each.keys) + (f": {each.value}" if isinstance(each.value, str) else "") for each in others]
    return [f"the hooks for {events}"] * bool(events) + shown


def _checksum(text: str | None) -> str:
    return digest(None if text is None else text.encode(errors="backslashreplace"))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
