"""A line of progress: it renews the agent's tasks, goes into its file and its log, and may be mailed."""

from __future__ import annotations

from bulma_bus.agents import membership
from bulma_bus.agents.actor import Actor
from bulma_bus.agents.roster import AgentFile, Roster
from bulma_bus.context import Context
from bulma_bus.errors import BadInput
from bulma_bus.mail import sending
from bulma_bus.masking import refuse_approval_codes
from bulma_bus.services import outbox, task_work
from bulma_bus.services.task_mail import on_the_board
from bulma_bus.store.clock import stamp
from bulma_bus.store.formats.document import check_title
from bulma_bus.store.journal import digest
from bulma_bus.store.keys import once
from bulma_bus.store.transaction import Transaction
from bulma_bus.tasks import updates
from bulma_bus.tasks.board import TaskBoard
from bulma_bus.text import did_you_mean, one_line
from bulma_bus.views.agents import Progress

STATES = ("start", "update", "done", "error")


def record(
    context: Context, state: str, text: str, task: str | int | None, private: bool, to: str | None, key: str | None
) -> Progress:
    state = state.lower()
    if state not in STATES:
        raise BadInput(f"'{one_line(state, 40)}' is not a kind of progress. {did_you_mean(state, STATES)}")
    text = check_title(text, "Progress")
    refuse_approval_codes(text)
    is_remote = bool(to and outbox.names_repository(to))

    def rule(tx: Transaction, actor: Actor) -> Progress:
        agent = membership.own_record(tx, actor)
        task_id = TaskBoard(tx).get(str(task)).id if task else None
        line = Progress(actor.name, state, text, task_id, stamp(tx.now))

        def add() -> str:
            with on_the_board(tx, actor) as board:
                updates.renew_for_progress(board, actor, task_id, is_last=state in ("done", "error"))
            _save(tx, agent, line, private)
            if not to or is_remote:
                return ""
            return outbox.send_once(tx, actor, _draft(to, line), None).id

        once(tx, f"progress {actor.name}", key, (state, text, task_id, private, to), add)
        return line

    if not task:
        task_work.read_ahead(context)
    if to and is_remote:
        # The mail is a commit of its own, and goes first, so that a wrong address changes nothing.
        line = context.write(rule, rehearse=True)
        outbox.send(context, _draft(to, line), key and f"progress {digest(ascii(key).encode())}")
    return context.write(rule)


def _draft(to: str, line: Progress) -> sending.Draft:
    return sending.Draft(to, f"{line.state}: {line.text}", "note", task=line.task)


def _save(tx: Transaction, agent: AgentFile, line: Progress, private: bool) -> None:
    if not private:
        agent.progress, agent.progress_state, agent.progress_at = line.text, line.state, line.at
        agent.progress_task = line.task or ""
        Roster(tx).save(agent)
    cells = (line.at, line.state, line.task or "-", "private" if private else "public", one_line(line.text))
    tx.append(agent.document.path.with_name(f"{agent.name}.progress.log"), " ".join(cells))
