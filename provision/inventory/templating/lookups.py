"""Ansible's lookups, for `lookup()` and `query()` in a template, and for `with_NAME` loops."""

from collections.abc import Callable, Collection
from typing import Any

from provision.inventory.templating import file_lookups, list_lookups, outside_lookups
from provision.inventory.templating.errors import UndefinedVariable, explain
from provision.inventory.templating.evaluation import NotKnownYet, Unsupported, Variables, evaluating
from provision.inventory.templating.jinja import JINJA_OPTIONS, as_data
from provision.inventory.templating.lookup_call import LookupCall
from provision.inventory.templating.own_plugins import missing_plugin
from provision.model.errors import InputError, Place

_COLLECTIONS = ("ansible.builtin.", "ansible.legacy.", "community.general.")
# Each lookup, with the options that it takes.
_LOOKUPS: dict[str, tuple[Callable[[LookupCall], list[Any]], Collection[str]]] = {
    "cartesian": (list_lookups.nested, ()),
    "config": (list_lookups.config, ("on_missing",)),
    "csvfile": (file_lookups.csvfile, file_lookups.CSV_OPTIONS),
    "dict": (list_lookups.dict_items, ()),
    "env": (outside_lookups.env, ("default",)),
    "file": (file_lookups.file, ("lstrip", "rstrip")),
    "fileglob": (file_lookups.fileglob, ()),
    "filetree": (file_lookups.filetree, ()),
    "first_found": (file_lookups.first_found, file_lookups.FIRST_FOUND_OPTIONS),
    "flattened": (list_lookups.flattened, ()),
    "indexed_items": (list_lookups.indexed_items, ()),
    "ini": (file_lookups.ini, file_lookups.INI_OPTIONS),
    "inventory_hostnames": (list_lookups.inventory_hostnames, ()),
    "items": (list_lookups.items, ()),
    "lines": (outside_lookups.lines, ()),
    "list": (list_lookups.as_given, ()),
    "nested": (list_lookups.nested, ()),
    "password": (outside_lookups.password, outside_lookups.PASSWORD_OPTIONS),
    "pipe": (outside_lookups.pipe, ()),
    "random_choice": (outside_lookups.random_choice, ()),
    "random_string": (outside_lookups.random_string, outside_lookups.RANDOM_STRING_OPTIONS),
    "sequence": (list_lookups.sequence, list_lookups.SEQUENCE_OPTIONS),
    "subelements": (list_lookups.subelements, ("skip_missing",)),
    "template": (file_lookups.template, ("template_vars", "convert_data", "jinja2_native", *JINJA_OPTIONS)),
    "together": (list_lookups.together, ()),
    "unvault": (file_lookups.unvault, ()),
    "url": (outside_lookups.url, outside_lookups.URL_OPTIONS),
    "varnames": (list_lookups.variable_names, ()),
    "vars": (list_lookups.variables, ("default",)),
}


def _short_name(name: str) -> str:
    for collection in _COLLECTIONS:
        name = name.removeprefix(collection)
    return name


def has_lookup(name: str) -> bool:
    return _short_name(name) in _LOOKUPS


def look_up(
    scope: Variables, name: str, terms: list[Any], options: dict[str, Any], subfolder: str | None = None
) -> list[Any]:
    """Run a lookup on terms that have been evaluated. The caller turns its errors into ones with a place."""
    if not has_lookup(name):
        raise Unsupported(*missing_plugin("lookup", name, _LOOKUPS))
    function, known_options = _LOOKUPS[_short_name(name)]
    call = LookupCall(_short_name(name), scope, terms, options, subfolder)
    call.check_options(options, known_options)
    return function(call)


def _defined_parts(scope: Variables, terms: Any) -> Any:
    """Return the terms evaluated, without the items that use an undefined variable."""
    if not isinstance(terms, dict | list):
        return scope.resolve(terms)
    parts = {}
    for key, item in terms.items() if isinstance(terms, dict) else enumerate(terms):
        try:
            parts[key] = _defined_parts(scope, item)
        except UndefinedVariable:
            continue
    return parts if isinstance(terms, dict) else list(parts.values())


def run_lookup(scope: Variables, name: str, terms: Any, place: Place, subfolder: str = "files") -> list[Any]:
    """Return the items of a `with_NAME` loop. `terms` is its value as it was written.

    `subfolder` is where `with_first_found` looks first: `templates` or `vars`, for the tasks that read those.
    """
    if _short_name(name) == "first_found":
        terms = _defined_parts(scope, terms if isinstance(terms, list) else [terms])
    else:
        terms = scope.resolve(terms)
    try:
        with evaluating(scope, place):
            items = look_up(scope, name, terms if isinstance(terms, list) else [terms], {}, subfolder)
            return list(as_data(items))
    except (InputError, NotKnownYet):
        raise
    except Exception as error:  # as in a template, whatever a bad term causes is the input's fault
        raise explain(error, place, list(scope), "") from None
