"""The commands that change a task together with its job."""

from support.scenarios import with_a_claim, with_tasks


def with_a_tasks_job(w):
    with_tasks(w)
    w.bob.start("developer", task="1")


SCENARIOS = {
    "start --task": (with_tasks, lambda w: w.bob.start("developer", task="1")),
    "finish, completing a task": (with_a_tasks_job, lambda w: w.bob.finish("developer", body="Done.")),
    "task cancel, aborting its job": (with_a_tasks_job, lambda w: w.ada.task.cancel("1")),
    "task edit": (with_a_claim, lambda w: w.ada.task.edit("1", title="Other")),
}
