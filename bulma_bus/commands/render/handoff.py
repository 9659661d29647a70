"""Transitions, envelopes and STATE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.commands.render import parts
from bulma_bus.commands.render.layout import lines, paragraphs, steps, table
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.hop import Hop
from bulma_bus.handoff.state import State
from bulma_bus.text import blockquote, one_line, quoted

TEXT_SHOWN = 3000


def hop(hop: Hop) -> str:
    news = _news(hop)
    if hop.brief:
        return paragraphs(
            news, f"The main thread is busy, so {hop.job} is a worker. Give a subagent this brief:", hop.brief
        )
    # Whoever takes up an envelope that they did not just write needs to see it.
    handed = hop.envelope if hop.taken_up and hop.envelope else None
    return paragraphs(
        news,
        handed and lines(f"For {hop.job}: {parts.heading(handed)}", parts.content(handed, TEXT_SHOWN)),
        lines(parts.worktree(hop.worktree), parts.holds(hop.holds)),
        steps(hop.next),
        lines(parts.chat_lines(hop.summary, hop.active), parts.load(hop.load)),
    )


def _news(hop: Hop) -> str:
    offered = {command for step in hop.next for command in step.commands}
    evictions = [
        f"{each} What is left to do:\n  {each.again}" if each.again and each.again not in offered else str(each)
        for each in hop.evicted
    ]
    return lines(
        hop.already_done and "Already done; nothing changed.",
        *evictions,
        hop.envelope and hop.counts_as and f"The status {quoted(hop.envelope.status, 40)} counts as {hop.counts_as}.",
        hop.new_branch and f"Made the branch {quoted(hop.new_branch)} from {quoted(hop.base or '')}.",
        hop.paused and f"Paused {hop.paused}.",
        hop.queued and f"Queued: {hop.job} is at position {hop.position}, and waits for {hop.waits_for}.",
        hop.unapplied and f"The result is unapplied: no frame of {hop.job} is active.",
    )


def state_text(state: State) -> str:
    keys = [f"{key}: {one_line(state.get(key))}" for key in state.fields if state.get(key)]
    body = "" if state.body.strip() == f"# {state.graph} state" else state.body
    return paragraphs(lines(*keys), body.strip("\n"))


def state(state: State) -> str:
    if not (text := state_text(state)):
        return f"{state.graph} has no STATE yet. It would be {state.path}."
    return lines(f"STATE of {state.graph} ({state.path}):", blockquote(text))


def envelopes(found: Envelope | Mapping[str, Sequence[Envelope]] | None) -> str:
    if isinstance(found, Envelope):
        keys = lines(*(f"{key}: {one_line(found.get(key))}" for key in found.fields if found.get(key)))
        return lines(f"{found.path}:", blockquote(paragraphs(keys, found.body)))
    trail = found["envelopes"] if found else ()
    rows = [(e.id, e.get("created_at"), f"{e.sender}→{e.to}", e.type, e.status, e.job, e.pr_url) for e in trail]
    return table(("id", "time", "hop", "type", "status", "job", "pr"), rows) or "No envelopes yet."
