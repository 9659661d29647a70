"""install and uninstall, and the check of what is installed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import textwrap
from collections.abc import Callable, Iterator, Sequence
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
from bulma_bus.setup import host_files
from bulma_bus.setup.host_files import (
    BUS_SKILL,
    Change,
    Site,
    Unusable,
    exclude,
    is_current,
    is_someone_elses,
    manifest_of,
    put_skill,
    remove_skill,
    skill_files,
    skill_names,
    stop_excluding,
)
from bulma_bus.setup.host_settings import SettingsFile, Unreadable, add_to, read_settings, recorded, take_from

_TOPICS = {
    HOOKS: "hooks",
    SANDBOX: "sandbox setting",
    MCP: "MCP server",
    PERMISSIONS: "allow rules",
    MCP_PERMISSIONS: "allow rules",
}
_WHAT_HOOKS_DO = (
    "The hooks brief a new session, announce mail, renew its claims, and keep a subagent from acting as its parent. "
    "Beside a session that has a name, one waits in the background to wake it when mail comes."
)
_WHAT_RULES_ALLOW = (
    "{host} now runs the bus's own commands, and reads its files and skills, without asking. "
    "Whatever runs a program, writes outside the bus's folder, installs or prunes still asks."
)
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
    missing: tuple[str, ...] = ()  # what does not work yet, and why
    notes: tuple[str, ...] = ()  # what the new hooks and allow rules do
    failed: bool = False  # whether anything is missing


def install(
    home: Path,
    names: Sequence[str],
    project: Path | None,
    allowed: Allowed | None,
    *,
    mcp: bool,
    hooks: bool,
    graphs: bool,
    dry_run: bool,
    beside_pack: bool = False,
    ask: Callable[[str], bool] | None = None,
) -> Installed:
    """With `allowed` as None, no allow rules are added. `ask` puts a question to the person, if there is one."""
    hosts = _named(names) or _found(project)
    chosen = {SANDBOX: True, HOOKS: hooks, MCP: mcp, PERMISSIONS: allowed, MCP_PERMISSIONS: mcp and allowed}
    setup = setup_for(home, project, frozenset(topic for topic in chosen if chosen[topic]), allowed or Allowed())
    _check_program(setup)
    site = Site(home, dry_run)
    _make_home(site)
    if ask and not dry_run and len({*hosts, *(host for host, _ in installations(site))}) > 1:
        _ask_about_transcripts(site, ask)
    _put_skills(site, hosts, setup, skill_names() if graphs else [BUS_SKILL], beside_pack)
    to_do, explanations = [], []
    for host in hosts:
        explanations += _explanations(host, _put_settings(site, host, setup))
        if mcp:
            _set_server(site, host, setup, wanted=True)
        site.missing += host.missing(setup, read_settings)
        to_do += host.reminders(setup, [each.path for each in site.changes])
    site.save()
    site.missing += _missing_from_path(setup)
    if mcp and not find_spec("mcp"):
        site.missing.append(how_to_add_mcp())
    if site.changes:
        to_do += [f"Start a new {host.title} session, and {host.first_prompt}." for host in hosts]
    return _result(site, hosts, to_do, list(dict.fromkeys(explanations)))


def uninstall(home: Path, names: Sequence[str], project: Path | None, allowed: Allowed, *, dry_run: bool) -> Installed:
    hosts = _named(names or list(HOSTS))
    setup = setup_for(home, project, frozenset(_TOPICS), allowed)
    site = Site(home, dry_run)
    for host in hosts:
        for path, known in host.settings(setup, read_settings).items():
            with site.attempt(path, f"{host.title} still has the bus's settings"):
                take_from(site, path, known)
                if project:
                    stop_excluding(site, project, path)
        _set_server(site, host, setup, wanted=False)
    _remove_skills(site, hosts, setup)
    site.remove_empty_folders()
    site.save()
    return _result(site, hosts, _other_projects(site, project), [])


def installations(site: Site) -> list[tuple[Host, Path | None]]:
    """Each host on the record, with its project if it has one. A project that is gone is left out."""
    owners = dict.fromkeys(owner.partition(" ") for owners in site.skills.values() for owner in owners)
    found = [(HOSTS[name], Path(project) if project else None) for name, _, project in owners if name in HOSTS]
    return [(host, project) for host, project in found if not project or os.path.isdir(project)]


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


def _explanations(host: Host, added: Sequence[Addition]) -> list[str]:
    texts = {HOOKS: _WHAT_HOOKS_DO, PERMISSIONS: _WHAT_RULES_ALLOW.format(host=host.title)}
    return [text for topic, text in texts.items() if any(each.topic == topic for each in added)]


def _missing_from_path(setup: Setup) -> list[str]:
    if not setup.project or shortest_program() == (NAME,):
        return []
    return [
        f"The project's files call {NAME} by name, so that they suit everyone, but your PATH does not lead to "
        f"this copy. Add {os.path.dirname(setup.program.bus[0])} to it."
    ]


def _remove_skills(site: Site, hosts: Sequence[Host], setup: Setup) -> None:
    owners = {_owner(host, setup) for host in hosts}
    for folder in dict.fromkeys(host.skills_folder(setup.project) / name for host in hosts for name in skill_names()):
        # Several hosts read the same folder.
        if others := [owner for owner in site.skills.pop(str(folder), ()) if owner not in owners]:
            site.skills[str(folder)] = others
            continue
        with site.attempt(folder, f"The skill {folder.name} is still there"):
            remove_skill(site, folder)
            host_files.give_back(site, folder)


def _other_projects(site: Site, project: Path | None) -> list[str]:
    others = dict.fromkeys(each for _, each in installations(site) if each and each != project)
    command = f"{NAME} uninstall --project -C"
    return [f"It is still installed in a project. Run: {command} {shlex.quote(str(each))}" for each in others]


def _named(names: Sequence[str]) -> list[Host]:
    for name in names:
        if name.lower() not in HOSTS:
            raise BadInput(f"'{one_line(name, 40)}' is not a host. {did_you_mean(name, HOSTS)}")
    return [HOSTS[name] for name in dict.fromkeys(map(str.lower, names))]


def _found(project: Path | None) -> list[Host]:
    hosts = [host for host in HOSTS.values() if os.path.isdir(host.folder()) or os.path.isdir(host.folder(project))]
    if not hosts:
        folders = ", ".join(str(host.folder()) for host in HOSTS.values())
        raise BadInput(f"Found none of {folders}. Name a host: {', '.join(HOSTS)}.")
    return hosts


def setup_for(home: Path, project: Path | None, topics: frozenset[str], allowed: Allowed) -> Setup:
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
    return Setup(home, project, topics, absolute, portable, allowed, tuple(spellings), _readable_skill_folders())


def _readable_skill_folders() -> tuple[Path, ...]:
    """With those that linked skills lie in, as the pack's do."""
    links = [each for folder in skill_folders() for each in folder.glob("bulma-*") if each.is_symlink()]
    return tuple(dict.fromkeys([*skill_folders(), *(Path(os.path.realpath(each)).parent for each in sorted(links))]))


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


def _put_skills(site: Site, hosts: Sequence[Host], setup: Setup, skills: Sequence[str], beside_pack: bool) -> None:
    readers: dict[Path, list[Host]] = {}
    for host in hosts:
        readers.setdefault(host.skills_folder(setup.project), []).append(host)
    for top, sharing in readers.items():
        titles = ", ".join(host.title for host in sharing)
        for name in skills:
            folder = top / name
            with site.attempt(folder, f"The skill {name} is not installed for {titles}"):
                if _has_room(site, folder, beside_pack):
                    put_skill(site, folder, _skill(name, sharing[0], setup))
                if manifest_of(folder) is not None:
                    owners = {*site.skills.get(str(folder), ()), *(_owner(host, setup) for host in sharing)}
                    site.skills[str(folder)] = sorted(owners)


def _has_room(site: Site, folder: Path, beside_pack: bool) -> bool:
    if not (is_someone_elses(folder) or host_files.is_shared(folder)):
        return True
    if folder.name != BUS_SKILL:
        site.left_alone.append(Change(folder, "it is another skill of that name, and is used in place of ours"))
        return False
    if not (host_files.is_shared(folder) or (beside_pack and (folder / host_files.SKILL).is_file())):
        raise Unusable(
            f"it is another skill of that name, so /{NAME} does not use this program. If it is the Bulma skill "
            "pack's, do not move it, as the pack reads its files: add --beside-pack"
        )
    host_files.make_room(site, folder)
    return not (site.dry_run and is_someone_elses(folder))


def _skill(name: str, host: Host, setup: Setup) -> dict[str, str]:
    """Its files, with a command that works outside the virtual environment."""
    command = shlex.join(setup.shared_program.bus)
    files = skill_files(name)
    for path, text in files.items():
        if not path.startswith("references/"):
            files[path] = re.sub(rf"(?m)(^ *|`){NAME}(?= )", lambda found: found[1] + command, text)
    if name == BUS_SKILL and host.skill_header:
        files["SKILL.md"] = files["SKILL.md"].replace("\n---\n", f"\n{host.skill_header}\n---\n", 1)
    return files


def _put_settings(site: Site, host: Host, setup: Setup) -> list[Addition]:
    """Returns what is new."""
    added = []
    for path, additions in host.settings(setup, read_settings).items():
        wanted = [each for each in additions if each.topic in setup.topics]
        lacking = ", ".join(dict.fromkeys(_TOPICS[each.topic] for each in wanted))
        otherwise = f"{host.title} lacks the {lacking}" if wanted else f"{host.title} has outdated settings"
        with site.attempt(path, otherwise):
            if setup.project and path in host.personal_files(setup.project):
                exclude(site, setup.project, path)
            added += add_to(site, path, wanted, setup.topics)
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


def _owner(host: Host, setup: Setup) -> str:
    """Whom the record says that something was installed for."""
    return f"{host.name} {setup.project or ''}".strip()


def _result(site: Site, hosts: Sequence[Host], to_do: Sequence[str], explanations: Sequence[str]) -> Installed:
    return Installed(
        hosts=tuple(host.name for host in hosts),
        dry_run=site.dry_run,
        changes=tuple(site.changes),
        left_alone=tuple(site.left_alone),
        to_do=tuple(to_do),
        missing=tuple(site.missing),
        notes=tuple(explanations),
        failed=bool(site.missing),
    )


def faults(home: Path) -> Iterator[Change]:
    """What install did, and no longer holds."""
    site = Site(home, dry_run=True)
    for folder in map(Path, site.skills):
        if folder.parents[2].is_dir():  # unless its project is gone
            missing = [name for name in manifest_of(folder) or ["SKILL.md"] if not (folder / name).is_file()]
            yield from (Change(folder / name, "this installed file is missing") for name in missing[:1])
            if not missing and not is_current(folder):
                yield Change(folder, "this skill is older than the program")
    wanted: dict[Path, list[Addition]] = {}
    for host, project in installations(site):
        wanted |= host.settings(setup_for(home, project, frozenset(), Allowed()), read_settings)
    for path in map(Path, site.settings):
        if path.parent.parent.is_dir():
            causes = _in_settings(site, path, wanted.get(path, []))
            yield from (Change(path, cause) for cause in dict.fromkeys(causes))


def _in_settings(site: Site, path: Path, wanted: list[Addition]) -> Iterator[str]:
    try:
        file = SettingsFile(path)
    except Unreadable as error:
        yield error.cause
        return
    added = recorded(site, path)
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
                where = "gone" if os.sep in program else "not on the PATH"
                yield f"it runs {program}, which is {where}"
