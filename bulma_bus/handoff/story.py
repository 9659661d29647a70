"""`job show`: a job's whole story, from its request to its ending.

The job's folder names every result, and its frames name the open requests. The other requests are found by counting
back through the envelopes' numbers, as far as the job's beginning.
"""

from __future__ import annotations

from bisect import bisect_right
from pathlib import Path

from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import check_name
from bulma_bus.core.text import (
    PATH_SHOWN,
    count,
    did_you_mean,
    duration,
    excerpt,
    joined,
    lines,
    one_line,
    paragraphs,
    quoted,
)
from bulma_bus.handoff import answers, verdicts
from bulma_bus.handoff.envelopes import Envelope
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import FINISHED
from bulma_bus.handoff.job_table import QUEUED, RUNNING, Job
from bulma_bus.handoff.records import Answer

MOST_READ = 1000  # envelopes that the job's folder does not name
_COARSE_SECONDS = 0.02  # a file's time may lag the clock by a tick


def of_job(handoff: HandOff, job: str) -> tuple[list[Envelope], bool]:
    """In no order; and whether the search was complete."""
    records, own = handoff.envelopes.records, _in_folder(handoff, job)
    numbers = {records.number(name) for name in (*(each.id for each in own), *_named(handoff, job))} - {0}
    found = {records.number(each.id): each for each in own if records.number(each.id)}
    for number in numbers:
        if envelope := _numbered(handoff, job, number):
            found[number] = envelope
    unnumbered = [each for each in own if not records.number(each.id)]
    began = min((each.get("created_at") for each in unnumbered if not each.is_result), default="")
    last = max(numbers, default=0)
    if aborted := aborted_at(handoff, job):  # the frames that named its last requests are gone
        last = max(last, _last_before(handoff, aborted))
    is_complete = _count_back(handoff, job, found, last, began)
    return [*unnumbered, *found.values()], is_complete


def aborted_at(handoff: HandOff, job: str) -> str:
    """Empty unless it was aborted. An abort writes no envelope, but is the last to write job.md."""
    file = handoff.file(job)
    modified = handoff.tx.modified(file.document.path) if file.aborted else None
    return stamp(modified + _COARSE_SECONDS) if modified else ""


def _named(handoff: HandOff, job: str) -> list[str]:
    file = handoff.file(job)
    frames = [frame for frame in (*handoff.frames, file.queued) if frame and frame.job == job]
    requests = [file.frame_request, *(frame.request for frame in frames)]
    return [*(Path(path).stem for path in requests), *(verdict.envelope for verdict in file.verdicts())]


def _in_folder(handoff: HandOff, job: str) -> list[Envelope]:
    """With those that were set beside a newer one, such as `qa-request-2.md`."""
    folder = handoff.file(job).folder
    endings = ("-request", "-result")
    names = handoff.tx.names(folder, ".md")
    paths = (folder / name for name in names if name[:-3].rstrip("0123456789").rstrip("-").endswith(endings))
    found = list(filter(None, map(handoff.envelopes.read, paths)))
    report = handoff.envelopes.read(handoff.file(job).worker_result)
    counted = {(each.graph, each.at) for each in handoff.file(job).verdicts()}
    return [*found, report] if report and (report.sender, report.get("created_at")) not in counted else found


def _numbered(handoff: HandOff, job: str, number: int) -> Envelope | None:
    envelope = _read(handoff, number)
    return envelope if envelope and envelope.job.lower() == job.lower() else None


def _read(handoff: HandOff, number: int) -> Envelope | None:
    records = handoff.envelopes.records
    return handoff.envelopes.read(records.path(records.id_of(number)))


def _last_before(handoff: HandOff, moment: str) -> int:
    """The highest number that was written by then. An envelope that is gone was pruned, and so is old."""

    def written_at(number: int) -> str:
        envelope = _read(handoff, number)
        return envelope.get("created_at") if envelope else ""

    last = (handoff.tx.read(handoff.envelopes.records.counter) or b"").strip()
    numbers = range(1, int(last) + 1 if last.isdigit() and len(last) < 18 else 1)
    return bisect_right(numbers, moment, key=written_at)


def _count_back(handoff: HandOff, job: str, found: dict[int, Envelope], last: int, began: str) -> bool:
    """Add to `found`. False if it gave up. `began` is empty for a job that has no opening request."""
    earliest, read = min(found, default=last + 1), 0
    for number in range(last, 0, -1):
        if number in found:
            continue
        if not began and number < earliest and earliest in found and not found[earliest].is_result:
            break
        if (read := read + 1) > MOST_READ:
            return False
        if (envelope := _read(handoff, number)) is None:
            continue
        if envelope.job.lower() == job.lower():
            found[number], earliest = envelope, min(earliest, number)
        elif number < earliest and envelope.get("created_at") < began:
            break
    return True


class JobHop(Frozen):
    """A request or a result in a job's story."""

    at: str  # when, in UTC
    sender: str  # the graph that wrote it; empty for a request that started the job
    to: str  # the graph that it was for; empty for a result that ended the job
    type: str  # such as QA_REQUEST
    verdict: str  # empty for a request
    sha: str  # the commit that it was about, if that is known
    envelope: str  # its id
    body: str  # its text
    path: Path | None  # its file; None for a result of which only the verdict is left
    seconds: float | None = None  # for a result, the time since its graph was asked


class JobStory(Frozen):
    """All that the bus knows of one job."""

    id: str  # as the bus spells it
    checkout: str  # the one whose bus has it
    status: str  # that of its row
    finished: bool  # whether that status ends a job
    row: Job | None  # None if it has none in JOBS.md, as when it is archived
    branch: str  # the latest that it named
    pr_url: str  # likewise
    request: Envelope | None  # its first
    hops: tuple[JobHop, ...]  # its requests and results, oldest first
    answers: tuple[Answer, ...]  # what the user has said to it
    frames: tuple[str, ...]  # the graphs that it has on the stack, bottom first
    began_at: str | None  # in UTC
    ended_at: str | None  # None unless it is finished
    seconds: float | None  # from its beginning to its end, or to now
    aborted: str | None  # the reason, if it ended so
    complete: bool  # False if its time saw too many envelopes to search them all for its earlier requests
    task: str | None = None  # the task that it is done for
    caveat: str | None = None  # of a job that is done: `not tested`, `waived` or `doubted`


def story_of(here: HandOff, wanted: str) -> JobStory:
    handoff, job = _find(here, check_name(wanted, "job id"))
    row, file = handoff.jobs.get(job), handoff.file(job)
    envelopes, complete = of_job(handoff, job)
    envelopes.sort(key=lambda each: _place(handoff, _hop(each)))
    hops, status = _hops(handoff, job, envelopes), _status(handoff, job)
    finished, began_at = status in FINISHED, hops[0].at if hops else None
    aborted = ended_at = None
    if finished:
        aborted, ended_at = file.aborted or None, _ended_at(handoff, job, hops)
    return JobStory(
        id=job,
        checkout=str(handoff.checkout),
        status=status,
        finished=finished,
        row=row,
        branch=file.branch or _latest(envelopes, "branch"),
        pr_url=(row and row.pr) or _latest(envelopes, "pr_url"),
        request=next((each for each in envelopes if not each.is_result), None),
        hops=hops,
        answers=tuple(answers.answers(handoff, job)),
        frames=_graphs_on_stack(handoff, job),
        began_at=began_at,
        ended_at=ended_at,
        seconds=_between(began_at, ended_at if finished else stamp(here.tx.now)),
        aborted=aborted,
        complete=complete,
        task=file.task or None,
        caveat=verdicts.caveat(handoff, job) or None,
    )


def _find(here: HandOff, wanted: str) -> tuple[HandOff, str]:
    """This checkout's job, or else another worktree's. The archives are read only if no folder has that name."""
    for spelling_in in (_present, _archived):
        if job := spelling_in(here, wanted):
            return here, job
        found = [(other, job) for other in here.neighbours() if (job := spelling_in(other, wanted))]
        if len(found) > 1:
            places = " and ".join(quoted(str(other.checkout), PATH_SHOWN) for other, _ in found)
            raise BadInput(f"{places} each have a job {wanted}. Name the right checkout with -C.")
        if found:
            return found[0]
    if here.tx.damage:  # which may be what hides it
        raise here.tx.damage[0]
    known = [job for handoff in (here, *here.neighbours()) for job in handoff.job_ids()]
    raise BadInput(f"No checkout of this repository has a job {wanted}. {did_you_mean(wanted, known)}")


def _present(handoff: HandOff, wanted: str) -> str:
    job = handoff.spelling(wanted)
    return job if job in handoff.job_ids() or handoff.tx.is_folder(handoff.bus / "jobs" / job) else ""


def _archived(handoff: HandOff, wanted: str) -> str:
    row = _archived_row(handoff, wanted)
    return row.id if row else ""


def _archived_row(handoff: HandOff, job: str) -> Job | None:
    return next((row for row in reversed(handoff.jobs.archived()) if row.id.lower() == job.lower()), None)


def _status(handoff: HandOff, job: str) -> str:
    if row := handoff.jobs.get(job):
        return row.status
    if job in handoff.job_ids():
        return QUEUED if job in handoff.slot.waiting else RUNNING
    if outcome := handoff.file(job).outcome:
        return outcome
    row = _archived_row(handoff, job)
    return row.status if row else "unknown"


def _graphs_on_stack(handoff: HandOff, job: str) -> tuple[str, ...]:
    return tuple(frame.graph for frame in handoff.frames if frame.job == job)


def _hop(envelope: Envelope) -> JobHop:
    return JobHop(
        at=envelope.get("created_at"),
        sender=envelope.sender,
        to=envelope.to,
        type=envelope.type,
        verdict=(envelope.get("verdict") or envelope.status) if envelope.is_result else "",
        sha=envelope.get("sha"),
        envelope=envelope.id,
        body=envelope.body,
        path=envelope.path,
    )


def _hops(handoff: HandOff, job: str, envelopes: list[Envelope]) -> tuple[JobHop, ...]:
    hops, file, workflow = list(map(_hop, envelopes)), handoff.file(job), handoff.workflow_of(job)
    commits = {each.envelope: each.sha for each in file.endings() if handoff.envelopes.records.number(each.envelope)}
    hops = [hop.replace(sha=commits.get(hop.envelope) or hop.sha) for hop in hops]  # a result may hand on another
    shown = {(hop.envelope, hop.at) for hop in hops}
    for each in file.verdicts():
        if (each.envelope, each.at) not in shown and each.graph in workflow:  # overwritten, pruned or damaged
            kind, sha = workflow[each.graph].result, commits.get(each.envelope, "")
            hops.append(JobHop(each.at, each.graph, "", kind, each.status, sha, each.envelope, "", None))
    hops.sort(key=lambda hop: _place(handoff, hop))
    return tuple(_timed(hops))


def _place(handoff: HandOff, hop: JobHop) -> tuple[str, float]:
    """Within one second, a job's opening comes first and its ending last. Neither has a number."""
    unnumbered = float("inf") if hop.verdict else 0
    return hop.at, handoff.envelopes.records.number(hop.envelope) or unnumbered


def _timed(hops: list[JobHop]) -> list[JobHop]:
    asked: dict[str, str] = {}
    timed = []
    for hop in hops:
        if hop.verdict:
            timed.append(hop.replace(seconds=_between(asked.pop(hop.sender, None), hop.at)))
            asked.setdefault(hop.to, hop.at)  # a caller was at work already
        else:
            timed.append(hop)
            asked.setdefault(hop.sender, hop.at)
            asked[hop.to] = hop.at
    return timed


def _ended_at(handoff: HandOff, job: str, hops: tuple[JobHop, ...]) -> str | None:
    """A row that was finished by hand has no time."""
    if aborted := aborted_at(handoff, job):
        return max([aborted, *(hop.at for hop in hops[-1:])])
    return hops[-1].at if hops and hops[-1].verdict and handoff.file(job).outcome else None


def _latest(envelopes: list[Envelope], key: str) -> str:
    return next((each.get(key) for each in reversed(envelopes) if each.get(key)), "")


def _between(start: str | None, end: str | None) -> float | None:
    first, last = parse_time(start or ""), parse_time(end or "")
    return None if first is None or last is None else max(0.0, last - first)


REQUEST_SHOWN = 2000
TEXT_SHOWN = 1000
HOPS_SHOWN = 40


def story_text(job: JobStory) -> str:
    return paragraphs(_heading(job), _events(job), _ending(job))


def _heading(job: JobStory) -> str:
    row = job.row
    facts = {
        "kind": row and row.kind,
        "lane": row and row.lane,
        "task": job.task,
        "tracker": row and row.tracker,
        "branch": job.branch,
        "PR": job.pr_url,
    }
    return lines(
        joined(", ", f"Job {job.id}: {quoted(job.status, 60)}", job.caveat),
        joined(", ", *(f"{name} {quoted(value, 200)}" for name, value in facts.items() if value)),
        f"Checkout: {quoted(job.checkout, PATH_SHOWN)}",
        row and row.worktree and f"Worktree: {quoted(row.worktree, PATH_SHOWN)}",
    )


def _events(job: JobStory) -> str:
    if not job.hops:
        return "No request or result of it is on the bus."
    first, *later = job.hops
    events = [(hop.at, _hop_text(hop, TEXT_SHOWN)) for hop in later[-HOPS_SHOWN:]]
    events += [(answer.at, _answer(answer)) for answer in job.answers]
    events.sort(key=lambda event: event[0])
    return lines(
        _hop_text(first, REQUEST_SHOWN),
        not job.complete and "(Some earlier requests may be missing here. history lists every hop.)",
        len(later) > HOPS_SHOWN and f"({count(len(later) - HOPS_SHOWN, 'hop')} left out; --json has them)",
        *(text for _, text in events),
    )


def _hop_text(hop: JobHop, room: int) -> str:
    sender, to = (name and quoted(name, 40) for name in (hop.sender, hop.to))
    words = (
        quoted(hop.at, 40),
        joined("→", sender, to),
        quoted(hop.type, 60),
        hop.verdict and quoted(hop.verdict, 60),
        hop.sha and f"at {quoted(hop.sha[:10])}",
        hop.seconds is not None and f"after {duration(hop.seconds)}",
    )
    return lines(joined(" ", *words), excerpt(hop.body, room, "--json"))


def _answer(answer: Answer) -> str:
    what = "an agent relayed the user's answer to" if answer.relayed else "the user answered"
    heading = f"{one_line(answer.at, 40)} {what} {quoted(answer.question)}"
    heading += f", and allowed {one_line(answer.allowed, 80)}" if answer.allowed else ""
    return lines(heading, excerpt(answer.text, TEXT_SHOWN, "--json"))


def _ending(job: JobStory) -> str:
    time = job.seconds is not None and f"after {duration(job.seconds)}"
    if not job.finished:
        return lines(joined(" ", "Not finished", time) + ".", job.frames and f"On the stack: {' → '.join(job.frames)}")
    when = job.ended_at and f"at {quoted(job.ended_at, 40)}"
    if job.aborted:
        return joined(" ", "Aborted", when, time) + f": {quoted(job.aborted, TEXT_SHOWN)}."
    return joined(" ", f"Ended as {job.status}", when, time) + "."
