"""Shows the difference that a module reports in check mode."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from provision.model.change import Change


def _changed_settings(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    lines = []
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if old == new:
            continue
        # A list or a mapping, such as a container's environment, may hold passwords.
        if isinstance(old, list | dict) or isinstance(new, list | dict) or "\n" in f"{old}{new}":
            lines.append(f"{name} changes")
        else:
            lines.append(f"{name}: {old} -> {new}")
    return lines


def with_diff(change: Change, reported: Any, sets_mode: bool) -> Change:
    """Return the change with the settings that differ, and with the contents of the first file that does."""
    for diff in reported if isinstance(reported, list) else [reported]:
        if not isinstance(diff, dict):
            continue
        before, after = diff.get("before"), diff.get("after")
        path = str(diff.get("after_header") or diff.get("before_header")).removesuffix(" (content)")
        if isinstance(before, dict) and isinstance(after, dict):
            change = replace(change, details=(*change.details, *_changed_settings(before, after)))
        elif isinstance(before, str) and isinstance(after, str) and path.startswith("/") and not change.path:
            # Who may read a file that is there already is asked later. Nobody knows what the module will make of it.
            is_private = sets_mode or not before
            change = replace(change, path=path, before=before.encode(), after=after.encode(), private=is_private)
    return change
