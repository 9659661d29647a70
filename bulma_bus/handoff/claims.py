"""A job's claim on the QA slot, or on its graph's resource: how it begins, stays alive and is cut short."""

from __future__ import annotations

from itertools import takewhile

from bulma_bus.core.errors import LeaseLost
from bulma_bus.core.lease import EXPIRED, FRAME, MACHINE, Holding
from bulma_bus.handoff import ledger, ownership, records, requests
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import QA_SLOT
from bulma_bus.handoff.slot import ABORTED, DEAD, FRAMELESS, NO_SLOT, RELEASED, WHY
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.waits import graph_for, live_elsewhere, machine_wide, obstacle, workflow_with_qa
from bulma_bus.hosts.session import same_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.resources import FileClaim


def tend_queue(handoff: HandOff) -> None:
    """Write down what time has done to the slot and its queue, in every worktree."""
    for each in (handoff, *handoff.neighbours()):
        each.drop_lapsed_places()
    handoff.whole_queue().save()


def take(handoff: HandOff, job: str, kind: str) -> tuple[records.Eviction, ...]:
    """Give `job` a new claim, ending whatever is dead here and in the other worktrees. Check `obstacle` first."""
    if shared := machine_wide(handoff, job):
        shared.take()
    claimed = [other for other in handoff.all_neighbours() if other.slot.holder]
    evicted = tuple(each for where in (handoff, *claimed) for each in clear_dead(where))
    handoff.tx.make_folder(handoff.file(job).folder)
    handoff.dequeue(job)
    handoff.reopen(job)
    handoff.slot.take(job, handoff.actor.session)
    file = handoff.file(job)
    file.claim_kind, file.claim_end = kind, ""
    ledger.append_row(handoff.tx, handoff.bus, graph_for(handoff, job).name, "claim", job)
    return evicted


def renew(handoff: HandOff, job: str, token: str | None) -> None:
    handoff.slot.check(job, token)
    if cause := successor(handoff):
        raise _overtaken(handoff, cause)
    if (shared := machine_wide(handoff, job)) and not shared.foresee().waits_for:
        shared.take()  # which a run that began before the scope was declared does not have yet
    handoff.slot.renew(job, token, handoff.actor.session)


def successor(handoff: HandOff) -> str | None:
    """What has begun elsewhere since the claim here expired."""
    if handoff.slot.condition() != EXPIRED:
        return None
    handoff.all_neighbours()
    if other := live_elsewhere(handoff):
        return f"{other.slot.holder} now runs in {other.checkout}"
    return _successor_on_machine(handoff)


def _successor_on_machine(handoff: HandOff) -> str | None:
    shared = machine_wide(handoff, handoff.slot.holder) if handoff.slot.condition() == EXPIRED else None
    waits_for = shared.foresee().waits_for if shared else None
    return waits_for and f"it would now have to wait for {waits_for}"


def check_for_verdict(handoff: HandOff, job: str, token: str | None) -> None:
    """A worktree that takes the slot over ends the claim here, but another repository cannot."""
    ownership.check_launch(handoff, handoff.active)
    handoff.slot.check(job, token, abandoned_too=True)
    if cause := _successor_on_machine(handoff):
        raise _overtaken(handoff, cause)


def _overtaken(handoff: HandOff, cause: str) -> LeaseLost:
    cure = f"Stop this run, and clear it with:\n  {handoff.command('qa', 'next')}"
    return LeaseLost(f"The QA claim of {handoff.slot.holder} expired, and {cause}. {cure}")


def fence(handoff: HandOff, frame: Frame, job: str | None, token: str | None) -> None:
    """Let `frame` act only if the QA run that it is part of still holds the slot, and count that as a sign of life."""
    run = handoff.run
    if run and handoff.frames.index(run) <= handoff.frames.index(frame):
        caller, evicted = handoff.actor.session, handoff.stack.evicted
        if not (job or token) and same_session(caller, evicted) and not same_session(caller, run.session):
            raise LeaseLost(f"This session's QA run was cut short, and {run.job} runs now. See:\n  {handoff.resume}")
        renew(handoff, run.job, token)
    elif token or (not run and handoff.slot.holds(frame.job) and not successor(handoff)):
        renew(handoff, frame.job, token)


def clear_dead(handoff: HandOff) -> tuple[records.Eviction, ...]:
    """End a qa frame that has no slot, and a claim that is expired or abandoned."""
    evicted = []
    run = handoff.run
    if run and run.job != handoff.slot.holder:
        evicted.append(drop_slotless(handoff, run, NO_SLOT))
    if handoff.slot.condition() in DEAD:
        evicted.append(evict(handoff, handoff.slot.condition()))
    return tuple(evicted)


def drop_slotless(handoff: HandOff, run: Frame, reason: str) -> records.Eviction:
    handoff.log(f"drop qa frame of {run.job} reason={reason}")
    return _cut_short(handoff, run, reason)


def evict(handoff: HandOff, reason: str) -> records.Eviction:
    """End the claim from outside its run. A qa frame lives only while its job holds the slot."""
    job, run = handoff.slot.holder, handoff.run
    graph, sender = graph_for(handoff, job), workflow_with_qa(handoff, job).default_sender
    had_frame = handoff.file(job).claim_kind == FRAME
    handoff.vacate(reason)
    if run and run.job == job:
        return _cut_short(handoff, run, reason)
    if had_frame:  # and it was popped by hand
        lost = handoff.first_frame(graph.name, job).replace(sender=sender)
        return _cut_short(handoff, lost, reason)
    return records.Eviction(job, reason, handoff.elsewhere, "")


def again(handoff: HandOff, job: str, sender: str) -> str:
    """The command that queues a run that was cut short again. With no PR known, the one that aborts its job."""
    workflow, graph = workflow_with_qa(handoff, job), graph_for(handoff, job).name
    if workflow.needs_subject and not requests.has_subject(handoff, job):
        return handoff.command("job", "abort", job)
    if not sender:
        return handoff.command("start", graph, "--job", job)
    if not workflow.calls_slot_graph(sender):
        sender = workflow.default_sender
    return handoff.command("switch", graph, "--job", job, "--from", sender)


def _cut_short(handoff: HandOff, run: Frame, reason: str) -> records.Eviction:
    opening = handoff.request_of(run)
    if opening and opening.get("origin") == "start":
        run = run.replace(sender="")
    command = "" if reason == ABORTED else again(handoff, run.job, run.sender)
    body = f"QA ended without a verdict: {WHY[reason]}.\n" + (f"\nTo go on: {command}\n" if command else "")
    handoff.stack.evicted = handoff.file(run.job).claim_session or run.session
    from bulma_bus.handoff import results

    results.deliver(handoff, run, "BLOCKED", {"origin": "bus", "reason": reason}, body)
    return records.Eviction(run.job, reason, handoff.elsewhere, command)


class SlotClaim:
    """What a `FileClaim` is to any other resource: for a team's own graph that holds `qa` and has no qa rules."""

    def __init__(self, handoff: HandOff, job: str, graph: str) -> None:
        self._handoff, self._slot, self._job, self._graph = handoff, handoff.slot, job, graph

    def state(self) -> Holding | None:
        if self._holds():
            return Holding(QA_SLOT, self._slot.token_of(self._job) or "", 1)
        if self._job not in self._slot.queue():
            return None
        position = self._handoff.whole_queue().position_of(self._job)
        return Holding(QA_SLOT, "", position=position, waits_for=obstacle(self._handoff, self._job, framed=False))

    def ask(self) -> Holding:
        handoff, job = self._handoff, self._job
        if not self.renew():
            if self._slot.holder == job:
                clear_dead(handoff)
            self._pass_those_who_need_the_stack()
            if obstacle(handoff, job, framed=False):
                handoff.enqueue(job)
                self._handoff.file(job).asked_at = ""
                tend_queue(handoff)
            else:
                handoff.row(job, self._graph)  # or the slot would list a job that is not known by its workflow
                handoff.tx.warnings += map(str, take(handoff, job, FRAMELESS))
        self._handoff.file(job).claim_for = self._graph
        holding = self.state()
        assert holding
        return holding

    def renew(self) -> bool:
        if not self._holds():
            return False
        renew(self._handoff, self._job, None)
        return True

    def release(self) -> None:
        if self._slot.holder == self._job:
            self._handoff.vacate(RELEASED)
        self._handoff.dequeue(self._job)

    def _pass_those_who_need_the_stack(self) -> None:
        """They cannot start while this job has a frame, so each would wait for the other for ever."""
        ahead = takewhile(lambda other: other != self._job, self._slot.queue())
        first = next((other for other in ahead if not self._handoff.file(other).asked_at), None)
        if first and self._handoff.has_frame(self._job):
            self._handoff.enqueue(self._job)
            line = [other for other in self._slot.queue() if other != self._job]
            line.insert(line.index(first), self._job)
            self._slot.waiting[:] = line

    def _holds(self) -> bool:
        return self._slot.holds(self._job) and not successor(self._handoff)


def of_graph(handoff: HandOff, job: str, graph: str) -> FileClaim | SlotClaim:
    """The job's claim on the resource that the graph holds, whether or not it has been made."""
    from bulma_bus.handoff import resources

    workflow = handoff.workflow_of(job)
    if graph not in workflow:  # a frame that was pushed by hand
        workflow = handoff.stack.workflow
    resource = workflow.resources[workflow[graph].holds]
    if resource.name == QA_SLOT:
        return SlotClaim(handoff, job, graph)
    if resource.scope == MACHINE:
        return resources.MachineFileClaim(handoff, resource, job, graph)
    return resources.FileClaim(handoff, resource, job, graph)
