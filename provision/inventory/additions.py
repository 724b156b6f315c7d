"""Adds values to a user's YAML file, and leaves every comment and every other line as it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from provision.inventory.yaml_file import parse_yaml
from provision.inventory.yaml_text import entry_lines, inline, item_lines
from provision.model.errors import InputError
from provision.model.values import as_typed

KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class Addition:
    """A new key with its value, or one more item for the list under a key."""

    path: KeyPath
    value: Any
    is_item: bool = False

    def under(self, parents: KeyPath) -> "Addition":
        return Addition((*parents, *self.path), self.value, self.is_item)


def as_list(value: Any) -> list[Any]:
    """Return a list's items. A single value stands for a list of one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list) else [value]


def with_addition(value: Any, addition: Addition) -> Any:
    """Return a copy of the value with the addition made. Raises TypeError if it has no place there."""
    if not addition.path:
        return [*as_list(value), addition.value] if addition.is_item else addition.value
    if value is not None and not isinstance(value, dict):
        raise TypeError("only a mapping can take a key")
    mapping = dict(value or {})
    name, *rest = addition.path
    key = next((key for key in mapping if as_typed(key) == name), name)
    mapping[key] = with_addition(mapping.get(key), Addition(tuple(rest), addition.value, addition.is_item))
    return mapping


def _root_of(text: str) -> yaml.Node | None:
    node: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    return node


def path_to_key(text: str, name: str, line: int) -> KeyPath | None:
    """Return the keys that lead to the one of this name on this line."""
    waiting: list[tuple[KeyPath, yaml.Node | None]] = [((), _root_of(text))]
    seen = set()
    while waiting:
        path, node = waiting.pop()
        if not isinstance(node, yaml.MappingNode) or id(node) in seen:
            continue
        seen.add(id(node))
        for key, value in node.value:
            if key.value == name and key.start_mark.line + 1 == line:
                return (*path, name)
            waiting.append(((*path, key.value), value))
    return None


def _last_written(node: yaml.Node) -> yaml.Node:
    """Return the node that a block's own text ends with. The block itself ends only where the next one begins."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node


def _after_block(text: str, node: yaml.Node, lines: Sequence[str]) -> str:
    end = _last_written(node).end_mark
    position = end.index if end.column == 0 else text.index("\n", end.index) + 1
    return text[:position] + "".join(f"{line}\n" for line in lines) + text[position:]


def _inside_brackets(text: str, node: yaml.CollectionNode, addition: str) -> str:
    if not node.value:
        position = node.end_mark.index - 1
        return text[:position] + addition + text[position:]
    last = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return f"{text[: last.end_mark.index]}, {addition}{text[last.end_mark.index :]}"


def _in_place_of(text: str, node: yaml.Node, value: Any) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    space = " " if start == end else ""  # the key had no value
    return text[:start] + space + inline(value) + text[end:]


def _spliced(text: str, addition: Addition) -> str:
    node = _root_of(text)
    path = list(addition.path)
    while path and isinstance(node, yaml.MappingNode):
        children = {key.value: value for key, value in node.value}
        if path[0] not in children:
            break
        node = children[path.pop(0)]

    remainder = Addition(tuple(path), addition.value, addition.is_item)
    if path and (node is None or isinstance(node, yaml.MappingNode)):
        [(key, value)] = with_addition(None, remainder).items()
        if node is None:
            return text + "".join(f"{line}\n" for line in entry_lines(key, value, ""))
        if node.flow_style:
            return _inside_brackets(text, node, f"{inline(key)}: {inline(value)}")
        return _after_block(text, node, entry_lines(key, value, " " * node.value[0][0].start_mark.column))
    if isinstance(node, yaml.SequenceNode):
        if node.flow_style:
            return _inside_brackets(text, node, inline(addition.value))
        return _after_block(text, node, item_lines(addition.value, " " * node.start_mark.column))
    assert node is not None
    written = parse_yaml(text[node.start_mark.index : node.end_mark.index], "", is_file=False)
    return _in_place_of(text, node, with_addition(written, remainder))


def with_additions(text: str, additions: Sequence[Addition]) -> str | None:
    """Return the text with the additions, or None if making them would change anything else, as through an alias."""
    if text and not text.endswith("\n"):
        text += "\n"
    try:
        expected = parse_yaml(text, "")
        for addition in additions:
            expected = with_addition(expected, addition)
            text = _spliced(text, addition)
        is_as_expected = inline(parse_yaml(text, "")) == inline(expected)
    except (InputError, TypeError, yaml.YAMLError):
        return None
    return text if is_as_expected else None
