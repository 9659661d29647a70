"""A host as `run` starts it: its command with the sandbox on, and what its own record says of a launch.

A launch needs no token of its own. Its sessions are those of its checkout that were given a prompt with LAUNCH_MARK
since it began, as a checkout has one launch at a time.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from bulma_bus.core.masking import masked
from bulma_bus.core.program import LAUNCH_MARK
from bulma_bus.core.repository import Layout
from bulma_bus.core.text import one_line
from bulma_bus.hosts.host import Host
from bulma_bus.hosts.json_lines import mappings, parsed
from bulma_bus.hosts.known import HOSTS, skill_folders
from bulma_bus.hosts.transcripts import FILE_TIME_SLACK, Headless, Reader, Record, time_of

_TEXT_CHARACTERS = 500
_OPENING_LINES = 200  # of a transcript, before its first prompt
_PROBE = ("--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "true")
_PROBE_SECONDS = 20


def named(command: Sequence[str]) -> Host | None:
    return HOSTS.get(os.path.basename(command[0])) if command else None


def is_bare(command: Sequence[str]) -> bool:
    return len(command) == 1 and named(command) is not None


def sandboxed(command: Sequence[str], folder: Path, home: Path, common: Path | None = None) -> list[str]:
    """The full command for a bare name, and any other as it stands. Ask anew for each launch.

    `common` is the repository's shared git folder. It is needed only for a worktree that is yet to be made.
    """
    host = named(command)
    if not (host and is_bare(command)):
        return list(command)
    checkout = Layout.of(str(folder))
    if not folder.exists():
        shared = os.path.realpath(common) if common else None
        checkout = Layout(str(folder), shared and os.path.join(shared, "worktrees", folder.name), shared)
    return [*command, *host.sandbox_arguments(checkout, Path(os.path.realpath(home)), skill_folders())]


def lacks(command: Sequence[str]) -> str:
    """Why a bare name cannot be run safely here, with the cure. Empty if it can, and for any other command."""
    host = named(command)
    if not (host and is_bare(command)):
        return ""
    if not host.headless():
        example = f", such as `{host.unattended}`, which lets it run anything" if host.unattended else ""
        return f"No way is known to run {host.title} in a sandbox. Give its whole command{example}."
    if sys.platform != "linux":
        return ""
    if missing := [package for program, package in host.linux_packages.items() if not shutil.which(program)]:
        return (
            f"The sandbox of {host.title} needs {' and '.join(missing)}. "
            f"Install that, as with: sudo apt install {' '.join(missing)}"
        )
    if complaint := _why_no_namespaces():
        return (
            f"The sandbox of {host.title} needs user namespaces, which do not work here ({complaint}). Allow them "
            "for bwrap, which on Ubuntu takes an AppArmor profile. In a container that is a sandbox itself, give the "
            "host's whole command instead."
        )
    return ""


def _why_no_namespaces() -> str:
    try:
        done = subprocess.run(["bwrap", *_PROBE], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return one_line(str(error), 200)
    return (one_line(done.stderr.decode(errors="replace"), 200) or "bwrap failed") if done.returncode else ""


def can_measure(command: Sequence[str]) -> bool:
    """Whether its tokens will be known. Those of a script that starts a host may turn out to be known as well."""
    host = named(command)
    headless = host and host.headless()
    return bool(headless and (headless.keeps_transcript(command) or headless.prints_json(command)))


def record_of(command: Sequence[str], folder: Path, began: float, output: Path) -> Record:
    """Of a launch that has ended in whatever way. `began` is the time of its start, and `output` its log."""
    host, checkout = named(command), os.path.realpath(folder)
    began = int(began * 1000) / 1000  # as the hosts write their times
    found: list[tuple[float, Record]] = []
    for each in [host] if host else HOSTS.values():
        if headless := each.headless():
            sessions = sorted(_sessions(each, headless, checkout, began), key=itemgetter(0))
            printed = _printed(headless, command if host else None, output, began)
            found += ((at, record.replace(host=each.name)) for at, record in _with_output(sessions, printed, began))
    if not found:
        return Record(host=host.name if host else "")
    records = [record for _, record in sorted(found, key=itemgetter(0))]
    tokens = [each.tokens for each in records if each.tokens is not None]
    costs = [each.cost for each in records if each.cost is not None]
    last = records[-1]  # a script may have gone on with another session after a failure
    return last.replace(
        error=_shown(last.error),
        last_words=_shown(last.last_words),
        tokens=sum(tokens) if tokens else None,
        cost=sum(costs) if costs else None,
    )


def was_launched(host: Host, transcript: Path) -> bool:
    """Whether `run` began this session."""
    if not (headless := host.headless()):
        return False
    opening = islice(Reader().records(transcript, b""), _OPENING_LINES)
    return LAUNCH_MARK in next(filter(None, map(headless.prompt_in, opening)), "")


def _sessions(host: Host, headless: Headless, checkout: str, began: float) -> Iterator[tuple[float, Record]]:
    """Each with the time of its prompt."""
    folder, sessions, since = host.folder(), host.sessions(), began - FILE_TIME_SLACK
    for path in headless.candidates(folder, checkout) if os.path.isdir(folder) else ():
        with suppress(OSError, ValueError):
            if sessions and path.stat().st_mtime >= since and _worked_in(checkout, sessions.folders(str(path))):
                lines = Reader().records(path, LAUNCH_MARK.encode())
                at = max((time_of(line) for line in lines if LAUNCH_MARK in headless.prompt_in(line)), default=0)
                if at >= began:
                    yield at, headless.from_transcript(folder, path, began)


def _worked_in(checkout: str, folders: Iterable[str]) -> bool:
    """The checkout may be gone by now. A worktree inside it is another checkout."""
    return any(os.path.isabs(each) and checkout in (os.path.realpath(each), Layout.of(each).top) for each in folders)


def _printed(headless: Headless, command: Sequence[str] | None, output: Path, began: float) -> Record | None:
    """What the host's JSON output says, in which an agent's words and a tool's output are only strings.

    In any other output a line of JSON is a quotation. `command` is None for a script, whose flags cannot be seen:
    there the first line of JSON must be one that the host begins with, and bear a time within this launch.
    """
    if command is not None and not headless.prints_json(command):
        return None
    with suppress(OSError), output.open("rb") as file:
        lines = _objects(file)
        first = next(lines, None)
        if first and (command is not None or (headless.start_of(first) or 0) >= began):
            return headless.from_output(chain([first], lines), began)
    return None


def _objects(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """A host may print all its messages as one list."""
    for line in lines:
        if line.startswith(b"[{"):
            yield from mappings(parsed(b'{"all":%s}' % line).get("all"))
        elif line.startswith(b"{") and (found := parsed(line)):
            yield found


def _with_output(
    sessions: list[tuple[float, Record]], printed: Record | None, began: float
) -> list[tuple[float, Record]]:
    """The output adds what a transcript lacks, such as that the host was still trying to connect."""
    if not printed or len(sessions) > 1:
        return sessions
    if not sessions:
        return [(began, printed)]
    [(at, last)] = sessions
    ending = last if last.error else printed
    cost = printed.cost if last.cost is None else last.cost
    return [(at, ending.replace(tokens=last.tokens, cost=cost, last_words=last.last_words))]


def _shown(text: str) -> str:
    return one_line(masked(text.encode(errors="replace").decode()), _TEXT_CHARACTERS)
