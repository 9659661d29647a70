"""What the bus may open for an agent. Hosts run its commands unasked, so it must show no more than they would."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents.identity import is_launched, running_session
from bulma_bus.agents.sessions import SessionRecord
from bulma_bus.core.errors import Refused
from bulma_bus.core.location import Location
from bulma_bus.core.repository import Layout, default_home
from bulma_bus.core.text import PATH_SHOWN, one_line
from bulma_bus.hosts.session import hosts_in

_RULE = "is outside this agent's repository, the bus and the temporary folders"


class Reach:
    """An agent's repository, the bus's home, and the temporary folders that are outside the user's home."""

    def __init__(self, folder: str) -> None:
        """`folder` is where its host has it work, and never comes from the agent's arguments."""
        self._folder, self._own = folder, Layout.of(folder)

    @classmethod
    def of_shell(cls) -> Reach | None:
        """None for a person, and for a script in no host."""
        if not (is_launched() or hosts_in(os.environ)):
            return None
        home = Path(default_home())
        began_in = SessionRecord.read(home, session).began_in if (session := running_session(home)) else ""
        try:
            return cls(began_in if os.path.isdir(began_in) else os.getcwd())  # a `cd` does not make it another's agent
        except FileNotFoundError:  # its worktree has been removed
            return cls(str(home))

    def owns(self, folder: str) -> bool:
        """Whether `folder` is part of the agent's repository. Only then may its transcripts be read."""
        there = Layout.of(folder)
        return there.project == self._own.project or (_is_project(self._own.top) and _is_in(there.top, self._own.top))

    def holds(self, path: str) -> bool:
        real = os.path.realpath(path)
        checkouts = (self._own.top, Layout.of(real).top) if self.owns(real) else (self._own.top,)
        if _is_in(real, default_home(), *filter(_is_project, (self._folder, *checkouts))):
            return True
        temporary = filter(os.path.isabs, ("/tmp", "/var/tmp", os.environ.get("TMPDIR", "")))
        return _is_in(real, *temporary) and not _is_in(real, os.path.expanduser("~"))

    def holds_checkout(self, folder: str) -> bool:
        """Git looks at the whole checkout that a folder is in."""
        top = Layout.of(folder).top
        return self.owns(top) or self.holds(top)

    def check(self, path: str) -> None:
        is_stream = path in ("/dev/stdin", os.devnull) or os.path.dirname(path) == "/dev/fd"
        if not (is_stream or self.holds(path)):
            cure = "Use a file in the checkout, or give the text itself."
            raise Refused(f"{one_line(path, PATH_SHOWN)} {_RULE}. {cure}")

    def check_checkout(self, folder: str) -> None:
        if not self.holds_checkout(folder):
            cure = "Ask the user to run the command."
            raise Refused(f"{one_line(folder, PATH_SHOWN)} {_RULE}. {cure}")


def link_fault(location: Location, path: Path) -> str:
    """Why a workflow or an instruction file must not be read, whoever calls; empty if it may be.

    A clone can bring a link into a checkout, and an agent can put one into the bus's home.
    """
    real = os.path.realpath(path)
    if real == str(path) or not os.path.exists(real):
        return ""
    checkouts = [str(each.path) for each in location.worktrees() if each.path and _is_project(str(each.path))]
    if any(map(path.is_relative_to, checkouts)):
        return "" if _is_in(real, *checkouts) else "a link leads from here out of the repository"
    if path.is_relative_to(location.home) and not real.endswith(path.name):  # one into the user's dotfiles does
        return f"this links to a file whose name does not end in {path.name}"
    return ""


def _is_project(checkout: str) -> bool:
    """A user's whole home can be a git checkout, for the sake of its dotfiles. Its hidden folders hold keys."""
    home = os.path.realpath(os.path.expanduser("~"))
    is_hidden = checkout.startswith(f"{home}/.") and not Layout.of(checkout).common
    return not (is_hidden or _is_in(home, checkout))


def _is_in(real: str, *folders: str) -> bool:
    return any(Path(real).is_relative_to(os.path.realpath(each)) for each in folders)
