"""What a job waits for, as its files say: a decision of the user's, or the QA slot."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path

from bulma_bus.core import disk, records
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BusError, DamagedFile
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.lease import HELD, MACHINE
from bulma_bus.core.location import Checkout
from bulma_bus.core.names import is_name
from bulma_bus.core.text import folded, quoted
from bulma_bus.core.transaction import Transaction
from bulma_bus.handoff import job_table, lap_caps, verdicts
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.files import HandOff, states_of
from bulma_bus.handoff.graph import QA_SLOT, Graph, Resource
from bulma_bus.handoff.job_table import COLUMNS, RESTING, RUNNING, STOPPED, Job
from bulma_bus.handoff.slot import token_of_run
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.state import ASKED_AT, ASKED_TOKEN, State
from bulma_bus.handoff.workflow import Workflow, built_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.resources import MachineFileClaim

QUESTION, LAP_CAP, BLOCKED_JOB, REFUSED_ENDING = "question", "lap_cap", "blocked_job", "refused_ending"


class JobWait(Frozen):
    """One thing that a job waits on."""

    id: str  # in the inbox
    kind: str
    graph: str  # the one that asks, if one was at work
    text: str
    at: str  # since when, if that is known
    path: Path  # the file that says so
    state: State | None = None  # the same, if it is a STATE
    status: str = ""  # the word that has stopped the job, such as blocked or escalated


def waits_of(handoff: HandOff, job: str) -> list[JobWait]:
    """Those of the innermost graph first."""
    row, cap = handoff.jobs.get(job), _cap(handoff, job)
    if row and (marked := _marked_by_hand(handoff, row)):
        return [marked]
    if row and _has_stopped(handoff, row) and not cap:  # a cap may also keep a finished job from starting again
        return [_ending(handoff, row)]
    found = [in_state(handoff, job, state) for state in states_of(handoff, job)]
    own = [each for each in found if each and not (cap and each.text == cap.text)]
    return [*own, cap] if cap else own or _refused(handoff, job)


def _marked_by_hand(handoff: HandOff, row: Job) -> JobWait | None:
    if has_unknown_status(handoff, row):
        text = f"{row.id} was marked {quoted(row.status, 40)} by hand, which ends no job."
    elif not (row.finished and (text := verdicts.doubt(handoff, row))):
        return None
    item = records.item_id(handoff.tx, handoff.checkout, row.id.lower(), text)
    return JobWait(item, BLOCKED_JOB, "", text, "", handoff.jobs.path, status=row.status)


def has_unknown_status(handoff: HandOff, row: Job) -> bool:
    """Whether a hand edit has given a job that the bus began a word which may be meant as its ending."""
    if row.finished or row.status in ("", RUNNING, *RESTING):
        return False
    file = handoff.file(row.id)
    return bool(file.laps) and row.status != file.own_status


def _cap(handoff: HandOff, job: str) -> JobWait | None:
    file = handoff.file(job)
    if not (file.capped and (graph := lap_caps.capped(handoff, job))):
        return None
    text = lap_caps.cap_question(handoff, job, graph)
    item = records.item_id(handoff.tx, handoff.checkout, job.lower(), text, file.cap_token)
    return JobWait(item, LAP_CAP, file.capped_in, text, file.capped_at, file.document.path)


def _has_stopped(handoff: HandOff, row: Job) -> bool:
    """A job that was aborted has been given up, and that of a task leaves the waiting to the task."""
    if row.status not in STOPPED or handoff.has_frame(row.id):
        return False
    file = handoff.file(row.id)
    return not (file.aborted or file.task)


def _ending(handoff: HandOff, row: Job) -> JobWait:
    result, verdicts = last_result(handoff, row.id), handoff.file(row.id).verdicts()
    graph, at = (result.sender, result.get("created_at")) if result else (row.kind, "")
    text = f"{graph or row.kind} ended the job as {row.status}."
    if result and result.body.strip():
        text += f"\n{result.body.strip()}"
    item = records.item_id(handoff.tx, handoff.checkout, row.id.lower(), text, at, len(verdicts))
    return JobWait(item, BLOCKED_JOB, graph, text, at, handoff.jobs.path, status=row.status)


def last_result(handoff: HandOff, job: str) -> Envelope | None:
    """The result that a finished job ended with, be that a frame's or its worker's."""
    file = handoff.file(job)
    if verdicts := file.verdicts():
        last = handoff.envelopes.read(file.result_path(verdicts[-1].graph))
        if last and not (last.to and file.worker):
            return last
    return handoff.envelopes.read(file.worker_result)


def in_state(handoff: HandOff, job: str, state: State) -> JobWait | None:
    """A graph's question, or its own word that it cannot go on."""
    if not (text := state.need):
        return None
    item = records.item_id(handoff.tx, handoff.checkout, job.lower() or state.graph, text, state.get(ASKED_TOKEN))
    kind, status = (QUESTION, "") if state.question else (BLOCKED_JOB, folded(state.get("status")))
    return JobWait(item, kind, state.graph, text, state.get(ASKED_AT), state.path, state, status)


def _refused(handoff: HandOff, job: str) -> list[JobWait]:
    file = handoff.file(job)
    if not (file.refused_at and (text := verdicts.ending_refusal(handoff, job))) or handoff.jobs.is_finished(job):
        return []
    item = records.item_id(handoff.tx, handoff.checkout, job.lower(), text, file.refused_work, file.refused_at)
    return [JobWait(item, REFUSED_ENDING, "", text, file.refused_at, file.document.path)]


def can_allow(handoff: HandOff, job: str) -> bool:
    """Whether something was refused that a person may allow."""
    row = handoff.jobs.get(job)
    return bool(lap_caps.capped(handoff, job) or handoff.file(job).refused or (row and verdicts.doubt(handoff, row)))


def may_wait(handoff: HandOff, job: str) -> bool:
    """For whatever would put a job out of sight. One that cannot be read may be waiting."""
    try:
        return bool(waits_of(handoff, job))
    except DamagedFile:
        return True


def any_in(here: HandOff, checkout: Checkout) -> bool:
    """Whether a job of another checkout waits, or cannot be read."""
    there = _looking(here, checkout)
    return any(may_wait(there, job) for job in there.job_ids()) or bool(there.tx.damage)


def archived(here: HandOff) -> list[Job]:
    """The jobs that wait, although their rows are only in the archive."""
    trial, rows = _looking(here, here.checkout), {row.id: row for row in here.jobs.archived() if is_name(row.id)}
    gone = [row for row in rows.values() if not here.jobs.get(row.id) and trial.tx.names(trial.file(row.id).folder)]
    return [row for row in gone if may_wait(trial, put_back(trial, row).id)]


def put_back(handoff: HandOff, row: Job) -> Job:
    return handoff.jobs.put(row.id, **{column: getattr(row, column) for column in COLUMNS[1:]})


def _looking(here: HandOff, checkout: Checkout) -> HandOff:
    """Apart from the caller's transaction, so that it changes nothing, and damage stops nobody."""
    return HandOff(Transaction(here.tx.location, here.tx.now, writing=False), here.actor, checkout)


# The QA slot. If that is machine-wide, its holder and waiters also stand in the machine's file, and a run needs both.


def live_elsewhere(handoff: HandOff) -> HandOff | None:
    """All worktrees of a repository share one browser."""
    return next((other for other in handoff.neighbours() if other.slot.condition() == HELD), None)


def next_waits_for(handoff: HandOff) -> str | None:
    """What keeps `qa next` from starting the head of the queue."""
    waiting = handoff.slot.queue()
    if not waiting:
        return None
    file = handoff.file(waiting[0])
    frameless = f"{waiting[0]} to claim its own turn" if file.asked_at or file.claim_for else None
    return obstacle(handoff, waiting[0], framed=not frameless) or frameless


def obstacle(handoff: HandOff, job: str, *, framed: bool) -> str | None:
    """What keeps `job` from starting now. Dead claims do not, as starting clears them."""
    found = _someone_before(handoff, job)
    if not found and framed:
        found = frame_in_the_way(handoff, job)
    # Only a writer asks, since a look must not make the script find its lock taken.
    if not found and handoff.tx.writing and not handoff.slot.holds(job):
        found = _running_script(handoff)
    if not found and not handoff.slot.holds(job) and (shared := machine_wide(handoff, job)):
        found = shared.foresee().waits_for
    return found


def _someone_before(handoff: HandOff, job: str) -> str | None:
    if (first := handoff.whole_queue().first_before(job)) is None:
        return None
    where = "" if first.line == handoff.slot.line else f" in {first.checkout}"
    if not first.slot:
        return f"{first.who}, which is ahead in the queue{where and where + ' and has two minutes to take its turn'}"
    if first.doubt(handoff.tx.now) is not None:
        where += f" (its claim is dated {stamp(first.renewed_at or 0)}, so check the clock)"
    return f"{first.who}, which holds the slot{where}"


def frame_in_the_way(handoff: HandOff, job: str) -> str | None:
    below = list(takewhile(lambda frame: not handoff.graph_of(frame).is_qa, handoff.frames))
    if not below:
        return None
    top, workflow = below[-1], workflow_with_qa(handoff, job)
    may_call = workflow.calls_slot_graph(top.graph)
    if top.job != job:
        may_call &= may_share(handoff, workflow, below)
    elif not may_call:  # it may have asked for a verdict that it lacks
        may_call = (request := handoff.parked_request(job)) is not None and request.sender == top.graph
    return None if may_call and len(below) < workflow.max_depth else f"{top.graph} to finish"


def may_share(handoff: HandOff, workflow: Workflow, frames: list[Frame]) -> bool:
    """Whether a job that follows `workflow` may have a frame above those of other jobs."""
    return workflow.shares_stack and all(
        each.graph in workflow and handoff.workflow_of(each.job).shares_stack for each in frames
    )


def workflow_with_qa(handoff: HandOff, job: str) -> Workflow:
    """The job's workflow if that has a QA graph, or else the built-in one. Any job, or none, may use the slot."""
    workflow = handoff.workflow_of(job) if job in handoff.job_ids() else built_in()
    return workflow if workflow.qa_graph else built_in()


def graph_for(handoff: HandOff, job: str) -> Graph:
    """The graph under whose name a job uses the slot."""
    graph = workflow_with_qa(handoff, job).qa_graph
    assert graph
    return graph


def _running_script(handoff: HandOff) -> str | None:
    for each in (handoff, *handoff.neighbours()):
        if _has_a_bus(each.bus) and job_table.script_is_running(each.bus):
            return f"the skill pack's QA script, which runs in {each.checkout}"
    return None


def _has_a_bus(bus: Path) -> bool:
    """Where there is none, a lock file that a failed commit left behind would pass for one."""
    return any(not name.startswith(".") for name in disk.names_in(bus))


def machine_wide(handoff: HandOff, job: str) -> MachineFileClaim | None:
    """The job's claim in the machine's file, if its workflow shares the slot among all repositories."""
    try:
        workflow = handoff.workflow_of(job)
    except BusError:  # a faulty file stops only new jobs
        workflow = handoff.workflow
    return on_machine(handoff, job) if workflow.resources[QA_SLOT].scope == MACHINE else None


def on_machine(handoff: HandOff, job: str) -> MachineFileClaim:
    from bulma_bus.handoff.resources import MachineFileClaim

    return MachineFileClaim(handoff, Resource(QA_SLOT, 1, MACHINE), job, QA_SLOT, token_of_run(job))
