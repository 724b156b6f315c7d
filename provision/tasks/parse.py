"""Reads a file of tasks into a tree. Anything unsupported is refused here, before any connection."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from provision.inventory.ansible.load import split_pairs
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import Citation, InputError, Place, Problem, bad_input
from provision.model.spelling import closest_name
from provision.model.values import PlacedDict, PlacedList, Template, parse_bool, text_or_template
from provision.resources.arguments import check_names
from provision.resources.registry import ANSIBLE_PREFIX, is_task, shared_with_ansible, task_class, task_names
from provision.resources.system.set_fact_task import SetFact
from provision.tasks.keywords import (
    BLOCK_KEYWORDS,
    INSTEAD,
    KEYWORDS,
    check_result_keywords,
    check_variable_name,
    literal_items,
)
from provision.tasks.tree import Block, Node, Task

IMPORT_TASKS = ("import_tasks", ANSIBLE_PREFIX + "import_tasks")
# One word of a command line. A template or a quoted part may hold spaces.
_WORD = re.compile(r"""(?s)\s*(?:\{\{.*?\}\}|\{%.*?%\}|"[^"]*"|'[^']*'|\S)+""")
_OPTION_IN_A_COMMAND = re.compile(r"\s*(chdir|creates|removes|executable|stdin)=")


def _hint_for(key: object) -> str:
    name = str(key).removeprefix(ANSIBLE_PREFIX)
    if name in INSTEAD:
        return INSTEAD[name]
    meant = closest_name(name, [*KEYWORDS, "block", "import_tasks", *task_names()])
    if meant:
        return f"did you mean `{meant}`?"
    return f"the tasks shared with Ansible are {', '.join(shared_with_ansible())}"


def _action_of(entry: PlacedDict) -> str:
    """Return the key that names the task, and refuse the keys that mean nothing."""
    actions = []
    problems: list[Problem] = []
    for key, place in entry.places.items():
        if is_task(str(key)):
            actions.append(str(key))
        elif key not in KEYWORDS:
            problems += bad_input(f"`{key}` is not a supported task or keyword", place, _hint_for(key)).problems
    if problems:
        raise InputError(*problems)

    hint = "start each task with `- `, and give it one action"
    if not actions:
        raise bad_input("the task has no action", entry.place, hint)
    if len(actions) > 1:
        raise bad_input(f"the task has two actions, `{actions[0]}` and `{actions[1]}`", entry.place, hint)
    return actions[0]


def _command_and_options(text: str, place: Place) -> dict[str, str]:
    """Split off the options that Ansible lets stand in a command line, as in `make chdir=/src`."""
    arguments: dict[str, str] = {}

    def without_option(word: re.Match[str]) -> str:
        if not _OPTION_IN_A_COMMAND.match(word[0]):
            return word[0]
        arguments.update(split_pairs(word[0], place))
        return ""

    command = _WORD.sub(without_option, text)
    if isinstance(text, Template):
        command = text_or_template(command.strip(), place)
    arguments["cmd"] = command
    return arguments


def _given_arguments(entry: PlacedDict, action: str) -> PlacedDict:
    """Return the arguments as they were spelt, whether in `args`, in a mapping or as `key=value` text."""
    value = entry[action]
    place = entry.places[action]
    given = PlacedDict(place)
    given.absorb(expect_mapping(entry.get("args"), "`args`", place))
    if not isinstance(value, str):
        given.absorb(expect_mapping(value, f"the arguments of `{action}`", place))
        return given
    pairs = _command_and_options(value, place) if task_class(action).free_form else split_pairs(value, place)
    for key, item in pairs.items():
        given.put(key, item, place)
    return given


def _facts_to_set(given: PlacedDict) -> PlacedDict:
    facts = PlacedDict(given.place)
    for name, value in given.items():
        if name != "cacheable":  # there is no cache of facts, and then Ansible ignores it too
            check_variable_name(name, given.places[name])
            facts.put(name, value, given.places[name])
    if not facts:
        raise bad_input("`set_fact` sets no variable", given.place, "write `set_fact: {NAME: VALUE}`")
    return facts


def _arguments(entry: PlacedDict, action: str) -> PlacedDict:
    resource = task_class(action)
    given = _given_arguments(entry, action)
    if resource is SetFact:
        return _facts_to_set(given)
    own_names = check_names(action, resource, given.places, entry.places[action])
    arguments = PlacedDict(entry.places[action])
    for spelling, value in given.items():
        arguments.put(own_names[spelling], value, given.places[spelling])
    return arguments


def _tags(entry: PlacedDict) -> frozenset[str]:
    return frozenset(tag.text() for tag in literal_items(entry, "tags"))


def may_be_secret(entry: PlacedDict) -> bool:
    """Return whether a task or block has a `no_log` that is true, or that is a template and so may be."""
    return parse_bool(entry.get("no_log", False)) is not False


def _task(entry: PlacedDict, is_in_secret_block: bool) -> Task:
    action = _action_of(entry)
    place = entry.places[action]
    resource = task_class(action)
    check_result_keywords(entry, action, resource)
    tags = _tags(entry)
    notify = tuple(Citation(item.place, item.text()) for item in literal_items(entry, "notify"))
    try:
        arguments = _arguments(entry, action)
    except InputError:
        if not is_in_secret_block and not may_be_secret(entry):
            raise
        # A misplaced space can turn part of a secret into the name of an argument.
        message = f"the arguments of `{action}` are wrong, and `no_log` hides how"
        raise bad_input(message, place, "take out `no_log` and run `provision validate`") from None
    return Task(action, resource, arguments, entry, place, tags, notify)


def _check_block_keywords(entry: PlacedDict, kind: str) -> None:
    for key, place in entry.places.items():
        if key != kind and key not in BLOCK_KEYWORDS:
            hint = INSTEAD.get(key, f"put it on the tasks inside; here you can use {', '.join(BLOCK_KEYWORDS)}")
            raise bad_input(f"`{key}` is not supported beside `{kind}`", place, hint)


class TaskReader:
    """Reads the tasks or the handlers of one role. It goes on after an error, so that `problems` has them all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[Problem] = []

    def read(self, path: Path, importers: Collection[Path] = (), is_secret: bool = False) -> tuple[Node, ...]:
        """Return the nodes in a file. `importers` are the files through which it was reached."""
        entries = load_yaml(path)
        if entries is None:
            return ()
        if not isinstance(entries, PlacedList):
            raise bad_input("the file must be a list of tasks", Place(shown(path), 1), "start each task with `- `")
        return self._nodes(entries, [*importers, path], is_secret)

    def _nodes(self, entries: PlacedList, files: list[Path], is_secret: bool) -> tuple[Node, ...]:
        nodes = []
        for index, entry in enumerate(entries):
            try:
                nodes.append(self._node(expect_mapping(entry, "a task", entries.places[index]), files, is_secret))
            except InputError as error:
                self.problems += error.problems
        return tuple(nodes)

    def _node(self, entry: PlacedDict, files: list[Path], is_secret: bool) -> Node:
        if "block" in entry:
            _check_block_keywords(entry, "block")
            if not isinstance(entry["block"], PlacedList):
                raise bad_input("`block` must be a list of tasks", entry.places["block"], "start each task with `- `")
            children = self._nodes(entry["block"], files, is_secret or may_be_secret(entry))
            return Block(children, entry, _tags(entry))
        for key in IMPORT_TASKS:
            if key in entry:
                _check_block_keywords(entry, key)
                path = self._imported_file(entry[key], entry.places[key], files)
                children = self.read(path, files, is_secret or may_be_secret(entry))
                return Block(children, entry, _tags(entry))
        return _task(entry, is_secret)

    def _imported_file(self, name: Any, place: Place, files: list[Path]) -> Path:
        if isinstance(name, dict) and list(name) == ["file"]:
            name = name["file"]
        if not isinstance(name, str) or isinstance(name, Template):
            hint = "write the file's name itself; to choose among files, give each import a `when`"
            raise bad_input("`import_tasks` needs the name of a file, with no template", place, hint)
        # As in Ansible, the file is looked for beside the one that imports it, and then in the role's folder.
        for folder in (files[-1].parent, self.folder):
            path = folder / name
            if not path.is_file():
                continue
            if any(path.samefile(importer) for importer in files):
                raise bad_input(f"{shown(path)} imports itself", place, "take out this import")
            return path
        raise bad_input(f"the file `{name}` does not exist", place, f"put it at {shown(self.folder / name)}")
