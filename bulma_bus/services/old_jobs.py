"""Finished jobs, for `prune --jobs`."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

from bulma_bus.handoff.handoff import HandOff
from bulma_bus.handoff.job_table import ALIASES, COLUMNS, Job
from bulma_bus.store.formats.document import Document
from bulma_bus.store.formats.table import Table, table_line
from bulma_bus.store.names import is_name


def unfinished(handoff: HandOff) -> set[str]:
    found = {job for job in handoff.job_ids() if not handoff.jobs.is_finished(job)}
    return found | {handoff.slot.holder, *handoff.slot.waiting, *(frame.job for frame in handoff.frames)} - {""}


def finished(handoff: HandOff) -> list[str]:
    """A job stays while its worktree does, which its row leads to, and while ENVELOPE.md needs its payload."""
    rows = {row.id: row for row in (*handoff.jobs.archived(), *handoff.jobs.all())}
    kept = unfinished(handoff)
    if (latest := handoff.envelopes.latest()) and latest.get("payload_path"):
        kept.add(latest.job)
    return [job for job, row in rows.items() if is_name(job) and job not in kept and not os.path.isdir(row.worktree)]


def files_of(folder: Path) -> list[Path]:
    if folder.is_symlink():
        return []
    return sorted(Path(top, name) for top, _, names in os.walk(folder) for name in names)


def archive_rows(handoff: HandOff, jobs: Collection[str]) -> None:
    """Their rows go to JOBS.archive.md, so that their ids are not given out again."""
    tx, path = handoff.tx, handoff.jobs.path
    if not any(map(handoff.jobs.get, jobs)):
        return
    document = Document.parse(path, handoff.jobs.normalised())
    table = Table(path, document.body, COLUMNS, aliases=ALIASES)
    header = table_line([*COLUMNS, "other"]) + "\n" + "|---" * (len(COLUMNS) + 1) + "|"
    for row in [row for row in table.rows if row["id"] in jobs]:
        other = "; ".join(f"{column}={cell}" for column, cell in Job.of(row).other.items() if cell)
        tx.append(handoff.jobs.archive, table_line([*(row[column] for column in COLUMNS), other]), header=header)
        table.rows.remove(row)
    document.body = table.render()
    tx.write(path, document.to_bytes(), urgent=True)
