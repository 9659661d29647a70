"""The one list of what needs a person. `status`, `inbox`, `resume`, `answer` and `run` all filter it."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bulma_bus.agents import roster
from bulma_bus.agents.identity import BUS, USER, Actor
from bulma_bus.agents.roster import Roster
from bulma_bus.core import records
from bulma_bus.core.bus_file import location_of, removed_worktrees
from bulma_bus.core.clock import stamp
from bulma_bus.core.errors import BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Origin
from bulma_bus.core.names import is_handle
from bulma_bus.core.repository import commit_of
from bulma_bus.core.text import Step, count, quoted
from bulma_bus.handoff import slot, verdicts, waits
from bulma_bus.handoff.files import HandOff
from bulma_bus.handoff.graph import DONE
from bulma_bus.hosts.session import has_died
from bulma_bus.mail.agents import Agent, agents_of
from bulma_bus.mail.files import OPEN, UNREAD, Mailbox, order
from bulma_bus.tasks import text as task_text
from bulma_bus.tasks.files import BLOCKED, CLAIMED, EXHAUSTED, RUN_TASK, TaskBoard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.core.location import Checkout
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.handoff.stack import Frame
    from bulma_bus.handoff.waits import JobWait
    from bulma_bus.mail.files import Message
    from bulma_bus.tasks.files import TaskFile


BLOCKED_TASK, MAIL, DEAD_AGENT, FAILING_BELL = "blocked_task", "mail", "dead_agent", "failing_bell"
NO_REASON = "(no reason was given)"


class InboxItem(Frozen):
    """One matter that needs a person."""

    id: str  # unique on the machine, and the same for as long as the matter stands
    kind: str  # question, lap_cap, refused_ending, blocked_job, blocked_task, mail, dead_agent or failing_bell
    text: str  # the question, the reason or the message; mostly an agent's words
    heading: str  # who asks, and about what
    next: tuple[Step, ...]  # what can be done about it, the likeliest first
    checkout: Path | None  # where it is, if that folder is known
    at: str | None = None  # since when, in UTC, if that is known
    answerable: bool = False  # whether `answer` takes its id
    job: str | None = None  # the one that it is about
    task: str | None = None  # the one that it is about
    agent: str | None = None  # who wrote, held the task, or has died
    message: str | None = None  # the id of the mail
    holds_up: tuple[str, ...] = ()  # the tasks that cannot open until it is dealt with
    refs: tuple[str, ...] = ()  # the files that the mail points to
    command: str = ""  # the one that deals with it, which is the first of `next`
    graph: str | None = None  # the one that asks, or has stopped
    path: Path | None = None  # the file in which a job or a graph says so
    status: str | None = None  # the word that has stopped that job or graph, such as blocked or escalated

    @property
    def is_question(self) -> bool:
        """Whether a job or a graph has asked something, and goes on once it is answered."""
        return self.path is not None and not self.status and self.kind != waits.REFUSED_ENDING


class Needs(Frozen):
    """What needs a person in one repository."""

    items: tuple[InboxItem, ...]  # oldest first
    unreadable: tuple[str, ...] = ()  # the files and buses that could not be read, which need a person too
    handoffs: tuple[HandOff, ...] = ()  # those that were read, for a caller that wants more of them


def needs_of(
    here: HandOff,
    board: TaskBoard | None = None,
    agents: Sequence[Agent] | None = None,
    *,
    checkouts: Sequence[Checkout] = (),
    past_tasks: Sequence[TaskFile] = (),
) -> Needs:
    """The needs of `here`'s repository. A caller that has read the board or the agents passes them on.

    `checkouts` defaults to the repository's worktrees. The checkouts that `past_tasks` were done in are read too.
    """
    tx, actor, board = here.tx, here.actor.replace(voice=""), board or TaskBoard(here.tx)
    items, unreadable, handoffs = list[InboxItem](), list[str](), list[HandOff]()
    checkouts = list(checkouts or tx.location.worktrees())
    parsed = {each.checkout.root: each for each in (here, *here.neighbours()) if each.actor == actor}

    @contextmanager
    def apart(*, is_own: bool = False) -> Iterator[None]:
        """One part that cannot be read does not hide the others, and damage elsewhere is not the caller's."""
        known = len(tx.damage)
        try:
            yield
        except BusError as error:
            unreadable.append(str(error))
        if not is_own:
            unreadable.extend(map(str, tx.damage[known:]))
            del tx.damage[known:]

    with apart():
        checkouts += _removed_checkouts(here, checkouts, [*(task for task in board.live if task.has_job), *past_tasks])
    for checkout in checkouts:
        is_own = checkout.root == here.checkout.root
        with apart(is_own=is_own):
            if is_own or tx.names(checkout.bus):
                handoff = parsed.get(checkout.root) or HandOff(tx, actor, checkout)
                items += _job_items(handoff)
                unreadable += filter(None, [handoff.workflows.fault])
                handoffs.append(handoff)
    with apart():
        items = _with_tasks(board, actor, items)
    with apart():
        items += _unheard(tx, actor, agents_of(tx) if agents is None else agents)
        items += _mail_items(tx, actor)
    items.sort(key=lambda each: each.at or "")
    return Needs(
        tuple(each.replace(command=each.next[0].commands[0]) for each in items),
        tuple(dict.fromkeys((*unreadable, *map(str, tx.damage)))),
        tuple(handoffs),
    )


def _removed_checkouts(here: HandOff, known: Collection[Checkout], tasks: Sequence[TaskFile]) -> list[Checkout]:
    """A worktree's bus outlasts it. It counts if it has the job of one of `tasks`, or one that waits."""
    home, wanted = here.tx.location.home, {task.job_checkout for task in tasks if task.job}
    wanted |= {each.root.name for each in removed_worktrees(here.tx) if waits.any_in(here, each)}
    missing = wanted - {each.root.name for each in known}
    names = sorted(missing.intersection(here.tx.names(home))) if missing else ()
    return [location_of(home, Origin(home / name)).checkout for name in names]


# Jobs.


def _job_items(handoff: HandOff) -> list[InboxItem]:
    found = [_job_item(handoff, job, wait) for job in handoff.job_ids() for wait in waits.waits_of(handoff, job)]
    is_refused = any(each.kind == waits.REFUSED_ENDING for each in found)
    if is_refused and _is_driven(handoff):
        found = [each for each in found if each.kind != waits.REFUSED_ENDING]  # the next launch may put it right
    waiting = {each.job for each in found}
    # An agent that has asked the user may well have ended, and the answer is what gets that job moving.
    return [*found, *_without_a_job(handoff), *(each for each in _dead(handoff) if each.job not in waiting)]


def _job_item(handoff: HandOff, job: str, wait: JobWait) -> InboxItem:
    task, title = handoff.file(job).task, title_of(handoff, job)
    name = f"{task or job}, {task_text.title(title)}," if title else task or job
    kind = waits.BLOCKED_JOB if task_text.is_notice(wait.text) else wait.kind
    if kind == waits.QUESTION:
        heading, why = f"{name} has a question from {wait.graph}", "To answer"
    elif kind == waits.LAP_CAP:
        heading, why = f"{name} is at a lap cap", "To tell its agent something else"
    elif kind == waits.REFUSED_ENDING:
        heading, why = f"{name} may not end as done", "To tell its agent what to do"
    else:
        heading, why = f"{name} is blocked", "To say how it should go on"
    steps = [_go_on_step(handoff.actor, wait.id, wait.text, why), *_instead(handoff, job, kind)]
    if kind == waits.LAP_CAP:
        steps.insert(0, _allow_step(handoff.actor, wait.id, "To allow one more lap"))
    elif waits.can_allow(handoff, job) and not handoff.file(job).capped:
        what = "To let it end as done" if handoff.file(job).refused in ("", DONE) else "To allow one more lap"
        steps.insert(1, _allow_step(handoff.actor, wait.id, f"{what} all the same"))
    elif task and (found := TaskBoard(handoff.tx).find(task)):
        steps[1:1] = _accepting(handoff.actor, found, wait.id)
    refusal = verdicts.ending_refusal(handoff, job)
    text = wait.text if refusal in wait.text else f"{wait.text}\n{refusal}"
    return _of_wait(handoff, wait, heading, steps).replace(
        kind=kind, text=text, answerable=True, job=job, task=task or None
    )


def _instead(handoff: HandOff, job: str, kind: str) -> Iterator[Step]:
    """What the user can do other than answer."""
    row = handoff.jobs.get(job)
    if row and waits.has_unknown_status(handoff, row):
        yield Step("To keep that as a word of your own", (handoff.command("job", "set", job, f"status={row.status}"),))
    if task := handoff.file(job).task:
        yield _cancel_step(handoff.actor, task)
    elif kind != waits.QUESTION:
        if (folder := handoff.checkout.path) and not folder.is_dir():
            add = ("git", "-C", str(handoff.tx.location.project), "worktree", "add", "-f", "--detach", str(folder))
            yield Step("Its worktree is gone. To go on or give it up, first bring that back", (shlex.join(add),))
        yield _abort_step(handoff, job)


def _without_a_job(handoff: HandOff) -> Iterator[InboxItem]:
    """A graph may work before its first switch. Then there is no job to keep an answer with."""
    known = set(map(str.lower, handoff.job_ids()))
    for graph in handoff.workflow.graphs:
        state = handoff.states.in_place(graph)
        if state is None or state.job.lower() in known or handoff.frame_of(graph):
            continue
        if wait := waits.in_state(handoff, state.job, state):
            field = "waiting_user=" if state.question else "status=done"
            step = Step("Tell its agent, in its session, and then", (handoff.command("state", graph, "--set", field),))
            heading = f"{graph} waits for you, outside any job"
            yield _of_wait(handoff, wait, heading, [step])


def _of_wait(handoff: HandOff, wait: JobWait, heading: str, steps: Sequence[Step]) -> InboxItem:
    item = InboxItem(wait.id, wait.kind, wait.text, heading, tuple(steps), handoff.checkout.path, wait.at or None)
    return item.replace(graph=wait.graph or None, path=wait.path, status=wait.status or None)


def _dead(handoff: HandOff) -> Iterator[InboxItem]:
    holder, active = handoff.slot.holder, handoff.active
    agent = handoff.stack.agent if active and handoff.stack.agent_job == handoff.frames[0].job else ""
    if holder and handoff.slot.condition() in slot.DEAD:
        text = f"The QA run of {holder} has crashed, and never gave up its claim on the QA slot."
        yield _left_behind(handoff, holder, agent if handoff.has_frame(holder) else "", text)
    elif active and _has_ended(handoff, agent) and not _is_between_agents(handoff, active):
        text = f"{agent or 'The session at work'} ended in the middle of {active.graph}, for {active.job}."
        yield _left_behind(handoff, active.job, agent, text)


def _has_ended(handoff: HandOff, name: str) -> bool:
    agent = Roster(handoff.tx).get(name) if is_handle(name) else None
    if agent:
        return roster.was_killed(agent) or has_died(agent.session)
    return has_died(handoff.stack.moved_by)


def _is_between_agents(handoff: HandOff, frame: Frame) -> bool:
    """`run` starts one agent after another. And one that asks the user and then ends has not died at work."""
    if _is_driven(handoff):
        return True
    from bulma_bus.handoff import answers

    given, state = answers.answers(handoff, frame.job), handoff.states.read(frame.graph)
    last_work = max(handoff.stack.moved_at, state.get("updated_at") if state else "")
    return bool(given) and given[-1].at >= last_work


def _is_driven(handoff: HandOff) -> bool:
    from bulma_bus.core import keepalive

    return keepalive.is_driven(handoff.tx.location, handoff.checkout)


def _left_behind(handoff: HandOff, job: str, agent: str, text: str) -> InboxItem:
    item = records.item_id(handoff.tx, handoff.checkout, text, handoff.stack.moved_at, handoff.slot.token_of(job))
    steps = (Step("To go on, have an agent run", (handoff.resume,)), _abort_step(handoff, job))
    heading, task = f"Nobody is working on {job}", handoff.file(job).task or None
    return InboxItem(
        item, DEAD_AGENT, text, heading, steps, handoff.checkout.path, job=job, task=task, agent=agent or None
    )


def title_of(handoff: HandOff, job: str) -> str:
    """That of its task, or its feature, or else the first line of the request that it began with."""
    file, row = handoff.file(job), handoff.jobs.get(job)
    if file.task and (task := TaskBoard(handoff.tx).find(file.task)):
        return task.title
    opening = (
        handoff.envelopes.read(file.request_path(row.kind)) if row and row.kind in handoff.workflow_of(job) else None
    )
    return file.feature or (opening.body.strip().partition("\n")[0].lstrip("# ") if opening else "")


# Tasks.


def _with_tasks(board: TaskBoard, actor: Actor, of_jobs: list[InboxItem]) -> list[InboxItem]:
    """What a task's job waits for is the task's matter too, and each matter is listed once."""
    stopped = [*stopped_tasks(board, actor), *(_held_up(board, actor, task) for task in _held_up_tasks(board))]
    told = {each.task for each in stopped} | {task.id for task in board.live if _has_job_of_run(board, task)}
    blocked = {task.id for task in board.live if task.status == BLOCKED}
    items = [each for each in of_jobs if each.task not in (told if each.kind == DEAD_AGENT else blocked)]
    told = {each.task for each in (*items, *stopped)}
    items += [each for each in _abandoned_tasks(board, actor) if each.task not in told]
    return [each.replace(holds_up=_waiting_on(board, each.task)) if each.task else each for each in items] + stopped


def stopped_tasks(board: TaskBoard, actor: Actor) -> Iterator[InboxItem]:
    """One item for each task that has stopped, with all those that it holds up."""
    held_up: dict[str, list[str]] = {task.id: [] for task in board.live if task.status == BLOCKED}
    held_up |= {task.id: [] for task in board.ended_in_sight if task.status == EXHAUSTED}
    for task in board.live:
        if root := board.stopped_by(task):
            held_up.setdefault(root, []).append(task.id)
    for root, below in held_up.items():
        found = board.find(root)
        if found and found.status == BLOCKED:
            yield _blocked(board, actor, found).replace(holds_up=tuple(below))
        else:
            yield _never_completed(board, actor, root, below).replace(holds_up=tuple(below))


def _blocked(board: TaskBoard, actor: Actor, task: TaskFile) -> InboxItem:
    """Each claim has a new token, so a task that is blocked again has a new id."""
    item = _item_id(board.tx, task.id, task.created_at, task.claim, task.reason)
    go_on = _go_on_step(actor, item, task.reason, "To answer, and open it again")
    steps = [go_on, *_accepting(actor, task, item), _cancel_step(actor, task.id)]
    found = _of_task(board, task, item, "is blocked", task.reason or NO_REASON, steps)
    return found.replace(
        at=task.blocked_at or found.at, answerable=True, job=task.job or None, agent=task.holder or None
    )


def _held_up_tasks(board: TaskBoard) -> list[TaskFile]:
    """A completed one whose branch is gone was merged by hand, or given up."""
    project = str(board.tx.location.project)
    completed = (each for each in board.ended_in_sight if each.waits_to_land and commit_of(project, each.branch))
    return [*(task for task in board.live if task.held_up), *completed]


def _held_up(board: TaskBoard, actor: Actor, task: TaskFile) -> InboxItem:
    """It needs no answer, since the next run looks again."""
    again, what = _run_again(actor, task), "cannot go on"
    if task.onto and (task.handed_in or task.waits_to_land):
        again, what = actor.command("land", task.id, "--onto", task.onto, "--check", "COMMAND"), "cannot land"
    steps = [Step("Put that right, and then", (again,)), _cancel_step(actor, task.id)]
    if task.waits_to_land:
        steps[0] = Step("Put that right, or merge its branch yourself, and then", (again,))
        steps.insert(1, Step("To have it reworked", (actor.command("task", "retry", task.id, "--body", "FEEDBACK"),)))
    found = _of_task(board, task, _item_id(board.tx, task.id, task.held_up), what, task.held_up, steps)
    return found.replace(holds_up=_waiting_on(board, task.id))


def _never_completed(board: TaskBoard, actor: Actor, root: str, below: list[str]) -> InboxItem:
    """A task that is exhausted, or one that others need and that is cancelled or gone."""
    task, steps = board.find(root), _for_first_dependent(board, actor, root, below)
    item = _item_id(board.tx, root, task and task.finished_at, "never completed")
    if task is None:
        heading, text = f"{quoted(root)} cannot be found", f"{root} is missing or damaged."
        return InboxItem(item, BLOCKED_TASK, text, heading, tuple(steps), board.tx.location.project.path, task=root)
    if task.status == EXHAUSTED:
        steps.append(_cancel_step(actor, root, "Spending more takes a new task. To give it up"))
        steps.append(Step("To see how far it came", (actor.command("task", "show", root),)))
    found = _of_task(board, task, item, f"is {task.status}", task.reason or NO_REASON, steps)
    return found.replace(at=task.finished_at or None, task=root)


def _of_task(board: TaskBoard, task: TaskFile, item: str, what: str, text: str, steps: list[Step]) -> InboxItem:
    at, folder = stamp(board.tx.modified(task.document.path) or board.tx.now), board.tx.location.project.path
    return InboxItem(item, BLOCKED_TASK, text, f"{_named(task)} {what}", tuple(steps), folder, at, task=task.id)


def _for_first_dependent(board: TaskBoard, actor: Actor, root: str, below: list[str]) -> list[Step]:
    """Once that one is dealt with, the item names the next."""
    task = next((each for each in board.live if each.id in below and root in each.needs), None)
    if task is None:
        return []
    needs = [word for need in task.needs if need != root for word in ("--needs", need)] or ["--needs", ""]
    return [
        Step(f"To let {task.id} go on without it", (actor.command("task", "edit", task.id, *needs),)),
        _cancel_step(actor, task.id, f"To give {task.id} up"),
    ]


def _abandoned_tasks(board: TaskBoard, actor: Actor) -> Iterator[InboxItem]:
    """The claimed tasks whose holder has died, or has fallen silent for longer than its claim lasts."""
    project = board.tx.location.project
    for task in board.live:
        if task.status != CLAIMED or board.is_held(task):
            continue
        holder = Roster(board.tx).get(task.holder)
        if board.holder_has_died(task):
            text = f"{task.holder} died while it held {task.id}."
        elif holder and roster.is_present(board.tx, holder):
            continue
        else:
            text = f"{task.holder} has shown no sign of life for so long that its claim on {task.id} has expired."
        item = _item_id(board.tx, task.id, task.claim, DEAD_AGENT)
        step = Step("Any agent may take it over. To open it again", (actor.command("task", "retry", task.id),))
        if task.handed_in or _has_job_of_run(board, task):  # a retry would undo that
            step = Step("To go on with it, start the run again", (_run_again(actor, task),))
        heading = f"Nobody is working on {_named(task).removesuffix(',')}"
        at = task.renewed_at or None
        yield InboxItem(item, DEAD_AGENT, text, heading, (step,), project.path, at, task=task.id, agent=task.holder)


def _run_again(actor: Actor, task: TaskFile) -> str:
    """The bus keeps no command, since agents can write to it."""
    flags = ("--check", "COMMAND") * bool(task.owes_check or task.onto) + ("--land", task.onto) * bool(task.onto)
    return f"{actor.command('run', '--tasks', *flags)} -- COMMAND"


def _has_job_of_run(board: TaskBoard, task: TaskFile) -> bool:
    """Whether `run --tasks` began the job that is under way for it, and so is what continues that job."""
    agent = Roster(board.tx).get(task.job_holder) if task.has_job and is_handle(task.job_holder) else None
    return bool(agent and agent.document.get(RUN_TASK))


def _waiting_on(board: TaskBoard, root: str) -> tuple[str, ...]:
    """The tasks that need `root`, directly or through others."""
    needed_by: dict[str, list[str]] = {}
    for task in board.live:
        for need in board.waits_on(task):
            needed_by.setdefault(need, []).append(task.id)
    found, reached = set[str](), [root]
    while reached:
        new = set(needed_by.get(reached.pop(), ())) - found
        found |= new
        reached += new
    return tuple(task.id for task in board.live if task.id in found)


def _named(task: TaskFile) -> str:
    return f"{task.id}, {task_text.title(task.title)},"


# Mail.


def _mail_items(tx: Transaction, actor: Actor) -> list[InboxItem]:
    """The messages that the user has yet to read or answer."""
    box = Mailbox(tx, USER)
    messages = sorted((*box.messages(OPEN), *box.messages(UNREAD)), key=lambda each: order(each.id))
    return [_mail_item(tx, actor, each) for each in messages]


def _mail_item(tx: Transaction, actor: Actor, message: Message) -> InboxItem:
    item = _item_id(tx, message.id)
    verb = "asks" if message.kind == "question" else "wrote"
    about = f" about {quoted(message.task)}" if message.task else ""
    steps = [Step("If it needs no reply", (actor.command("ack", message.id),))]
    if is_answerable := message.sender not in (BUS, USER):
        steps.insert(0, _answer_step(actor, item, "To reply"))
    return InboxItem(
        item,
        MAIL,
        message.body,
        f"{message.sender} {verb}{about}",
        tuple(steps),
        tx.location.project.path,
        message.created_at or None,
        is_answerable,
        task=message.task,
        agent=message.sender,
        message=message.id,
        refs=message.refs,
    )


def _unheard(tx: Transaction, actor: Actor, agents: Sequence[Agent]) -> Iterator[InboxItem]:
    """The agents whose bell fails, or that are no longer woken for their mail."""
    for agent in agents:
        if agent.left:
            continue
        if agent.bell_failure:
            text = f"The {agent.bell} bell of {agent.name} fails: {agent.bell_failure}"
            why = "Prompt it in its session, or start attend again with a bell that works. To see whether it rings"
            step = Step(why, (actor.command("agents"),))
        elif agent.needs_person:
            text = f"{agent.name} has {count(agent.unread or 0, 'unread message')}, and has reached its wake_limit."
            step = Step("To wake it, from your own terminal", (actor.command("send", agent.name, "TEXT"),))
        else:
            continue
        item = _item_id(tx, agent.name, agent.joined_at, agent.bell_failure)
        heading = f"{agent.name} cannot hear its mail"
        yield InboxItem(item, FAILING_BELL, text, heading, (step,), tx.location.project.path, agent=agent.name)


# What several kinds of item have.


def _item_id(tx: Transaction, *marks: object) -> str:
    """Of a matter that is the whole repository's."""
    return records.item_id(tx, tx.location.project, *marks)


def _answer_step(actor: Actor, item: str, why: str, text: str = "TEXT", *flags: str) -> Step:
    """The id is enough, so the command needs no -C."""
    return Step(why, (actor.replace(folder="", voice="").command("answer", item, text, *flags),))


def _allow_step(actor: Actor, item: str, why: str, text: str = "TEXT") -> Step:
    return _answer_step(actor, item, why, text, "--allow")


def _go_on_step(actor: Actor, item: str, reason: str, why: str) -> Step:
    if task_text.is_failure(reason):
        return _answer_step(actor, item, "To have the next run try it again", task_text.RETRY)
    return _answer_step(actor, item, why)


def _accepting(actor: Actor, task: TaskFile, item: str) -> Iterator[Step]:
    if not task.unaccepted:
        return
    from bulma_bus.tasks import acceptance

    if acceptance.has_work_to_accept(task):
        yield _allow_step(actor, item, f"To accept what is on {quoted(task.branch, 250)}", task_text.ACCEPT)


def _cancel_step(actor: Actor, task: str, why: str = "To give it up") -> Step:
    return Step(why, (actor.command("task", "cancel", task),))


def _abort_step(handoff: HandOff, job: str) -> Step:
    return Step("To give it up", (handoff.command("job", "abort", job),))
