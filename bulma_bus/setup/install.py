"""install and uninstall, and the check of what is installed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from bulma_bus.core import disk
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, DamagedFile, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.program import (
    HOOK_SCRIPT,
    NAME,
    absolute_program,
    hook_script,
    how_to_add_mcp,
    is_in_a_cache,
    shortest_program,
)
from bulma_bus.core.text import decode, did_you_mean, encode, one_line
from bulma_bus.hosts.host import (
    HOOKS,
    MCP,
    MCP_PERMISSIONS,
    PERMISSIONS,
    SANDBOX,
    Addition,
    Allowed,
    Host,
    Program,
    Setup,
)
from bulma_bus.hosts.known import HOSTS, skill_folders
from bulma_bus.setup import host_files, host_settings, skills
from bulma_bus.setup.host_files import Change, Site
from bulma_bus.setup.host_settings import read_settings
from bulma_bus.setup.skills import skill_files
from bulma_bus.verbs import Command

TOPICS = {
    HOOKS: "hooks",
    SANDBOX: "sandbox setting",
    MCP: "MCP server",
    PERMISSIONS: "allow rules",
    MCP_PERMISSIONS: "allow rules",
}
_NOTES = {
    HOOKS: "The hooks brief a new session, announce mail, renew its claims, and keep a subagent from acting as its "
    "parent. Beside a session that has a name, one waits in the background to wake it when mail comes.",
    PERMISSIONS: "{host} now runs the bus's own commands, and reads its files and skills, without asking. "
    "Whatever runs a program, writes outside the bus's folder, installs or prunes still asks.",
}
_QUESTION = (
    "When one host takes over from another, resume can show it your requests, and the other's commands and their "
    "output. Any secret in those would reach a second vendor's model. Otherwise it shows only which files were edited "
    "and which programs failed.\nMay each host be shown the others' transcripts in full?"
)


class Installed(Frozen):
    """What install or uninstall did, or in a dry run would do."""

    hosts: tuple[str, ...]
    dry_run: bool
    changes: tuple[Change, ...]
    left_alone: tuple[Change, ...]  # what is the user's own, or was edited, each with the reason
    to_do: tuple[str, ...]  # for the person
    missing: tuple[str, ...]  # what does not work yet, and why
    notes: tuple[str, ...]  # what the new hooks and allow rules do
    failed: bool  # whether anything is missing


def setup_for(home: Path, project: Path | None, topics: Collection[str], commands: Sequence[Command]) -> Setup:
    """The allow rules are made from `commands`."""
    bus = absolute_program()
    absolute, portable = Program(bus, (*bus, "hook")), Program((NAME,), (NAME, "hook"))
    paths = [bus, shortest_program()]
    if script := hook_script(bus):
        absolute = absolute.replace(hook=(script,))
        if os.path.dirname(script) == os.path.dirname(bus[0]):  # so a PATH that has the one has the other
            portable = portable.replace(hook=(HOOK_SCRIPT,))
        paths.append((os.path.join(os.path.dirname(script), NAME),))  # as a hook's briefing prints it
    # `python -m` would run a package of this name in the agent's own folder, and in a rule a star matches anything.
    spellings = [shlex.join(words) for words in dict.fromkeys(paths) if len(words) == 1 and "*" not in words[0]]
    allowed = _allowed(commands)
    return Setup(home, project, frozenset(topics), absolute, portable, allowed, tuple(spellings), _readable_folders())


def _allowed(commands: Sequence[Command]) -> Allowed:
    allowed = [command for command in commands if command.access.permission == "allowed"]
    exact = [command.name for command in commands if command.access.permission == "without arguments"]
    return Allowed(
        commands=tuple(command.name for command in allowed),
        exact_commands=(*exact, "--help", "--version"),
        tools=tuple(command.tool_name for command in allowed),
    )


def _readable_folders() -> tuple[Path, ...]:
    """The skills folders, and those that linked skills lie in, as the pack's do."""
    links = [each for folder in skill_folders() for each in folder.glob("bulma-*") if each.is_symlink()]
    return tuple(dict.fromkeys([*skill_folders(), *(Path(os.path.realpath(each)).parent for each in sorted(links))]))


# Installing


def install(
    setup: Setup,
    names: Sequence[str],
    *,
    graphs: bool,
    beside_pack: bool,
    dry_run: bool,
    ask: Callable[[str], bool] | None,
) -> Installed:
    """`ask` puts a question to the person, if there is one."""
    hosts = _named(names) or _found(setup.project)
    _check_program(setup)
    site = Site(setup.home, dry_run)
    _make_home(site)
    if ask and not dry_run and len({*hosts, *(host for host, _ in _installations(site))}) > 1:
        _ask_about_transcripts(site, ask)
    _put_skills(site, hosts, setup, skills.names() if graphs else [NAME], beside_pack)
    to_do, notes = [], []
    for host in hosts:
        new = {each.topic for each in _put_settings(site, host, setup)}
        notes += [text.format(host=host.title) for topic, text in _NOTES.items() if topic in new]
        if MCP in setup.topics:
            _set_server(site, host, setup, wanted=True)
        site.missing += host.missing(setup, read_settings)
        to_do += host.reminders(setup, [each.path for each in site.changes])
    site.save()
    if setup.project and shortest_program() != (NAME,):
        site.missing.append(
            f"The project's files call {NAME} by name, so that they suit everyone, but your PATH does not lead to "
            f"this copy. Add {os.path.dirname(setup.program.bus[0])} to it."
        )
    if MCP in setup.topics and not find_spec("mcp"):
        site.missing.append(how_to_add_mcp())
    if site.changes:
        to_do += [f"Start a new {host.title} session, and {host.first_prompt}." for host in hosts]
    return _result(site, hosts, to_do, notes)


def _found(project: Path | None) -> list[Host]:
    hosts = [host for host in HOSTS.values() if os.path.isdir(host.folder()) or os.path.isdir(host.folder(project))]
    if not hosts:
        folders = ", ".join(str(host.folder()) for host in HOSTS.values())
        raise BadInput(f"Found none of {folders}. Name a host: {', '.join(HOSTS)}.")
    return hosts


def _check_program(setup: Setup) -> None:
    path = setup.program.bus[0]
    if is_in_a_cache(path):
        raise Refused(
            f"This copy of {NAME} is in a cache ({path}), and the hooks would break when that is pruned. "
            f"Install the package with `uv tool install` or `pipx install`, then run {NAME} install."
        )
    if Path(os.path.realpath(os.path.dirname(path))).is_relative_to(os.path.realpath(setup.home)):
        raise Refused(
            f"This copy of {NAME} is inside {setup.home}, where sandboxed agents could change what the hooks run. "
            "Install the package somewhere else, or set BULMA_HOME to another folder."
        )


def _make_home(site: Site) -> None:
    if site.home.is_dir():
        return
    if not site.dry_run:
        try:
            disk.make_folder(site.home)
        except OSError as error:
            raise disk.refusal(error, "Nothing was changed.", site.home) from None
    site.changes.append(Change(site.home, "create the home"))


def _ask_about_transcripts(site: Site, ask: Callable[[str], bool]) -> None:
    """Either answer is written down, so that it is asked for only once."""
    path = site.home / "config.yaml"
    try:
        data = disk.read(path, follow=True) or b""
        if "resume_transcripts" in Document.parse_keys(path, data):
            return
    except DamagedFile:  # doctor names it
        return
    line = f"resume_transcripts: {'all' if ask(_QUESTION) else 'true'}"
    with site.attempt(path, "Your answer is not saved"):
        site.put(path, encode(f"{textwrap.dedent(decode(path, data)).rstrip()}\n{line}\n".lstrip()))
        site.changes.append(Change(path, f"add {line}"))


def _put_skills(site: Site, hosts: Sequence[Host], setup: Setup, names: Sequence[str], beside_pack: bool) -> None:
    for top in dict.fromkeys(host.skills_folder(setup.project) for host in hosts):
        sharing = [host for host in hosts if host.skills_folder(setup.project) == top]
        titles = ", ".join(host.title for host in sharing)
        for name in names:
            folder = top / name
            with site.attempt(folder, f"The skill {name} is not installed for {titles}"):
                skills.put(site, folder, _skill(name, sharing[0], setup), beside_pack)
                if skills.manifest_of(folder) is not None:
                    site.skills[str(folder)] = sorted({*site.skills.get(str(folder), ()), *_owners(sharing, setup)})


def _skill(name: str, host: Host, setup: Setup) -> dict[str, str]:
    """Its files, with a command that works outside the virtual environment."""
    command = shlex.join(setup.shared_program.bus)
    files = skill_files(name)
    for path, text in files.items():
        if not path.startswith("references/"):
            files[path] = re.sub(rf"(?m)(^ *|`){NAME}(?= )", lambda found: found[1] + command, text)
    if name == NAME and host.skill_header:
        files["SKILL.md"] = files["SKILL.md"].replace("\n---\n", f"\n{host.skill_header}\n---\n", 1)
    return files


def _put_settings(site: Site, host: Host, setup: Setup) -> list[Addition]:
    """Returns what is new."""
    added = []
    for path, additions in host.settings(setup, read_settings).items():
        wanted = [each for each in additions if each.topic in setup.topics]
        lacking = ", ".join(dict.fromkeys(TOPICS[each.topic] for each in wanted))
        otherwise = f"{host.title} lacks the {lacking}" if wanted else f"{host.title} has outdated settings"
        with site.attempt(path, otherwise):
            if setup.project and path in host.personal_files(setup.project):
                host_files.exclude(site, setup.project, path)
            added += host_settings.add_to(site, path, wanted, setup.topics)
    return added


def _set_server(site: Site, host: Host, setup: Setup, *, wanted: bool) -> None:
    commands = host.mcp_commands(setup)
    if not commands or host.has_server(read_settings) == wanted:
        return
    command = commands[0 if wanted else 1]
    try:
        if not shutil.which(command[0]):
            raise FileNotFoundError
        if not site.dry_run:
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        site.missing.append(f"{host.title}'s MCP servers could not be changed. Run: {shlex.join(command)}")
    else:
        site.changes.append(Change(host.folder(), f"run {shlex.join(command)}"))


# Uninstalling, and checking what is installed


def uninstall(setup: Setup, names: Sequence[str], *, dry_run: bool) -> Installed:
    hosts, project, site = _named(names or list(HOSTS)), setup.project, Site(setup.home, dry_run)
    for host in hosts:
        for path, known in host.settings(setup, read_settings).items():
            with site.attempt(path, f"{host.title} still has the bus's settings"):
                host_settings.take_from(site, path, known)
                if project:
                    host_files.stop_excluding(site, project, path)
        _set_server(site, host, setup, wanted=False)
    for folder in dict.fromkeys(host.skills_folder(project) / name for host in hosts for name in skills.names()):
        # Several hosts read the same folder.
        if others := [owner for owner in site.skills.pop(str(folder), ()) if owner not in _owners(hosts, setup)]:
            site.skills[str(folder)] = others
            continue
        with site.attempt(folder, f"The skill {folder.name} is still there"):
            skills.remove(site, folder)
    site.remove_empty_folders()
    site.save()
    left = dict.fromkeys(shlex.quote(str(each)) for _, each in _installations(site) if each and each != project)
    to_do = [f"It is still installed in a project. Run: {NAME} uninstall --project -C {each}" for each in left]
    return _result(site, hosts, to_do, [])


def faults(home: Path) -> Iterator[Change]:
    """What install did, and no longer holds."""
    site = Site(home, dry_run=True)
    for folder in map(Path, site.skills):
        if folder.parents[2].is_dir():  # unless its project is gone
            yield from skills.faults(folder)
    wanted: dict[Path, list[Addition]] = {}
    for host, project in _installations(site):
        wanted |= host.settings(setup_for(home, project, (), ()), read_settings)
    for path in map(Path, site.settings):
        if path.parent.parent.is_dir():
            yield from (Change(path, cause) for cause in host_settings.faults(site, path, wanted.get(path, [])))


def _owners(hosts: Sequence[Host], setup: Setup) -> set[str]:
    """Whom the record says that something was installed for."""
    return {f"{host.name} {setup.project or ''}".strip() for host in hosts}


def _installations(site: Site) -> list[tuple[Host, Path | None]]:
    """Each host on the record, with its project if it has one. A project that is gone is left out."""
    owners = dict.fromkeys(owner.partition(" ") for owners in site.skills.values() for owner in owners)
    found = [(HOSTS[name], Path(project) if project else None) for name, _, project in owners if name in HOSTS]
    return [(host, project) for host, project in found if not project or os.path.isdir(project)]


def _named(names: Sequence[str]) -> list[Host]:
    for name in names:
        if name.lower() not in HOSTS:
            raise BadInput(f"'{one_line(name, 40)}' is not a host. {did_you_mean(name, HOSTS)}")
    return [HOSTS[name] for name in dict.fromkeys(map(str.lower, names))]


def _result(site: Site, hosts: Sequence[Host], to_do: Sequence[str], notes: Sequence[str]) -> Installed:
    return Installed(
        hosts=tuple(host.name for host in hosts),
        dry_run=site.dry_run,
        changes=tuple(site.changes),
        left_alone=tuple(site.left_alone),
        to_do=tuple(to_do),
        missing=tuple(site.missing),
        notes=tuple(dict.fromkeys(notes)),
        failed=bool(site.missing),
    )
