"""The version tables in `data/`."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from provision.model.versions import numbers

Row = dict[str, Any]


@cache
def _load(name: str) -> dict[str, Any]:
    text = files("provision.stack").joinpath("data", f"{name}.yaml").read_text("utf-8")
    return dict(yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def table(file: str, name: str) -> Any:
    return _load(file)[name]


def row(file: str, name: str, **wanted: Any) -> Row | None:
    return next((r for r in table(file, name) if all(r.get(key) == value for key, value in wanted.items())), None)


def within(version: str, first: str | None, last: str | None) -> bool:
    """Inclusive; None is an open end."""
    key = numbers(version)
    return (first is None or key >= numbers(first)) and (last is None or key <= numbers(last))


def toolkit_row(version: str) -> Row | None:
    return row("cuda", "toolkits", cuda=version)


def driver_floor(cuda: str, native: bool = False) -> str:
    """The oldest driver for a CUDA version: by minor-version compatibility, unless `native`."""
    found = toolkit_row(cuda)
    if found is None:
        return "0"
    return str(found["driver_native"] if native else found.get("driver_minor_compat", found["driver_native"]))
