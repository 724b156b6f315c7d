"""`{{ }}` in users' values. Variables are evaluated when first used, as in Ansible."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Any

import jinja2

from provision.inventory.jinja import SCOPE, LazyVariables, Undefined, Unsupported, environment_for, split_header
from provision.inventory.template_budget import METER, Budget, OverLimit, measure, tick
from provision.inventory.text import read_text, shown
from provision.model.errors import InputError, Place, bad_input, suggest
from provision.model.patterns import SlowPattern
from provision.model.secrets import remember_secrets_in
from provision.model.values import HEADER, NOWHERE, PlacedDict, PlacedList, Template

OMIT = "\0omit"
# The templates and variables that have gone past a limit, so that they are not tried again for the next host.
# The key is the template's text or the variable's name, with the place where it was written.
Refusals = dict[tuple[str, Place], "_PastLimit"]


class NeedsHost(Exception):
    """The value depends on facts, and no host has been asked yet."""


class _UndefinedVariable(InputError):
    pass


class _PastLimit(InputError):
    pass


@lru_cache(maxsize=4096)
def _compile(source: str, environment: jinja2.Environment, literal_backslashes: bool) -> jinja2.Template:
    if literal_backslashes and "\\" in source:
        source = _doubling_backslashes(source, environment)
    return environment.from_string(source)


def _doubling_backslashes(source: str, environment: jinja2.Environment) -> str:
    """As in Ansible, a backslash in a string inside `{{ }}` is itself, since YAML has had its escapes."""
    pieces, inside = [], False
    # The lexer drops a closing newline, and so does the one that reads the result.
    for _, kind, text in environment.lex(source + "\n"):
        tick()
        inside = kind == "variable_begin" or (inside and kind != "variable_end")
        pieces.append(text.replace("\\", "\\\\") if inside and kind == "string" else text)
    return "".join(pieces)


def _with_newlines_of(source: str, text: str) -> str:
    """Jinja drops a closing newline; as in Ansible, the result ends with at least as many as its source."""
    wanted, present = (len(each) - len(each.rstrip("\n")) for each in (source, text))
    return text + "\n" * max(wanted - present, 0)


def _place_in_file(error: Exception, name: str, first_line: int) -> Place:
    """Return the line of a template file, or of a file that it includes, at which an error arose."""
    if isinstance(error, jinja2.TemplateSyntaxError):
        if error.filename:
            return Place(shown(Path(error.filename)), error.lineno)
        return Place(name, error.lineno + first_line - 1)
    place = Place(name, 1)
    trace: TracebackType | None = error.__traceback__
    while trace:
        frame = trace.tb_frame
        if frame.f_code.co_filename == "<template>":
            place = Place(name, trace.tb_lineno + first_line - 1)
        elif "__jinja_exception__" in frame.f_globals:
            place = Place(shown(Path(frame.f_code.co_filename)), trace.tb_lineno)
        trace = trace.tb_next
    return place


def _limit_met(error: Exception) -> tuple[str, str] | None:
    """Return a message and a hint, if the error is that of a limit."""
    hint = "look for a loop, range or repeat that is larger than you meant; docs/inventory.md has the limits"
    if isinstance(error, OverLimit):
        return f"the template {error}", hint
    if isinstance(error, MemoryError):
        return "the template goes past the limit of this machine's memory", hint
    if isinstance(error, RecursionError):
        return "macros, includes or variables nest past the limit of Python's stack", "look for one that uses itself"
    if isinstance(error, SlowPattern):
        return str(error), error.hint
    return None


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
            if name not in ("hostvars", "lookup", "omit") and not isinstance(value, Lazy):
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __getitem__(self, name: str) -> Any:
        """As templates see it: a variable built on an undefined one is undefined too."""
        try:
            return self.value_of(name)
        except _UndefinedVariable as error:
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
        if isinstance(raw, Lazy):
            with METER.turn, METER.paused():
                return raw.compute()
        self._active.append(name)
        try:
            return self.resolve_noting_secrets(raw, name)
        finally:
            self._active.pop()

    def including(self, extra: Mapping[str, Any]) -> "Scope":
        raw = ChainMap[str, Any](dict(extra), self._raw)  # type: ignore[arg-type]
        inner = Scope(raw, self._as_written, self._missing_hint, self._refusals)
        inner._budget = self._budget
        inner._extra = extra
        inner._shared = self._for_loops.setdefault(tuple(extra), {})
        return inner

    def resolve(self, value: Any) -> Any:
        """The value with every template in it evaluated."""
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
        tops = [Path(self._raw[folder]) for folder in ("role_path", "inventory_dir") if folder in self._raw]
        folders = tuple(folder for top in (*tops, path.parent) for folder in (top / "templates", top))
        return str(self._evaluate(read_text(path), Place(name), folders))

    def holds(self, condition: Any, place: Place) -> bool:
        """A `when` or `that`: an expression without braces."""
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
            except _PastLimit as error:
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
        except (InputError, NeedsHost):
            raise
        except Exception as error:
            if folders:
                place = _place_in_file(error, place.file, 2 if source.startswith(HEADER) else 1)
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
        message = getattr(error, "message", None) or str(error)
        if limit := _limit_met(error):
            return _PastLimit(*bad_input(limit[0], place, limit[1]).problems)
        if isinstance(error, Unsupported):
            return bad_input(error.args[0], place, error.args[1])
        if isinstance(error, jinja2.UndefinedError):
            message = re.sub(r"'provision\.inventory\S+ object' has no attribute", "that host or group has no", message)
            message = re.sub(r"'provision\S+ object' has no attribute", "that value has no", message)
            hint = "define it, or give a fallback with `| default(...)`"
            if name := re.fullmatch(r"'(\w+)' is undefined", message):
                message, guess = (
                    f"the variable `{name[1]}` is undefined",
                    suggest(name[1], map(str, self._raw)),
                )
                hint = self._missing_hint or (guess if guess.startswith("did") else hint)
                if name[1].startswith("ansible_") and not self._missing_hint:
                    hint = "define it; of Ansible's facts, only those in docs/roles.md are gathered"
            return _UndefinedVariable(*bad_input(message, place, hint).problems)
        if unknown := re.match(r"No (filter|test) named '([\w.]+)'", message):
            environment = environment_for(False)
            known = filter(str.isidentifier, environment.filters if unknown[1] == "filter" else environment.tests)
            return bad_input(f"the {unknown[1]} `{unknown[2]}` is not supported", place, suggest(unknown[2], known))
        if isinstance(error, jinja2.TemplateSyntaxError):
            hint = "to keep `{{` as text, tag the value !unsafe or wrap it in {% raw %}...{% endraw %}"
            return bad_input(f"template syntax: {message}", place, hint)
        return bad_input(f"the template failed: {message}", place, "check the types of the values it uses")
