"""install, uninstall, and the check of what is installed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.bundle import BUS_SKILL, skill_files, skill_names
from bulma_bus.hosts.installing.files import Change, Site
from bulma_bus.hosts.installing.hosts import HOOKS, MCP, SANDBOX, Target
from bulma_bus.hosts.installing.settings_file import Addition, SettingsFile, Unreadable, add_to, take_from
from bulma_bus.hosts.installing.skill_folder import manifest_of, put_skill, remove_skill
from bulma_bus.hosts.program import NAME, NO_MCP, absolute_program
from bulma_bus.hosts.skills import host_folders
from bulma_bus.store import disk
from bulma_bus.text import did_you_mean, one_line

_ARGUMENT_HINT = 'argument-hint: "[resume | status | read | any bus command]"'


class Installed(Frozen):
    hosts: tuple[str, ...]
    dry_run: bool
    changes: tuple[Change, ...]
    left_alone: tuple[Change, ...]
    to_do: tuple[str, ...]  # for the person


def install(
    home: Path, hosts: Sequence[str], project: Path | None, *, mcp: bool, hooks: bool, graphs: bool, dry_run: bool
) -> Installed:
    found = [
        host
        for host, folder in host_folders().items()
        if folder.is_dir() or (project and (project / f".{host}").is_dir())
    ]
    if not (targets := _targets(home, hosts or found, project)):
        raise BadInput(
            f"Found none of {', '.join(map(str, host_folders().values()))}. Name a host: {', '.join(host_folders())}."
        )
    topics, to_do = [SANDBOX, *[HOOKS] * hooks, *[MCP] * mcp], list[str]()
    with _working(home, dry_run) as site:
        if not home.is_dir():
            site.changes.append(Change(home, "create the home"))
            if not dry_run:
                disk.make_folder(home)
        for target in targets:
            for name in skill_names() if graphs else [BUS_SKILL]:
                folder = target.skills / name
                if folder not in [each.path for each in (*site.changes, *site.left_alone)]:
                    put_skill(site, folder, _files(name, target))
                if manifest_of(folder) is not None:
                    site.skills[str(folder)] = sorted({*site.skills.get(str(folder), ()), target.owner})
            for path, wanted in target.settings(topics).items():
                add_to(site, path, wanted)
            if mcp and target.host == "claude" and not project and target.owner not in site.registered:
                to_do += _ask_claude(site, target, "add", "--", *target.program, "mcp")
    if mcp and not find_spec("mcp"):
        to_do.append(NO_MCP)
    to_do += _reminders(site, targets, hooks) if site.changes else []
    return Installed(
        tuple(each.host for each in targets), dry_run, tuple(site.changes), tuple(site.left_alone), tuple(to_do)
    )


def uninstall(home: Path, hosts: Sequence[str], project: Path | None, *, dry_run: bool) -> Installed:
    targets, to_do = _targets(home, hosts or list(host_folders()), project), list[str]()
    with _working(home, dry_run) as site:
        for target in targets:
            for path, wanted in target.settings([HOOKS, SANDBOX, MCP]).items():
                take_from(
                    site, path, [each for each in wanted({}) if each.topic != SANDBOX and each.keys != ["version"]]
                )
            if target.owner in site.registered:
                to_do += _ask_claude(site, target, "remove")
        owners = {target.owner for target in targets}
        for folder in dict.fromkeys(target.skills / name for target in targets for name in skill_names()):
            # Codex and Cursor read the same folder.
            if others := [owner for owner in site.skills.pop(str(folder), ()) if owner not in owners]:
                site.skills[str(folder)] = others
            else:
                remove_skill(site, folder)
        site.remove_empty_folders()
    return Installed(
        tuple(each.host for each in targets), dry_run, tuple(site.changes), tuple(site.left_alone), tuple(to_do)
    )


def faults(home: Path) -> Iterator[Change]:
    """What install did, and no longer holds."""
    site = Site(home, dry_run=True)
    for folder in map(Path, site.skills):
        if folder.parents[2].is_dir():  # unless its project is gone
            missing = [name for name in manifest_of(folder) or ["SKILL.md"] if not (folder / name).is_file()]
            yield from (Change(folder / name, "this installed file is missing") for name in missing[:1])
    for name, record in site.settings.items():
        if not (path := Path(name)).parent.parent.is_dir():
            continue
        try:
            file, added = SettingsFile(path), [Addition(*each) for each in record["added"]]
        except Unreadable as error:
            yield Change(path, f"it cannot be read ({error})")
            continue
        if not added:
            yield Change(path, "install could not add to it")
        for topic in dict.fromkeys(each.topic for each in added if not file.has(each)):
            yield Change(path, f"what install added for {topic} is missing")
        for program in {_program_of(each) for each in added if file.has(each)} - {""}:
            if not os.access(program, os.X_OK):
                yield Change(path, f"it runs {program}, which is gone")


@contextmanager
def _working(home: Path, dry_run: bool) -> Iterator[Site]:
    try:
        yield (site := Site(home, dry_run))
        site.save()
    except OSError as error:
        raise disk.refusal(error, "Only some of the changes were made; repeating this is safe.", home) from None


def _targets(home: Path, hosts: Sequence[str], project: Path | None) -> list[Target]:
    for host in hosts:
        if host.lower() not in host_folders():
            raise BadInput(f"'{one_line(host, 40)}' is not a host. {did_you_mean(host, host_folders())}")
    return [Target(host, project, absolute_program(), home) for host in dict.fromkeys(map(str.lower, hosts))]


def _files(skill: str, target: Target) -> dict[str, str]:
    """With a command that works outside the virtual environment."""
    command = shlex.join(target.program)
    files = {
        name: text
        if name.startswith("references/")
        else re.sub(rf"(?m)(^ *|`){NAME}(?= )", lambda found: found[1] + command, text)
        for name, text in skill_files(skill).items()
    }
    if target.host == "claude" and skill == BUS_SKILL:  # the other hosts hold skills to a spec that lacks this key
        files["SKILL.md"] = files["SKILL.md"].replace("\n---\n", f"\n{_ARGUMENT_HINT}\n---\n", 1)
    return files


def _ask_claude(site: Site, target: Target, verb: str, *rest: str) -> list[str]:
    """Claude Code is always rewriting the file that holds its servers, so we ask it. Returns what is left to do."""
    command = ["claude", "mcp", verb, "--scope", "user", NAME, *rest]
    try:
        if not shutil.which("claude"):
            raise FileNotFoundError
        if not site.dry_run:
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        site.registered = [owner for owner in site.registered if owner != target.owner]
        return [f"Run: {shlex.join(command)}"]
    site.registered = [target.owner] if verb == "add" else []
    site.changes.append(Change(target.folder, f"run {shlex.join(command)}"))
    return []


def _reminders(site: Site, targets: Sequence[Target], hooks: bool) -> Iterator[str]:
    for target in targets:
        if target.host == "codex" and hooks and any(each.path == target.folder / "hooks.json" for each in site.changes):
            yield "In Codex, open /hooks and trust the new hooks. Until then it skips them."
    if targets[0].project:
        yield "These files hold this machine's paths, so think before you commit them."
    yield "Start a new agent session, and type /bulma-bus (in Codex, $bulma-bus)."


def _program_of(addition: Addition) -> str:
    value = addition.value if isinstance(addition.value, dict) else {}
    if addition.topic == MCP:
        return str(value.get("command", ""))
    return shlex.split(command)[0] if (command := value.get("hooks", [value])[0].get("command")) else ""
