"""One use of a lookup, and what lookups share: finding files, and reading `key=value` in a term."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.inventory.templating.evaluation import LookupFailed, LookupLacksFile, Unsupported, Variables
from provision.inventory.text import shown
from provision.model.errors import suggest
from provision.model.values import parse_bool

_INLINE_OPTION = re.compile(r"(?s)(\w+)=(.*)")


@dataclass(frozen=True)
class LookupCall:
    name: str
    scope: Variables
    terms: list[Any]
    options: dict[str, Any]
    subfolder: str | None = None  # where `first_found` looks in a loop, which depends on the task

    def check_options(self, given: Collection[str], known: Collection[str]) -> None:
        for option in given:
            if option not in known:
                hint = suggest(option, known) if known else "remove it"
                raise Unsupported(f"the `{self.name}` lookup has no option `{option}`", hint)

    def texts(self) -> list[str]:
        """Return the terms, each of which must be one text or number."""
        for term in self.terms:
            if term is None or isinstance(term, list | dict):
                hint = "give each as an argument of its own; `*names` does that for a list"
                raise LookupFailed(f"the `{self.name}` lookup takes text, and was given something else", hint)
        return [str(term) for term in self.terms]

    def with_inline_options(self, term: str, defaults: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return what a term such as `user section=db` has before its options, and all options with their defaults."""
        words = []
        inline = {}
        lexer = shlex.shlex(term, posix=True)
        lexer.whitespace_split = True
        lexer.commenters = lexer.escape = ""
        for word in lexer:
            if option := _INLINE_OPTION.fullmatch(word):
                inline[option[1]] = option[2]
            else:
                words.append(word)
        self.check_options(inline, defaults)
        return " ".join(words), defaults | self.options | inline

    def candidates(self, name: str, subfolder: str | None) -> list[Path]:
        """Return the paths that a name may stand for, in the order in which Ansible tries them."""
        path = Path(os.path.expanduser(name))
        if path.is_absolute():
            return [path]
        paths = []
        for folder in self.scope.search_path():
            if subfolder and path.parts[:1] != (subfolder,):
                paths.append(folder / subfolder / path)
            paths.append(folder / path)
        return [Path(os.path.abspath(path)) for path in paths]

    def find(self, name: str, subfolder: str | None = "files") -> Path | None:
        return next((path for path in self.candidates(name, subfolder) if os.path.exists(path)), None)

    def need_file(self, name: str, subfolder: str = "files") -> Path:
        path = self.find(name, subfolder)
        if path is None:
            expected = shown(self.candidates(name, subfolder)[0])
            raise LookupLacksFile(f"the `{self.name}` lookup cannot find {name}", f"put it at {expected}")
        return path

    @property
    def base_folder(self) -> Path:
        """The playbook's folder, or else the inventory's. Commands run there, and new files go there."""
        for variable in ("playbook_dir", "inventory_dir"):
            folder = self.scope.get(variable)
            if folder:
                return Path(folder)
        return Path.cwd()


def is_on(option: Any) -> bool:
    return bool(parse_bool(option))
