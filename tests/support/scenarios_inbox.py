"""`answer`, for what a lap cap does not cover."""


def with_a_blocked_job(w):
    w.bus.start("developer", job="dev-1")
    w.bus.finish("developer", "blocked")
    w.item = w.bus.inbox().items[0].id


def holding_a_task(w):
    w.ada = w.agent("ada")
    w.ada.task.add("Schema")
    w.ada.task.claim("1")


def with_a_blocked_task(w):
    holding_a_task(w)
    w.ada.task.block("1", "Which database?")
    w.item = w.bus.inbox().items[0].id


def with_mail_for_the_user(w):
    holding_a_task(w)
    w.ada.send("user", "Which database?", kind="question")
    w.item = w.bus.inbox().items[0].id


def answer(w):
    return w.bus.answer(w.item, "Postgres")


SCENARIOS = {
    "answer, to a blocked job": (with_a_blocked_job, answer),
    "answer, to a blocked task": (with_a_blocked_task, answer),
    "answer, to mail": (with_mail_for_the_user, answer),
}
