"""Knowing that a process is one of `run`'s launches, at which no person is present."""

import os

VARIABLE = "BULMA_LAUNCH"


def is_launched() -> bool:
    return bool(os.environ.get(VARIABLE))
