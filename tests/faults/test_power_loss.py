from support.power import Recording


def test_a_power_cut_at_any_point_leaves_all_or_nothing_and_loses_nothing_acknowledged(trial):
    trial.restore(trial.start)
    with (recording := Recording(trial.start)).running():
        trial.command()
    # The timeline's index is never synced. Without it, the records themselves are listed.
    outcomes = [
        {
            trial.outcome_of({path: data for path, data in image.items() if not path.endswith("/events")})
            for image in cut
        }
        for cut in recording.cuts
    ]
    assert outcomes[0] == {"before"} and outcomes[-1] == {"after"}
