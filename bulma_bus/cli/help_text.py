"""What the help says beyond the commands' own declarations."""

from bulma_bus.frozen import Frozen

EVERYDAY = ("demo", "install", "status", "resume", "inbox", "answer", "run", "send", "read")

GRAPH = "A graph is a role that an agent takes on, with its own instructions."
OWN_GRAPHS = "The workflow command shows yours."
BUILT_IN_GRAPHS = (
    "In the built-in workflow, developer builds a change, qa tests it, triage decides whose fault a failure is, "
    "reviewer reviews it, and lstm answers the review comments on your own pull request."
)


class About(Frozen):
    purpose: str  # its line in the overview
    introduction: str  # above its commands


GROUPS = {
    "handoff": About(
        "Start a job, and pass it between roles such as building, testing and reviewing",
        "A job is one piece of work, which passes from graph to graph. An envelope is the request or the result "
        "that goes with it, and STATE.md is a graph's own notes.",
    ),
    "overnight": About(
        "Let agents work while you are away",
        "The bus starts the agents itself, and keeps their questions for your inbox.",
    ),
    "person": About(
        "See what waits for you, and answer it",
        "A lap cap is the most times that a job may enter a graph before a person has to allow more.",
    ),
    "qa": About(
        "Take turns at testing, one job at a time",
        "Only one job in a repository is tested at a time. That job holds the slot, and the others queue. "
        "A lease is how long a claim lasts unless it is renewed.",
    ),
    "lock": About(
        "Share a browser, a database or anything else that is scarce",
        "A resource is anything that only a few may use at once. It has one slot for each of them.",
    ),
    "job": About(
        "Add, list, pause and abort jobs",
        "A checkout works on one job at a time, on its main thread. A worker is a subagent that has another job.",
    ),
    "ledger": About(
        "See where the time and the tokens went, and what reviews missed",
        "The ledger records each step of a graph, called a node. An insight is a lesson from a code review.",
    ),
    "mail": About(
        "Give agents names, and send messages between them",
        "An agent joins under a name, and its messages are kept until it reads them.",
    ),
    "waking": About(
        "Follow what agents say, and wake one when it has mail",
        "A bell is how an idle agent is woken: through its tmux pane, a webhook or a command.",
    ),
    "task": About(
        "Keep a shared list of work, from which agents claim tasks",
        "The board is a repository's list of tasks. A claim lasts for one lease, unless its holder renews it.",
    ),
    "team": About(
        "Report progress, record what was made, and approve dangerous steps",
        "An artifact is a commit or a file, recorded so that a later change to it shows.",
    ),
    "knowledge": About(
        "Keep decisions and lasting facts, and search the history",
        "Decisions and memories are shared by all the agents of a repository, and outlast their sessions.",
    ),
    "setup": About(
        "Install, check, repair and clean up",
        "A host is the program that an agent runs in, such as Claude Code or Codex.",
    ),
}
