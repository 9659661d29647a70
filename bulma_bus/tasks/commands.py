"""The commands for the board, and for progress, worktrees, artifacts and approvals."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from bulma_bus.agents import identity, membership
from bulma_bus.agents.identity import Actor
from bulma_bus.agents.membership import working_folder
from bulma_bus.core.errors import BadInput
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import as_tuple, check_body
from bulma_bus.core.transaction import Transaction
from bulma_bus.mail.agents import Agent, Progress, agent_of
from bulma_bus.tasks import adding, approvals, artifacts, changing, claims, importing, text, work
from bulma_bus.tasks.adding import Plan
from bulma_bus.tasks.approvals import Approval
from bulma_bus.tasks.artifacts import Artifact
from bulma_bus.tasks.files import FINISHED, TaskBoard, TaskFile
from bulma_bus.tasks.importing import Imported
from bulma_bus.tasks.paths import PathCheck
from bulma_bus.tasks.records import Task, check_state, listed, task_of
from bulma_bus.tasks.seam import with_board
from bulma_bus.verbs import (
    BODY,
    CLAIM,
    DRY_RUN,
    KEY,
    PERSON_ONLY,
    READS,
    READS_AS_AGENT,
    TASK,
    WRITES_AS_AGENT,
    Group,
    Param,
    command,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from typing import Any, overload

    Change = Callable[[TaskBoard, Actor, TaskFile], bool | None]  # it returns whether its effect stood already

_ID = Param("task", "ID", "the task's id or number")
_IDS = Param("task", "ID...", "the tasks' ids or numbers; all are changed, or none")
_OPERATIONS = "delete, deploy, production, spend, force-push, public-contract or scope"


def _ids(needs: Sequence[str | int] | str) -> tuple[str, ...]:
    return tuple(",".join(as_tuple(needs)).replace(",", " ").split())


def _with_one_or_more(method: str) -> Callable[..., object]:
    """The command line gives a list of ids even if there is one, whose result is that task alone."""

    def call(api: TaskApi, task: Sequence[str], **others: Any) -> object:
        return getattr(api, method)(task[0] if len(task) == 1 else task, **others)

    return call


def _changed(found: Task | Sequence[Task]) -> str:
    return "\n".join(map(text.changed, [found] if isinstance(found, Task) else found))


class ProgressVerbs(Group):
    """The method of `Bus` with which an agent says what it is doing."""

    @command(
        "progress",
        WRITES_AS_AGENT,
        "Say what you are doing, waking nobody",
        Param("state", "STATE", "start, update, done or error"),
        Param("text", "TEXT", "one line"),
        TASK.replace(help="the task to renew (default: all that you hold)"),
        Param("private", "--private", "keep it out of status"),
        Param("to", "--to NAME", "also mail it"),
        KEY,
        example="update 'The route works; writing its tests.'",
        text=text.progress,
    )
    def progress(
        self,
        state: str,
        text: str,
        *,
        task: str | int | None = None,
        private: bool = False,
        to: str | None = None,
        key: str | None = None,
    ) -> Progress:
        """Record one line on what the caller is doing, and return it. `state` is start, update, done or error.

            bus.progress("update", "The parser is done; writing its tests", task="task-0007")

        It renews the caller's claim on `task`, or else on all its tasks. Others see the line in `status` unless it
        is `private`, and nobody is woken unless it is also mailed `to` someone.

        Raises `BadInput` for an unknown state, task or recipient, and `LeaseLost` if `task` is not the caller's.
        """
        return work.record_progress(self._context, state, text, task, private, to, key)


class TaskApi(Group):
    """The board of tasks, which all worktrees share. One agent at a time holds a task.

        task = ada.task.add("Write the parser", paths=["src/parser"])
        bob.task.claim(task.id)
        bob.task.done(task.id, body="It handles nested lists too.")

    A task is named by its id, such as `task-0007`, or by its number; an unknown one is `BadInput`. Where a method
    takes `claim`, that is the token in `Task.claim`, and giving it makes the call fail if the claim is a newer one.
    """

    @command(
        "task add",
        WRITES_AS_AGENT,
        "Put a task on the board",
        Param("title", "TITLE", "one line"),
        Param("needs", "--needs ID", "a task that must complete first; repeatable"),
        Param("paths", "--path PATH", "a file or folder that it may change, from the repository's top; repeatable"),
        Param("assign", "--assign NAME", "the agent that it is meant for"),
        Param("budget", "--budget KEY=N", "seconds, turns, tokens or cost; repeatable"),
        BODY,
        KEY,
        example="'Add the login route' --path src/api --assign bob",
        text=text.changed,
    )
    def add(
        self,
        title: str,
        *,
        needs: Sequence[str | int] | str = (),
        paths: Sequence[os.PathLike[str] | str] | str = (),
        assign: str | None = None,
        budget: Mapping[str, object] | None = None,
        body: str = "",
        key: str | None = None,
    ) -> Task:
        """Add a task, and return it.

        It opens once the tasks that it `needs` are completed, and the agent in `assign` then gets mail. `paths` are
        the files and folders that it may touch: two agents cannot hold tasks whose paths overlap. `budget` limits
        its `seconds`, `turns`, `tokens` or `cost`. Raises `BadInput` for an unknown need, agent or budget, or a path
        outside the repository.
        """
        plan = Plan(title, _ids(needs), as_tuple(paths), assign, dict(budget or {}), body)

        def rule(board: TaskBoard, actor: Actor) -> Task:
            scope = f"task {actor.name}"
            task_id, repeat = once(board.tx, scope, key, plan.to_json(), lambda: adding.add(board, actor, plan).id)
            return task_of(board, board.get(task_id)).replace(already_done=repeat)

        return self._context.write(with_board(rule), who="named or script")

    @command(
        "task list",
        READS,
        "List the unfinished tasks",
        Param("state", "--status S", "waiting, open, claimed, completed, blocked, cancelled or exhausted"),
        Param("all", "--all", "the finished ones too"),
        example="--status open",
        text=text.listing,
        key="tasks",
    )
    def list(self, *, state: str | None = None, all: bool = False) -> tuple[Task, ...]:
        """Return the unfinished tasks, or those in one `state`, or `all`: oldest first, and without their results.

        Raises `BadInput` for a state that is not one of `Task.state`.
        """
        wanted = check_state(state or "")
        finished = all or wanted in FINISHED
        return self._context.read(lambda tx, _: listed(TaskBoard(tx), wanted, finished), who="unchecked", scan=finished)

    @command(
        "task claim",
        WRITES_AS_AGENT,
        "Take a task, for one lease",
        _ID.replace(usage="[ID]"),
        Param("next", "--next", "the oldest that is free for you, or the one that you hold"),
        Param("wait", "--wait SECONDS", "with --next: wait this long for one, then exit 4"),
        example="--next",
        text=text.claimed,
    )
    def claim(self, task: str | int | None = None, *, next: bool = False, wait: float | None = None) -> Task:
        """Claim one task, or with `next` the oldest that is free, and return it.

            task = bus.task.claim(next=True, wait=60)

        `next` prefers tasks that are assigned to the caller, and a caller that holds one gets that again. A claim
        expires unless `renew` or `Bus.progress` keeps it, and another agent may then take the task over.

        Raises `Refused` if the task is not open, is someone else's or overlaps another agent's, or if none is free.
        With `wait`, it waits that many seconds for one and then raises `TimedOut`. Raises `BadInput` unless exactly
        one of `task` and `next` is given.
        """
        return work.claim(self._context, task, next, wait)

    @command(
        "task done",
        WRITES_AS_AGENT,
        "Complete your task, and mail the result to its creator",
        _ID,
        Param("artifacts", "--artifact ID", "what it produced; repeatable"),
        BODY,
        CLAIM,
        Param("no_change", "--no-change", "under run: the task needs no commit"),
        example="task-0001 --body 'The route is in, with tests.'",
        text=text.done,
    )
    def done(
        self,
        task: str | int,
        *,
        artifacts: Sequence[str | int] | str = (),
        body: str = "",
        claim: str | None = None,
        no_change: bool = False,
    ) -> Task:
        """Complete the caller's task, and mail the result in `body` to its creator. `artifacts` are ids of artifacts.

        Returns the task, whose `opened` names the tasks that this has opened. Raises `LeaseLost` if the caller does
        not hold it, and `Refused` if its budget is spent, its job is unfinished or it already has another result.

        A task that `run` works on is only handed in, and `Refused` says so if `run` would not accept its work. That
        takes a commit on its branch, unless `no_change` is given. With a job, that is noted for the job's ending.
        """
        return work.complete(self._context, str(task), as_tuple(artifacts), body, claim, no_change)

    @command(
        "task block",
        WRITES_AS_AGENT,
        "Give your task up, and tell its creator why",
        _ID,
        Param("reason", "REASON", "what is in the way"),
        CLAIM,
        example="task-0001 'It needs a deploy approval.'",
        text=text.changed,
    )
    def block(self, task: str | int, reason: str, *, claim: str | None = None) -> Task:
        """Give up the caller's task, tell its creator why, and return it. Tasks that need it are blocked too.

        Raises `BadInput` if the reason is empty or too long, and `LeaseLost` if the caller does not hold the task.
        """
        if not (reason := claims.check_reason(reason)):
            raise BadInput("Say why the task is blocked, so that its creator can act on it.")
        return self._change(task, partial(claims.block, token=claim, reason=reason))

    @command("task show", READS, "Show one task", _ID, example="1", text=text.shown)
    def show(self, task: str | int) -> Task:
        """Return one task, with its result, its prerequisites' results, and its questions and answers."""

        def view(tx: Transaction, caller: Actor) -> Task:
            board = TaskBoard(tx)
            return task_of(board, board.get(str(task)), identity.whoever(tx, caller))

        return self._context.read(view, who="unchecked")

    @command(
        "task edit",
        WRITES_AS_AGENT,
        "Change a task that you created, and tell its holder",
        _ID,
        Param("title", "--title TEXT", "one line"),
        Param("needs", "--needs ID", "replaces its prerequisites; repeatable; '' for none"),
        Param("paths", "--path PATH", "replaces its paths; repeatable; '' for none"),
        Param("assign", "--assign NAME", "the agent that it is meant for; '' for nobody"),
        BODY,
        example="3 --needs 1 --needs 2",
        text=text.shown,
    )
    def edit(
        self,
        task: str | int,
        *,
        title: str | None = None,
        needs: Sequence[str | int] | str | None = None,
        paths: Sequence[os.PathLike[str] | str] | str | None = None,
        assign: str | None = None,
        body: str | None = None,
    ) -> Task:
        """Replace the fields that are given, tell the task's holder, and return the task. An empty value clears one.

            bus.task.edit(3, needs=[1, 2], assign="")

        Raises `BadInput` as `add` does, and if the needs would form a cycle. Raises `Refused` if the caller is neither
        its creator nor a person, if it is finished, or if it is claimed and its holder could not claim it as edited.
        """
        given: dict[str, object] = {"title": title, "assign": assign, "body": body}
        given["needs"] = None if needs is None else _ids(needs)
        given["paths"] = None if paths is None else tuple(filter(None, as_tuple(paths)))
        given = {key: value for key, value in given.items() if value is not None}
        return self._change(task, partial(changing.edit, given=given), for_scripts=True)

    @command(
        "task import",
        WRITES_AS_AGENT.asking(),
        "Add what is open and new in a checklist, a list of issues or a plan",
        Param("file", "FILE", "Markdown, JSON, JSON Lines or YAML; - reads stdin", opens=True),
        DRY_RUN,
        KEY,
        example="plan.yaml --dry-run",
        text=importing.text,
    )
    def import_(self, file: os.PathLike[str] | str, *, dry_run: bool = False, key: str | None = None) -> Imported:
        """Add a task for each open item of a backlog that was not imported before, and return what became of each.

        `file` is a Markdown checklist, a list of issues in JSON or JSON Lines, or a plan in YAML, as docs/tasks.md
        describes them; `-` is stdin. With `dry_run` nothing is written, and the new tasks have no ids.

        Raises `BadInput`, and adds none, if the file cannot be read, a task is faulty or the needs form a cycle.
        """
        from bulma_bus.tasks import backlog

        found = backlog.read(os.fspath(file), Path(str(self._context.location.checkout)))
        rule = with_board(lambda board, actor: importing.import_(board, actor, found, key))
        done = self._context.write(rule, who="named or script", rehearse=dry_run)
        return importing.as_rehearsal(done) if dry_run else done

    @command(
        "task renew", WRITES_AS_AGENT, "Keep your task for another lease", _ID, CLAIM, example="1", text=text.changed
    )
    def renew(self, task: str | int, *, claim: str | None = None) -> Task:
        """Keep the caller's claim from expiring, and return the task.

        Raises `LeaseLost` if the caller does not hold it, and `Refused` if its budget is spent.
        """
        return self._change(task, partial(claims.renew, token=claim))

    @command(
        "task check",
        READS_AS_AGENT.replace(permission="without arguments"),  # git diff can run what the repository of -C configures
        "List your changed files that lie outside your task's paths",
        _ID.replace(usage="[ID]", help="default: all that you hold"),
        text=text.path_check,
    )
    def check(self, task: str | int | None = None) -> PathCheck:
        """Return the files changed since the claim, and which lie outside the paths of `task` or of all the caller's.

        Raises `Refused` if the caller holds no task, and `LeaseLost` if it does not hold this one.
        """
        return work.check_paths(self._context, task)

    @command(
        "task usage",
        WRITES_AS_AGENT,
        "Add to the tokens and cost that your task has spent",
        _ID,
        Param("tokens", "--tokens N", "since your last report"),
        Param("cost", "--cost N", "since your last report"),
        CLAIM,
        KEY,
        example="1 --tokens 12000",
        text=text.changed,
    )
    def usage(
        self,
        task: str | int,
        *,
        tokens: float | str | None = None,
        cost: float | str | None = None,
        claim: str | None = None,
        key: str | None = None,
    ) -> Task:
        """Add to what the caller's task has spent, renew the claim, and return the task.

        Raises `BadInput` without an amount, and `LeaseLost` if the caller does not hold the task. An amount that
        exceeds the budget raises `Refused`, and the task is then exhausted.
        """
        if tokens is None and cost is None:
            raise BadInput("Nothing to report. Give --tokens N or --cost N.")
        amounts = claims.check_amounts({name: used for name, used in (("tokens", tokens), ("cost", cost)) if used})
        return self._change(task, partial(claims.add_usage, token=claim, amounts=amounts, key=key))

    if TYPE_CHECKING:

        @overload
        def retry(self, task: str | int, *, body: str = "") -> Task: ...
        @overload
        def retry(self, task: builtins.list[Any] | tuple[str | int, ...], *, body: str = "") -> tuple[Task, ...]: ...

    @command(
        "task retry",
        WRITES_AS_AGENT,
        "Reopen blocked or completed tasks, or release claimed ones",
        _IDS,
        BODY.replace(help="feedback for the next agent; --body-file PATH reads it from a file, or from stdin with -"),
        example="1 --body 'Keep the old URL working.'",
        text=_changed,
        through=_with_one_or_more("retry"),
        key="tasks",
    )
    def retry(self, task: Sequence[str | int] | str | int, *, body: str = "") -> Task | tuple[Task, ...]:
        """Reopen a blocked or completed task, or release a claimed one and tell its holder. Return the task.

        Its next agent gets the feedback in `body`. Given a list, it changes all of them or none, and returns a tuple.

        Raises `Refused` if it is cancelled or exhausted, if it is blocked only because a task that it needs has
        stopped, or if it is claimed or completed and the caller is neither its creator nor a person.
        """
        check_body(body)
        refuse_approval_codes(body)
        return self._change_each(task, partial(changing.retry, feedback=body))

    if TYPE_CHECKING:

        @overload
        def cancel(self, task: str | int, *, reason: str = "") -> Task: ...
        @overload
        def cancel(self, task: builtins.list[Any] | tuple[str | int, ...], *, reason: str = "") -> tuple[Task, ...]: ...

    @command(
        "task cancel",
        WRITES_AS_AGENT,
        "Give up tasks that you created, or reject their completed work",
        _IDS,
        Param("reason", "--reason TEXT", "for the holder"),
        example="1",
        text=_changed,
        through=_with_one_or_more("cancel"),
        key="tasks",
    )
    def cancel(self, task: Sequence[str | int] | str | int, *, reason: str = "") -> Task | tuple[Task, ...]:
        """End a task for good, tell its holder or assignee, and return it. A completed task's work is rejected.

        Given a list, it changes all of them or none, and returns a tuple.

        Raises `Refused` if the caller is neither its creator nor a person, or if its work has landed.
        """
        merged = work.merged_by_hand(self._context, as_tuple([task] if isinstance(task, int) else task))
        return self._change_each(task, partial(changing.cancel, reason=claims.check_reason(reason), merged=merged))

    def _change(self, task: str | int, change: Change, *, for_scripts: bool = False) -> Task:
        return self._change_all((str(task),), change, for_scripts)[0]

    def _change_each(self, given: Sequence[str | int] | str | int, change: Change) -> Task | tuple[Task, ...]:
        if isinstance(given, str) or not isinstance(given, Iterable):
            return self._change(given, change, for_scripts=True)
        if not (tasks := as_tuple(given)):
            raise BadInput("No task is named. Give at least one id.")
        return self._change_all(tasks, change, for_scripts=True)

    def _change_all(self, tasks: Sequence[str], change: Change, for_scripts: bool) -> tuple[Task, ...]:
        def rule(board: TaskBoard, actor: Actor) -> tuple[Task, ...]:
            ids = dict.fromkeys(board.get(task).id for task in tasks)
            # One that is blocked from above comes last, since reopening another of them may free it.
            in_order = sorted(ids, key=lambda task: len(ids) > 1 and bool(board.stopped_by(board.get(task))))
            repeats = {task: bool(change(board, actor, board.get(task))) for task in in_order}
            return tuple(task_of(board, board.get(task), actor).replace(already_done=repeats[task]) for task in ids)

        return self._context.write(with_board(rule), who="named or script" if for_scripts else "named")


class ArtifactApi(Group):
    """Commits and files that agents made, pinned so that a reviewer can tell whether they are still the same."""

    @command(
        "artifact add",
        WRITES_AS_AGENT,
        "Pin a commit or a file that you made",
        Param("kind", "KIND", "commit; or for a file patch, report, log or relay"),
        Param("ref", "REF", "the commit, or the file's path"),
        TASK,
        KEY,
        example="commit HEAD --task 1",
        text=text.artifact,
    )
    def add(
        self, kind: str, ref: os.PathLike[str] | str, *, task: str | int | None = None, key: str | None = None
    ) -> Artifact:
        """Pin a commit by its full id, or a file by its checksum, and return the artifact. Nothing is copied.

            made = bus.artifact.add("commit", "HEAD", task="task-0007")
            bus.task.done("task-0007", artifacts=[made.id])

        `kind` is commit, or for a file patch, report, log or relay. Raises `BadInput` for an unknown kind, task or
        commit, and for anything but a regular file inside the caller's worktree.
        """
        pinned = artifacts.pin(kind.lower(), str(ref), self._context.read(working_folder), self._context.location.start)
        return self._context.write(lambda tx, actor: artifacts.add(tx, actor, pinned, task, key))

    @command("artifact list", READS, "List the artifacts", TASK, text=text.artifacts, key="artifacts")
    def list(self, *, task: str | int | None = None) -> tuple[Artifact, ...]:
        """Return all artifacts, or those of one task, oldest first. Raises `BadInput` for an unknown task."""
        return self._context.read(lambda tx, _: artifacts.listed(tx, task), who="unchecked", scan=True)

    @command(
        "artifact show",
        READS,
        "Show an artifact, and whether it has changed since",
        Param("artifact", "ID", "its id or number"),
        example="art-0001",
        text=text.artifact,
    )
    def show(self, artifact: str | int) -> Artifact:
        """Return an artifact, with `changed` and `missing` filled in. Raises `BadInput` for an unknown id or number."""
        found = self._context.read(lambda tx, _: artifacts.get(tx, str(artifact)), who="unchecked")
        if self._context.reach and os.path.isdir(found.worktree):
            self._context.reach.check_checkout(found.worktree)
        return artifacts.compare(found)


class ApprovalApi(Group):
    """A person's consent to one dangerous step of one task, as a code that works once and for 15 minutes.

    The operation is delete, deploy, production, spend, force-push, public-contract or scope. Any other is
    `BadInput`, and so is an unknown task.
    """

    @command(
        "approval grant",
        PERSON_ONLY,
        "Make a one-time code for a dangerous step",
        Param("operation", "OPERATION", _OPERATIONS),
        TASK,
        example="deploy --task 1",
        text=text.approval,
    )
    def grant(self, operation: str, *, task: str | int) -> Approval:
        """As a person, make a code for the task's holder. Only the `Approval` returned here ever has the code.

        Raises `Refused` if the caller is no person at a terminal, or if the task is finished.
        """
        operation = approvals.check_operation(operation)
        return self._context.write(lambda tx, actor: approvals.grant(tx, actor, str(task), operation), who="anyone")

    @command(
        "approval use",
        WRITES_AS_AGENT,
        "Spend a code, just before the step",
        Param("code", "CODE", "as the person gave it to you"),
        TASK,
        Param("operation", "--operation OP", _OPERATIONS),
        example="BULMA-OK-XXXXX-XXXXX-XXXXX --task 1 --operation deploy",
        text=text.approval,
    )
    def use(self, code: str, *, task: str | int, operation: str) -> Approval:
        """Spend a code, and return its approval. Do the operation only if this returns.

        Raises `Refused` if the code is unknown, used, expired, or for another task or operation, and `LeaseLost` if
        the caller does not hold the task.
        """
        operation = approvals.check_operation(operation)
        return self._context.write(
            with_board(lambda board, actor: approvals.use(board, actor, board.get(str(task)), code, operation))
        )


class WorktreeApi(Group):
    """Which agent works in which git worktree."""

    @command(
        "worktree bind",
        WRITES_AS_AGENT,
        "Take a checkout for yourself alone",
        Param("path", "[PATH]", "default: the current one"),
        text=lambda agent: f"{agent.name} works in {agent.worktree}.",
    )
    def bind(self, path: os.PathLike[str] | str | None = None) -> Agent:
        """Take a checkout of this repository, by default the current one, for the caller alone. Returns the agent.

        Its tasks are checked there, and its artifacts come from there. Raises `BadInput` if `path` is no checkout of
        this repository, and `Refused` if an agent that is present holds it.
        """
        top = membership.check_worktree(self._context.location, path or "")
        return self._context.write(lambda tx, actor: agent_of(tx, membership.bind_worktree(tx, actor, top)))
