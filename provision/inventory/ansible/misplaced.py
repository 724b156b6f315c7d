"""Refuses names that Ansible would accept in silence, though they show that a line has lost its meaning.

The usual causes are wrong indentation, a missing space after a colon, and a character that came with pasted text.
"""

import re
from typing import Any

from provision.inventory.lookalikes import lookalike_hint, other_alphabet_hint
from provision.inventory.notices import NOTICES
from provision.inventory.settings.schema import keys_of_setting, setting_names
from provision.inventory.size_limits import check_variables_in_one_place
from provision.model.errors import InputError, Place, bad_input
from provision.model.values import PlacedDict

SECTIONS = ("hosts", "vars", "children")
_NOT_PRINTABLE_ASCII = re.compile("[^!-~]")
_SEPARATOR = re.compile(r"[:=,;\s]")


def _holds_settings(value: Any) -> bool:
    """Return whether the value is a mapping with one of our settings or one of Ansible's variables in it."""
    if not isinstance(value, dict):
        return False
    return any(key in setting_names() or str(key).startswith("ansible_") for key in value)


def _looks_like_a_group(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(key in SECTIONS for key in value)


def _looks_like_a_section(name: str, value: Any) -> bool:
    """Return whether a variable is really a group's section.

    Labs do have variables called `hosts` or `children`, so for those names the value must look like a section's too.
    """
    if not isinstance(value, dict) or not value:
        return False
    if name == "vars":
        return True
    if name == "hosts":
        return all(entry is None for entry in value.values()) or any(map(_holds_settings, value.values()))
    if name == "children":
        return all(entry is None or _looks_like_a_group(entry) for entry in value.values())
    return False


def _check_characters(name: str, place: Place) -> None:
    # The errors quote only the start of the name. What follows the stray character may be a password.
    if hint := lookalike_hint(name) or other_alphabet_hint(name):
        start = _NOT_PRINTABLE_ASCII.split(name)[0]
        if not start:
            raise bad_input("a variable's name starts with a stray character", place, hint)
        raise bad_input(f"a variable's name has a stray character after `{start}`", place, hint)
    if separator := _SEPARATOR.search(name):
        character = "a space" if separator[0].isspace() else f"`{separator[0]}`"
        message = (
            f"a variable's name has {character} after `{name[: separator.start()]}`, so its value is part of the name"
        )
        raise bad_input(message, place, "in YAML write `name: value`, with a space after the colon; in INI, name=value")


def _check_not_a_dotted_setting(name: str, place: Place) -> None:
    """Refuse a name such as `cuda.version`."""
    setting, *keys = name.split(".")
    if keys and setting in setting_names():
        hint = f"indent `{keys[0]}` under `{setting}:`; for an INI file, do so in group_vars or host_vars"
        raise bad_input(f"`{name}` would be a variable of that name, and would not set `{setting}`", place, hint)


def _check_indentation(name: str, value: Any, place: Place) -> None:
    """Refuse a section, a host or a group that is indented as if it were a variable."""
    if _looks_like_a_section(name, value):
        message = f"`{name}` is indented as a variable, so nothing under it would take effect"
        hint = (
            "put `hosts:`, `vars:` and `children:` directly under a group; a host or a variable file takes no `vars:`"
        )
        raise bad_input(message, place, hint)
    is_a_host = not name.isidentifier() and (value is None or _holds_settings(value))
    is_a_group = _looks_like_a_group(value) and _holds_settings(value.get("vars"))
    if is_a_host or is_a_group:
        hint = "indent it as far as the other hosts or groups; if it is a variable, use letters, digits and `_`"
        raise bad_input(f"`{name}` looks like a host or group, but is indented as a variable", place, hint)


def check_variable(name: Any, value: Any, place: Place) -> None:
    """Refuse a variable that was surely meant as something else."""
    name = str(name)
    try:
        _check_characters(name, place)
        _check_not_a_dotted_setting(name, place)
        _check_indentation(name, value, place)
    except InputError as error:
        NOTICES.tolerate(*error.problems)


def check_variables(variables: PlacedDict) -> None:
    """Check the variables of one host, group or file: each of them, and their number."""
    check_variables_in_one_place(len(variables), variables.place)
    for name, value in variables.items():
        check_variable(name, value, variables.places[name])


def _looks_like_the_setting(name: str, content: Any) -> bool:
    """Return whether a host with a setting's name has that setting's value under it, and not variables."""
    if not isinstance(content, dict):
        return True
    if content.keys() <= keys_of_setting(name):
        return True
    return name == "envs" and not _holds_settings(content)


def check_host(name: str, content: Any, place: Place) -> None:
    """Refuse a section or a setting that is indented as if it were a host."""
    if name in SECTIONS:
        hint = f"indent `{name}:` as far as `hosts:`. If it is a host, give it another name and set `ansible_host`"
        raise bad_input(f"`{name}` is under `hosts:`, so it would be a host of that name", place, hint)
    if name in setting_names() and content and _looks_like_the_setting(name, content):
        hint = "indent it under its host, or move it to the group's `vars:`"
        raise bad_input(f"the setting `{name}` is under `hosts:`, so it would be a host of that name", place, hint)
