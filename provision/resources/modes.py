"""File modes, octal or symbolic, read the way chmod reads them."""

import re

UMASK = 0o022

_OCTAL_MODE = re.compile(r"(0o?)?[0-7]{1,4}")  # 644, 0644 or 0o644
# One clause of a symbolic mode, such as `go-w+r`. The groups are the classes (`go`) and the operations (`-w+r`).
_CLAUSE = re.compile(r"([ugoa]*)((?:[-+=](?:[ugo]|[rwxXst]*))+)")
_OPERATION = re.compile(r"([-+=])([^-+=]*)")  # `-w`, as its operator and its letters

# How far from the right each class (user, group, others) has its three bits.
_SHIFT = {"u": 6, "g": 3, "o": 0}
_READ = 0o4
_WRITE = 0o2
_EXECUTE = 0o1
_EXECUTE_BY_ANYONE = 0o111
_SETUID = 0o4000
_SETGID = 0o2000
_STICKY = 0o1000


def is_mode(text: str) -> bool:
    """Return whether the text is a mode, such as `0644` or `u=rw,go=r`."""
    if _OCTAL_MODE.fullmatch(text):
        return True
    return all(_CLAUSE.fullmatch(clause) for clause in text.split(","))


def _bits_for(who: str, letters: str, mode: int, is_directory: bool) -> int:
    """Return the bits that letters such as `rX` stand for in one class, on a file that has this mode."""
    if letters in _SHIFT:  # `g=u` copies the permissions of another class
        permissions = (mode >> _SHIFT[letters]) & 0o7
        return permissions << _SHIFT[who]

    permissions = 0
    if "r" in letters:
        permissions |= _READ
    if "w" in letters:
        permissions |= _WRITE
    if "x" in letters:
        permissions |= _EXECUTE
    if "X" in letters and (is_directory or mode & _EXECUTE_BY_ANYONE):
        permissions |= _EXECUTE

    bits = permissions << _SHIFT[who]
    if who == "u" and "s" in letters:
        bits |= _SETUID
    if who == "g" and "s" in letters:
        bits |= _SETGID
    if who == "o" and "t" in letters:
        bits |= _STICKY
    return bits


def _apply_operation(classes: str, operator: str, letters: str, before: int, is_directory: bool) -> int:
    """Return the mode after one operation, such as `go-w`."""
    is_for_all = not classes or "a" in classes
    affected = "ugo" if is_for_all else classes
    mode = before
    for who in affected:
        bits = _bits_for(who, letters, before, is_directory)
        if not classes:  # a bare `+w` leaves the bits of the umask alone
            bits &= ~UMASK
        if operator == "=":
            mode &= ~_bits_for(who, "rwxst", 0, is_directory=False)
        if operator == "-":
            mode &= ~bits
        else:
            mode |= bits
    return mode


def apply_mode(text: str, current: int, is_directory: bool) -> int:
    """Return the mode that `chmod TEXT` gives to a file or folder that has the mode `current`."""
    if text[0].isdigit():
        return int(text, 8)
    mode = current
    for classes, operations in _CLAUSE.findall(text):
        for operator, letters in _OPERATION.findall(operations):
            mode = _apply_operation(classes, operator, letters, mode, is_directory)
    return mode


def with_umask(command: list[str], umask: str | None) -> list[str]:
    """Return the command as one that runs under this umask, if there is one."""
    if umask is None:
        return command
    return ["sh", "-c", 'umask "$0" && exec "$@"', umask, *command]
