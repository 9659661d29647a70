"""The commands for decisions, memory and history."""

from bulma_bus.commands.access import READS, WRITES, WRITES_AS_AGENT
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
        method=lambda bus: bus.decision.new,
        params=(
            _TITLE,
            BODY,
            Param("context", "--context TEXT", "what led to it"),
            Param("implications", "--implications TEXT", "what follows from it"),
            KEY,
        ),
        example_args="'Keep sessions in Postgres' --body 'Not Redis: one store less to run.'",
        render=knowledge.decided,
        access=WRITES,
    ),
    Command(
        "decision list",
        "List the decisions, newest first",
        method=lambda bus: bus.decision.list,
        params=(Param("status", "--status S", "open or resolved"), _LIMIT),
        example_args="--status open",
        render=knowledge.decisions,
        access=READS,
    ),
    Command(
        "decision show",
        "Show one decision",
        method=lambda bus: bus.decision.show,
        params=(_DECISION,),
        example_args="1",
        render=knowledge.decision,
        access=READS,
    ),
    Command(
        "decision resolve",
        "Mark a decision as carried out or superseded",
        method=lambda bus: bus.decision.resolve,
        params=(_DECISION,),
        example_args="1",
        render=knowledge.decided,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "memory search",
        "Find memories, the best match first",
        method=lambda bus: bus.memory.search,
        params=(_WORDS,),
        example_args="flaky tests",
        render=knowledge.matches,
        key="memories",
        access=READS,
    ),
    Command(
        "memory add",
        "Remember a lasting fact",
        method=lambda bus: bus.memory.add,
        params=(_TITLE, _TAGS, BODY, KEY),
        example_args="'The e2e tests need port 5173' --tags tests,e2e",
        render=knowledge.remembered,
        access=WRITES,
    ),
    Command(
        "memory list",
        "List the memories",
        method=lambda bus: bus.memory.list,
        params=(
            Param("tag", "--tags A,B", "only those with all of these tags"),
            Param("all", "--all", "the forgotten ones too", "switch"),
        ),
        example_args="--tags tests",
        render=knowledge.memories,
        key="memories",
        access=READS,
    ),
    Command(
        "memory show",
        "Show one memory",
        method=lambda bus: bus.memory.show,
        params=(_MEMORY,),
        example_args="mem-0001",
        render=knowledge.memory,
        access=READS,
    ),
    Command(
        "memory edit",
        "Change a memory; the old text is kept",
        method=lambda bus: bus.memory.edit,
        params=(
            _MEMORY,
            _TITLE.replace(usage="--title TEXT"),
            _TAGS,
            BODY,
            Param("if_rev", "--if-rev REV", "refuse if it has changed since show gave this revision"),
        ),
        example_args="mem-0001 --title 'The e2e tests need port 5174'",
        render=knowledge.remembered,
        access=WRITES,
    ),
    Command(
        "memory forget",
        "Archive a memory",
        method=lambda bus: bus.memory.forget,
        params=(_MEMORY,),
        example_args="1",
        render=knowledge.remembered,
        access=WRITES,
    ),
    Command(
        "memory audit",
        "Show who changed a memory, and when",
        method=lambda bus: bus.memory.audit,
        params=(_MEMORY,),
        example_args="1",
        render=knowledge.audit,
        key="changes",
        access=READS,
    ),
    Command(
        "memory rebuild-index",
        "Rewrite INDEX.md after hand edits",
        method=lambda bus: bus.memory.rebuild_index,
        render=lambda path: f"Wrote {path}.",
        key="path",
        access=WRITES,
    ),
    Command(
        "history show",
        "Show the timeline with this project's prompts, secrets masked",
        method=lambda bus: bus.history.show,
        params=(_LIMIT.replace(usage="[N]"),),
        example_args="30",
        render=timeline.history,
        access=READS.asking(),
    ),
    Command(
        "history search",
        "Search that history",
        method=lambda bus: bus.history.search,
        params=(_WORDS, _LIMIT),
        example_args="login form",
        render=timeline.history,
        access=READS.asking(),
    ),
    Command(
        "history prompt",
        "Print the recent history as a block to give a new agent",
        method=lambda bus: bus.history.prompt,
        render=timeline.history_prompt,
        access=READS.asking(),
    ),
)
