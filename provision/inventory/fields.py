"""Reads one value as a certain type, with errors that cite where it was written."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from provision.inventory.lookalikes import lookalike_hint
from provision.model.errors import Citation, InputError, Place, Problem, suggest
from provision.model.secrets import MASK, redact
from provision.model.values import ControllerFile, Vault, as_typed, parse_bool, place_of

# The `\` and `$` are for accounts of a Windows domain, such as LAB\ann.
ACCOUNT_NAME = r"\w[\w.@\\$-]*"
_LONGEST_QUOTED_VALUE = 100
_VERSION = re.compile(r"[0-9]{1,6}(\.[0-9]{1,6}){0,3}")
_SHA256 = r"(sha256:)?[0-9a-fA-F]{64}"
_URL = r"https?://[^\s/\"'\\]+(/[^\s\"'\\]*)?"
# https://me:pass/word@host. A port and a path, as in https://host:8080/a@b, do not count.
_SLASH_IN_PASSWORD = re.compile(r"https?://[\w.%+-]*:(?!\d+/)[^@]*/.*@")
_TRAILING_COMMENT = re.compile(r"\s[#;]")


@dataclass(frozen=True)
class Field:
    """A value from a user's file, with its name and place. Each reading method raises InputError if it does not fit."""

    name: str
    value: Any
    place: Place

    def __post_init__(self) -> None:
        if isinstance(self.value, Vault):
            self.value.refuse()

    @property
    def cite(self) -> Citation:
        """The place, with the name and a plain value. A list or mapping is not quoted."""
        if self.value is None or isinstance(self.value, dict | list):
            return Citation(self.place, f"{self.name}:")
        quoted = redact(as_typed(self.value))[:_LONGEST_QUOTED_VALUE]
        return Citation(self.place, f"{self.name}: {quoted}".rstrip())

    def error(self, message: str, hint: str) -> InputError:
        """Return an error that cites this field. If the value has stray text in it, the hint is about that instead."""
        return InputError(Problem(message, (self.cite,), hint=self._stray_text_hint() or hint))

    def _stray_text_hint(self) -> str:
        if not isinstance(self.value, str):
            return ""
        is_from_yaml = self.place.file.endswith("ml")  # .yml or .yaml
        if not is_from_yaml and _TRAILING_COMMENT.search(self.value):
            return "under [group:vars] a comment is part of the value; move it to a line of its own"
        return lookalike_hint(self.value)

    def text(self) -> str:
        """Return a word or a number as it was typed."""
        if self.value is None or isinstance(self.value, dict | list | bool):
            raise self.error(f"`{self.name}` must be one word or number", "quote it if it is text")
        return as_typed(self.value).strip()

    def matching(self, pattern: str, what: str, hint: str) -> str:
        """Return the text, which must match the pattern. `what` completes "... is not", as `a port` does."""
        text = self.text()
        if not re.fullmatch(pattern, text):
            raise self.error(f"`{text}` is not {what}", hint)
        return text

    def choice(self, *choices: str) -> str:
        """Return the one of the choices that the value is, in whatever case it was typed."""
        word = as_typed(self.value).strip().lower()
        if word in choices:
            return word
        if isinstance(self.value, bool):  # the user may have typed `no` or `off`, so `False` is not quoted
            raise self.error(f"`{self.name}` is not a yes-or-no setting", suggest(word, choices))
        raise self.error(f"`{self.name}` cannot be `{self.value}`", suggest(word, choices))

    def flag(self) -> bool:
        answer = parse_bool(self.value)
        if answer is None:
            raise self.error(f"`{self.name}` must be true or false", "write `true` or `false`")
        return answer

    def version(self, example: str, *words: str) -> str:
        """Return a dotted version, or one of the words that may stand in for it, such as `auto`."""
        text = "" if self.value is None else as_typed(self.value).strip().lower()
        if text in words or _VERSION.fullmatch(text):
            return text
        hint = f"write one such as `{example}`"
        for word in words:
            hint += f", or `{word}`"
        raise self.error(f"`{self.name}` must be a version", hint)

    def sha256(self) -> str:
        digest = self.matching(_SHA256, "a SHA-256 digest", "copy it from `sha256sum FILE`")
        return digest.removeprefix("sha256:").lower()

    def url(self) -> str:
        text = self.text()
        if _SLASH_IN_PASSWORD.match(text):
            raise self.error("the URL's password has a `/`", "write it as `%2F`")
        field = self
        if "://" not in text:
            # This will be refused, and with no scheme in front of it a login would not be masked in the error.
            field = replace(self, value=re.sub(".*@", f"{MASK}@", text))
        return field.matching(_URL, "a URL", "start it with https:// or http://, with no spaces")

    def file_or_url(self, folder: Path) -> str:
        return self.url() if "://" in self.text() else self.file(folder)

    def file(self, folder: Path) -> ControllerFile:
        """Return the path of a file that exists on the controller. A relative path starts from `folder`."""
        path = folder / os.path.expanduser(self.text())
        if not path.is_file():
            raise self.error(f"{path} does not exist", "check the path; paths are relative to the inventory")
        return ControllerFile(path.absolute())

    def items(self) -> list["Field"]:
        """Return the items of a list. One value stands for a list of one."""
        if self.value is None:
            return []
        if isinstance(self.value, dict):
            raise self.error(f"`{self.name}` must be a list", "write `[a, b]`, or each `- item` on a line of its own")
        if not isinstance(self.value, list):
            return [self]
        items = []
        for index, item in enumerate(self.value):
            items.append(Field(self.name, item, place_of(self.value, index, self.place)))
        return items

    def words(self) -> list["Field"]:
        """Return the items of a list of names. It may also be one text with commas, as INI files and `-e` have it."""
        if isinstance(self.value, str):
            return [Field(self.name, word, self.place) for word in self.value.split(",") if word.strip()]
        return self.items()

    def entries(self) -> dict[str, "Field"]:
        """Return the entries of a mapping, whatever their keys."""
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"`{self.name}` must be a mapping", "write `name: value` entries")
        entries = {}
        for key, value in self.value.items():
            name = as_typed(key)
            entries[name] = Field(name, value, place_of(self.value, key, self.place))
        return entries

    def keys(self, known: Collection[str]) -> dict[str, "Field"]:
        """Return the entries of a mapping that may have only the known keys."""
        entries = self.entries()
        problems: list[Problem] = []
        for key, entry in entries.items():
            if key in known:
                continue
            if ":" in key and entry.value is None:
                hint = "put a space after the colon"
            else:
                hint = lookalike_hint(key) or suggest(key, known)
            problems += entry.error(f"unknown key `{key}` in `{self.name}`", hint).problems
        if problems:
            raise InputError(*problems)
        return entries

    def long_form(self, short: str, known: Collection[str]) -> dict[str, "Field"]:
        """Return the entries of a setting with two forms: `cuda: 12.8` is short for `cuda: {version: 12.8}`.

        `short` is the key that a plain value stands for.
        """
        if isinstance(self.value, dict):
            return self.keys(known)
        return {short: self}
