"""The keywords that a task, a block, a role or a play may have, and the rules for how they go together."""

import re
from collections.abc import Collection

from provision.inventory.fields import Field
from provision.model.errors import Place, bad_input, suggest
from provision.model.values import PlacedDict, Template, parse_bool

# These reach every task inside the block, role or play that has them.
INHERITED_KEYWORDS = (
    *("name", "when", "vars", "tags", "environment", "no_log", "diff", "check_mode", "module_defaults", "collections"),
    *("become", "become_user", "become_method", "become_flags", "remote_user", "connection"),
    *("ignore_errors", "any_errors_fatal", "delegate_to", "delegate_facts", "run_once", "throttle", "debugger"),
    *("ignore_unreachable", "become_exe", "timeout", "port"),
)
BLOCK_KEYWORDS = (*INHERITED_KEYWORDS, "notify")
RESULT_KEYWORDS = ("register", "changed_when", "failed_when", "until", "retries")
KEYWORDS = (*BLOCK_KEYWORDS, *RESULT_KEYWORDS, "delay", "loop", "loop_control", "args", "listen", "async", "poll")
LOOP_PREFIX = "with_"
_LOOP_CONTROLS = ("loop_var", "index_var", "label", "extended", "extended_allitems", "pause")

_RESERVED_VARIABLES = {
    "provision",
    "omit",
    "lookup",
    "hostvars",
    "groups",
    "group_names",
    "role_name",
    "role_path",
    "inventory_hostname",
    "inventory_hostname_short",
    "inventory_dir",
    "inventory_file",
    "ansible_facts",
}


def tags_of(entry: PlacedDict) -> frozenset[str]:
    """Return the tags of a task, block, role or play. They must be known before any template is filled in."""
    field = Field("tags", entry.get("tags"), entry.places.get("tags", entry.place))
    words = field.words()
    for part in (field, *words):
        if isinstance(part.value, Template):
            raise field.error("a template in `tags` is not supported", "write the name itself")
    return frozenset(word.text() for word in words)


def may_be_true(entry: PlacedDict, keyword: str) -> bool:
    """Return whether a keyword is true, or is a template and so may be."""
    return entry.get(keyword) is not None and parse_bool(entry[keyword]) is not False


def loop_keyword(entry: PlacedDict) -> str | None:
    """Return `loop`, a key such as `with_items`, or None if the task has no loop."""
    for key in entry:
        if key == "loop" or str(key).startswith(LOOP_PREFIX):
            return str(key)
    return None


def check_variable_name(name: object, place: Place) -> None:
    """Refuse a name that `register` or `set_fact` cannot give to a variable."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        hint = "use letters, digits and `_`, with no template, and start with a letter"
        raise bad_input(f"`{name}` cannot be the name of a variable", place, hint)
    if name in _RESERVED_VARIABLES:
        raise bad_input(f"the variable `{name}` is set by provision", place, "choose another name")


def check_keys(entry: PlacedDict, allowed: Collection[str], what: str) -> None:
    """Refuse a key that means nothing in a block, an import or a play."""
    for key, place in entry.places.items():
        if key in allowed:
            continue
        is_for_tasks = key in KEYWORDS or str(key).startswith(LOOP_PREFIX)
        hint = "put it on the tasks inside" if is_for_tasks else suggest(key, allowed)
        raise bad_input(f"`{key}` is not supported {what}", place, hint)


def check_variables_keyword(entry: PlacedDict) -> None:
    """Make `vars` one mapping. Older playbooks have a list of mappings there."""
    if "vars" not in entry:
        return
    given = entry["vars"]
    variables = PlacedDict(entry.places["vars"])
    for part in given if isinstance(given, list) else [given]:
        if isinstance(part, PlacedDict):
            variables.absorb(part)
        elif part is not None:
            raise bad_input("`vars` must be a mapping", entry.places["vars"], "write `name: value` lines under it")
    entry["vars"] = variables


def _check_loop(entry: PlacedDict) -> None:
    loops = [key for key in entry if key == "loop" or str(key).startswith(LOOP_PREFIX)]
    if len(loops) > 1:
        raise bad_input(f"the task has two loops, `{loops[0]}` and `{loops[1]}`", entry.places[loops[1]], "keep one")
    control = entry.get("loop_control")
    if control is None:
        return
    if not isinstance(control, PlacedDict):
        raise bad_input("`loop_control` must be a mapping", entry.places["loop_control"], "put `loop_var:` under it")
    check_keys(control, _LOOP_CONTROLS, "in `loop_control`")


def check_task_keywords(entry: PlacedDict, action: str) -> None:
    _check_loop(entry)
    if action == "check":
        for keyword in (*RESULT_KEYWORDS, "check_mode", "ignore_errors", "delegate_to", "run_once"):
            if keyword in entry:
                hint = "checks run after all other tasks; use `command` for a result that tasks need"
                raise bad_input(f"a `check` cannot have `{keyword}`", entry.places[keyword], hint)
    if "register" in entry:
        if entry["register"] is None:
            hint = "write `register: NAME`, or remove the line"
            raise bad_input("`register` has no value", entry.places["register"], hint)
        check_variable_name(entry["register"], entry.places["register"])
