"""Copying the skill into the hosts' folders."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.bundle import BUS_SKILL, skill_files
from bulma_bus.hosts.program import NAME, absolute_program
from bulma_bus.hosts.skills import host_folders, skill_folders
from bulma_bus.store import disk
from bulma_bus.text import did_you_mean

# Lists the files that install wrote. A skill folder without it is someone else's.
MANIFEST = ".installed-by-bulma-bus"


class Installed(Frozen):
    hosts: tuple[str, ...]
    command: str
    changed: tuple[Path, ...]
    unchanged: tuple[Path, ...]
    left_alone: tuple[Path, ...]


def install(hosts: Sequence[str] = ()) -> Installed:
    """Install for the named hosts, or else for those that are in use here."""
    known = host_folders()
    for host in hosts:
        if host.lower() not in known:
            raise BadInput(f"'{host}' is not a host. {did_you_mean(host, known)}")
    chosen = [host.lower() for host in hosts] or [host for host, folder in known.items() if folder.is_dir()]
    if not chosen:
        raise BadInput(f"Found none of {', '.join(map(str, known.values()))}. Name a host: {', '.join(known)}.")
    command = shlex.join(absolute_program())
    files = skill_files(BUS_SKILL)
    files["SKILL.md"] = re.sub(rf"(?m)(^|`){NAME}(?= )", lambda found: found[1] + command, files["SKILL.md"])
    files = {MANIFEST: "".join(f"{name}\n" for name in files), **files}
    changed, unchanged, left_alone = [], [], []
    for folder in dict.fromkeys(skill_folders()[host] / BUS_SKILL for host in chosen):
        try:
            if os.path.lexists(folder) and not (folder / MANIFEST).is_file() and any(folder.iterdir()):
                left_alone.append(folder)
            elif [name for name, text in files.items() if _put(folder / name, text.encode())]:
                changed.append(folder)
            else:
                unchanged.append(folder)
        except OSError as error:
            raise disk.refusal(error, "The installation is incomplete.", folder) from None
    return Installed(tuple(chosen), command, tuple(changed), tuple(unchanged), tuple(left_alone))


def _put(path: Path, data: bytes) -> bool:
    if path.is_file() and path.read_bytes() == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{disk.unique()}")
    draft.write_bytes(data)
    draft.replace(path)
    return True
