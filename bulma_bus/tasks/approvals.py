"""approvals/: a person's consent to one dangerous step of one task, as a code that can be used once."""

from __future__ import annotations

import os

from bulma_bus.agents.identity import Actor, require_person
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import Document
from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.masking import APPROVAL_PREFIX
from bulma_bus.core.records import Records
from bulma_bus.core.text import did_you_mean, one_line, quoted
from bulma_bus.core.transaction import Transaction, digest
from bulma_bus.tasks import claims
from bulma_bus.tasks.files import FINISHED, TaskBoard, TaskFile

OPERATIONS = ("delete", "deploy", "production", "spend", "force-push", "public-contract", "scope")
VALID_SECONDS = 15 * 60
_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # nothing that can be misread


class Approval(Frozen):
    """A person's consent to one operation of one task."""

    id: str
    operation: str
    task: str
    expires_at: str
    code: str | None  # only when it is granted
    used_by: str | None  # the agent that spent the code


def records(tx: Transaction) -> Records:
    return Records(tx, tx.location.project.bus / "approvals", "approval")


def grant(tx: Transaction, actor: Actor, given: str, operation: str) -> Approval:
    require_person(actor, "grant an approval")
    task = TaskBoard(tx).get(given)
    if task.status in FINISHED:
        raise Refused(f"{task.id} is {task.status}, so there is nothing left to approve.")
    letters = "".join(_ALPHABET[byte % 32] for byte in os.urandom(15))
    code = "-".join((APPROVAL_PREFIX, letters[:5], letters[5:10], letters[10:]))
    fields = {"operation": operation, "task": task.id, "hash": _hash(code), "granted_at": stamp(tx.now)}
    approval = records(tx).create(fields, "")
    return Approval(approval.path.stem, operation, task.id, stamp(tx.now + VALID_SECONDS), code, None)


def use(board: TaskBoard, actor: Actor, task: TaskFile, code: str, operation: str) -> Approval:
    claims.renew(board, actor, task, None)
    tx, cure = board.tx, "Ask the user for a new one, and block the task if there is none."
    found = next((each for each in records(tx).documents() if each.get("hash") == _hash(code)), None)
    if found is None or is_used(found):
        raise Refused(f"This code was never granted, or has been used. {cure}")
    if (found.get("task"), found.get("operation")) != (task.id, operation):
        granted = f"{quoted(found.get('operation'), 40)} in {quoted(found.get('task'), 40)}"
        raise Refused(f"This code is for {granted}, not for {operation} in {task.id}. {cure}")
    granted_at = parse_time(found.get("granted_at")) or 0
    if granted_at - tx.now > VALID_SECONDS:
        raise Refused(f"This code is dated {stamp(granted_at)}, so a clock is or was wrong. {cure}")
    if tx.now - granted_at > VALID_SECONDS:
        raise Refused(f"This code has expired. {cure}")
    found.update({"used_at": stamp(tx.now), "used_by": actor.name})
    records(tx).file(found, finished=True)
    return Approval(found.path.stem, operation, task.id, stamp(granted_at + VALID_SECONDS), None, actor.name)


def is_used(approval: Document) -> bool:
    return bool(approval.get("used_at"))


def check_operation(given: str) -> str:
    if (operation := given.lower().replace("_", "-")) not in OPERATIONS:
        raise BadInput(f"'{one_line(given, 40)}' is not an operation. {did_you_mean(operation, OPERATIONS)}")
    return operation


def _hash(code: str) -> str:
    return digest(code.strip().upper().encode(errors="replace"))
