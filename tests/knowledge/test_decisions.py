from support import cli


def titles(decisions):
    return [decision.title for decision in decisions]


def test_a_decision_is_a_numbered_file_with_three_sections(ada, bob):
    text = ada.decision.new("Use Postgres", body="Not Redis.", context="One store.").path.read_text()
    assert 'status: "open"' in text and text.endswith(
        "## Context\n\nOne store.\n\n## Decision\n\nNot Redis.\n\n## Implications\n"
    )
    assert (
        ada.decision.new("Own", body="## Decision\nThis.").body
        == "## Context\n\n## Decision\nThis.\n\n## Implications\n"
    )
    resolved = bob.decision.resolve(1)
    assert resolved.resolved_by == "bob" and resolved.resolved_at and ada.decision.resolve(1).already_done
    assert titles(ada.decision.list(status="open").decisions) == ["Own"]
    assert "and 1 more" in cli("decision list --limit 1").out and "> Not Redis." in cli("decision show 1").out
