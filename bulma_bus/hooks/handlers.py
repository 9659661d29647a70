"""From an event to the session's verbs, and from their results to what the host reads."""

from __future__ import annotations

import json
import sys

from bulma_bus.api.sessions import HostSession
from bulma_bus.commands.render import notices
from bulma_bus.errors import BusError
from bulma_bus.hooks.event import END, PROMPT, START, STOP, Event
from bulma_bus.text import printable

WAKE = 2


def answer(event: Event) -> int:
    session = _session(event)
    if event.name == END:
        session.end(cleared=event.text("reason") == "clear")
    elif event.name == STOP:
        left = None if event.continued or event.in_subagent else session.stop(guarded=event.host_limits_loops)
        if left:
            reason = notices.unfinished(left)
            _print({"followup_message": reason} if event.cursors_own else {"decision": "block", "reason": reason})
    elif event.name == START:
        _add_context(event, "" if event.in_subagent else _opening(event, session))
    else:
        # In Cursor, a turn that the bus continued may look like a new prompt.
        mail = session.act(announce=not event.in_subagent, new_turn=event.name == PROMPT and not event.in_cursor)
        _add_context(event, notices.mail(mail) if mail else "")
    return 0


def wait(event: Event) -> int:
    if event.in_cursor or event.in_subagent or not (mail := _session(event).await_mail(event.pid)):
        return 0
    sys.stderr.write(notices.mail(mail) + "\n")
    return WAKE


def _session(event: Event) -> HostSession:
    return HostSession(event.folder, event.session)


def _opening(event: Event, session: HostSession) -> str:
    try:
        opening = session.begin(cleared=event.text("source") == "clear", may_repeat=event.in_cursor)
    except BusError as error:
        return f"Bulma Bus cannot be read here: {error}"
    return notices.opening(opening) if opening else ""


def _add_context(event: Event, text: str) -> None:
    if text and event.cursors_own:
        _print({"additional_context": printable(text)})
    elif text:
        _print({"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": printable(text)}})


def _print(output: dict[str, object]) -> None:
    with open(1, "w", closefd=False) as stdout:
        stdout.write(json.dumps(output) + "\n")
