"""finish on the main thread: a verdict returns to the caller, leads to the next graph, or ends the job."""

from __future__ import annotations

from bulma_bus.core.errors import BadInput, Refused
from bulma_bus.handoff import claims, hops, lap_caps, ownership, requests, verdicts
from bulma_bus.handoff.envelopes import Envelope, Work, pull_facts, same_commit, summary_of
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import BLOCKED, DONE, RETURN
from bulma_bus.handoff.hops import endings, is_over, stale, waiting_hop
from bulma_bus.handoff.job_file import Ending
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.requests import Request, is_repeat
from bulma_bus.handoff.results import deliver, hand_over
from bulma_bus.handoff.slot import WHY
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.switching import named_frame


def finish(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = request.workflow[request.graph], named_frame(handoff, request)
    if graph.is_qa and not request.job:
        why = "so that a run that lost the slot cannot end another's"
        raise BadInput(f"finish {graph.name} needs --job, {why}. resume shows the id.")
    if repeat := _repeated_finish(handoff, request, status):
        return repeat
    if active is None:
        return _repeat_or_refuse(handoff, request, status)
    ownership.check(handoff, request.job)
    if graph.is_qa:
        claims.check_for_verdict(handoff, active.job, request.claim)
    else:
        hops.fence(handoff, active, request.job, request.claim)
    if request.pull and not active.sender:
        handoff.row(active.job, active.graph)
        handoff.jobs.put(active.job, pr=request.pull.url)
    hand_over(handoff, active, status)
    handoff.stack.finished = active.job
    return _follow_verdict(handoff, request, active, status)


def given_by(handoff: HandOff, request: Request, frame: Frame, status: str, now: Work) -> verdicts.Given:
    """The verdict, with the work that it holds for. Its graph cannot choose another than it was handed."""
    given, named = verdicts.verdict_of(handoff, frame, status, now), request.fields.get("sha")
    if given.work is now:
        return given.replace(work=Work(named, "")) if named and not same_commit(named, now.sha) else given
    handed = f"{frame.graph} was asked about the commit {given.work.sha[:10]}"
    if named and not same_commit(named, given.work.sha):
        raise Refused(f"{handed}, and its verdict counts for no other. Leave out --set sha.")
    if now.how_moved(given.work):
        handoff.tx.warnings.append(f"{handed}, so its verdict counts for that one, though the work has moved since.")
    return given


def _follow_verdict(handoff: HandOff, request: Request, frame: Frame, status: str) -> Hop:
    handoff.workflows.pin(frame.job, request.workflow)  # its frame may have been pushed by hand
    job, to = frame.job, verdicts.leads_to(handoff, frame, status)
    is_guest = handoff.frames[0].job != job and not (handoff.file(job).branch or requests.worktree_of(handoff, job))
    now = (
        Work() if to == RETURN and (is_guest or requests.other_pull(handoff, frame)) else requests.present(handoff, job)
    )
    given = given_by(handoff, request, frame, status, now)
    body = lap_caps.body_of(handoff, job, frame.graph, to, request.body)
    _close(handoff, frame, to, now, given, body)
    facts = pull_facts(request.pull) | (given.work if to in (RETURN, DONE, BLOCKED) else now).facts
    facts |= dict(request.fields)
    handoff.file(job).sha = now.sha or handoff.file(job).sha
    run = handoff.run
    hop = deliver(handoff, frame, status, {**facts, **body.facts}, body.text, to, given.work)
    if run and not handoff.run:
        handoff.vacate("finished")
    if to in (RETURN, DONE, BLOCKED) or hop.envelope is None:
        return hop
    result = hop.envelope
    onward = Frame(to, job, frame.sender, handoff.relative(result.path))
    return hops.enter(handoff, onward, {key: result.get(key) for key in result.fields}) or hop


def _close(handoff: HandOff, frame: Frame, to: str, now: Work, giving: verdicts.Given, body: lap_caps.Body) -> None:
    """Check that the job may go where its verdict leads, and give up what the frame holds or waits for."""
    job = frame.job
    if to == DONE:
        hops.check_ending(handoff, job, now, giving)
    if to != RETURN:
        hops.drop_parked(handoff, job)
    if to in (DONE, BLOCKED):
        hops.give_up(handoff, job)
        return
    hops.withdraw(handoff, job)
    if to != RETURN:
        hops.admit(handoff, job, to, now, giving, body=body)
    if handoff.file(job).capped_in == frame.graph:
        lap_caps.forget_cap(handoff, job)
    hops.let_go(handoff, [frame])


def _repeated_finish(handoff: HandOff, request: Request, status: str) -> Hop | None:
    """For the token of a frame that is over, the result that it gave. Anything but a repeat is refused."""
    if not is_over(handoff, request.claim):
        return None
    for job, ending in endings(handoff, request):
        if (ending.token, ending.graph, ending.status) == (request.claim, request.graph, status):
            result = _result(handoff, job, ending)
            if result and is_repeat(handoff, request, result):
                return _repeat_of(handoff, job, result)
    raise stale(handoff, request.claim or "")


def _repeat_of(handoff: HandOff, job: str, result: Envelope) -> Hop:
    """What a repeated `finish` reports. The graph that it led to may still be queued."""
    waiting = waiting_hop(handoff, job)
    if waiting and waiting.envelope and waiting.envelope.id == result.id:
        return waiting.replace(already_done=True)
    return Hop(summary_of(result, result.sender), job, result, already_done=True)


def _result(handoff: HandOff, job: str, ending: Ending) -> Envelope | None:
    records = handoff.envelopes.records
    if records.number(ending.envelope):
        return handoff.envelopes.read(records.path(ending.envelope))
    return handoff.envelopes.read(handoff.file(job).result_path(ending.graph))


def _repeat_or_refuse(handoff: HandOff, request: Request, status: str) -> Hop:
    graph, active = request.workflow[request.graph], handoff.active
    subject, now = graph.name, "the stack is empty"
    candidates = [handoff.stack.finished]
    if active:
        now = f"{active.graph} is active, for {active.job}"
        candidates.append(active.job)
    if request.job:
        subject, candidates = f"{graph.name} for {request.job}", [handoff.spelling(request.job)]
    for job in filter(None, candidates):
        result = _standing_result(handoff, graph.name, job)
        if result and result.status == status and is_repeat(handoff, request, result):
            return _repeat_of(handoff, job, result)
    in_run = graph.is_qa or graph.inside
    if in_run and request.job and handoff.file(candidates[0]).claim_end in WHY:
        handoff.slot.check(candidates[0], hops.slot_token(request.claim))
    raise Refused(f"Cannot finish {subject}: {now}. See what can come next:\n  {handoff.resume}")


def _standing_result(handoff: HandOff, graph: str, job: str) -> Envelope | None:
    """The result that the graph itself last gave for the job, unless it has been entered or asked for again since."""
    file = handoff.file(job)
    result = handoff.envelopes.read(file.result_path(graph))
    frames = filter(None, (*handoff.frames, file.queued))
    reopened = any(frame.graph == graph and frame.job == job for frame in frames)
    return result if result and not result.get("origin") and not reopened else None
