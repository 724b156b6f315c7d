"""The `find` task."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.model.paths import is_within
from provision.resources.arguments import arg, path_on_host
from provision.resources.base import Resource
from provision.resources.files.probe import ALGORITHMS, FileProbe, is_untouched
from provision.resources.modes import apply_mode
from provision.resources.state import State
from provision.transport.calls import Call

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


@dataclass(frozen=True, kw_only=True)
class Find(FileProbe):
    """Lists the files that match. The result has `matched`, and `files` with the keys of `stat` for each."""

    paths: tuple[str, ...] = arg("items", "The folders to look in", aliases=("path", "name"))
    patterns: tuple[str, ...] = arg("items", "A name must match one of these shell patterns", (), aliases=("pattern",))
    excludes: tuple[str, ...] = arg("items", "A name must match none of these", (), aliases=("exclude",))
    use_regex: bool = arg("bool", "`patterns` and `excludes` are regular expressions", False)
    file_type: str = arg("name", "What to list", "file", choices=("any", "directory", "file", "link"))
    recurse: bool = arg("bool", "Look in subfolders too", False)
    depth: int | None = arg("number", "With `recurse`, how many levels to look at", None)
    follow: bool = arg("bool", "Go into links to folders", False)
    hidden: bool = arg("bool", "List names that start with a dot too", False)
    contains: str | None = arg("regex", "A line of the file must start with a match", None)
    read_whole_file: bool = arg("bool", "`contains` may match anywhere, and across lines", False)
    encoding: str = arg("encoding", "The files' encoding, for `contains`", "utf-8")
    age: str | None = arg("text", "At least this old, as in 2d. With a minus sign, at most", None)
    age_stamp: str = arg("name", "The time that `age` goes by", "mtime", choices=("atime", "ctime", "mtime"))
    size: str | None = arg("text", "At least this large, as in 10m. With a minus sign, at most", None)
    mode: str | None = arg("mode", "The permissions that it must have", None)
    exact_mode: bool = arg("bool", "If false, any one of the permissions in `mode` will do", True)
    limit: int | None = arg("number", "Stop after this many", None)
    get_checksum: bool = arg("bool", "Hash each file's contents", False)
    checksum_algorithm: str = arg("name", "The hash", "sha1", aliases=("checksum", "checksum_algo"), choices=ALGORITHMS)

    @property
    def subject(self) -> str:
        return ", ".join(self.paths)

    def _amount(self, argument: str, units: Mapping[str, int]) -> int | None:
        text = getattr(self, argument)
        if text is None:
            return None
        amount = re.fullmatch(rf"(-?\d+)([{''.join(units)}]?)", text.lower())
        if not amount:
            hint = f"write a whole number, which may end in {', '.join(units)}"
            raise self.origin.error(f"`{argument}` of `find` cannot be `{text}`", hint)
        return int(amount[1]) * units.get(amount[2], 1)

    def expand(self) -> Iterable[Resource]:
        if self.limit == 0:
            raise self.origin.error("`limit` of `find` cannot be 0", "leave it out to list all")
        for pattern in (*self.patterns, *self.excludes) if self.use_regex else ():
            try:
                re.compile(pattern)
            except re.error as error:
                message = f"`{pattern}` is not a regular expression ({error})"
                raise self.origin.error(message, "for a shell pattern, leave out `use_regex`") from None
        self.reads()  # which checks the other arguments
        return [self]

    @property
    def _search_read(self) -> Call[Any]:
        as_given = ("use_regex", "file_type", "follow", "hidden", "contains", "read_whole_file", "encoding")
        query = {name: getattr(self, name) for name in (*as_given, "age_stamp", "exact_mode", "limit")}
        query |= {
            "names": list(self.patterns),
            "excludes": list(self.excludes),
            "depth": self.depth if self.recurse else 1,
            "age": self._amount("age", _SECONDS),
            "size": self._amount("size", _BYTES),
            "mode": apply_mode(self.mode, 0, False) if self.mode else None,
            "checksum": self.checksum_algorithm if self.get_checksum else None,
        }
        paths = [path_on_host(self.origin, path) for path in self.paths]
        return Call(remote.listings.matching_files, paths=paths, query=query).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._search_read]

    def returned(self, state: State) -> Mapping[str, Any]:
        result = self.answer(state, self._search_read)["result"]
        message = "Not all paths examined" if result["skipped_paths"] else "All paths examined"
        return {**result, "matched": len(result["files"]), "msg": message}

    def answer_holds(self, state: State) -> bool:
        folders = self.answer(state, self._search_read)["names"]
        if self.follow or any(is_within(path, folder) for path in state.files for folder in folders):
            return False
        return is_untouched(state, folders)


TASK = Find
