"""Typed reading of one value, with errors that cite where it was written."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provision.inventory.yaml_file import lookalike_hint
from provision.model.errors import Citation, InputError, Place, Problem, suggest
from provision.model.secrets import redact
from provision.model.values import ControllerFile, Vault, as_typed, parse_bool, place_of

_VERSION = re.compile(r"[0-9]{1,6}(\.[0-9]{1,6}){0,3}")
_URL = re.compile(r"https?://[^\s/\"'\\]+(/[^\s\"'\\]*)?")


@dataclass(frozen=True)
class Field:
    name: str
    value: Any
    place: Place

    def __post_init__(self) -> None:
        if isinstance(self.value, Vault):
            self.value.refuse()

    @property
    def cite(self) -> Citation:
        simple = not isinstance(self.value, dict | list) and self.value is not None
        return Citation(self.place, f"{self.name}: {redact(as_typed(self.value))[:100] if simple else ''}".rstrip())

    def error(self, message: str, hint: str) -> InputError:
        text = self.value if isinstance(self.value, str) else ""
        commented = "under [group:vars] a comment is part of the value; move it to a line of its own"
        stray = commented if re.search(r"\s[#;]", text) and not self.place.file.endswith("ml") else lookalike_hint(text)
        return InputError(Problem(message, (self.cite,), hint=stray or hint))

    def text(self) -> str:
        if self.value is None or isinstance(self.value, dict | list | bool):
            raise self.error(f"`{self.name}` must be one word or number", "quote it if it is text")
        return as_typed(self.value).strip()

    def matching(self, pattern: str, what: str, hint: str) -> str:
        if not re.fullmatch(pattern, self.text()):
            raise self.error(f"`{self.text()}` is not {what}", hint)
        return self.text()

    def choice(self, *choices: str) -> str:
        word = as_typed(self.value).strip().lower()
        if word not in choices:
            raise self.error(f"`{self.name}` cannot be `{self.value}`", suggest(word, choices))
        return word

    def flag(self) -> bool:
        if (answer := parse_bool(self.value)) is None:
            raise self.error(f"`{self.name}` must be true or false", "write `true` or `false`")
        return answer

    def version(self, example: str, *words: str) -> str:
        text = "" if self.value is None else as_typed(self.value).strip().lower()
        if text not in words and not _VERSION.fullmatch(text):
            others = "".join(f", or `{word}`" for word in words)
            raise self.error(f"`{self.name}` must be a version", f"write one such as `{example}`{others}")
        return text

    def sha256(self) -> str:
        digest = self.matching(r"(sha256:)?[0-9a-fA-F]{64}", "a SHA-256 digest", "copy it from `sha256sum FILE`")
        return digest.removeprefix("sha256:").lower()

    def url(self) -> str:
        if re.match(r"https?://[\w.%+-]*:(?!\d+/)[^@]*/.*@", text := self.text()):
            raise self.error("the URL's password has a `/`", "write it as `%2F`")
        shown = self if "://" in text else replace(self, value=re.sub(".*@", "***@", text))
        return shown.matching(_URL.pattern, "a URL", "start it with https:// or http://, with no spaces")

    def file_or_url(self, folder: Path) -> str:
        return self.url() if "://" in self.text() else self.file(folder)

    def file(self, folder: Path) -> ControllerFile:
        path = folder / os.path.expanduser(self.text())
        if not path.is_file():
            raise self.error(f"{path} does not exist", "paths are relative to the inventory")
        return ControllerFile(path.absolute())

    def items(self) -> list["Field"]:
        """A list; one value stands for a list of one."""
        if isinstance(self.value, dict):
            raise self.error(f"`{self.name}` must be a list", "write `[a, b]`, or one `- item` a line")
        if not isinstance(self.value, list):
            return [] if self.value is None else [self]
        return [Field(self.name, x, place_of(self.value, i, self.place)) for i, x in enumerate(self.value)]

    def words(self) -> list["Field"]:
        """A list of names, which may also be one text with commas, as INI files and `-e` have it."""
        if isinstance(self.value, str):
            return [Field(self.name, word, self.place) for word in self.value.split(",") if word.strip()]
        return self.items()

    def entries(self) -> dict[str, "Field"]:
        if self.value is not None and not isinstance(self.value, dict):
            raise self.error(f"`{self.name}` must be a mapping", "write `name: value` entries")
        return {
            as_typed(key): Field(as_typed(key), value, place_of(self.value, key, self.place))
            for key, value in (self.value or {}).items()
        }

    def keys(self, known: Collection[str]) -> dict[str, "Field"]:
        """A mapping with only known keys."""
        entries = self.entries()
        problems: list[Problem] = []
        for key, entry in entries.items():
            if key not in known:
                glued = ":" in key and entry.value is None
                hint = "put a space after the colon" if glued else lookalike_hint(key) or suggest(key, known)
                problems += entry.error(f"unknown key `{key}` in `{self.name}`", hint).problems
        if problems:
            raise InputError(*problems)
        return entries

    def long_form(self, short: str, known: Collection[str]) -> dict[str, "Field"]:
        """The keys of a setting whose plain value stands for its `short` key."""
        return self.keys(known) if isinstance(self.value, dict) else {short: self}
