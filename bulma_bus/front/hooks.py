"""From a host's event to the session's verbs, and from their results to what the host reads."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

from bulma_bus.agents import identity
from bulma_bus.agents.identity import is_launched
from bulma_bus.agents.sessions import SessionRecord
from bulma_bus.core import processes
from bulma_bus.core.errors import BusError
from bulma_bus.core.program import NAME, absolute_program, is_notice
from bulma_bus.core.repository import default_home
from bulma_bus.core.text import lines, printable
from bulma_bus.front.registry import all_commands
from bulma_bus.hosts.host import BEFORE_TOOL, END, NAMES, PROMPT, START, STOP, TOOL, Event, Host
from bulma_bus.hosts.known import HOSTS
from bulma_bus.hosts.session import process_of, session_of
from bulma_bus.sessions import rules as sessions_rules
from bulma_bus.sessions import text as sessions_text
from bulma_bus.sessions import waiter
from bulma_bus.sessions.rules import HostSession
from bulma_bus.verbs import Command

_TOOL_PREFIX = f"mcp__{NAME}__"
_OPERATORS = "();<>|&`\n"
_HERE_DOCUMENT = r"(?<!<)<<-?[ \t]*['\"\\]?(\w+)"


def forbidden_command(event: Event) -> Command | None:
    tool, given = event.text("tool_name"), event.fields.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    reserved = [command for command in all_commands() if command.access.as_agent]
    if tool.startswith(_TOOL_PREFIX):
        if arguments.get("worker"):
            return None
        calls = [tool.removeprefix(_TOOL_PREFIX).split("_")]
    else:
        calls = list(_calls(str(arguments.get("command", ""))))
    for words in calls:
        for command in reserved:
            name = command.name.split()
            if words[: len(name)] == name and {"--worker", "--help", "-h"}.isdisjoint(words):
                return command
    return None


def _calls(script: str) -> Iterator[list[str]]:
    """The words after each mention of the program in a shell script, without the global flags."""
    words = _split(_without_here_documents(script))
    for at, word in enumerate(words):
        if os.path.basename(word) in (NAME, "bulma_bus"):
            yield _without_global_flags(list(takewhile(lambda each: each.strip(_OPERATORS), words[at + 1 :])))
    for before, word in pairwise(["", *words]):
        is_script = re.fullmatch(r"-\w*c|eval", before) is not None
        if word != script and (is_script or "$(" in word):
            yield from _calls(word)


def _without_global_flags(words: list[str]) -> list[str]:
    while words and words[0].partition("=")[0] in ("--json", "-C", "--as"):
        words = words[2:] if words[0] in ("-C", "--as") else words[1:]
    return words


def _without_here_documents(script: str) -> str:
    kept, end = [], None
    for line in script.replace("\\\n", " ").split("\n"):
        if end is None:
            kept.append(line)
            opening = re.search(_HERE_DOCUMENT, line)
            end = opening[1] if opening else None
        elif line.strip() == end:
            end = None
    return "\n".join(kept)


def _split(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):  # a quote that is never closed; the words before it still count
        for word in lexer:
            words.append(word)
    return words


WAKE = 2

Output = dict[str, object] | None


def handle(fields: dict[str, object], *, wait: bool) -> int:
    # Backwards, because the first host's form is the one that others copy.
    host, event = next((host, event) for host in reversed([*HOSTS.values()]) if (event := host.read_event(fields)))
    if event.name not in NAMES or not event.session_id:
        return 0
    if wait:
        return _wait(host, event)
    if output := _answer(host, event):
        with open(1, "w", closefd=False) as stdout:
            stdout.write(json.dumps(output) + "\n")
    return 0


def _answer(host: Host, event: Event) -> Output:
    if event.name == BEFORE_TOOL:
        return _check_subagent(host, event) if event.in_subagent else None
    if event.in_subagent and event.name in (START, STOP, END):
        return None
    if event.name == START:
        return _context(host, event, _begin(host, event))
    session = _session(event, identity.with_process(_home(), host.name, event.session_id))
    if event.name == END:
        session.end(cleared=event.text("reason") == "clear")
        return None
    if event.name == STOP:
        return _stop(host, event, session)
    return _context(host, event, _act(host, event, session))


def _begin(host: Host, event: Event) -> str:
    try:
        record, launch = sessions_rules.register(HostSession(event.folder, event.session_id).store, host, event)
        opening = _session(event, record.session).begin(record, event.source, may_repeat=event.may_repeat)
    except BusError as error:
        return f"Bulma Bus cannot be read here: {error}"
    if is_launched() and event.source != "compact":  # its prompt has the briefing
        return ""
    return sessions_text.opening(opening, unsure_of_name=launch.agent is None) if opening else ""


def _act(host: Host, event: Event, session: HostSession) -> str:
    if event.name == PROMPT and not event.in_subagent:
        session.begin_turn(from_user=event.from_user and not is_notice(event.text("prompt")))
    if not session.in_folder:  # it may hold a claim there too
        HostSession(event.folder, session.session).renew(None)
    mail = session.act(announce=not event.in_subagent and host.can_add_context(event))
    edits = session.check_edits(host.edited_files(event) if event.name == TOOL else ())
    return lines(sessions_text.foreign_edits(edits) if edits else "", sessions_text.mail(mail) if mail else "")


def _stop(host: Host, event: Event, session: HostSession) -> Output:
    left = session.stop(may_continue=not (event.continued or event.aborted), limits_loops=event.limits_loops)
    if left:
        return host.continue_turn(event, sessions_text.unfinished(left))
    if host.takes_prompts and session.record().attended and process_of(session.session) and session.mail():
        _start_waiter(event)
    return None


def _start_waiter(event: Event) -> None:
    """Detached, for a host that would wait for it otherwise."""
    import subprocess

    nowhere = subprocess.DEVNULL
    command = [*absolute_program(), "hook", "--wait"]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True)
    assert child.stdin
    with child.stdin:
        short = {key: value for key, value in event.fields.items() if len(str(value)) < 4096}
        child.stdin.write(json.dumps(short).encode())


def _wait(host: Host, event: Event) -> int:
    if event.in_subagent:
        return 0
    if host.wakes_on_exit:
        launch = host.launch(event, {})
        if not launch.attended:  # a headless run, or a host that only copies these hooks, would wait for the waiter
            return 0
        session, process = session_of(host.name, event.session_id, launch.process), launch.process
    elif host.takes_prompts:
        session = identity.with_process(_home(), host.name, event.session_id)
        process = process_of(session)
    else:
        return 0
    mail = waiter.Waiter(_session(event, session), host, process or processes.starter()).run(
        at_start=event.name == START
    )
    if not (mail and host.wakes_on_exit):
        return 0
    sys.stderr.write(sessions_text.waking(mail) + "\n")
    return WAKE


def _check_subagent(host: Host, event: Event) -> Output:
    command = forbidden_command(event)
    return host.deny_tool(event, f"Bulma Bus refuses {command.name}. {identity.SUBAGENT_RULE}") if command else None


def _session(event: Event, session: str) -> HostSession:
    return HostSession.find(session, event.folder, [SessionRecord.read(_home(), session).folder, event.project_folder])


def _context(host: Host, event: Event, text: str) -> Output:
    return host.add_context(event, printable(text)) if text else None


def _home() -> Path:
    return Path(default_home())
