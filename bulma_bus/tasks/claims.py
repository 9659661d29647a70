"""The rules for claiming, holding and ending a task, within its budget.

A rule that may be repeated, such as `claim` or `block`, returns whether its effect stood already.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.agents import roster
from bulma_bus.agents.identity import USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import repository
from bulma_bus.core.clock import stamp
from bulma_bus.core.document import MAX_TITLE
from bulma_bus.core.errors import BadInput, LeaseLost, Refused
from bulma_bus.core.lease import Lease, new_token
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import blockquote, check_body, did_you_mean, encode, lines, one_line, quoted, some
from bulma_bus.tasks import files
from bulma_bus.tasks.files import (
    BLOCKED,
    BUDGETS,
    CLAIMED,
    COMPLETED,
    EXHAUSTED,
    FINISHED,
    OPEN,
    RUN_PREFIX,
    WAITING,
    Notice,
    TaskBoard,
    TaskFile,
)
from bulma_bus.tasks.paths import PathIndex, paths_of

RESULT_MAILED = 8000
REASONS_GIVEN = 3
MAX_REASON = 2000


class NothingToClaim(Refused):
    """No task is open for the caller now, though one may be later."""


class Overspent(Exception):
    """The call is refused, and yet the task has to be recorded as exhausted, with any result that came too late."""

    def __init__(self, task: str, reason: str, extra: Mapping[str, float], result: bytes) -> None:
        self.task, self.reason, self.extra, self.result = task, reason, extra, result


# Claiming


def claim(board: TaskBoard, actor: Actor, task: TaskFile, place: tuple[str, str]) -> bool:
    """`place` is the holder's worktree and its commit."""
    if (task.status, task.holder) == (CLAIMED, actor.name):
        renew(board, actor, task, None)
        return True
    claimed = paths_of(board, board.held_by_others(actor.name) if task.paths else ())
    if why := _obstacle(board, actor, task, claimed, asked_for=True):
        raise Refused(f"{why}. {_retrying(actor, task) or 'task list shows what is open.'}")
    if task.status == CLAIMED:
        ended = "ended with your process" if board.holder_has_died(task) else "expired"
        text = f"Your claim on {task.id} {ended}, and {actor.name} has taken it over. Stop working on it."
        board.tell(task.holder, task, text)
    restart_lease(board, task)
    task.status, task.holder, task.claim, task.session = CLAIMED, actor.name, new_token(), actor.session
    task.renewed_before = task.unaccepted = task.held_up = ""
    if not actor.name.startswith(RUN_PREFIX):  # only `run` goes on from what was handed in to it
        _forget_run(board, task)
    if task.job_holder != actor.name:
        drop_job(board, task, f"was taken over by {actor.name}")
    if task.worktree != place[0]:  # else the earlier claim's changes are still there
        task.worktree, task.base = place
    task.ignores_case = "true" if board.ignores_case else ""
    board.save(task)
    return False


def next_for(board: TaskBoard, actor: Actor) -> TaskFile:
    """What it holds already, so that a retry takes no second task; else its own oldest; else the oldest."""
    if held := board.held_by(actor.name):
        return held[0]
    reasons, claimed = [], paths_of(board, board.held_by_others(actor.name))
    for task in sorted(board.live, key=lambda task: task.assignee != actor.name):
        if not (why := _obstacle(board, actor, task, claimed, asked_for=False)):
            return board.get(task.id)
        reasons.append(why)
    cause = "; ".join(some(reasons, REASONS_GIVEN)) or "the board has no unfinished task"
    raise NothingToClaim(f"No task is open for {actor.name}: {cause}.")


def tell_if_open(board: TaskBoard, task: TaskFile) -> bool:
    """Returns whether it is open, and if so mails its assignee."""
    is_open = task.status == OPEN and not board.waits_on(task)
    if is_open and task.assignee:
        title = quoted(task.title, MAX_TITLE)
        text = f"{task.id} is open, and assigned to you: {title}\nTake it with: task claim {task.id}"
        board.tell(task.assignee, task, text)
    return is_open


def clash_with_others(board: TaskBoard, task: TaskFile) -> str | None:
    """Which of a claimed task's paths another agent holds, if any."""
    others = [each for each in board.held_by_others(task.holder) if each.id != task.id]
    return _clash(paths_of(board, others), task)


def _obstacle(
    board: TaskBoard, actor: Actor, task: TaskFile, claimed: PathIndex[TaskFile], *, asked_for: bool
) -> str | None:
    state = board.state(task)
    if state == WAITING:
        return f"{task.id} waits on {', '.join(map(quoted, board.waits_on(task)))}"
    if state not in (OPEN, CLAIMED):
        return f"{task.id} is {state}{_in_brackets(board.cause(task))}"
    if task.waits_for_user and task.job_holder != actor.name:
        return f"{task.id} has the job {task.job}, which waits for the user"
    if board.is_held(task):
        return f"{task.id} is held by {task.holder}"
    # Its assignee may be dead, so one that is away keeps it only from those who would take anything.
    if state == OPEN and task.assignee not in ("", actor.name) and (not asked_for or _is_present(board, task.assignee)):
        return f"{task.id} is assigned to {task.assignee}"
    return _clash(claimed, task)


def _is_present(board: TaskBoard, name: str) -> bool:
    agent = Roster(board.tx).get(name)
    return agent is not None and roster.is_present(board.tx, agent)


def _clash(claimed: PathIndex[TaskFile], task: TaskFile) -> str | None:
    for path, other in filter(None, map(claimed.overlapping, task.paths)):
        return f"{task.id} overlaps {quoted(path, 200)}, which {other.holder} holds for {other.id}"
    return None


def _in_brackets(reason: str) -> str:
    return f" ({quoted(reason, 200)})" if reason else ""


def _retrying(actor: Actor, task: TaskFile) -> str:
    retry = actor.command("task", "retry", task.id)
    return f"Once that is put right, reopen it and claim it again:\n  {retry}" if task.status == BLOCKED else ""


# Holding


def check_holder(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> Lease:
    """The caller's lease, which may have expired. Raises LeaseLost if it has none."""
    lease = board.lease(task)
    if lease and lease.held_by(actor.name, token):
        return lease
    if lease:
        cause = "has a newer claim than the one given" if task.holder == actor.name else f"is held by {task.holder}"
    elif task.status == OPEN:
        raise LeaseLost(f"{task.id} is not claimed. First run:\n  {actor.command('task', 'claim', task.id)}")
    else:
        cause = f"is {task.status}{_in_brackets(task.reason)}"
    raise LeaseLost(f"{task.id} {cause}. {_retrying(actor, task) or 'It is not yours to work on, so stop.'}")


def _check_may_go_on(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> Lease:
    """A holder whose claim expired may, unless someone has claimed the same paths since."""
    lease = check_holder(board, actor, task, token)
    if task.paths and not board.is_held(task) and (clash := clash_with_others(board, task)):
        raise LeaseLost(f"Your claim expired, and now {clash}. Stop, and end it with task block.")
    return lease


def renew(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> None:
    lease = _check_may_go_on(board, actor, task, token)
    if board.has_gap(task):
        restart_lease(board, task)
        task.renewed_before = stamp(lease.renewed_at)
    _check_budget(board, task, {})
    task.renewed_at, task.session = stamp(board.tx.now), actor.session
    board.save(task)


def restart_lease(board: TaskBoard, task: TaskFile) -> None:
    """Charge the seconds that it has run so far, and count from now. The caller saves it."""
    task.spent = board.spent(task)
    task.claimed_at = task.renewed_at = stamp(board.tx.now)


def release(board: TaskBoard, task: TaskFile) -> None:
    """It is open, and nobody holds it. The caller saves it."""
    task.spent = board.spent(task)
    task.status, task.holder, task.claim = OPEN, "", ""


def give_back(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> None:
    """The holder reopens its task. A job is left as it is, and goes on if the same name claims the task again."""
    check_holder(board, actor, task, token)
    release(board, task)
    board.save(task)


# Budgets


def check_amounts(given: Mapping[str, object]) -> dict[str, float]:
    amounts = {}
    for key, value in given.items():
        if key.lower() not in BUDGETS:
            raise BadInput(f"'{one_line(key, 40)}' is not a budget. {did_you_mean(key, BUDGETS)}")
        try:
            amount = float(str(value))
        except ValueError:
            amount = 0
        if not 0 < amount < 1e15:
            raise BadInput(f"{key} is '{one_line(str(value), 40)}'. Give a plain number above zero.")
        amounts[key.lower()] = amount
    return amounts


def add_usage(
    board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, amounts: Mapping[str, float], key: str | None
) -> bool:
    """Returns whether this key has reported it before."""

    def add() -> str:
        check_holder(board, actor, task, token)
        _check_budget(board, task, amounts)
        charge(board, task, amounts)
        renew(board, actor, task, token)
        return task.id

    return once(board.tx, f"task usage {actor.name}", key, (task.id, amounts), add)[1]


def take_turn(board: TaskBoard, task: TaskFile) -> None:
    if task.status == EXHAUSTED:
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}). Stop, and tell the user.")
    if task.status not in FINISHED:
        _check_budget(board, task, {"turns": 1})
        charge(board, task, {"turns": 1})


def charge(board: TaskBoard, task: TaskFile, extra: Mapping[str, float]) -> None:
    """For what has been used already. If that is beyond its budget, the next renewal exhausts the task."""
    task.spent = {key: round(used + extra.get(key, 0), 9) for key, used in task.spent.items()}
    board.save(task)


def exhaust(board: TaskBoard, overspent: Overspent) -> None:
    if (task := board.get(overspent.task)).status in FINISHED:
        return
    kept = " task show has the result that its holder gave." if overspent.result else ""
    for name in sorted({task.creator, task.holder if task.status == CLAIMED else ""} - {"", USER}):
        board.tell(name, task, f"{task.id} is exhausted: {overspent.reason}.{kept}")
    charge(board, task, overspent.extra)
    end(board, task, EXHAUSTED, overspent.reason)
    if overspent.result:
        board.tx.write(board.result_path(task.id), overspent.result)


def _check_budget(board: TaskBoard, task: TaskFile, extra: Mapping[str, float], result: bytes = b"") -> None:
    """Work that is handed in is paid for, and is not thrown away."""
    spent = board.spent(task)
    for key, limit in task.budget.items():
        if (total := round(spent[key] + extra.get(key, 0), 9)) > limit and not task.handed_in:
            raise Overspent(task.id, f"it used {total:.12g} of its budget of {limit:.12g} {key}", extra, result)


# Completing


def is_done_already(
    board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, body: str, artifacts: Sequence[str]
) -> bool:
    """Whether `task done` has had this very effect already. Otherwise it raises, unless the caller may end the task."""
    path, data = board.result_path(task.id), check_body(body)
    is_same = (board.tx.read(path) or b"", task.document.names("artifacts")) == (data, list(artifacts))
    if (task.status, task.holder) == (COMPLETED, actor.name) and token in (None, task.claim):
        if is_same:
            return True
        raise Refused(f"{task.id} is completed with another result, which stands. Send anything further as mail.")
    _check_may_go_on(board, actor, task, token)
    return is_same and bool(task.handed_in)


def keep_result(board: TaskBoard, task: TaskFile, body: str, artifacts: Sequence[str] = ()) -> None:
    data = encode(body)
    _check_budget(board, task, {}, data)
    if artifacts:
        task.artifacts = ",".join(artifacts)
    if data:
        board.tx.write(board.result_path(task.id), data)


def take_back_result(board: TaskBoard, task: TaskFile) -> None:
    """That of a task which was handed in, if it was."""
    if not task.handed_in:
        return
    check_not_landing(task)
    task.handed_in = task.ended_on = task.commit = task.merged = task.checked = task.held_up = ""
    task.diff = task.lines = task.artifacts = ""
    task.claimed_at = stamp(board.tx.now)
    if board.tx.exists(board.result_path(task.id)):
        board.tx.delete(board.result_path(task.id))


def check_not_landing(task: TaskFile) -> None:
    """Its branch may have moved already, and the bus must not come to say otherwise."""
    if task.landing:
        cause = f"{task.id} is being landed on {quoted(task.onto)}, so nothing was changed"
        raise Refused(f"{cause}. If its run was killed, the next run --tasks or land finishes that.")


def complete(board: TaskBoard, task: TaskFile) -> tuple[str, ...]:
    """With the result that was kept. Returns the tasks that this opens."""
    if task.worktree and not task.branch:
        task.branch = repository.branch_of(task.worktree)
    end(board, task, COMPLETED)
    artifacts, result = task.document.names("artifacts"), board.result(task) or ""
    text = lines(
        f"{task.id} is completed: {quoted(task.title, MAX_TITLE)}",
        task.caveat and f"Note: {quoted(task.caveat, 200)}",
        artifacts and f"Artifacts: {', '.join(artifacts)}",
        result[:RESULT_MAILED],
        len(result) > RESULT_MAILED and f"(cut; task show {task.id} has the rest)",
    )
    _report(board, task, text)
    return tuple(each.id for each in board.live if task.id in each.needs and tell_if_open(board, each))


# Blocking, and opening again


def check_reason(reason: str) -> str:
    refuse_approval_codes(reason)
    if len(reason) > MAX_REASON:
        raise BadInput(f"A reason has up to {MAX_REASON:,} characters. Send the details as mail.")
    return reason.strip()


def block(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, reason: str) -> bool:
    if (task.status, task.holder, task.reason) == (BLOCKED, actor.name, reason):
        return True
    check_holder(board, actor, task, token)
    record_block(board, task, reason)
    return False


def record_block(board: TaskBoard, task: TaskFile, reason: str) -> None:
    task.blocked_at = stamp(board.tx.now)
    end(board, task, BLOCKED, reason)
    _report(board, task, f"{task.id} is blocked: {quoted(task.title, MAX_TITLE)}\n{blockquote(reason)}")


def retry(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    """Open a task that has stopped, or take it from its holder. changing.py says when that may be done."""
    if task.status == BLOCKED:
        files.keep_reason(board, task)
    release(board, task)
    _forget_run(board, task)
    drop_job(board, task, f"was released by {who(actor)}")
    task.reason = task.blocked_at = ""
    board.save(task)
    tell_if_open(board, task)


def who(actor: Actor) -> str:
    return actor.name or "a script"


# What every ending shares


def end(board: TaskBoard, task: TaskFile, status: str, reason: str = "") -> None:
    task.spent = board.spent(task)
    task.status, task.reason = status, reason
    if status == COMPLETED:
        task.handed_in = task.sent_back = task.held_up = task.text_given = ""
    else:
        _forget_run(board, task)
    drop_job(board, task, f"is {status}")
    board.save(task)


def drop_job(board: TaskBoard, task: TaskFile, why: str) -> None:
    """A job that is under way loses the task, which the caller then saves."""
    if task.has_job:
        board.dropped_jobs[task.id] = why
    task.job_holder = task.question = ""


def _forget_run(board: TaskBoard, task: TaskFile) -> None:
    """The next holder starts afresh."""
    take_back_result(board, task)
    task.no_change = task.sent_back = task.times_sent_back = task.caveat = ""


def _report(board: TaskBoard, task: TaskFile, text: str) -> None:
    """To its creator. The user finds it in the inbox."""
    if task.creator not in ("", USER):
        board.notices.append(Notice(task.creator, text, task.id, is_result=True))
