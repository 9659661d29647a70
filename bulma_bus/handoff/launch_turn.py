"""An agent that `run` launched acts for one frame alone, so that no session judges its own work."""

from __future__ import annotations

from bulma_bus.agents import launched
from bulma_bus.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.handoff.stack import Frame

STOP = "Your part is over. End your turn now; a fresh session is started for whatever comes next"


def check(handoff: HandOff, frame: Frame | None) -> None:
    """Refuse a launch that would act for another frame than its own."""
    own = _own(handoff)
    if own and not (frame and (frame.job, frame.graph) == own):
        raise Refused(f"This session was started only for {own[1]} in {own[0]}, so nothing was changed. {STOP}.")


def is_over(handoff: HandOff) -> bool:
    """Whether the caller is a launch whose frame has ended or handed over, if only to a queue."""
    own, active = _own(handoff), handoff.active
    if own is None:
        return False
    if not active or (active.job, active.graph) != own:
        return True
    return active.job in handoff.slot.waiting or handoff.file(active.job).queued is not None


def _own(handoff: HandOff) -> tuple[str, str] | None:
    """None on a stack that does not know the launch's job, such as one that the project's own tests make."""
    own = launched.frame()
    return own if own and not handoff.actor.worker and own[0] in handoff.job_ids() else None
