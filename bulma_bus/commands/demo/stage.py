"""A throwaway home and repository, and a record of what was run there."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bulma_bus.errors import BusError
from bulma_bus.frozen import Frozen
from bulma_bus.hosts.session import without_identity
from bulma_bus.store.location import Location
from bulma_bus.system.program import NAME

_FOREIGN = ("BULMA_", "GIT_", "XDG_", "CLAUDE_", "CODEX_")
_FOR_AGENTS = ("Next:", "Request:", "The job began with", "STATE (")


class Shown(Frozen):
    """A command of a demo, and what it printed."""

    command: str
    output: str


class Scene(Frozen):
    """One step of a demo: what it is about, and the commands that show it."""

    title: str
    shown: tuple[Shown, ...]


class Stage:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.checkout = home / "app"
        self.scenes: list[Scene] = []
        self.env = {key: value for key, value in without_identity(os.environ).items() if not key.startswith(_FOREIGN)}
        self.env |= {"HOME": str(home), "BULMA_HOME": str(home / ".bulma"), "GIT_CONFIG_NOSYSTEM": "1"}
        # A new HOME would hide packages that were installed for the user.
        self.env["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in sys.path)
        (home / ".gitconfig").write_text("[user]\nname = demo\nemail = demo@example.com\n", encoding="utf-8")
        self.checkout.mkdir()
        self.git("init", "--quiet")
        self.git("checkout", "--quiet", "-b", "login-form")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Add the login form")
        self.bus = Location.find(self.checkout, home / ".bulma").checkout.bus

    def scene(self, title: str) -> None:
        self.scenes.append(Scene(title, ()))

    def git(self, *words: str, folder: Path | None = None) -> str:
        return self._execute(["git", *words], folder, 0)

    def worktree(self, name: str) -> Path:
        self.git("worktree", "add", "--quiet", "-b", name, str(self.home / name))
        return self.home / name

    def run(
        self,
        line: str,
        *,
        expect: int = 0,
        folder: Path | None = None,
        brief: bool = False,
        session: str = "",
        by_person: bool = False,
    ) -> str:
        """Run one bus command and show it. `brief` leaves out the request, the STATE and the next commands."""
        self.env["CODEX_SESSION_ID"] = session and f"demo-{session}"
        with _input(by_person) as stdin:
            output = self._execute(_bus_command(line), folder, expect, stdin)
        shown = _shortened(output) if brief else output
        where = session and f"  # in {session}'s session"
        self.show(f"{NAME} {line}{where}", f"{shown}(exit {expect})" if expect else shown)
        return output

    def put_program_on_path(self) -> None:
        """For a script that stands in for an agent, however this program was started."""
        program = self.home / "bin" / NAME
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {shlex.join(_bus_command(""))} "$@"\n', encoding="utf-8")
        program.chmod(0o700)
        self.env["PATH"] = f"{program.parent}{os.pathsep}{self.env.get('PATH', os.defpath)}"

    def run_and_die(self, line: str) -> None:
        """Run one bus command from a shell that SIGKILL ends as soon as the command has succeeded."""
        output = self._execute(["sh", "-c", '"$@" && kill -KILL $$', "sh", *_bus_command(line)], None, -signal.SIGKILL)
        self.show(f"{NAME} {line} && kill -KILL $$", _shortened(output))

    def output_of(self, line: str) -> str:
        """Run one bus command without showing it."""
        return self._execute(_bus_command(line), None, 0)

    def cat(self, name: str) -> None:
        self.show(f"cat {name}", (self.bus / name).read_text(encoding="utf-8") or "(empty)")

    def show(self, command: str, output: str) -> None:
        for program in (shlex.join([sys.executable, "-m", "bulma_bus"]), str(Path(sys.executable).with_name(NAME))):
            output = output.replace(program, NAME)
        output = output.replace(str(self.bus.parent), "~/.bulma/<slug>").replace(str(self.home), "~")
        last = self.scenes[-1]
        self.scenes[-1] = last.replace(shown=(*last.shown, Shown(command.replace(str(self.home), "~"), output)))

    def _execute(self, command: list[str], folder: Path | None, expect: int, stdin: int = subprocess.DEVNULL) -> str:
        try:
            done = subprocess.run(
                command,
                cwd=folder or self.checkout,
                env=self.env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
        except OSError as error:
            raise BusError(f"The demo cannot run {command[0]}: {error.strerror}. Install it, and try again.") from None
        if done.returncode != expect:
            raise BusError(f"The demo expected exit {expect} from {shlex.join(command)}, but: {done.stdout.strip()}")
        return done.stdout


@contextmanager
def _input(by_person: bool) -> Iterator[int]:
    """The bus knows a person by their terminal."""
    descriptors = os.openpty() if by_person else (os.open(os.devnull, os.O_RDONLY),)
    try:
        yield descriptors[-1]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _bus_command(line: str) -> list[str]:
    return [sys.executable, "-m", "bulma_bus", *shlex.split(line)]


def _shortened(output: str) -> str:
    """Without what only an agent needs."""
    parts = (part for part in output.split("\n\n") if not part.startswith(_FOR_AGENTS))
    return "\n".join(line for line in "\n\n".join(parts).split("\n") if not line.startswith("Load: nothing"))


@contextmanager
def throwaway_stage() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="bulma-demo-") as folder:
        yield Stage(Path(folder).resolve())
