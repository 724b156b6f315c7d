"""Turns the errors of Jinja into errors with a place, a cause and a way out."""

import re
from collections.abc import Collection
from pathlib import Path
from types import TracebackType

import jinja2

from provision.inventory.templating.budget import OverLimit
from provision.inventory.templating.evaluation import LookupLacksFile, Unsupported
from provision.inventory.templating.jinja import environment_for
from provision.inventory.templating.own_plugins import missing_plugin
from provision.inventory.text import shown
from provision.model.errors import InputError, MissingFile, Place, bad_input, suggest
from provision.model.patterns import SlowPattern

_MISSING_OUTPUT = re.compile(r"'dict object' has no attribute '(rc|std(out|err)(_lines)?)'")


class UndefinedVariable(InputError):
    """A template has used a variable, or a part of one, that has no value."""

    name: str | None = None  # the variable's, if it is undefined as a whole


class PastLimit(InputError):
    """A template has taken more time or memory than it may."""


def place_in_file(error: Exception, name: str, first_line: int) -> Place:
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


def _undefined(message: str, place: Place, variables: Collection[str], missing_hint: str) -> UndefinedVariable:
    # Jinja names the class of the value, which means nothing to a user.
    message = re.sub(r"'provision\.inventory\S+ object' has no attribute", "that host or group has no", message)
    message = re.sub(r"'provision\S+ object' has no attribute", "that value has no", message)
    hint = "define it, or give a fallback with `| default(...)`"

    if _MISSING_OUTPUT.fullmatch(message):
        hint = "only a command that has run has that; test `is not skipped` first, or give a `| default(...)`"

    name = None
    whole_variable = re.fullmatch(r"'(\w+)' is undefined", message)
    if whole_variable:
        name = whole_variable[1]
        message = f"the variable `{name}` is undefined"
        if missing_hint:
            hint = missing_hint
        elif name.startswith("ansible_"):
            hint = "define it; of Ansible's facts, only those in docs/roles.md are gathered"
        else:
            hint = suggest(name, map(str, variables), otherwise=hint)
    error = UndefinedVariable(*bad_input(message, place, hint).problems)
    error.name = name
    return error


def _unsupported(kind: str, name: str, place: Place) -> InputError:
    environment = environment_for(False)
    supported = environment.filters if kind == "filter" else environment.tests
    message, hint = missing_plugin(kind, name, supported)
    return bad_input(message, place, hint)


def explain(error: Exception, place: Place, variables: Collection[str], missing_hint: str) -> InputError:
    """Return the error for a template that has failed. `missing_hint` says where an undefined variable may be."""
    limit = _limit_met(error)
    if limit:
        message, hint = limit
        return PastLimit(*bad_input(message, place, hint).problems)
    if isinstance(error, LookupLacksFile):
        return MissingFile(*bad_input(error.args[0], place, error.args[1]).problems)
    if isinstance(error, Unsupported):
        return bad_input(error.args[0], place, error.args[1])

    message = getattr(error, "message", None) or str(error)
    if isinstance(error, jinja2.UndefinedError):
        return _undefined(message, place, variables, missing_hint)
    unknown = re.match(r"No (filter|test) named '([\w.]+)'", message)
    if unknown:
        return _unsupported(unknown[1], unknown[2], place)
    if isinstance(error, jinja2.TemplateSyntaxError):
        hint = "to keep `{{` as text, tag the value !unsafe or wrap it in {% raw %}...{% endraw %}"
        return bad_input(f"template syntax: {message}", place, hint)
    return bad_input(f"the template failed: {message}", place, "check the types of the values it uses")
