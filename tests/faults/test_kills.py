"""The crash table of DISK.md, row by row, for every command."""

from support.interference import calls_of, kill_at


def test_a_command_killed_before_any_call_has_made_all_of_its_change_or_none(trial):
    outcomes = []
    for step in range(len(trial.calls)):
        trial.restore(trial.start)
        kill_at(step, trial.command)
        outcomes.append(trial.outcome())
    committed = outcomes.index("after")
    assert trial.calls[committed - 1] in ("replace", "unlink")
    assert set(outcomes[:committed]) == {"before"} and set(outcomes[committed:]) == {"after"}


def test_recovery_killed_before_any_call_still_ends_with_the_whole_change(trial):
    trial.restore(trial.start)
    kill_at(next(at for at, call in enumerate(trial.calls) if call in ("replace", "unlink")) + 1, trial.command)
    crashed = trial.snapshot()
    for step in range(len(calls_of(trial.bus.init))):
        trial.restore(crashed)
        kill_at(step, trial.bus.init)
        assert trial.outcome() == "after"
    trial.restore(crashed)
    assert trial.outcome() == "after"
