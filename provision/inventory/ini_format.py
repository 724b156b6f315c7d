"""Ansible's INI inventory format."""

import ast
import re
import shlex
import warnings
from typing import Any

from provision.inventory.size_limits import check_variables_in_all
from provision.inventory.tree import Inventory
from provision.inventory.yaml_file import MAX_DEPTH, lookalike_hint
from provision.model.errors import Place, bad_input, suggest
from provision.model.values import PlacedDict, TypedFloat, TypedInt, text_or_template

_SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_CHILD = re.compile(r"([^:\]\s]+)\s*(?:[#;].*)?")


def _literal(node: ast.expr, source: str, place: Place, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("too deep")
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [_literal(item, source, place, depth + 1) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {ast.literal_eval(k): _literal(v, source, place, depth + 1) for k, v in pairs if k}
    value, text = ast.literal_eval(node), ast.get_source_segment(source, node) or ""
    if isinstance(value, str):
        return text_or_template(value, place)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return TypedInt.of(value, text)
    if isinstance(value, float):
        return TypedFloat.of(value, text)
    raise ValueError("not a plain value")


def _value(text: str, place: Place) -> Any:
    """As in Ansible, a Python literal where it is one, and otherwise text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _literal(ast.parse(text, mode="eval").body, text, place)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text_or_template(text, place)


def _add_host_line(inventory: Inventory, group: str, line: str, place: Place) -> None:
    try:
        words = shlex.split(line, comments=True) if re.search(r"""["'\\#]""", line) else line.split(None)
    except ValueError as error:
        raise bad_input(f"cannot split this host line: {error}", place, "close the quote") from None
    variables = PlacedDict(place)
    for word in words[1:]:
        key, equals, value = word.partition("=")
        if not (equals and key):
            hint = lookalike_hint(word) or "quote values that have spaces, and put none around `=`"
            raise bad_input("after the host name, each word must be key=value", place, hint)
        variables.put(key, _value(value, place), place)
    if "=" in words[0]:
        raise bad_input("a variable stands where a host name should", place, f"put it under [{group}:vars]")
    inventory.add_hosts(group, words[0], variables, place)


def _check_length(text: str, name: str) -> None:
    """Count first, since reading a value takes far longer."""
    count = 0
    for number, line in enumerate(text.split("\n"), 1):
        if "=" in line and line.lstrip()[0] not in "#;":
            count += len(re.findall(r"(?:^|\s)\w+ *=", line))
            check_variables_in_all(count, Place(name, number))


def read_ini(inventory: Inventory, text: str, name: str) -> None:
    _check_length(text, name)
    group, kind = "ungrouped", "hosts"
    declared = {"all", "ungrouped"}
    mentioned: dict[str, Place] = {}
    for number, raw in enumerate(text.split("\n"), 1):
        line, place = raw.strip(), Place(name, number)
        if not line or line[0] in "#;":
            continue
        if section := _SECTION.fullmatch(line):
            group, kind = section[1], section[2] or "hosts"
            if kind not in ("hosts", "vars", "children"):
                raise bad_input(f"unknown section type `{kind}`", place, suggest(kind, ["vars", "children"]))
            inventory.group(group)
            mentioned.setdefault(group, place)
            declared |= set() if kind == "vars" else {group}
        elif line[0] == "[" and (line[-1] == "]" or "]" not in line):
            hint = lookalike_hint(line) or "write [name], [name:vars] or [name:children], with no spaces"
            raise bad_input("this is not a section header", place, hint)
        elif kind == "hosts":
            _add_host_line(inventory, group, line, place)
        elif kind == "vars":
            key, equals, value = line.partition("=")
            if not equals:
                raise bad_input(
                    f"a line under [{group}:vars] has no `=`", place, lookalike_hint(line) or "write key=value"
                )
            inventory.set_group_var(group, key.strip(), _value(value.strip(), place), place)
        elif child := _CHILD.fullmatch(line):
            inventory.add_child(group, child[1], place)
            mentioned.setdefault(child[1], place)
        else:
            raise bad_input(f"a line under [{group}:children] is not a group name", place, "give one a line")
    for group, place in mentioned.items():
        if group not in declared:
            raise bad_input(f"the group `{group}` has no [{group}] section", place, suggest(group, declared))
