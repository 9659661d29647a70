"""The command that wakes an agent when it has mail."""

from __future__ import annotations

from collections.abc import Sequence

from bulma_bus.verbs import BELL, READS_AS_AGENT, Group, command

TYPE_CHECKING = False
if TYPE_CHECKING:
    import threading

    from bulma_bus.waking.attending import Attended


class WakingVerbs(Group):
    """The method of `Bus` that wakes an agent."""

    @command(
        "attend",
        READS_AS_AGENT.asking(),
        "Keep an agent present, and ring its bell when mail comes",
        *BELL,
        example="--as ada --bell tmux --pane %3",
        text=lambda done: f"Stopped attending {done.agent}: {done.reason}.",
    )
    def attend(
        self,
        bell: str,
        *,
        pane: str | None = None,
        socket: str | None = None,
        url: str | None = None,
        command: Sequence[str] = (),
        pid: int | None = None,
        per_minute: int = 6,
        stop: threading.Event | None = None,
    ) -> Attended:
        """Keep the caller present, and ring a bell whenever it has new mail. Returns why that ended.

        `bell` is `tmux`, which types a notice into `pane` on the server at `socket`; `webhook`, which posts to `url`;
        or `command`, which runs `command`. It rings at most `per_minute` times a minute, and never passes on a
        message's text. The call blocks until the agent leaves, its process `pid` ends, or `stop` is set.

        Raises `BadInput` for an unknown or incomplete bell, and `Refused` if the agent has left or is attended already.
        """
        from bulma_bus.waking import attending

        chosen = attending.bell_for(bell, pane, socket, url, command)
        return attending.Attendant(self._context, chosen, pid, per_minute, stop).run()
