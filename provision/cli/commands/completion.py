"""`provision completion`: prints a shell's completion script."""

import sys
from argparse import ArgumentParser, Namespace

import shtab

from provision.cli.arguments import build_parser

_FILE_METAVARS = ("INVENTORY", "FILE", "SSH_CONFIG")


def run(arguments: Namespace) -> int:
    parser = build_parser()
    for command in _command_parsers(parser):
        for action in command._actions:
            if action.metavar in _FILE_METAVARS:
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    sys.stdout.write(shtab.complete(parser, arguments.shell))
    return 0


def _command_parsers(parser: ArgumentParser) -> list[ArgumentParser]:
    """Return each command's own parser. argparse has no public way to list them."""
    commands: list[ArgumentParser] = []
    for action in parser._actions:
        if isinstance(action.choices, dict):
            commands += action.choices.values()
    return commands
