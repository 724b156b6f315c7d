"""The keywords that a task or a block may have, and the rules for how they go together."""

import re

from provision.inventory.fields import Field
from provision.model.errors import Place, bad_input
from provision.model.fact_names import FACT_NAMES
from provision.model.values import PlacedDict, Template, parse_bool
from provision.resources.base import Resource
from provision.resources.system.check_task import Check
from provision.resources.system.commands import Runs

BLOCK_KEYWORDS = ("name", "when", "become", "become_user", "tags", "environment", "no_log")
RESULT_KEYWORDS = ("register", "changed_when", "failed_when", "check_mode")
KEYWORDS = (*BLOCK_KEYWORDS, "loop", "notify", "args", *RESULT_KEYWORDS)

# What to write in place of the parts of Ansible that are not supported.
INSTEAD = {
    "ignore_errors": "give a command `failed_when: false`; give another task a `when`, so that it does not fail",
    "rescue": "give the command `register` and `failed_when: false`, and test its `rc` in the tasks that follow",
    "always": "put those tasks after the block",
    "include_tasks": "use `import_tasks`",
    "include_role": "add the role to `extra_roles` in the inventory",
    "import_role": "add the role to `extra_roles` in the inventory",
    "with_items": "use `loop`",
    "loop_control": "use the default name, `item`",
    "vars": "put them in the role's vars/main.yaml",
    "systemd": "use `service`",
    "package": "use `apt`",
    "apt_repository": "use `apt_source`",
}

_RESERVED_VARIABLES = {
    "provision",
    "item",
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
    *(f"ansible_{name}" for name in FACT_NAMES),
}


def literal_items(entry: PlacedDict, key: str) -> list[Field]:
    """Return the items of `tags` or `notify`, which must be known before any template is filled in."""
    field = Field(key, entry.get(key), entry.places.get(key, entry.place))
    items = field.words() if key == "tags" else field.items()
    for part in (field, *items):
        if isinstance(part.value, Template):
            raise field.error(f"a template in `{key}` is not supported", "write the name itself")
    return items


def check_variable_name(name: object, place: Place) -> None:
    """Refuse a name that `register` or `set_fact` cannot give to a variable."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        hint = "use letters, digits and `_`, with no template, and start with a letter"
        raise bad_input(f"`{name}` cannot be the name of a variable", place, hint)
    if name in _RESERVED_VARIABLES:
        raise bad_input(f"the variable `{name}` is set by provision", place, "choose another name")


def _check_probe(entry: PlacedDict, is_command: bool) -> None:
    """A plan runs a task that has `check_mode: false`, and a plan must never change a host."""
    place = entry.places["check_mode"]
    if parse_bool(entry["check_mode"]) is not False:
        raise bad_input(
            "`check_mode` can only be false", place, "take it out; `provision plan` shows what would change"
        )
    if not is_command or parse_bool(entry.get("changed_when")) is not False:
        hint = "keep it only on a `command` or `shell` that just reads, together with `changed_when: false`"
        raise bad_input("`check_mode: false` would let a plan change the host", place, hint)


def check_result_keywords(entry: PlacedDict, action: str, resource: type[Resource]) -> None:
    is_command = issubclass(resource, Runs)
    if resource is Check:
        for keyword in RESULT_KEYWORDS:
            if keyword in entry:
                hint = "checks run after all other tasks; use `command` for a result that tasks need"
                raise bad_input(f"a `check` cannot have `{keyword}`", entry.places[keyword], hint)
    if "register" in entry:
        if entry["register"] is None:
            hint = "write `register: NAME`, or remove the line"
            raise bad_input("`register` has no value", entry.places["register"], hint)
        check_variable_name(entry["register"], entry.places["register"])
    if "failed_when" in entry and not is_command:
        hint = "it is for `command` and `shell`; to stop on a condition, use `assert`"
        raise bad_input(f"`{action}` cannot have `failed_when`", entry.places["failed_when"], hint)
    if "check_mode" in entry:
        _check_probe(entry, is_command)
