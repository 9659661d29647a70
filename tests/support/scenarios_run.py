"""The commits that `run` makes besides those of the hand-off's own commands."""

from support.scenarios import in_qa


def asking_in_qa(w):
    in_qa(w)
    w.bus.state(fields={"waiting_user": "Which browser?"})


def set_aside_and_answered(w):
    asking_in_qa(w)
    w.bus.run_agents(["false"])
    w.bus.answer("dev-1", "Firefox.")


SCENARIOS = {
    "run": (asking_in_qa, lambda w: w.bus.run_agents(["false"])),
    "job continue, set aside": (set_aside_and_answered, lambda w: w.bus.job.continue_("dev-1")),
}
