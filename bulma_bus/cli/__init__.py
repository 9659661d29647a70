"""The command line: translates arguments and renders results, and decides nothing."""

import sys


def main(argv: list[str] | None = None) -> int:
    from bulma_bus.cli.run import run

    return run(sys.argv[1:] if argv is None else argv)
