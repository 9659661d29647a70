"""Where a verdict leads, which verdicts a job needs to go there or to end as done, and a person's waiver."""

from __future__ import annotations

from collections.abc import Iterable

from bulma_bus.agents.identity import is_launched, launched_frame
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import is_name
from bulma_bus.core.text import folded, one_line, quoted
from bulma_bus.handoff.envelopes import Work
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import BLOCKED, DONE, DONE_STATUSES, RETURN, Graph
from bulma_bus.handoff.job_table import Job
from bulma_bus.handoff.stack import Frame

NOT_TESTED, WAIVED, DOUBTED = "not tested", "waived", "doubted"


class Given(Frozen):
    """A graph's verdict, and the work that it holds for."""

    graph: str
    status: str
    work: Work


class Unmet(Frozen):
    graph: str
    verdict: str  # the one that is needed of it
    why: str
    given: Given | None  # its latest


def leads_to(handoff: HandOff, frame: Frame, verdict: str) -> str:
    """What follows when `frame` gives `verdict`: a graph, `return` to its caller, or the ending `done` or `blocked`."""
    graph = handoff.graph_of(frame)
    after = RETURN if frame.for_verdict else graph.after(verdict)
    if after in (DONE, BLOCKED) or (after == RETURN and not frame.sender):
        if not (status := graph.ending(verdict)):
            raise BadInput(f"'{one_line(verdict, 40)}' does not end a job. Give one of {', '.join(graph.words)}.")
        return DONE if status in DONE_STATUSES else BLOCKED
    if any(each.graph == after and each.job == frame.job for each in handoff.frames):
        return RETURN  # a graph is on the stack only once, and that one is waiting for this result
    return after


def verdict_of(handoff: HandOff, frame: Frame, status: str, now: Work) -> Given:
    """A verdict holds for the work that its graph was handed, unless that graph is there to make commits."""
    handed = Work.named_in(handoff.request_of(frame))
    is_judging = handoff.workflow_of(frame.job).is_judging(frame.graph) and not handoff.graph_of(frame).delivers
    return Given(frame.graph, status, handed if is_judging and handed.sha else now)


def latest(handoff: HandOff, job: str) -> dict[str, Given]:
    """Each graph's last verdict on the job's own work, the newest last."""
    file, workflow, found = handoff.file(job), handoff.workflow_of(job), dict[str, Given]()
    for each in file.endings():
        is_ending = each.envelope == f"{job}-result"
        if (
            each.graph not in workflow
            or each.other_pr
            or (is_ending and not workflow[each.graph].is_verdict(each.status))
        ):
            continue
        found.pop(each.graph, None)
        found[each.graph] = Given(each.graph, each.status, Work(each.sha, each.uncommitted))
    for name, given in found.items():
        if not given.work.sha and workflow.is_judging(name):  # format 2 kept it only in the result
            found[name] = given.replace(work=Work.named_in(handoff.envelopes.read(file.result_path(name))))
    if (written := handoff.verdict_by_hand()) and written.job.lower() == job.lower():
        found[written.sender] = Given(written.sender, written.status, handoff.judged_in(written))
    return found


def unmet(handoff: HandOff, job: str, target: str, now: Work, giving: Given | None = None) -> list[Unmet]:
    """What keeps a job from `target`, which is a graph or `done`. `giving` is the verdict of this very hop."""
    workflow = handoff.workflow_of(job)
    required = dict(workflow.done_requires if target == DONE else workflow[target].requires)
    giver = workflow.graphs.get(giving.graph) if giving else None
    if giving and giver and not giver.delivers and (not giver.passes or giver.is_pass(giving.status)):
        required = {**giver.requires, **required}
    if not (required or target == DONE):
        return []
    verdicts = latest(handoff, job)
    if giving and giver and giver.is_verdict(giving.status):
        verdicts[giving.graph] = giving
    found = {name: _lack(name, (verdict,), verdicts.get(name), now) for name, verdict in required.items()}
    if target == DONE:
        asked = _asked(handoff, job, giving) | set(verdicts)
        covered = {judge for name in asked for judge in workflow[name].covers}
        needed = asked | _needed_unattended(handoff, job, giver, asked)
        for judge in workflow.graphs.values():
            if judge.passes and judge.name in needed and not found.get(judge.name):
                since = Work() if judge.name in covered else now
                found[judge.name] = _lack(judge.name, judge.passes, verdicts.get(judge.name), since)
    return list(filter(None, found.values()))


def _lack(graph: str, accepted: tuple[str, ...], given: Given | None, now: Work) -> Unmet | None:
    if given is None:
        why = "it has given no verdict"
    elif folded(given.status) not in map(folded, accepted):
        why = f"its latest verdict is {quoted(given.status, 40)}"
    elif moved := now.how_moved(given.work):
        why = f"its {quoted(given.status, 40)} {moved}"
    else:
        return None
    return Unmet(graph, accepted[0], why, given)


def _asked(handoff: HandOff, job: str, giving: Given | None) -> set[str]:
    """The graphs that have yet to answer a request of the job."""
    file, workflow = handoff.file(job), handoff.workflow_of(job)
    answered = [*(each.graph for each in file.endings()), *([giving.graph] if giving else [])]
    found = {name for name, laps in file.laps.items() if name in workflow and laps > answered.count(name)}
    if workflow.qa_graph and awaits_qa(handoff, job):
        found.add(workflow.qa_graph.name)
    return found | file.parked


def awaits_qa(handoff: HandOff, job: str) -> bool:
    """Whether the job's request for QA is queued or being worked on."""
    is_running = handoff.run is not None and handoff.run.job == job
    return is_running or (job in handoff.slot.waiting and not handoff.file(job).asked_at)


def has_asked(handoff: HandOff, job: str) -> bool:
    """Whether a request of the job waits for the main thread. Its worker's `finish` then does not end it."""
    return bool(handoff.file(job).parked) or awaits_qa(handoff, job)


def _needed_unattended(handoff: HandOff, job: str, giver: Graph | None, asked: set[str]) -> set[str]:
    """Nobody sees a launch's work before it counts, so there some judge must, if the job's graphs can call one."""
    own = launched_frame()
    in_launch = (is_launched() and handoff.tx.writing) or (own and own[0] == job)
    if own and own[0] not in handoff.job_ids():  # as on a bus that the project's own tests make
        in_launch = False
    if not (in_launch or handoff.file(job).unattended):
        return set()
    workflow, row = handoff.workflow_of(job), handoff.jobs.get(job)
    graphs = list(filter(None, (workflow.graphs.get(row.kind) if row else None, giver)))
    needed = {name for graph in graphs for name in graph.unattended}
    if needed or any(map(workflow.is_judging, asked)):
        return needed
    return set([name for graph in graphs for name in graph.suggests if workflow[name].passes][:1])


def wanted(handoff: HandOff, frame: Frame, now: Work) -> list[str]:
    """The graphs whose verdicts `frame` lacks for some next hop. It may switch to them, whatever `calls` says."""
    graph = handoff.graph_of(frame)
    found: list[str] = []

    def add_lacks_of(target: str, giving: Given | None = None) -> None:
        found.extend(each.graph for each in unmet(handoff, frame.job, target, now, giving) if each.graph not in found)

    for verdict in graph.words:
        if (target := leads_to(handoff, frame, verdict)) not in (RETURN, BLOCKED):
            add_lacks_of(target, verdict_of(handoff, frame, verdict, now))
    for name in graph.calls:
        add_lacks_of(name)
    for name in found:  # which grows, by what those graphs require in turn
        add_lacks_of(name)
    at_work = {frame.graph, *(each.graph for each in handoff.frames if each.job == frame.job)}
    return [name for name in found if name not in at_work]


def may_be_handed_anew(handoff: HandOff, frame: Frame, now: Work) -> bool:
    """Whether the work has moved under a judge that has no caller to ask it again."""
    opening = handoff.request_of(frame)
    if handoff.actor.worker or not opening or (frame.sender and not (opening.is_result or opening.get("anew"))):
        return False
    return not now.is_lost and bool(now.how_moved(verdict_of(handoff, frame, "", now).work))


def against_ending(handoff: HandOff, job: str, now: Work, giving: Given | None) -> tuple[list[str], list[Unmet]]:
    """To set a job's row to done is to give that ending in the name of the graph that the job is in."""
    causes, workflow, row = [], handoff.workflow_of(job), handoff.jobs.get(job)
    names = (*(each.graph for each in handoff.frames if each.job == job), handoff.file(job).frame, row and row.kind)
    if not giving and (graph := next((workflow[name] for name in names if name and name in workflow), None)):
        ends = (graph.after(word) in (DONE, RETURN) and graph.ending(word) in DONE_STATUSES for word in graph.words)
        if not any(ends):
            causes.append(f"{job} has only come as far as {graph.name}, and no verdict of that ends a job as done.")
        elif not workflow.is_judging(graph.name):
            giving = Given(graph.name, DONE, now)
    missing = unmet(handoff, job, DONE, now, giving)
    return causes + causes_of(f"Ending {job} as done", missing), missing


def ending_refusal(handoff: HandOff, job: str) -> str:
    """Why the job's ending was refused, if it has made no hop since."""
    file = handoff.file(job)
    return file.refused_why if file.refused == DONE else ""


def waive(handoff: HandOff, job: str, mark: str) -> None:
    handoff.file(job).waived = mark
    handoff.log(f"waive {job} {mark}")
    forget(handoff, job)


def forget(handoff: HandOff, job: str) -> None:
    """The job has gone on, so its last refusal is no longer there to be allowed."""
    file = handoff.file(job)
    file.refused = file.refused_work = file.refused_why = file.refused_at = ""


def is_waived(handoff: HandOff, job: str, now: Work) -> bool:
    waived = handoff.file(job).waived
    return waived == now.mark or (now.uncommitted is None and waived.startswith(f"{now.mark}+"))


def doubt(handoff: HandOff, row: Job) -> str:
    """Why a row that was marked done by hand is not believed, or ""."""
    if row.status not in DONE_STATUSES:
        return ""
    file = handoff.file(row.id)
    if file.outcome == row.status and not file.marked:
        return ""
    # Git does not say when the row was marked, so later commits count only while the job is still in hand.
    now = Work()
    if handoff.has_frame(row.id) or (file.task and file.laps):
        from bulma_bus.handoff import requests

        now = requests.present(handoff, row.id, ask=False)
    causes, _ = against_ending(handoff, row.id, now, None)
    return " ".join([f"{row.id} was marked {row.status} by hand.", *causes]) if causes else ""


def caveat(handoff: HandOff, job: str) -> str:
    """What must be said wherever a job is shown as done, or ""."""
    row, file = handoff.jobs.get(job), handoff.file(job)
    if (row.status if row else file.outcome) not in DONE_STATUSES:
        return ""
    if row and doubt(handoff, row):
        return DOUBTED
    if file.waived:
        return WAIVED
    return "" if any(map(handoff.workflow_of(job).is_judging, latest(handoff, job))) else NOT_TESTED


def with_caveats(handoff: HandOff, rows: Iterable[Job]) -> tuple[Job, ...]:
    return tuple(
        row.replace(caveat=caveat(handoff, row.id)) if row.finished and is_name(row.id) else row for row in rows
    )


def causes_of(subject: str, missing: list[Unmet]) -> list[str]:
    return [f"{subject} requires {each.verdict} from {each.graph}, but {each.why}." for each in missing]
