"""Selects hosts by Ansible's patterns, for `--limit` and for a play's `hosts`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from provision.inventory.ansible.ranges import expand
from provision.inventory.ansible.tree import LOCALHOST_NAMES, Inventory
from provision.inventory.text import read_text
from provision.model.errors import Place, bad_input, suggest

_PLACE = Place("--limit")
# gpus[0], gpus[-1], gpus[1:3] or gpus[1:].
_GROUP_SLICE = re.compile(r"(?P<group>.+)\[(?P<first>-?\d+)(?P<colon>:(?P<last>\d*))?\]")
# The [01:20] of node[01:20].
_HOST_RANGE = re.compile(r"\[\w*:\w+(:\d+)?\]")
_COLON_OUTSIDE_BRACKETS = re.compile(r":(?![^\[]*\])")


def _sliced(hosts: list[str], group_slice: re.Match[str]) -> list[str]:
    """Return the hosts in a slice. Unlike Python's, it includes its last index."""
    first = int(group_slice["first"])
    last = first
    if group_slice["colon"]:
        last = int(group_slice["last"] or -1)
    if last == -1:
        return hosts[first:]
    return hosts[first : last + 1]


def _names_matching(inventory: Inventory, term: str, place: Place) -> list[str]:
    """Return the groups and hosts that a name, a wildcard, a slice, a range or a `~regex` matches."""
    names = [*inventory.groups, *inventory.listed_hosts]
    if term.startswith("~"):
        try:
            regex = re.compile(term.removeprefix("~"))
        except re.error as error:
            raise bad_input(f"`{term}` is not a regular expression: {error}", place, "escape it") from None
        return [name for name in names if regex.match(name)]
    group_slice = _GROUP_SLICE.fullmatch(term)
    if group_slice and group_slice["group"] in inventory.groups:
        return _sliced(inventory.members(group_slice["group"]), group_slice)
    if _HOST_RANGE.search(term):
        return [name for name in expand(term, place).names if name in inventory.hosts]
    return [name for name in names if name == term or fnmatchcase(name, term)]


def _hosts_matching(inventory: Inventory, term: str) -> set[str]:
    """Return the hosts that one term of a pattern stands for. `@FILE` stands for the terms in that file."""
    hosts: set[str] = set()
    if term.startswith("@"):
        for line in read_text(Path(term.removeprefix("@")), _PLACE).split():
            hosts |= _hosts_matching(inventory, line.lstrip("@"))
        return hosts

    names = _names_matching(inventory, term, _PLACE)
    if not names and inventory.playbook and term in LOCALHOST_NAMES:
        names = [inventory.add_implicit_localhost()]
    if not names:
        # Even for an exclusion: a misspelt one would change the host that it was meant to spare.
        hint = suggest(term, [*inventory.groups, *inventory.hosts])
        raise bad_input(f"no host or group matches `{term}`", _PLACE, hint)
    for name in names:
        if name in inventory.hosts:
            hosts.add(name)
        if name in inventory.groups:
            hosts.update(inventory.members(name))
    return hosts


def _terms_of(inventory: Inventory, pattern: str) -> list[str]:
    """Split a pattern at its commas or, if it has none, at its colons."""
    if pattern in inventory.hosts or pattern in LOCALHOST_NAMES:  # an IPv6 address has colons of its own
        return [pattern]
    terms = pattern.split(",") if "," in pattern else _COLON_OUTSIDE_BRACKETS.split(pattern)
    return [term.strip() for term in terms if term.strip()]


def _hosts_of_play_term(inventory: Inventory, term: str, place: Place) -> list[str]:
    """Return the hosts that one term stands for: those of the groups that it matches, and then the others."""
    if term in inventory.hosts:
        return [term]
    if term in LOCALHOST_NAMES and term not in inventory.groups:
        return [inventory.add_implicit_localhost()]
    group_slice = _GROUP_SLICE.fullmatch(term)
    if group_slice and not term.startswith("~"):
        return _sliced(_hosts_of_play_term(inventory, group_slice["group"], place), group_slice)
    hosts = []
    for name in _names_matching(inventory, term, place):
        hosts += inventory.members(name) if name in inventory.groups else [name]
    return list(dict.fromkeys(hosts))


def hosts_matching(inventory: Inventory, pattern: str | Sequence[str], place: Place) -> list[str]:
    """Return the hosts of a play's `hosts`, in Ansible's order. A name that the inventory lacks matches nothing."""
    terms = []
    for part in [pattern] if isinstance(pattern, str) else pattern:
        for term in _terms_of(inventory, str(part)):
            terms += [term] if term.startswith("~") else term.split()

    plain_terms = [term for term in terms if not term.startswith(("!", "&"))]
    if terms and not plain_terms:
        plain_terms = ["all"]
    hosts = []
    for term in plain_terms:
        hosts += _hosts_of_play_term(inventory, term, place)
    for term in terms:
        if term.startswith(("!", "&")):
            others = set(_hosts_of_play_term(inventory, term[1:], place))
            must_be_among_them = term.startswith("&")
            hosts = [host for host in hosts if (host in others) == must_be_among_them]
    return list(dict.fromkeys(hosts))


def select_hosts(inventory: Inventory, pattern: str | None) -> list[str]:
    """Return the hosts that the pattern selects, in the inventory's order. With no pattern, that is all of them."""
    if pattern is None:
        return inventory.listed_hosts
    terms = _terms_of(inventory, pattern)
    if not terms:
        raise bad_input("the pattern is empty", _PLACE, "name a host or group, or leave --limit out")

    chosen: set[str] = set()
    plain_terms = [term for term in terms if not term.startswith(("!", "&"))]
    for term in plain_terms or ["all"]:
        chosen |= _hosts_matching(inventory, term)
    for term in terms:
        if term.startswith("&"):
            chosen &= _hosts_matching(inventory, term.removeprefix("&"))
        elif term.startswith("!"):
            chosen -= _hosts_matching(inventory, term.removeprefix("!"))
    if not chosen:
        raise bad_input(f"`{pattern}` leaves no hosts", _PLACE, "`provision inventory` lists them")
    return [name for name in inventory.hosts if name in chosen]
