"""Ansible's connection variables."""

import os
import pwd
import shlex

from provision.inventory.fields import Field
from provision.inventory.host_scope import host_scope
from provision.inventory.templating import NeedsHost
from provision.inventory.tree import Inventory
from provision.model.errors import bad_input
from provision.model.secrets import remember
from provision.model.settings import Login
from provision.model.values import Vault, as_typed

# Each setting's spellings, the strongest first.
_SPELLINGS = {
    "address": ("ansible_ssh_host", "ansible_host"),
    "port": ("ansible_ssh_port", "ansible_port"),
    "user": ("ansible_ssh_user", "ansible_user"),
    "key_file": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
    "password": ("ansible_ssh_password", "ansible_ssh_pass", "ansible_password"),
    "become_password": ("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"),
    "connection": ("ansible_connection",),
    "become_method": ("ansible_become_method",),
    "python": ("ansible_python_interpreter",),
    "ssh_args": ("ansible_ssh_args",),
    "common_args": ("ansible_ssh_common_args",),
    "extra_args": ("ansible_ssh_extra_args",),
}
CONNECTION_VARIABLES = tuple(name for names in _SPELLINGS.values() for name in names)


def _ssh_args(field: Field) -> list[str]:
    try:
        return shlex.split(field.text())
    except ValueError as error:
        raise field.error(f"cannot split `{field.name}`: {error}", "close the quote") from None


def _password(field: Field | None) -> str | None:
    if field and isinstance(field.value, bool | dict | list):
        raise bad_input(f"YAML did not read `{field.name}` as text", field.place, "put the password in quotes")
    password = as_typed(field.value) if field else None
    remember(password)
    return password


def read_login(
    inventory: Inventory, host: str, password: str | None, become_password: str | None, is_here: bool = False
) -> Login:
    """Passwords that were asked for stand in for the inventory's, which then may be encrypted.

    A host that `is_here` provisions itself, and ends as it would over SSH, whoever started the run.
    """
    variables, scope = inventory.variables(host), host_scope(inventory, host, as_written=True)
    asked = {"password": "" if is_here else password, "become_password": become_password}
    fields: dict[str, Field] = {}
    for setting, spellings in _SPELLINGS.items():
        name = next(filter(variables.__contains__, spellings), None)
        if name is None or asked.get(setting) is not None:
            continue
        try:
            value = scope.value_of(name)
        except NeedsHost:
            message = f"`{name}` cannot depend on a host's facts"
            raise bad_input(message, variables.places[name], "set it per group or host") from None
        if isinstance(value, Vault) or value not in (None, ""):
            fields[setting] = Field(name, value, variables.places[name])
    if "become_method" in fields:
        fields["become_method"].choice("sudo", "ansible.builtin.sudo")
    kinds = (
        "ssh",
        "local",
        "paramiko",
        "paramiko_ssh",
        "smart",
        "ansible.builtin.ssh",
        "ansible.builtin.local",
    )
    local = ("connection" in fields and fields["connection"].choice(*kinds).endswith("local")) or is_here
    port = int(fields["port"].matching("[0-9]{1,5}", "a port", "give a number")) if "port" in fields else None
    if port is not None and not 0 < port < 65536:
        raise fields["port"].error(f"{port} is not a port", "give a number from 1 to 65535")
    key_file = None
    if (key := fields.get("key_file")) and not local:
        # Ansible reads this path from the current folder, so that works too.
        typed = os.path.expanduser(key.text())
        key_file = os.path.abspath(typed) if os.path.isfile(typed) else str(key.file_or_url(inventory.folder))
    address, user, python = fields.get("address"), fields.get("user"), fields.get("python")
    if is_here and user:
        try:
            pwd.getpwnam(user.text())
        except KeyError:
            raise user.error(f"this machine has no account `{user.text()}`", "make it first, or set another") from None
    return Login(
        name=host,
        address=address.matching(r"[\w:][\w.:@%+-]*", "an address", "give a name or an IP address")
        if address
        else host,
        local=local,
        port=port,
        user=user.matching(r"\w[\w.@\\$-]*", "an account name", "give the login name") if user else None,
        key_file=key_file,
        ssh_args=tuple(arg for name, field in fields.items() if name.endswith("_args") for arg in _ssh_args(field)),
        python=python.text() if python and not python.text().startswith("auto") else None,
        password=password or _password(fields.get("password")),
        become_password=become_password or _password(fields.get("become_password")),
        on_behalf_of=user.text() if is_here and user else None,
    )
