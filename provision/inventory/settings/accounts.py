"""Reads the `accounts` role's variables."""

import posixpath
from pathlib import Path
from typing import Any

from provision.inventory.fields import Field
from provision.inventory.text import read_text
from provision.model.errors import InputError
from provision.model.ssh_keys import HOME_MODE, has_whole_key, key_in, key_lines

NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,31}"
SHELL_PACKAGES = ("zsh", "fish", "tcsh", "ksh", "mksh")  # each has a shell of its own name
_USER_KEYS = (
    *("uid", "gid", "group", "groups", "comment", "shell"),
    *("home", "home_mode", "keys", "revoked_keys", "state"),
)
_NAME_HINT = "use up to 32 letters, digits, `_`, `.` and `-`, and start with a letter"


def _name(field: Field, text: str) -> str:
    return Field(field.name, text, field.place).matching(NAME, "the name of an account or a group", _NAME_HINT)


def _id(keys: dict[str, Field], key: str) -> int | None:
    if key not in keys:
        return None
    return int(keys[key].matching(r"[1-9]\d{0,8}", "an id", "write a whole number, such as 1001"))


def _path(keys: dict[str, Field], key: str, example: str) -> str | None:
    if key not in keys:
        return None
    return posixpath.normpath(
        keys[key].matching(r"/[^/:\n][^:\n]*", "a path on the host", f"write one such as {example}")
    )


def _home_mode(keys: dict[str, Field]) -> str | None:
    if "home_mode" not in keys:
        return None
    hint = "write one such as 0700 or 0750, with which only the owner can write there"
    return keys["home_mode"].matching(HOME_MODE, "a mode for a home", hint).zfill(4)


def _is_locked(keys: dict[str, Field]) -> bool | None:
    """With no `state`, an account that somebody has locked by hand stays locked."""
    if "state" not in keys:
        return None
    return keys["state"].choice("present", "locked") == "locked"


def _key_file(field: Field, folder: Path) -> Path:
    try:
        return field.file(folder).path
    except InputError:
        hint = "give the key's whole line, or the path of its .pub file from the inventory's folder"
        raise field.error("this is neither a public key nor a file", hint) from None


def _public_keys(field: Field | None, folder: Path) -> list[str]:
    """Return the lines of each item, which is a public key or a file of them beside the inventory."""
    lines = []
    for item in field.items() if field else ():
        text = item.text()
        unquoted = Field(item.name, None, item.place)  # it may be a private key, which no error must show
        if not key_in(text) and not text.startswith(("-", "ssh-", "ecdsa-", "sk-")) and "\n" not in text:
            text = read_text(_key_file(item, folder), item.place)
        if "PRIVATE KEY" in text:
            raise unquoted.error("this is a private key", "give its .pub file, and keep this one to yourself")
        if not key_lines(text) or not all(map(key_in, key_lines(text))):
            raise unquoted.error("this is not a public key", "give a .pub file, or the whole line in it")
        if not all(map(has_whole_key, key_lines(text))):
            raise unquoted.error("this public key is cut short or damaged", "copy it again, or give its .pub file")
        lines += key_lines(text)
    return lines


def _user(field: Field, folder: Path) -> dict[str, Any]:
    if isinstance(field.value, dict) and field.value.get("state") == "absent":
        raise field.error("provision never deletes an account", "write `state: locked`, which keeps its home")
    keys = field.keys(_USER_KEYS)
    if "gid" in keys and "group" in keys:
        raise keys["gid"].error("`gid` is the id of the account's own group", "give this one's in `accounts_groups`")
    user = {
        "name": _name(field, field.name),
        "uid": _id(keys, "uid"),
        "gid": _id(keys, "gid"),
        "group": _name(field, keys["group"].text()) if "group" in keys else None,
        "groups": [_name(item, item.text()) for item in keys["groups"].words()] if "groups" in keys else [],
        "comment": keys["comment"].matching(r"[^:\n]*", "a name", "leave out any `:`") if "comment" in keys else None,
        "shell": _path(keys, "shell", "/bin/bash"),
        "home": _path(keys, "home", f"/home/{field.name}"),
        "home_mode": _home_mode(keys),
        "locked": _is_locked(keys),
    }
    authorized = _public_keys(keys.get("keys"), folder)
    revoked = _public_keys(keys.get("revoked_keys"), folder)
    if set(map(key_in, authorized)) & set(map(key_in, revoked)):
        raise field.error(f"one of {field.name}'s keys is also among its `revoked_keys`", "take it out of one of them")
    return {**user, "authorized_keys": authorized, "revoked_keys": revoked}


def _by_name(field: Field) -> dict[str, Field]:
    """Return the entries of a mapping. A list of bare names stands for entries that say nothing more."""
    if isinstance(field.value, dict):
        return field.entries()
    entries = {}
    for item in field.words():
        if isinstance(item.value, dict):
            raise field.error(f"`{field.name}` is a mapping by name", "write `NAME: {...}` entries, without dashes")
        entries[item.text()] = Field(item.text(), None, item.place)
    return entries


def _refuse_shared_ids(entries: list[dict[str, Any]], key: str, field: Field) -> None:
    holders: dict[int, str] = {}
    for entry in entries:
        if entry[key] and holders.setdefault(entry[key], entry["name"]) != entry["name"]:
            message = f"{holders[entry[key]]} and {entry['name']} both have the {key} {entry[key]}"
            raise field.error(message, "give one of them another")


def read_accounts(users_field: Field, groups_field: Field, folder: Path) -> dict[str, Any]:
    """Return the `users`, the `groups` and the `shell_packages`. Fixed ids come first, so that no other takes one."""
    users = [_user(entry, folder) for entry in _by_name(users_field).values()]
    groups: list[dict[str, Any]] = []
    for name, entry in _by_name(groups_field).items():
        keys = entry.keys(("gid", "system"))
        is_system = "system" in keys and keys["system"].flag()
        groups.append({"name": _name(entry, name), "gid": _id(keys, "gid"), "system": is_system})
    for user in users:
        if user["gid"]:
            groups.append({"name": user["name"], "gid": user["gid"], "system": False})
    # Docker's package makes this group, but accounts come first.
    if any("docker" in user["groups"] for user in users) and all(group["name"] != "docker" for group in groups):
        groups.append({"name": "docker", "gid": None, "system": True})
    _refuse_shared_ids(users, "uid", users_field)
    _refuse_shared_ids(groups, "gid", users_field)

    shells = {posixpath.basename(user["shell"]) for user in users if user["shell"]}
    return {
        "users": sorted(users, key=lambda user: user["uid"] is None),
        "groups": sorted(groups, key=lambda group: group["gid"] is None),
        "shell_packages": [name for name in SHELL_PACKAGES if name in shells],
    }
