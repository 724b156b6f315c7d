"""The entry point."""

import gc
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module

from provision.cli.arguments import build_parser
from provision.model.controller_system import let_windows_import_the_agent

_BAD_USAGE = 2
_KILLED_BY_SIGPIPE = 141  # what a shell reports for other programs whose reader has gone
# These print a file for another program, and need no terminal.
_GENERATORS = ("schema", "completion")


def _parse(parser: ArgumentParser, argv: Sequence[str]) -> Namespace:
    """Parse the arguments. Specs and hosts may stand between flags, though argparse takes only their first run."""
    words: list[str] = []
    if argv[0] == "run" and "--" in argv:  # what follows is the user's own command, whatever flags it has
        separator = argv.index("--")
        argv, words = argv[:separator], list(argv[separator + 1 :])
    arguments, left_over = parser.parse_known_args(argv)
    arguments.words = words
    if left_over and arguments.command == "run" and not words:
        parser.error("put `--` before the command, as in `provision run lab.yaml -- df -h`")
    if not left_over:
        return arguments
    has_unknown_flag = any(word.startswith("-") for word in left_over)
    if arguments.command == "resolve" and not has_unknown_flag:
        arguments.specs = [*arguments.specs, *left_over]
    elif arguments.command in ("capture", "init") and not has_unknown_flag and not arguments.local:
        arguments.hosts = [*arguments.hosts, *left_over]
    else:
        parser.error(f"unrecognized arguments: {' '.join(left_over)}")
    return arguments


def _run(arguments: Namespace) -> int:
    let_windows_import_the_agent()
    # Imported late for speed, so that --help is instant and each command loads only what it uses.
    command = import_module(f"provision.cli.commands.{arguments.command}")
    if arguments.command in _GENERATORS:
        return int(command.run(arguments))

    from provision.cli.outcome import run_reporting_errors

    return run_reporting_errors(command.run, arguments)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    if argv is None:
        argv = sys.argv[1:]
    parser = build_parser()
    if not argv:
        parser.print_help(sys.stderr)
        return _BAD_USAGE
    arguments = _parse(parser, argv)
    try:
        return _run(arguments)
    except BrokenPipeError:
        # Otherwise Python would try the pipe again as it ends, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _KILLED_BY_SIGPIPE


def program() -> None:
    """Run as the `provision` program, and exit."""
    gc.set_threshold(200_000, 10, 10)  # start-up makes many objects and little garbage
    # A login has many small steps. By default, each would wait 5 ms for its turn while another thread imports.
    sys.setswitchinterval(0.0005)
    status = main()
    gc.freeze()  # or the interpreter would look through everything once more as it ends
    sys.exit(status)
