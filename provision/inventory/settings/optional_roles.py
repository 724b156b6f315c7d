"""Reads the variables of the optional roles, which get them back as `provision.ROLE`.

They are read only for a host that runs such a role, since a lab may have variables of its own by these names.
"""

import json
import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import Any

from provision.inventory.ansible.tree import Inventory
from provision.inventory.fields import Field
from provision.inventory.settings.accounts import read_accounts
from provision.inventory.settings.misspellings import misspelt_settings
from provision.inventory.settings.read import evaluated
from provision.inventory.templating.host_scope import host_scope
from provision.model import fstab
from provision.model.driver_names import belongs_to_driver
from provision.model.errors import InputError, bad_input
from provision.model.module_options import split_options
from provision.model.secrets import mask
from provision.model.settings import OPTIONAL_ROLES
from provision.model.values import NOWHERE, PlacedDict

_PACKAGE = r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:\w+)?(=[\w.+:~*-]+)?"
_HELPERS = {"nfs": "nfs-common", "nfs4": "nfs-common", "cifs": "cifs-utils", "fuse.sshfs": "sshfs"}
_MOUNT_KEYS = ("path", "src", "fstype", "opts", "over_files", "state")


def _packages(field: Field, _folder: Path) -> dict[str, Any]:
    specs = []
    for item in field.words():
        specs.append(item.matching(_PACKAGE, "a package", "give each as NAME or NAME=VERSION, in lower case"))
        if belongs_to_driver(specs[-1]) and specs[-1].startswith(("nvidia-driver", "nvidia-open", "cuda-drivers")):
            raise item.error(f"`{specs[-1]}` is a driver", "choose it with the `driver` variable")
    return {"apt": list(dict.fromkeys(specs))}


def _likely_type(source: str, options: str) -> str:
    if "bind" in options.split(","):
        return "none"
    if source.startswith("//"):
        return "cifs"
    return "nfs" if ":/" in source and not source.startswith("/") else "auto"


def _refuse_password(field: Field, text: str) -> None:
    if mask(text) != text:
        hint = "keep it in a file on the host, such as the one that `credentials=/root/FILE` names for CIFS"
        raise Field(field.name, None, field.place).error("every account can read a password in fstab", hint)


def _mount_source(field: Field | None) -> str:
    if field is None:
        return ""
    source = field.matching(r"[^\s-][^\n]*", "a source", "write UUID=... or SERVER:/FOLDER")
    _refuse_password(field, source)
    return source


def _mount_options(field: Field | None) -> str:
    if field is None:
        return ""
    options = ",".join(item.matching(r"\S+", "an option", "leave out the spaces") for item in field.words())
    _refuse_password(field, options)
    return options


def _mount(field: Field) -> dict[str, Any]:
    keys = field.keys(_MOUNT_KEYS)
    state = keys["state"].choice("mounted", "absent") if "state" in keys else "mounted"
    for key in ("path", "src") if state == "mounted" else ("path",):
        if key not in keys:
            raise field.error(f"a mount needs `{key}`", "write one such as `{path: /data, src: UUID=...}`")
    path = posixpath.normpath(keys["path"].matching(r"/[^\n]*", "a folder on the host", "start it with /"))
    if fstab.is_the_systems(path):
        raise keys["path"].error(f"{path} is the system's own", "mount it when you install Ubuntu, or choose another")

    source = _mount_source(keys.get("src"))
    options = _mount_options(keys.get("opts"))
    fstype = _likely_type(source, options)
    if "fstype" in keys:
        fstype = keys["fstype"].matching(r"\w[\w.-]*", "a file system's type", "write one such as ext4 or nfs")
    return {
        "path": path,
        "src": source or None,
        "fstype": fstype,
        "opts": options,
        "over_files": "over_files" in keys and keys["over_files"].flag(),
        "state": "present" if state == "mounted" and "noauto" in options.split(",") else state,
    }


def _mounts(field: Field, _folder: Path) -> dict[str, Any]:
    mounts: list[dict[str, Any]] = []
    for item in field.items():
        mount = _mount(item)
        for earlier in mounts:
            if f"{earlier['path']}/".startswith(f"{mount['path']}/") and mount["state"] != "absent":
                raise item.error(f"this mount would hide {earlier['path']}", "list it first, or remove one of them")
        mounts.append(mount)
    helpers = [_HELPERS.get(mount["fstype"]) for mount in mounts if mount["state"] != "absent"]
    return {"list": mounts, "packages": sorted(set(filter(None, helpers)))}


def _log_option(field: Field) -> str:
    """Return one of the `log-opts` as text. Docker does not start if it is a number or a switch."""
    if isinstance(field.value, bool):
        return "true" if field.value else "false"
    return field.text()


def _docker(field: Field, _folder: Path) -> dict[str, Any]:
    settings = json.loads(json.dumps(field.value or {}, default=str))
    for key, entry in field.entries().items():
        hint = "Docker's settings are in lower case, with `-` between the words, as in `data-root`"
        Field(field.name, key, entry.place).matching(r"[a-z0-9-]+", "a setting of Docker's", hint)
        if key == "data-root":
            entry.matching(r"/.*", "a folder on the host", "start it with /")
        if key == "log-opts":
            settings[key] = {name: _log_option(option) for name, option in entry.entries().items()}
    return {"settings": settings}


def _power_limits(field: Field) -> dict[str, int]:
    """Return the watts by a card's index, or for `all`, which comes first so that the others override it."""
    if field.value is None:
        return {}
    if isinstance(field.value, list):
        raise field.error(f"`{field.name}` cannot be a list", "write one number, or one by card: {0: 300, 1: 250}")
    limits = {}
    for card, entry in (field.entries() if isinstance(field.value, dict) else {"all": field}).items():
        Field(field.name, card, entry.place).matching(
            r"all|\d+", "a card", "give its index in `nvidia-smi -L`, or `all`"
        )
        watts = entry.matching(r"[1-9]\d{1,3} ?[Ww]?", "a power limit", "write whole watts, such as 300")
        limits[card] = int(watts.rstrip("Ww "))
    return dict(sorted(limits.items(), key=lambda item: item[0] != "all"))


def _module_options(field: Field) -> dict[str, str]:
    modules = {}
    for module, entry in field.entries().items():
        name = Field(field.name, module, entry.place)
        name.matching(r"nvidia[\w-]*", "a module of the driver", "write one such as `nvidia` or `nvidia_drm`")
        hint = "write each as NAME=VALUE, as in modprobe.d"
        text = " ".join(item.matching(r"[^\n\\]+", "a list of options", hint) for item in entry.items())
        if not all("=" in option for option in split_options(text)) or text.count('"') % 2:
            raise entry.error(f"`{text}` is not a list of options", hint)
        modules[module] = text
    return modules


def _gpu_settings(power: Field, mode: Field, options: Field, _folder: Path) -> dict[str, Any]:
    limits = _power_limits(power)
    compute_mode = None if mode.value is None else mode.choice("default", "exclusive_process")
    commands = [f"-pl {watts}" if card == "all" else f"-i {card} -pl {watts}" for card, watts in limits.items()]
    if compute_mode:
        commands.append(f"-c {compute_mode.upper()}")
    return {
        "power_limits": limits,
        "limit_words": [f"{card}={watts}" for card, watts in limits.items()],
        "compute_mode": compute_mode,
        "commands": commands,  # the arguments of each nvidia-smi that sets them
        "module_options": _module_options(options),
    }


# Each takes its role's variables, in the order of OPTIONAL_ROLES, and then the inventory's folder.
_READERS: dict[str, Callable[..., dict[str, Any]]] = {
    "mounts": _mounts,
    "accounts": read_accounts,
    "packages": _packages,
    "docker": _docker,
    "gpu_settings": _gpu_settings,
}


def _refuse_misnamed_variables(variables: PlacedDict, role: str) -> None:
    """Refuse a variable that seems meant for the role. Without it, the role might take back what it had set."""
    names = OPTIONAL_ROLES[role]
    if problems := misspelt_settings(variables, names):
        raise InputError(problems[0])
    # People write `packages: [git]` for `packages_apt: [git]`.
    if isinstance(variables.get(role), dict | list) and not any(name in variables for name in names):
        listed = ", ".join(f"`{name}`" for name in names)
        hint = f"use {listed}; if the variable is your own, give it a more distinct name"
        raise bad_input(f"the `{role}` role does not read `{role}`", variables.places[role], hint)


def read_optional_role(
    inventory: Inventory, host: str, role: str, play_vars: PlacedDict | None = None
) -> dict[str, Any]:
    variables = inventory.variables(host)
    if play_vars:
        variables.absorb(play_vars)
        variables.absorb(inventory.extra_vars)
    _refuse_misnamed_variables(variables, role)
    scope = host_scope(inventory, host, as_written=True, play_and_role_vars=play_vars)
    fields = []
    for name in OPTIONAL_ROLES[role]:
        if variables.get(name) is None:
            fields.append(Field(name, None, NOWHERE))
        else:
            fields.append(evaluated(scope, name, variables.places[name]))
    return _READERS[role](*fields, inventory.folder)
