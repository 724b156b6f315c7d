"""`--limit`: Ansible's host patterns."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from provision.inventory.ranges import expand
from provision.inventory.text import read_text
from provision.inventory.tree import Inventory
from provision.model.errors import Place, bad_input, suggest

_PLACE = Place("--limit")


def _matching(inventory: Inventory, term: str) -> set[str]:
    names = [*inventory.groups, *inventory.hosts]
    if term.startswith("@"):
        lines = read_text(Path(term[1:]), _PLACE).split()
        return set().union(*(_matching(inventory, line.lstrip("@")) for line in lines))
    if term.startswith("~"):
        try:
            found = list(filter(re.compile(term[1:]).match, names))
        except re.error as error:
            raise bad_input(f"`{term}` is not a regular expression: {error}", _PLACE, "escape it") from None
    elif (sliced := re.fullmatch(r"(.+)\[(-?\d+)(:(\d*))?\]", term)) and sliced[1] in inventory.groups:
        first = int(sliced[2])
        last = int(sliced[4] or -1) if sliced[3] else first
        found = inventory.members(sliced[1])[first : last + 1 or None]
    elif re.search(r"\[\w*:\w+(:\d+)?\]", term):
        found = [name for name in expand(term, _PLACE)[0] if name in inventory.hosts]
    else:
        found = [name for name in names if name == term or fnmatchcase(name, term)]
    if not found:
        # Even for an exclusion: a misspelt one would change the host that it was meant to spare.
        raise bad_input(f"no host or group matches `{term}`", _PLACE, suggest(term, names))
    groups = [name for name in found if name in inventory.groups]
    return {name for name in found if name in inventory.hosts}.union(*map(inventory.members, groups))


def select_hosts(inventory: Inventory, pattern: str | None) -> list[str]:
    if pattern is None:
        return list(inventory.hosts)
    separator = "," if "," in pattern or pattern in inventory.hosts else r":(?![^\[]*\])"
    terms = [term.strip() for term in re.split(separator, pattern) if term.strip()]
    if not terms:
        raise bad_input("the pattern is empty", _PLACE, "name a host or group, or leave --limit out")
    plain = [term for term in terms if term[0] not in "!&"] or ["all"]
    chosen = set().union(*(_matching(inventory, term) for term in plain))
    for term in terms:
        if term[0] == "&":
            chosen &= _matching(inventory, term[1:])
        elif term[0] == "!":
            chosen -= _matching(inventory, term[1:])
    if not chosen:
        raise bad_input(f"`{pattern}` leaves no hosts", _PLACE, "`provision inventory` lists them")
    return [name for name in inventory.hosts if name in chosen]
