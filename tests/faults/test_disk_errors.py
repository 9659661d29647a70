"""Each write, sync and rename of each command fails in turn, and the message has to say what became of the change."""

import errno
import os

from bulma_bus import DiskError
from support.interference import before_each_call


def said(trial, step, number):
    def fail(at, *_):
        if at == step:
            raise OSError(number, os.strerror(number))

    try:
        with before_each_call(fail):
            trial.command()
    except DiskError as error:
        assert os.strerror(number) in str(error)
        assert ("Nothing was changed" in str(error)) != ("The change was made" in str(error))
        return "before" if "Nothing was changed" in str(error) else "after"
    return "after"


def test_a_failed_call_leaves_the_bus_wholly_as_the_message_says(trial):
    outcomes = set()
    for step in range(len(trial.calls)):
        for number in (errno.ENOSPC, errno.EIO, errno.EACCES):
            trial.restore(trial.start)
            outcomes.add(message := said(trial, step, number))
            assert trial.outcome() == message, (step, trial.calls[step])
    assert outcomes == {"before", "after"}
