"""Reads a file of tasks into a tree."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import InputError, Place, Problem, bad_input
from provision.model.spelling import closest_name
from provision.model.values import PlacedDict, PlacedList, Template, text_or_template
from provision.resources.base import Resource
from provision.resources.registry import is_task, own_name, task_class
from provision.tasks.given_arguments import facts_to_set, given_arguments, refuse_bare_text, under_own_names
from provision.tasks.keywords import (
    BLOCK_KEYWORDS,
    KEYWORDS,
    LOOP_PREFIX,
    check_keys,
    check_task_keywords,
    check_variables_keyword,
    loop_keyword,
    may_be_true,
    tags_of,
)
from provision.tasks.tree import Block, Node, Task

_BLOCK_PARTS = ("block", "rescue", "always")
_ONE_ACTION = "start each task with `- `, and give it one action"


def _with_action_as_key(entry: PlacedDict) -> PlacedDict:
    """Rewrite the old forms `action: MODULE ARGUMENTS` and `local_action:` as `MODULE: ARGUMENTS`."""
    key = "local_action" if "local_action" in entry else "action"
    if key not in entry:
        return entry
    value = entry[key]
    place = entry.places[key]
    arguments: Any
    if isinstance(value, PlacedDict):
        module = str(value.get("module", ""))
        arguments = value.with_values({name: item for name, item in value.items() if name != "module"})
    else:
        module, *rest = str(value).split(maxsplit=1) or [""]
        arguments = text_or_template(rest[0], place) if rest else None
    if not module or "{" in module:
        raise bad_input(f"`{key}` needs the name of a module, with no template", place, "for packages, use `package`")

    rewritten = entry.with_values({name: item for name, item in entry.items() if name != key})
    rewritten.put(module, arguments, place)
    if key == "local_action":
        rewritten.put("delegate_to", "localhost", place)
    return rewritten


def _action_key(entry: PlacedDict) -> str:
    """Return the key that names the task, and refuse the keys that mean nothing."""
    keys = [str(key) for key in entry if key not in KEYWORDS and not str(key).startswith(LOOP_PREFIX)]
    if not keys:
        raise bad_input("the task has no action", entry.place, _ONE_ACTION)
    if len(keys) == 1:
        return keys[0]

    ours = [key for key in keys if is_task(key)]
    if len(ours) > 1:
        raise bad_input(f"the task has two actions, `{ours[0]}` and `{ours[1]}`", entry.place, _ONE_ACTION)
    action = ours[0] if ours else keys[0]
    problems: list[Problem] = []
    for key in keys:
        if key == action:
            continue
        meant = closest_name(key, [*KEYWORDS, "block", "with_items"])
        hint = f"did you mean `{meant}`?" if meant else f"if it is an argument of `{action}`, indent it under that"
        problems += bad_input(f"`{key}` is not a supported task or keyword", entry.places.get(key), hint).problems
    raise InputError(*problems)


def _resource_for(key: str) -> type[Resource]:
    if is_task(key):
        return task_class(key)
    from provision.resources.foreign.module import ForeignModule  # slow to import

    return ForeignModule


def _with_arguments(task: Task, key: str) -> Task:
    given = given_arguments(task.keywords, key, task.resource)
    if not is_task(key):
        return replace(task, arguments=given.values, more_arguments=given.template, free_text=given.bare_text)
    refuse_bare_text(given)
    if task.action == "set_fact":
        return replace(task, arguments=facts_to_set(given))
    # `module_defaults` or a template may yet bring an argument that is required.
    arguments = under_own_names(task.action, task.resource, given.values, is_whole=False)
    return replace(task, arguments=arguments, more_arguments=given.template)


def _task(entry: PlacedDict, file: Path, is_secret: bool) -> Task:
    key = _action_key(entry)
    action = own_name(key) if is_task(key) else key
    place = entry.places.get(key, entry.place)
    check_task_keywords(entry, action)
    task = Task(action, _resource_for(key), PlacedDict(place), entry, place, file, tags_of(entry))
    try:
        return _with_arguments(task, key)
    except InputError as error:
        if not is_secret:
            return replace(task, problems=error.problems)
    # A misplaced space can turn part of a secret into the name of an argument.
    message = f"the arguments of `{action}` are wrong, and `no_log` hides how"
    hidden = bad_input(message, place, "take out `no_log` and run `provision validate`")
    return replace(task, problems=hidden.problems)


def find_task_file(name: str, including_file: Path, folders: Sequence[Path]) -> Path | None:
    """Return a file of tasks. As in Ansible, it is looked for beside the one that names it, and then in the folders."""
    for folder in (including_file.parent, *folders):
        path = folder / Path(name).expanduser()
        if path.is_file():
            return path
    return None


class TaskReader:
    """Reads tasks or handlers. It goes on after an error, so that `problems` has them all."""

    def __init__(self, folders: Sequence[Path]) -> None:
        """An imported file is looked for in `folders`."""
        self.folders = folders
        self.problems: list[Problem] = []

    def read(self, path: Path, importers: Sequence[Path] = (), is_secret: bool = False) -> tuple[Node, ...]:
        """Return the nodes in a file. `importers` are the files through which it was reached."""
        entries = load_yaml(path)
        if entries is None:
            return ()
        if not isinstance(entries, PlacedList):
            raise bad_input("the file must be a list of tasks", Place(shown(path), 1), "start each task with `- `")
        return self._nodes(entries, [*importers, path], is_secret)

    def section(self, entry: PlacedDict, key: str, files: Sequence[Path], is_secret: bool = False) -> tuple[Node, ...]:
        """Return the nodes under one key of a play or a block. The entry stands in the last of the files."""
        entries = entry.get(key)
        if entries is None:
            return ()
        if not isinstance(entries, PlacedList):
            raise bad_input(f"`{key}` must be a list of tasks", entry.places[key], "start each task with `- `")
        return self._nodes(entries, files, is_secret)

    def _nodes(self, entries: PlacedList, files: Sequence[Path], is_secret: bool) -> tuple[Node, ...]:
        nodes = []
        for index, entry in enumerate(entries):
            try:
                nodes.append(self._node(expect_mapping(entry, "a task", entries.places[index]), files, is_secret))
            except InputError as error:
                self.problems += error.problems
        return tuple(nodes)

    def _node(self, entry: PlacedDict, files: Sequence[Path], is_secret: bool) -> Node:
        check_variables_keyword(entry)
        is_secret = is_secret or may_be_true(entry, "no_log")
        if "block" in entry:
            check_keys(entry, (*_BLOCK_PARTS, *BLOCK_KEYWORDS), "beside `block`")
            children, rescue, always = (self.section(entry, part, files, is_secret) for part in _BLOCK_PARTS)
            return Block(children, entry, tags_of(entry), rescue, always)

        task = _task(_with_action_as_key(entry), files[-1], is_secret)
        if task.action == "import_tasks" and "include" in entry and loop_keyword(entry):
            return replace(task, action="include_tasks")  # the old `include` was whichever of the two it could be
        if task.action in ("import_tasks", "import_role") and (loop := loop_keyword(entry)):
            hint = f"use `{task.action.replace('import', 'include')}`"
            raise bad_input(f"`{loop}` is not supported beside `{task.action}`", entry.places[loop], hint)
        if task.action == "import_tasks" and not isinstance(task.arguments.get("file"), Template):
            return self._imported(task, files, is_secret)
        return task

    def _imported(self, task: Task, files: Sequence[Path], is_secret: bool) -> Block:
        name = task.literal("file")
        if task.problems:
            raise InputError(*task.problems)
        if name is None:
            raise bad_input("`import_tasks` needs the name of a file", task.place, "write `import_tasks: FILE`")
        path = find_task_file(name, files[-1], self.folders)
        if path is None:
            raise bad_input(
                f"the file `{name}` does not exist", task.place, f"put it at {shown(self.folders[0] / name)}"
            )
        if any(path.samefile(importer) for importer in files):
            raise bad_input(f"{shown(path)} imports itself", task.place, "take out this import")
        return Block(self.read(path, files, is_secret), task.keywords, task.tags)
