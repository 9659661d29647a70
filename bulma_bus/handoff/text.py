"""What the hand-off's commands print. `room` is the most characters that one text may take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.agents.identity import is_launched
from bulma_bus.core.text import (
    PATH_SHOWN,
    blockquote,
    count,
    excerpt,
    joined,
    lines,
    one_line,
    paragraphs,
    quoted,
    repeat,
    some,
    steps,
    table,
)
from bulma_bus.handoff.envelopes import FACTS, RESERVED, Envelope, same_commit
from bulma_bus.handoff.ledger import Node
from bulma_bus.handoff.state import ASKED_TOKEN, State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.lease import Holding
    from bulma_bus.handoff.job_table import Job
    from bulma_bus.handoff.records import ActiveFrame, Answer, Hop
    from bulma_bus.hosts.known import GraphFiles


def node_text(node: Node) -> str:
    done = (
        f"{'Entered' if node.open else 'Exited'} {node.graph}/{quoted(node.node, 200)}, lap {node.lap}, for {node.job}."
    )
    return repeat(node.already_done, done)


def step_text(node: Node) -> str:
    return repeat(node.already_done, f"Began {node.graph}/{quoted(node.node, 200)}, lap {node.lap}, for {node.job}.")


def load(files: GraphFiles | None) -> str:
    if files is None:
        return ""
    if files.instructions:
        return f"Load: {quoted(str(files.instructions), PATH_SHOWN)}"
    if files.expected:
        found = (path for path in (files.skill, files.graph) if path)
        missing = f"Load: nothing. There is no {quoted(str(files.expected), PATH_SHOWN)}; work from the request."
        return lines(*(f"Load: {path}" for path in found)) or missing
    if not (files.skill or files.graph):
        return f"Load: nothing. {files.name} is not installed (install adds it); work from the request."
    paths = {"SKILL.md": files.skill, "GRAPH.md": files.graph}
    return lines(
        *(f"Load: {path}" if path else f"{files.name}/{name} is not installed." for name, path in paths.items())
    )


def holds(slots: Sequence[Holding]) -> str:
    return f"Holds: {', '.join(f'{each.resource} (slot {each.slot})' for each in slots)}" if slots else ""


def worktree(folder: str | None) -> str:
    return f"This job's code is in {quoted(folder, PATH_SHOWN)}. Bus commands work there too." if folder else ""


def chat_lines(summary: str | None, active: str | None) -> str:
    """For an agent to repeat in the chat, which a launch does not have."""
    if is_launched():
        return ""
    return f"S: bus {one_line(summary or 'idle', 200)}\nP: {active or 'idle'}"


def heading(envelope: Envelope) -> str:
    words = (envelope.type, envelope.status, envelope.sender, envelope.to, envelope.get("created_at"))
    kind, status, sender, to, at = (word and quoted(word, 60) for word in words)
    return joined(" ", kind, status, sender and to and f"{sender}→{to}", at)


def content(envelope: Envelope, limit: int, after: Envelope | None = None, but: str = "") -> str:
    """An envelope's keys and body, quoted. Facts that it shares with the one shown before it are left out."""
    shown = [key for key in envelope.fields if key in FACTS or key == "payload_path" or key not in RESERVED]
    keys = [
        f"{key}: {one_line(envelope.get(key))}"
        for key in shown
        if envelope.get(key)
        and key not in ("pr_number", "repo", but)
        and not (after and key in FACTS and after.get(key) == envelope.get(key))
    ]
    return excerpt(paragraphs(lines(*keys), envelope.body), limit, envelope.path)


ANSWERS_SHOWN = 3


def request(frame: ActiveFrame, room: int, given: Envelope | None = None) -> str:
    """`given` is the result that the reader has just written, and need not read again."""
    if frame.request is None:
        return "Request: none is on file for this frame."
    if _is_same(frame.request, given):
        return f"Request: {_own(frame.request)}"
    is_overtaken = _commits_differ(frame) and not is_outdated(frame)  # by a result, which names the later commit
    return lines(f"Request: {heading(frame.request)}", content(frame.request, room, but="sha" if is_overtaken else ""))


def is_outdated(frame: ActiveFrame) -> bool:
    """Whether the job's latest result came before the frame's request, and was about another commit."""
    return bool(_commits_differ(frame) and frame.result and frame.result.to != frame.graph and not frame.result_is_new)


def _commits_differ(frame: ActiveFrame) -> bool:
    asked, judged = (each.get("sha") if each else "" for each in (frame.request, frame.result))
    return bool(asked and judged) and not same_commit(asked, judged)


def _is_same(envelope: Envelope, other: Envelope | None) -> bool:
    return other is not None and other.is_result and other.id == envelope.id


def _own(result: Envelope) -> str:
    return f"{heading(result)}, which you have just given."


def ticket(frame: ActiveFrame, room: int) -> str:
    """A graph that judges the work has to know what was asked for, and not only what its caller says."""
    if not (frame.ticket and frame.ticket.body.strip()):
        return ""
    return lines("The job began with this request:", excerpt(frame.ticket.body, room, frame.ticket.path))


def other_branch(frame: ActiveFrame) -> str:
    if not (frame.branch and frame.checked_out) or frame.branch == frame.checked_out:
        return ""
    return f"Mind the branch: this job's is {quoted(frame.branch)}, but {quoted(frame.checked_out)} is checked out."


def results(frame: ActiveFrame, room: int, items: int, given: Envelope | None = None) -> str:
    earlier = [f"{each.graph} {quoted(each.status, 40)}" for each in reversed(frame.verdicts)]
    return lines(
        frame.result and _result(frame, frame.result, room, given),
        earlier and f"Earlier verdicts, newest first: {', '.join(some(earlier, items, f'job show {frame.job}'))}",
    )


def _result(frame: ActiveFrame, result: Envelope, room: int, given: Envelope | None) -> str:
    number = 1 + sum((each.graph, each.status) == (result.sender, result.status) for each in frame.verdicts)
    times = "once" if number == 1 else f"{number} times"
    tally = f"In this job, {quoted(result.sender, 40)} has said {quoted(result.status, 40)} {times}."
    if _is_same(result, frame.request):  # its verdict led here
        return tally
    title = "New result" if frame.result_is_new else "Previous result"
    if _is_same(result, given):
        return lines(f"{title}: {_own(result)}", tally)
    if is_outdated(frame):
        title = "From before this request, and not about its commit"
    return lines(f"{title}: {heading(result)}", content(result, room, frame.request), tally)


def answer(frame: ActiveFrame, room: int) -> str:
    """The latest few, since a job may have had several questions open at once."""
    shown, earlier = frame.answers[-ANSWERS_SHOWN:], len(frame.answers) - ANSWERS_SHOWN
    return lines(
        earlier > 0 and f"job show {frame.job} has {count(earlier, 'earlier answer')}.",
        *(_answer(each, room // len(shown)) for each in shown),
    )


def _answer(given: Answer, room: int) -> str:
    whose = "An answer that was relayed as the user's" if given.relayed else "The user's answer"
    heading = f"{whose} ({quoted(given.at, 30)}) to {quoted(given.question, min(room, 600))}:"
    return lines(heading, excerpt(given.text, room, "resume --json"))


def progress(frame: ActiveFrame, room: int) -> str:
    state, node = frame.state, frame.node
    return lines(
        state and lines(f"STATE ({state.path}):", excerpt(state_text(state), room, "that file")),
        node and f"Open step: {quoted(node.node, 80)} (lap {node.lap}, since {quoted(node.since, 30)}).",
    )


def state_text(state: State) -> str:
    keys = [f"{key}: {one_line(state.get(key))}" for key in state.fields if state.get(key) and key != ASKED_TOKEN]
    body = "" if state.body.strip() == f"# {state.graph} state" else state.body
    return paragraphs(lines(*keys), body.strip("\n"))


def news(hop: Hop) -> str:
    return lines(
        hop.job_change,
        hop.already_done and "Already done; nothing changed.",
        hop.task_change,
        *_evictions(hop),
        hop.caveat and f"{hop.job} is shown as done, {hop.caveat}. Tell the user so.",
        hop.new_branch and f"Made the branch {quoted(hop.new_branch)} from {quoted(hop.base or '')}.",
        hop.queued and f"Queued: {hop.job} is at position {hop.position}, and waits for {hop.waits_for}.",
        hop.unapplied and _kept(hop),
    )


def _evictions(hop: Hop) -> list[str]:
    offered = {command for step in hop.next for command in step.commands}
    return [
        f"{each} What is left to do:\n  {each.again}" if each.again and each.again not in offered else str(each)
        for each in hop.evicted
    ]


def _kept(hop: Hop) -> str:
    verdict = f"verdict {quoted(hop.envelope.status, 40)}" if hop.envelope else "verdict"
    if hop.active_job:
        return f"The {verdict} is for {hop.job}, not {hop.active_job}. To act on it, run job continue {hop.job}."
    return f"The {verdict} is saved for {hop.job}. The main thread applies it with job continue {hop.job}."


TEXT_SHOWN = 3000
VERDICTS_SHOWN = 10


def hop(hop: Hop) -> str:
    if hop.brief:
        return paragraphs(
            news(hop), f"The main thread is busy, so {hop.job} is a worker. Give a subagent this brief:", hop.brief
        )
    outcome = f"Recorded: {one_line(hop.summary, 200)}." if is_launched() else chat_lines(hop.summary, hop.active)
    return paragraphs(
        news(hop),
        hop.frame and _needs(hop.frame, None if hop.taken_up or hop.already_done else hop.envelope),
        lines(worktree(hop.worktree), holds(hop.holds)),
        steps(hop.next),
        lines(outcome, not hop.unapplied and load(hop.load)),
    )


def _needs(frame: ActiveFrame, given: Envelope | None) -> str:
    """All that the frame needs, so that no `resume` has to follow."""
    return paragraphs(
        lines(f"Active: {frame.graph}, for {frame.job}.", other_branch(frame)),
        request(frame, TEXT_SHOWN, given),
        ticket(frame, TEXT_SHOWN),
        results(frame, TEXT_SHOWN, VERDICTS_SHOWN, given),
        answer(frame, TEXT_SHOWN),
        progress(frame, TEXT_SHOWN),
    )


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


def job_table(jobs: Sequence[Job]) -> str:
    rows = [job.to_json() for job in jobs]
    titles = list(dict.fromkeys(column for row in rows for column in row))
    return table(titles, ([row.get(column, "") for column in titles] for row in rows))
