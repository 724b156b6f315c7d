"""The version tables in `data/`, with a user's own rows laid over them."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from provision.model.versions import Version

Row = dict[str, Any]

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


@cache
def _load(file: str) -> dict[str, Any]:
    path = Path(__file__).with_name("data") / f"{file}.yaml"
    return dict(yaml.load(path.read_text("utf-8"), Loader=_LOADER))


@cache
def within(version: str, first: str | None, last: str | None) -> bool:
    """Return whether the version is in the range, ends included. None is an open end."""
    if first is not None and Version(version) < Version(first):
        return False
    return last is None or Version(version) <= Version(last)


class NewRow(NamedTuple):
    file: str
    table: str
    row: Row


class Tables:
    """A table is named by its file and by its key in that file, as in `("cuda", "toolkits")`."""

    def __init__(self, replaced: Mapping[tuple[str, str], list[Row]] | None = None) -> None:
        self._replaced = replaced or {}
        # The search for a fix asks the same few things thousands of times.
        self.row = cache(self._row)
        self.driver_floor = cache(self._driver_floor)

    def get(self, file: str, name: str) -> Any:
        return self._replaced.get((file, name)) or _load(file)[name]

    def with_rows(self, rows: Sequence[NewRow]) -> "Tables":
        """Return the tables with these rows at their ends."""
        replaced = dict(self._replaced)
        for file, name, row in rows:
            old_rows = replaced.get((file, name)) or self.get(file, name)
            replaced[file, name] = old_rows if row in old_rows else [*old_rows, row]
        return Tables(replaced) if rows else self

    def _row(self, file: str, name: str, **wanted: Any) -> Row | None:
        """Return the table's first row that has these values."""
        rows: list[Row] = self.get(file, name)
        for row in rows:
            if all(row.get(column) == value for column, value in wanted.items()):
                return row
        return None

    def toolkit(self, version: str) -> Row | None:
        return self.row("cuda", "toolkits", cuda=version)

    def ubuntu(self, release: str | None) -> Row | None:
        return self.row("ubuntu", "releases", release=release)

    def _newest_toolkit_of_major(self, cuda: str) -> Row | None:
        rows = [row for row in self.get("cuda", "toolkits") if Version(row["cuda"]).series(1) == cuda.split(".")[0]]
        return rows[-1] if rows else None

    def _driver_floor(self, cuda: str, native: bool = False, windows: bool = False) -> str:
        """Return the oldest driver for a CUDA version: by minor-version compatibility, unless `native`."""
        windows_row = self.row("cuda", "windows", cuda=cuda) if windows else None
        row = windows_row or self.toolkit(cuda) or self._newest_toolkit_of_major(cuda)
        if row is None:
            # A major that came out after the tables needs a driver that did too.
            newest = self.get("cuda", "toolkits")[-1]
            is_newer = Version(cuda) > Version(newest["cuda"])
            return str(Version(newest["driver_native"]).major + 1) if is_newer else "0"
        floor: str = row["driver_native"]
        if not native and "driver_minor_compat" in row:
            floor = min(floor, str(row["driver_minor_compat"]), key=Version)
        if windows and not windows_row:
            return Version(floor).series(1)  # of a Linux driver's version, only the branch holds on Windows
        return floor


BUILT_IN = Tables()
