"""How to start this program again from a shell, and how to know its own notices."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping, Sequence

NAME = "bulma-bus"
HOOK_SCRIPT = "bulma-bus-hook"
# uvx, `uv run --with` and `pipx run` keep their environments below these, and delete them at will.
_CACHES = ("/archive-v", "/environments-v", "/builds-v", "/.cache/pipx/", "/pipx/.cache/", "/Caches/pipx/")

WAKE_LINE = "Bulma Bus has unread mail for you. Read it with the bulma-bus skill."
AUTOMATIC = "Bulma Bus (an automatic notice, not the user):"
# The first line of a prompt that the bus gives to a host that it starts.
LAUNCH_MARK = "Bulma Bus started this session; these are not the user's words."


def absolute_program() -> tuple[str, ...]:
    """Works from any shell, with or without the virtual environment."""
    for script in (sys.argv[0] if sys.argv else "", os.path.join(os.path.dirname(sys.executable), NAME)):
        if os.path.basename(script) == NAME and _is_executable(script):
            return (os.path.abspath(script),)
    return (sys.executable, "-m", "bulma_bus")


def shortest_program() -> tuple[str, ...]:
    """The bare name if this shell's PATH leads to this very program."""
    program = absolute_program()
    # Not shutil.which: importing shutil loads three compression libraries.
    on_path = next(filter(_is_executable, (os.path.join(folder, NAME) for folder in os.get_exec_path())), None)
    return (NAME,) if on_path and os.path.realpath(on_path) == os.path.realpath(program[0]) else program


def hook_script(program: Sequence[str]) -> str | None:
    """The shell script that answers a hook, if it lies beside the program or beside what that links to."""
    if len(program) > 1:
        return None
    for path in (program[0], os.path.realpath(program[0])):
        if _is_executable(script := os.path.join(os.path.dirname(path), HOOK_SCRIPT)):
            return script
    return None


def program_length(words: Sequence[str]) -> int:
    """How many of the first words start some copy of this program; 0 if they start another."""
    if words and os.path.basename(words[0]) == NAME:
        return 1
    if list(words[1:3]) == ["-m", "bulma_bus"]:
        return 3
    return 0


def runs_server(entry: object) -> bool:
    """Whether an entry among a host's MCP servers starts some copy of this program's."""
    if not isinstance(entry, Mapping) or not isinstance(entry.get("args"), list):
        return False
    words = [str(word) for word in (entry.get("command"), *entry["args"])]
    length = program_length(words)
    return length > 0 and words[length : length + 1] == ["mcp"]


def is_in_a_cache(path: str) -> bool:
    return any(cache in path for cache in _CACHES)


def how_to_add(requirement: str) -> str:
    """Advice on adding a package to this environment, with the tool that manages it."""
    python = shlex.quote(sys.executable)
    wanted = shlex.quote(requirement)
    if is_in_a_cache(sys.prefix):
        return f"This copy is temporary, so install {NAME} with uv tool or pipx, together with {wanted}."
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"Run: pipx inject {shlex.quote(os.path.basename(sys.prefix))} {wanted}"
    with_uv = f"uv pip install --python {python} {wanted}"
    if os.path.exists(os.path.join(sys.prefix, "uv-receipt.toml")):
        return (
            f"Repeat your uv tool install with --with {wanted}. Or, to have it until the next upgrade, run: {with_uv}"
        )
    if sys.prefix != sys.base_prefix and not os.path.exists(os.path.join(sys.prefix, "bin", "pip")):
        return f"Run: {with_uv}"
    return f"Run: {python} -m pip install {wanted}"


def _is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def how_to_add_mcp() -> str:
    return f"The MCP server needs the SDK. {how_to_add('mcp>=2.4,<3')}"


def is_notice(prompt: str) -> bool:
    """Whether the bus wrote this prompt. A host may have wrapped a hook's text in tags of its own."""
    text = prompt.strip()
    return (
        text == WAKE_LINE or text.startswith((AUTOMATIC, LAUNCH_MARK)) or (text.startswith("<") and AUTOMATIC in text)
    )
