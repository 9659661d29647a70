"""The commands that set a bus up and look after it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from bulma_bus.hosts.host import HOOKS, MCP, MCP_PERMISSIONS, PERMISSIONS, SANDBOX
from bulma_bus.overview import status, status_text
from bulma_bus.setup import text
from bulma_bus.verbs import DRY_RUN, READS, WRITES, Command, Group, Param, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.overview.status import Status
    from bulma_bus.setup.demos import Scene
    from bulma_bus.setup.doctor import Diagnosis
    from bulma_bus.setup.install import Installed
    from bulma_bus.setup.prune import Pruned
    from bulma_bus.setup.relink import Relinked


_HOSTS = Param(
    "hosts", "[HOST]...", "claude, codex, cursor, gemini, copilot, opencode or grok (default: those found)", "list"
)
_PROJECT = Param("project", "--project", "in this checkout's folders, not the user's")


class SetupVerbs(Group):
    """The methods of `Bus` that create a bus and look after it."""

    @command(
        "init",
        WRITES,
        "Create this checkout's bus now, not at the first write",
        text=status_text.of_checkout,
    )
    def init(self) -> Status:
        """Create the bus if there is none, and return its status. Any first write creates it too."""
        self._context.store.write(lambda tx: None, create=True)
        return status.status(self._context)

    @command(
        "doctor",
        WRITES,
        "Check every invariant, and exit 1 if one fails",
        Param("fix", "--fix", "repair what can be repaired without loss"),
        example="--fix",
        text=text.diagnosis,
        exit_status=lambda diagnosis: 0 if diagnosis.ok else 1,
    )
    def doctor(self, *, fix: bool = False) -> Diagnosis:
        """Check the bus's files, and return each problem with its cure. `fix` repairs those that lose nothing.

        A problem raises no error: `Diagnosis.ok` says whether there is one.
        """
        from bulma_bus.setup import doctor

        return doctor.doctor(self._context, fix)

    @command(
        "prune",
        WRITES.asking(),
        "Remove the worktrees and branches of merged tasks, and old finished records",
        Param("older_than", "--older-than DAYS", "also the finished records that are older than this", "text"),
        Param("jobs", "--jobs", "also this checkout's finished jobs, with their files"),
        DRY_RUN,
        example="--older-than 30 --dry-run",
        text=text.pruned,
    )
    def prune(self, older_than: float | str | None = None, *, dry_run: bool = False, jobs: bool = False) -> Pruned:
        """Remove the worktrees and branches of merged tasks, and return what was removed.

        With `older_than`, the finished records that are more than so many days old go too.
        `jobs` also removes this checkout's finished jobs. `dry_run` removes nothing, and returns the same. Raises
        `BadInput` if `older_than` is no age.
        """
        from bulma_bus.setup import prune

        return prune.prune(self._context, older_than, dry_run, jobs)

    @command(
        "relink",
        WRITES.asking(),
        "Adopt the bus that this checkout had before it was moved",
        Param("old", "OLD", "the checkout's old path"),
        example="/home/you/src/old-name",
        text=text.relinked,
    )
    def relink(self, old: os.PathLike[str] | str) -> Relinked:
        """Adopt the bus that this checkout had at the path `old`, whole or not at all, and return what was adopted.

        Raises `BadInput` if that path has no bus, and `Refused` if it is still a checkout or if work that was done
        here since would be overwritten.
        """
        from bulma_bus.setup import relink

        return relink.relink(self._context, old)


class Installation(Group):
    """What changes the hosts' own settings. Only the command line offers it."""

    @command(
        "install",
        WRITES.asking(),
        "Set your agents up to use the bus, with skills, hooks and allow rules",
        _HOSTS,
        _PROJECT,
        Param("mcp", "--mcp", "also register the MCP server"),
        Param("no_hooks", "--no-hooks", "leave the hooks out"),
        Param("no_graphs", "--no-graphs", "leave the starter graphs out"),
        Param("no_permissions", "--no-permissions", "leave the allow rules out, so that the host asks"),
        Param("beside_pack", "--beside-pack", "make the Bulma skill pack's /bulma-bus use this program"),
        DRY_RUN,
        example="claude --dry-run",
        text=text.installed,
        exit_status=lambda done: int(done.failed),
    )
    def install(
        self,
        all_commands: Callable[[], Sequence[Command]],
        hosts: Sequence[str] = (),
        project: bool = False,
        mcp: bool = False,
        no_hooks: bool = False,
        no_graphs: bool = False,
        no_permissions: bool = False,
        dry_run: bool = False,
        beside_pack: bool = False,
        ask: Callable[[str], bool] | None = None,
    ) -> Installed:
        from bulma_bus.setup import install

        allow = not no_permissions
        chosen = {SANDBOX: True, HOOKS: not no_hooks, MCP: mcp, PERMISSIONS: allow, MCP_PERMISSIONS: mcp and allow}
        setup = install.setup_for(*self._place(project), [topic for topic in chosen if chosen[topic]], all_commands())
        return install.install(setup, hosts, graphs=not no_graphs, beside_pack=beside_pack, dry_run=dry_run, ask=ask)

    @command(
        "uninstall",
        WRITES.asking(),
        "Remove exactly what install added, and no bus data",
        _HOSTS,
        _PROJECT,
        DRY_RUN,
        text=text.installed,
        exit_status=lambda done: int(done.failed),
    )
    def uninstall(
        self,
        all_commands: Callable[[], Sequence[Command]],
        hosts: Sequence[str] = (),
        project: bool = False,
        dry_run: bool = False,
    ) -> Installed:
        from bulma_bus.setup import install

        setup = install.setup_for(*self._place(project), install.TOPICS, all_commands())
        return install.uninstall(setup, hosts, dry_run=dry_run)

    def _place(self, project: bool) -> tuple[Path, Path | None]:
        """The home, and with `project` the checkout."""
        location = self._context.location
        return location.home, location.checkout.path if project else None


@command(
    "demo",
    READS.asking(),
    "Watch the bus at work, in a throwaway folder",
    Param("story", "[STORY]", "handoff (default), mail, night, team or workflow"),
    text=text.demo,
    key="scenes",
)
def demo(story: str = "handoff") -> Sequence[Scene]:
    from bulma_bus.setup import demos

    return demos.play(story)
