"""Finds a role's folder, and reads its tasks, handlers and variables."""

from pathlib import Path

from provision.inventory.ansible.variable_folders import variable_files
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import Citation, InputError, Place, Problem, bad_input, suggest
from provision.model.values import PlacedDict
from provision.resources.system.check_task import Check
from provision.resources.system.set_fact_task import SetFact
from provision.tasks.parse import TaskReader
from provision.tasks.tree import Node, Role, tasks_in

_PACKAGE = Path(__file__).resolve().parent.parent
# The bundled roles are inside the package in a wheel, and beside it in a checkout.
BUNDLED = _PACKAGE / "roles" if (_PACKAGE / "roles").is_dir() else _PACKAGE.parent / "roles"


def _main_file(folder: Path) -> Path | None:
    """Return the file that Ansible would read. For variables, `main` may also be a folder of files."""
    may_be_a_folder = folder.name in ("defaults", "vars")
    found = []
    for name in ("main.yml", "main.yaml", "main.json", "main"):
        path = folder / name
        if path.exists() and (may_be_a_folder or not path.is_dir()):
            found.append(path)
    if len(found) > 1:
        message = f"there is both {found[0].name} and {found[1].name}"
        raise bad_input(message, Place(shown(folder)), "merge them into one")
    return found[0] if found else None


def _read_tasks(folder: Path, problems: list[Problem]) -> tuple[Node, ...]:
    main = _main_file(folder)
    if main is None:
        return ()
    reader = TaskReader(folder)
    nodes = reader.read(main)
    problems += reader.problems
    return nodes


def _read_variables(folder: Path) -> PlacedDict:
    variables = PlacedDict()
    main = _main_file(folder)
    if main is None:
        return variables
    for path in variable_files(main):
        place = Place(shown(path), 1)
        variables.absorb(expect_mapping(load_yaml(path), "the file", place))
        check_variables_in_one_place(len(variables), place)
    return variables


def _find_folder(named: Citation, inventory_folder: Path) -> Path:
    parents = [parent for parent in (inventory_folder / "roles", Path.cwd() / "roles", BUNDLED) if parent.is_dir()]
    for parent in parents:
        if (parent / named.text).is_dir():
            return parent / named.text

    known: set[str] = set()
    for parent in parents:
        known.update(entry.name for entry in parent.iterdir() if entry.is_dir())
    message = f"there is no role `{named.text}` in roles/ beside the inventory, in this folder, or bundled"
    raise bad_input(message, named.place, suggest(named.text, known))


def load_role(named: Citation, inventory_folder: Path) -> Role:
    folder = _find_folder(named, inventory_folder)
    if not any(_main_file(folder / part) for part in ("tasks", "handlers", "defaults", "vars")):
        raise bad_input(f"the role `{named.text}` is empty", Place(shown(folder)), "put its tasks in tasks/main.yaml")

    problems: list[Problem] = []
    meta = _read_variables(folder / "meta")
    if meta.get("dependencies"):
        hint = "list those roles before this one in `roles`"
        problems += bad_input("role dependencies are not supported", meta.places["dependencies"], hint).problems
    tasks = _read_tasks(folder / "tasks", problems)
    handlers = _read_tasks(folder / "handlers", problems)
    for handler in tasks_in(handlers):
        if handler.resource in (Check, SetFact):
            message = f"a `{handler.action}` cannot be a handler"
            problems += bad_input(message, handler.place, "move it to the tasks").problems
    if problems:
        raise InputError(*problems)

    defaults = _read_variables(folder / "defaults")
    return Role(named.text, folder, tasks, handlers, defaults, _read_variables(folder / "vars"))
