"""Reads a task's arguments from any of the forms that Ansible allows."""

import codecs
import re
from dataclasses import dataclass

from provision.inventory.ansible.load import split_pairs
from provision.inventory.yaml_file import expect_mapping
from provision.model.errors import Place, bad_input
from provision.model.values import PlacedDict, Template, text_or_template
from provision.resources.arguments import check_names
from provision.resources.base import Resource
from provision.resources.control.base import Control
from provision.tasks.keywords import check_variable_name

_TAG = r"\{\{.*?\}\}|\{%.*?%\}"
# One word of a command line. A template or a quoted part may hold spaces.
_WORD = re.compile(rf"""(?s)\s*(?:{_TAG}|"(?>{_TAG}|\\.|[^"\\])*"|'(?>{_TAG}|[^'])*'|\S)+""")
_OPTION_IN_A_COMMAND = re.compile(r"\s*(chdir|creates|removes|executable|stdin|warn)=")
_ANY_OPTION = re.compile(r"\s*[A-Za-z_][\w-]*=")
_ONE_TEMPLATE = re.compile(r"(?s)\s*\{\{((?!\}\}).)*\}\}\s*")
# The escapes that Ansible reads in `key=value` text, inside a template's tags too.
_ESCAPE = re.compile(r"""\\([\\'"abfnrtv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""")


@dataclass
class GivenArguments:
    values: PlacedDict  # as they were spelt
    template: Template | None = None  # one that gives a mapping of more
    bare_text: str | None = None


def _value_of(text: str, place: Place) -> str:
    """Return what follows the `=` of a word, without its quotes and escapes."""
    if text.startswith(("'", '"')):
        if text.count(text[0]) == 1:
            raise bad_input("a quote is not closed", place, "write KEY=VALUE, and quote a value that has spaces")
        if text.endswith(text[0]):
            text = text[1:-1]
    return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), text)


def _take_options(text: str, option: re.Pattern[str], place: Place, given: GivenArguments) -> None:
    """Take the `key=value` words out of a task's text, as in `make chdir=/src`. The rest is its bare text."""

    def without_option(word: re.Match[str]) -> str:
        if not option.match(word[0]):
            return word[0]
        key, _, written_value = word[0].strip().partition("=")
        value = _value_of(written_value, place)
        given.values.put(key, text_or_template(value, place) if isinstance(text, Template) else value, place)
        return ""

    rest = _WORD.sub(without_option, text)
    if isinstance(text, Template):
        rest = text_or_template(rest.strip(), place)
    if rest.strip():
        given.bare_text = rest


def _bare_argument(resource: type[Resource]) -> str:
    if issubclass(resource, Control):
        return resource.bare_argument
    return "cmd" if resource.free_form else ""


def given_arguments(entry: PlacedDict, key: str, resource: type[Resource]) -> GivenArguments:
    """Return the arguments under a task's `key` and in its `args`, whether in a mapping or as `key=value` text."""
    value = entry[key]
    place = entry.places[key]
    given = GivenArguments(PlacedDict(place))
    if isinstance(entry.get("args"), Template):
        given.template = entry["args"]
    else:
        given.values.absorb(expect_mapping(entry.get("args"), "`args`", place))

    bare_argument = _bare_argument(resource)
    if not isinstance(value, str):
        given.values.absorb(expect_mapping(value, f"the arguments of `{key}`", place))
    elif isinstance(value, Template) and not bare_argument and _ONE_TEMPLATE.fullmatch(value):
        given.template = value
    else:
        _take_options(value, _OPTION_IN_A_COMMAND if resource.free_form else _ANY_OPTION, place, given)

    if bare_argument and given.bare_text is not None:
        given.values.put(bare_argument, given.bare_text, place)
        given.bare_text = None
    return given


def refuse_bare_text(given: GivenArguments) -> None:
    if given.bare_text is not None:
        split_pairs(given.bare_text, given.values.place)  # this names a character that only looks like `=`
        raise bad_input("a word here is not KEY=VALUE", given.values.place, "quote a value that has spaces")


def under_own_names(action: str, resource: type[Resource], given: PlacedDict, is_whole: bool = True) -> PlacedDict:
    """Return the arguments under their own names, not aliases. Unless they are the whole, none counts as missing."""
    own_names = check_names(action, resource, given.places, given.place, is_whole)
    arguments = PlacedDict(given.place)
    for spelling, value in given.items():
        arguments.put(own_names[spelling], value, given.places[spelling])
    return arguments


def facts_to_set(given: GivenArguments) -> PlacedDict:
    facts = PlacedDict(given.values.place)
    for name, value in given.values.items():
        if name == "cacheable":  # there is no cache of facts, and then Ansible ignores it too
            continue
        if not isinstance(name, Template):
            check_variable_name(name, given.values.places[name])
        facts.put(name, value, given.values.places[name])
    if not facts:
        raise bad_input("`set_fact` sets no variable", facts.place, "write `set_fact: {NAME: VALUE}`")
    return facts
