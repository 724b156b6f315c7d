"""Users' regular expressions. They mean what they do in Python's `re`, which Ansible uses, but they can be stopped.

Nothing can interrupt `re` outside the main thread, so the matching is done by the `regex` package.
"""

import re
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

MAX_SECONDS = 2
MAX_REPEATS = 100_000
# A long file earns this much more time for each line. Only a pattern that is slow on each line uses it up.
_SECONDS_PER_LINE = 20e-6
# The pieces of a pattern that need a look. Escapes are among them so that `\[` and `\{` are passed over.
_PIECE = re.compile(
    r"""
      \\N\{.*?\}                          # a named character
    | \\.                                 # any other escape
    | \[\^?\]?(?:\\.|[^\]\\])*\]          # a set of characters
    | \)?\{(?P<least>\d*)(?:,\d*)?\}      # a counted repeat, of a group if it starts with `)`
    | \{                                  # a brace that starts no repeat
    """,
    re.DOTALL | re.VERBOSE,
)
_ESCAPE_OR_BRACKET = re.compile(r"(?s)(?P<escape>\\.)|\[")


class SlowPattern(Exception):
    """A regular expression went past a limit."""

    hint = "avoid a repeat inside a repeat, such as (a+)+, and alternatives that match the same text"


def _without_extensions(piece: re.Match[str]) -> str:
    """Escape what only `regex` gives a meaning to.

    It would take [[:alpha:]] for a class and {e} for a fuzzy match. To `re` those are plain characters.
    """
    text = piece[0]
    if text == "{":
        return r"\{"
    if text.startswith("["):
        return "[" + _ESCAPE_OR_BRACKET.sub(lambda found: found["escape"] or r"\[", text[1:])
    return text


def _check_repeats(pattern: str) -> None:
    """Refuse a pattern that would fill the memory, since `regex` writes out counted repeats when it compiles."""
    group_repeats = 1  # groups may be nested, so their counts multiply
    longest_repeat = 1
    for piece in _PIECE.finditer(pattern):
        count = max(int(piece["least"] or 1), 1)
        if piece[0].startswith(")"):
            group_repeats *= count
        else:
            longest_repeat = max(longest_repeat, count)
    if group_repeats * longest_repeat > MAX_REPEATS or len(pattern) > MAX_REPEATS:
        raise SlowPattern(f"a regular expression goes past the limit of {MAX_REPEATS:,} characters or counted repeats")


@lru_cache(maxsize=512)
def _compiled(pattern: str, ignorecase: bool, multiline: bool) -> Any:
    import regex  # slow to import, and most runs match nothing

    _check_repeats(pattern)
    with warnings.catch_warnings(action="ignore"):
        re.compile(pattern)  # so that what `re` refuses is refused in its words
    flags = regex.VERSION0
    if ignorecase:
        flags |= regex.IGNORECASE
    if multiline:
        flags |= regex.MULTILINE
    return regex.compile(_PIECE.sub(_without_extensions, pattern), flags)


def expand(match: re.Match[str], template: str) -> str:
    """Fill in `\\1` and `\\g<name>`. A template that does not fit raises re.error."""
    import regex

    try:
        return match.expand(template)
    except (regex.error, IndexError) as error:
        raise re.error(str(error)) from None


class Pattern:
    """One regular expression, with one allowance of time for all that it is asked."""

    def __init__(self, pattern: str, ignorecase: bool = False, multiline: bool = False) -> None:
        self._text = pattern
        self._compiled = _compiled(pattern, bool(ignorecase), bool(multiline))
        self._deadline = time.thread_time() + MAX_SECONDS

    def _too_slow(self) -> SlowPattern:
        return SlowPattern(f"the regular expression `{self._text[:60]}` runs past the limit of {MAX_SECONDS} s")

    def _run(self, method: Any, text: str) -> Any:
        """Call a method of the compiled pattern with the time that is left."""
        seconds_left = self._deadline - time.thread_time()
        if seconds_left <= 0:
            raise self._too_slow()
        try:
            # Its clock is the whole process's, so other threads must not run meanwhile.
            return method(text, concurrent=False, timeout=seconds_left)
        except TimeoutError:
            raise self._too_slow() from None

    def search(self, text: str) -> re.Match[str] | None:
        return self._run(self._compiled.search, text)  # type: ignore[no-any-return]

    def match(self, text: str) -> re.Match[str] | None:
        return self._run(self._compiled.match, text)  # type: ignore[no-any-return]

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        """Yield every match in the text."""
        try:
            yield from self._run(self._compiled.finditer, text)
        except TimeoutError:
            raise self._too_slow() from None

    def search_lines(self, lines: Sequence[str]) -> dict[int, re.Match[str]]:
        """Return the match in each line that has one, by the line's index."""
        found = {}
        for index, line in enumerate(lines):
            self._deadline += _SECONDS_PER_LINE
            if match := self.search(line):
                found[index] = match
        return found
