"""Reads the arguments of `setup()` in a setup.py, without running it."""

import ast
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from typing import Any

_VERSION_SIGN = re.compile(r"[<>=!~]=|[<>]")
_AFTER_NAME = re.compile(r"[^\w.-].*")


class NotLiteral(Exception):
    """Only running the script would give this value."""


class SetupScript:
    def __init__(self, text: str) -> None:
        self._tree = _parse(text)
        self._assignments: dict[str, list[ast.expr]] = defaultdict(list)
        self._added_entries: dict[str, list[tuple[ast.expr, ast.expr]]] = defaultdict(list)  # as by `extras["a"] = ...`
        self._changed_names: set[str] = set()  # as by `requires.append(...)`
        self._arguments: dict[str | None, ast.expr] = {}  # None stands for `**more`
        self.imports: set[str] = set()
        self.texts: list[str] = []  # every string in it
        self.has_guessed = False  # a value was taken from `_requirement_named`
        for node in ast.walk(self._tree):
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names=names):
                self.imports.update(alias.name.partition(".")[0] for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                self.imports.add(module.partition(".")[0])
            case ast.Constant(value=str(text)):
                self.texts.append(text)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._assignments[name].append(value)
            case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=key)], value=value):
                self._added_entries[name].append((key, value))
            case ast.AugAssign(target=ast.Name(id=name)):
                self._changed_names.add(name)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend" | "remove" | "update")):
                self._changed_names.add(name)
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup"), keywords=keywords):
                self._arguments.update({keyword.arg: keyword.value for keyword in keywords})

    @property
    def shows_all_arguments(self) -> bool:
        return bool(self._tree.body) and None not in self._arguments

    def argument(self, name: str) -> Any:
        """Return the value of one of `setup()`'s arguments, or None if it is not given. Raises NotLiteral."""
        if name not in self._arguments:
            return None
        return self._value(self._arguments[name], frozenset())

    def _value(self, node: ast.expr | None, open_names: frozenset[str]) -> Any:
        """`open_names` are the variables that are being looked up, so that `a = a + [...]` comes to an end."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item, open_names) for item in items]
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return {str(self._value(key, open_names)): self._value(value, open_names) for key, value in pairs}
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                first = self._value(left, open_names)
                second = self._value(right, open_names)
                if isinstance(first, list) and isinstance(second, list):
                    return first + second
            case ast.Name(id=name) if name not in self._changed_names | open_names:
                if len(self._assignments[name]) == 1:
                    return self._variable(name, open_names | {name})
            case ast.Subscript(value=ast.Name(id=name) as table, slice=ast.Constant(value=str(key))):
                return self._entry(name, table, key, open_names)
            case ast.Call(func=ast.Name(), args=[_, *_] as names, keywords=[]):
                return [self._requirement_named(self._value(name, open_names)) for name in names]
        raise NotLiteral

    def _variable(self, name: str, open_names: frozenset[str]) -> Any:
        value = self._value(self._assignments[name][0], open_names)
        if isinstance(value, dict):
            for key, entry in self._added_entries[name]:
                with suppress(NotLiteral):
                    value[str(self._value(key, open_names))] = self._value(entry, open_names)
        return value

    def _entry(self, name: str, table: ast.expr, key: str, open_names: frozenset[str]) -> Any:
        for its_key, entry in self._added_entries[name]:
            label = f"{name}[{key}]"
            if isinstance(its_key, ast.Constant) and its_key.value == key and label not in open_names:
                return self._value(entry, open_names | {label})
        with suppress(NotLiteral):
            entries = self._value(table, open_names)
            if isinstance(entries, dict) and key in entries:
                return entries[key]
        return self._requirement_named(key)

    def _requirement_named(self, name: Any) -> str:
        """Many scripts keep all their pins in one list, and pick from it with `deps["torch"]` or `pick("torch")`."""
        for values in self._assignments.values():
            for listed in values:
                items = listed.elts if isinstance(listed, ast.List) else []
                texts = [str(item.value) for item in items if isinstance(item, ast.Constant)]
                if not any(_VERSION_SIGN.search(text) for text in texts):
                    continue
                for text in texts:
                    if _AFTER_NAME.sub("", text) == name or _VERSION_SIGN.split(text)[0] == name:
                        self.has_guessed = True
                        return text
        raise NotLiteral


def _parse(text: str) -> ast.Module:
    """Return the script's tree. One that today's Python cannot read, as one for Python 2, gives an empty tree."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the script's own escapes, which are not the user's concern
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return ast.Module([], [])
