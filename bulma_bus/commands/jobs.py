"""The job table's commands."""

from bulma_bus.commands.access import READS, WRITES_AS_AGENT
from bulma_bus.commands.declare import BODY, BRANCH, FIELDS, JOB_ID, PR, Command, Param
from bulma_bus.commands.handoff import GRAPH
from bulma_bus.commands.render import job_story
from bulma_bus.commands.render.handoff import hop
from bulma_bus.commands.render.status import job_table

COMMANDS = (
    Command(
        "job add",
        "Admit work: on the main thread if that is idle, else as a worker",
        method=lambda bus: bus.job.add,
        params=(
            JOB_ID,
            GRAPH,
            PR,
            BRANCH,
            Param("worktree", "--worktree", "give it a checkout of its own", "switch"),
            Param("base", "--base REF", "with --worktree: where a new branch starts; default: the main branch"),
            FIELDS,
            BODY,
        ),
        example_args="dev-abc-124 developer --worktree --body-file ticket.md",
        render=hop,
        access=WRITES_AS_AGENT.asking(),  # --worktree makes a checkout outside the home, and git runs its hooks
    ),
    Command(
        "job list",
        "List the jobs",
        method=lambda bus: bus.job.list,
        params=(Param("all", "--all", "the archived ones too", "switch"),),
        render=lambda jobs: job_table(jobs) or "No jobs.",
        key="jobs",
        access=READS,
    ),
    Command(
        "job show",
        "Tell a job's story: its request, hops, verdicts with their commits, time and ending",
        method=lambda bus: bus.job.show,
        params=(JOB_ID,),
        example_args="dev-abc-124",
        render=lambda job: job_story.story(job),
        access=READS,
    ),
    Command(
        "job set",
        "Change cells of a job's row",
        method=lambda bus: bus.job.set,
        params=(JOB_ID, Param("fields", "KEY=VALUE...", "a column and its new value", "pairs")),
        example_args="dev-abc-124 tracker=ABC-124 status=waiting_ci",
        render=lambda job: job_table([job]),
        access=WRITES_AS_AGENT,
    ),
    Command(
        "job continue",
        "Take up a paused job, a parked envelope or an unapplied result",
        method=lambda bus: bus.job.continue_,
        params=(JOB_ID,),
        example_args="dev-abc-124",
        render=hop,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "job pause",
        "Free the main thread, and keep the job",
        method=lambda bus: bus.job.pause,
        params=(JOB_ID,),
        example_args="dev-abc-123",
        render=hop,
        access=WRITES_AS_AGENT,
    ),
    Command(
        "job abort",
        "Remove a job's frames, claim, place in the queue and unapplied result",
        method=lambda bus: bus.job.abort,
        params=(JOB_ID, Param("reason", "--reason TEXT", "for the log")),
        example_args="dev-abc-124 --reason 'The ticket was closed.'",
        render=hop,
        access=WRITES_AS_AGENT,
    ),
)
