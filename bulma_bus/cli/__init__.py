"""The command line: translates arguments and renders results, and decides nothing."""

import sys


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # A hook runs on every tool call, and must not exit 2 on a flag that it does not know.
    if words[:1] == ["hook"] and "--help" not in words:
        from bulma_bus import hooks

        return hooks.main(wait="--wait" in words)
    from bulma_bus.cli.run import run

    return run(words)
