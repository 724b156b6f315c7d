"""Matches the changes in a plan of format 1 with today's.

Format 1 names a step by its task's line, and digests its English summary. Neither survives a new release, so steps are
matched by role, task and path, and a digest that differs proves nothing.
"""

from collections.abc import Callable, Hashable

from provision.saved_plan.format import SavedChange

# From the surest match to the loosest. A task may have been renamed, and its summary reworded.
_KEYS: list[Callable[[SavedChange], Hashable]] = [
    lambda change: (change.role, change.task, change.path, change.work),
    lambda change: (change.role, change.task, change.path),
    lambda change: (change.role, change.path, change.work),
    lambda change: (change.role, change.path, tuple(sorted(change.packages))),
]


def with_todays_ids(saved: dict[str, SavedChange], fresh: dict[str, SavedChange]) -> dict[str, SavedChange]:
    """Return the saved changes, each under the id of the fresh one that it matches. The rest keep their own ids."""
    unmatched = dict(saved)
    matched: dict[str, SavedChange] = {}
    for key_of in _KEYS:
        for fresh_id, change in fresh.items():
            if fresh_id in matched:
                continue
            for saved_id, candidate in unmatched.items():
                if key_of(candidate) == key_of(change):
                    matched[fresh_id] = unmatched.pop(saved_id)
                    break
    return unmatched | matched
