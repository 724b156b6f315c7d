"""Unified diffs that stay quick for long files. difflib's own can take a time that grows with the length squared."""

from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_CONTEXT_LINES = 2
# Past this many lines looked at, what is left is shown as replaced whole. That diff is longer, and still right.
_MOST_LINES_SEARCHED = 1_000_000


class _LimitedMatcher(SequenceMatcher[str]):
    _lines_searched = 0

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        assert ahi is not None
        if self._lines_searched > _MOST_LINES_SEARCHED:
            return Match(alo, blo, 0)
        self._lines_searched += ahi - alo
        return super().find_longest_match(alo, ahi, blo, bhi)


def _length_of_common_start(old: list[str], new: list[str]) -> int:
    for position, (old_line, new_line) in enumerate(zip(old, new, strict=False)):
        if old_line != new_line:
            return position
    return min(len(old), len(new))


def _positions_also_in(lines: list[str], other: list[str]) -> list[int]:
    known = set(other)
    return [position for position, line in enumerate(lines) if line in known]


def _lines_that_stay(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and the new position of each line that is unchanged.

    Lines that only one side has cannot be among those, so they are left out of the search, as in GNU diff.
    """
    old_positions = _positions_also_in(old, new)
    new_positions = _positions_also_in(new, old)
    matcher = _LimitedMatcher(None, [old[each] for each in old_positions], [new[each] for each in new_positions])
    for block in matcher.get_matching_blocks():
        for offset in range(block.size):
            yield old_positions[block.a + offset], new_positions[block.b + offset]


def _joined(runs: list[Match]) -> list[Match]:
    """Join the runs of unchanged lines that follow each other on both sides, and drop the empty ones."""
    blocks: list[Match] = []
    for run in runs:
        if run.size == 0:
            continue
        last = blocks[-1] if blocks else None
        if last is not None and last.a + last.size == run.a and last.b + last.size == run.b:
            blocks[-1] = Match(last.a, last.b, last.size + run.size)
        else:
            blocks.append(run)
    return blocks


class _Comparison(SequenceMatcher[str]):
    """Has difflib group our matches into hunks."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old = old
        self._new = new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        # Most edits are small, so most lines are in a start and an end that the two sides share.
        start = _length_of_common_start(old, new)
        end = _length_of_common_start(old[start:][::-1], new[start:][::-1])
        old_end, new_end = len(old) - end, len(new) - end

        runs = [Match(0, 0, start)]
        for old_position, new_position in _lines_that_stay(old[start:old_end], new[start:new_end]):
            runs.append(Match(start + old_position, start + new_position, 1))
        runs.append(Match(old_end, new_end, end))
        return [*_joined(runs), Match(len(old), len(new), 0)]


def _range(start: int, stop: int) -> str:
    """Return a range of lines as a hunk's header has it."""
    length = stop - start
    if length == 1:
        return str(start + 1)
    if length == 0:  # an empty range is named by the line before it
        return f"{start},0"
    return f"{start + 1},{length}"


def unified_diff(old_text: str, new_text: str, old_name: str, new_name: str) -> str:
    old = old_text.splitlines(keepends=True)
    new = new_text.splitlines(keepends=True)
    lines = []
    for hunk in _Comparison(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        _, first_old, _, first_new, _ = hunk[0]
        _, _, last_old, _, last_new = hunk[-1]
        lines.append(f"@@ -{_range(first_old, last_old)} +{_range(first_new, last_new)} @@")
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            if tag == "equal":
                lines += [" " + line for line in old[old_start:old_stop]]
            else:
                lines += ["-" + line for line in old[old_start:old_stop]]
                lines += ["+" + line for line in new[new_start:new_stop]]
    if not lines:
        return ""
    lines = [f"--- {old_name}", f"+++ {new_name}", *lines]
    return "".join(line.removesuffix("\n") + "\n" for line in lines)
