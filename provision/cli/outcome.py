"""Exit statuses, and how a command ends on bad input."""

from argparse import Namespace
from collections.abc import Callable

from provision.cli.json_output import print_json, problems_document
from provision.cli.terminal import Terminal, styled
from provision.model.errors import InputError

DONE, FAILED, BAD_INPUT, WORK_REMAINS, UNREACHABLE, INTERRUPTED = 0, 1, 2, 3, 4, 130


def status_of(command: Callable[[Namespace, Terminal], int], arguments: Namespace) -> int:
    terminal = Terminal(arguments.json)
    try:
        return command(arguments, terminal)
    except InputError as error:
        for problem in error.problems:
            terminal.problem(problem)
        for note in getattr(error, "__notes__", ()):
            terminal.err.print(styled(note))
        if arguments.command in ("apply", "update", "rollback"):
            terminal.err.print("Nothing was changed.")
        if arguments.json:
            print_json({"hosts": {}, "errors": problems_document(list(error.problems))})
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
