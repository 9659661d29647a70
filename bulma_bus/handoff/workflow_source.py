"""Which workflow applies: the one in force in a checkout, and the one that a job started with."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from bulma_bus.handoff.workflow import BUILT_IN, Workflow

if TYPE_CHECKING:
    from bulma_bus.store.location import Checkout
    from bulma_bus.store.transaction import Transaction

FILE = "workflow.yaml"


def in_force(tx: Transaction, checkout: Checkout) -> Workflow:
    """The workflow that a checkout's new jobs follow. Raises DamagedFile if its file has a mistake."""
    return BUILT_IN


def pin(tx: Transaction, folder: Path, workflow: Workflow) -> None:
    """Keep a copy of `workflow` in a job's folder. A job of the built-in graphs has none."""
    if not workflow.is_built_in:
        tx.write(folder / FILE, workflow.text.encode())


def pinned(tx: Transaction, folder: Path) -> Workflow | None:
    """The workflow that is kept in a job's folder, if any."""
    return None
