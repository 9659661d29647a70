"""What `run` leaves for the user in place of a question or a block's reason, and how that is told from an agent's."""

_OPENING = "Stopped by run: "
_FAILED, _NO_PASS = f"{_OPENING}two launches failed.", f"{_OPENING}the work has not passed."
RETRY = "Try again."  # an answer that does for any failure


def hindrance(cause: str) -> str:
    return _OPENING + cause


def failure(cause: str) -> str:
    return f"{_FAILED} {cause}"


def no_pass(cause: str) -> str:
    return f"{_NO_PASS} {cause}"


def is_notice(text: str) -> bool:
    return text.startswith(_OPENING)


def is_failure(text: str) -> bool:
    return text.startswith(_FAILED)


def is_no_pass(text: str) -> bool:
    return text.startswith(_NO_PASS)
