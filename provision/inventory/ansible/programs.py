"""Runs the lab's own programs on the controller: inventory scripts, and scripts that print a password."""

import os
import subprocess
from pathlib import Path

from provision.inventory.text import read_bytes, shown
from provision.model.errors import Citation, InputError, Place, Problem, bad_input

_PROGRAM_STARTS = (b"#!", b"\x7fELF")


def looks_like_a_program(path: Path) -> bool:
    """The mode alone does not tell, since every file on a Windows share is executable."""
    if not path.is_file():
        return False  # a pipe can be read only once
    with path.open("rb") as file:
        return file.read(4).startswith(_PROGRAM_STARTS)


def output_of(path: Path, *arguments: str) -> bytes:
    """Return what a program prints. Its standard error stays the user's, since it may ask for a passphrase there."""
    place = Place(shown(path))
    try:
        done = subprocess.run([path.absolute(), *arguments], stdout=subprocess.PIPE)
    except OSError as error:
        hint = "make it executable, and check its first line"
        raise bad_input(f"cannot run this script: {error.strerror}", place, hint) from None
    if done.returncode:
        command = " ".join([str(path.absolute()), *arguments])
        message = f"this script ended with status {done.returncode}"
        raise InputError(Problem(message, (Citation(place),), hint=f"run `{command}` to see why"))
    return done.stdout


def password_from(path: Path, label: str = "") -> bytes:
    """Return the password that a file holds, or that a script prints."""
    if os.access(path, os.X_OK) and looks_like_a_program(path):
        # By Ansible's convention, a script called NAME-client serves several vault ids.
        arguments = ["--vault-id", label or "default"] if path.stem.endswith("-client") else []
        password = output_of(path, *arguments).strip(b"\r\n")
    else:
        password = read_bytes(path).strip()
    if not password:
        raise bad_input("this gives an empty password", Place(shown(path)), "put the password on its first line")
    return password
