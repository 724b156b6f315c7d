"""Hands one of our tasks to Ansible's module of the same name, when it has an argument that only that one has."""

import shlex
from typing import Any

from provision.resources.arguments import BY_ANSIBLE, declared
from provision.resources.base import Resource


def arguments_for_ansible(task: Resource) -> list[str]:
    """Return the names of the task's arguments that only Ansible's module can carry out."""
    names = []
    for argument in declared(type(task)):
        if argument.doc.endswith(BY_ANSIBLE) and getattr(task, argument.name) != argument.default:
            names.append(argument.shown_name)
    return names


def handed_over(task: Resource, module: str, cause: str) -> Resource:
    """Return the same task, to be run by one of ansible-core's own modules. `cause` is the argument that needs it."""
    from provision.resources.foreign.module import ForeignModule  # slow to import

    arguments: dict[str, Any] = {}
    for argument in declared(type(task)):
        value = getattr(task, argument.name)
        if value != argument.default:
            arguments[argument.shown_name] = shlex.join(value) if argument.kind == "command" else value
    creates = arguments.pop("creates", None)  # in Ansible, the controller sees to it
    foreign = ForeignModule(
        origin=task.origin, module=f"ansible.builtin.{module}", arguments=arguments, creates=creates, cause=cause
    )
    [checked] = foreign.expand()
    return checked
