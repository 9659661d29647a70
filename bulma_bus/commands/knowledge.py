"""The commands for decisions, memory and history."""

from __future__ import annotations

from bulma_bus.commands.declare import BODY, KEY, Command, Param
from bulma_bus.commands.render import knowledge, timeline

_TITLE = Param("title", "TITLE", "one line")
_DECISION = Param("decision", "N", "its number or id")
_MEMORY = Param("memory", "ID", "its id or number")
_TAGS = Param("tags", "--tags A,B", "joined by commas")
_WORDS = Param("words", "WORDS...", "what to look for", "list")
_LIMIT = Param("limit", "--limit N", "the newest N (default: 20)", "integer")

COMMANDS = (
    Command(
        "decision new",
        "Record a plan-level decision, before acting on it",
        "decision.new",
        (
            _TITLE,
            BODY,
            Param("context", "--context TEXT", "what led to it"),
            Param("implications", "--implications TEXT", "what follows from it"),
            KEY,
        ),
        "decision new 'Keep sessions in Postgres' --body 'Not Redis: one store less to run.'",
        knowledge.decided,
        writes=True,
        permission="allowed",
    ),
    Command(
        "decision list",
        "List the decisions, newest first",
        "decision.list",
        (Param("status", "--status S", "open or resolved"), _LIMIT),
        "decision list --status open",
        knowledge.decisions,
        permission="allowed",
    ),
    Command(
        "decision show",
        "Show one decision",
        "decision.show",
        (_DECISION,),
        "decision show 1",
        knowledge.decision,
        permission="allowed",
    ),
    Command(
        "decision resolve",
        "Mark a decision as carried out or superseded",
        "decision.resolve",
        (_DECISION,),
        "decision resolve 1",
        knowledge.decided,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "memory search",
        "Find memories, the best match first",
        "memory.search",
        (_WORDS,),
        "memory search flaky tests",
        knowledge.matches,
        key="memories",
        permission="allowed",
    ),
    Command(
        "memory add",
        "Remember a lasting fact",
        "memory.add",
        (_TITLE, _TAGS, BODY, KEY),
        "memory add 'The e2e tests need port 5173' --tags tests,e2e",
        knowledge.remembered,
        writes=True,
        permission="allowed",
    ),
    Command(
        "memory list",
        "List the memories",
        "memory.list",
        (
            Param("tag", "--tag T", "only those with this tag"),
            Param("all", "--all", "the forgotten ones too", "switch"),
        ),
        "memory list --tag tests",
        knowledge.memories,
        key="memories",
        permission="allowed",
    ),
    Command(
        "memory show",
        "Show one memory",
        "memory.show",
        (_MEMORY,),
        "memory show mem-0001",
        knowledge.memory,
        permission="allowed",
    ),
    Command(
        "memory edit",
        "Change a memory; the old text is kept",
        "memory.edit",
        (
            _MEMORY,
            _TITLE.replace(usage="--title TEXT"),
            _TAGS,
            BODY,
            Param("if_rev", "--if-rev REV", "refuse if it has changed since show gave this revision"),
        ),
        "memory edit mem-0001 --title 'The e2e tests need port 5174'",
        knowledge.remembered,
        writes=True,
        permission="allowed",
    ),
    Command(
        "memory forget",
        "Archive a memory",
        "memory.forget",
        (_MEMORY,),
        "memory forget 1",
        knowledge.remembered,
        writes=True,
        permission="allowed",
    ),
    Command(
        "memory audit",
        "Show who changed a memory, and when",
        "memory.audit",
        (_MEMORY,),
        "memory audit 1",
        knowledge.audit,
        key="changes",
        permission="allowed",
    ),
    Command(
        "memory rebuild-index",
        "Rewrite INDEX.md after hand edits",
        "memory.rebuild_index",
        (),
        "memory rebuild-index",
        lambda path: f"Wrote {path}.",
        writes=True,
        key="path",
        permission="allowed",
    ),
    Command(
        "history show",
        "Show the timeline with this project's prompts, secrets masked",
        "history.show",
        (_LIMIT.replace(usage="[N]"),),
        "history show 30",
        timeline.history,
    ),
    Command(
        "history search",
        "Search that history",
        "history.search",
        (_WORDS, _LIMIT),
        "history search login form",
        timeline.history,
    ),
    Command(
        "history prompt",
        "Print the recent history as a block to give a new agent",
        "history.prompt",
        (),
        "history prompt",
        timeline.history_prompt,
    ),
)
