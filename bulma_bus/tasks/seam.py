"""The board's side of bulma_bus/seam.py, and how a rule about tasks reaches jobs and mail in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from bulma_bus.agents import sessions
from bulma_bus.agents.identity import BUS, USER, Actor
from bulma_bus.core import git
from bulma_bus.core.errors import Refused
from bulma_bus.core.text import blockquote
from bulma_bus.core.transaction import RecordedRefusal, Transaction
from bulma_bus.handoff.transitions import with_git
from bulma_bus.mail import delivery
from bulma_bus.mail.files import UNREAD, Mailbox
from bulma_bus.tasks import claims
from bulma_bus.tasks import jobs as task_jobs
from bulma_bus.tasks.claims import Overspent
from bulma_bus.tasks.files import TaskBoard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.agents.context import Context
    from bulma_bus.core.location import Checkout
    from bulma_bus.handoff.files import HandOff
    from bulma_bus.handoff.records import Hop
    from bulma_bus.handoff.requests import Request
    from bulma_bus.mail.files import Message
    from bulma_bus.seam import Tasks
    from bulma_bus.tasks import seam
    from bulma_bus.tasks.files import Notice, TaskFile

    _: Tasks = seam  # so that mypy compares the two

T = TypeVar("T")

HOLDING = "holding"  # a key of a message to the user: the tasks that its sender held


# From the board to jobs and mail


def with_board(rule: Callable[[TaskBoard, Actor], T]) -> Callable[[Transaction, Actor], T]:
    """A rule about tasks, in the form that `Context.write` takes."""

    def on_the_bus(tx: Transaction, actor: Actor) -> T:
        with on_the_board(tx, actor) as board:
            return rule(board, actor)

    return on_the_bus


@contextmanager
def on_the_board(tx: Transaction, actor: Actor) -> Iterator[TaskBoard]:
    """Afterwards the notices go out, and jobs that lost their tasks are aborted, in the same commit.

    Overspending refuses the call, and is recorded.
    """
    board = TaskBoard(tx)
    try:
        yield board
    except Overspent as error:
        overspent = error

        def record(tx: Transaction) -> None:
            with on_the_board(tx, actor) as board:
                claims.exhaust(board, overspent)

        cause = f"{overspent.task} is now exhausted: {overspent.reason}."
        raise RecordedRefusal(
            Refused(f"{cause} Stop working on it; its creator has been told."), record, essential=True
        ) from None
    task_jobs.abort_dropped(board, actor, None)
    for notice in board.notices:
        if notice.to != BUS:  # which holds the tasks of callers without a name
            _send(tx, actor, notice)


def _send(tx: Transaction, actor: Actor, notice: Notice) -> None:
    if not notice.is_result:
        delivery.send_notice(tx, notice.to, notice.text, notice.task)
    elif actor.name:
        delivery.send_result(tx, actor, notice.to, notice.text, notice.task)
    else:
        delivery.send_notice(tx, notice.to, f"From the job of {notice.task}:\n{blockquote(notice.text)}", notice.task)


# From jobs and mail to the board


def start_job(context: Context, request: Request, task: str) -> Hop:
    folder = context.location.checkout.path
    ignores_case = bool(folder and context.location.git and git.ignores_case(folder))
    has_paths = False

    def rule(handoff: HandOff, request: Request) -> Hop:
        nonlocal has_paths
        with on_the_board(handoff.tx, handoff.actor) as board:
            board.ignores_case = ignores_case
            found = board.get(task)
            has_paths = bool(found.paths)
            return task_jobs.start(board, found, handoff, request).replace(task=found.id)

    catch_up_with_jobs(context)
    hop = with_git(context, rule, request)
    if has_paths:
        sessions.note_claimed_paths(context.store)
    return hop


def job_of(here: HandOff, task: str) -> tuple[str, str, Checkout] | None:
    board = TaskBoard(here.tx)
    if not board.records.find(board.records.id_from(task)):
        return None
    found = board.get(task)
    return found.id, found.job, (task_jobs.handoff_of(board, here.actor, found) if found.job else here).checkout


def follow_jobs(here: HandOff, jobs: Sequence[tuple[HandOff, str]], named: str | None) -> str:
    """Returns what became of the tasks. Only the job that the caller works on counts as having moved."""
    own = named or next((frame.job for frame in reversed(here.frames_if_read)), "")
    with on_the_board(here.tx, here.actor) as board:
        said = [
            task_jobs.follow(board, handoff, job, moved=job.lower() == own.lower(), caller=here)
            for handoff, job in jobs
        ]
    return "\n".join(filter(None, said))


def catch_up(tx: Transaction, actor: Actor, tasks: Sequence[TaskFile] | None = None) -> None:
    with on_the_board(tx, actor.replace(name="")) as board:  # the results are not this caller's
        task_jobs.catch_up(board, actor, board.live if tasks is None else tasks)


def catch_up_with_jobs(context: Context) -> None:
    """Before a claim, which must not take a task whose job was ended, or set waiting, by hand. It reads ahead too."""

    def quiet(tx: Transaction) -> list[TaskFile]:
        board = TaskBoard(tx)
        return [task for task in board.live if task.has_job and (task.question or not board.is_held(task))]

    if context.store.scan(quiet):
        context.write(lambda tx, actor: catch_up(tx, actor, quiet(tx)), who="anyone")


def take_turn(tx: Transaction, actor: Actor, task: str) -> str:
    with on_the_board(tx, actor) as board:
        charged = board.get(task)
        claims.take_turn(board, charged)
        return charged.id


def note_held_tasks(tx: Transaction, actor: Actor, message_id: str) -> None:
    """In the commit that sends a message to the user. By the time of the answer, the tasks may have changed hands."""
    board, document = TaskBoard(tx), tx.document(Mailbox(tx, USER).path(UNREAD, message_id))
    if document is None or document.name("task") or not (held := board.held_by(actor.name)):
        return
    document.set(HOLDING, ",".join(task.id for task in held))
    tx.save(document)
    if document.name("kind") == "question":
        for task in held:
            task.asked = ",".join([*task.document.names("asked"), message_id])
            board.save(task)


def tasks_of(board: TaskBoard, message: Message) -> list[TaskFile]:
    """The task that it names, or else those that its sender held."""
    if named := board.find(message.task or message.thread):
        return [board.get(named.id)]
    document = board.tx.document(message.path)
    held = document.names(HOLDING) if document else []
    held = held or [task.id for task in board.live if task.holder == message.sender]
    return [board.get(task) for task in held if board.find(task)]
