"""Builds checks of the limits into a template as Jinja compiles it.

Jinja's sandbox has hooks for calls and operators, but none for loops, literals, comparisons, slices or `~`.
So each of those is sent through a filter of ours.
"""

from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.nativetypes import NativeCodeGenerator
from jinja2.visitor import NodeTransformer

from provision.inventory.templating.budget import OverLimit, checked, measure, paced

MAX_TOKENS = 50_000


def _measured(value: Any) -> Any:
    measure(value)
    return value


def _joined(values: list[Any]) -> str:
    """Return what `a ~ b ~ c` gives."""
    measure(values)
    return str(checked("".join(map(str, values))))


# The brackets keep templates from spelling these names.
METERING_FILTERS: dict[str, Callable[..., Any]] = {
    "(paced)": paced,
    "(joined)": _joined,
    "(measured)": _measured,
    "(checked)": checked,
}


class TokenLimit(Extension):
    """Refuses a template that would take too long to compile."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for count, token in enumerate(paced(stream)):
            if count > MAX_TOKENS:
                raise OverLimit(f"is longer than the limit of {MAX_TOKENS:,} names, values and signs in its tags")
            yield token


def _filtered(node: Any, filter_name: str) -> nodes.Filter:
    """Return the syntax tree of `node | filter_name`."""
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)


class _AddFilters(NodeTransformer):
    """Adds the filters to a syntax tree. In each method, `generic_visit` first does so for the node's parts."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _filtered(node.iter, "(paced)")
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(nodes.List(node.nodes, lineno=node.lineno), "(joined)")

    def visit_List(self, node: nodes.List) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(node, "(measured)")

    def visit_Dict(self, node: nodes.Dict) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(node, "(measured)")

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        if node.ctx != "load":  # it is assigned to, as in `for key, value in ...`
            return node
        self.generic_visit(node)
        return _filtered(node, "(measured)")

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        return _filtered(node, "(checked)")

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.arg, nodes.Slice):  # a slice makes a copy
            return _filtered(node, "(checked)")
        return node


class MeteringCodeGenerator(NativeCodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Any = None) -> None:
        _AddFilters().visit(node)
        node.set_environment(self.environment)
        super().visit_Template(node, frame)
