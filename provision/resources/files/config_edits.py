"""Edits to YAML and INI files that keep their comments and layout."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from provision.resources.files.edited_file import split_lines, with_lines_inserted

# A setting that is overwritten stays in the file, as a comment that starts with this.
REPLACED = "# replaced by provision: "

_BLANK_OR_COMMENT = re.compile(r"\s*(#.*)?\s*")
# With this after a key, conda shuts out the values that its other files give for that key.
_FINAL_MARK = re.compile(r"\s#!final")
_COMMENT = re.compile(r"(?:^|\s)(#(?!!final).*?)\s*$")  # on a line of its own, or after a value
_NO_WRAPPING = 1000  # as a line width

_INI_HEADER = re.compile(r"\ufeff?\[.*\]")  # `[global]`, perhaps after a byte order mark
# `key = value` or `key: value`, but not a line such as `https://...` that continues a value.
_INI_OPTION = re.compile(r"(?P<indent>\s*)(?P<key>[\w.-]+)\s*[=:](?!//)(?P<value>.*)")


def plain_values(value: Any) -> Any:
    """Return the value in Python's own types, which YAML can write. The inventory's values are subclasses of them."""
    if isinstance(value, dict):
        return {str(key): plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item) for item in value]
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return value


def _as_replaced_comments(lines: list[str]) -> list[str]:
    return [f"{REPLACED}{line.rstrip()}\n" for line in lines]


def _merged(old: Any, new: Any) -> Any:
    """Merge two mappings key by key, or append to a list the items that it lacks. Any other value is replaced."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new


def _only_adds(old: Any, new: Any) -> bool:
    """Return whether the new value has everything that the old one had."""
    if old is None:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_only_adds(value, new.get(key)) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return new[: len(old)] == old
    return bool(old == new)


def _lines_of_key(text: str, lines: list[str], key: str) -> slice | None:
    """Return which lines a top-level key and its value take, or None if the text lacks the key."""
    root = yaml.compose(text, yaml.SafeLoader)
    if not root or not root.value:
        return None
    key_nodes = [key_node for key_node, _ in root.value]
    occurrences = [node.start_mark.line for node in key_nodes if node.value == key]
    if not occurrences:
        return None

    start = occurrences[-1]  # of a key that is repeated, the last one counts
    later_keys = [node.start_mark.line for node in key_nodes if node.start_mark.line > start]
    end = later_keys[0] if later_keys else len(lines)
    # The comments just above the next key belong to that one.
    while _BLANK_OR_COMMENT.fullmatch(lines[end - 1]):
        end -= 1
    return slice(start, end)


def _comments_in(lines: list[str]) -> list[str]:
    """Return the comments of these lines, each as a line of its own."""
    comments = []
    for line in lines:
        if comment := _COMMENT.search(line):
            comments.append(comment[1] + "\n")
    return comments


def _with_key(text: str, key: str, value: Any, *, keep_old_value: bool, remove: bool = False) -> str:
    """Return the YAML text with one top-level key set or removed. No other key's lines are touched.

    The comments among the key's old lines are kept above it. With `keep_old_value`, so are those lines themselves.
    """
    lines = split_lines(text)
    new_lines = split_lines(yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=_NO_WRAPPING))
    place = _lines_of_key(text, lines, key)
    if place is None:
        return "".join(with_lines_inserted(lines, len(lines), new_lines))

    if remove:
        new_lines = []
    elif _FINAL_MARK.search(lines[place.start]):
        new_lines[0] = new_lines[0].rstrip("\n") + " #!final\n"
    old_lines = lines[place]
    comments = _as_replaced_comments(old_lines) if keep_old_value else _comments_in(old_lines)
    return "".join([*lines[: place.start], *comments, *new_lines, *lines[place.stop :]])


def _written_afresh(text: str, settings: dict[str, Any]) -> str:
    """Return the settings as YAML, below the old text as a comment.

    This is for a file whose layout cannot be kept, because it uses flow style or anchors.
    """
    old_text = "".join(_as_replaced_comments(split_lines(text)))
    return old_text + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def load_settings(text: str) -> Any:
    """Return what a YAML text holds. An empty one counts as an empty mapping."""
    return yaml.safe_load(text) or {}


def merge_yaml(text: str, values: Mapping[str, Any], replaced: Iterable[str] = ()) -> str:
    """Return the YAML text with these values merged into it. The keys in `replaced` are set whole instead."""
    current = load_settings(text)
    if not isinstance(current, dict):
        raise yaml.YAMLError("it is not a mapping")
    wanted = {}
    for key, value in values.items():
        wanted[key] = value if key in replaced else _merged(current.get(key), value)

    edited = text
    with suppress(yaml.YAMLError):
        for key, value in wanted.items():
            old_value = current.get(key)
            if old_value != value:
                edited = _with_key(edited, key, value, keep_old_value=not _only_adds(old_value, value))
        if load_settings(edited) == current | wanted:
            return edited
    return _written_afresh(text, current | wanted)


def set_yaml(text: str, values: Mapping[str, Any]) -> str:
    """Return the YAML text with keys that it has set anew, keeping nothing of their old values. None removes a key."""
    wanted = load_settings(text) | dict(values)
    for key, value in values.items():
        if value is None:
            del wanted[key]

    edited = text
    with suppress(yaml.YAMLError):
        for key, value in values.items():
            edited = _with_key(edited, key, value, keep_old_value=False, remove=value is None)
        if load_settings(edited) == wanted:
            return edited
    return _written_afresh(text, wanted)


class _IniOption(NamedTuple):
    key: str
    value: str  # with the lines that continue it
    indent: str
    lines: slice


def _lines_of_section(lines: list[str], section: str) -> range | None:
    """Return the indexes of the lines below a section's header, or None if there is no such section."""
    headers = [index for index, line in enumerate(lines) if _INI_HEADER.match(line)]
    own_headers = [index for index in headers if f"[{section}]" in lines[index]]
    if not own_headers:
        return None
    header = own_headers[0]
    later_headers = [index for index in headers if index > header]
    return range(header + 1, later_headers[0] if later_headers else len(lines))


def _options_in(lines: list[str], section: range) -> list[_IniOption]:
    options = []
    for start in section:
        match = _INI_OPTION.match(lines[start])
        if not match:
            continue
        # A value goes on over the following lines that are indented further than its key.
        continuation = re.compile(rf"{match['indent']}[ \t]+[^\s#;]")
        end = start + 1
        while end < section.stop and continuation.match(lines[end]):
            end += 1
        value = " ".join([match["value"], *lines[start + 1 : end]]).strip()
        options.append(_IniOption(match["key"], value, match["indent"], slice(start, end)))
    return options


def _normalised(key: str) -> str:
    """pip reads `Index_URL` and `index-url` as one key."""
    return key.lower().replace("_", "-")


def _with_option(lines: list[str], section_name: str, key: str, value: str) -> list[str]:
    """Return the lines of an INI file with one option set. An old value stays above it as a comment."""
    new_line = f"{key} = {value}\n"
    section = _lines_of_section(lines, section_name)
    if section is None:
        return with_lines_inserted(lines, len(lines), [f"[{section_name}]\n", new_line])

    options = _options_in(lines, section)
    for option in options:
        if _normalised(option.key) != _normalised(key):
            continue
        if option.value == value:
            return lines
        comments = _as_replaced_comments(lines[option.lines])
        return [*lines[: option.lines.start], *comments, option.indent + new_line, *lines[option.lines.stop :]]

    # With less indentation than the next option, the new one would take that option for part of its value.
    indent = options[0].indent if options else ""
    return with_lines_inserted(lines, section.start, [indent + new_line])


def merge_ini(text: str, values: Mapping[str, Any]) -> str:
    """Return the INI text with these options set. `values` has a mapping of options for each section."""
    lines = split_lines(text)
    for section, options in values.items():
        for key, value in options.items():
            lines = _with_option(lines, section, key, str(value))
    return "".join(lines)
