"""Ansible's filters and tests that take a regular expression. Their arguments have Ansible's names and order."""

import re
from typing import Any

from provision.inventory.templating.budget import check_size, measure, paced
from provision.model.patterns import Pattern, expand

# \g<name> or \1
_GROUP_REFERENCE = re.compile(r"\\g<(?P<name>\S+)>|\\(?P<number>\d+)")


def _group_key(reference: str) -> str | int:
    found = _GROUP_REFERENCE.match(reference)
    if not found:
        raise ValueError(f"`{reference}` is not a group; write \\1 or \\g<name>")
    return found["name"] or int(found["number"])


def regex_search(value: Any, regex: str, *groups: str, ignorecase: bool = False, multiline: bool = False) -> Any:
    """Return the first match, or a list of those of its groups that are asked for. Returns None if there is none."""
    keys = [_group_key(reference) for reference in groups]
    found = Pattern(regex, ignorecase, multiline).search(str(value))
    if found is None:
        return None
    if keys:
        return [found[key] for key in keys]
    return found[0]


def regex_findall(value: Any, regex: str, multiline: bool = False, ignorecase: bool = False) -> list[Any]:
    """Return what `re.findall` does: each whole match, or its only group, or a list of its groups."""
    results: list[Any] = []
    size = 0
    for found in Pattern(regex, ignorecase, multiline).matches(str(value)):
        groups = found.groups("") or (found[0],)
        results.append(groups[0] if len(groups) == 1 else list(groups))
        size += measure(groups)
        check_size(size)
    return results


def regex_replace(
    value: Any,
    pattern: str = "",
    replacement: str = "",
    ignorecase: bool = False,
    multiline: bool = False,
    count: int = 0,
    mandatory_count: int = 0,
) -> str:
    """Return what `re.sub` does. The result is built match by match, so that its size is checked as it grows."""
    text = str(value)
    pieces = []
    copied_up_to = 0
    size = 0
    replacements = 0
    for found in paced(Pattern(pattern, ignorecase, multiline).matches(text)):
        check_size(replacement.count("\\") * len(found[0]))  # each backslash may bring in the whole match
        new_text = expand(found, replacement)
        pieces += [text[copied_up_to : found.start()], new_text]
        copied_up_to = found.end()
        size += len(new_text)
        check_size(size)
        replacements += 1
        if replacements == count:
            break
    if mandatory_count and replacements != mandatory_count:
        raise ValueError(f"`{pattern}` matches {replacements} times, not {mandatory_count}")
    return "".join(pieces) + text[copied_up_to:]


def regex_escape(value: Any, re_type: str = "python") -> str:
    if re_type == "posix_basic":
        return re.sub(r"[][.^$*\\]", r"\\\g<0>", str(value))
    if re_type != "python":
        raise ValueError("`re_type` is python or posix_basic")
    return re.escape(str(value))


def search(value: Any, pattern: str, ignorecase: bool = False, multiline: bool = False) -> bool:
    return bool(Pattern(pattern, ignorecase, multiline).search(str(value)))


def match(value: Any, pattern: str, ignorecase: bool = False, multiline: bool = False) -> bool:
    return bool(Pattern(pattern, ignorecase, multiline).match(str(value)))
