"""`status`, with what needs a person taken from the inbox, so that the two always agree."""

from __future__ import annotations

from bulma_bus.services import everywhere, user_inbox
from bulma_bus.services.transitions import viewing
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.views.attention import may_need_person
from bulma_bus.views.status import Status, problems_of, status_fields, with_shared_slots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bulma_bus.context import Context
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.services.everywhere import Overview
    from bulma_bus.views.inbox.records import InboxItem


class PersonsStatus(Status):
    """The status, and what its text leads with."""

    needs_you: tuple[InboxItem, ...] = ()  # the inbox's items; not in the JSON
    unreadable: tuple[str, ...] = ()  # what else the inbox could not read; not in the JSON

    def to_json(self) -> dict[str, Any]:
        """The record as `--json` prints it."""
        return {key: value for key, value in super().to_json().items() if key not in ("needs_you", "unreadable")}


def status(context: Context) -> PersonsStatus:
    found = context.read(viewing(_first_look), who="unchecked")
    if not found.needs_person:
        return found
    inbox, known = user_inbox.inbox(context, False, None), {found.workflow_fault, *map(str, found.problems)}
    return found.replace(
        needs_person=bool(inbox.items or inbox.unreadable) or _is_faulty(found),
        needs_you=inbox.items,
        unreadable=tuple(each for each in inbox.unreadable if each not in known),
    )


def _first_look(handoff: HandOff) -> PersonsStatus:
    """Its `needs_person` only says whether that may be so."""
    board = TaskBoard(handoff.tx)
    found = PersonsStatus(**status_fields(handoff, board), problems=problems_of(handoff))
    return found.replace(needs_person=may_need_person(handoff, board, found))


def overview(context: Context) -> Overview:
    """A repository's mail and tasks count for its main checkout, and not again for each worktree."""
    found, inbox = everywhere.overview(context), user_inbox.inbox(context, True, None)
    asking = {item.checkout for item in inbox.items}
    checkouts = tuple(
        each.replace(needs_person=each.checkout in asking or _is_faulty(each))
        for each in with_shared_slots(found.checkouts)
    )
    return found.replace(checkouts=checkouts, needs_you=inbox.items, finished=len(inbox.finished))


def _is_faulty(found: Status) -> bool:
    return bool(found.problems or found.workflow_fault)
