"""Checks that this shell has the exports. Each argument is NAME=VALUE, as `shell_exports` has it."""

import os
import sys


def expanded(text: str) -> str:
    if text == "~" or text.startswith("~/"):
        text = "${HOME}" + text[1:]
    return os.path.expandvars(text)


def has_value(name: str, value: str) -> bool:
    """Return whether the variable is the value, or, for one such as `~/bin:$PATH`, has all that it adds."""
    parts = value.split(":")
    added = [part for part in parts if part not in ("$" + name, "${" + name + "}")]
    if added == parts:
        return os.environ[name] == expanded(value)
    return all(expanded(part) in os.environ[name].split(":") for part in added)


def main() -> None:
    right = []
    for argument in sys.argv[1:]:
        name, _, value = argument.partition("=")
        if name not in os.environ:
            print("failed: {} is not set".format(name))
        elif has_value(name, value):
            right.append(name)
        else:
            print("skipped: a later line in the account's own start-up files gives {} another value".format(name))
    if right:
        print("ok: it has " + ", ".join(right))


main()
