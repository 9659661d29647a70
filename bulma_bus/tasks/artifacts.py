"""artifacts/: the commits and files that an agent has made, each pinned so that a later change shows."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents.identity import Actor
from bulma_bus.core import disk, git
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.records import Records, once
from bulma_bus.core.text import did_you_mean, one_line
from bulma_bus.core.transaction import Transaction, digest
from bulma_bus.tasks.files import TaskBoard

COMMIT = "commit"
KINDS = (COMMIT, "patch", "report", "log", "relay")
_KEYS = ("kind", "ref", "sha256", "worktree", "task", "agent", "created_at")


class Artifact(Frozen):
    """A commit or a file that an agent made, as it was when it was added."""

    id: str
    kind: str  # commit, patch, report, log or relay
    ref: str  # a full commit id, or a path in the worktree
    sha256: str | None  # None for a commit
    worktree: str
    task: str | None
    agent: str  # who added it
    created_at: str
    changed: bool | None = None  # since it was added; None unless `show` has looked
    missing: bool | None = None  # likewise
    already_done: bool = False

    @classmethod
    def of(cls, document: Document) -> Artifact:
        kind, ref, sha256, worktree, task, agent, created_at = map(document.get, _KEYS)
        return cls(document.path.stem, kind, ref, sha256 or None, worktree, task or None, agent, created_at)


def records(tx: Transaction) -> Records:
    return Records(tx, tx.location.project.bus / "artifacts", "art", "artifact")


def add(tx: Transaction, actor: Actor, pinned: dict[str, str], task: str | int | None, key: str | None) -> Artifact:
    fields = pinned | {"task": _task_id(tx, task)}
    whole = fields | {"agent": actor.name, "trust": actor.trust, "created_at": stamp(tx.now)}
    new, repeat = once(tx, f"artifact {actor.name}", key, fields, lambda: records(tx).create(whole, "").path.stem)
    return get(tx, new).replace(already_done=repeat)


def get(tx: Transaction, given: str) -> Artifact:
    return Artifact.of(records(tx).get(given))


def listed(tx: Transaction, task: str | int | None) -> tuple[Artifact, ...]:
    wanted = _task_id(tx, task)
    return tuple(each for each in map(Artifact.of, records(tx).documents()) if wanted in ("", each.task))


def pin(kind: str, ref: str, worktree: str, start: str) -> dict[str, str]:
    """The fields that identify `ref` now. Runs git, or reads the file, so never call it in a transaction."""
    if kind not in KINDS:
        raise BadInput(f"'{one_line(kind, 40)}' is not a kind of artifact. {did_you_mean(kind, KINDS)}")
    if kind == COMMIT:
        if not (sha := git.commit_id(Path(worktree), ref)):
            raise BadInput(f"'{one_line(ref, 60)}' is no commit in {worktree}. Commit first, then give its id or HEAD.")
        return {"kind": kind, "ref": sha, "sha256": "", "worktree": worktree}
    relative = _inside(worktree, Path(start if Path(start).is_relative_to(worktree) else worktree, ref))
    return {"kind": kind, "ref": relative.as_posix(), "sha256": _checksum(worktree, relative), "worktree": worktree}


def compare(artifact: Artifact) -> Artifact:
    try:
        now = pin(artifact.kind, artifact.ref, artifact.worktree, artifact.worktree)
    except git.NoAnswer:
        raise
    except BusError:
        return artifact.replace(changed=True, missing=True)
    return artifact.replace(changed=now["sha256"] != (artifact.sha256 or ""), missing=False)


def _task_id(tx: Transaction, given: str | int | None) -> str:
    return TaskBoard(tx).get(str(given)).id if given else ""


def _inside(worktree: str, path: Path) -> Path:
    """Links are allowed on the way to the worktree, but not within it."""
    path = Path(os.path.abspath(path))
    top = next((parent for parent in reversed(path.parents) if os.path.realpath(parent) == worktree), None)
    if top is None:
        raise BadInput(f"{path} is outside your worktree, {worktree}. Copy it in first.")
    relative = path.relative_to(top)
    if ".git" in map(str.lower, relative.parts):
        raise BadInput(f"{path} is inside .git. Add a commit or a patch instead.")
    if os.path.realpath(path) != str(Path(worktree, relative)):
        raise BadInput(f"{path} is reached through a symlink. Give the real file.")
    return relative


def _checksum(worktree: str, relative: Path) -> str:
    path = Path(worktree, relative)
    try:
        data = disk.read(path)
    except BusError as error:
        cause, limit = getattr(error, "cause", error), disk.MAX_FILE_BYTES >> 20
        raise BadInput(f"{path}: {cause}. An artifact is a regular file of up to {limit} MiB.") from None
    if data is None:
        raise BadInput(f"There is no file {path}. Check the path.")
    return digest(data)
