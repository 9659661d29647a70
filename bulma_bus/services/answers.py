"""`answer`: finding what an id stands for, from any folder. services/answer_rules.py then records the answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bulma_bus.agents import identity, launched
from bulma_bus.errors import BadInput, BusError, Refused
from bulma_bus.handoff import answering, homes, waits
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import answer_rules, everywhere, user_inbox
from bulma_bus.services.transitions import viewing
from bulma_bus.store import answered
from bulma_bus.store.location import Location
from bulma_bus.store.names import check_name
from bulma_bus.tasks import answers as task_answers
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.text import PATH_SHOWN, quoted
from bulma_bus.views.inbox import records

if TYPE_CHECKING:
    from bulma_bus.context import Context
    from bulma_bus.handoff.handoff import HandOff
    from bulma_bus.services.user_inbox import Repository
    from bulma_bus.views.inbox.records import Answered, InboxItem

IN_A_LAUNCH = (
    "run started this agent, and no person is present, so it cannot answer for the user. "
    "Stop here: the user finds the question in their inbox."
)


def answer(context: Context, given: str, text: str) -> Answered:
    if launched.is_launched():
        raise Refused(IN_A_LAUNCH)
    check_name(given, "id")
    identity.refuse_subagent(context.caller())
    answering.check_text(text)
    refuse_approval_codes(text)
    is_item = answered.is_id(given.lower())
    if is_item and (done := _by_inbox_id(context, given.lower(), text)):
        return done
    if context.read(viewing(lambda here: _has(homes.home_of(here, given), given)), who="unchecked"):
        return _by_job(context, given, text)
    if done := _by_task(context, given, text) or _by_message(context, given, text):
        return done
    if there := _checkout_of(context, given):
        return _by_job(there, given, text)
    if is_item:
        cause = f"Nothing waits under the id {given}. It may have been dealt with, or asked anew under another id."
        raise BadInput(f"{cause} See:\n  {_listing(context)}")
    return answer_rules.to_job(context, given, text)  # which names the nearest job


def _by_inbox_id(context: Context, given: str, text: str) -> Answered | None:
    for repository in user_inbox.repositories(context):
        try:
            receipt = repository.context.read(lambda tx, _: answered.receipt(tx, given), who="unchecked")
            items = () if receipt else repository.items()
        except BusError as error:  # one bus that cannot be read does not keep the others from their answers
            context.store.warn(str(error))
            continue
        if receipt:
            return answer_rules.repeated(receipt, text)
        if item := next((each for each in items if each.id == given), None):
            return _to_item(repository, item, text)
    return None


def _to_item(repository: Repository, item: InboxItem, text: str) -> Answered:
    if not item.answerable:
        step = item.next[0]
        raise Refused(f"{item.heading}, which no answer can put right. {step.why}:\n  {item.command}")
    if item.message:
        return answer_rules.to_message(repository.context, item, text)
    if item.kind == records.BLOCKED_TASK:
        return answer_rules.to_task(repository.context, item, text)
    assert item.job
    return answer_rules.to_job(repository.context_of(item.checkout), item.job, text, item.id)


def _by_job(context: Context, job: str, text: str) -> Answered:
    """Once the job of a task has ended, it is the task that waits."""

    def task_of_ended(here: HandOff) -> str:
        handoff = homes.home_of(here, job)
        return handoff.file(handoff.spelling(job)).task if handoff.jobs.is_finished(job) else ""

    task = context.read(viewing(task_of_ended), who="unchecked")
    done = _by_task(context, task, text) if task else None
    return done or answer_rules.to_job(context, job, text)


def _by_task(context: Context, given: str, text: str) -> Answered | None:
    """Only in the caller's repository, since every repository has a task-0001."""
    task, last_answer = context.read(lambda tx, _: _task_and_last_answer(TaskBoard(tx), given), who="unchecked")
    if not task:
        return None
    repository = next(user_inbox.repositories(context))
    items = [each for each in repository.items() if each.task == task]
    own = [each for each in items if each.answerable and not each.message]
    if not own and last_answer.strip() == text.strip():
        return answer_rules.already_done(task)
    if not items:
        raise Refused(f"{task} is not waiting for the user, so there is nothing to answer. See:\n  {_listing(context)}")
    return _to_item(repository, (own or items)[0], text)


def _task_and_last_answer(board: TaskBoard, given: str) -> tuple[str, str]:
    if (task := board.find(board.records.id_from(given))) is None:
        return "", ""
    said = task_answers.of(board, task)
    return task.id, said[-1].text if said else ""


def _by_message(context: Context, given: str, text: str) -> Answered | None:
    """A message's id never changes, and nor does its id in the inbox."""
    item = answered.first_id(context.location.project, given)
    return _by_inbox_id(context, item, text) if given.startswith("msg-") else None


def _checkout_of(context: Context, job: str) -> Context | None:
    """The only checkout under the home in which the job is unfinished or waits, or else has ended."""

    def look(handoff: HandOff) -> tuple[Location, bool] | None:
        if not _has(handoff, job):
            return None
        is_open = not handoff.jobs.is_finished(job) or bool(waits.waits_of(handoff, handoff.spelling(job)))
        return handoff.tx.location, is_open

    known = list(filter(None, everywhere.each_bus(context, look, [])))
    found = [location for location, is_open in known if is_open]
    if len(found) > 1:
        places = " and ".join(quoted(str(each.checkout), PATH_SHOWN) for each in found)
        cure = "Name the right checkout with -C, or give the id that inbox --all shows."
        raise BadInput(f"{places} each have a job {job}. {cure}")
    found = found or [location for location, _ in known]
    return everywhere.context_for_writing(context, found[0]) if len(found) == 1 else None


def _has(handoff: HandOff, job: str) -> bool:
    return handoff.spelling(job) in handoff.job_ids()


def _listing(context: Context) -> str:
    return context.caller().command("inbox", "--all")
