"""Exit statuses, and how a command ends on bad input."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

from provision.cli.json_output import print_json, problems_document
from provision.cli.terminal import Terminal, styled
from provision.model.errors import InputError, Problem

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
        if arguments.command in ("apply", "update", "rollback", "prune"):
            terminal.err.print("Nothing was changed.")
        if arguments.json:
            print_json({"hosts": {}, "errors": problems_document(list(error.problems))})
        return BAD_INPUT
    except BrokenPipeError:
        raise
    except OSError as error:  # as when the disk is full that standard output goes to
        place = f": {error.filename}" if error.filename else ""
        terminal.problem(Problem(f"on this machine: {error.strerror or error}{place}"))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try it again as it ends
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
