"""Where a task runs, and as which account."""

import shlex

from provision.inventory.ansible.login import LOCAL_CONNECTIONS, SSH_CONNECTIONS
from provision.inventory.ansible.tree import LOCALHOST_NAMES
from provision.inventory.fields import Field
from provision.inventory.templating.host_scope import host_scope
from provision.inventory.templating.scope import Scope, is_omitted
from provision.model.errors import bad_input, suggest
from provision.model.values import place_of
from provision.tasks.context import RenderContext
from provision.tasks.placed import PlayTask

_ADDRESS_VARIABLES = ("ansible_host", "ansible_ssh_host", "ansible_port", "ansible_ssh_port")
_FLAGS_THAT_SUDO_HAS_ANYWAY = {"-H", "-S", "-n"}


def keyword_of(task: PlayTask, scope: Scope, name: str) -> Field | None:
    """Return a keyword of the task, or else of the innermost block, role or play that has it."""
    for keywords in reversed(task.keyword_layers):
        if keywords.get(name) is not None:
            value = scope.resolve(keywords[name])
            if not is_omitted(value):
                return Field(name, value, keywords.places[name])
    return None


def is_set(task: PlayTask, scope: Scope, name: str) -> bool:
    """Return whether a keyword such as `no_log` is true for the task."""
    keyword = keyword_of(task, scope, name)
    return keyword is not None and keyword.flag()


def _variable(task: PlayTask, scope: Scope, name: str) -> Field | None:
    if name not in scope:
        return None
    return Field(name, scope.value_of(name), task.written.place)


def _written_variables(task: PlayTask, context: RenderContext, host: str) -> set[str]:
    """Return the names that the inventory, the play and the task's blocks set."""
    around = task.around
    own = task.written.keywords.get("vars", {})
    return {*context.inventory.variables(host), *around.play_variables, *around.variables, *own}


def _refuse_another_address(task: PlayTask) -> None:
    """A host is connected to once, so a play or a task cannot lead somewhere else."""
    around = task.around
    for variables in (around.play_variables, around.variables, task.written.keywords.get("vars", {})):
        for name in _ADDRESS_VARIABLES:
            if name in variables:
                place = place_of(variables, name, task.written.place)
                raise bad_input(f"`{name}` cannot be set by a play or a task", place, "set it in the inventory")


def delegate_of(task: PlayTask, scope: Scope, context: RenderContext) -> str | None:
    """Return the host that the task runs on, if that is not its own."""
    _refuse_another_address(task)
    delegate = keyword_of(task, scope, "delegate_to")
    name = delegate.text() if delegate and delegate.value != "" else context.host
    connection = keyword_of(task, scope, "connection")
    is_in_a_playbook = task.around.play.own is not None
    if is_in_a_playbook and name == context.host and "ansible_connection" in _written_variables(task, context, name):
        connection = _variable(task, scope, "ansible_connection")
    if connection and connection.choice(*SSH_CONNECTIONS, *LOCAL_CONNECTIONS) in LOCAL_CONNECTIONS:
        name = "localhost"

    if name == context.host or (name in LOCALHOST_NAMES and context.is_local):
        return None
    inventory = context.inventory
    if name in LOCALHOST_NAMES and name not in inventory.hosts:
        return inventory.add_implicit_localhost()
    if delegate and name not in inventory.hosts:
        hint = suggest(name, inventory.hosts, otherwise="add it to the inventory")
        raise delegate.error(f"the task is delegated to `{name}`, which is not in the inventory", hint)
    return name


def _check_way_to_become(task: PlayTask, scope: Scope) -> None:
    if method := keyword_of(task, scope, "become_method"):
        method.choice("sudo", "ansible.builtin.sudo")
    if program := keyword_of(task, scope, "become_exe"):
        program.choice("sudo", "/usr/bin/sudo")
    flags = keyword_of(task, scope, "become_flags")
    if flags and not _FLAGS_THAT_SUDO_HAS_ANYWAY.issuperset(shlex.split(flags.text())):
        hint = "for a login shell, run `bash -lc '...'`; for variables, use `environment`"
        raise flags.error("these `become_flags` are not supported", hint)


def account_of(task: PlayTask, scope: Scope, context: RenderContext, delegate: str | None) -> str | None:
    """Return the account that the task runs as, or None for the one that provision logs in as."""
    inventory = context.inventory
    host_variables = host_scope(inventory, delegate) if delegate else scope
    # In a playbook a variable wins over a keyword, as in Ansible. The bundled roles must have their own way.
    is_as_in_ansible = task.around.play.own is not None and not task.role.is_bundled

    def setting(keyword_name: str, variable_name: str) -> Field | None:
        if is_as_in_ansible:
            return _variable(task, host_variables, variable_name) or keyword_of(task, scope, keyword_name)
        return keyword_of(task, scope, keyword_name) or _variable(task, host_variables, variable_name)

    become = setting("become", "ansible_become")
    if become.flag() if become else inventory.config.become:
        _check_way_to_become(task, scope)
        user = setting("become_user", "ansible_become_user")
        return user.text() if user else inventory.config.become_user or "root"

    if become is None and not is_as_in_ansible and (user := keyword_of(task, scope, "become_user")):
        raise user.error("`become_user` does nothing without `become`", "add `become: true`")
    is_here = delegate in LOCALHOST_NAMES or (delegate is None and context.is_local)
    if is_here or not is_as_in_ansible:
        return None
    # A host has one login. Another account that a play or a task asks for is reached through sudo.
    if "ansible_user" in _written_variables(task, context, delegate or context.host):
        user = _variable(task, host_variables, "ansible_user")
    else:
        user = keyword_of(task, scope, "remote_user")
    return user.text() if user else None
