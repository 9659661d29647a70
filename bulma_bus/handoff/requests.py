"""From what a caller asks to the request that is written: whose it is, what work it is about, and if it is a repeat."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from bulma_bus.core import repository
from bulma_bus.core.document import check_fields
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import check_name, name_from
from bulma_bus.core.text import check_body, one_line, quoted
from bulma_bus.handoff import workflow
from bulma_bus.handoff.envelopes import (
    FACTS,
    RESERVED,
    Envelope,
    Pull,
    Work,
    check_pull,
    find_pull,
    pull_facts,
    same_commit,
)
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import Graph, graph_name
from bulma_bus.handoff.stack import Frame
from bulma_bus.handoff.workflow import Workflow, built_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def worktree_of(handoff: HandOff, job: str) -> Path | None:
    row = handoff.jobs.get(job)
    return Path(row.worktree) if row and row.worktree and Path(row.worktree).is_dir() else None


def checked_out(handoff: HandOff, job: str, branch: str = "", *, ask: bool = True) -> Work:
    """`branch`; else the head of the job's worktree; else the tip of its branch; else what is checked out.

    A view may not `ask` git, and goes by git's files.
    """
    worktree, location = worktree_of(handoff, job), handoff.tx.location
    folder = worktree or (location.checkout if handoff.actor.worker else handoff.checkout).path
    branch = branch or ("" if worktree else handoff.file(job).branch)
    if folder is None or not (location.git or worktree):
        return Work(branch=branch)
    if branch:  # its uncommitted changes are where it is checked out
        folders = (folder, *(each.path for each in location.worktrees() if each.path))
        if there := next((each for each in folders if repository.branch_of(str(each)) == branch), None):
            folder, branch = there, ""
    if not (ask or (look_at, folder, branch) in handoff.from_git):
        return Work(repository.commit_of(str(folder), branch) or handoff.file(job).sha, branch=branch)
    found = handoff.ask_git(look_at, folder, branch)
    if ask and found.complaint and found.complaint not in handoff.tx.warnings:
        handoff.tx.warnings.append(found.complaint)
    return found


def present(handoff: HandOff, job: str, branch: str = "", *, ask: bool = True) -> Work:
    """The job's own. Of a PR that is not worked on here, no commit is known until this checkout moves."""
    row, file = handoff.jobs.get(job), handoff.file(job)
    if branch or file.sha or file.branch or not (row and row.pr) or row.worktree:
        return checked_out(handoff, job, branch, ask=ask)
    here = checked_out(handoff, job, ask=ask) if file.taken_up_at else Work()
    return Work() if here.sha == file.taken_up_at else here


def look_at(folder: Path, branch: str) -> Work:
    """Ask git for what is checked out, or for the tip of `branch`."""
    from bulma_bus.core import git

    complaints: list[str] = []
    name, sha = git.head(folder, branch, complaints.append)
    if complaints:
        sha = repository.commit_of(str(folder), branch)
        return Work(sha, branch=name, complaint="" if sha else complaints[0])
    if not branch and sha:
        return Work(sha, git.uncommitted(folder), name)
    return Work(sha, "", name, is_lost=bool(branch and not sha))


class Request(Frozen):
    """What a caller asks of a rule. What is then written to disk is an `Envelope`."""

    graph: str
    job: str | None = None
    pr_url: str | None = None
    branch: str = ""
    fields: Mapping[str, Any] = {}
    body: str = ""
    sender: str | None = None
    claim: str | None = None
    pull: Pull | None = None  # `checked` reads it from `pr_url`
    checked_under: Workflow | None = None

    @property
    def workflow(self) -> Workflow:
        """Its job's, once it is checked."""
        return self.checked_under or built_in()

    @property
    def has_text(self) -> bool:
        return bool(self.body or self.fields)

    def checked(self, workflow: Workflow) -> Request:
        """The same with its names in their plain forms, as the rules need it. Raises BadInput."""
        return self.well_formed().under(workflow)

    def under(self, workflow: Workflow) -> Request:
        sender = workflow.named(self.sender).name if self.sender else None
        return self.replace(graph=workflow.named(self.graph).name, sender=sender, checked_under=workflow)

    def well_formed(self) -> Request:
        """The part of `checked` that needs no workflow."""
        fields, branch = check_fields(self.fields, RESERVED), self.branch
        pr_field = fields.pop("pr_url", None)
        pr_url = self.pr_url or pr_field
        check_body(self.body)
        if branch.startswith("-") or " " in branch or one_line(branch, 250) != branch:
            raise BadInput(f"'{one_line(branch, 60)}' is not a branch name. Give it as git shows it.")
        if self.job is not None:
            check_name(self.job, "job id")
        return self.replace(fields=fields, pull=check_pull(str(pr_url)) if pr_url else None)


def for_start(handoff: HandOff, request: Request) -> Request:
    """Under the workflow of its job. A finished job starts again under the one in force, if that has the graph."""
    job = handoff.spelling(request.job) if request.job else ""
    if not job:
        repeats = handoff.active and handoff.active.graph == graph_name(request.graph)
        return request.under(handoff.workflow if repeats else handoff.workflows.for_new_job())
    is_over = handoff.jobs.is_finished(job) or job not in handoff.job_ids()
    if is_over and not handoff.has_frame(job) and graph_name(request.graph) in handoff.workflows.for_new_job():
        return request.under(handoff.workflows.for_new_job())
    return request.under(handoff.workflow_of(job))


def for_hop(handoff: HandOff, request: Request, otherwise: str = "") -> Request:
    """Under the workflow of the job that is named; else of the active one; else of `otherwise`; else the new one."""
    job = handoff.spelling(request.job) if request.job else ""
    if job not in handoff.job_ids():
        job = handoff.active.job if handoff.active else job or otherwise
    return request.under(handoff.workflow_of(job) if job else handoff.workflows.for_new_job())


def pin(handoff: HandOff, request: Request, job: str) -> None:
    """Have the job follow the request's workflow. A new one must not miss the team's because its file has gone."""
    checkout, location = handoff.checkout.path, handoff.tx.location
    is_new = job not in handoff.job_ids() or (handoff.jobs.is_finished(job) and not handoff.has_frame(job))
    if is_new and checkout and location.git and not location.workflow:
        handoff.ask_git(workflow.check_not_lost, checkout)
    handoff.workflows.pin(job, request.workflow)


def pull_of(handoff: HandOff, job: str) -> Pull | None:
    """The PR that a job is about now."""
    return next(filter(None, map(find_pull, _links(handoff, job))), None)


def _links(handoff: HandOff, job: str) -> Iterator[str]:
    """Wherever a job's PR may be written down, best first."""
    own = [frame for frame in reversed(handoff.frames) if frame.job == job]
    for frame in own:  # a frame that was sent to another PR stays with that one
        if frame.sender and (opening := handoff.request_of(frame)):
            yield opening.pr_url
    if row := handoff.jobs.get(job):
        yield row.pr
    for frame in own:
        if state := handoff.states.read(frame.graph):
            yield state.get("pr_url")
    if parked := handoff.parked_request(job):
        yield parked.pr_url


def job_or_new(handoff: HandOff, request: Request) -> str:
    """The job that is named; else the active one; else a new one."""
    if request.job:
        return handoff.spelling(request.job)
    return handoff.active.job if handoff.active else new_job_id(handoff, request)


def has_subject(handoff: HandOff, job: str) -> bool:
    return bool(pull_of(handoff, job) or handoff.file(job).branch or worktree_of(handoff, job))


def can_ask(handoff: HandOff, job: str) -> bool:
    """Whether a request of this job needs no further --pr or --branch."""
    return not handoff.workflow_of(job).needs_subject or has_subject(handoff, job)


def new_job_id(handoff: HandOff, request: Request) -> str:
    """An id for work that came without one. The same PR gets the same id again."""
    if request.pull:
        stem = f"pr-{request.pull.number}"
    else:
        stem = name_from(request.branch) or time.strftime("%Y%m%d-%H%M", time.gmtime(handoff.tx.now))
    stem = f"{request.workflow[request.graph].prefix}-{stem}"
    job, number = handoff.spelling(stem), 1
    while True:
        if request.pull:
            free = (other := pull_of(handoff, job)) is None or other.same(request.pull)
        else:
            free = bool(request.branch) or not (handoff.jobs.get(job) or handoff.tx.is_folder(handoff.file(job).folder))
        if free:
            return job
        number += 1
        job = f"{stem}-{number}"


def facts_for(handoff: HandOff, request: Request, job: str, sender: str, *, required: bool = True) -> dict[str, str]:
    """What a request is about: as given, else read anew, else inherited from the same job."""
    graph, file, own_pull = request.workflow[request.graph], handoff.file(job), pull_of(handoff, job)
    pull = request.pull or own_pull
    if required and not (pull or request.branch):
        _check_subject(handoff, request, job)

    same_work = own_pull is None or own_pull.same(pull)
    this_job = same_work or bool(request.job)
    facts = _inherited(handoff, job, same_work) if this_job else {}
    facts |= pull_facts(pull)
    if request.branch or (this_job and (not pull or file.branch or _has_own_folder(handoff, graph, job, sender))):
        facts |= about(handoff, request, checked_out(handoff, job, request.branch))
    elif this_job and file.sha:  # another job's work is checked out
        facts["sha"] = file.sha
    return facts | {"from": sender, "to": graph.name, "type": graph.request, "job_id": job} | dict(request.fields)


def _check_subject(handoff: HandOff, request: Request, job: str) -> None:
    if request.workflow.needs_subject and not has_subject(handoff, job):
        kind = request.workflow[request.graph].request
        raise BadInput(f"A {kind} needs a PR. Add --pr URL, or --branch NAME if there is none.")


def about(handoff: HandOff, request: Request, found: Work) -> dict[str, str]:
    """What an envelope says of the work. A commit that the caller names has no uncommitted changes."""
    if request.branch and found.is_lost:
        handoff.tx.warnings.append(f"git knows no branch {quoted(found.branch)} here, so the request names no commit.")
    named = request.fields.get("sha", found.sha)
    return (found if same_commit(named, found.sha) else Work(named, "", found.branch)).facts


def other_pull(handoff: HandOff, frame: Frame) -> str:
    """The PR that a frame was sent to, if that is not its job's own."""
    opening, row = handoff.request_of(frame) if frame.sender else None, handoff.jobs.get(frame.job)
    sent_to, own = find_pull(opening.pr_url if opening else ""), find_pull(row.pr if row else "")
    return sent_to.url if sent_to and own and not sent_to.same(own) else ""


def _inherited(handoff: HandOff, job: str, same_work: bool) -> dict[str, str]:
    row, active = handoff.jobs.get(job), handoff.active
    facts = {"tracker_id": row.tracker if row else "", "feature": handoff.file(job).feature}
    if active and active.job == job and (opening := handoff.request_of(active)) and same_work:
        facts |= {key: opening.get(key) for key in FACTS if opening.get(key) and not facts.get(key)}
    return facts


def _has_own_folder(handoff: HandOff, graph: Graph, job: str, sender: str) -> bool:
    """What is checked out tells about a job's PR only in a folder where that job is worked on."""
    if handoff.actor.worker or worktree_of(handoff, job):
        return True
    if handoff.active:
        return handoff.active.job == job
    return bool(sender) or graph.starts_from_head


def remember(handoff: HandOff, request: Request, job: str, facts: Mapping[str, str]) -> None:
    """Keep what later requests of this job inherit."""
    row, file = handoff.row(job, facts.get("from") or request.graph), handoff.file(job)
    if facts.get("pr_url") and (request.job or not find_pull(row.pr)):
        handoff.jobs.put(job, pr=facts["pr_url"])
    if facts.get("tracker_id"):
        handoff.jobs.put(job, tracker=facts["tracker_id"])
    file.branch = request.branch or file.branch
    if handoff.actor.worker and handoff.elsewhere and not row.worktree:  # the main thread has another one checked out
        file.branch = file.branch or facts.get("branch", "")
    file.feature = facts.get("feature") or file.feature
    file.sha = facts.get("sha") or file.sha


def compose(
    handoff: HandOff, request: Request, facts: Mapping[str, str], parked: Envelope | None
) -> tuple[dict[str, str], str]:
    """A request's fields and body. One that brings no text of its own carries that of the one that was parked."""
    if parked is None or request.has_text or parked.get("origin") == "bus":
        return dict(facts), request.body
    text, own = handoff.envelopes.text(parked), _own_keys(parked)
    return {**facts, **own, **({"text_from": parked.get("text_from") or parked.id} if text or own else {})}, text


def is_repeat(handoff: HandOff, request: Request, envelope: Envelope | None) -> bool:
    """Whether `request` would say what `envelope` says. The commit does not count, as HEAD may have moved since."""
    if envelope is None:
        return not request.has_text
    carried = bool(envelope.get("text_from")) and not request.has_text
    same_keys = _own_keys(envelope).keys() <= request.fields.keys()
    return (
        (carried or (handoff.envelopes.text(envelope) == request.body and same_keys))
        and all(envelope.get(key) == value for key, value in request.fields.items())
        and (request.pull is None or request.pull.same(find_pull(envelope.pr_url)))
        and request.branch in ("", envelope.get("branch"))
        and request.sender in (None, envelope.sender)
    )


def _own_keys(envelope: Envelope) -> dict[str, str]:
    return {key: envelope.get(key) for key in envelope.fields if key not in RESERVED and key not in FACTS}
