"""What the active frame needs, for `resume` and the transitions. `room` is the most characters of a quoted text."""

from __future__ import annotations

from bulma_bus.commands.render import parts
from bulma_bus.commands.render.layout import excerpt, lines, paragraphs, some
from bulma_bus.handoff.state import ASKED_TOKEN, State
from bulma_bus.text import count, one_line, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.active_frame import ActiveFrame
    from bulma_bus.handoff.answering import Answer
    from bulma_bus.handoff.envelopes import Envelope

ANSWERS_SHOWN = 3


def request(frame: ActiveFrame, room: int) -> str:
    if frame.request is None:
        return "Request: none is on file for this frame."
    return lines(f"Request: {parts.heading(frame.request)}", parts.content(frame.request, room))


def ticket(frame: ActiveFrame, room: int) -> str:
    """A graph that judges the work has to know what was asked for, and not only what its caller says."""
    if not (frame.ticket and frame.ticket.body.strip()):
        return ""
    return lines("The job began with this request:", excerpt(frame.ticket.body, room, frame.ticket.path))


def other_branch(frame: ActiveFrame) -> str:
    if not (frame.branch and frame.checked_out) or frame.branch == frame.checked_out:
        return ""
    return f"Mind the branch: this job's is {quoted(frame.branch)}, but {quoted(frame.checked_out)} is checked out."


def results(frame: ActiveFrame, room: int, items: int) -> str:
    earlier = [f"{each.graph} {quoted(each.status, 40)}" for each in reversed(frame.verdicts)]
    return lines(
        frame.result and _result(frame, frame.result, room),
        earlier and f"Earlier verdicts, newest first: {', '.join(some(earlier, items, f'job show {frame.job}'))}",
    )


def _result(frame: ActiveFrame, result: Envelope, room: int) -> str:
    number = 1 + sum((each.graph, each.status) == (result.sender, result.status) for each in frame.verdicts)
    times = "once" if number == 1 else f"{number} times"
    tally = f"In this job, {quoted(result.sender, 40)} has said {quoted(result.status, 40)} {times}."
    if frame.request and frame.request.is_result and frame.request.id == result.id:  # its verdict led here
        return tally
    title = "New result" if frame.result_is_new else "Previous result"
    return lines(f"{title}: {parts.heading(result)}", parts.content(result, room, frame.request), tally)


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
        node
        and f"Open step: {quoted(node.node, 80)} (lap {node.lap}, since {quoted(node.since, 30)}). Continue there.",
    )


def state_text(state: State) -> str:
    keys = [f"{key}: {one_line(state.get(key))}" for key in state.fields if state.get(key) and key != ASKED_TOKEN]
    body = "" if state.body.strip() == f"# {state.graph} state" else state.body
    return paragraphs(lines(*keys), body.strip("\n"))
