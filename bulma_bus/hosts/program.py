"""How to start this program again from a shell."""

from __future__ import annotations

import os
import sys

NAME = "bulma-bus"
NO_MCP = "The MCP server needs the SDK. In the environment that has bulma-bus, run: pip install 'mcp>=2.4,<3'"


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


def _is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
