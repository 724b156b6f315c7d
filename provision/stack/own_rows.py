"""A user's file of rows, checked and laid over the built-in tables."""

import re
from dataclasses import dataclass
from typing import Any

from provision.model.errors import Place, bad_input, suggest
from provision.model.values import as_typed, place_of
from provision.model.versions import numbers
from provision.stack.tables import BUILT_IN, Row, Tables

FILE_NAME = "provision-tables.yaml"
FORMAT = 1
_KINDS = {
    "version": (r"\d+(\.\d+){0,3}(\.post\d+)?", "a version"),
    "minor": (r"\d+\.\d+", "a version of two numbers"),
    "number": (r"\d{2,3}", "a number of two or three digits"),
    "id": (r"[0-9a-f]{4}", "four hexadecimal digits, in lower case"),
    "build": (r"cu\d{2,3}", "a build such as cu128"),
    "extra": (r"cuda\d\d", "an extra such as cuda13"),
    "modules": (r"impossible|optional|required", "`impossible`, `optional` or `required`"),
    "digest": (r"[0-9a-f]{64}", "a SHA-256 digest"),
    "word": (r"\w\S*", "one word"),
    "text": (r"\w.*", "one line of text"),
}


@dataclass(frozen=True)
class Shape:
    """Columns with their kinds: `[kind]` is a list, and `{kind}` a mapping."""

    key: tuple[str, ...]
    required: dict[str, str]
    optional: dict[str, str]
    ordered_by: str | None = None  # without one, the user's rows go first, and so win


SHAPES = {
    ("gpus", "products"): Shape(("id",), {"id": "id", "name": "text"}, {"cc": "minor", "listed_from": "version"}),
    ("gpus", "architectures"): Shape(
        ("cc",),
        {"arch": "word", "cc": "[minor]", "first_cuda": "minor", "open_modules": "modules"},
        {"last_cuda": "minor", "first_driver": "number", "last_driver": "number"},
    ),
    ("ubuntu", "releases"): Shape(
        ("release",),
        {"release": "minor", "glibc": "minor", "gcc": "version", "keyring": "word"}
        | {"nvidia": "[number]", "distro": "[number]"},
        {"server_only": "[number]"},
        "release",
    ),
    ("cuda", "toolkits"): Shape(
        ("cuda",),
        {"cuda": "minor", "driver_native": "version", "ubuntu": "[minor]"},
        {"driver_minor_compat": "version", "max_gcc": "version", "local_installer": "word"},
        "cuda",
    ),
    ("cudnn", "releases"): Shape(
        ("cudnn",), {"cudnn": "version", "cuda": "[version]"}, {"sha256": "{digest}"}, "cudnn"
    ),
    ("torch", "releases"): Shape(
        ("torch",),
        {"torch": "version", "python": "[minor]", "cuda_builds": "[build]"},
        {"torchvision": "version", "torchaudio": "version", "pypi_build": "build", "glibc": "minor"},
        "torch",
    ),
    ("torch", "architectures"): Shape(
        ("first", "last", "builds"), {"first": "version", "last": "version", "builds": "[build]", "sm": "[number]"}, {}
    ),
    ("tensorflow", "releases"): Shape(
        ("versions",),
        {"versions": "[version]", "package": "word", "python": "[minor]", "cuda": "minor", "cudnn": "version"}
        | {"system_cuda": "flag", "min_cc": "minor", "glibc": "minor"},
        {"pins": "[word]"},
    ),
    ("jax", "releases"): Shape(
        ("jax",), {"jax": "version", "python": "[minor]", "extras": "[extra]", "glibc": "minor"}, {}, "jax"
    ),
    ("jax", "extras"): Shape(
        ("extra", "first"),
        {"extra": "extra", "first": "version", "cuda": "minor", "min_cc": "minor"},
        {"max_cc": "minor"},
        "first",
    ),
}


def _mapping(value: Any, what: str, known: Any, place: Place) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise bad_input(f"{what} must be a mapping", place, "write `name: value` entries")
    for key in value:
        if key not in known:
            raise bad_input(f"unknown key `{key}` in {what}", place_of(value, key, place), suggest(key, known))
    return value


def _cell(column: str, kind: str, value: Any, place: Place) -> Any:
    if kind.startswith("["):
        items = value if isinstance(value, list) else [value]
        if not items:
            raise bad_input(f"`{column}` is empty", place, "list at least one")
        return sorted((_cell(column, kind[1:-1], item, place) for item in items), key=numbers)
    if kind.startswith("{"):
        if not isinstance(value, dict):
            raise bad_input(f"`{column}` must be a mapping", place, "give a value for each CUDA label")
        return {as_typed(key): _cell(column, kind[1:-1], item, place) for key, item in value.items()}
    if kind == "flag":
        if not isinstance(value, bool):
            raise bad_input(f"`{column}` must be true or false", place, "write `true` or `false`")
        return value
    pattern, what = _KINDS[kind]
    if not isinstance(value, str | int | float) or not re.fullmatch(pattern, as_typed(value)):
        raise bad_input(f"`{column}` cannot be `{value}`", place, f"write {what}")
    return as_typed(value)


def _laid_over(built_in: list[Row], shape: Shape, given: Any, label: str, place: Place) -> list[Row]:
    if not isinstance(given, list):
        raise bad_input(f"{label} must be a list of rows", place, "start each row with `- `")
    columns, rows = shape.required | shape.optional | {"unverified": "flag"}, list(built_in)
    for index, entry in enumerate(given):
        at = place_of(given, index, place)
        cells = _mapping(entry, f"a row of {label}", columns, at)
        row = {name: _cell(name, columns[name], value, place_of(cells, name, at)) for name, value in cells.items()}
        old = next((r for r in rows if all(r[name] == row.get(name) for name in shape.key)), None)
        row = {**(old or {}), "unverified": False, **row}
        if missing := [name for name in shape.required if name not in row]:
            hint = f"add it, or give the `{'`, `'.join(shape.key)}` of a built-in row to change that one"
            raise bad_input(f"a new row of {label} needs `{missing[0]}`", at, hint)
        rows = [row, *(r for r in rows if r is not old)]
    return sorted(rows, key=lambda r: numbers(r[str(shape.ordered_by)])) if shape.ordered_by else rows


def tables_with(document: Any, place: Place) -> Tables:
    files = _mapping(document or {}, "the file", {"format", *(file for file, _ in SHAPES)}, place)
    if files.get("format") != FORMAT:
        newer = isinstance(files.get("format"), int) and files["format"] > FORMAT
        hint = "upgrade provision" if newer else f"start the file with `format: {FORMAT}`"
        raise bad_input(f"the file is not in format {FORMAT}", place_of(files, "format", place), hint)
    replaced = {}
    for file in files.keys() - {"format"}:
        at = place_of(files, file, place)
        tables = _mapping(files[file], f"`{file}`", [name for owner, name in SHAPES if owner == file], at)
        for name, given in tables.items():
            label, shape = f"`{file}.{name}`", SHAPES[file, name]
            replaced[file, name] = _laid_over(BUILT_IN.get(file, name), shape, given, label, place_of(tables, name, at))
    return Tables(replaced)
