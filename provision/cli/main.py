"""The entry point."""

import os
import sys
from collections.abc import Sequence

from provision.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    from provision.cli.commands import run  # after parsing, so that --help is instant

    try:
        return run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
