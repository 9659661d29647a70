"""Tasks as callers see them, with what a holder needs beyond the text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from bulma_bus.agents.identity import PERSON, USER, Actor
from bulma_bus.core.clock import parse_time
from bulma_bus.core.errors import BadInput
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.names import is_name
from bulma_bus.core.text import Step, did_you_mean, one_line
from bulma_bus.mail import files as mail_files
from bulma_bus.mail.files import Mailbox, Message
from bulma_bus.tasks import files
from bulma_bus.tasks.files import (
    BLOCKED,
    CLAIMED,
    COMPLETED,
    FINISHED,
    OPEN,
    STATES,
    SYNONYMS,
    TaskAnswer,
    TaskBoard,
    TaskFile,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.tasks.story import TaskStep

SHOWN = 8


class Prerequisite(Frozen):
    """A task that another needs."""

    id: str
    title: str  # empty if its file is missing or damaged
    result: str | None  # what it was completed with
    branch: str | None  # where its work is
    state: str  # as `Task.state`, or missing


class Task(Frozen):
    """A piece of work on the board."""

    id: str
    title: str
    state: str  # waiting, open, claimed, completed, blocked, cancelled or exhausted
    holder: str | None  # the last one, if it has ended
    needs: tuple[str, ...]  # the tasks that have to be completed first
    waits_on: tuple[str, ...]  # those of them that are not completed yet
    cause: str | None  # why it is stopped
    creator: str  # who added it
    assignee: str | None  # the agent that it is meant for
    paths: tuple[str, ...]  # the files and folders that it may touch
    claim: str | None  # the token of the current claim
    expired: bool  # its claim is free to take over
    budget: Mapping[str, float]  # its limits on seconds, turns, tokens and cost
    spent: Mapping[str, float | None]  # what it has used, by the same keys; None for what `run` could not measure
    artifacts: tuple[str, ...]  # the ids that it was completed with
    created_at: str
    finished_at: str | None
    body: str  # its description
    result: str | None  # what its holder gave to `done`; None in a list
    next: tuple[Step, ...] = ()  # what the caller, as its holder, does next
    opened: tuple[str, ...] = ()  # the tasks that this very call opened
    already_done: bool = False
    job: str | None = None  # its latest job
    branch: str | None = None  # where its work is
    prerequisites: tuple[Prerequisite, ...] = ()  # `needs`, with their results and branches; empty in a list
    answers: tuple[TaskAnswer, ...] = ()  # what the user has said about it or to its jobs, oldest first; likewise
    questions: tuple[str, ...] = ()  # what was asked of the user, or blocked it, and has no answer; likewise
    waits_for_user: bool = False  # its job does
    aborted_job: str | None = None  # the job that this very call took the task from
    handed_in: bool = False  # its agent is done, and `run` has yet to accept the work
    sent_back: str | None = None  # why `run` did not accept its work the last time
    caveat: str | None = None  # what to know about a completed task's work: not tested, waived or no change
    commit: str | None = None  # the one that `run` accepted
    checked: bool = False  # its work passed the check of `run` or `land`
    landed_on: str | None = None  # the branch that it has landed on
    story: tuple[TaskStep, ...] = ()  # its launches, verdicts, checks and landing, oldest first; empty in a list


class TaskSummary(Frozen):
    """The unfinished tasks in brief."""

    counts: Mapping[str, int]  # by state
    first: tuple[Task, ...]  # a few of them: the claimed, then the blocked, then the open
    expired: int = 0  # how many of the claimed are free to take over
    waiting_for_user: int = 0  # how many have a job that does

    @property
    def needs_person(self) -> bool:
        """Whether a task is blocked, or its job waits for the user."""
        return bool(self.counts.get(BLOCKED) or self.waiting_for_user)

    @property
    def unattended(self) -> bool:
        """Whether there is work to take, and no agent holds any."""
        return bool(self.counts.get(OPEN) or self.expired) and self.counts.get(CLAIMED, 0) == self.expired


# One task


def task_of(board: TaskBoard, task: TaskFile, viewer: Actor | None = None, *, whole: bool = True) -> Task:
    """Unless it is `whole`, only its own file is read."""
    found = Task(
        task.id,
        task.title,
        board.state(task),
        task.holder or None,
        task.needs,
        board.waits_on(task),
        board.cause(task) or None,
        task.creator,
        task.assignee or None,
        task.paths,
        (task.claim or None) if task.status == CLAIMED else None,
        _is_expired(board, task),
        task.budget,
        _spent(board, task),
        tuple(task.document.names("artifacts")),
        task.created_at,
        task.finished_at or None,
        task.document.body,
        board.result(task) if whole else None,
        next=_steps(task, viewer) if viewer else (),
        job=task.job or None,
        branch=task.branch or None,
        waits_for_user=task.waits_for_user,
        aborted_job=task.job if task.id in board.dropped_jobs else None,
        handed_in=bool(task.handed_in),
        sent_back=task.sent_back or None,
        caveat=(task.caveat or None) if task.status == COMPLETED else None,
        commit=task.commit or None,
        checked=bool(task.checked),
        landed_on=task.onto if task.landed else None,
    )
    if not whole:
        return found
    from bulma_bus.tasks import story

    answers, questions = _answers_and_questions(board, task)
    needed = tuple(_prerequisite(board, need) for need in task.needs)
    steps = story.steps_of(board, task.id)
    return found.replace(prerequisites=needed, answers=answers, questions=questions, story=steps)


def _is_expired(board: TaskBoard, task: TaskFile) -> bool:
    return task.status == CLAIMED and not board.is_held(task)


def _spent(board: TaskBoard, task: TaskFile) -> dict[str, float | None]:
    unknown = ("tokens", "cost") if task.branch_start else ()
    spent = {key: int(used) if used == int(used) else used for key, used in board.spent(task).items()}
    return {key: None if key in unknown and not used else used for key, used in spent.items()}


def _steps(task: TaskFile, viewer: Actor) -> tuple[Step, ...]:
    if task.status != CLAIMED or task.holder != viewer.name or task.handed_in:
        return ()
    if task.has_job:
        return (Step(f"Its job {task.job} completes or blocks {task.id} when it ends", ()),)
    own = (task.id, "--claim", task.claim) if task.claim else (task.id,)
    return (
        Step(f"When {task.id} is complete (--body-file PATH adds the result)", (viewer.command("task", "done", *own),)),
        Step(f"If it cannot be, run task block {task.id} with the reason", ()),
    )


def _answers_and_questions(board: TaskBoard, task: TaskFile) -> tuple[tuple[TaskAnswer, ...], tuple[str, ...]]:
    kept = files.exchanges(board, task)
    given = [each for each in kept if each.text.strip()]
    asked = [each.question for each in kept if not each.text.strip()]
    for question, replies in _mail_for_user(board, task):
        recorded = {(each.at, each.text.strip()) for each in given}
        given += [_answer(question, each) for each in replies if (each.created_at, each.body.strip()) not in recorded]
        if not replies:
            asked.append(question.body)
    answered = {each.question for each in given}
    questions = [each for each in map(files.as_kept, asked) if each not in answered]
    questions += filter(None, (task.question, task.reason if task.status == BLOCKED else ""))
    return tuple(sorted(given, key=lambda each: each.at)), tuple(dict.fromkeys(questions))


def _prerequisite(board: TaskBoard, task_id: str) -> Prerequisite:
    task = board.find(task_id)
    if task is None:
        return Prerequisite(task_id, "", None, None, "missing")
    branch = task.onto if task.landed else task.branch
    return Prerequisite(task.id, task.title, board.result(task), branch or None, board.state(task))


def _mail_for_user(board: TaskBoard, task: TaskFile) -> Iterator[tuple[Message, list[Message]]]:
    """The questions about the task that went to the user, each with the user's replies."""
    ids = task.document.names("asked")
    if is_name(task.id):  # a file that was named by hand may have no thread
        ids += [row.id for row in mail_files.Thread(board.tx, task.id).rows()]
    for question in filter(None, map(Mailbox(board.tx, USER).find, dict.fromkeys(ids))):
        if question.kind == "question":
            thread = mail_files.Thread(board.tx, question.thread)
            replies = filter(None, map(Mailbox(board.tx, question.sender).find, thread.replies_to(question.id)))
            yield question, [reply for reply in replies if reply.sender == USER]


def _answer(question: Message, reply: Message) -> TaskAnswer:
    return TaskAnswer(reply.created_at, files.as_kept(question.body), reply.body, reply.trust != PERSON, question.id)


# The whole board


def listed(board: TaskBoard, state: str, with_finished: bool) -> tuple[Task, ...]:
    """`state` is empty for any."""
    tasks = board.everything() if with_finished else board.live
    return tuple(task_of(board, task, whole=False) for task in tasks if not state or board.state(task) == state)


def check_state(given: str) -> str:
    state = SYNONYMS.get(given.lower(), given.lower())
    if state and state not in STATES:
        raise BadInput(f"'{one_line(state, 40)}' is not a state. {did_you_mean(state, STATES)}")
    return state


def task_summary(board: TaskBoard) -> TaskSummary:
    states = [(board.state(task), task) for task in board.live]
    counts = Counter(state for state, _ in states)
    first = [task for wanted in (CLAIMED, BLOCKED, OPEN) for state, task in states if state == wanted == task.status]
    return TaskSummary(
        {state: counts[state] for state in STATES if counts[state]},
        tuple(task_of(board, task, whole=False) for task in first[:SHOWN]),
        sum(_is_expired(board, task) for task in board.live),
        sum(task.waits_for_user for task in board.live),
    )


def tally(board: TaskBoard, since: float | None) -> tuple[Counter[str], float]:
    """How many tasks are in each state, and the seconds that they have spent. None that finished earlier counts."""
    tasks = board.everything()
    if since:
        tasks = [task for task in tasks if task.status not in FINISHED or _finished_at(board, task) >= since]
    return Counter(map(board.state, tasks)), sum(board.spent(task)["seconds"] for task in tasks)


def _finished_at(board: TaskBoard, task: TaskFile) -> float:
    return parse_time(task.finished_at) or board.tx.modified(task.document.path) or 0
