"""Adding to a host's settings, with all else kept and a record from which the additions can be taken out."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bulma_bus.core.program import HOOK_SCRIPT, program_length, runs_server
from bulma_bus.core.text import count, one_line
from bulma_bus.core.transaction import digest
from bulma_bus.hosts.host import HOOKS, MCP, MCP_PERMISSIONS, PERMISSIONS, SANDBOX, Addition, value_at
from bulma_bus.setup.host_files import Change, Site, Unusable

_VARIABLE = re.compile(r"env|\w+=.*")
_FLAG_OR_REDIRECTION = re.compile(r"--[a-z-]+|\d?>>?(&\d|[^;&|]+)")

MAX_BYTES = 32 << 20
_BYTE_ORDER_MARK = "\ufeff"


class Unreadable(Unusable):
    def __init__(self, cause: str) -> None:
        self.cause = f"it cannot be read ({one_line(cause, 200)})"
        super().__init__(f"{self.cause}. Correct it")


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text: str | None = None
        self._is_toml = path.suffix == ".toml"
        try:
            if path.exists():
                if not path.is_file() or path.stat().st_size > MAX_BYTES:
                    raise Unreadable("it is not a regular file of a sensible size")
                self.text = path.read_bytes().decode()
            self.data: Any = self._parse(self.text or "")
        except (ValueError, TOMLKitError, RecursionError, OSError) as error:
            raise Unreadable(str(error)) from None
        if not isinstance(self.data, Mapping):
            raise Unreadable("it is not an object")

    def has(self, addition: Addition) -> bool:
        """A hook or a server counts even if the user has edited it, or it runs another copy of the program."""
        if _is_hook(addition):
            return bool(_hooks_like(self._at(addition.keys), addition.value))
        if addition.topic == MCP:
            return runs_server(self._at(addition.keys))
        return addition.is_in(self.data)

    def programs(self, addition: Addition) -> list[str]:
        """The executables that it runs, as the file has them now."""
        if _is_hook(addition):
            return [each.program[0] for each in _hooks_like(self._at(addition.keys), addition.value)]
        if addition.topic == MCP and self.has(addition):
            return [str(self._at(addition.keys)["command"])]
        return []

    def is_taken(self, addition: Addition) -> bool:
        return not addition.is_item and self._at(addition.keys) is not None

    def add(self, addition: Addition) -> list[list[str]]:
        """Returns the keys of the containers that it had to make."""
        keys = addition.keys
        made = [keys[:depth] for depth in range(1, len(keys)) if self._make(keys[:depth], {}, MutableMapping)]
        if not addition.is_item:
            self._at(keys[:-1])[keys[-1]] = addition.value
            return made
        if self._make(keys, [], list):
            made.append(keys)
        self._at(keys).append(addition.value)
        return made

    def update(self, addition: Addition) -> bool:
        """Point a hook or a server that is there at this program, keeping the user's edits. True if it changed."""
        found = self._at(addition.keys)
        before = repr(found)
        if _is_hook(addition):
            _update_hooks(found, addition.value)
        elif addition.topic == MCP:
            old, new = list(found["args"]), addition.value["args"]
            flags = old[old.index("mcp") + 1 :] or new[new.index("mcp") + 1 :]
            arguments = [*new[: new.index("mcp") + 1], *flags]
            if (found["command"], old) != (addition.value["command"], arguments):
                found["command"], found["args"] = addition.value["command"], arguments
            if isinstance(passed := found.get("env_vars"), list):
                passed.extend([name for name in addition.value.get("env_vars", ()) if name not in passed])
        return repr(found) != before

    def remove(self, addition: Addition) -> None:
        if not self.has(addition):
            return
        found = self._at(addition.keys)
        if _is_hook(addition):
            for each in _hooks_like(found, addition.value):
                _drop(found, each)
        elif addition.is_item:
            found.pop(list(found).index(addition.value))
        else:
            del self._at(addition.keys[:-1])[addition.keys[-1]]

    def remove_if_empty(self, containers: Sequence[list[str]]) -> None:
        for keys in sorted(containers, key=len, reverse=True):
            if self._at(keys) in ([], {}):
                del self._at(keys[:-1])[keys[-1]]

    def render(self) -> str:
        text = self.text or ""
        if not self._is_toml:
            indent = re.search(r'(?m)^([ \t]+)"', text)
            rendered = json.dumps(self.data, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
            return rendered.replace("\n", "\r\n") if "\r\n" in text else rendered
        rendered = tomlkit.dumps(self.data)
        # tomlkit can misplace a table that is added below dotted keys or inside an inline table.
        if not self.means_the_same_as(rendered):
            raise Unusable("its layout cannot be kept. Write its dotted keys and inline tables as [tables]")
        return _BYTE_ORDER_MARK * text.startswith(_BYTE_ORDER_MARK) + rendered

    def means_the_same_as(self, text: str) -> bool:
        try:
            other = self._parse(text)
            return bool(other.unwrap() == self.data.unwrap() if self._is_toml else other == self.data)
        except (ValueError, TOMLKitError):
            return False

    def _parse(self, text: str) -> Any:
        text = text.removeprefix(_BYTE_ORDER_MARK)
        if self._is_toml:
            return tomlkit.parse(text)
        return json.loads(text.strip() or "{}", object_pairs_hook=_unique)

    def _make(self, keys: list[str], empty: Any, kind: type) -> bool:
        """Whether the container at `keys` had to be made."""
        found = self._at(keys)
        if found is None:
            self._at(keys[:-1])[keys[-1]] = empty
        elif not isinstance(found, kind):
            raise Unreadable(f"{'.'.join(keys)} is not what the host's documentation describes")
        return found is None

    def _at(self, keys: Sequence[str]) -> Any:
        return value_at(self.data, keys)


def read_settings(path: Path) -> Mapping[str, Any]:
    """Empty if it cannot be read; whoever goes on to change the file reports that."""
    try:
        data: Mapping[str, Any] = SettingsFile(path).data
    except Unreadable:
        return {}
    return data


def _is_hook(addition: Addition) -> bool:
    return addition.topic == HOOKS and addition.is_item


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


# Adding and taking out


def add_to(site: Site, path: Path, wanted: Sequence[Addition], topics: Collection[str]) -> list[Addition]:
    """Make `wanted` all that the file has from us on these topics. Returns what was not there before."""
    if not wanted and all(each.topic in topics for each in _recorded(site, path)):
        take_from(site, path)
        return []
    earlier = site.settings.get(str(path), {"added": [], "made": []})
    try:
        return _add(site, SettingsFile(path), wanted, topics)
    except (OSError, Unusable):
        site.settings[str(path)] = earlier  # even an empty record makes doctor look at the file
        raise


def take_from(site: Site, path: Path, known: Sequence[Addition] = ()) -> None:
    """Undo what the record says. If it says nothing, as after the home was deleted, go by the `known` additions."""
    record = site.settings.get(str(path), {})
    if not (record or known):
        return
    try:
        file = SettingsFile(path)
    except Unusable:
        if record.get("added"):
            raise
        site.settings.pop(str(path), None)
        return
    if record:
        ours = [*_recorded(site, path), *filter(_is_hook, known)]
    else:
        # The user may have added the home, or a file's version, without us.
        ours = [each for each in known if _is_hook(each) or each.topic not in (HOOKS, SANDBOX)]
    if present := list(filter(file.has, ours)):
        for each in present:
            file.remove(each)
        file.remove_if_empty(record["made"] if record else [each.keys for each in present])
        # The record's copy restores the layout, and may never bring in a setting.
        is_as_before = _has_original(record, file) and file.means_the_same_as(record["original"] or "")
        site.put(path, _encoded(record["original"] if is_as_before else file.render()))
        _report(site, path, "remove", present)
    site.settings.pop(str(path), None)


def faults(site: Site, path: Path, wanted: Sequence[Addition]) -> Iterator[str]:
    """What was added to this file, and no longer holds."""
    try:
        file = SettingsFile(path)
    except Unreadable as error:
        yield error.cause
        return
    added = _recorded(site, path)
    if not added:
        yield "install could not add to it"
    hooks = [each for each in added if each.topic == HOOKS]
    if hooks and all(map(file.has, hooks)) and not all(file.has(each) for each in wanted if each.topic == HOOKS):
        yield "its hooks are older than the program"
    for each in added:
        # A user who deletes an allow rule wants to be asked.
        if not file.has(each) and each.topic not in (PERMISSIONS, MCP_PERMISSIONS):
            yield f"what install added for {each.topic} is missing"
        for program in file.programs(each):
            if not shutil.which(os.path.expanduser(os.path.expandvars(program))):
                yield f"it runs {program}, which is {'gone' if os.sep in program else 'not on the PATH'}"


def _recorded(site: Site, path: Path) -> list[Addition]:
    """Sandboxed agents can write the record, so it is believed only about entries that name the bus."""
    found = []
    for fields in site.settings.get(str(path), {}).get("added", ()):
        each = Addition(*fields)
        names_bus = "bulma" in json.dumps([each.keys, each.value])
        if names_bus or str(site.home) in (each.value, each.keys[-1]) or each.keys == ["version"]:
            found.append(each)
    return found


def _add(site: Site, file: SettingsFile, wanted: Sequence[Addition], topics: Collection[str]) -> list[Addition]:
    record = site.settings.get(str(file.path), {})
    if not record.get("added"):
        record = {"original": file.text, "written": digest(_encoded(file.text)), "made": []}
    earlier, made = _recorded(site, file.path), list(record["made"])
    outdated = [old for old in earlier if old.topic in topics and not _is_among(old, wanted) and file.has(old)]
    for each in outdated:
        file.remove(each)
    new, updated, ours = [], [], [each for each in earlier if each.topic not in topics]
    for each in wanted:
        if file.has(each):
            if file.update(each):
                updated.append(each)
        elif file.is_taken(each):
            site.left_alone.append(Change(file.path, f"{'.'.join(each.keys)} is set already, to something else"))
            if each.topic in (MCP, SANDBOX):
                site.missing.append(f"The bus's {each.topic} setting is not in {file.path}. Remove what is in its way.")
            continue
        else:
            made += file.add(each)
            new.append(each)
        if each in new or each in updated or _is_among(each, earlier):
            ours.append(each)
    if not (new or updated or outdated):
        return []
    file.remove_if_empty(made)
    data, rows = _encoded(file.render()), [[each.topic, each.keys, each.value, each.is_item] for each in ours]
    original = {"original": record["original"]} if _has_original(record, file) else {}
    site.settings[str(file.path)] = {"added": rows, "made": made, "written": digest(data), **original}
    site.put(file.path, data)
    for verb, additions in (("remove", outdated), ("update", updated), ("add", new)):
        _report(site, file.path, verb, additions)
    return new


def _has_original(record: Mapping[str, Any], file: SettingsFile) -> bool:
    """The record's copy of the file counts only while nobody else has changed that."""
    return "original" in record and record["written"] == digest(_encoded(file.text))


def _is_among(addition: Addition, others: Sequence[Addition]) -> bool:
    """A hook or a server is the same one whichever copy of the program it runs."""
    values = [other.value for other in others if other.keys == addition.keys]
    if _is_hook(addition):
        return bool(_hooks_like(values, addition.value))
    if addition.topic == MCP:
        return bool(values)
    return addition.value in values


def _report(site: Site, path: Path, verb: str, additions: Sequence[Addition]) -> None:
    shown = []
    if events := dict.fromkeys(each.keys[-1] for each in additions if _is_hook(each)):
        shown.append(f"the hooks for {', '.join(events)}")
    rules = [each for each in additions if each.topic in (PERMISSIONS, MCP_PERMISSIONS) and each.is_item]
    for each in additions:
        if each.topic == HOOKS or each in rules:
            continue
        value = f": {each.value}" if isinstance(each.value, str) else ""
        shown.append(".".join(each.keys) + value)
    if rules:
        shown.append(f"{count(len(rules), 'allow rule')} ({'.'.join(rules[0].keys)})")
    site.changes += [Change(path, f"{verb} {what}") for what in shown]


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="backslashreplace")


# Recognising our hooks among the user's


class _Hook(NamedTuple):
    entry: dict[str, Any]  # the event's item: a group of handlers, or in Cursor the handler itself
    handler: dict[str, Any]
    program: list[str]
    waits: bool


def _our_hooks(entries: Any) -> Iterator[_Hook]:
    """Every handler that runs our hook and nothing else."""
    for entry in entries if isinstance(entries, list) else ():
        is_group = isinstance(entry, dict) and isinstance(entry.get("hooks"), list)
        for handler in entry["hooks"] if is_group else [entry]:
            words = _words(str(handler.get("command"))) if isinstance(handler, dict) else []
            length = _hook_length(words)
            if length and all(map(_FLAG_OR_REDIRECTION.fullmatch, words[length:])):
                yield _Hook(entry, handler, words[:length], "--wait" in words)


def _words(command: str) -> list[str]:
    """Without the variables in front."""
    try:
        return list(dropwhile(_VARIABLE.fullmatch, shlex.split(command)))
    except ValueError:
        return []


def _hook_length(words: Sequence[str]) -> int:
    """How many of the first words start our hook."""
    if (length := program_length(words)) and "hook" in words[length : length + 1]:
        return length + 1
    return 1 if words and os.path.basename(words[0]) == HOOK_SCRIPT else 0


def _hooks_like(entries: Any, wanted: Any) -> list[_Hook]:
    """The handlers that do the job of the entry `wanted`, whichever copy of the program they run."""
    jobs = [each.waits for each in _our_hooks([wanted])]
    return [each for each in _our_hooks(entries) if each.waits in jobs]


def _update_hooks(entries: list[Any], wanted: Any) -> None:
    """Make the handlers like `wanted` run its program, and drop any that would run a second time."""
    model, matchers = next(_our_hooks([wanted])), []
    for each in _hooks_like(entries, wanted):
        if each.entry.get("matcher") in matchers:
            _drop(entries, each)
            continue
        matchers.append(each.entry.get("matcher"))
        old, program = shlex.join(each.program), shlex.join(model.program)
        if old in each.handler["command"]:
            each.handler["command"] = each.handler["command"].replace(old, program, 1)
        elif old != program:
            each.handler["command"] = model.handler["command"]


def _drop(entries: list[Any], found: _Hook) -> None:
    if found.entry is not found.handler:
        found.entry["hooks"] = [each for each in found.entry["hooks"] if each is not found.handler]
        if found.entry["hooks"]:
            return
    entries[:] = [each for each in entries if each is not found.entry]
