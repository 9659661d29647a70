"""The commands for decisions, memory, history and insights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from bulma_bus.core.clock import check_time, stamp
from bulma_bus.core.errors import BadInput
from bulma_bus.core.text import as_tuple, repeat
from bulma_bus.knowledge import history, insights, text
from bulma_bus.knowledge.decisions import Decision, Decisions, Register
from bulma_bus.knowledge.history import BUDGET, PROMPT_BUDGET, PROMPT_EVENTS, Event, Filter, History, Transcript
from bulma_bus.knowledge.insights import Lookback, Observation, Recorded
from bulma_bus.knowledge.memory import Change, Memories, Memory, best_matches, tags_of
from bulma_bus.verbs import BODY, JOB, KEY, PR, READS, SINCE, WRITES, WRITES_AS_AGENT, Group, Param, command

_TITLE = Param("title", "TITLE", "one line")
_DECISION = Param("decision", "N", "its number or id")
_MEMORY = Param("memory", "ID", "its id or number")
_TAGS = Param("tags", "--tags A,B", "joined by commas", "text")
_WORDS = Param("words", "WORDS...", "what to look for")
_LIMIT = Param("limit", "--limit N", "the newest N (default: 20)")
_FILTERS = (
    Param("thread", "--thread ID", "only this thread: its first message's id, or a task's"),
    Param("agent", "--agent NAME", "only from or to this agent or graph"),
    Param("grep", "--grep TEXT", "only with this text, in any case"),
)


def _words(given: Sequence[str] | str) -> tuple[str, ...]:
    if not (words := tuple(" ".join(as_tuple(given)).split())):
        raise BadInput("Nothing to search for. Give one word or more.")
    return words


class TimelineVerbs(Group):
    """The methods of `Bus` that show who sent what."""

    @command(
        "transcript",
        READS,
        "Show who sent what, and whether it was read and done",
        Param("pending", "--pending", "only messages that are unread or not done"),
        *_FILTERS,
        SINCE,
        Param("limit", "--limit N", "the newest N (default: 50)"),
        example="--agent ada --since 1d",
        text=text.transcript,
    )
    def transcript(
        self,
        *,
        pending: bool = False,
        thread: str | None = None,
        agent: str | None = None,
        since: str | None = None,
        grep: str | None = None,
        limit: int = 50,
    ) -> Transcript:
        """Return the newest hand-offs, messages and posts that match, oldest first. Nothing is marked read.

        `pending` keeps the messages that are not dealt with yet, `thread` those in the thread of a message or a task,
        `agent` what one agent sent or got, `since` what came after a date or an age such as `2d`, and `grep` what has
        that text, in any case. Raises `BadInput` for an unknown message, a malformed `since` or a `limit` below 1.
        """
        start = check_time(since, self._context.store.clock()) if since else None
        return history.transcript(self._context, Filter(pending, thread, agent, start, (grep or "",)), limit)

    @command(
        "watch",
        READS,
        "Stream hand-offs, messages and posts as they happen",
        *_FILTERS,
        Param("timeout", "--wait SECONDS", "stop after this long (default: never)"),
        text=text.event,
        in_tools=False,
    )
    def watch(
        self,
        *,
        thread: str | None = None,
        agent: str | None = None,
        grep: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[Event]:
        """Return an iterator of the hand-offs, messages and posts from now on, which yields each as it happens.

            for event in bus.watch(agent="bob", timeout=60):
                print(event.sender, event.body)

        The filters are those of `transcript`. It ends after `timeout` seconds, or else never. Raises `BadInput` for
        an unknown message or a negative timeout.
        """
        return history.watch(self._context, Filter(thread=thread, agent=agent, words=(grep or "",)), timeout)


class DecisionApi(Group):
    """What was settled about the plan, and why. A decision stays in `resume` until it is resolved."""

    @command(
        "decision new",
        WRITES,
        "Record a plan-level decision, before acting on it",
        _TITLE,
        BODY,
        Param("context", "--context TEXT", "what led to it"),
        Param("implications", "--implications TEXT", "what follows from it"),
        KEY,
        example="'Keep sessions in Postgres' --body 'Not Redis: one store less to run.'",
        text=text.decided,
    )
    def new(
        self, title: str, *, body: str = "", context: str = "", implications: str = "", key: str | None = None
    ) -> Decision:
        """Record a decision, and return it. Its file has the sections Context, Decision and Implications.

            bus.decision.new("Keep sessions in Redis", body="One instance, no cluster.", context="We run two servers.")

        Raises `BadInput` for an empty title or a section that is given twice, and `Refused` for a text with a secret.
        """
        return self._context.write(
            lambda tx, actor: Register(tx).new(actor, title, body, context, implications, key), who="anyone"
        )

    @command(
        "decision list",
        READS,
        "List the decisions, newest first",
        Param("status", "--status S", "open or resolved"),
        _LIMIT,
        example="--status open",
        text=text.decisions,
    )
    def list(self, *, status: str | None = None, limit: int = 20) -> Decisions:
        """Return the newest decisions. Raises `BadInput` if `status` is neither open nor resolved."""
        return self._context.read(lambda tx, _: Register(tx).list(status and status.lower(), limit), who="unchecked")

    @command("decision show", READS, "Show one decision", _DECISION, example="1", text=text.decision)
    def show(self, decision: str | int) -> Decision:
        """Return a decision by its id, such as `dec-0003`, or its number. Raises `BadInput` if there is none."""
        return self._context.read(lambda tx, _: Register(tx).get(str(decision)), who="unchecked")

    @command(
        "decision resolve",
        WRITES_AS_AGENT,
        "Mark a decision as carried out or superseded",
        _DECISION,
        example="1",
        text=text.decided,
    )
    def resolve(self, decision: str | int) -> Decision:
        """Mark a decision as carried out or superseded, and return it. Raises `BadInput` if there is none."""
        return self._context.write(lambda tx, actor: Register(tx).resolve(actor, str(decision)))


class MemoryApi(Group):
    """Lasting facts about the project, one to a file, which all its agents share.

        bus.memory.add("The tests need Docker", tags=["testing"], body="Start it with make up.")
        best = bus.memory.search("docker tests")[0]

    A memory is named by its id, such as `mem-0003`, or by its number; an unknown one is `BadInput`.
    """

    @command(
        "memory search",
        READS,
        "Find memories, the best match first",
        _WORDS,
        example="flaky tests",
        text=text.matches,
        key="memories",
    )
    def search(self, words: Sequence[str] | str) -> tuple[Memory, ...]:
        """Return the memories that have any of the words, the best match first. Raises `BadInput` without a word."""
        return best_matches(self.list(), " ".join(_words(words)))

    @command(
        "memory add",
        WRITES,
        "Remember a lasting fact",
        _TITLE,
        _TAGS,
        BODY,
        KEY,
        example="'The e2e tests need port 5173' --tags tests,e2e",
        text=text.remembered,
    )
    def add(self, title: str, *, tags: Sequence[str] | str = (), body: str = "", key: str | None = None) -> Memory:
        """Add a memory, and return it. `Memory.similar` names its near-duplicates, if there are any.

        Raises `BadInput` for an empty title, and `Refused` for a text that holds a secret.
        """
        return self._context.write(
            lambda tx, actor: Memories(tx).add(actor, title, tags_of(tags), body, key), who="anyone"
        )

    @command(
        "memory list",
        READS,
        "List the memories",
        Param("tag", "--tags A,B", "only those with all of these tags", "text"),
        Param("all", "--all", "the forgotten ones too"),
        example="--tags tests",
        text=text.memories,
        key="memories",
    )
    def list(self, *, tag: Sequence[str] | str | None = None, all: bool = False) -> tuple[Memory, ...]:
        """Return the memories, oldest first: those that have `tag`, if it is given, and with `all` the forgotten."""
        return self._context.read(lambda tx, _: Memories(tx).listed(tag or "", archived=all), who="unchecked")

    @command("memory show", READS, "Show one memory", _MEMORY, example="mem-0001", text=text.memory)
    def show(self, memory: str | int) -> Memory:
        """Return one memory, also a forgotten one."""
        return self._context.read(lambda tx, _: Memories(tx).get(str(memory)), who="unchecked")

    @command(
        "memory edit",
        WRITES,
        "Change a memory; the old text is kept",
        _MEMORY,
        _TITLE.replace(usage="--title TEXT"),
        _TAGS,
        BODY,
        Param("if_rev", "--if-rev REV", "refuse if it has changed since show gave this revision"),
        example="mem-0001 --title 'The e2e tests need port 5174'",
        text=text.remembered,
    )
    def edit(
        self,
        memory: str | int,
        *,
        title: str | None = None,
        tags: Sequence[str] | str | None = None,
        body: str | None = None,
        if_rev: str | None = None,
    ) -> Memory:
        """Replace the parts that are given, and return the memory. `audit` keeps the earlier text.

        Raises `BadInput` if no part is given. Raises `Refused` if the memory is forgotten, if a text holds a secret,
        or if `if_rev` is given and is no longer its `Memory.rev`, which means that someone has changed it since.
        """
        return self._context.write(
            lambda tx, actor: Memories(tx).edit(actor, str(memory), title, tags, body, if_rev), who="anyone"
        )

    @command("memory forget", WRITES, "Archive a memory", _MEMORY, example="1", text=text.remembered)
    def forget(self, memory: str | int) -> Memory:
        """Move a memory to the archive, where `search` and `resume` no longer see it, and return it."""
        return self._context.write(lambda tx, actor: Memories(tx).forget(actor, str(memory)), who="anyone")

    @command(
        "memory audit",
        READS,
        "Show who changed a memory, and when",
        _MEMORY,
        example="1",
        text=text.audit,
        key="changes",
    )
    def audit(self, memory: str | int) -> tuple[Change, ...]:
        """Return every change to a memory, oldest first, those that were made by hand included."""
        return self._context.read(lambda tx, _: Memories(tx).audit(str(memory)), who="unchecked")

    @command(
        "memory rebuild-index",
        WRITES,
        "Rewrite INDEX.md after hand edits",
        text=lambda path: f"Wrote {path}.",
        key="path",
    )
    def rebuild_index(self) -> Path:
        """Rewrite `memory/INDEX.md`, as is needed after an edit by hand, and return its path."""
        return self._context.write(lambda tx, _: Memories(tx).write_index(), who="anyone")


class HistoryApi(Group):
    """What happened on the bus, merged with the prompts that people gave to agents in this project.

    The prompts come from the hosts' own transcripts on this machine. Secrets are masked, and long texts are cut.
    """

    @command(
        "history show",
        READS.asking(),
        "Show the timeline with this project's prompts, secrets masked",
        _LIMIT.replace(usage="[N]"),
        example="30",
        text=text.history,
    )
    def show(self, limit: int = 20) -> History:
        """Return the newest events and prompts. Raises `BadInput` if `limit` is below 1."""
        return history.with_prompts(self._context, (), limit, BUDGET)

    @command(
        "history search",
        READS.asking(),
        "Search that history",
        _WORDS,
        _LIMIT,
        example="login form",
        text=text.history,
    )
    def search(self, words: Sequence[str] | str, *, limit: int = 20) -> History:
        """Return the newest events and prompts that have all the words. Raises `BadInput` without a word."""
        return history.with_prompts(self._context, _words(words), limit, BUDGET)

    @command(
        "history prompt",
        READS.asking(),
        "Print the recent history as a block to give a new agent",
        text=text.history_prompt,
    )
    def prompt(self) -> History:
        """Return as much of the recent history as suits the prompt of an agent that is new here."""
        return history.with_prompts(self._context, (), PROMPT_EVENTS, PROMPT_BUDGET)


class InsightApi(Group):
    """What human reviewers find in pull requests, and whether the agents miss less of it over time."""

    @command(
        "insight add",
        WRITES,
        "Record a review observation",
        Param("id", "ID", "the review comment's id, or with --source fd the finding's"),
        Param("pattern", "PATTERN", "the lesson, in one general sentence"),
        Param(
            "source",
            "--source S",
            "lstm: a person's comment on your own PR; reviewer: one on a PR that you reviewed; "
            "fd: a defect that the agents' own checks found",
        ),
        PR.replace(help="the pull request, as a link or as owner/repo#7; optional with --source fd"),
        Param("axis", "--axis A", "spec, tests, correctness, contract, security, standards, perf, a11y, deps or other"),
        Param("reviewer", "--reviewer LOGIN", "who wrote the comment; not a bot"),
        JOB,
        Param("sha", "--sha SHA", "the commit that was reviewed"),
        Param("path", "--path PATH", "the file"),
        Param("line", "--line N", "the line"),
        Param("severity", "--severity S", "critical, important (default) or nice_to_have"),
        Param("claim_true", "--claim-true V", "whether the comment is right: yes, no or unknown (default)"),
        Param("keywords", "--keywords A,B", "up to six", "text"),
        Param("flagged", "--flagged PATH:LINE", "a finding of the agents' own review; repeatable"),
        Param("reviewed", "--reviewed", "the agents reviewed it, even if they flagged nothing"),
        example="4711 'An error path has no test.' --source lstm --pr acme/app#7 --axis tests --reviewer LOGIN",
        text=lambda done: repeat(done.already_done, f"Recorded {done.id}."),
    )
    def add(
        self,
        id: str | int,
        pattern: str,
        *,
        source: str,
        axis: str,
        pr_url: str = "",
        reviewer: str = "",
        job: str | int = "",
        sha: str = "",
        path: str = "",
        line: int | None = None,
        severity: str = "important",
        claim_true: str = "unknown",
        keywords: Sequence[str] | str = (),
        reviewed: bool = False,
        flagged: Sequence[str] | str = (),
    ) -> Recorded:
        """Record one review comment, once per `id`, and return the observation. INSIGHTS.md explains the fields.

            bus.insight.add(1042, "An error is swallowed", source="reviewer", axis="correctness",
                            pr_url="acme/app#7", reviewer="octocat")

        With `source="fd"` and a `job`, it is a defect that the agents' own gates caught. `reviewed` says that the
        agents had reviewed the pull request, and `flagged` where they had findings, each as `PATH:LINE`; a comment
        near one of those counts as caught.

        Raises `BadInput` for a missing or unknown value or a bot's comment, and `Refused` for a text with a secret.
        """
        where = (pr_url, str(job), sha, reviewer, path, line)
        what = (axis, severity, claim_true, pattern, as_tuple(keywords))
        given = Observation(str(id), source, *where, *what, "", "", stamp(self._context.store.clock()))
        return insights.record(self._context, given, reviewed, as_tuple(flagged))

    @command(
        "insight lookback",
        READS,
        "Show the review misses per PR, against the time before",
        SINCE.replace(help=SINCE.help + " (default: 30d)"),
        text=text.lookback,
    )
    def lookback(self, *, since: str = "30d") -> Lookback:
        """Return the misses per pull request from `since` until now, against as long a time before it.

        `since` is a date or an age, such as `2026-01-31` or `30d`. Raises `BadInput` unless it lies in the past.
        """
        return insights.lookback(self._context.location.home, since, self._context.store.clock())
