"""The repositories under the home, their agents, and where an address such as `ann@shop` leads."""

from __future__ import annotations

import os
from pathlib import Path

from bulma_bus.agents.context import Context
from bulma_bus.agents.identity import USER
from bulma_bus.core import location, repository
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.core.frozen import Frozen
from bulma_bus.core.location import Checkout, Location, Origin
from bulma_bus.core.repository import Layout
from bulma_bus.core.store import Store
from bulma_bus.core.text import PATH_SHOWN, did_you_mean, one_line
from bulma_bus.mail import files
from bulma_bus.mail.agents import Agent, agents_of
from bulma_bus.mail.files import Message


class Route(Frozen):
    """Where an address leads."""

    name: str  # the target, without its repository
    there: Location
    label: str  # of that repository
    own_label: str
    asker: str | None  # who, in that repository, sent the message that this one answers


def route(context: Context, address: str, reply_to: str | None) -> Route:
    name, given = files.split(address)
    if not (name and given):
        raise BadInput(f"'{one_line(address, 60)}' is no address. Give an agent and a repository, as in ann@shop.")
    projects, parent = Projects(context.location), _parent_abroad(context, reply_to)
    other_end = projects.other_end(parent) if parent else None
    # A name may have come to mean another repository since the message that this answers.
    if not (parent and files.tidied(address) in (parent.sender, *parent.to)):
        there = projects.find(given)
    elif other_end:
        there = other_end
    else:
        raise _gone(_other_path(parent))
    came_from_there = other_end and other_end.project.root == there.project.root
    asker = files.split(parent.sender)[0] if parent and parent.repository and came_from_there else None
    return Route(name, there, projects.label(there.project), projects.label(context.location.project), asker)


def _parent_abroad(context: Context, reply_to: str | None) -> Message | None:
    """The message that is answered, if that went between two repositories."""
    if not reply_to:
        return None
    parent = context.read(lambda tx, _: files.find_anywhere(tx, reply_to, USER), who="unchecked")
    return parent if _other_path(parent) else None


def every_agent(context: Context) -> tuple[Agent, ...]:
    """A bus that cannot be read is warned of, and does not hide the others."""
    projects, found = Projects(context.location), list[Agent]()
    for each in projects.all():
        there = Context(Store(each, context.store.clock, context.store.warn), context.caller())
        try:
            agents = there.read(lambda tx, _: agents_of(tx), who="unchecked")
        except BusError as error:
            context.store.warn(f"The agents of {each.project} are left out. {error}")
            continue
        label, path = projects.label(each.project), str(each.project)
        found += (agent.replace(address=files.address(agent.name, label), repository=path) for agent in agents)
    return tuple(found)


class Projects:
    """This lists the whole home, so it is not for everyday commands."""

    def __init__(self, here: Location) -> None:
        self._here = here
        self._live: dict[str, Origin] = {}
        self._gone: dict[str, Origin] = {}
        for origin in location.every_origin(here.home):
            if origin.is_project and origin.root.name == repository.slug(origin.checkout):
                known = self._gone if origin.is_abandoned() else self._live
                known[origin.checkout] = origin

    def all(self) -> list[Location]:
        """Those whose folder is still there."""
        return [self._location(path) for path in self._live]

    def label(self, project: Checkout) -> str:
        """What `find` takes for it in any repository: its folder's name, or its path if another has that name."""
        path, name = str(project), name_of(str(project))
        rivals = [each for each in self._live if each != path and name_of(each).casefold() == name.casefold()]
        return path if rivals or not name or _is_path(name) else name

    def find(self, given: str) -> Location:
        """By a folder's name or a path, in which `%XX` may stand for any byte."""
        spellings = [each for each in (location.unescaped(given), given) if "\0" not in each]
        for spelling in spellings:
            paths = self._by_path(spelling) if _is_path(spelling) else self._by_name(spelling)
            if len(paths) > 1:
                listed = ", ".join(map(_shown, paths))
                raise BadInput(f"'{_shown(given)}' may mean {listed}. Give one of these paths after the @.")
            if paths:
                return self._location(paths[0])
        for path in self._gone:
            if path in spellings or name_of(path) in spellings:
                raise _gone(path)
        nearest = did_you_mean(given, (_shown(self.label(each.project)) for each in self.all()))
        raise BadInput(f"No repository '{_shown(given)}' has a bus. {nearest} agents --all lists every address.")

    def other_end(self, message: Message) -> Location | None:
        """The repository that it came from or went to, unless that is gone.

        If one has moved away and another taken its path, it is the one that has this message too.
        """
        candidates = [self._location(path) for path in self._once_at(_other_path(message))]
        name = files.split(message.sender if message.repository else message.to[0])[0]
        stem = message.id if message.repository else files.untagged(message.id)
        having = [each for each in candidates if files.state_in(each.project, name, stem)]
        return next(iter(having or candidates), None)

    def _once_at(self, path: str) -> list[str]:
        """Those that a path in an older message may mean: the one that is there, and any that has moved from there."""
        heirs = [each for each, origin in self._live.items() if repository.slug(path) in origin.slugs("adopted")]
        return [path, *heirs] if path in self._live else heirs

    def _by_path(self, given: str) -> list[str]:
        folder = os.path.join(self._here.start, os.path.expanduser(given))
        if not os.path.isdir(folder):
            return self._once_at(os.path.normpath(folder))
        project = location.project_of(self._here.home, Layout.of(folder))
        return [project] if project in self._live else []

    def _by_name(self, name: str) -> list[str]:
        """The caller's own repository comes first, then the others, and then their worktrees."""
        own = str(self._here.project)
        if name == name_of(own):
            return [own]
        folders = {path: path for path in self._live}
        return _named(name, folders) or _named(name, self._worktrees())

    def _worktrees(self) -> dict[str, str]:
        """The repository of each."""
        home = self._here.home
        return {each: path for path in self._live for each in location.worktree_paths(home, _layout_of(path), path)}

    def _location(self, path: str) -> Location:
        project = Checkout.of(self._here.home, path)
        return Location(self._here.home, project, project)


def _other_path(message: Message) -> str:
    return message.repository or message.to_repository or ""


def name_of(path: str) -> str:
    """A repository's folder. The bare ones `shop.git` and `shop/.bare` are both `shop`."""
    folder = Path(path)
    if folder.name == ".bare":
        return folder.parent.name
    return folder.name.removesuffix(".git")


def _named(name: str, projects: dict[str, str]) -> list[str]:
    """The repositories of the folders with that name. Case counts only where it tells two apart."""
    exact = {project for folder, project in projects.items() if name_of(folder) == name}
    alike = {project for folder, project in projects.items() if name_of(folder).casefold() == name.casefold()}
    return sorted(exact or alike)


def _layout_of(project: str) -> Layout:
    layout = Layout.of(project)
    is_bare = os.path.isfile(os.path.join(project, "HEAD")) and not (layout.top == project and layout.common)
    return Layout(project, project, project) if is_bare else layout


def _is_path(given: str) -> bool:
    return os.sep in given or given in (os.curdir, os.pardir, "~")


def _gone(path: str) -> BadInput:
    return BadInput(
        f"The repository {_shown(path)} is no longer there, so nobody would read this. "
        "If it has moved, run relink in its new folder, and send again."
    )


def _shown(path: str) -> str:
    return one_line(path, PATH_SHOWN)
