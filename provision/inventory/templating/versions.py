"""The `version` test and the `version_sort` filter."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from provision.model.values import as_typed

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("==", "=", "eq"), operator.eq),
    **dict.fromkeys(("!=", "<>", "ne"), operator.ne),
    **dict.fromkeys(("<", "lt"), operator.lt),
    **dict.fromkeys(("<=", "le"), operator.le),
    **dict.fromkeys((">", "gt"), operator.gt),
    **dict.fromkeys((">=", "ge"), operator.ge),
}
# Splitting at this keeps the numbers and words of a version, and drops its dots.
_VERSION_PART = re.compile(r"(\d+|[a-z]+)|\.")
_STRICT = re.compile(r"\d+\.\d+(\.\d+)?([ab]\d+)?")
_SEMANTIC = re.compile(r"(?P<release>\d+\.\d+\.\d+)(-(?P<prerelease>[\w.-]+))?(\+[\w.-]+)?")


class _VersionPart(NamedTuple):
    """A number or a word in a version. Any word sorts before any number."""

    is_number: bool
    number: int = 0
    word: str = ""


def _loose(version: str) -> list[_VersionPart]:
    parts = []
    for text in _VERSION_PART.split(version):
        if not text:
            continue
        if text.isdecimal():
            parts.append(_VersionPart(is_number=True, number=int(text)))
        else:
            parts.append(_VersionPart(is_number=False, word=text))
    return parts


def _pep440(version: str) -> Any:
    from packaging.version import Version  # slow to import

    return Version(version)


def _strict(version: str) -> Any:
    if not _STRICT.fullmatch(version):
        raise ValueError(f"`{version}` is not a strict version, such as 1.2, 1.2.3 or 1.2b1")
    return _pep440(version)


def _semantic(version: str) -> Any:
    parts = _SEMANTIC.fullmatch(version)
    if not parts:
        raise ValueError(f"`{version}` is not a semantic version, such as 1.2.3 or 1.2.3-rc.1")
    # Here a number sorts before a word, and a release after all its prereleases.
    prerelease = []
    for word in filter(None, (parts["prerelease"] or "").split(".")):
        prerelease.append((0, int(word), "") if word.isdecimal() else (1, 0, word))
    return _loose(parts["release"]), not prerelease, prerelease


_KINDS = {"loose": _loose, "strict": _strict, "semver": _semantic, "semantic": _semantic, "pep440": _pep440}


def compare(value: Any, version: Any, operator: str = "eq", strict: Any = None, version_type: Any = None) -> bool:
    if strict is not None and version_type is not None:
        raise ValueError("give `strict` or `version_type`, not both")
    kind = version_type or ("strict" if strict else "loose")
    if kind not in _KINDS:
        raise ValueError(f"`version_type` is one of {', '.join(_KINDS)}")
    if any(side is None or not as_typed(side) for side in (value, version)):
        raise ValueError("a version to compare is empty")
    if operator not in _COMPARISONS:
        raise ValueError(f"`{operator}` is not a comparison")
    return _COMPARISONS[operator](_KINDS[kind](as_typed(value)), _KINDS[kind](as_typed(version)))


def version_sort(versions: Iterable[Any], reverse: bool = False) -> list[Any]:
    return sorted(versions, key=lambda version: _loose(as_typed(version)), reverse=reverse)
