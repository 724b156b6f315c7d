"""The entry point."""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from provision.cli.arguments import build_parser


def _run(arguments: Namespace, parser: ArgumentParser) -> int:
    """Imports late, so that --help is instant and `resolve` does not wait for the SSH library."""
    if arguments.command in ("schema", "completion"):
        from provision.cli import tooling

        if arguments.command == "schema":
            tooling.print_schema(arguments)
        else:
            tooling.print_completion(arguments, parser)
        return 0
    from provision.cli.outcome import status_of

    if arguments.command == "resolve":
        from provision.cli.resolve_command import run
    else:
        from provision.cli.commands import run
    return status_of(run, arguments)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    if not (sys.argv[1:] if argv is None else argv):
        parser.print_help(sys.stderr)
        return 2
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "resolve" and not any(word.startswith("-") for word in rest):
        arguments.specs += rest  # argparse takes only the first run of them
    elif arguments.command == "capture" and not arguments.local and not any(word.startswith("-") for word in rest):
        arguments.hosts = [*arguments.hosts, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        return _run(arguments, parser)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def program() -> None:
    gc.set_threshold(200_000, 10, 10)  # start-up makes many objects and little garbage
    status = main()
    gc.freeze()  # or the interpreter would look through everything once more as it ends
    sys.exit(status)
