"""The job table's commands."""

from __future__ import annotations

from bulma_bus.commands.declare import BODY, BRANCH, FIELDS, GRAPH, JOB_ID, PR, Command, Param
from bulma_bus.commands.render.handoff import hop
from bulma_bus.commands.render.status import job_table

COMMANDS = (
    Command(
        "job add",
        "Admit work: on the main thread if that is idle, else as a worker",
        "job.add",
        (
            JOB_ID,
            GRAPH,
            PR,
            BRANCH,
            Param("worktree", "--worktree", "give it a checkout of its own", "switch"),
            FIELDS,
            BODY,
        ),
        "job add dev-abc-124 developer --worktree --body-file ticket.md",
        hop,
        writes=True,
        main_thread=True,
        permission="asks",  # --worktree makes a checkout outside the home, and git runs its hooks
    ),
    Command(
        "job list",
        "List the jobs",
        "job.list",
        (Param("all", "--all", "the archived ones too", "switch"),),
        "job list",
        lambda jobs: job_table(jobs) or "No jobs.",
        key="jobs",
        permission="allowed",
    ),
    Command(
        "job set",
        "Change cells of a job's row",
        "job.set",
        (JOB_ID, Param("fields", "KEY=VALUE...", "a column and its new value", "pairs")),
        "job set dev-abc-124 tracker=ABC-124 status=waiting_ci",
        lambda job: job_table([job]),
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "job continue",
        "Take up a paused job, a parked envelope or an unapplied result",
        "job.continue_",
        (JOB_ID,),
        "job continue dev-abc-124",
        hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "job pause",
        "Free the main thread, and keep the job",
        "job.pause",
        (JOB_ID,),
        "job pause dev-abc-123",
        hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
    Command(
        "job abort",
        "Remove a job's frames, claim, place in the queue and unapplied result",
        "job.abort",
        (JOB_ID, Param("reason", "--reason TEXT", "for the log")),
        "job abort dev-abc-124 --reason 'The ticket was closed.'",
        hop,
        writes=True,
        main_thread=True,
        permission="allowed",
    ),
)
