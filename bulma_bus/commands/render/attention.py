"""What needs a person, in brief. Every form of `status` begins with it."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.commands.render.layout import excerpt, joined, lines
from bulma_bus.text import PATH_SHOWN, count, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.views.inbox.records import InboxItem

ITEMS_SHOWN = 5
TEXT_SHOWN = 400


def headline(items: Sequence[InboxItem]) -> str:
    if not items:
        return "Nothing needs you."
    return f"{count(len(items), 'thing')} {'needs' if len(items) == 1 else 'need'} you."


def section(items: Sequence[InboxItem], faults: str, here: Path | None, inbox: str) -> str:
    """`faults` are what is wrong with the bus itself, and `inbox` is the command that lists every item."""
    if not items:
        return lines(faults, "Nothing else needs you.") if faults else headline(items)
    hidden = len(items) - ITEMS_SHOWN
    return lines(
        headline(items),
        *(_item(each, here, inbox) for each in items[:ITEMS_SHOWN]),
        hidden > 0 and f"  and {hidden} more; {inbox} lists them all",
        faults,
    )


def heading(item: InboxItem, here: Path | None) -> str:
    is_elsewhere = item.checkout is not None and item.checkout != here
    return joined(" ", item.heading, is_elsewhere and f"(in {quoted(str(item.checkout), PATH_SHOWN)})")


def _item(item: InboxItem, here: Path | None, inbox: str) -> str:
    choices = (f"{step.why}: {command}" for step in item.next for command in step.commands)
    details = lines(excerpt(item.text, TEXT_SHOWN, inbox), *choices)
    return lines(f"  {heading(item, here)}", *(f"    {line}" for line in details.split("\n")))
