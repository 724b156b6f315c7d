"""Names that Ansible would accept in silence, though they show that a line has lost its meaning."""

import re
from typing import Any

from provision.inventory.lookalikes import letter_of_another_alphabet, lookalike_hint
from provision.inventory.schema import keys_of_setting, setting_names
from provision.inventory.size_limits import check_variables_in_one_place
from provision.model.errors import Place, bad_input
from provision.model.values import PlacedDict

SECTIONS = ("hosts", "vars", "children")


def _holds_settings(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return any(key in setting_names() or str(key).startswith("ansible_") for key in value)


def _is_a_section(name: str, value: Any) -> bool:
    """Labs do have variables called `hosts`, so for that name the value must look like an inventory's too."""
    if not isinstance(value, dict) or not value:
        return False
    if name == "vars":
        return True
    if name == "hosts":
        return all(entry is None for entry in value.values()) or any(map(_holds_settings, value.values()))
    if name == "children":
        return all(entry is None or _is_a_group(entry) for entry in value.values())
    return False


def _is_a_group(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(key in SECTIONS for key in value)


def check_variable(name: Any, value: Any, place: Place) -> None:
    name = str(name)
    if hint := lookalike_hint(name) or letter_of_another_alphabet(name):
        # What follows the stray character may be a password.
        raise bad_input(f"the name of the variable `{re.split('[^!-~]', name)[0]}` has a stray character", place, hint)
    if stray := re.search(r"[:=,;\s]", name):
        character = "a space" if stray[0].isspace() else f"`{stray[0]}`"
        message = f"the name of the variable `{name[: stray.start()]}` runs on after {character}"
        raise bad_input(message, place, "in YAML write `name: value`, with a space after the colon; in INI, name=value")
    setting, dot, key = name.partition(".")
    if dot and setting in setting_names():
        hint = f"indent `{key.partition('.')[0]}` under `{setting}:`; for an INI file, do so in group_vars or host_vars"
        raise bad_input(f"`{name}` would be a variable of that name, and would not set `{setting}`", place, hint)
    if _is_a_section(name, value):
        hint = (
            "variables stand directly under a host or in a variable file; `hosts:` and `vars:` directly under a group"
        )
        raise bad_input(f"`{name}` stands among variables, so nothing under it would take effect", place, hint)
    is_a_host = not name.isidentifier() and (value is None or _holds_settings(value))
    if is_a_host or (_is_a_group(value) and _holds_settings(value.get("vars"))):
        hint = "indent it as far as the other hosts or groups; if it is a variable, use letters, digits and `_`"
        raise bad_input(f"`{name}` looks like a host or group, but stands among variables", place, hint)


def check_variables(variables: PlacedDict) -> PlacedDict:
    check_variables_in_one_place(len(variables), variables.place)
    for name, value in variables.items():
        check_variable(name, value, variables.places[name])
    return variables


def check_host(name: str, content: Any, place: Place) -> None:
    """Refuse a section or a setting that is indented as if it were a host."""
    if name in SECTIONS:
        hint = f"indent `{name}:` as far as `hosts:`. To call a host that, give it another name and `ansible_host`"
        raise bad_input(f"`{name}` is under `hosts:`, so it would be a host of that name", place, hint)
    if name not in setting_names() or not content:
        return
    is_long_form = isinstance(content, dict) and content.keys() <= keys_of_setting(name)
    if is_long_form or not isinstance(content, dict) or (name == "envs" and not _holds_settings(content)):
        hint = "indent it under its host, or move it to the group's `vars:`"
        raise bad_input(f"the setting `{name}` is under `hosts:`, so it would be a host of that name", place, hint)
