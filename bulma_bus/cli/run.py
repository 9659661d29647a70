"""One command, from its words to its exit status."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

from bulma_bus import __version__
from bulma_bus.api.bus import Bus
from bulma_bus.cli.parsing import Invocation
from bulma_bus.commands.declare import Command, json_of
from bulma_bus.errors import BadInput, BusError, DiskError
from bulma_bus.hosts.sandbox import explained
from bulma_bus.system.program import NAME, NO_MCP
from bulma_bus.text import printable, printable_json


def run(argv: list[str]) -> int:
    invocation = Invocation(argv)
    try:
        invocation.find_command()
        if invocation.command and not (invocation.help or invocation.version):
            return _execute(invocation, invocation.command)
        _print(_about(invocation))
        return 0
    except BusError as error:
        return _fail(error, "--json" in argv)
    except OSError as error:
        return _fail(
            DiskError(f"{error.filename or 'The disk'}: {error.strerror}. Check it, then try again."), "--json" in argv
        )
    except KeyboardInterrupt:
        _tell("Interrupted.")
        return 130


def _execute(invocation: Invocation, command: Command) -> int:
    arguments = invocation.arguments()
    if any(param.kind == "rest" for param in command.params):
        _unwind_on_signals()
        if invocation.json and command.name == "qa run":
            arguments["stdout"] = sys.stderr
    if not command.method:
        return _serve(invocation, command, arguments)
    bus = Bus(invocation.folder, agent=invocation.agent, on_warning=lambda text: _tell(f"warning: {text}"))
    printed = False
    try:
        with _opened(command, bus, arguments) as result:
            if isinstance(result, Iterator):
                _stream(invocation, command, result)
            else:
                _show(_text(invocation, command, result))
            printed = True
    except _Unprintable as failure:
        if not isinstance(error := failure.args[0], BrokenPipeError):
            stands = " Its change stands, but no mail was marked read." if command.writes else ""
            _tell(f"Cannot print the output of {command.name}: {error.strerror}.{stands}")
        return 1
    except BusError as error:
        if not printed:
            raise
        _tell(f"The mail above could not be marked read, and will be offered again. {error}")
        return error.exit_status
    if command.complaint and (complaint := command.complaint(result)):
        _tell(complaint)
    return command.exit_status(result) if command.exit_status else 0


class _Unprintable(Exception):
    pass


def _serve(invocation: Invocation, command: Command, arguments: dict[str, Any]) -> int:
    if command.name == "hook":
        from bulma_bus import hooks

        return hooks.main(wait=bool(arguments.get("wait")))
    try:
        from bulma_bus.mcp.server import serve
    except ImportError:
        raise BadInput(NO_MCP) from None
    tool_set = arguments.pop("tools", "default")
    serve(invocation.folder, invocation.agent, arguments if "bell" in arguments else {}, tool_set)
    return 0


def _opened(command: Command, bus: Bus, arguments: dict[str, Any]) -> AbstractContextManager[Any]:
    if command.name != "report" or not os.isatty(2):
        return command.open(bus, arguments)
    from bulma_bus.cli.terminal import progress_bar

    with progress_bar("Reading transcripts") as progress:
        return command.open(bus, arguments | {"progress": progress})


def _stream(invocation: Invocation, command: Command, results: Iterator[Any]) -> None:
    if command.name == "status" and os.isatty(1) and not invocation.json:
        from bulma_bus.cli.terminal import live_status

        _unwind_on_signals()
        return live_status(results)
    last = None
    for result in results:
        if last != (last := _text(invocation, command, result, one_line=True)):
            _show(last)
    return None


def _text(invocation: Invocation, command: Command, result: Any, one_line: bool = False) -> str:
    return _json(result, command.key, one_line) if invocation.json else printable(command.render(result))


def _show(text: str) -> None:
    try:
        _print(text)
    except OSError as error:
        raise _Unprintable(error) from None


def _unwind_on_signals() -> None:
    """Instead of dying, so that a child is stopped and what is held is released."""
    import signal

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))


def _about(invocation: Invocation) -> str:
    if invocation.version:
        return _json({"version": __version__}) if invocation.json else f"{NAME} {__version__}"
    from bulma_bus.cli import help

    if invocation.command:
        text = help.of_command(invocation.command)
    else:
        text = help.listing(invocation.family) if invocation.family else help.overview()
    return _json({"help": text}) if invocation.json else text


def _json(result: Any, key: str = "", one_line: bool = False) -> str:
    import json

    return printable_json(json.dumps(json_of(result, key), ensure_ascii=False, indent=None if one_line else 2))


def _fail(error: BusError, as_json: bool) -> int:
    if as_json:
        with suppress(OSError):
            _print(_json({"error": {"code": error.code, "message": explained(error)}}))
    _tell(explained(error))
    return error.exit_status


def _print(text: str) -> None:
    if sys.__stdout__ is None:  # closed from the start, so descriptor 1 may be a lock file by now
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    if text:
        _write(1, text + "\n")


def _tell(text: str) -> None:
    with suppress(OSError):
        if sys.__stderr__:
            _write(2, f"{NAME}: {printable(text)}\n")


def _write(descriptor: int, text: str) -> None:
    """UTF-8 whatever the locale, and unbuffered, so that a failure is known here and not at exit."""
    rest = memoryview(text.encode(errors="backslashreplace"))
    while rest:
        rest = rest[os.write(descriptor, rest) :]
