"""`answer`: finding what an id stands for, from any folder, and recording the answer in one commit."""

from __future__ import annotations

from bulma_bus.agents import identity, roster, sessions
from bulma_bus.agents.identity import BUS, PERSON, USER, is_launched
from bulma_bus.agents.roster import Roster
from bulma_bus.core import records
from bulma_bus.core.errors import BadInput, BusError, Refused
from bulma_bus.core.location import Location
from bulma_bus.core.masking import refuse_approval_codes
from bulma_bus.core.names import check_name, is_handle
from bulma_bus.core.text import PATH_SHOWN, Step, blockquote, one_line, quoted
from bulma_bus.handoff import answers, lookup, waits
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.transitions import transition
from bulma_bus.mail import delivery, sending
from bulma_bus.mail import files as mail_files
from bulma_bus.overview import needs, repositories
from bulma_bus.overview.needs import BLOCKED_TASK
from bulma_bus.tasks import acceptance, claims, seam
from bulma_bus.tasks import files as task_files
from bulma_bus.tasks.files import BLOCKED, CLAIMED, COMPLETED, TaskBoard, TaskFile
from bulma_bus.tasks.seam import with_board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from bulma_bus.agents.context import Context
    from bulma_bus.agents.identity import Actor
    from bulma_bus.core.document import Document
    from bulma_bus.core.transaction import Transaction
    from bulma_bus.mail.files import Message
    from bulma_bus.overview.needs import InboxItem
    from bulma_bus.overview.repositories import Repository


ALLOWED = "allowed"  # in a receipt: the answer came with --allow
IN_A_LAUNCH = (
    "run started this agent, and no person is present, so it cannot answer for the user. "
    "Stop here: the user finds the question in their inbox."
)
NOT_FOR_MAIL = "That is mail, so there is nothing to allow. Leave out --allow."


class Answered(Hop):
    """An answer that was recorded. For a job, the fields of `Hop` say where its checkout's work now stands."""

    item: str | None = None  # the id in the inbox, if that was given or stood for
    task: str | None = None  # the task that was opened again, or that the answer is kept with
    relayed: bool = False  # it did not come from a person's terminal
    effect: str = ""  # what it has set going, in words
    told: str | None = None  # the agent that was sent mail, which wakes it
    away: bool = False  # that agent is not present, so the mail is held for it
    accepted: bool = False  # it has completed the task, whose work was waived


def answer(context: Context, given: str, text: str, allow: bool = False) -> Answered:
    if is_launched():
        raise Refused(IN_A_LAUNCH)
    check_name(given, "id")
    identity.refuse_subagent(context.caller())
    if allow:
        context.read(lambda _, actor: identity.require_person(actor, "give --allow"), who="anyone")
    answers.check_text(text)
    refuse_approval_codes(text)
    is_item = records.is_item_id(given.lower())
    if is_item and (done := _by_inbox_id(context, given.lower(), text, allow)):
        return done
    if context.read(viewing(lambda here: _has(lookup.home_of(here, given), given)), who="unchecked"):
        return _by_job(context, given, text, allow)
    if done := _by_task(context, given, text, allow) or _by_message(context, given, text, allow):
        return done
    if there := _checkout_of(context, given):
        return _by_job(there, given, text, allow)
    if is_item:
        cause = f"Nothing waits under the id {given}. It may have been dealt with, or asked anew under another id."
        raise BadInput(f"{cause} See:\n  {_listing(context)}")
    return _to_job(context, given, text, allow=allow)  # which names the nearest job


# Finding what the id stands for.


def _by_inbox_id(context: Context, given: str, text: str, allow: bool) -> Answered | None:
    for repository in repositories.every(context):
        try:
            items = repository.items()  # first, so that an answer which comes in between has left its receipt
            receipt = repository.context.read(lambda tx, _: records.receipt(tx, given), who="unchecked")
        except BusError as error:  # one bus that cannot be read does not keep the others from their answers
            context.store.warn(str(error))
            continue
        if receipt and allow and not receipt.get(ALLOWED):
            return _allow_afterwards(repository, receipt, text)
        if receipt:
            return _repeated(receipt, text)
        if item := next((each for each in items if each.id == given), None):
            return _to_item(repository, item, text, allow)
    return None


def _by_job(context: Context, job: str, text: str, allow: bool) -> Answered:
    """Once the job of a task has ended, it is the task that waits."""
    task, has_ended = _task_of(context, job)
    done = _by_task(context, task, text, allow) if task and has_ended else None
    return done or _to_job_or_its_task(context, job, text, "", allow)


def _by_task(context: Context, given: str, text: str, allow: bool) -> Answered | None:
    """Only in the caller's repository, since every repository has a task-0001."""
    task, _ = context.read(lambda tx, _: _task_and_last_answer(TaskBoard(tx), given), who="unchecked")
    if not task:
        return None
    repository = next(repositories.every(context))
    items = [each for each in repository.items() if each.task == task.id]
    own = [each for each in items if each.answerable and not each.message]
    if not own and allow:  # it may have been answered without
        its_own = (each for each in repository.checkouts if each.root.name == task.job_checkout)
        if task.has_job and (there := next(its_own, None)):
            return _to_job_or_its_task(repository.context_of(there.path), task.job, text, "", allow)
        return _accept(context, task.id, text, "")
    # Only now, as another process may have given it meanwhile.
    _, last_answer = context.read(lambda tx, _: _task_and_last_answer(TaskBoard(tx), given), who="unchecked")
    if not own and last_answer.strip() == text.strip():
        return _already_done(task.id)
    if not items:
        cause = f"{task.id} is not waiting for the user, so there is nothing to answer."
        raise Refused(f"{cause} See:\n  {_listing(context)}")
    return _to_item(repository, (own or items)[0], text, allow)


def _by_message(context: Context, given: str, text: str, allow: bool) -> Answered | None:
    """A message's id never changes, and nor does its id in the inbox."""
    item = records.first_item_id(context.location.project, given)
    return _by_inbox_id(context, item, text, allow) if given.startswith("msg-") else None


def _to_item(repository: Repository, item: InboxItem, text: str, allow: bool) -> Answered:
    if not item.answerable:
        step = item.next[0]
        raise Refused(f"{item.heading}, which no answer can put right. {step.why}:\n  {item.command}")
    if item.message and allow:
        raise Refused(NOT_FOR_MAIL)
    if item.message:
        return _to_message(repository.context, item, text)
    if item.kind == BLOCKED_TASK and allow:
        return _accept(repository.context, item.task or "", text, item.id)
    if item.kind == BLOCKED_TASK:
        return _to_task(repository.context, item, text)
    assert item.job
    return _to_job_or_its_task(repository.context_of(item.checkout), item.job, text, item.id, allow)


def _allow_afterwards(repository: Repository, receipt: Document, text: str) -> Answered:
    """For an item that was answered without --allow. An old id must not allow what has happened since."""
    item, subject, kind = receipt.path.stem, receipt.get("subject"), receipt.get("kind")

    def look(tx: Transaction, actor: Actor) -> list[Path | None]:
        if kind == BLOCKED_TASK:
            board = TaskBoard(tx)
            task = board.get(subject)
            is_latest = [each.item for each in task_files.answers_of(board, task)[-1:]] == [item]
            return [None] if is_latest and task.status != BLOCKED else []
        said = (receipt.get("created_at"), receipt.body.strip())
        knowing = (each for each in (HandOff(tx, actor, one) for one in repository.checkouts) if _has(each, subject))
        latest = ((each, last) for each in knowing for last in answers.answers(each, subject)[-1:])
        return [each.checkout.path for each, last in latest if (last.at, last.text.strip()) == said]

    if kind == needs.MAIL:
        raise Refused(NOT_FOR_MAIL)
    if not (places := repository.context.read(look, who="unchecked")):
        cause = f"{item} was answered before, and {quoted(subject)} has gone on since, so nothing was allowed."
        raise Refused(f"{cause} See what waits now:\n  {_listing(repository.context)}")
    if kind == BLOCKED_TASK:
        return _accept(repository.context, subject, text, item)
    return _to_job_or_its_task(repository.context_of(places[0]), subject, text, item, True)


def _to_job_or_its_task(context: Context, job: str, text: str, item: str, allow: bool) -> Answered:
    """If the job has nothing to allow, and `run` has given up on it, what is allowed is its task's work."""
    try:
        return _to_job(context, job, text, item, allow=allow)
    except Refused:
        task = _task_of(context, job)[0] if allow else ""
        if not (task and context.read(lambda tx, _: _is_given_up(TaskBoard(tx), task), who="unchecked")):
            raise
    return _accept(context, task, text, item)


def _checkout_of(context: Context, job: str) -> Context | None:
    """The only checkout under the home in which the job is unfinished or waits, or else has ended."""

    def look(handoff: HandOff) -> tuple[Location, bool] | None:
        if not _has(handoff, job):
            return None
        is_open = not handoff.jobs.is_finished(job) or bool(waits.waits_of(handoff, handoff.spelling(job)))
        return handoff.tx.location, is_open

    known = list(filter(None, repositories.each_bus(context, look, [])))
    found = [location for location, is_open in known if is_open]
    if len(found) > 1:
        places = " and ".join(quoted(str(each.checkout), PATH_SHOWN) for each in found)
        cure = "Name the right checkout with -C, or give the id that inbox --all shows."
        raise BadInput(f"{places} each have a job {job}. {cure}")
    found = found or [location for location, _ in known]
    return repositories.context_for_writing(context, found[0]) if len(found) == 1 else None


def _task_of(context: Context, job: str) -> tuple[str, bool]:
    """A job's task, and whether the job has ended."""

    def look(here: HandOff) -> tuple[str, bool]:
        handoff = lookup.home_of(here, job)
        return handoff.file(handoff.spelling(job)).task, handoff.jobs.is_finished(job)

    return context.read(viewing(look), who="unchecked")


def _task_and_last_answer(board: TaskBoard, given: str) -> tuple[TaskFile | None, str]:
    if (task := board.find(board.records.id_from(given))) is None:
        return None, ""
    said = task_files.answers_of(board, task)
    return task, said[-1].text if said else ""


def _is_given_up(board: TaskBoard, task_id: str) -> bool:
    task = board.find(task_id)
    return task is not None and acceptance.is_given_up(task)


def _has(handoff: HandOff, job: str) -> bool:
    return handoff.spelling(job) in handoff.job_ids()


def _listing(context: Context) -> str:
    return context.caller().command("inbox", "--all")


# Recording the answer.


def _to_job(context: Context, job: str, text: str, item: str = "", *, allow: bool = False) -> Answered:
    def rule(handoff: HandOff) -> Hop:
        known, actor = handoff.known(job), handoff.actor
        is_waiting = any(each.id == item for each in waits.waits_of(handoff, known))
        if item and not is_waiting and not (allow and _is_answered_without_allow(handoff.tx, item)):
            return _no_longer_waiting(handoff.tx, item, text)
        agent = _agent_of(handoff)
        handoff.actor = actor.replace(session="", joined=False)  # to pass an answer on is not to take the job over
        if answers.answer(handoff, known, text, item if is_waiting else "", allow=allow).already_done:
            return _already_done(known).replace(job=known)
        if allow:
            _note_allowed(handoff.tx, item)
        effect, how = _effect_on(handoff, known)
        told = _tell(handoff.tx, actor, agent, f"The question of {known} has been answered. {how}")
        return Answered(
            f"{known} answered",
            known,
            item=item or None,
            task=handoff.file(known).task or None,
            relayed=actor.trust != PERSON,
            effect=effect,
            told=told,
            away=_is_away(handoff.tx, told),
        )

    hop = transition(context, rule, job=job)
    assert isinstance(hop, Answered)
    return hop


def _is_answered_without_allow(tx: Transaction, item: str) -> bool:
    receipt = records.receipt(tx, item)
    return receipt is not None and not receipt.get(ALLOWED)


def _note_allowed(tx: Transaction, item: str) -> None:
    if receipt := records.receipt(tx, item) if item else None:
        receipt.set(ALLOWED, "yes")
        tx.save(receipt)


def _effect_on(handoff: HandOff, job: str) -> tuple[str, str]:
    """What to tell whoever answered, and what to tell the job's agent."""
    if waits.can_allow(handoff, job):
        return f"What {job} was refused stays refused, without --allow.", "resume shows the answer."
    if handoff.file(job).reopened:
        return f"{job} goes on once this checkout is free.", f"Take it up with job continue {job}."
    if not handoff.has_frame(job) and job in handoff.slot.waiting:
        return f"{job} waits for QA.", "qa next starts it in its turn."
    if handoff.has_frame(job):
        return f"{job} can go on.", "resume shows the answer."
    return f"{job} can go on.", f"job show {job} shows the answer."


def _agent_of(handoff: HandOff) -> str:
    """Who runs the checkout's stack, or ran it last. That agent also looks after the workers and the paused jobs."""
    stack, roster = handoff.stack, Roster(handoff.tx)
    if handoff.frames and stack.agent:
        return stack.agent
    if agent := roster.of_session(stack.moved_by):
        return agent.name
    here = [each.name for each in roster.all() if str(handoff.checkout) in (each.worktree, each.folder)]
    return here[0] if len(here) == 1 else ""


def _to_task(context: Context, item: InboxItem, text: str) -> Answered:
    def rule(board: TaskBoard, actor: Actor) -> Answered:
        if all(each.id != item.id for each in needs.stopped_tasks(board, actor)):
            return _no_longer_waiting(board.tx, item.id, text)
        task, relayed = board.get(item.task or ""), actor.trust != PERSON
        holder = task.holder
        task_files.add_answer(board, task, question=item.text, text=text, relayed=relayed, item=item.id)
        records.record_answer(board.tx, item.id, item.kind, task.id, text)
        claims.retry(board, actor, task)
        news = f"{task.id} has been answered, and is open again. task claim {task.id} shows the answer."
        # Its assignee is told that it is open in any case.
        told = _tell(board.tx, actor, holder, news, task.id) if task.assignee in ("", holder) else None
        if told:
            board.notices[:] = [each for each in board.notices if each.to != told]
        effect = f"{task.id} is open again."
        return Answered(
            f"{task.id} answered",
            item=item.id,
            task=task.id,
            relayed=relayed,
            effect=effect,
            told=told,
            away=_is_away(board.tx, told),
        )

    return context.write(with_board(rule), who="anyone")


def _accept(context: Context, task_id: str, text: str, item: str) -> Answered:
    """Complete a task that `run` has given up on, with its branch as that stands. The user may have added to it."""

    def branch_if_given_up(tx: Transaction, _: Actor) -> acceptance.Branch | None:
        board = TaskBoard(tx)
        task = board.get(task_id)
        return acceptance.branch_of(board, task) if acceptance.is_given_up(task) else None

    branch = context.read(branch_if_given_up, who="unchecked")
    work = acceptance.look_at_branch(branch) if branch else None

    def rule(board: TaskBoard, actor: Actor) -> Answered:
        task = board.get(task_id)
        if task.status == COMPLETED and acceptance.WAIVED in task.caveat:
            return _already_done(task.id, item or None)
        if not (work and acceptance.is_given_up(task)):
            cause = f"--allow accepts the work of a task that run has given up on, and {task.id} is not one."
            raise Refused(f"{cause} Nothing was changed. To answer it, leave out --allow.")
        if not (work.tip and (work.commits or acceptance.has_work_to_accept(task))):
            cause = f"{quoted(task.branch, 250)} has no commit of its own, so there is nothing to accept."
            raise Refused(f"{cause} Leave out --allow to have it tried again, or cancel {task.id}.")
        question = (
            task.reason or task.question or "".join(each.question for each in task_files.answers_of(board, task)[-1:])
        )
        task_files.add_answer(board, task, question=question, text=text, relayed=False, item=item or task.id)
        if item:
            records.record_answer(board.tx, item, BLOCKED_TASK, task.id, text)
            _note_allowed(board.tx, item)
        opened = acceptance.waive(board, task, work.tip)
        board.notices[:] = [each for each in board.notices if each.to != actor.name]
        effect = f"{task.id} is completed as it stands on {quoted(task.branch, 250)}, and is shown as waived."
        effect += f" Now open: {', '.join(opened)}." if opened else ""
        return Answered(f"{task.id} answered", item=item or None, task=task.id, effect=effect, accepted=True)

    return context.write(with_board(rule), who="anyone")


def _to_message(context: Context, item: InboxItem, text: str) -> Answered:
    """A sender in another repository takes a commit there first. Its key keeps a repeat from sending twice."""
    if sending.names_repository(item.agent or ""):
        speaker, draft = _reply(context.write(lambda _, actor: actor, who="anyone", rehearse=True), item, text)
        sending.send(context, draft, f"answer {item.id}", speaker=speaker)
    return context.write(with_board(lambda board, actor: _close_message(board, actor, item, text)), who="anyone")


def _reply(actor: Actor, item: InboxItem, text: str) -> tuple[Actor, delivery.Draft]:
    """Only a person's terminal speaks as the user. The bus passes on any other answer, and says so."""
    if actor.trust != PERSON:
        by = f" by {quoted(actor.name)}" if actor.name else ""
        text = f"An answer that was relayed{by} as the user's:\n{blockquote(text)}"
        actor = actor.replace(name=BUS, trust=BUS)
    return actor, delivery.Draft(item.agent or "", text, "result", item.message)


def _close_message(board: TaskBoard, actor: Actor, item: InboxItem, text: str) -> Answered:
    tx, box = board.tx, mail_files.Mailbox(board.tx, USER)
    message = box.find(item.message or "")
    if message is None or records.receipt(tx, item.id):
        return _no_longer_waiting(tx, item.id, text)
    done = Answered(f"{message.id} answered", item=item.id, relayed=actor.trust != PERSON, told=message.sender)
    if not message.repository:
        done = _keep_with_tasks(board, actor, message, text, done)
    box.finish(message)
    records.record_answer(tx, item.id, item.kind, message.id, text)
    if message.repository:
        return done
    if Roster(tx).get(message.sender) is None:
        return done.replace(told=None)
    sending.send_once(tx, *_reply(actor, item, text), None)
    return done.replace(away=_is_away(tx, message.sender))


def _keep_with_tasks(board: TaskBoard, actor: Actor, message: Message, text: str, done: Answered) -> Answered:
    tasks, steps = seam.tasks_of(board, message), []
    for task in tasks:
        task_files.add_answer(board, task, question=message.body, text=text, relayed=done.relayed, item=done.item or "")
        if task.status == CLAIMED and task.holder != message.sender:
            news = f"A question about {task.id} has been answered. task show {task.id} shows the answer."
            _tell(board.tx, actor, task.holder, news, task.id)
        elif task.status == BLOCKED:
            why = f"{task.id} is still blocked. If this answer settles that too"
            steps.append(Step(why, (actor.command("task", "retry", task.id),)))
    if not tasks:
        return done
    effect = f"Question and answer are kept with {', '.join(task.id for task in tasks)}."
    return done.replace(task=tasks[0].id, effect=effect, next=tuple(steps))


def _tell(tx: Transaction, actor: Actor, name: str, text: str, task: str = "") -> str | None:
    """Mail wakes the agent. The answer itself stays with the job or the task, which says who gave it."""
    agent = Roster(tx).get(name) if is_handle(name) and name != actor.name else None
    if agent is None or agent.left_at:
        return None
    delivery.send_notice(tx, name, text, task)
    if actor.trust == PERSON:
        sessions.reset_wakes_on_commit(tx, name)
    return name


def _is_away(tx: Transaction, name: str | None) -> bool:
    agent = Roster(tx).get(name) if name and is_handle(name) else None
    return agent is not None and not roster.is_present(tx, agent)


def _already_done(subject: str, item: str | None = None) -> Answered:
    return Answered(f"{subject} answered", already_done=True, item=item)


def _repeated(receipt: Document, text: str) -> Answered:
    """For an id that has been answered before."""
    item, subject = receipt.path.stem, one_line(receipt.get("subject"), 100)
    if receipt.body.strip() != text.strip():
        cause = (
            f"{item} was answered at {quoted(receipt.get('created_at'))}, with {quoted(receipt.body)}, which stands."
        )
        raise Refused(f"{cause} If {subject} has asked again, inbox shows that under a new id.")
    is_job = receipt.get("kind") in (waits.QUESTION, waits.LAP_CAP, waits.BLOCKED_JOB)
    return _already_done(subject, item).replace(job=subject if is_job else None)


def _no_longer_waiting(tx: Transaction, item: str, text: str) -> Answered:
    """The matter has gone between looking and taking the lock."""
    if receipt := records.receipt(tx, item):
        return _repeated(receipt, text)
    raise Refused(f"{item} has been dealt with just now, so nothing was changed. inbox shows what still waits.")
