"""The commands for hops, steps, jobs and the workflow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from bulma_bus.core import document
from bulma_bus.core.errors import BadInput, BusError
from bulma_bus.handoff import (
    files,
    jobs,
    lookup,
    outline,
    ownership,
    progress,
    requests,
    state,
    story,
    text,
    transitions,
    workflow,
)
from bulma_bus.handoff.files import HandOff, viewing
from bulma_bus.handoff.job_table import Job
from bulma_bus.handoff.lookup import meant, named
from bulma_bus.handoff.records import Hop
from bulma_bus.handoff.requests import Request
from bulma_bus.handoff.transitions import change, saving, transition
from bulma_bus.verbs import (
    BODY,
    BRANCH,
    CLAIM,
    FIELDS,
    JOB,
    JOB_ID,
    PR,
    READS,
    WORKER,
    WRITES_AS_AGENT,
    Group,
    Param,
    command,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bulma_bus.handoff.envelopes import Envelope
    from bulma_bus.handoff.graph import Graph
    from bulma_bus.handoff.ledger import Node
    from bulma_bus.handoff.outline import Outline
    from bulma_bus.handoff.state import State
    from bulma_bus.handoff.workflow import Workflow


_NODE = Param("node", "NODE", "a step of the active graph, such as plan")


def _envelope(bus: HandOffVerbs, envelope_id: str | None = None, list: bool = False) -> object:
    if list and envelope_id:
        raise BadInput("Give an envelope's id or --list, not both.")
    return {"envelopes": bus.envelopes()} if list else bus.envelope(envelope_id)


def _one_of(names: Iterable[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))


def _graphs(workflow: Workflow) -> str:
    return _one_of(workflow.graphs)


def _called_graphs(workflow: Workflow) -> str:
    called = [name for name in workflow.graphs if workflow.callers(name) or workflow.is_judging(name)]
    return _one_of(called) or "this workflow calls no graph"


def _senders(workflow: Workflow) -> str:
    return f"the sender (default: the active graph, else {workflow.default_sender})"


def _verdicts(workflow: Workflow) -> str:
    return "; ".join(f"for {graph.name} {_verdicts_of(graph)}" for graph in workflow.graphs.values())


def _verdicts_of(graph: Graph) -> str:
    return ", ".join(dict.fromkeys((*graph.verdicts, *graph.passes))) + (" or another" if graph.open_verdicts else "")


def _frames_job(workflow: Workflow) -> str:
    return f"the frame's job; {workflow.qa_graph.name} needs it" if workflow.qa_graph else "the frame's job"


def _from_workflow(name: str, usage: str, describe: Callable[[Workflow], str]) -> Param:
    return Param(name, usage, "", help_in=lambda own: describe(own or workflow.built_in()))


GRAPH = _from_workflow("graph", "GRAPH", _graphs)


class HandOffVerbs(Group):
    """The methods of `Bus` that move and show this checkout's stack. Repeating a transition is `already_done`."""

    @command(
        "start",
        WRITES_AS_AGENT,
        "Begin a job in this checkout, if none is in progress",
        GRAPH,
        JOB,
        PR,
        BRANCH,
        FIELDS,
        BODY,
        Param("task", "--task ID", "claim this task as the request; the job's ending completes or blocks it"),
        example="developer --job dev-abc-123 --body-file ticket.md",
        text=text.hop,
    )
    def start(
        self,
        graph: str,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        branch: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        task: str | int | None = None,
    ) -> Hop:
        """Put a job's first frame on an empty stack, and return the `Hop`. `body` is its request, such as the ticket.

            bus.start("developer", job="dev-abc-123", body=ticket)

        With `task`, it claims that task and takes its text as the request, and the job's ending completes or blocks
        the task. Raises BadInput for an unknown graph or task, or a malformed id, link or field, and Refused if a
        graph is active or the task cannot be claimed.
        """
        request = requests.Request(graph, job, pr_url, branch or "", fields or {}, body)
        return transitions.start(self._context, request, task)

    @command(
        "switch",
        WRITES_AS_AGENT,
        "Hand over to another graph, or queue for QA",
        _from_workflow("graph", "GRAPH", _called_graphs),
        PR,
        BRANCH,
        JOB,
        _from_workflow("sender", "--from GRAPH", _senders),
        FIELDS,
        BODY,
        CLAIM,
        WORKER,
        example="qa --pr https://github.com/acme/app/pull/7 --body 'Check the login form.'",
        text=text.hop,
    )
    def switch(
        self,
        graph: str,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        branch: str | None = None,
        sender: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        claim: str | None = None,
        worker: bool = False,
    ) -> Hop:
        """Write a request to `graph`, push its frame, and return the `Hop`. A request for QA may be `queued` instead.

            hop = bus.switch("qa", pr_url="https://github.com/acme/app/pull/7", body="Try the form.")

        The job, the PR and the sender default to the active frame's. Raises BadInput if no PR or branch is known,
        Refused if the workflow or the stack forbids the hop, if a judge is asked about a branch that git does not
        know, or if the job is another agent's, and LeaseLost if the caller's QA run has lost the slot.
        """
        context, job = named(self._context, job, "may begin")
        request = requests.Request(graph, job, pr_url, branch or "", fields or {}, body, sender, claim)
        return transitions.switch(context, request, worker=worker)

    @command(
        "finish",
        WRITES_AS_AGENT,
        "Give the active graph's verdict, which hands the job on or ends it",
        GRAPH,
        _from_workflow("status", "[STATUS]", _verdicts),
        _from_workflow(JOB.name, JOB.usage, _frames_job),
        PR,
        FIELDS,
        BODY,
        CLAIM,
        WORKER,
        example="qa FAIL --job dev-abc-123 --body-file findings.md",
        text=text.hop,
    )
    def finish(
        self,
        graph: str,
        status: str | None = None,
        *,
        job: str | None = None,
        pr_url: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        claim: str | None = None,
        worker: bool = False,
    ) -> Hop:
        """End the active frame, which must be `graph`, give its result to the frame below, and return the `Hop`.

            bus.finish("qa", "FAIL", job="dev-abc-123", body=findings)

        `status` defaults to done. Raises BadInput for a status that the workflow does not declare, and for qa without
        `job`; Refused if another frame is active, if the job is another agent's, or if it lacks a pass that it needs
        to go on or to end as done; and LeaseLost if the caller's QA run has lost the slot.
        """
        context, job = named(self._context, job)
        request = requests.Request(graph, job, pr_url, "", fields or {}, body, claim=claim)
        return transitions.finish(context, request, status, worker=worker)

    @command(
        "step",
        WRITES_AS_AGENT,
        "End the active graph's step, begin the next, and update its STATE.md",
        Param("node", "NODE", "the step that begins, such as build"),
        FIELDS,
        JOB,
        CLAIM,
        WORKER,
        example="build --set plan='1 route; 2 form'",
        text=text.step_text,
    )
    def step(
        self,
        node: str,
        *,
        fields: Mapping[str, object] | None = None,
        job: str | None = None,
        claim: str | None = None,
        worker: bool = False,
    ) -> Node:
        """End the active graph's open step, begin `node`, set `fields` in STATE, and return the `Node` with its lap.

            bus.step("build", fields={"plan": "1 route; 2 form"})

        STATE's `status` becomes `node`, unless `fields` has one. The next `step`, `switch` or `finish` ends the step.
        Repeating the open step is `already_done`, and still sets `fields`. Raises BadInput for an empty name or a
        reserved key, Refused if no graph is active or it works on another job than `job`, and LeaseLost if the
        caller's QA run has lost the slot.
        """
        checked = document.check_fields(fields or {}, state.RESERVED)
        return transitions.note(
            self._context, job, worker, lambda here, job: progress.step(here, node, job, claim, checked)
        )

    @command(
        "state",
        WRITES_AS_AGENT,
        "Read or update a graph's STATE.md",
        Param("graph", "[GRAPH]", "default: the active graph"),
        FIELDS,
        JOB,
        CLAIM,
        WORKER,
        example="--set status=testing",
        text=text.state,
    )
    def state(
        self,
        graph: str | None = None,
        *,
        fields: Mapping[str, object] | None = None,
        job: str | None = None,
        claim: str | None = None,
        worker: bool = False,
    ) -> State:
        """Return a graph's STATE (default: the active one's), after setting `fields` if any are given.

        Raises BadInput for a reserved key or if no graph is meant, Refused if `job` has no such frame, and LeaseLost
        if the caller's QA run has lost the slot.
        """
        if fields:
            return transitions.set_state(self._context, graph, fields, job, claim, worker)
        context, job = named(self._context, job, "reads")
        job, worker = meant(context, job, worker)
        view = viewing(lambda here: progress.read_state(lookup.home_of(here, job), graph, job), worker=worker)
        return context.read(view, who="unchecked")

    @command(
        "envelope",
        READS,
        "Show the latest envelope, an earlier one, or the whole trail",
        Param("envelope_id", "[ID]", "default: ENVELOPE.md"),
        Param("list", "--list", "list the trail"),
        example="--list",
        text=text.envelopes,
        key="envelope",
        through=_envelope,
    )
    def envelope(self, envelope_id: str | None = None) -> Envelope | None:
        """Return one envelope by its id or number; or else ENVELOPE.md, which is None before the first hop.

        Raises BadInput if there is no such envelope, and DamagedFile if it cannot be read.
        """
        view = viewing(lambda here: lookup.home_of(here, None).envelopes.find(envelope_id))
        return self._context.read(view, who="unchecked")

    def envelopes(self) -> tuple[Envelope, ...]:
        """Return every envelope, oldest first. A damaged one is left out, with a warning."""
        return self._context.read(
            lambda tx, actor: tuple(lookup.home_of(files.HandOff(tx, actor), None).envelopes.all()), who="unchecked"
        )

    @command(
        "workflow",
        READS,
        "Check the workflow that new jobs follow, and show it",
        Param("yaml", "--yaml", "print its file, as a starting point for .bulma/workflow.yaml"),
        Param("mermaid", "--mermaid", "print it as a Mermaid diagram"),
        example="--mermaid",
        text=outline.outline_text,
    )
    def workflow(self, *, yaml: bool = False, mermaid: bool = False) -> Outline:
        """Check the workflow that new jobs follow, and return it, with where it came from.

        `yaml` adds its text, and `mermaid` a diagram. Raises `DamagedFile`, with the line, if its file has a mistake.
        """
        return outline.outline(self._context, yaml, mermaid)


class Nodes(Group):
    """`bus.node`: the steps inside the active graph, which the ledger times.

    Each method raises Refused if no graph is active or it works on another job than `job`, and LeaseLost if the
    caller's QA run has lost the slot.
    """

    @contextmanager
    def __call__(
        self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Iterator[Node]:
        """Enter now, yield the `Node`, and exit when the block ends: with the result `ok`, or `error` if it raised.

            with bus.node("plan"):
                write_the_plan()

        Raises what `enter` raises.
        """
        context, job = named(self._context, job)
        job, worker = meant(context, job, worker)
        entered = transitions.note(context, job, worker, lambda here, job: progress.enter(here, node, job, claim))

        def leave(result: str) -> None:
            rule = saving(lambda here: progress.leave_entered(here, entered, result), job=entered.job, worker=worker)
            context.write(rule, who="anyone")

        try:
            yield entered
        except BaseException:
            with suppress(BusError):  # the block's own error matters more
                leave("error")
            raise
        leave("ok")

    @command(
        "node enter",
        WRITES_AS_AGENT,
        "Note that the active graph begins a step",
        _NODE,
        JOB,
        CLAIM,
        WORKER,
        example="plan",
        text=text.node_text,
    )
    def enter(self, node: str, *, job: str | None = None, claim: str | None = None, worker: bool = False) -> Node:
        """Note that a node begins, and return it with its lap."""
        return transitions.note(self._context, job, worker, lambda here, job: progress.enter(here, node, job, claim))

    @command(
        "node exit",
        WRITES_AS_AGENT,
        "Note that it has ended that step",
        _NODE,
        Param("result", "--result R", "how it went"),
        JOB,
        CLAIM,
        WORKER,
        example="plan --result ok",
        text=text.node_text,
    )
    def exit(
        self, node: str, *, result: str = "", job: str | None = None, claim: str | None = None, worker: bool = False
    ) -> Node:
        """Note that a node has ended, with `result`, and return it."""
        return transitions.note(
            self._context, job, worker, lambda here, job: progress.leave(here, node, job, claim, result)
        )


class Jobs(Group):
    """`bus.job`: the jobs of this checkout. A task's id stands for its job, and an unknown id raises BadInput."""

    @command(
        "job add",
        WRITES_AS_AGENT.asking(),  # --worktree makes a checkout outside the home, and git runs its hooks
        "Admit work: on the main thread if that is idle, else as a worker",
        JOB_ID,
        GRAPH,
        PR,
        BRANCH,
        Param("worktree", "--worktree", "give it a checkout of its own"),
        Param("base", "--base REF", "with --worktree: where a new branch starts; default: the main branch"),
        FIELDS,
        BODY,
        example="dev-abc-124 developer --worktree --body-file ticket.md",
        text=text.hop,
    )
    def add(
        self,
        job: str,
        graph: str,
        *,
        pr_url: str | None = None,
        branch: str | None = None,
        fields: Mapping[str, object] | None = None,
        body: str = "",
        worktree: bool = False,
        base: str | None = None,
    ) -> Hop:
        """Start the job if the main thread is idle. Otherwise admit it as a worker, whose brief is `Hop.brief`.

        With `worktree` it gets a checkout of its own, which raises BadInput outside git. A new branch there starts
        from `base`, else the remote's default branch, else main or master, else HEAD. Raises Refused if the job
        exists with another request, or would be a worker and `graph` cannot be one.
        """
        request = Request(graph, job, pr_url, branch or "", fields or {}, body)
        return transitions.add_job(self._context, request, worktree=worktree, base=base)

    @command(
        "job list",
        READS,
        "List the jobs",
        Param("all", "--all", "the archived ones too"),
        text=lambda jobs: text.job_table(jobs) or "No jobs.",
        key="jobs",
    )
    def list(self, *, all: bool = False) -> tuple[Job, ...]:
        """Return the rows of JOBS.md; with `all`, the archived ones before them. Raises DamagedFile."""
        return self._context.read(viewing(lambda here: jobs.rows(here, archived=all)), who="unchecked")

    @command(
        "job show",
        READS,
        "Tell a job's story: its request, hops, verdicts with their commits, time and ending",
        JOB_ID,
        example="dev-abc-124",
        text=lambda job: story.story_text(job),
    )
    def show(self, job: str) -> story.JobStory:
        """Return the job's request, hops, verdicts with their commits, time and ending.

        The job may be finished, archived, a worker's or another worktree's. Raises BadInput if this checkout has no
        such job and several others do.
        """
        context, job = named(self._context, job, "reads")
        return context.read(lambda tx, actor: story.story_of(HandOff(tx, actor), job), who="unchecked", scan=True)

    @command(
        "job set",
        WRITES_AS_AGENT,
        "Change cells of a job's row",
        JOB_ID,
        Param("fields", "KEY=VALUE...", "a column and its new value"),
        example="dev-abc-124 tracker=ABC-124 status=waiting_ci",
        text=lambda job: text.job_table([job]),
    )
    def set(self, job: str, fields: Mapping[str, object]) -> Job:
        """Change cells of the job's row, and return the row.

        Raises BadInput for an unknown column, and Refused for finishing a job that holds or awaits a resource, or for
        setting it to done against its verdicts.
        """
        context, job = named(self._context, job)

        def rule(here: HandOff) -> Job:
            before = here.jobs.get(here.known(job))
            row, reach = jobs.set_cells(here, job, fields), context.reach
            if reach and row.worktree and row.worktree != (before and before.worktree):
                reach.check_checkout(row.worktree)  # git will be run there
            return row

        return change(context, rule)

    @command(
        "job continue",
        WRITES_AS_AGENT,
        "Take up a paused job, a parked envelope or an unapplied result",
        JOB_ID,
        example="dev-abc-124",
        text=text.hop,
    )
    def continue_(self, job: str) -> Hop:
        """Put a paused, parked or unapplied job on the main thread, and return the `Hop`.

        The job that was there is paused. Raises Refused in the middle of a hand-off, and for a job that is finished
        or that a worker has.
        """
        context, job = named(self._context, job)
        return transition(context, lambda here: jobs.carry_on(here, job))

    @command(
        "job pause",
        WRITES_AS_AGENT,
        "Free the main thread, and keep the job",
        JOB_ID,
        example="dev-abc-123",
        text=text.hop,
    )
    def pause(self, job: str) -> Hop:
        """Free the main thread, and return the `Hop`. The job keeps everything, its place in the queue too.

        A resource that its frame holds is given up, and asked for again when it continues. Raises Refused in the middle
        of a hand-off, and for a finished job.
        """
        context, job = named(self._context, job)
        return transition(context, lambda here: jobs.pause(here, job))

    @command(
        "job abort",
        WRITES_AS_AGENT,
        "Remove a job's frames, claim, place in the queue and unapplied result",
        JOB_ID,
        Param("reason", "--reason TEXT", "for the log"),
        example="dev-abc-124 --reason 'The ticket was closed.'",
        text=text.hop,
    )
    def abort(self, job: str, *, reason: str = "") -> Hop:
        """Remove the job's frames, claims, places in queues and unapplied results, and return the `Hop`.

        Its files stay. Raises Refused for a job of another agent that is present.
        """
        context, job = named(self._context, job)
        return transition(context, lambda here: jobs.abort(here, ownership.own(here, job), reason))
