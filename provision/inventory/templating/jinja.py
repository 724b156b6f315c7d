"""Jinja, set up to give Ansible's results and to stay within the limits."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import jinja2
from jinja2.filters import _GroupTuple as Group
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment, modifies_known_mutable
from jinja2.utils import missing

from provision.inventory.notices import NOTICES
from provision.inventory.templating import costs
from provision.inventory.templating.budget import METER, check_size, checked, listed, measure, paced, tick
from provision.inventory.templating.evaluation import LookupFailed, Unsupported, current
from provision.inventory.templating.filters import FILTERS, FILTERS_OF_COLLECTIONS, plain
from provision.inventory.templating.metering import METERING_FILTERS, MeteringCodeGenerator, TokenLimit
from provision.inventory.templating.result_tests import RESULT_TESTS
from provision.inventory.templating.text_filters import now
from provision.inventory.templating.value_tests import TESTS
from provision.inventory.text import read_decrypted
from provision.model.errors import Citation, Problem, suggest
from provision.model.values import HEADER, PlacedDict, PlacedList, TypedFloat, TypedInt, as_typed

# The key of the variables in a template's context. No template can spell it.
SCOPE = "\0scope"
# The options of a `#jinja2:` line, as names and values. They are a tuple so that environments can be cached by them.
Options = tuple[tuple[str, Any], ...]
JINJA_OPTIONS = {
    "trim_blocks": bool,
    "lstrip_blocks": bool,
    "keep_trailing_newline": bool,
    "block_start_string": str,
    "block_end_string": str,
    "variable_start_string": str,
    "variable_end_string": str,
    "comment_start_string": str,
    "comment_end_string": str,
    "line_statement_prefix": str,
    "line_comment_prefix": str,
    "newline_sequence": str,
}
_BOOLEAN_OR_QUOTED = re.compile(r"""True|False|"(\\.|[^"\\])+"|'(\\.|[^'\\])+'""")
_SCALARS = (str, int, float, type(None))
# These filters and tests are there to be given an undefined value.
_TAKE_UNDEFINED = ("default", "d", "mandatory", "defined", "undefined")
# These filters return one of their arguments, so they make nothing new to count.
_RETURN_AN_ARGUMENT = ("default", "d", "mandatory", "ternary")
# Jinja adds these to calls for its own use.
_JINJAS_OWN_KEYWORDS = ("_loop_vars", "_block_vars")


class Undefined(jinja2.StrictUndefined, jinja2.ChainableUndefined):
    """An undefined value. `a.b.c | upper | default(1)` works on it, and any other use fails."""

    __slots__ = ()
    __getattr__ = __getitem__ = jinja2.ChainableUndefined.__getattr__

    def __repr__(self) -> str:
        self._fail_with_undefined_error()


class LazyVariables(Mapping[str, Any]):
    """A host's variables. They stay unevaluated when they pass through a template."""

    def __str__(self) -> str:
        return str(plain(self))


class _Context(Context):
    """Looks variables up in the scope only when used; Jinja would copy, and so evaluate, them all."""

    def resolve_or_missing(self, key: str) -> Any:
        scope = self.parent.get(SCOPE, ())
        for source in (self.vars, self.parent, scope, self.environment.globals):
            if key in source:
                return source[key]
        if key == "vars":  # as in Ansible, all the variables in one mapping
            return scope
        return missing


class _Loader(jinja2.BaseLoader):
    """Finds what `{% include %}`, `{% import %}` and `{% extends %}` name."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.folders = folders

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        for folder in self.folders:
            path = folder / template
            if path.is_file():
                return read_decrypted(path), str(path), None
        raise jinja2.TemplateNotFound(template, f"{self.folders[0] / template} does not exist")


def _first_undefined(name: str, values: list[Any]) -> Undefined | None:
    """Return the first undefined value that the filter or test of this name cannot do without."""
    if name in _TAKE_UNDEFINED:
        return None
    if name == "ternary":
        values = values[:1]  # the branch that is not taken may be undefined
    for value in values:
        if isinstance(value, Undefined):
            return value
    return None


def _check_filter_cost(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
    if name not in costs.SHALLOW_FILTERS:
        for value in (*arguments, *keywords.values()):
            measure(value)
    if check_cost := costs.FILTER_COSTS.get(name):
        check_cost(*arguments, **keywords)


def _as_in_ansible(name: str, function: Any, is_test: bool = False) -> Callable[..., Any]:
    """Wrap a filter or test, so that it gives lists and never generators, and passes on what is undefined."""
    # Jinja hands some filters its context or environment before their own arguments.
    jinjas_argument_count = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def wrapped(*all_arguments: Any, **keywords: Any) -> Any:
        from_jinja = all_arguments[:jinjas_argument_count]
        arguments = list(all_arguments[jinjas_argument_count:])
        undefined = _first_undefined(name, [*arguments, *keywords.values()])
        if undefined is not None:
            return undefined
        if not is_test:
            _check_filter_cost(name, arguments, keywords)
        if name == "sum":  # adding up lists takes time by the square of their number
            arguments[0] = paced(arguments[0])
        try:
            result = function(*from_jinja, *arguments, **keywords)
            if isinstance(result, Iterator):
                result = listed(result)
        except jinja2.UndefinedError as error:  # such as an attribute that one item lacks
            if name == "mandatory":
                raise
            return Undefined(hint=error.message)
        return result if name in _RETURN_AN_ARGUMENT else checked(result)

    return wrapped


def _with_full_names(functions: dict[str, Any]) -> dict[str, Any]:
    named = dict(functions)
    for name, function in functions.items():
        named[f"ansible.builtin.{name}"] = named[f"ansible.legacy.{name}"] = function
    return named


def _undef(hint: str = "a variable that must be given a value has none") -> Undefined:
    return Undefined(hint=hint)


def _lookup(name: str, /, *terms: Any, wantlist: bool = False, errors: str = "strict", **options: Any) -> Any:
    """Run a lookup. Unless a list is wanted, one value comes as it is, and several texts come with commas between."""
    if errors not in ("strict", "warn", "ignore"):
        raise Unsupported(f"`errors` cannot be `{errors}`", "write strict, warn or ignore")
    options.pop("allow_unsafe", None)  # what a lookup gives is never evaluated again
    needed = [name, *terms, *(value for option, value in options.items() if option != "default")]
    undefined = _first_undefined("lookup", needed)
    if undefined is not None:
        return undefined
    evaluation = current()
    try:
        values = evaluation.scope.look_up(name, as_data(terms), options)
    except jinja2.UndefinedError as error:
        return Undefined(hint=error.message)
    except LookupFailed as error:
        if errors == "strict":
            raise
        if errors == "warn":
            NOTICES.warn(Problem(error.args[0], (Citation(evaluation.place),), hint=error.args[1]))
        return [] if wantlist else None
    if wantlist or not values:
        return values
    if len(values) == 1:
        return values[0]
    return ",".join(values) if all(isinstance(value, str) for value in values) else values


def _query(name: str, /, *terms: Any, **options: Any) -> Any:
    options["wantlist"] = True
    return _lookup(name, *terms, **options)


def as_data(value: Any) -> Any:
    """Return a copy in which every collection is a list or a dict. Fails on anything undefined."""
    if isinstance(value, (*_SCALARS, LazyVariables)):
        return value
    tick()
    if isinstance(value, jinja2.Undefined):
        return str(value)  # this raises, unless it is an `if` with no `else`
    if isinstance(value, Mapping):
        mapping = {key: as_data(item) for key, item in value.items()}
        return value.with_values(mapping) if isinstance(value, PlacedDict) else mapping
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Group):
        return Group(as_data(value.grouper), as_data(value.list))
    if isinstance(value, list | tuple | set | frozenset | range | Iterator | MappingView):
        items = [as_data(item) for item in value]  # type: ignore[union-attr]
        return value.with_values(items) if isinstance(value, PlacedList) else items
    if callable(value) and hasattr(value, "__self__"):
        hint = f"call it as `{value.__name__}()`; for a key of that name, write `['{value.__name__}']`"
        raise Unsupported(f"`{value.__name__}` here is a method, not a value", hint)
    return value


@jinja2.pass_context  # which also keeps Jinja from working out constant expressions while it compiles
def _finalize(_: Context, value: Any) -> Any:
    """Count the result of each `{{ }}`, and turn it into plain data."""
    if isinstance(value, _SCALARS):
        METER.keep(_length_of(value))
        return value
    METER.keep(measure(value))
    return as_data(value)


def _length_of(value: Any) -> int:
    return len(value) if isinstance(value, str) else 1


def _is_hidden_attribute(value: Any, name: Any) -> bool:
    """Return whether templates must not see this attribute, because the plain dict, list or number has no such one.

    Our own types have attributes such as `place` and `text`, and a user's mapping may have keys of those names.
    """
    if not isinstance(name, str):
        return False
    if isinstance(value, Mapping):
        return not hasattr(dict, name)
    if isinstance(value, PlacedList | TypedInt | TypedFloat):
        return not hasattr(type(value).__base__, name)
    return False


def _check_call_cost(function: Any, arguments: tuple[Any, ...], all_keywords: dict[str, Any]) -> None:
    """Check a call that could make a huge value, and take note of one that changes a list or mapping in place."""
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", "")
    keywords = {key: value for key, value in all_keywords.items() if key not in _JINJAS_OWN_KEYWORDS}
    if isinstance(owner, str | bytes | int) and name in costs.METHOD_COSTS:
        costs.METHOD_COSTS[name](owner, *arguments, **keywords)
    elif modifies_known_mutable(owner, name):
        METER.has_changed_a_value = True
        METER.keep(measure([arguments, keywords]))
        checked(owner)
    elif function is dict:
        measure([arguments, keywords])


class Environment(SandboxedEnvironment):
    """Jinja's sandbox with Ansible's filters, and with a check of the limits in each of its hooks.

    With `as_written`, a number becomes text as it was typed. Included files are looked for in `folders`.
    """

    code_generator_class = MeteringCodeGenerator
    context_class = _Context
    intercepted_binops = frozenset(costs.OPERATOR_COSTS)

    def __init__(self, as_written: bool, folders: tuple[Path, ...], options: Options) -> None:
        super().__init__(
            undefined=Undefined,
            finalize=_finalize,
            optimized=False,
            loader=_Loader(folders) if folders else None,
            extensions=["jinja2.ext.loopcontrols", "jinja2.ext.do", TokenLimit],
            **{"trim_blocks": True, **dict(options)},
        )
        self.as_written = as_written
        filters = {**self.filters, **FILTERS}
        self.filters = _with_full_names({name: _as_in_ansible(name, function) for name, function in filters.items()})
        for collection, functions in FILTERS_OF_COLLECTIONS.items():
            for name, function in functions.items():
                self.filters[name] = self.filters[f"{collection}.{name}"] = _as_in_ansible(name, function)
        self.filters |= METERING_FILTERS
        tests = {**self.tests, **TESTS, **RESULT_TESTS}
        self.tests = _with_full_names({name: _as_in_ansible(name, test, is_test=True) for name, test in tests.items()})
        self.globals |= {"lookup": _lookup, "query": _query, "q": _query, "now": now, "undef": _undef}
        self.globals["range"] = costs.bounded_range
        del self.globals["lipsum"]

    def text_of(self, value: Any) -> str:
        """Return a value as it appears inside a longer text."""
        if value is None:
            return ""
        if self.as_written or isinstance(value, str):
            return as_typed(value)
        return str(plain(value))

    def concat(self, pieces: Iterable[Any]) -> Any:
        """Join what a template or macro gives. As in Ansible, a lone value keeps its type."""
        values = []
        size = 0
        for piece in pieces:
            values.append(piece)
            size += _length_of(piece)
            check_size(size)
        if len(values) == 1:
            return values[0]
        return checked("".join(map(self.text_of, paced(values))))

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not _is_hidden_attribute(obj, attribute):
            return super().getattr(obj, attribute)
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return self.undefined(obj=obj, name=attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, jinja2.Undefined):
            return argument
        if isinstance(obj, Undefined):
            return obj
        if _is_hidden_attribute(obj, argument):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        costs.OPERATOR_COSTS[operator](left, right)
        return checked(super().call_binop(context, operator, left, right))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        safe_format = super().wrap_str_format(value)
        if safe_format is None:
            return None

        def sized_format(*arguments: Any, **keywords: Any) -> str:
            costs.check_brace_format(value.__self__, arguments, keywords)
            return safe_format(*arguments, **keywords)

        return sized_format

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        tick()
        if isinstance(function, jinja2.Undefined):
            return function
        _check_call_cost(function, arguments, keywords)
        return checked(super().call(context, function, *arguments, **keywords))


@lru_cache
def environment_for(as_written: bool, folders: tuple[Path, ...] = (), options: Options = ()) -> Environment:
    """Return the environment with these settings. Each is made once, since compiled templates are cached by it."""
    return Environment(as_written, folders, options)


def _header_option(name: str, text: str) -> Any:
    """Return the value of one option of a `#jinja2:` line."""
    if name not in JINJA_OPTIONS:
        raise Unsupported(f"`{name}` is not an option of `{HEADER}`", suggest(name, JINJA_OPTIONS))
    kind = JINJA_OPTIONS[name]
    if _BOOLEAN_OR_QUOTED.fullmatch(text):
        value = ast.literal_eval(text)
        if isinstance(value, kind):
            return value
    wanted = "True or False" if kind is bool else "a text in quotes"
    raise Unsupported(f"the option `{name}` of `{HEADER}` cannot be `{text}`", f"write {wanted}")


def split_header(source: str) -> tuple[Options, str]:
    """Take off a first line such as `#jinja2: lstrip_blocks: True`, and return its options and the rest."""
    if not source.startswith(HEADER):
        return (), source
    line, _, rest = source.removeprefix(HEADER).partition("\n")
    options = {}
    for pair in line.split(","):
        name, _, text = pair.partition(":")
        options[name.strip()] = _header_option(name.strip(), text.strip())
    return tuple(options.items()), rest
