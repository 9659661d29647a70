"""`bus.progress`, `bus.worktree`, `bus.artifact` and `bus.approval`."""

from __future__ import annotations

import os

from bulma_bus.agents import membership
from bulma_bus.agents.actor import Actor
from bulma_bus.agents.identity import require_person
from bulma_bus.agents.roster import Roster
from bulma_bus.api.group import Group
from bulma_bus.context import Context
from bulma_bus.errors import BadInput, LeaseLost
from bulma_bus.mail.sending import Draft
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services.outbox import send_once
from bulma_bus.services.task_mail import on_the_board, worktree_of
from bulma_bus.store import repository
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import check_title
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction
from bulma_bus.tasks import approvals, artifacts, claims
from bulma_bus.tasks.approvals import Approval
from bulma_bus.tasks.artifacts import Artifact
from bulma_bus.tasks.board import CLAIMED, TaskBoard
from bulma_bus.text import did_you_mean, one_line
from bulma_bus.views.agents import Agent, Progress, agent_of

PROGRESS_STATES = ("start", "update", "done", "error")


def record_progress(
    context: Context, state: str, text: str, task: str | None, private: bool, to: str | None, key: str | None
) -> Progress:
    if (state := state.lower()) not in PROGRESS_STATES:
        raise BadInput(f"'{one_line(state, 40)}' is not a kind of progress. {did_you_mean(state, PROGRESS_STATES)}")
    text = check_title(text, "Progress")
    refuse_approval_codes(text)

    def rule(tx: Transaction, actor: Actor) -> Progress:
        member = membership.own_record(tx, actor)
        line = Progress(actor.name, state, text, TaskBoard(tx).get(task).id if task else None, stamp(tx.now))

        def record() -> str:
            _renew_for_progress(tx, actor, line)
            if not private:
                member.progress, member.progress_state, member.progress_at = text, state, line.at
                member.progress_task = line.task or ""
                Roster(tx).save(member)
            cells = (line.at, state, line.task or "-", "private" if private else "public", one_line(text))
            tx.append(member.document.path.with_name(f"{member.name}.progress.log"), " ".join(cells))
            return send_once(tx, actor, Draft(to, f"{state}: {text}", "note", task=line.task), None).id if to else ""

        once(tx, f"progress {actor.name}", key, (state, text, line.task, private, to), record)
        return line

    return context.write(rule)


def _renew_for_progress(tx: Transaction, actor: Actor, line: Progress) -> None:
    with on_the_board(tx, actor) as board:
        if line.task:
            # A holder may still have its last word on a task that it has just ended.
            task = board.get(line.task)
            if task.status == CLAIMED or task.holder != actor.name or line.state not in ("done", "error"):
                claims.renew(board, actor, task, None)
            return
        for task in board.held_by(actor.name):
            try:
                claims.renew(board, actor, task, None)
            except LeaseLost as error:
                tx.warnings.append(str(error))


class Worktrees(Group):
    def bind(self, path: os.PathLike[str] | str | None = None) -> Agent:
        """Take a checkout of this repository, by default the current one, for the caller alone."""
        location = self._context.location
        folder = os.path.join(location.start, path or "")
        top, project, _ = repository.locate(folder)
        if not os.path.isdir(folder) or project != str(location.project):
            raise BadInput(
                f"{os.path.abspath(folder)} is no checkout of {location.project}. Make one with git worktree add."
            )
        return self._context.write(lambda tx, actor: agent_of(tx, membership.bind_worktree(tx, actor, top)))


class Artifacts(Group):
    def add(self, kind: str, ref: str, *, task: str | None = None, key: str | None = None) -> Artifact:
        """Pin a commit, or a file in the caller's worktree."""
        context = self._context
        pinned = artifacts.pin(kind.lower(), str(ref), context.read(worktree_of), context.location.start)

        def rule(tx: Transaction, actor: Actor) -> Artifact:
            records, fields = artifacts.records(tx), pinned | {"task": TaskBoard(tx).get(task).id if task else ""}
            origin = {"agent": actor.name, "trust": actor.trust, "created_at": stamp(tx.now)}
            new, repeat = once(
                tx, f"artifact {actor.name}", key, fields, lambda: records.create(fields | origin, "").path.stem
            )
            return Artifact.of(records.get(new)).replace(already_done=repeat)

        return context.write(rule)

    def list(self, *, task: str | None = None) -> tuple[Artifact, ...]:
        def view(tx: Transaction, _: Actor) -> tuple[Artifact, ...]:
            wanted = TaskBoard(tx).get(task).id if task else None
            return tuple(
                each for each in map(Artifact.of, artifacts.records(tx).documents()) if wanted in (None, each.task)
            )

        return self._context.read(view, who="unchecked", scan=True)

    def show(self, artifact: str) -> Artifact:
        """Also says whether it has changed since it was added."""
        return artifacts.compare(
            self._context.read(lambda tx, _: Artifact.of(artifacts.records(tx).get(artifact)), who="unchecked")
        )


class Approvals(Group):
    def grant(self, operation: str, *, task: str) -> Approval:
        """As a person, make a one-time code for the task's holder."""
        operation = approvals.check_operation(operation)

        def rule(tx: Transaction, actor: Actor) -> Approval:
            require_person(actor, "grant an approval")
            return approvals.grant(board := TaskBoard(tx), board.get(task), operation)

        return self._context.write(rule, who="anyone")

    def use(self, code: str, *, task: str, operation: str) -> Approval:
        """Spend a code. Do the operation only if this returns."""
        operation = approvals.check_operation(operation)

        def rule(tx: Transaction, actor: Actor) -> Approval:
            with on_the_board(tx, actor) as board:
                return approvals.use(board, actor, board.get(task), code, operation)

        return self._context.write(rule)
