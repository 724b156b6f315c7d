"""`{{ }}` in users' values. Variables are evaluated when first used, as in Ansible."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2

from provision.inventory.templating.budget import METER, Budget, OverLimit, measure, tick
from provision.inventory.templating.errors import PastLimit, UndefinedVariable, explain, place_in_file
from provision.inventory.templating.jinja import (
    SCOPE,
    LazyVariables,
    Undefined,
    environment_for,
    split_header,
)
from provision.inventory.text import read_text
from provision.model.errors import InputError, Place, bad_input
from provision.model.secrets import remember_secrets_in
from provision.model.values import HEADER, NOWHERE, PlacedDict, PlacedList, Template

OMIT = "\0omit"
# The templates and variables that have gone past a limit, so that they are not tried again for the next host.
# The key is the template's text or the variable's name, with the place where it was written.
Refusals = dict[tuple[str, Place], PastLimit]


class NotKnownYet(Exception):
    """A template has used a value that is not known yet. It is no Jinja error, so `default()` does not swallow it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Unknown:
    """Stands for a variable that will have a value later, such as a fact before the host has been read."""

    reason: str  # completes "it depends on ..."


NO_FACTS = Unknown("the host's facts")


@lru_cache(maxsize=4096)
def _compile(source: str, environment: jinja2.Environment, literal_backslashes: bool) -> jinja2.Template:
    if literal_backslashes and "\\" in source:
        source = _doubling_backslashes(source, environment)
    return environment.from_string(source)


def _doubling_backslashes(source: str, environment: jinja2.Environment) -> str:
    """As in Ansible, a backslash in a string inside `{{ }}` is itself, since YAML has had its escapes."""
    pieces = []
    is_in_braces = False
    # The lexer drops a closing newline, and so does the one that reads the result.
    for _, kind, text in environment.lex(source + "\n"):
        tick()
        if kind == "variable_begin":
            is_in_braces = True
        elif kind == "variable_end":
            is_in_braces = False
        elif kind == "string" and is_in_braces:
            text = text.replace("\\", "\\\\")
        pieces.append(text)
    return "".join(pieces)


def _with_newlines_of(source: str, text: str) -> str:
    """Jinja drops a closing newline; as in Ansible, the result ends with at least as many as its source."""
    wanted = len(source) - len(source.rstrip("\n"))
    present = len(text) - len(text.rstrip("\n"))
    return text + "\n" * max(wanted - present, 0)


class Lazy:
    """A variable that is computed only if something uses it."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self.compute = compute


class Scope(LazyVariables):
    """Variables, evaluated on first use. With `as_written`, `{{ 3.10 }}` keeps its zero."""

    def __init__(
        self,
        raw: Mapping[str, Any],
        as_written: bool = False,
        missing_hint: str = "",
        refusals: Refusals | None = None,
    ) -> None:
        self._raw = raw
        self._as_written = as_written
        self._missing_hint = missing_hint
        self._refusals = {} if refusals is None else refusals
        self._budget = Budget()
        self._active: list[str] = []
        # Each value is kept with the epoch in which it was evaluated.
        self._values: dict[str, tuple[int, Any]] = {}
        # The items of a loop share the values that do not depend on the item.
        self._extra: Mapping[str, Any] = {}
        self._shared = self._values
        self._for_loops: dict[tuple[str, ...], dict[str, tuple[int, Any]]] = {}
        self._uses_of_extra = 0

    def __iter__(self) -> Iterator[str]:
        """As in Ansible, these are the variables that are plain data."""
        for name, value in self._raw.items():
            if name not in ("hostvars", "lookup", "omit") and not isinstance(value, Lazy) and value is not NO_FACTS:
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __getitem__(self, name: str) -> Any:
        """Return a variable as templates see it, where one that is built on an undefined one is undefined too."""
        try:
            return self.value_of(name)
        except UndefinedVariable as error:
            return Undefined(hint=name, exc=lambda _, error=error: error)  # type: ignore[arg-type]

    def value_of(self, name: str) -> Any:
        for values in (self._shared, self._values):
            if name in values and values[name][0] == METER.epoch:
                if values is not self._shared:
                    self._uses_of_extra += 1
                return values[name][1]
        uses_before = self._uses_of_extra
        if name in self._extra:
            self._uses_of_extra += 1
        value = self._compute(name)
        values = self._shared if self._uses_of_extra == uses_before else self._values
        values[name] = (METER.epoch, value)
        return value

    def _compute(self, name: str) -> Any:
        raw = self._raw[name]
        if name in self._active:
            chain = " -> ".join([*self._active[self._active.index(name) :], name])
            place = getattr(raw, "place", None)
            raise bad_input(f"`{name}` is defined by itself: {chain}", place, "rename one of them")
        if isinstance(raw, Unknown):
            raise NotKnownYet(raw.reason)
        if isinstance(raw, Lazy):
            with METER.turn, METER.paused():
                return raw.compute()
        self._active.append(name)
        try:
            return self.resolve_noting_secrets(raw, name)
        finally:
            self._active.pop()

    def overlaid_with(self, variables: Mapping[str, Any]) -> "Scope":
        """Return a scope in which these variables win. It counts against the same budget."""
        raw = ChainMap[str, Any](dict(variables), self._raw)  # type: ignore[arg-type]
        inner = Scope(raw, self._as_written, self._missing_hint, self._refusals)
        inner._budget = self._budget
        return inner

    def for_loop_item(self, variables: Mapping[str, Any]) -> "Scope":
        """Return a scope for one item of a loop. The items share the values that do not depend on `variables`."""
        inner = self.overlaid_with(variables)
        inner._extra = variables
        inner._shared = self._for_loops.setdefault(tuple(variables), {})
        return inner

    def resolve(self, value: Any) -> Any:
        """Return the value with every template in it evaluated."""
        if isinstance(value, Template):
            return self._evaluate(value, value.place, literal_backslashes=True)
        if isinstance(value, dict):
            mapping = {key: self.resolve(item) for key, item in value.items()}
            return value.with_values(mapping) if isinstance(value, PlacedDict) else mapping
        if isinstance(value, list):
            items = [self.resolve(item) for item in value]
            return value.with_values(items) if isinstance(value, PlacedList) else items
        return value

    def resolve_noting_secrets(self, raw: Any, name: str = "") -> Any:
        """Resolve a value, and have the secrets in it masked from now on.

        Searching a large result can take longer than making it did, so it counts against the same limit.
        """
        place = getattr(raw, "place", NOWHERE)
        self._raise_if_refused(name, place)
        value = self.resolve(raw)
        if not isinstance(value, dict | list):
            remember_secrets_in(value, name)
            return value
        with self._metered(name, place):
            try:
                remember_secrets_in(value, name, check_time=tick)
            except OverLimit as error:
                raise self._explain(error, place) from None
        return value

    def render_file(self, path: Path, name: str) -> str:
        # Included files are looked for where Ansible looks, in its order.
        tops = [Path(self._raw[variable]) for variable in ("role_path", "inventory_dir") if variable in self._raw]
        folders = []
        for top in (*tops, path.parent):
            folders += [top / "templates", top]
        return str(self._evaluate(read_text(path), Place(name), tuple(folders)))

    def holds(self, condition: Any, place: Place) -> bool:
        """Return whether a condition is true. A condition, as in `when`, is an expression without braces."""
        if isinstance(condition, Template):
            result = self.resolve(condition)
        elif isinstance(condition, str):
            result = self._evaluate("{{ " + condition + " }}", place)
        else:
            result = condition
        if not isinstance(result, bool):
            # The text "false" would count as true.
            hint = "compare it, or end it with `| bool` or `| length > 0`"
            raise bad_input(f"the condition `{condition}` is neither true nor false", place, hint)
        return result

    def _raise_if_refused(self, subject: str, place: Place) -> None:
        if refusal := self._refusals.get((subject, place)):
            raise refusal

    @contextmanager
    def _metered(self, subject: str, place: Place) -> Iterator[None]:
        """Count some work against this scope's budget, unless it is a part of work that is being counted."""
        with METER.turn:
            self._raise_if_refused(subject, place)
            is_outermost = METER.budget is None
            if is_outermost:
                METER.start(self._budget)
            try:
                yield
            except PastLimit as error:
                self._refusals[subject, place] = error
                raise
            finally:
                if is_outermost:
                    METER.finish()

    def _evaluate(
        self, source: str, place: Place, folders: tuple[Path, ...] = (), literal_backslashes: bool = False
    ) -> Any:
        """Only a template file has `folders`, and it always gives text."""
        with self._metered(source, place):
            return self._render_or_explain(source, place, folders, literal_backslashes)

    def _render_or_explain(self, source: str, place: Place, folders: tuple[Path, ...], literal: bool) -> Any:
        try:
            return self._render(source, folders, literal)
        except (InputError, NotKnownYet):
            raise
        except Exception as error:
            if folders:
                first_line = 2 if source.startswith(HEADER) else 1
                place = place_in_file(error, place.file, first_line)
            raise self._explain(error, place) from None

    def _render(self, source: str, folders: tuple[Path, ...], literal_backslashes: bool) -> Any:
        options, source = split_header(source)
        environment = environment_for(self._as_written, folders, options)
        template = _compile(str(source), environment, literal_backslashes)
        context = template.new_context({SCOPE: self}, shared=True)
        try:
            result = environment.concat(template.root_render_func(context))
        except Exception:
            if not folders:
                raise
            environment.handle_exception()  # puts the file's lines in the traceback
        if folders:
            result = environment.text_of(result)
        METER.keep(measure(result))
        return _with_newlines_of(source, result) if isinstance(result, str) else result

    def _explain(self, error: Exception, place: Place) -> InputError:
        return explain(error, place, self._raw, self._missing_hint)
