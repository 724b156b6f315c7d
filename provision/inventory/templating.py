"""`{{ }}` in users' values. Variables are evaluated when first used, as in Ansible."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from types import GeneratorType, TracebackType
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing

from provision.inventory.filters import FILTERS, TESTS, plain
from provision.inventory.text import read_text
from provision.model.errors import InputError, Place, bad_input, suggest
from provision.model.values import PlacedDict, PlacedList, Template, as_typed, place_of

MAX_RENDERED_CHARACTERS = 16 * 1024 * 1024
OMIT = "\0omit"
_SCOPE = "\0scope"


class NeedsHost(Exception):
    """The value depends on facts, and no host has been asked yet."""


class Unsupported(Exception):
    """A message and a hint; the template that met it adds the place."""


class _UndefinedVariable(InputError):
    pass


class _Undefined(jinja2.StrictUndefined, jinja2.ChainableUndefined):
    """`a.b.c | default(1)` works, and any other use fails."""

    __slots__ = ()
    __getattr__ = __getitem__ = jinja2.ChainableUndefined.__getattr__

    def __repr__(self) -> str:
        self._fail_with_undefined_error()


class _Context(Context):
    """Looks variables up in the scope only when used; Jinja would copy, and so evaluate, them all."""

    def resolve_or_missing(self, key: str) -> Any:
        for source in (self.vars, self.parent, self.parent[_SCOPE], self.environment.globals):
            if key in source:
                return source[key]
        return missing


class _Loader(jinja2.BaseLoader):
    """`{% include %}`, from the folder of the template."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        if not (path := self.folder / template).is_file():
            raise jinja2.TemplateNotFound(template, f"{path} does not exist")
        return read_text(path), str(path), None


def _show(value: Any) -> Any:
    return "" if value is None else plain(value)


@lru_cache
def _environment(as_written: bool, folder: Path | None = None) -> jinja2.Environment:
    environment = SandboxedEnvironment(
        undefined=_Undefined,
        trim_blocks=True,
        finalize=(lambda value: "" if value is None else as_typed(value)) if as_written else _show,
        loader=_Loader(folder) if folder else None,
        extensions=["jinja2.ext.loopcontrols"],
    )
    environment.context_class = _Context
    environment.filters.update(FILTERS)
    environment.tests.update(TESTS)
    return environment


@lru_cache(maxsize=4096)
def _compile(source: str, environment: jinja2.Environment, native: bool) -> tuple[jinja2.Template, bool]:
    """The template, and whether it is one expression whose value keeps its type."""
    tree = environment.parse(source)
    body = tree.body
    if native and len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1:
        expression = body[0].nodes[0]
        tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)], lineno=1)
        tree.set_environment(environment)
        return environment.from_string(tree), True
    return environment.from_string(tree), False


def _doubling_backslashes(source: str, environment: jinja2.Environment) -> str:
    """As in Ansible, a backslash in a string inside `{{ }}` is itself, since YAML has had its escapes."""
    pieces, inside = [], False
    for _, kind, text in environment.lex(source):
        inside = kind == "variable_begin" or (inside and kind != "variable_end")
        pieces.append(text.replace("\\", "\\\\") if inside and kind == "string" else text)
    return "".join(pieces)


def _with_newlines_of(source: str, text: str) -> str:
    """Jinja drops a closing newline; as in Ansible, the result ends with at least as many as its source."""
    wanted, present = (len(each) - len(each.rstrip("\n")) for each in (source, text))
    return text + "\n" * (wanted - present) if wanted > present else text


def _defined(value: Any) -> Any:
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, PlacedDict | PlacedList):
        return value
    if isinstance(value, dict):
        return {key: _defined(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | GeneratorType | type({}.keys()) | type({}.values())):
        return [_defined(item) for item in value]
    return value


def _template_line(trace: TracebackType | None) -> int:
    line = 1
    while trace:
        if trace.tb_frame.f_code.co_filename == "<template>":
            line = trace.tb_lineno
        trace = trace.tb_next
    return line


class Lazy:
    """A variable that is computed only if something uses it."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self.compute = compute


class Scope(Mapping[str, Any]):
    """Variables, evaluated on first use. With `as_written`, `{{ 3.10 }}` keeps its zero."""

    def __init__(self, raw: Mapping[str, Any], as_written: bool = False, missing_hint: str = "") -> None:
        self._raw = raw
        self._as_written = as_written
        self._missing_hint = missing_hint
        self._values: dict[str, Any] = {}
        self._active: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __getitem__(self, name: str) -> Any:
        """As templates see it: a variable built on an undefined one is undefined too."""
        try:
            return self.value_of(name)
        except _UndefinedVariable as error:
            return _Undefined(hint=name, exc=lambda _, error=error: error)  # type: ignore[arg-type]

    def value_of(self, name: str) -> Any:
        if name not in self._values:
            raw = self._raw[name]
            if name in self._active:
                chain = " -> ".join([*self._active[self._active.index(name) :], name])
                place = getattr(raw, "place", None)
                raise bad_input(f"`{name}` is defined by itself: {chain}", place, "rename one of them")
            self._active.append(name)
            try:
                self._values[name] = raw.compute() if isinstance(raw, Lazy) else self.resolve(raw)
            finally:
                self._active.pop()
        return self._values[name]

    def including(self, extra: Mapping[str, Any]) -> "Scope":
        return Scope({**self._raw, **extra}, self._as_written, self._missing_hint)

    def resolve(self, value: Any) -> Any:
        """The value with every template in it evaluated."""
        if isinstance(value, Template):
            return self._evaluate(value, value.place, native=True, literal_backslashes=True)
        if isinstance(value, PlacedDict):
            mapping = PlacedDict(value.place)
            for key, item in value.items():
                mapping.put(key, self.resolve(item), value.places[key])
            return mapping
        if isinstance(value, PlacedList):
            items = PlacedList(value.place)
            for index, item in enumerate(value):
                items.put(self.resolve(item), place_of(value, index, value.place))
            return items
        if type(value) is dict:
            return {key: self.resolve(item) for key, item in value.items()}
        return [self.resolve(item) for item in value] if type(value) is list else value

    def render_file(self, path: Path, name: str) -> str:
        return str(self._evaluate(read_text(path), Place(name), native=False, folder=path.parent))

    def holds(self, condition: Any, place: Place) -> bool:
        """A `when` or `that`: an expression without braces."""
        if isinstance(condition, Template):
            result = self.resolve(condition)
        elif isinstance(condition, str):
            result = self._evaluate("{{ " + condition + " }}", place, native=True)
        else:
            result = condition
        if not isinstance(result, bool):
            # The text "false" would count as true.
            hint = "compare it, or end it with `| bool` or `| length > 0`"
            raise bad_input(f"the condition `{condition}` is neither true nor false", place, hint)
        return result

    def _evaluate(
        self, source: str, place: Place, native: bool, folder: Path | None = None, literal_backslashes: bool = False
    ) -> Any:
        try:
            environment = _environment(self._as_written, folder)
            code = _doubling_backslashes(source, environment) if literal_backslashes and "\\" in source else source
            template, is_expression = _compile(str(code), environment, native)
            context = template.new_context({_SCOPE: self}, shared=True)
            pieces, size = [], 0
            try:
                for piece in template.root_render_func(context):
                    pieces.append(piece)
                    if (size := size + len(piece)) > MAX_RENDERED_CHARACTERS:
                        raise ValueError(f"it grows past the limit of {MAX_RENDERED_CHARACTERS >> 20} MiB")
            except Exception:
                environment.handle_exception()  # puts template lines in the traceback
            result = _defined(context.vars["result"]) if is_expression else "".join(pieces)
            return _with_newlines_of(source, result) if isinstance(result, str) else result
        except (InputError, NeedsHost):
            raise
        except Exception as error:
            if not place.line and folder:
                place = Place(place.file, getattr(error, "lineno", 0) or _template_line(error.__traceback__))
            raise self._explain(error, place) from None

    def _explain(self, error: Exception, place: Place) -> InputError:
        message = getattr(error, "message", None) or str(error)
        if isinstance(error, Unsupported):
            return bad_input(error.args[0], place, error.args[1])
        if isinstance(error, jinja2.UndefinedError):
            message = re.sub(r"'provision\S+ object' has no attribute ('.*')", r"that host or group has no \1", message)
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
            environment = _environment(False)
            known = environment.filters if unknown[1] == "filter" else environment.tests
            return bad_input(f"the {unknown[1]} `{unknown[2]}` is not supported", place, suggest(unknown[2], known))
        if isinstance(error, jinja2.TemplateSyntaxError):
            hint = "to keep `{{` as text, tag the value !unsafe or wrap it in {% raw %}...{% endraw %}"
            return bad_input(f"template syntax: {message}", place, hint)
        return bad_input(f"the template failed: {message}", place, "check the types of the values it uses")
