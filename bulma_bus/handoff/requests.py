"""From what a caller asks to the request that is written: whose it is, what it is about, and whether it is a repeat."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

from bulma_bus.errors import BadInput
from bulma_bus.frozen import Frozen
from bulma_bus.handoff.desk import Desk
from bulma_bus.handoff.envelopes import FACTS, RESERVED, Envelope, pull_facts
from bulma_bus.handoff.protocol import QA, REVIEWER, Graph, graph_named
from bulma_bus.handoff.pulls import Pull, check_pull, find_pull
from bulma_bus.store.formats.document import check_fields
from bulma_bus.store.formats.encoding import check_body
from bulma_bus.store.names import check_name, name_from
from bulma_bus.text import one_line

# A folder and a branch in it (empty: whatever is checked out), to that branch's name and commit.
Heads = Mapping[tuple[Path, str], tuple[str, str]]


class HeadNeeded(Exception):
    """Git may not run inside a transaction. The caller reads `args`, a key of `Heads`, and runs the rule again."""


class Ask(Frozen):
    """A caller's arguments, checked."""

    graph: Graph
    job: str | None
    sender: str | None
    pull: Pull | None
    branch: str
    fields: Mapping[str, str]
    body: str
    claim: str | None
    heads: Heads

    @classmethod
    def of(
        cls,
        graph: str,
        *,
        job: str | None = None,
        sender: str | None = None,
        pr_url: str | None = None,
        branch: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        claim: str | None = None,
    ) -> Ask:
        own = check_fields(fields, RESERVED)
        pr_url = pr_url or own.get("pr_url")
        own.pop("pr_url", None)
        check_body(body)
        if branch and (branch.startswith("-") or " " in branch or one_line(branch, 250) != branch):
            raise BadInput(f"'{one_line(branch, 60)}' is not a branch name. Give it as git shows it.")
        return cls(
            graph_named(graph),
            None if job is None else check_name(job, "job id"),
            graph_named(sender).name if sender else None,
            check_pull(str(pr_url)) if pr_url else None,
            branch or "",
            own,
            body,
            claim,
            {},
        )


def pull_of(desk: Desk, job: str) -> Pull | None:
    """The PR that a job is about now."""
    own = [frame for frame in reversed(desk.frames) if frame.job == job]
    # A frame that was sent to another PR stays with that one.
    for frame in own:
        if frame.sender and (request := desk.request_of(frame)) and (pull := find_pull(request.pr_url)):
            return pull
    if (row := desk.board.get(job)) and (pull := find_pull(row.pr)):
        return pull
    for frame in own:
        if (state := desk.states.read(frame.graph)) and (pull := find_pull(state.get("pr_url"))):
            return pull
    parked = desk.trail.read(desk.file(job).request_path(QA.name))
    return find_pull(parked.pr_url) if parked else None


def has_subject(desk: Desk, job: str) -> bool:
    return bool(pull_of(desk, job) or desk.file(job).branch)


def new_job_id(desk: Desk, ask: Ask) -> str:
    """An id for work that came without one. The same PR gets the same id again."""
    if ask.pull:
        stem = f"pr-{ask.pull.number}"
    else:
        stem = name_from(ask.branch) or time.strftime("%Y%m%d-%H%M", time.gmtime(desk.tx.now))
    job, number = desk.spelling(f"{ask.graph.prefix}-{stem}"), 1
    while True:
        if ask.pull:
            free = (other := pull_of(desk, job)) is None or other.same(ask.pull)
        else:
            free = bool(ask.branch) or not (desk.board.get(job) or desk.tx.is_folder(desk.file(job).folder))
        if free:
            return job
        number += 1
        job = f"{ask.graph.prefix}-{stem}-{number}"


def facts_for(desk: Desk, ask: Ask, job: str, sender: str, *, required: bool = True) -> dict[str, str]:
    """What a request is about: as given, else read anew, else inherited from the same job."""
    file, row, active = desk.file(job), desk.board.get(job), desk.active
    own_pull = pull_of(desk, job)
    pull = ask.pull or own_pull
    same_work = own_pull is None or own_pull.same(pull)
    branch = ask.branch or ("" if pull else file.branch)
    if required and not (pull or branch):
        raise BadInput(f"A {ask.graph.request} needs a PR. Add --pr URL, or --branch NAME if there is none.")

    facts = {"tracker_id": row.tracker if row else "", "feature": file.feature} if same_work or ask.job else {}
    if active and active.job == job and (request := desk.request_of(active)) and same_work:
        facts |= {key: request.get(key) for key in FACTS if request.get(key) and not facts.get(key)}
    facts |= pull_facts(pull)

    # What is checked out tells about this PR only if it is this job's folder.
    worktree = Path(row.worktree) if row and row.worktree and Path(row.worktree).is_dir() else None
    folder = worktree or desk.tx.location.checkout.path
    at_work_here = desk.actor.worker or (active.job == job if active else bool(sender) or ask.graph != REVIEWER)
    if folder and (branch or ((same_work or ask.job) and (worktree or at_work_here))):
        if (folder, branch) not in ask.heads:
            raise HeadNeeded(folder, branch)
        name, sha = ask.heads[folder, branch]
        if name and name != facts.get("branch"):  # the inherited commit is another branch's
            facts |= {"branch": name, "sha": ""}
        facts |= {"sha": sha} if sha else {}
        if ask.branch and not sha and desk.tx.location.git:
            desk.tx.warnings.append(f"git knows no branch {ask.branch} here, so the request names no commit.")
    return facts | {"from": sender, "to": ask.graph.name, "type": ask.graph.request, "job_id": job} | dict(ask.fields)


def remember(desk: Desk, ask: Ask, job: str, facts: Mapping[str, str]) -> None:
    """Keep what later requests of this job inherit."""
    row, file = desk.row(job, facts.get("from") or ask.graph.name), desk.file(job)
    if facts.get("pr_url") and (ask.job or not find_pull(row.pr)):
        desk.board.put(job, pr=facts["pr_url"])
    if facts.get("tracker_id"):
        desk.board.put(job, tracker=facts["tracker_id"])
    file.branch = ask.branch or file.branch
    file.feature = facts.get("feature") or file.feature
    file.sha = facts.get("sha") or file.sha


def compose(desk: Desk, ask: Ask, facts: Mapping[str, str], parked: Envelope | None) -> tuple[dict[str, str], str]:
    """A request's fields and body. One that brings no text of its own carries that of the one that was parked."""
    if parked is None or ask.body or ask.fields or parked.get("origin") == "bus":
        return dict(facts), ask.body
    text, own = desk.trail.text(parked), _own_keys(parked)
    return {**facts, **own, **({"text_from": parked.get("text_from") or parked.id} if text or own else {})}, text


def is_repeat(desk: Desk, ask: Ask, envelope: Envelope | None) -> bool:
    """Whether `ask` would say what `envelope` says. The commit does not count, as HEAD may have moved in between."""
    if envelope is None:
        return not (ask.body or ask.fields)
    carried = bool(envelope.get("text_from")) and not (ask.body or ask.fields)
    return (
        (carried or (desk.trail.text(envelope) == ask.body and _own_keys(envelope).keys() <= ask.fields.keys()))
        and all(envelope.get(key) == value for key, value in ask.fields.items())
        and (ask.pull is None or ask.pull.same(find_pull(envelope.pr_url)))
        and ask.branch in ("", envelope.get("branch"))
        and ask.sender in (None, envelope.sender)
    )


def _own_keys(envelope: Envelope) -> dict[str, str]:
    return {key: envelope.get(key) for key in envelope.fields if key not in RESERVED and key not in FACTS}
