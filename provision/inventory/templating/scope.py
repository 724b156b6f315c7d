"""`{{ }}` in users' values. Variables are evaluated when first used, as in Ansible."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import jinja2

from provision.inventory.templating.budget import METER, Budget, OverLimit, measure, tick
from provision.inventory.templating.errors import PastLimit, UndefinedVariable, explain, place_in_file
from provision.inventory.templating.evaluation import NotKnownYet as NotKnownYet
from provision.inventory.templating.evaluation import evaluating
from provision.inventory.templating.file_variables import variables_about
from provision.inventory.templating.jinja import (
    SCOPE,
    LazyVariables,
    Options,
    Undefined,
    environment_for,
    split_header,
)
from provision.inventory.text import read_decrypted, shown
from provision.model.errors import InputError, Place, bad_input
from provision.model.secrets import remember, remember_all_in, remember_secrets_in
from provision.model.values import HEADER, NOWHERE, PlacedDict, PlacedList, Template, parse_bool
from provision.model.vault import was_encrypted

OMIT = "\0omit"
# The variable that tells one task's random values from another's. No template can spell it.
TASK_ID = "\0task"
_STARTS_WITH_A_TAG = re.compile(r"\s*\{[{%]")
_QUOTED = re.compile(r"""'(?:\{\{.*?\}\}|\\.|[^'\\])*'|"(?:\{\{.*?\}\}|\\.|[^"\\])*\"""")
_EXPRESSION_TAG = re.compile(r"\{\{(.*?)\}\}")
# The templates and variables that have gone past a limit, so that they are not tried again for the next host.
# The key is the template's text or the variable's name, with the place where it was written.
Refusals = dict[tuple[str, Place], PastLimit]


@dataclass(frozen=True)
class Unknown:
    """Stands for a variable that will have a value later, such as a fact before the host has been read."""

    reason: str  # completes "it depends on ..."


NO_FACTS = Unknown("the host's facts")


def is_omitted(value: Any) -> bool:
    """Return whether a value is Ansible's `omit`, which stands for an argument that was not given."""
    return isinstance(value, str) and value == OMIT


def needed_too_early(name: str, unknown: NotKnownYet, place: Place) -> InputError:
    """Return the error for a setting that is not known when the plan needs it."""
    if unknown.reason == NO_FACTS.reason:
        return bad_input(f"`{name}` cannot depend on a host's facts", place, "set it per group or host")
    return bad_input(f"`{name}` cannot depend on {unknown.reason}", place, "write its value, or pass it with -e")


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


def _with_newlines_of(source: str, text: str, newline: str) -> str:
    """Jinja drops a closing newline; as in Ansible, the result ends with at least as many as its source."""
    wanted = len(source) - len(source.rstrip("\n"))
    present = len(text) - len(text.rstrip("\n"))
    return text + newline * max(wanted - present, 0)


def _with_tags_joined(condition: str) -> str:
    """Turn `'{{ name }}.conf' in files`, as old roles have it, into an expression that joins the parts of the text."""

    def joined(quoted: re.Match[str]) -> str:
        quote = quoted[0][0]
        if not _EXPRESSION_TAG.search(quoted[0]):
            return quoted[0]
        return "(" + _EXPRESSION_TAG.sub(lambda tag: f"{quote} ~ ({tag[1]}) ~ {quote}", quoted[0]) + ")"

    return _QUOTED.sub(joined, condition) if isinstance(condition, Template) else condition


@dataclass(frozen=True)
class _File:
    """A template that is a file."""

    path: Path
    folders: tuple[Path, ...]  # in which the files that it includes are looked for
    options: Options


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
        names_read: set[str] | None = None,
    ) -> None:
        """The name of each variable that is used is added to `names_read`."""
        self._names_read = set() if names_read is None else names_read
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
            if name not in ("hostvars", "omit", TASK_ID) and not isinstance(value, Lazy) and value is not NO_FACTS:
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
        self._names_read.add(name)
        if name in self._active:
            circle = " -> ".join([*self._active[self._active.index(name) :], name])
            place = getattr(raw, "place", None)
            raise bad_input(f"`{name}` is defined by itself: {circle}", place, "rename one of them")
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
        inner = Scope(raw, self._as_written, self._missing_hint, self._refusals, self._names_read)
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
            result = self._evaluate(value, value.place, literal_backslashes=True)
            if was_encrypted(value.place):
                remember_all_in(result)
            return result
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

    def search_path(self) -> list[Path]:
        """Return the folders in which a task's files are looked for, in order."""
        if "ansible_search_path" in self._raw:
            folders = list(self.value_of("ansible_search_path"))
        else:
            names = [name for name in ("role_path", "playbook_dir", "inventory_dir") if name in self._raw]
            folders = [self.value_of(name) for name in names]
        return [Path(folder) for folder in folders if folder] or [Path.cwd()]

    def occasion(self) -> str:
        """Return what tells this host and this round of a loop from the others, for values that are made anew."""
        self._uses_of_extra += 1  # so the items of a loop do not share such a value
        self._names_read.add("inventory_hostname")  # such a value differs by host, so no two hosts count as alike
        loop_variable = self._raw.get("ansible_loop_var", "item")
        names = ("inventory_hostname", TASK_ID, loop_variable, *self._extra)
        values = [self._raw.get(name) for name in names]
        return repr([value for value in values if not isinstance(value, Lazy)])

    def look_up(self, name: str, terms: list[Any], options: dict[str, Any]) -> list[Any]:
        from provision.inventory.templating.lookups import look_up  # slow to import

        return look_up(self, name, terms, options)

    def render_file(self, path: Path, name: str, options: Mapping[str, Any] | None = None) -> str:
        """Return the text that a template file gives. `options` are Jinja's, and its own first line overrides them."""
        # Included files are looked for where Ansible looks, in its order.
        folders = []
        for top in (*self.search_path(), path.parent):
            folders += [top / "templates", top]
        file = _File(path, tuple(folders), tuple((options or {}).items()))
        text = str(self._evaluate(read_decrypted(path), Place(name), file))
        if was_encrypted(Place(shown(path))):
            remember(text)
        return text

    def holds(self, condition: Any, place: Place) -> bool:
        """Return whether a condition is true. A condition, as in `when`, is an expression without braces."""
        if isinstance(condition, Template) and _STARTS_WITH_A_TAG.match(condition):
            result = self.resolve(condition)
            if isinstance(result, str) and result and not parse_bool(result):
                # Ansible would evaluate this text once more, though it may have come from a host.
                hint = "write the condition without {{ }}, or end it with `| bool`"
                raise bad_input(f"the condition `{condition}` gives text, not true or false", place, hint)
        elif isinstance(condition, str) and condition.strip():
            result = self._evaluate("{{ " + _with_tags_joined(condition) + " }}", place)
        else:
            result = condition if condition not in ("", None) else True
        if isinstance(result, str) and parse_bool(result) is False:
            # As any other text, it would count as true.
            hint = "compare it, or end it with `| bool` or `| length > 0`"
            raise bad_input(f"the condition `{condition}` is neither true nor false", place, hint)
        return bool(result)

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

    def _evaluate(self, source: str, place: Place, file: _File | None = None, literal_backslashes: bool = False) -> Any:
        """A template file always gives text."""
        with self._metered(source, place), evaluating(self, place):
            return self._render_or_explain(source, place, file, literal_backslashes)

    def _render_or_explain(self, source: str, place: Place, file: _File | None, literal: bool) -> Any:
        try:
            return self._render(source, file, literal)
        except (InputError, NotKnownYet):
            raise
        except Exception as error:
            if file:
                first_line = 2 if source.startswith(HEADER) else 1
                place = place_in_file(error, place.file, first_line)
            raise self._explain(error, place) from None

    def _render(self, source: str, file: _File | None, literal_backslashes: bool) -> Any:
        options, source = split_header(source)
        folders: tuple[Path, ...] = ()
        variables: dict[str, Any] = {SCOPE: self}
        if file:
            folders = file.folders
            options = (*file.options, *options)
            variables |= variables_about(file.path, source, self._raw.get("ansible_managed"))
        environment = environment_for(self._as_written, folders, options)
        template = _compile(str(source), environment, literal_backslashes)
        context = template.new_context(variables, shared=True)
        try:
            pieces = iter(template.root_render_func(context))
            first_piece = list(islice(pieces, 1))
            result = environment.concat(chain(first_piece, pieces))
        except Exception:
            if not folders:
                raise
            environment.handle_exception()  # puts the file's lines in the traceback
        if not first_piece:  # as in Ansible, a template that produces nothing gets no final newline either
            return ""
        if folders:
            result = environment.text_of(result)
        METER.keep(measure(result))
        newline = dict(file.options).get("newline_sequence", "\n") if file else "\n"
        return _with_newlines_of(source, result, newline) if isinstance(result, str) else result

    def _explain(self, error: Exception, place: Place) -> InputError:
        return explain(error, place, self._raw, self._missing_hint)
