"""Reads Ansible's INI inventory format."""

import ast
import re
import shlex
import warnings
from typing import Any

from provision.inventory.ansible.misplaced import SECTIONS
from provision.inventory.ansible.tree import Inventory
from provision.inventory.lookalikes import lookalike_hint
from provision.inventory.size_limits import MAX_DEPTH, check_variables_in_all
from provision.model.errors import Place, bad_input, suggest
from provision.model.secrets import remember_all_in
from provision.model.values import PlacedDict, TypedFloat, TypedInt, text_or_template
from provision.model.vault import was_encrypted

_COMMENT_SIGNS = ("#", ";")
# [gpus] or [gpus:vars]. This and a child's line may end in a comment.
_HEADER = re.compile(r"\[(?P<group>[^:\]\s]+)(?::(?P<kind>\w+))?\]\s*(?:[#;].*)?")
_CHILD = re.compile(r"(?P<group>[^:\]\s]+)\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"(?:^|\s)\w+ *=")
# A line with none of these is split at its spaces, which is far faster than shlex.
_QUOTE_ESCAPE_OR_COMMENT = re.compile(r"""["'\\#]""")


def _literal(node: ast.expr, source: str, place: Place, depth: int = 0) -> Any:
    """Return the value of a Python literal, with the types that YAML's values have. Raises ValueError if it is none."""
    if depth > MAX_DEPTH:
        raise ValueError("too deep")
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [_literal(item, source, place, depth + 1) for item in node.elts]
    if isinstance(node, ast.Dict):
        mapping = {}
        for key, item in zip(node.keys, node.values, strict=True):
            if key is not None:  # it is None for `**other`
                mapping[ast.literal_eval(key)] = _literal(item, source, place, depth + 1)
        return mapping

    value = ast.literal_eval(node)
    if isinstance(value, str):
        return text_or_template(value, place)
    if value is None or isinstance(value, bool):
        return value
    spelling = ast.get_source_segment(source, node) or ""
    if isinstance(value, int):
        return TypedInt.of(value, spelling)
    if isinstance(value, float):
        return TypedFloat.of(value, spelling)
    raise ValueError("not a plain value")


def _value(text: str, place: Place) -> Any:
    value = _literal_or_text(text, place)
    if was_encrypted(place):
        remember_all_in(value)
    return value


def _literal_or_text(text: str, place: Place) -> Any:
    """Return a value as Ansible reads it: as a Python literal if it is one, and otherwise as text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _literal(ast.parse(text, mode="eval").body, text, place)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text_or_template(text, place)


def _split_host_line(line: str, place: Place) -> list[str]:
    if not _QUOTE_ESCAPE_OR_COMMENT.search(line):
        return line.split()
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise bad_input(f"cannot split this host line: {error}", place, "close the quote") from None


class _IniReader:
    """Adds a file's lines to an inventory. What a line means depends on the section header above it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._group = "ungrouped"
        self._kind = "hosts"
        # The groups that have a section of hosts or of children. A section of variables alone declares no group.
        self._declared = {"all", "ungrouped", *inventory.groups}
        self._first_mentions: dict[str, Place] = {}

    def read_line(self, line: str, place: Place) -> None:
        if header := _HEADER.fullmatch(line):
            self._start_section(header["group"], header["kind"] or "hosts", place)
        elif line.startswith("[") and (line.endswith("]") or "]" not in line):  # a host may start with a range
            hint = lookalike_hint(line) or "write [name], [name:vars] or [name:children], with no spaces"
            raise bad_input("this is not a section header", place, hint)
        elif self._kind == "hosts":
            self._read_host(line, place)
        elif self._kind == "vars":
            self._read_variable(line, place)
        else:
            self._read_child(line, place)

    def check_groups_are_declared(self) -> None:
        for group, place in self._first_mentions.items():
            if group not in self._declared:
                raise bad_input(f"the group `{group}` has no [{group}] section", place, suggest(group, self._declared))

    def _start_section(self, group: str, kind: str, place: Place) -> None:
        if kind not in SECTIONS:
            raise bad_input(f"unknown section type `{kind}`", place, suggest(kind, ["vars", "children"]))
        self._group = group
        self._kind = kind
        self._inventory.group(group)
        self._first_mentions.setdefault(group, place)
        if kind != "vars":
            self._declared.add(group)

    def _read_host(self, line: str, place: Place) -> None:
        pattern, *assignments = _split_host_line(line, place)
        variables = PlacedDict(place)
        for assignment in assignments:
            key, equals_sign, value = assignment.partition("=")
            if not key or not equals_sign:
                hint = lookalike_hint(assignment) or "quote values that have spaces, and put no space around `=`"
                raise bad_input("after the host name, each word must be key=value", place, hint)
            variables.put(key, _value(value, place), place)
        if "=" in pattern:
            raise bad_input("this line has a variable in place of a host", place, f"put it under [{self._group}:vars]")
        self._inventory.add_hosts(self._group, pattern, variables, place)

    def _read_variable(self, line: str, place: Place) -> None:
        key, equals_sign, value = line.partition("=")
        if not equals_sign:
            hint = lookalike_hint(line) or "write key=value"
            raise bad_input(f"a line under [{self._group}:vars] has no `=`", place, hint)
        self._inventory.set_group_var(self._group, key.strip(), _value(value.strip(), place), place)

    def _read_child(self, line: str, place: Place) -> None:
        child = _CHILD.fullmatch(line)
        if not child:
            message = f"a line under [{self._group}:children] is not a group name"
            raise bad_input(message, place, "put each group on a line of its own")
        self._inventory.add_child(self._group, child["group"], place)
        self._first_mentions.setdefault(child["group"], place)


def _check_length(lines: list[str], name: str) -> None:
    """Refuse a file with too many variables. They are counted first, since reading a value takes far longer."""
    count = 0
    for number, line in enumerate(lines, 1):
        if "=" in line and not line.startswith(_COMMENT_SIGNS):
            count += len(_ASSIGNMENT.findall(line))
            check_variables_in_all(count, Place(name, number))


def read_ini(inventory: Inventory, text: str, name: str) -> None:
    """Add the hosts, groups and variables of an INI file to the inventory. `name` is the file that errors cite."""
    lines = [line.strip() for line in text.split("\n")]
    _check_length(lines, name)
    reader = _IniReader(inventory)
    for number, line in enumerate(lines, 1):
        if line and not line.startswith(_COMMENT_SIGNS):
            reader.read_line(line, Place(name, number))
    reader.check_groups_are_declared()
