"""The entry point."""

import os
import sys
from collections.abc import Sequence

from provision.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "resolve" and not any(word.startswith("-") for word in rest):
        arguments.specs += rest  # argparse takes only the first run of them
    elif arguments.command == "capture" and not arguments.local and not any(word.startswith("-") for word in rest):
        arguments.hosts = [*arguments.hosts, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    # Imported late, so that --help is instant and `resolve` does not wait for the SSH library.
    from provision.cli.outcome import status_of

    if arguments.command == "resolve":
        from provision.cli.resolve_command import run
    else:
        from provision.cli.commands import run

    try:
        return status_of(run, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
