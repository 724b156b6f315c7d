"""Role folders to task definitions. Anything unsupported is refused here, before any connection."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.inventory.fields import Field
from provision.inventory.load import split_pairs, variable_files
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import Citation, InputError, Place, Problem, bad_input, suggest
from provision.model.values import NOWHERE, PlacedDict, PlacedList, Template, parse_bool, text_or_template
from provision.resources.arguments import check_names
from provision.resources.base import Resource
from provision.resources.registry import SHARED_WITH_ANSIBLE, TASKS, task_class

KEYWORDS = (
    "name",
    "when",
    "loop",
    "become",
    "become_user",
    "notify",
    "tags",
    "environment",
    "no_log",
    "args",
)
_PLANNABLE = "a task depends on facts and variables, not on another task's output; that keeps a run plannable"
_INSTEAD = {
    "register": _PLANNABLE,
    "set_fact": "put the value in the role's defaults or vars",
    "changed_when": "use `creates` or `removes`; a command that only tests something is a `check` task",
    "failed_when": "make the command exit with the right status, or use a `check` task",
    "ignore_errors": "use `when`, `creates` or `removes`, so that the task does not fail",
    "block": "list the tasks directly, repeating their keywords",
    "include_tasks": "move the tasks into this file, or into another role",
    "import_tasks": "move the tasks into this file, or into another role",
    "include_role": "add the role to `extra_roles` in the inventory",
    "import_role": "add the role to `extra_roles` in the inventory",
    "with_items": "use `loop`",
    "loop_control": "use the default name, `item`",
    "vars": "put them in the role's vars/main.yaml",
    "systemd": "use `service`",
    "package": "use `apt`",
    "apt_repository": "use `apt_source`",
}
_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel, and beside it in a checkout.
BUNDLED = _PACKAGE / "roles" if (_PACKAGE / "roles").is_dir() else _PACKAGE.parent / "roles"


@dataclass(frozen=True)
class Task:
    action: str
    resource: type[Resource]
    arguments: PlacedDict  # under their own names, not aliases
    keywords: PlacedDict
    place: Place
    tags: frozenset[str]
    notify: tuple[Citation, ...]

    @property
    def name(self) -> str:
        return str(self.keywords.get("name") or self.action)


@dataclass(frozen=True)
class Role:
    name: str
    folder: Path
    tasks: tuple[Task, ...]
    handlers: tuple[Task, ...]
    defaults: PlacedDict
    vars: PlacedDict


def _action(entry: PlacedDict) -> str:
    problems: list[Problem] = []
    for key, place in entry.places.items():
        if key not in KEYWORDS and key not in TASKS:
            short = str(key).removeprefix("ansible.builtin.")
            hint = _INSTEAD.get(short) or suggest(short, [*KEYWORDS, *(name for name in TASKS if "." not in name)])
            if hint.startswith("use one of"):
                hint = f"the tasks shared with Ansible are {', '.join(SHARED_WITH_ANSIBLE)}"
            problems += bad_input(f"`{key}` is not a supported task or keyword", place, hint).problems
    actions = [key for key in entry if key in TASKS]
    if not problems and len(actions) != 1:
        message = (
            f"the task has two actions, `{actions[0]}` and `{actions[1]}`" if actions else "the task has no action"
        )
        problems += bad_input(message, entry.place, "start each task with `- `, and give it one action").problems
    if problems:
        raise InputError(*problems)
    return str(actions[0])


def _free_form(text: str, place: Place) -> dict[str, str]:
    """A command line, less the options that Ansible lets stand in it, as in `make chdir=/src`."""
    options: dict[str, str] = {}

    def take(word: re.Match[str]) -> str:
        if not re.match(r"\s*(chdir|creates|removes|executable|stdin)=", word[0]):
            return word[0]
        options.update(split_pairs(word[0], place))
        return ""

    command = re.sub(r"""(?s)\s*(?:\{\{.*?\}\}|\{%.*?%\}|"[^"]*"|'[^']*'|\S)+""", take, text)
    return {
        **options,
        "cmd": text_or_template(command.strip(), place) if isinstance(text, Template) else command,
    }


def _arguments(entry: PlacedDict, action: str) -> PlacedDict:
    resource, value, place = task_class(action), entry[action], entry.places[action]
    given = PlacedDict(place)
    given.absorb(expect_mapping(entry.get("args"), "`args`", place))
    if not isinstance(value, str):
        given.absorb(expect_mapping(value, f"the arguments of `{action}`", place))
    else:
        pairs = _free_form(value, place) if resource.free_form else split_pairs(value, place)
        for key, item in pairs.items():
            given.put(key, item, place)
    names = check_names(action, resource, given.places, place)
    arguments = PlacedDict(place)
    for key, item in given.items():
        arguments.put(names[key], item, given.places[key])
    return arguments


def _literal(entry: PlacedDict, key: str) -> list[Field]:
    field = Field(key, entry.get(key), entry.places.get(key, entry.place))
    items = field.words() if key == "tags" else field.items()
    if any(isinstance(item.value, Template) for item in (field, *items)):
        raise field.error(f"a template in `{key}` is not supported", "write the name itself")
    return items


def _task(entry: Any, place: Place) -> Task:
    entry = expect_mapping(entry, "a task", place)
    action = _action(entry)
    tags = frozenset(tag.text() for tag in _literal(entry, "tags"))
    notify = tuple(Citation(item.place, item.text()) for item in _literal(entry, "notify"))
    try:
        arguments = _arguments(entry, action)
    except InputError:
        if parse_bool(entry.get("no_log", False)) is False:
            raise
        # A misplaced space can turn part of a secret into the name of an argument.
        message = f"the arguments of `{action}` are wrong, and `no_log` hides how"
        raise bad_input(message, entry.places[action], "take out `no_log` and run `provision validate`") from None
    return Task(action, task_class(action), arguments, entry, entry.places[action], tags, notify)


def _main(folder: Path) -> Path | None:
    """Return the file that Ansible would read. For variables, `main` may also be a folder of files."""
    found = [path for name in ("main.yml", "main.yaml", "main.json", "main") if (path := folder / name).exists()]
    if folder.name not in ("defaults", "vars"):
        found = [path for path in found if not path.is_dir()]
    if len(found) > 1:
        message = f"there is both {found[0].name} and {found[1].name}"
        raise bad_input(message, Place(shown(folder)), "merge them into one")
    return found[0] if found else None


def _tasks(folder: Path, problems: list[Problem]) -> Iterator[Task]:
    path = _main(folder)
    entries = load_yaml(path) if path else None
    if path and entries is not None and not isinstance(entries, PlacedList):
        raise bad_input("the file must be a list of tasks", Place(shown(path), 1), "start each task with `- `")
    for index, entry in enumerate(entries or ()):
        try:
            yield _task(entry, entries.places[index] if entries else NOWHERE)
        except InputError as error:
            problems += error.problems


def _variables(folder: Path) -> PlacedDict:
    main, variables = _main(folder), PlacedDict()
    for path in variable_files(main) if main else ():
        place = Place(shown(path), 1)
        variables.absorb(expect_mapping(load_yaml(path), "the file", place))
        check_variables_in_one_place(len(variables), place)
    return variables


def load_role(named: Citation, inventory_folder: Path) -> Role:
    parents = [parent for parent in (inventory_folder / "roles", Path.cwd() / "roles", BUNDLED) if parent.is_dir()]
    folder = next((parent / named.text for parent in parents if (parent / named.text).is_dir()), None)
    if folder is None:
        known = {entry.name for parent in parents for entry in parent.iterdir() if entry.is_dir()}
        message = f"there is no role `{named.text}` in roles/ beside the inventory, in this folder, or bundled"
        raise bad_input(message, named.place, suggest(named.text, known))
    if not any(_main(folder / part) for part in ("tasks", "handlers", "defaults", "vars")):
        raise bad_input(f"the role `{named.text}` is empty", Place(shown(folder)), "put its tasks in tasks/main.yaml")
    problems: list[Problem] = []
    if (meta := _variables(folder / "meta")).get("dependencies"):
        hint = "list those roles before this one in `roles`"
        problems += bad_input("role dependencies are not supported", meta.places["dependencies"], hint).problems
    tasks, handlers = (tuple(_tasks(folder / part, problems)) for part in ("tasks", "handlers"))
    for handler in handlers:
        if handler.resource is task_class("check"):
            problems += bad_input("a `check` cannot be a handler", handler.place, "move it to the tasks").problems
    if problems:
        raise InputError(*problems)
    return Role(named.text, folder, tasks, handlers, _variables(folder / "defaults"), _variables(folder / "vars"))
