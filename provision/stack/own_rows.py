"""A user's file of rows, checked and laid over the built-in tables."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from provision.model.errors import Place, bad_input, suggest
from provision.model.values import as_typed, place_of
from provision.model.versions import Version
from provision.stack.frameworks.registry import definitions
from provision.stack.row_shapes import Shape
from provision.stack.tables import BUILT_IN, Row, Tables

FILE_NAME = "provision-tables.yaml"
FORMAT = 1


class CellKind(NamedTuple):
    pattern: str
    description: str


CELL_KINDS = {
    "version": CellKind(r"\d+(\.\d+){0,3}(\.post\d+)?", "a version"),
    "minor": CellKind(r"\d+\.\d+", "a version of two numbers"),
    "number": CellKind(r"\d{2,3}", "a number of two or three digits"),
    "id": CellKind(r"[0-9a-f]{4}", "four hexadecimal digits, in lower case"),
    "build": CellKind(r"cu\d{2,3}", "a build such as cu128"),
    "extra": CellKind(r"cuda\d\d", "an extra such as cuda13"),
    "modules": CellKind(r"impossible|optional|required", "`impossible`, `optional` or `required`"),
    "digest": CellKind(r"[0-9a-f]{64}", "a SHA-256 digest"),
    "word": CellKind(r"\w\S*", "one word"),
    "text": CellKind(r"\w.*", "one line of text"),
}

# By file and table. Each framework describes its own tables.
_SYSTEM_SHAPES = {
    "gpus": {
        "products": Shape(
            key=("id",),
            required={"id": "id", "name": "text"},
            optional={"cc": "minor", "listed_from": "version"},
        ),
        "architectures": Shape(
            key=("cc",),
            required={"arch": "word", "cc": "[minor]", "first_cuda": "minor", "open_modules": "modules"},
            optional={"last_cuda": "minor", "first_driver": "number", "last_driver": "number"},
        ),
    },
    "ubuntu": {
        "releases": Shape(
            key=("release",),
            required={
                "release": "minor",
                "glibc": "minor",
                "gcc": "version",
                "keyring": "word",
                "nvidia": "[number]",
                "distro": "[number]",
            },
            optional={"server_only": "[number]"},
            ordered_by="release",
        ),
    },
    "cuda": {
        "toolkits": Shape(
            key=("cuda",),
            required={"cuda": "minor", "driver_native": "version", "ubuntu": "[minor]"},
            optional={"driver_minor_compat": "version", "max_gcc": "version", "local_installer": "word"},
            ordered_by="cuda",
        ),
    },
    "cudnn": {
        "releases": Shape(
            key=("cudnn",),
            required={"cudnn": "version", "cuda": "[version]"},
            optional={"sha256": "{digest}"},
            ordered_by="cudnn",
        ),
    },
}


def _shapes_by_file() -> dict[str, Mapping[str, Shape]]:
    shapes: dict[str, Mapping[str, Shape]] = dict(_SYSTEM_SHAPES)
    for definition in definitions():
        if definition.table_shapes:
            shapes[definition.name] = definition.table_shapes
    return shapes


def _checked_mapping(value: Any, subject: str, known_keys: Collection[str], place: Place) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise bad_input(f"{subject} must be a mapping", place, "write `name: value` entries")
    for key in value:
        if key not in known_keys:
            raise bad_input(f"unknown key `{key}` in {subject}", place_of(value, key, place), suggest(key, known_keys))
    return value


def _checked_cell(column: str, kind: str, value: Any, place: Place) -> Any:
    """Return the cell as the built-in tables would have it, with numbers as text."""
    if kind.startswith("["):
        items = value if isinstance(value, list) else [value]
        if not items:
            raise bad_input(f"`{column}` is empty", place, "list at least one")
        return sorted((_checked_cell(column, kind.strip("[]"), item, place) for item in items), key=Version)

    if kind.startswith("{"):
        if not isinstance(value, dict):
            raise bad_input(f"`{column}` must be a mapping", place, "give a value for each CUDA label")
        return {as_typed(key): _checked_cell(column, kind.strip("{}"), item, place) for key, item in value.items()}

    if kind == "flag":
        if not isinstance(value, bool):
            raise bad_input(f"`{column}` must be true or false", place, "write `true` or `false`")
        return value

    if not isinstance(value, str | int | float) or not re.fullmatch(CELL_KINDS[kind].pattern, as_typed(value)):
        raise bad_input(f"`{column}` cannot be `{value}`", place, f"write {CELL_KINDS[kind].description}")
    return as_typed(value)


def _checked_row(entry: Any, shape: Shape, label: str, place: Place) -> Row:
    kinds = shape.required | shape.optional | {"unverified": "flag"}
    cells = _checked_mapping(entry, f"a row of {label}", kinds, place)
    row = {}
    for column, value in cells.items():
        row[column] = _checked_cell(column, kinds[column], value, place_of(cells, column, place))
    return row


def _row_with_same_key(rows: list[Row], given: Row, shape: Shape) -> Row | None:
    for row in rows:
        if all(row[column] == given.get(column) for column in shape.key):
            return row
    return None


def _laid_over(built_in: list[Row], shape: Shape, entries: Any, label: str, place: Place) -> list[Row]:
    """Return the table with the user's rows in it. A row with the key of an earlier one changes that one."""
    if not isinstance(entries, list):
        raise bad_input(f"{label} must be a list of rows", place, "start each row with `- `")
    rows = list(built_in)
    for index, entry in enumerate(entries):
        entry_place = place_of(entries, index, place)
        given = _checked_row(entry, shape, label, entry_place)
        old = _row_with_same_key(rows, given, shape)
        new = {**(old or {}), "unverified": False, **given}
        for column in shape.required:
            if column not in new:
                key = ", ".join(f"`{name}`" for name in shape.key)
                hint = f"add it, or give the {key} of a built-in row to change that one"
                raise bad_input(f"a new row of {label} needs `{column}`", entry_place, hint)
        rows = [new, *(row for row in rows if row is not old)]

    if order := shape.ordered_by:
        rows.sort(key=lambda row: Version(row[order]))
    return rows


def _check_format(files: dict[str, Any], place: Place) -> None:
    number = files.get("format")
    if number == FORMAT:
        return
    is_newer = isinstance(number, int) and number > FORMAT
    hint = "upgrade provision" if is_newer else f"start the file with `format: {FORMAT}`"
    raise bad_input(f"the file is not in format {FORMAT}", place_of(files, "format", place), hint)


def tables_with(document: Any, place: Place) -> Tables:
    """Return the built-in tables with the rows of this YAML document laid over them."""
    shapes = _shapes_by_file()
    files = _checked_mapping(document or {}, "the file", ["format", *shapes], place)
    _check_format(files, place)
    replaced = {}
    for file in files:
        if file == "format":
            continue
        file_place = place_of(files, file, place)
        tables = _checked_mapping(files[file], f"`{file}`", shapes[file], file_place)
        for name, entries in tables.items():
            table_place = place_of(tables, name, file_place)
            built_in = BUILT_IN.get(file, name)
            replaced[file, name] = _laid_over(built_in, shapes[file][name], entries, f"`{file}.{name}`", table_place)
    return Tables(replaced)
