#!/usr/bin/python3 -E
"""Stand-in grub-editenv."""

import argparse
import sys

sys.path.insert(0, "/usr/lib/sandbox")
import grub

COMMANDS = ("create", "list", "set", "unset")


def parse_arguments():
    words = sys.argv[1:]
    if words and words[0] in COMMANDS:
        words.insert(0, "-")
    parser = argparse.ArgumentParser(prog="grub-editenv")
    parser.add_argument("path")
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("items", nargs="*")
    return parser.parse_args(words)


def main():
    arguments = parse_arguments()
    path = grub.ENVIRONMENT if arguments.path == "-" else arguments.path
    variables = grub.read_environment(path)
    if arguments.command == "list":
        for name in sorted(variables):
            print("{}={}".format(name, variables[name]))
        return

    if arguments.command == "create":
        variables = {}
    for item in arguments.items:
        name, _, value = item.partition("=")
        if arguments.command == "set":
            variables[name] = value
        else:
            variables.pop(name, None)
    try:
        grub.write_environment(path, variables)
    except OSError as error:
        sys.exit("grub-editenv: error: cannot open `{}': {}.".format(path, error.strerror))


main()
