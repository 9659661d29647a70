"""Transitions, envelopes and STATE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.commands.render import active_frame, parts
from bulma_bus.commands.render.layout import lines, paragraphs, steps, table
from bulma_bus.commands.render.news import news
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.text import blockquote, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.active_frame import ActiveFrame
    from bulma_bus.handoff.hop import Hop
    from bulma_bus.handoff.state import State

TEXT_SHOWN = 3000
VERDICTS_SHOWN = 10


def hop(hop: Hop) -> str:
    if hop.brief:
        return paragraphs(
            news(hop), f"The main thread is busy, so {hop.job} is a worker. Give a subagent this brief:", hop.brief
        )
    return paragraphs(
        news(hop),
        hop.frame and _needs(hop.frame),
        lines(parts.worktree(hop.worktree), parts.holds(hop.holds)),
        steps(hop.next),
        lines(parts.chat_lines(hop.summary, hop.active), not hop.unapplied and parts.load(hop.load)),
    )


def _needs(frame: ActiveFrame) -> str:
    """All that the frame needs, so that no `resume` has to follow."""
    return paragraphs(
        lines(f"Active: {frame.graph}, for {frame.job}.", active_frame.other_branch(frame)),
        active_frame.request(frame, TEXT_SHOWN),
        active_frame.ticket(frame, TEXT_SHOWN),
        active_frame.results(frame, TEXT_SHOWN, VERDICTS_SHOWN),
        active_frame.answer(frame, TEXT_SHOWN),
        active_frame.progress(frame, TEXT_SHOWN),
    )


def state(state: State) -> str:
    if not (text := active_frame.state_text(state)):
        return f"{state.graph} has no STATE yet. It would be {state.path}."
    return lines(f"STATE of {state.graph} ({state.path}):", blockquote(text))


def envelopes(found: Envelope | Mapping[str, Sequence[Envelope]] | None) -> str:
    if isinstance(found, Envelope):
        keys = lines(*(f"{key}: {one_line(found.get(key))}" for key in found.fields if found.get(key)))
        return lines(f"{found.path}:", blockquote(paragraphs(keys, found.body)))
    trail = found["envelopes"] if found else ()
    rows = [(e.id, e.get("created_at"), f"{e.sender}→{e.to}", e.type, e.status, e.job, e.pr_url) for e in trail]
    return table(("id", "time", "hop", "type", "status", "job", "pr"), rows) or "No envelopes yet."
