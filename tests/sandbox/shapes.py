"""Bad behaviour that a test asks of the server, by the start of a location."""

import json
from pathlib import Path
from typing import Any, NamedTuple

FILENAME = "shapes.json"


class Shape(NamedTuple):
    cut_after: int | None = None
    rate: int | None = None
    ignore_range: bool = False
    status: int | None = None
    login: str | None = None


def add(directory: Path, prefix: str, shape: Shape) -> None:
    # Renamed into place, since the server may read it at any moment.
    partial = directory / f"{FILENAME}.partial"
    partial.write_text(json.dumps({**_read(directory), prefix: shape}))
    partial.replace(directory / FILENAME)


def clear(directory: Path) -> None:
    (directory / FILENAME).unlink(missing_ok=True)


def find(directory: Path, location: str) -> Shape:
    """The shape with the longest prefix that fits."""
    shapes = _read(directory)
    prefix = max(filter(location.startswith, shapes), key=len, default=None)
    return Shape() if prefix is None else Shape(*shapes[prefix])


def _read(directory: Path) -> dict[str, Any]:
    try:
        return json.loads((directory / FILENAME).read_text())
    except FileNotFoundError:
        return {}
