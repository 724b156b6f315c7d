"""Finds the name that a misspelt word was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches

_LEAST_SIMILARITY = 0.7
# Words up to this length resemble each other by chance: `fail` shares three of its four letters with `file`.
_LONGEST_SHORT_WORD = 5


def edit_distance(left: str, right: str) -> int:
    """Return how many slips turn one word into the other. A slip adds, drops or replaces a letter, or swaps two."""
    # rows[i][j] is the distance between the first i letters of `left` and the first j of `right`.
    rows = [list(range(len(right) + 1))]
    for i, left_letter in enumerate(left, 1):
        row = [i]
        for j, right_letter in enumerate(right, 1):
            cost_of_replacing = 0 if left_letter == right_letter else 1
            distance = min(rows[i - 1][j] + 1, row[j - 1] + 1, rows[i - 1][j - 1] + cost_of_replacing)
            if i > 1 and j > 1 and left_letter == right[j - 2] and left[i - 2] == right_letter:
                distance = min(distance, rows[i - 2][j - 2] + 1)
            row.append(distance)
        rows.append(row)
    return rows[-1][-1]


def closest_name(word: object, names: Iterable[str]) -> str | None:
    """Return the name that the word is probably a misspelling of, or None if none is close.

    A short word must be one slip away from the name, or be a part of it.
    """
    typed = str(word).lower()
    for name in get_close_matches(typed, list(names), cutoff=_LEAST_SIMILARITY):
        if len(typed) > _LONGEST_SHORT_WORD or typed in name or edit_distance(typed, name.lower()) <= 1:
            return name
    return None
