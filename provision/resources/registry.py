"""Finds the tasks that roles can use.

The file `resources/AREA/NAME_task.py` defines the task NAME, and names its class in `TASK`. A file is imported only
when a role uses its task, because imports are most of the time that a run on a converged host takes.
"""

from functools import cache
from importlib import import_module
from pathlib import Path

from provision.resources.base import Resource

ANSIBLE_PREFIX = "ansible.builtin."


@cache
def _modules_by_task() -> dict[str, str]:
    modules = {}
    for path in Path(__file__).parent.glob("*/*_task.py"):
        name = path.stem.removesuffix("_task")
        modules[name] = f"provision.resources.{path.parent.name}.{path.stem}"
    return modules


def task_names() -> list[str]:
    """Return the short name of every task, in alphabetical order."""
    return sorted(_modules_by_task())


def task_class(name: str) -> type[Resource]:
    found: type[Resource] = import_module(_modules_by_task()[name.removeprefix(ANSIBLE_PREFIX)]).TASK
    return found


def is_task(name: str) -> bool:
    """Return whether a role may use this name. A task that Ansible has too may be written with Ansible's prefix."""
    if name.removeprefix(ANSIBLE_PREFIX) not in _modules_by_task():
        return False
    if name.startswith(ANSIBLE_PREFIX):
        return task_class(name).is_in_ansible
    return True


def shared_with_ansible() -> list[str]:
    """Return the names of the tasks that Ansible has too. This imports every task."""
    return [name for name in task_names() if task_class(name).is_in_ansible]
