"""Edits to YAML and INI files that keep their comments and layout."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import yaml

from provision.resources.edited_file import inserted, split_lines

REPLACED = "# replaced by provision: "


def plain_values(value: Any) -> Any:
    """Return the value in Python's own types, which YAML can write."""
    if isinstance(value, dict):
        return {str(key): plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item) for item in value]
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new


def _keeps(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_keeps(value, new.get(key)) for key, value in old.items())
    return old is None or old == new or (isinstance(old, list) and isinstance(new, list) and new[: len(old)] == old)


def _as_comments(lines: list[str]) -> list[str]:
    return [f"{REPLACED}{line.rstrip()}\n" for line in lines]


def _with_key(text: str, key: str, value: Any, lossless: bool, remove: bool = False) -> str:
    """Only this key's lines are rewritten, and the comments among them are kept above it."""
    lines = split_lines(text)
    new = split_lines(yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=1000))
    root = yaml.compose(text, yaml.SafeLoader)
    starts = [(name.value, name.start_mark.line) for name, _ in root.value] if root and root.value else []
    first = next((line for name, line in reversed(starts) if name == key), None)
    if first is None:
        return "".join(inserted(lines, len(lines), new))
    end = next((line for _, line in starts if line > first), len(lines))
    while re.fullmatch(r"\s*(#.*)?\s*", lines[end - 1]):
        end -= 1
    final = re.search(r"\s#!final", lines[first])  # conda's way to shut out other files' values
    new[0] = new[0].rstrip("\n") + " #!final\n" if final else new[0]
    notes = [
        found[1] + "\n" for line in lines[first:end] if (found := re.search(r"(?:^|\s)(#(?!!final).*?)\s*$", line))
    ]
    if remove:
        new = []
    return "".join([*lines[:first], *(notes if lossless else _as_comments(lines[first:end])), *new, *lines[end:]])


def merge_yaml(text: str, values: Mapping[str, Any], replaced: Iterable[str] = ()) -> str:
    current = yaml.safe_load(text) or {}
    if not isinstance(current, dict):
        raise yaml.YAMLError("it is not a mapping")
    wanted = {key: value if key in replaced else _merged(current.get(key), value) for key, value in values.items()}
    differing = {key: value for key, value in wanted.items() if current.get(key) != value}
    edited = text
    try:
        for key, value in differing.items():
            edited = _with_key(edited, key, value, _keeps(current.get(key), value))
        if (yaml.safe_load(edited) or {}) == current | wanted:
            return edited
    except yaml.YAMLError:
        pass
    # Flow style or anchors: the layout cannot be kept, so the old text stays above as a comment.
    return "".join(_as_comments(split_lines(text))) + yaml.safe_dump(
        current | wanted, sort_keys=False, allow_unicode=True
    )


def set_yaml(text: str, values: Mapping[str, Any]) -> str:
    """Set keys that the text has, keeping nothing of their old values. None removes a key."""
    wanted = (yaml.safe_load(text) or {}) | dict(values)
    wanted = {key: value for key, value in wanted.items() if value is not None or key not in values}
    edited = text
    with suppress(yaml.YAMLError):
        for key, value in values.items():
            edited = _with_key(edited, key, value, lossless=True, remove=value is None)
        if (yaml.safe_load(edited) or {}) == wanted:
            return edited
    return "".join(_as_comments(split_lines(text))) + yaml.safe_dump(wanted, sort_keys=False, allow_unicode=True)


def _with_option(lines: list[str], section: str, key: str, value: str) -> list[str]:
    headers = [index for index, line in enumerate(lines) if re.match(r"\ufeff?\[.*\]", line)]
    start = next((index for index in headers if f"[{section}]" in lines[index]), None)
    new = f"{key} = {value}\n"
    if start is None:
        return inserted(lines, len(lines), [f"[{section}]\n", new])
    end = next((index for index in headers if index > start), len(lines))
    options = [(i, m) for i in range(start + 1, end) if (m := re.match(r"(\s*)([\w.-]+)\s*[=:](?!//)(.*)", lines[i]))]
    for index, option in options:
        if option[2].lower().replace("_", "-") == key.lower().replace("_", "-"):
            last = index + 1
            while last < end and re.match(rf"{option[1]}[ \t]+[^\s#;]", lines[last]):
                last += 1
            old = " ".join([option[3], *lines[index + 1 : last]]).strip()
            return (
                lines
                if old == value
                else [*lines[:index], *_as_comments(lines[index:last]), option[1] + new, *lines[last:]]
            )
    return inserted(lines, start + 1, [(options[0][1][1] if options else "") + new])


def merge_ini(text: str, values: Mapping[str, Any]) -> str:
    lines = split_lines(text)
    for section, options in values.items():
        for key, value in options.items():
            lines = _with_option(lines, section, key, str(value))
    return "".join(lines)
