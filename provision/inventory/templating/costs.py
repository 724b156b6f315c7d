"""Operators, methods and filters that can make something huge in one step.

The size of each one's result is estimated before it runs. The functions here raise OverLimit if that is too large.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from provision.inventory.templating.budget import VALUE_SIZE, OverLimit, check_bits, check_size, measure

MAX_RANGE = 100_000
MAX_FOR_SLOW_FILTERS = 1 << 20
_MAX_FOR_PROSE = 100_000
_SEQUENCES = (str, bytes, list, tuple)
# A field of a format, such as `%-10d` or `{:>10}`. The group has its width and precision.
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?([-+ #\d.*]*)")
_BRACE_FIELD = re.compile(r"\{[^{}:]*(:[^}]*)?")
_WIDTH = re.compile(r"[1-9]\d*")
# Numbers from a template are cut down to these before they are worked with. Both are far past every limit.
_MOST_WIDTH_DIGITS = 20
_LARGEST_EXPONENT = 10**9

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]


def bounded_range(*arguments: int) -> range:
    """Return Python's `range`, if it is within the limit."""
    numbers = range(*arguments)
    if numbers[MAX_RANGE:]:  # `len` fails on a huge range
        raise OverLimit(f"has a range past the limit of {MAX_RANGE:,} numbers")
    return numbers


def _check_format(text: str, field_pattern: re.Pattern[str], values: Arguments) -> None:
    """Check a format as if each of its fields took the largest of the values, and was padded besides."""
    largest_size = max(map(measure, values), default=0)
    largest_number = max((abs(value) for value in values if isinstance(value, int)), default=0)
    size = len(text)
    for field in field_pattern.finditer(text):
        options = field[1] or ""
        size += largest_size
        for digits in _WIDTH.findall(options):
            size += int(digits[:_MOST_WIDTH_DIGITS])
        if "*" in options or "{" in options:  # the width is one of the values
            size += largest_number
        check_size(size)


def check_brace_format(text: str, arguments: Arguments, keywords: Keywords) -> None:
    """Check a call of `text.format`."""
    _check_format(text, _BRACE_FIELD, [*arguments, *keywords.values()])


def _check_power(base: Any, exponent: Any) -> None:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        check_bits(min(exponent, _LARGEST_EXPONENT) * math.log2(abs(base)))


def _check_product(left: Any, right: Any) -> None:
    if isinstance(left, _SEQUENCES) and isinstance(right, int):
        check_size(measure(left) * right)
    elif isinstance(left, int) and isinstance(right, _SEQUENCES):
        check_size(measure(right) * left)


def _check_sum(left: Any, right: Any) -> None:
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        # Measuring the longer one would make a list that grows by one item at a time slow to build.
        measure(min(left, right, key=len))


def _check_percent(left: Any, right: Any) -> None:
    if not isinstance(left, str):
        return
    if isinstance(right, dict):
        _check_format(left, _PERCENT_FIELD, [right, *right.values()])
    elif isinstance(right, tuple):
        _check_format(left, _PERCENT_FIELD, right)
    else:
        _check_format(left, _PERCENT_FIELD, [right])


OPERATOR_COSTS: dict[str, Callable[[Any, Any], None]] = {
    "**": _check_power,
    "*": _check_product,
    "+": _check_sum,
    "%": _check_percent,
}


# Each function below takes the arguments of the method or filter that it checks, under the same names.


def _padding(text: Any, width: Any = 0, *_: Any, **__: Any) -> None:
    check_size(width)


def _to_bytes(number: Any, length: int = 1, *_: Any, **__: Any) -> None:
    check_size(length)


def _expandtabs(text: Any, tabsize: int = 8) -> None:
    tab = "\t" if isinstance(text, str) else b"\t"
    check_size(len(text) + text.count(tab) * tabsize)


def _replace(text: Any, old: Any, new: Any, count: int | None = None) -> None:
    if not isinstance(text, bytes):
        text = str(text)
        old = str(old)
        new = str(new)
    times = text.count(old)
    if count is not None and count >= 0:
        times = min(times, count)
    check_size(len(text) + times * (len(new) - len(old)))


def _join_method(separator: Any, items: Any) -> None:
    check_size(measure(items) + len(separator) * len(items))


def _translate(text: Any, table: Any, *_: Any, **__: Any) -> None:
    replacements = table.values() if isinstance(table, dict) else table
    longest = max(map(measure, replacements or ()), default=1)
    check_size(len(text) * longest)


def _join_filter(items: Any, d: Any = "", attribute: Any = None) -> None:
    """Check the filter `join`, whose separator Jinja calls `d`."""
    _item_by_item(items)
    check_size(measure(d) * len(items))


def _item_by_item(items: Any, *_: Any, **__: Any) -> None:
    """Check a filter that takes a text for a list of its characters."""
    if isinstance(items, str | bytes):
        check_size(len(items) * VALUE_SIZE)


def _indent(text: Any, width: Any = 4, *_: Any, **__: Any) -> None:
    lines = len(str(text).splitlines()) + 1
    if isinstance(width, str):  # the indentation itself
        width = len(width)
    check_size(lines * max(width, VALUE_SIZE))


def check_format(text: Any, *arguments: Any, **keywords: Any) -> None:
    _check_format(str(text), _PERCENT_FIELD, [*arguments, *keywords.values()])


def _batch(items: Any, linecount: int, fill_with: Any = None) -> None:
    if fill_with is not None:
        check_size(linecount * (measure(fill_with) + VALUE_SIZE))


def _round(number: Any, precision: int = 0, method: str = "") -> None:
    check_bits(abs(precision) * math.log2(10))


def _json(value: Any, *arguments: Any, **options: Any) -> None:
    indent = arguments[0] if arguments else options.get("indent")
    width = indent if isinstance(indent, int) else measure(indent)
    added_to_each_line = width + measure(options.get("separators"))
    most_lines = measure(value) // VALUE_SIZE + 1
    check_size(added_to_each_line * most_lines)


def _slow(value: Any, *_: Any, **__: Any) -> None:
    """Check a filter that would take too long on a value of the usual largest size."""
    measure(value, MAX_FOR_SLOW_FILTERS)


def _to_yaml(value: Any, *_: Any, **__: Any) -> None:
    measure(value, 4 * MAX_FOR_SLOW_FILTERS)


def _prose(text: Any, *arguments: Any, **keywords: Any) -> None:
    """Check a filter whose time grows with the square of a long word's length."""
    if measure(text) > _MAX_FOR_PROSE:
        raise OverLimit(f"gives this filter a text past its limit of {_MAX_FOR_PROSE:,} characters")
    largest_argument = max(map(measure, [*arguments, *keywords.values()]), default=1)
    check_size(measure(text) * largest_argument)


METHOD_COSTS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padding),
    "expandtabs": _expandtabs,
    "join": _join_method,
    "replace": _replace,
    "to_bytes": _to_bytes,
    "translate": _translate,
}
FILTER_COSTS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("to_json", "to_nice_json", "tojson"), _json),
    **dict.fromkeys(("from_yaml", "from_yaml_all", "pprint", "title", "urlencode"), _slow),
    **dict.fromkeys(("to_yaml", "to_nice_yaml"), _to_yaml),
    **dict.fromkeys(("striptags", "urlize", "wordwrap"), _prose),
    **dict.fromkeys(("flatten", "groupby", "list", "max", "min", "slice", "sort", "unique"), _item_by_item),
    **dict.fromkeys(("difference", "intersect", "symmetric_difference", "union"), _item_by_item),
    "batch": _batch,
    "center": _padding,
    "format": check_format,
    "indent": _indent,
    "join": _join_filter,
    "replace": _replace,
    "round": _round,
}
# These never look into the values that they pass on, so they need not be measured first.
SHALLOW_FILTERS = frozenset(
    {"attr", "combine", "count", "d", "default", "dict2items", "extract", "first", "items", "last", "length", "list"}
    | {"mandatory", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "ternary", "type_debug"}
)
