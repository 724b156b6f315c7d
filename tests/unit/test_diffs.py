"""Unified diffs are right, and take a bounded amount of searching."""

import difflib
import random
import re

import pytest

from provision.model import diffs


def patched(old, diff):
    """Apply a diff strictly: every line that it quotes must be where it says."""
    old_lines, result, position = old.splitlines(keepends=True), [], 0
    for line in diff.splitlines(keepends=True)[2:]:
        if header := re.match(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", line):
            start = int(header[1]) - (header[2] != "0")
            result += old_lines[position:start]
            position = start
            assert len(result) == int(header[3]) - (header[4] != "0")
            continue
        if line[0] != "+":
            assert old_lines[position] == line[1:]
            position += 1
        if line[0] != "-":
            result.append(line[1:])
    return "".join(result + old_lines[position:])


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("most_lines_searched", [0, 1_000_000])
def test_the_diff_turns_the_old_text_into_the_new(monkeypatch, most_lines_searched):
    monkeypatch.setattr(diffs, "_MOST_LINES_SEARCHED", most_lines_searched)
    for seed in range(500):
        generator = random.Random(seed)
        lines = [generator.randrange(generator.choice([3, 100])) for _ in range(generator.randrange(40))]
        old = text_of(lines)
        for _ in range(generator.randrange(6)):
            start = generator.randint(0, len(lines))
            lines[start : start + generator.randrange(3)] = generator.sample(range(100), generator.randrange(3))
        assert patched(old, diffs.unified_diff(old, text_of(lines), "a", "b")) == text_of(lines), seed


@pytest.mark.parametrize("new", ["", "abcdefghij", "Xbcdefghij", "abcdefghijk", "abcXefgYij", "acegi", "abcdXYZefghij"])
def test_ordinary_edits_read_as_they_do_in_difflib(new):
    for old_text, new_text in [(text_of("abcdefghij"), text_of(new)), (text_of(new), text_of("abcdefghij"))]:
        expected = difflib.unified_diff(old_text.splitlines(True), new_text.splitlines(True), "a", "b", n=2)
        assert diffs.unified_diff(old_text, new_text, "a", "b") == "".join(expected)


@pytest.mark.parametrize(
    ("new", "most_lines", "removed"),
    [(range(0, 12000, 2), 12000, 6000), ([number ^ 1 for number in range(12000)], 1_100_000, None)],
    ids=["every other line is removed", "every pair of lines is swapped"],
)
def test_the_search_does_not_grow_with_the_square_of_the_lines(monkeypatch, new, most_lines, removed):
    searched = []
    search = difflib.SequenceMatcher.find_longest_match

    def counted(matcher, start, stop, *rest):
        searched.append(stop - start)
        return search(matcher, start, stop, *rest)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counted)
    old = text_of(range(12000))
    diff = diffs.unified_diff(old, text_of(new), "a", "b")
    assert 0 < sum(searched) <= most_lines and patched(old, diff) == text_of(new)
    assert removed in (None, diff.count("\n-"))
