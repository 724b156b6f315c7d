"""Finds the tasks that roles can use.

The file `resources/AREA/NAME_task.py` defines the task NAME, and names its class in `TASK`. A file is imported only
when a role uses its task, because imports are most of the time that a run on a converged host takes.
"""

from functools import cache
from importlib import import_module
from pathlib import Path

from provision.resources.base import Resource

ANSIBLE_PREFIX = "ansible.builtin."
_ANSIBLE_PREFIXES = (ANSIBLE_PREFIX, "ansible.legacy.")

# A name's last part says which file to import. These are the `ansible_names` whose last part is not their file's.
_FILES_OF_OTHER_NAMES = {"systemd_service": "systemd", "gather_facts": "setup", "include": "import_tasks"}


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


def _import_task(short_name: str) -> type[Resource]:
    found: type[Resource] = import_module(_modules_by_task()[short_name]).TASK
    return found


def _spellings(short_name: str) -> list[str]:
    """Return every name that a role may write for a task."""
    task = _import_task(short_name)
    names = [short_name, *task.ansible_names]
    if not task.is_in_ansible and not task.ansible_names:
        return names
    # Ansible's own prefixes also reach the modules that have moved to a collection.
    bare_names = [name for name in names if "." not in name]
    for prefix in _ANSIBLE_PREFIXES:
        names += [prefix + name for name in bare_names]
    return names


@cache
def _find(name: str) -> str | None:
    """Return the short name of the task that this name means. At most that one task is imported."""
    if name in _modules_by_task():
        return name
    last_part = name.rpartition(".")[2]
    short_name = _FILES_OF_OTHER_NAMES.get(last_part, last_part)
    if short_name in _modules_by_task() and name in _spellings(short_name):
        return short_name
    return None


def is_task(name: str) -> bool:
    """Return whether this is a name of one of our tasks, such as `mount` or `ansible.posix.mount`."""
    return _find(name) is not None


def own_name(name: str) -> str:
    """Return the short name for any spelling of a task. A name that is none of ours loses only Ansible's own prefix."""
    short_name = _find(name)
    if short_name:
        return short_name
    for prefix in _ANSIBLE_PREFIXES:
        name = name.removeprefix(prefix)
    return name


def task_class(name: str) -> type[Resource]:
    return _import_task(own_name(name))


def other_names(name: str) -> list[str]:
    """Return the spellings of a task besides its short name."""
    return _spellings(name)[1:]


def shared_with_ansible() -> list[str]:
    """Return the names of the tasks that Ansible has too. This imports every task."""
    return [name for name in task_names() if other_names(name)]
