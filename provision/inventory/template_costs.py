"""Operators, methods and filters that can make something huge in one step. Each is sized before it runs."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from provision.inventory.template_budget import VALUE_SIZE, OverLimit, check_bits, check_size, measure

MAX_RANGE = 100_000
MAX_FOR_SLOW_FILTERS = 1 << 20
_MAX_FOR_PROSE = 100_000
_SEQUENCES = (str, bytes, list, tuple)
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?([-+ #\d.*]*)")
_BRACE_FIELD = re.compile(r"\{[^{}:]*(:[^}]*)?")
Arguments = Sequence[Any]
Keywords = Mapping[str, Any]


def bounded_range(*arguments: int) -> range:
    numbers = range(*arguments)
    if numbers[MAX_RANGE:]:
        raise OverLimit(f"has a range past the limit of {MAX_RANGE:,} numbers")
    return numbers


def _check_format(text: str, field: re.Pattern[str], values: Arguments) -> None:
    largest = max(map(measure, values), default=0)
    largest_number = max((abs(value) for value in values if isinstance(value, int)), default=0)
    size = len(text)
    for found in field.finditer(text):
        widths = found[1] or ""
        size += largest + sum(int(digits[:20]) for digits in re.findall(r"[1-9]\d*", widths))
        if "*" in widths or "{" in widths:  # the width is one of the values
            size += largest_number
        check_size(size)


def check_brace_format(text: str, arguments: Arguments, keywords: Keywords) -> None:
    _check_format(text, _BRACE_FIELD, [*arguments, *keywords.values()])


def check_operator(operator: str, left: Any, right: Any) -> None:
    are_whole_numbers = isinstance(left, int) and isinstance(right, int)
    if operator == "**" and are_whole_numbers and abs(left) > 1:
        check_bits(min(right, 10**9) * math.log2(abs(left)) if right > 0 else 0)
    elif operator == "*" and isinstance(left, _SEQUENCES) and isinstance(right, int):
        check_size(measure(left) * right)
    elif operator == "*" and isinstance(left, int) and isinstance(right, _SEQUENCES):
        check_size(measure(right) * left)
    elif operator == "+" and isinstance(left, list | tuple) and isinstance(right, list | tuple):
        # Measuring the longer one would make a list that grows by one item at a time slow to build.
        measure(min(left, right, key=len))
    elif operator == "%" and isinstance(left, str):
        if isinstance(right, dict):
            right = (right, *right.values())
        _check_format(left, _PERCENT_FIELD, right if isinstance(right, tuple) else [right])


# Each of these takes the arguments of what it sizes, under the same names.


def _padding(text: Any, width: Any = 0, *_: Any, **__: Any) -> None:
    check_size(width)


def _to_bytes(number: Any, length: int = 1, *_: Any, **__: Any) -> None:
    check_size(length)


def _expandtabs(text: Any, tabsize: int = 8) -> None:
    check_size(len(text) + text.count("\t" if isinstance(text, str) else b"\t") * tabsize)


def _replace(text: Any, old: Any, new: Any, count: int | None = None) -> None:
    if not isinstance(text, bytes):
        text, old, new = str(text), str(old), str(new)
    times = text.count(old) if count is None or count < 0 else min(count, text.count(old))
    check_size(len(text) + times * (len(new) - len(old)))


def _join_method(separator: Any, items: Any) -> None:
    check_size(measure(items) + len(separator) * len(items))


def _translate(text: Any, table: Any, *_: Any, **__: Any) -> None:
    replacements = table.values() if isinstance(table, dict) else table or ()
    check_size(len(text) * max(map(measure, replacements), default=1))


def _join(items: Any, d: Any = "", attribute: Any = None) -> None:
    _item_by_item(items)
    check_size(measure(d) * len(items))


def _item_by_item(items: Any, *_: Any, **__: Any) -> None:
    """To these a text is a list of its characters."""
    if isinstance(items, str | bytes):
        check_size(len(items) * VALUE_SIZE)


def _indent(text: Any, width: Any = 4, *_: Any, **__: Any) -> None:
    lines = len(str(text).splitlines()) + 1
    check_size(lines * max(len(width) if isinstance(width, str) else width, VALUE_SIZE))


def _format(text: Any, *arguments: Any, **keywords: Any) -> None:
    _check_format(str(text), _PERCENT_FIELD, [*arguments, *keywords.values()])


def _batch(items: Any, linecount: int, fill_with: Any = None) -> None:
    if fill_with is not None:
        check_size(linecount * (measure(fill_with) + VALUE_SIZE))


def _round(number: Any, precision: int = 0, method: str = "") -> None:
    check_bits(abs(precision) * math.log2(10))


def _json(value: Any, *arguments: Any, **options: Any) -> None:
    indent = arguments[0] if arguments else options.get("indent")
    width = indent if isinstance(indent, int) else measure(indent)
    check_size((width + measure(options.get("separators"))) * (measure(value) // VALUE_SIZE + 1))


def _slow(value: Any, *_: Any, **__: Any) -> None:
    measure(value, MAX_FOR_SLOW_FILTERS)


def _to_yaml(value: Any, *_: Any, **__: Any) -> None:
    measure(value, 4 * MAX_FOR_SLOW_FILTERS)


def _prose(text: Any, *arguments: Any, **keywords: Any) -> None:
    """These take time by the square of a long word's length."""
    if measure(text) > _MAX_FOR_PROSE:
        raise OverLimit(f"gives this filter a text past its limit of {_MAX_FOR_PROSE:,} characters")
    check_size(measure(text) * max(map(measure, [*arguments, *keywords.values()]), default=1))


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
    **dict.fromkeys(("from_yaml", "pprint", "title", "urlencode"), _slow),
    **dict.fromkeys(("to_yaml", "to_nice_yaml"), _to_yaml),
    **dict.fromkeys(("striptags", "urlize", "wordwrap"), _prose),
    **dict.fromkeys(("flatten", "groupby", "list", "max", "min", "slice", "sort", "unique"), _item_by_item),
    **dict.fromkeys(("difference", "intersect", "union"), _item_by_item),
    "batch": _batch,
    "center": _padding,
    "format": _format,
    "indent": _indent,
    "join": _join,
    "replace": _replace,
    "round": _round,
}
# These never look into the values that they pass on, so they need not be measured first.
SHALLOW_FILTERS = frozenset(
    {"attr", "combine", "count", "d", "default", "dict2items", "extract", "first", "items", "last", "length", "list"}
    | {"mandatory", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "ternary"}
)
