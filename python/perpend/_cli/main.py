"""The `perpend` command."""

import argparse
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="perpend")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit a real data set, then time a fit of a million rows")
    parser.parse_args(argv)
    from perpend._demo.tour import show_stack_loss, time_large_fit

    show_stack_loss()
    time_large_fit()
    return 0
