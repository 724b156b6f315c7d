"""Jinja, set up to give Ansible's results and to stay within the limits."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.filters import _GroupTuple as Group
from jinja2.lexer import Token, TokenStream
from jinja2.nativetypes import NativeCodeGenerator
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment, modifies_known_mutable
from jinja2.utils import missing
from jinja2.visitor import NodeTransformer

from provision.inventory import template_costs as costs
from provision.inventory.filters import FILTERS, TESTS, plain
from provision.inventory.template_budget import METER, OverLimit, check_size, checked, listed, measure, paced, tick
from provision.inventory.text import read_text
from provision.model.errors import suggest
from provision.model.values import HEADER, PlacedDict, PlacedList, TypedFloat, TypedInt, as_typed

SCOPE = "\0scope"
MAX_TOKENS = 50_000
Options = tuple[tuple[str, Any], ...]
_HEADER_OPTIONS = {
    **dict.fromkeys(("trim_blocks", "lstrip_blocks", "keep_trailing_newline"), bool),
    **{f"{tag}_{end}_string": str for tag in ("block", "variable", "comment") for end in ("start", "end")},
    **dict.fromkeys(("line_statement_prefix", "line_comment_prefix", "newline_sequence"), str),
}
_SCALARS = (str, int, float, type(None))
_TAKE_UNDEFINED = ("default", "d", "mandatory", "defined", "undefined")


class Unsupported(Exception):
    """A message and a hint; the template that met it adds the place."""


class Undefined(jinja2.StrictUndefined, jinja2.ChainableUndefined):
    """`a.b.c | upper | default(1)` works, and any other use fails."""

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
        for source in (self.vars, self.parent, self.parent.get(SCOPE, ()), self.environment.globals):
            if key in source:
                return source[key]
        return missing


class _Loader(jinja2.BaseLoader):
    """Finds what `{% include %}`, `{% import %}` and `{% extends %}` name."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.folders = folders

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        for folder in self.folders:
            if (path := folder / template).is_file():
                return read_text(path), str(path), None
        raise jinja2.TemplateNotFound(template, f"{self.folders[0] / template} does not exist")


class _TokenLimit(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for count, token in enumerate(paced(stream)):
            if count > MAX_TOKENS:
                raise OverLimit(f"is longer than the limit of {MAX_TOKENS:,} names, values and signs in its tags")
            yield token


class _Metering(NodeTransformer):
    """Sends what Jinja's sandbox has no hook for through filters of ours. No template can spell their names."""

    def _through(self, name: str, node: Any) -> nodes.Filter:
        return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = self._through("(paced)", node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return self._through("(joined)", nodes.List(node.nodes, lineno=node.lineno))

    def visit_List(self, node: nodes.Expr) -> nodes.Node:
        self.generic_visit(node)
        return self._through("(measured)", node)

    visit_Dict = visit_List

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        return self.visit_List(node) if node.ctx == "load" else node

    def visit_Compare(self, node: nodes.Expr) -> nodes.Node:
        self.generic_visit(node)
        return self._through("(checked)", node)

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        return self.visit_Compare(node) if isinstance(node.arg, nodes.Slice) else self.generic_visit(node)


class _CodeGenerator(NativeCodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Any = None) -> None:
        _Metering().visit(node)
        node.set_environment(self.environment)
        super().visit_Template(node, frame)


def _measured(value: Any) -> Any:
    measure(value)
    return value


def _joined(values: list[Any]) -> str:
    measure(values)
    return str(checked("".join(map(str, values))))


def _first_undefined(values: Iterable[Any]) -> Undefined | None:
    for value in values:
        if isinstance(value, Undefined):
            return value
    return None


def _as_in_ansible(name: str, function: Any, is_test: bool = False) -> Callable[..., Any]:
    """Wrap a filter or test, so that it gives lists and never generators, and passes on what is undefined."""
    # Jinja hands some filters its context before their own arguments.
    first = 1 if hasattr(function, "jinja_pass_arg") else 0
    check_cost = None if is_test else costs.FILTER_COSTS.get(name)

    @wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        given = [*arguments[first:], *keywords.values()]
        needed = given[:1] if name == "ternary" else given  # the branch that is not taken may be undefined
        if name not in _TAKE_UNDEFINED and (undefined := _first_undefined(needed)) is not None:
            return undefined
        if not is_test and name not in costs.SHALLOW_FILTERS:
            for value in given:
                measure(value)
        if check_cost:
            check_cost(*arguments[first:], **keywords)
        if name == "sum":  # adding up lists takes time by the square of their number
            arguments = (*arguments[:first], paced(arguments[first]), *arguments[first + 1 :])
        try:
            result = function(*arguments, **keywords)
            if isinstance(result, Iterator):
                result = listed(result)
        except jinja2.UndefinedError as error:  # such as an attribute that one item lacks
            if name == "mandatory":
                raise
            return Undefined(hint=error.message)
        if name in ("d", "default", "mandatory", "ternary"):  # these make nothing new
            return result
        return checked(result)

    return wrapped


def _settled(value: Any) -> Any:
    """Return a copy in which every collection is a list or a dict. Fails on anything undefined."""
    if isinstance(value, (*_SCALARS, LazyVariables)):
        return value
    tick()
    if isinstance(value, jinja2.Undefined):
        return str(value)  # this raises, unless it is an `if` with no `else`
    if isinstance(value, Mapping):
        mapping = {key: _settled(item) for key, item in value.items()}
        return value.with_values(mapping) if isinstance(value, PlacedDict) else mapping
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Group):
        return Group(_settled(value.grouper), _settled(value.list))
    if isinstance(value, list | tuple | set | frozenset | range | Iterator | MappingView):
        items = [_settled(item) for item in value]  # type: ignore[union-attr]
        return value.with_values(items) if isinstance(value, PlacedList) else items
    if callable(value) and hasattr(value, "__self__"):
        hint = f"call it as `{value.__name__}()`; for a key of that name, write `['{value.__name__}']`"
        raise Unsupported(f"`{value.__name__}` here is a method, not a value", hint)
    return value


@jinja2.pass_context  # which also keeps Jinja from working out constant expressions while it compiles
def _finalize(_: Context, value: Any) -> Any:
    if isinstance(value, _SCALARS):
        METER.keep(len(value) if isinstance(value, str) else 1)
        return value
    METER.keep(measure(value))
    return _settled(value)


class Environment(SandboxedEnvironment):
    code_generator_class = _CodeGenerator
    context_class = _Context
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, as_written: bool, folders: tuple[Path, ...], options: Options) -> None:
        super().__init__(
            undefined=Undefined,
            finalize=_finalize,
            optimized=False,
            loader=_Loader(folders) if folders else None,
            extensions=["jinja2.ext.loopcontrols", _TokenLimit],
            **{"trim_blocks": True, **dict(options)},
        )
        self.as_written = as_written
        self.filters = {name: _as_in_ansible(name, each) for name, each in {**self.filters, **FILTERS}.items()}
        self.filters |= {"(paced)": paced, "(joined)": _joined, "(measured)": _measured, "(checked)": checked}
        self.tests = {name: _as_in_ansible(name, each, is_test=True) for name, each in {**self.tests, **TESTS}.items()}
        self.globals["range"] = costs.bounded_range
        del self.globals["lipsum"]

    def text_of(self, value: Any) -> str:
        if value is None:
            return ""
        return as_typed(value) if self.as_written or isinstance(value, str) else str(plain(value))

    def concat(self, pieces: Iterable[Any]) -> Any:
        """Join what a template or macro gives. As in Ansible, a lone value keeps its type."""
        values, size = [], 0
        for piece in pieces:
            values.append(piece)
            size += len(piece) if isinstance(piece, str) else 1
            check_size(size)
        if len(values) == 1:
            return values[0]
        return checked("".join(map(self.text_of, paced(values))))

    def _is_ours(self, value: Any, name: Any) -> bool:
        """Whether this is no attribute of the plain value that one of our types stands for."""
        if not isinstance(name, str):
            return False
        if isinstance(value, Mapping):
            return not hasattr(dict, name)
        return isinstance(value, PlacedList | TypedInt | TypedFloat) and not hasattr(type(value).__base__, name)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not self._is_ours(obj, attribute):
            return super().getattr(obj, attribute)
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        return self.undefined(obj=obj, name=attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, jinja2.Undefined):
            return argument
        return self.getattr(obj, argument) if self._is_ours(obj, argument) else super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        costs.check_operator(operator, left, right)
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
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        # Jinja adds these two for its own use.
        given = {key: value for key, value in keywords.items() if key not in ("_loop_vars", "_block_vars")}
        if isinstance(owner, str | bytes | int) and name in costs.METHOD_COSTS:
            costs.METHOD_COSTS[name](owner, *arguments, **given)
        elif modifies_known_mutable(owner, name):
            METER.has_changed_a_value = True
            METER.keep(measure([arguments, given]))
            checked(owner)
        elif function is dict:
            measure([arguments, given])
        return checked(super().call(context, function, *arguments, **keywords))


@lru_cache
def environment_for(as_written: bool, folders: tuple[Path, ...] = (), options: Options = ()) -> Environment:
    return Environment(as_written, folders, options)


def split_header(source: str) -> tuple[Options, str]:
    """Take off a first line such as `#jinja2: lstrip_blocks: True`, and return its options and the rest."""
    if not source.startswith(HEADER):
        return (), source
    line, _, rest = source.removeprefix(HEADER).partition("\n")
    options = {}
    for pair in line.split(","):
        name, _, text = (part.strip() for part in pair.partition(":"))
        if name not in _HEADER_OPTIONS:
            raise Unsupported(f"`{name}` is not an option of `{HEADER}`", suggest(name, _HEADER_OPTIONS))
        value = None
        if re.fullmatch(r"""True|False|"(\\.|[^"\\])+"|'(\\.|[^'\\])+'""", text):
            value = ast.literal_eval(text)
        if not isinstance(value, _HEADER_OPTIONS[name]):
            wanted = "True or False" if _HEADER_OPTIONS[name] is bool else "a text in quotes"
            raise Unsupported(f"the option `{name}` of `{HEADER}` cannot be `{text}`", f"write {wanted}")
        options[name] = value
    return tuple(options.items()), rest
