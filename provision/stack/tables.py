"""The version tables in `data/`, with a user's own rows laid over them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from provision.model.versions import cut, numbers

Row = dict[str, Any]


@cache
def _load(name: str) -> dict[str, Any]:
    text = Path(__file__).with_name("data").joinpath(f"{name}.yaml").read_text("utf-8")
    return dict(yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


@cache
def within(version: str, first: str | None, last: str | None) -> bool:
    """Inclusive; None is an open end."""
    key = numbers(version)
    return (first is None or key >= numbers(first)) and (last is None or key <= numbers(last))


class Tables:
    def __init__(self, replaced: Mapping[tuple[str, str], list[Row]] | None = None) -> None:
        self._replaced = replaced or {}
        # The search for a fix asks the same few things thousands of times.
        self.row = cache(self._row)
        self.driver_floor = cache(self._driver_floor)

    def get(self, file: str, name: str) -> Any:
        return self._replaced.get((file, name)) or _load(file)[name]

    def _row(self, file: str, name: str, **wanted: Any) -> Row | None:
        rows = self.get(file, name)
        return next((r for r in rows if all(r.get(key) == value for key, value in wanted.items())), None)

    def toolkit(self, version: str) -> Row | None:
        return self.row("cuda", "toolkits", cuda=version)

    def _driver_floor(self, cuda: str, native: bool = False, windows: bool = False) -> str:
        """The oldest driver for a CUDA version: by minor-version compatibility, unless `native`."""
        own = self.row("cuda", "windows", cuda=cuda) if windows else None
        series = [r for r in self.get("cuda", "toolkits") if cut(r["cuda"], 1) == cut(cuda, 1)]
        found = own or self.toolkit(cuda) or next(reversed(series), None)
        if found is None:
            return "0"
        floor: str = found["driver_native"]
        floor = floor if native else min(floor, str(found.get("driver_minor_compat", floor)), key=numbers)
        return str(cut(floor, 1) if windows and not own else floor)


BUILT_IN = Tables()
