"""`bus.task`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.agents.actor import Actor
from bulma_bus.api.group import Group
from bulma_bus.errors import BadInput, Refused, TimedOut
from bulma_bus.frozen import Frozen, jsonable
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services.task_mail import on_the_board, worktree_of
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction
from bulma_bus.store.waking import wait_for
from bulma_bus.system import git
from bulma_bus.tasks import adding, artifacts, claims
from bulma_bus.tasks.adding import Plan
from bulma_bus.tasks.board import FINISHED, STATES, SYNONYMS, TaskBoard, TaskFile
from bulma_bus.tasks.claims import NothingToClaim
from bulma_bus.tasks.paths import covers
from bulma_bus.text import as_tuple, did_you_mean, one_line
from bulma_bus.views.tasks import Task, task_of

MAX_REASON = 2000


class Imported(Frozen):
    ids: Mapping[str, str]  # by local name
    already_done: bool


class PathCheck(Frozen):
    tasks: tuple[str, ...]
    paths: tuple[str, ...]
    changed: tuple[str, ...]
    outside: tuple[str, ...]


class Tasks(Group):
    def add(
        self,
        title: str,
        *,
        needs: Sequence[str] = (),
        paths: Sequence[str] = (),
        assign: str | None = None,
        budget: Mapping[str, object] | None = None,
        body: str = "",
        key: str | None = None,
    ) -> Task:
        plan = Plan(
            title,
            tuple(",".join(as_tuple(needs)).replace(",", " ").split()),
            as_tuple(paths),
            assign,
            dict(budget or {}),
            body,
        )

        def rule(tx: Transaction, actor: Actor) -> Task:
            with on_the_board(tx, actor) as board:
                new, repeat = once(
                    tx, f"task {actor.name}", key, plan.to_json(), lambda: adding.add(board, actor, plan).id
                )
                return task_of(board, board.get(new)).replace(already_done=repeat)

        return self._context.write(rule)

    def import_(self, file: os.PathLike[str] | str, *, key: str | None = None) -> Imported:
        """Add all the tasks of a YAML file, or none."""
        from bulma_bus.tasks.graph_file import read_graph

        plans = read_graph(Path(file))

        def rule(tx: Transaction, actor: Actor) -> Imported:
            with on_the_board(tx, actor) as board:
                ids, repeat = once(
                    tx,
                    f"task {actor.name}",
                    key,
                    jsonable(plans),
                    lambda: ",".join(adding.add_graph(board, actor, plans).values()),
                )
                return Imported(dict(zip(plans, ids.split(","), strict=False)), repeat)

        return self._context.write(rule)

    def list(self, *, state: str | None = None, all: bool = False) -> tuple[Task, ...]:
        """The unfinished tasks, unless `state` or `all` asks for others."""
        if state and (state := SYNONYMS.get(state.lower(), state.lower())) not in STATES:
            raise BadInput(f"'{one_line(state, 40)}' is not a state. {did_you_mean(state, STATES)}")
        everything = all or state in FINISHED

        def view(tx: Transaction, _: Actor) -> tuple[Task, ...]:
            board = TaskBoard(tx)
            tasks = board.everything() if everything else board.live
            return tuple(task_of(board, task, whole=False) for task in tasks if not state or board.state(task) == state)

        return self._context.read(view, who="unchecked", scan=everything)

    def show(self, task: str) -> Task:
        caller = self._context.caller()
        return self._context.read(
            lambda tx, _: task_of(board := TaskBoard(tx), board.get(task), identity.whoever(tx, caller)),
            who="unchecked",
        )

    def claim(self, task: str | None = None, *, next: bool = False, wait: float | None = None) -> Task:
        """Claim one task, or with `next` the oldest that is free. A caller that holds one gets that again."""
        if bool(task) == next:
            raise BadInput("Name one task, or else ask for the next (--next).")
        if task and wait is not None:
            raise BadInput("Only the next task can be waited for. Give --next in place of the id.")
        context = self._context
        actor, folder = context.read(lambda tx, actor: (actor, worktree_of(tx, actor)))
        keep_present = context.heartbeat(actor)

        def take(place: tuple[str, str]) -> Task:
            def rule(tx: Transaction, actor: Actor) -> Task:
                with on_the_board(tx, actor) as board:
                    chosen = board.get(task) if task else claims.next_for(board, actor)
                    repeat = claims.claim(board, actor, chosen, place)
                    return task_of(board, chosen, actor).replace(already_done=repeat)

            return context.write(rule)

        def attempt() -> Task | NothingToClaim:
            keep_present()
            try:
                if wait:  # idle waiters must not crowd the lock at each commit, and the next one wakes them anyway
                    context.read(lambda tx, actor: claims.next_for(TaskBoard(tx), actor), scan=True)
                return take((folder, git.head(Path(folder))[1] if context.location.git else ""))
            except NothingToClaim as error:
                return error

        found = wait_for(context.location, attempt, lambda found: isinstance(found, Task), wait or 0)
        if isinstance(found, Task):
            return found
        raise Refused(str(found)) if wait is None else TimedOut(f"Waited {wait:g} s. {found}")

    def renew(self, task: str, *, claim: str | None = None) -> Task:
        return self._change(task, lambda board, actor, found: claims.renew(board, actor, found, claim))

    def done(self, task: str, *, artifacts: Sequence[str] = (), body: str = "", claim: str | None = None) -> Task:
        """Complete a task that the caller holds, and mail the result to its creator."""
        refuse_approval_codes(body)

        def rule(tx: Transaction, actor: Actor) -> Task:
            with on_the_board(tx, actor) as board:
                found = board.get(task)
                repeat = claims.complete(board, actor, found, claim, body, _artifact_ids(tx, artifacts))
                opened = () if repeat else claims.open_dependents(board, found)
                return task_of(board, found).replace(already_done=repeat, opened=opened)

        return self._context.write(rule)

    def block(self, task: str, reason: str, *, claim: str | None = None) -> Task:
        """Give up a task that the caller holds, and tell its creator why."""
        if not (reason := _checked(reason)):
            raise BadInput("Say why the task is blocked, so that its creator can act on it.")
        return self._change(task, lambda board, actor, found: claims.block(board, actor, found, claim, reason))

    def cancel(self, task: str, *, reason: str = "") -> Task:
        reason = _checked(reason)
        return self._change(task, lambda board, actor, found: claims.cancel(board, actor, found, reason))

    def retry(self, task: str) -> Task:
        return self._change(task, claims.retry)

    def usage(
        self,
        task: str,
        *,
        tokens: float | None = None,
        cost: float | None = None,
        claim: str | None = None,
        key: str | None = None,
    ) -> Task:
        """Add to what the caller's task has spent."""
        if tokens is None and cost is None:
            raise BadInput("Nothing to report. Give --tokens N or --cost N.")
        given = {name: amount for name, amount in (("tokens", tokens), ("cost", cost)) if amount}
        amounts = adding.check_amounts(given, tuple(given))

        def rule(board: TaskBoard, actor: Actor, found: TaskFile) -> bool:
            def charge() -> str:
                claims.check_holder(board, actor, found, claim)
                claims.spend(board, found, amounts)
                claims.renew(board, actor, found, claim)
                return found.id

            return once(board.tx, f"task usage {actor.name}", key, (found.id, amounts), charge)[1]

        return self._change(task, rule)

    def check(self, task: str | None = None) -> PathCheck:
        """Which of the files changed since the claim lie outside the paths of that task, or of all the caller's."""

        def view(tx: Transaction, actor: Actor) -> tuple[Sequence[TaskFile], str]:
            board = TaskBoard(tx)
            if not (held := [board.get(task)] if task else board.held_by(actor.name)):
                raise Refused(f"{actor.name} holds no task, so there are no paths to check. Claim one first.")
            claims.check_holder(board, actor, held[0], None)
            return held, worktree_of(tx, actor)

        held, folder = self._context.read(view)
        main = str(self._context.location.project)
        trunk = "" if main == folder else git.commit_id(Path(main), "HEAD")
        changed = git.changed_files(Path(folder), held[0].base if held[0].worktree == folder else "", trunk)
        paths = tuple(path for each in held for path in each.paths)
        outside = [file for file in changed if paths and not any(covers(path, file) for path in paths)]
        return PathCheck(tuple(each.id for each in held), paths, changed, tuple(outside))

    def _change(self, task: str, change: Callable[[TaskBoard, Actor, TaskFile], bool | None]) -> Task:
        def rule(tx: Transaction, actor: Actor) -> Task:
            with on_the_board(tx, actor) as board:
                repeat = change(board, actor, found := board.get(task))
                return task_of(board, found, actor).replace(already_done=bool(repeat))

        return self._context.write(rule)


def _artifact_ids(tx: Transaction, given: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(artifacts.records(tx).get(each).path.stem for each in as_tuple(given)))


def _checked(reason: str) -> str:
    refuse_approval_codes(reason)
    if len(reason) > MAX_REASON:
        raise BadInput(f"A reason has up to {MAX_REASON:,} characters. Send the details as mail.")
    return reason.strip()
