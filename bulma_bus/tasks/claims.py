"""The rules for claiming, holding and ending a task, within its budget.

A rule that may be repeated, such as `claim` or `cancel`, returns whether its effect stood already.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bulma_bus.agents import roster
from bulma_bus.agents.identity import PERSON, USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import repository
from bulma_bus.core.clock import parse_time, stamp
from bulma_bus.core.document import MAX_TITLE
from bulma_bus.core.errors import BadInput, LeaseLost, Refused
from bulma_bus.core.lease import Lease, Leased
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.records import once
from bulma_bus.core.text import blockquote, check_body, did_you_mean, encode, one_line, quoted
from bulma_bus.tasks import files
from bulma_bus.tasks.files import (
    BLOCKED,
    BUDGETS,
    CANCELLED,
    CLAIMED,
    COMPLETED,
    EXHAUSTED,
    FINISHED,
    OPEN,
    RUN_PREFIX,
    WAITING,
    DroppedJob,
    Notice,
    TaskBoard,
    TaskFile,
)
from bulma_bus.tasks.paths import PathIndex, paths_of

RESULT_MAILED = 8000
REASONS_GIVEN = 3
SKEW_SECONDS = 60  # a stamp that is further ahead was written by a wrong clock

MAX_REASON = 2000


class NothingToClaim(Refused):
    """No task is open for the caller now, though one may be later."""


class Overspent(Exception):
    """The call is refused, and yet the task has to be recorded as exhausted."""

    def __init__(self, task: str, reason: str, extra: Mapping[str, float]) -> None:
        self.task, self.reason, self.extra = task, reason, extra
        self.result = b""  # of a `task done` that came too late, which is kept all the same


class _TaskClaim(Leased):
    """A claim that is kept in a task's file, as `actor` sees it."""

    def __init__(self, board: TaskBoard, actor: Actor, task: TaskFile) -> None:
        super().__init__(board.tx.now)
        self._board, self._actor, self._task = board, actor, task

    def lease(self) -> Lease | None:
        return self._board.lease(self._task)

    def release(self, reason: str) -> None:
        """For a takeover. A holder's own claim ends with its task."""
        task = self._task
        if self._board.holder_has_died(task):
            reason = "ended with your process"
        text = f"Your claim on {task.id} {reason}, and {self._actor.name} has taken it over. Stop working on it."
        self._board.notices.append(Notice(task.holder, text, task.id))
        _release(self._board, task, OPEN)

    def _record_claim(self, holder: str, token: str, session: str) -> None:
        task = self._task
        task.status, task.holder, task.claim, task.session = CLAIMED, holder, token, session
        task.claimed_at = task.renewed_at = stamp(self.now)
        task.renewed_before = ""

    def _record_renewal(self, session: str) -> None:
        board, task = self._board, self._task
        _check_return(board, task)
        if board.has_gap(task) and (lease := self.lease()):
            task.spent, task.claimed_at = board.spent(task), stamp(self.now)
            task.renewed_before, task.renewed_at = stamp(lease.renewed_at), stamp(self.now)
        spend(board, task, {})
        task.renewed_at, task.session = stamp(self.now), session
        board.save(task)

    def _why_not_held(self, holder: str, lease: Lease | None) -> str:
        actor, task = self._actor, self._task
        if lease:
            cause = "has a newer claim than the one given" if task.holder == holder else f"is held by {task.holder}"
        elif task.status == OPEN:
            return f"{task.id} is not claimed. First run:\n  {actor.command('task', 'claim', task.id)}"
        else:
            cause = f"is {task.status}{_in_brackets(task.reason)}"
        return f"{task.id} {cause}. {_retrying(actor, task) or 'It is not yours to work on, so stop.'}"


# Claiming


def claim(board: TaskBoard, actor: Actor, task: TaskFile, place: tuple[str, str]) -> bool:
    """`place` is the holder's worktree and its commit."""
    if task.status == CLAIMED and task.holder == actor.name:
        renew(board, actor, task, None)
        return True
    claimed = _claimed_paths(board, actor.name) if task.paths else paths_of(board, ())
    if why := _obstacle(board, actor, task, claimed, asked_for=True):
        raise Refused(f"{why}. {_retrying(actor, task) or 'task list shows what is open.'}")
    _TaskClaim(board, actor, task).take(actor.name, actor.session)
    task.unaccepted = task.held_up = ""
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
    reasons, claimed = [], _claimed_paths(board, actor.name)
    for task in sorted(board.live, key=lambda task: task.assignee != actor.name):
        if not (why := _obstacle(board, actor, task, claimed, asked_for=False)):
            return board.get(task.id)
        reasons.append(why)
    more = f"; and {len(reasons) - REASONS_GIVEN} more" if len(reasons) > REASONS_GIVEN else ""
    cause = "; ".join(reasons[:REASONS_GIVEN]) + more if reasons else "the board has no unfinished task"
    raise NothingToClaim(f"No task is open for {actor.name}: {cause}.")


def tell_if_open(board: TaskBoard, task: TaskFile) -> bool:
    """Returns whether it is open, and if so mails its assignee."""
    is_open = task.status == OPEN and not board.waits_on(task)
    if is_open and task.assignee:
        title = quoted(task.title, MAX_TITLE)
        text = f"{task.id} is open, and assigned to you: {title}\nTake it with: task claim {task.id}"
        board.notices.append(Notice(task.assignee, text, task.id))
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


def _claimed_paths(board: TaskBoard, name: str) -> PathIndex[TaskFile]:
    return paths_of(board, board.held_by_others(name))


def _clash(claimed: PathIndex[TaskFile], task: TaskFile) -> str | None:
    for path, other in filter(None, map(claimed.overlapping, task.paths)):
        return f"{task.id} overlaps {quoted(path, 200)}, which {other.holder} holds for {other.id}"
    return None


# Holding


def renew(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> None:
    _TaskClaim(board, actor, task).renew(actor.name, token, actor.session)


def renew_for_progress(board: TaskBoard, actor: Actor, task_id: str | None, is_last: bool) -> None:
    """Renew that task, or else all the caller's. A holder may have its last word on a task that it has just ended."""
    if task_id:
        task = board.get(task_id)
        if task.status == CLAIMED or task.holder != actor.name or not is_last:
            renew(board, actor, task, None)
        return
    for task in board.held_by(actor.name):
        try:
            renew(board, actor, task, None)
        except LeaseLost as error:
            board.tx.warnings.append(str(error))


def check_holder(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> None:
    _TaskClaim(board, actor, task).check(actor.name, token)


def give_back(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None) -> None:
    """The holder reopens its task. A job is left as it is, and goes on if the same name claims the task again."""
    check_holder(board, actor, task, token)
    task.spent, task.holder, task.claim = board.spent(task), "", ""
    task.status = OPEN
    board.save(task)


def _check_return(board: TaskBoard, task: TaskFile) -> None:
    """A holder whose claim expired may go on, unless someone has claimed the same paths since."""
    if task.paths and not board.is_held(task) and (clash := clash_with_others(board, task)):
        raise LeaseLost(f"Your claim expired, and now {clash}. Stop, and end it with task block.")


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


def check_usage(tokens: float | str | None, cost: float | str | None) -> dict[str, float]:
    if tokens is None and cost is None:
        raise BadInput("Nothing to report. Give --tokens N or --cost N.")
    return check_amounts({name: amount for name, amount in (("tokens", tokens), ("cost", cost)) if amount})


def add_usage(
    board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, amounts: Mapping[str, float], key: str | None
) -> bool:
    """Returns whether this key has reported it before."""

    def add() -> str:
        check_holder(board, actor, task, token)
        spend(board, task, amounts)
        renew(board, actor, task, token)
        return task.id

    return once(board.tx, f"task usage {actor.name}", key, (task.id, amounts), add)[1]


def take_turn(board: TaskBoard, task: TaskFile) -> None:
    if task.status == EXHAUSTED:
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}). Stop, and tell the user.")
    if task.status not in FINISHED:
        spend(board, task, {"turns": 1})
        board.save(task)


def spend(board: TaskBoard, task: TaskFile, extra: Mapping[str, float]) -> None:
    """Charge the task, which the caller then saves. Work that is handed in is paid for, and is not thrown away."""
    for key, used in board.spent(task).items():
        if (
            key in task.budget
            and not task.handed_in
            and (total := round(used + extra.get(key, 0), 9)) > task.budget[key]
        ):
            raise Overspent(task.id, f"it used {total:.12g} of its budget of {task.budget[key]:.12g} {key}", extra)
    _charge(task, extra)


def charge(board: TaskBoard, task: TaskFile, extra: Mapping[str, float]) -> None:
    """For what has been used already. If that is beyond its budget, the next renewal exhausts the task."""
    _charge(task, extra)
    board.save(task)


def exhaust(board: TaskBoard, overspent: Overspent) -> None:
    if (task := board.get(overspent.task)).status not in FINISHED:
        told = {task.creator, task.holder if task.status == CLAIMED else ""} - {"", USER}
        _charge(task, overspent.extra)
        _release(board, task, EXHAUSTED, overspent.reason)
        if overspent.result:
            board.tx.write(board.result_path(task.id), overspent.result)
        kept = " task show has the result that its holder gave." * bool(overspent.result)
        board.notices += [
            Notice(name, f"{task.id} is exhausted: {overspent.reason}.{kept}", task.id) for name in sorted(told)
        ]


def _charge(task: TaskFile, extra: Mapping[str, float]) -> None:
    task.spent = {key: round(used + extra.get(key, 0), 9) for key, used in task.spent.items()}


def _refund(task: TaskFile, seconds: float) -> None:
    """For a task that was exhausted by a clock that was `seconds` ahead, if its other budgets still hold."""
    if not task.reason.endswith(" seconds"):
        raise Refused(f"{task.id} is exhausted ({quoted(task.reason, 200)}). Spending more takes a new task.")
    task.spent["seconds"] = max(0, int(task.spent["seconds"] - seconds))
    task.document.set("spent_seconds", str(task.spent["seconds"]))
    task.finished_at = ""


# Completing


def is_completed_so(
    board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, body: str, artifacts: Sequence[str]
) -> bool:
    """Whether `task done` has had this very effect already. Otherwise it raises, unless the caller may end the task."""
    path, data = board.result_path(task.id), check_body(body)
    is_same = (board.tx.read(path) or b"", task.document.names("artifacts")) == (data, list(artifacts))
    if (task.status, task.holder) == (COMPLETED, actor.name) and token in (None, task.claim):
        if is_same:
            return True
        raise Refused(f"{task.id} is completed with another result, which stands. Send anything further as mail.")
    check_holder(board, actor, task, token)
    _check_return(board, task)
    return is_same and bool(task.handed_in)


def keep_result(board: TaskBoard, task: TaskFile, body: str, artifacts: Sequence[str]) -> None:
    data = encode(body)
    try:
        spend(board, task, {})
    except Overspent as overspent:
        overspent.result = data
        raise
    if artifacts:
        task.document.set("artifacts", ",".join(artifacts))
    if data:
        board.tx.write(board.result_path(task.id), data)


def take_back_result(board: TaskBoard, task: TaskFile) -> None:
    """That of a task which was handed in, if it was."""
    if not task.handed_in:
        return
    check_not_landing(task)
    task.handed_in = task.ended_on = task.commit = task.merged = task.checked = task.held_up = ""
    task.diff = task.lines = ""
    task.claimed_at = stamp(board.tx.now)
    if task.document.get("artifacts"):
        task.document.set("artifacts", "")
    if board.tx.exists(board.result_path(task.id)):
        board.tx.delete(board.result_path(task.id))


def check_not_landing(task: TaskFile) -> None:
    """Its branch may have moved already, and the bus must not come to say otherwise."""
    if task.landing:
        cause = f"{task.id} is being landed on {quoted(task.onto)}, so nothing was changed"
        raise Refused(f"{cause}. If its run was killed, the next run --tasks or land finishes that.")


def record_completion(board: TaskBoard, task: TaskFile, body: str) -> None:
    """`body` is the result that was kept."""
    if task.worktree and not task.branch:
        task.branch = repository.branch_of(task.worktree)
    _release(board, task, COMPLETED)
    artifacts = task.document.names("artifacts")
    cut = f"\n(cut; task show {task.id} has the rest)" if len(body) > RESULT_MAILED else ""
    parts = (
        f"{task.id} is completed: {quoted(task.title, MAX_TITLE)}",
        task.caveat and f"Note: {quoted(task.caveat, 200)}",
        artifacts and f"Artifacts: {', '.join(artifacts)}",
        body[:RESULT_MAILED] + cut,
    )
    _report(board, task, "\n".join(str(part) for part in parts if part))


def open_dependents(board: TaskBoard, task: TaskFile) -> tuple[str, ...]:
    return tuple(each.id for each in board.live if task.id in each.needs and tell_if_open(board, each))


# Blocking, cancelling and reopening


def check_reason(reason: str) -> str:
    refuse_approval_codes(reason)
    if len(reason) > MAX_REASON:
        raise BadInput(f"A reason has up to {MAX_REASON:,} characters. Send the details as mail.")
    return reason.strip()


def check_block_reason(given: str) -> str:
    reason = check_reason(given)
    if not reason:
        raise BadInput("Say why the task is blocked, so that its creator can act on it.")
    return reason


def block(board: TaskBoard, actor: Actor, task: TaskFile, token: str | None, reason: str) -> bool:
    if (task.status, task.holder, task.reason) == (BLOCKED, actor.name, reason):
        return True
    check_holder(board, actor, task, token)
    record_block(board, task, reason)
    return False


def record_block(board: TaskBoard, task: TaskFile, reason: str) -> None:
    task.blocked_at = stamp(board.tx.now)
    _release(board, task, BLOCKED, reason)
    _report(board, task, f"{task.id} is blocked: {quoted(task.title, MAX_TITLE)}\n{blockquote(reason)}")


def cancel(board: TaskBoard, actor: Actor, task: TaskFile, reason: str) -> bool:
    require_creator(actor, task, f"cancel {task.id}")
    if task.status == EXHAUSTED:
        reason, task.finished_at = reason or task.reason, ""
    elif task.status in FINISHED:
        if task.status != CANCELLED:
            raise Refused(f"{task.id} is {task.status}, so there is nothing to cancel.")
        return True
    if (told := task.holder if task.status == CLAIMED else task.assignee) and told != actor.name:
        why = f" The reason given:\n{blockquote(reason)}" if reason else ""
        board.notices.append(Notice(told, f"{who(actor)} cancelled {task.id}. Do not work on it.{why}", task.id))
    _release(board, task, CANCELLED, reason or f"by {who(actor)}")
    return False


def retry(board: TaskBoard, actor: Actor, task: TaskFile) -> bool:
    if root := board.stopped_by(task):
        reopens = (found := board.find(root)) and found.status == BLOCKED
        cure = f"Reopen that one:\n  {actor.command('task', 'retry', root)}" if reopens else "Cancel it, and plan anew."
        raise Refused(f"{task.id} is blocked from above{_in_brackets(board.cause(task))}. {cure}")
    if task.status == OPEN:
        return True
    if task.status == CLAIMED:
        _take_back(board, actor, task)
    elif task.status == EXHAUSTED and (ahead := (parse_time(task.finished_at) or 0) - board.tx.now) > SKEW_SECONDS:
        _refund(task, ahead)
    elif task.status != BLOCKED:
        cure = (
            "Spending more takes a new task, which is for its creator or the user to add"
            if task.status == EXHAUSTED
            else "Leave it as it is"
        )
        raise Refused(f"{task.id} is {task.status}, so it cannot be retried. {cure}.")
    if task.status == BLOCKED:
        files.keep_reason(board, task)
    _forget_run(board, task)
    drop_job(board, task, f"was released by {who(actor)}")
    task.status, task.holder, task.reason, task.claim, task.blocked_at = OPEN, "", "", "", ""
    board.save(task)
    tell_if_open(board, task)
    return False


def who(actor: Actor) -> str:
    return actor.name or "a script"


def require_creator(actor: Actor, task: TaskFile, what: str, *, is_rework: bool = False) -> None:
    """Scripts have no names, so each counts as the creator of what another added. The user's they may have redone."""
    if actor.trust == PERSON or actor.name == task.creator or (not actor.name and task.creator == USER and is_rework):
        return
    creator = task.creator or "a script in no agent's session"
    allowed = "the user, in their own terminal," if creator == USER else f"{creator} or a person"
    raise Refused(f"Only {allowed} may {what}. Ask them to.")


def _take_back(board: TaskBoard, actor: Actor, task: TaskFile) -> None:
    require_creator(actor, task, f"release {task.id} while it is claimed by {task.holder}")
    if task.holder != actor.name:
        text = f"{who(actor)} released your claim on {task.id}. Stop working on it."
        board.notices.append(Notice(task.holder, text, task.id))
    task.spent = board.spent(task)


# What every ending shares


def drop_job(board: TaskBoard, task: TaskFile, why: str) -> None:
    """A job that is under way loses the task, which the caller then saves."""
    if task.has_job:
        board.dropped_jobs.append(DroppedJob(task.id, task.job, task.job_checkout, why))
    task.job_holder = task.question = ""


def _release(board: TaskBoard, task: TaskFile, status: str, reason: str = "") -> None:
    task.spent = board.spent(task)
    task.status, task.reason = status, reason
    if status == COMPLETED:
        task.handed_in = task.sent_back = task.held_up = ""
    elif status != OPEN:
        _forget_run(board, task)
    if status != OPEN:
        drop_job(board, task, f"is {status}")
    board.save(task)


def _forget_run(board: TaskBoard, task: TaskFile) -> None:
    """The next holder starts afresh."""
    take_back_result(board, task)
    task.no_change = task.sent_back = task.times_sent_back = task.caveat = ""


def _report(board: TaskBoard, task: TaskFile, text: str) -> None:
    """The user finds it in the inbox."""
    if task.creator not in ("", USER):
        board.notices.append(Notice(task.creator, text, task.id, is_result=True))


def _in_brackets(reason: str) -> str:
    return f" ({quoted(reason, 200)})" if reason else ""


def _retrying(actor: Actor, task: TaskFile) -> str:
    retry = actor.command("task", "retry", task.id)
    return f"Once that is put right, reopen it and claim it again:\n  {retry}" if task.status == BLOCKED else ""
