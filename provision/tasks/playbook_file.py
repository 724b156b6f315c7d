"""Reads a playbook into its plays, and works out which hosts each play is for."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.limit import hosts_matching
from provision.inventory.ansible.load import split_pairs
from provision.inventory.ansible.tree import LOCALHOST_NAMES, Inventory
from provision.inventory.fields import Field
from provision.inventory.templating.host_scope import scope_without_host
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import InputError, Place, Problem, bad_input
from provision.model.values import PlacedDict, PlacedList
from provision.resources.registry import own_name
from provision.tasks.keywords import INHERITED_KEYWORDS, check_keys, check_variables_keyword, tags_of
from provision.tasks.load import Library
from provision.tasks.parse import TaskReader
from provision.tasks.tree import Play, Role

_SECTIONS = ("pre_tasks", "tasks", "post_tasks", "handlers")
PLAY_KEYWORDS = (
    *(keyword for keyword in INHERITED_KEYWORDS if keyword not in ("when", "delegate_to", "delegate_facts")),
    *_SECTIONS,
    *("hosts", "roles", "vars_files", "vars_prompt", "serial", "order", "strategy", "max_fail_percentage"),
    *("force_handlers", "gather_facts", "gather_subset", "gather_timeout", "user"),
)


def _import_key(entry: PlacedDict) -> str | None:
    for key in entry:
        if key == "include" or own_name(str(key)) == "import_playbook":
            return str(key)
    return None


def _setting(inventory: Inventory, play: Play, keyword: str) -> Field:
    """Return a keyword that holds for all hosts of a play, and so can use no host's variables."""
    scope = scope_without_host(inventory, play.variables)
    return Field(keyword, scope.resolve(play.keywords[keyword]), play.keywords.places[keyword])


def _check_prompts(entry: PlacedDict, inventory: Inventory) -> None:
    for prompt in entry.get("vars_prompt") or ():
        name = prompt.get("name") if isinstance(prompt, dict) else prompt
        if name not in inventory.extra_vars:
            hint = f"give the answer with `-e {name}=VALUE`, or for a secret with `-e @FILE`"
            raise bad_input(f"the play would ask for `{name}`", entry.places["vars_prompt"], hint)


class _PlaybookReader:
    """It goes on after an error, so that `problems` has them all."""

    def __init__(self, inventory: Inventory, library: Library) -> None:
        self.inventory = inventory
        self.library = library
        self.plays: list[Play] = []
        self.problems: list[Problem] = []

    def read(
        self, path: Path, importers: Sequence[Path], imports: tuple[PlacedDict, ...], named_at: Place | None
    ) -> None:
        entries = load_yaml(path, named_at)
        if not isinstance(entries, PlacedList) or not entries:
            raise bad_input("a playbook must be a list of plays", Place(shown(path), 1), "start each with `- hosts:`")
        for index, item in enumerate(entries):
            try:
                entry = expect_mapping(item, "a play", entries.places[index])
                check_variables_keyword(entry)
                if key := _import_key(entry):
                    self._import(entry, key, [*importers, path], imports)
                else:
                    self.plays.append(self._play(entry, path, imports))
            except InputError as error:
                self.problems += error.problems

    def _import(self, entry: PlacedDict, key: str, files: Sequence[Path], imports: tuple[PlacedDict, ...]) -> None:
        check_keys(entry, (key, "name", "vars", "when", "tags"), "beside `import_playbook`")
        place = entry.places[key]
        variables = entry.get("vars") or PlacedDict(place)
        text = Field(key, scope_without_host(self.inventory, variables).resolve(entry[key]), place).text()
        name, *pairs = re.split(r"\s+(?=\w+=)", text, maxsplit=1)  # older playbooks pass variables as `FILE a=1`
        for variable, value in split_pairs("".join(pairs), place).items():
            variables.put(variable, value, place)
        entry.put("vars", variables, place)
        path = files[-1].parent / Path(name).expanduser()
        if path.resolve() in [file.resolve() for file in files]:
            raise bad_input(f"{shown(path)} imports itself", place, "take out this import")
        self.read(path, files, (*imports, entry), place)

    def _play(self, entry: PlacedDict, path: Path, imports: tuple[PlacedDict, ...]) -> Play:
        if not entry.get("hosts"):
            hint = "add `hosts:`; a file of tasks runs through `import_tasks` in a play"
            raise bad_input("the play does not say which hosts it is for", entry.place, hint)
        check_keys(entry, PLAY_KEYWORDS, "in a play")
        _check_prompts(entry, self.inventory)
        if "user" in entry:  # its old name
            entry.put("remote_user", entry["user"], entry.places["user"])

        reader = TaskReader((path.parent, path.parent / "tasks"))
        sections = {name: reader.section(entry, name, [path]) for name in _SECTIONS}
        self.problems += reader.problems
        own = Role(path.stem, path.parent, is_playbook=True)
        number = len(self.plays) + 1
        return Play(
            roles=self.library.uses(entry, "roles", own, path.parent),
            id=str(number),
            number=number,
            own=own,
            file=path,
            keywords=entry,
            imports=imports,
            tags=tags_of(entry).union(*map(tags_of, imports)),
            pre_tasks=sections["pre_tasks"],
            tasks=sections["tasks"],
            post_tasks=sections["post_tasks"],
            handlers=sections["handlers"],
        )


def read_playbook(inventory: Inventory, library: Library, path: Path) -> list[Play]:
    """Return the plays in a playbook and in those that it imports. Raises the problems of all of them at once."""
    reader = _PlaybookReader(inventory, library)
    reader.read(path, (), (), None)
    if reader.problems:
        raise InputError(*dict.fromkeys(reader.problems))
    return [_with_limit_of_failures(inventory, play) for play in reader.plays]


def _with_limit_of_failures(inventory: Inventory, play: Play) -> Play:
    """Return the play with `max_fail_percentage` as a number. `any_errors_fatal` comes to a limit of 0."""
    keywords = play.keywords
    is_any_error_fatal = inventory.config.any_errors_fatal
    if "any_errors_fatal" in keywords:
        is_any_error_fatal = _setting(inventory, play, "any_errors_fatal").flag()
    if is_any_error_fatal:
        return replace(play, max_fail_percentage=0)
    if "max_fail_percentage" in keywords:
        field = _setting(inventory, play, "max_fail_percentage")
        text = field.matching(r"\d+(\.\d+)?%?", "a percentage", "give a number from 0 to 100")
        return replace(play, max_fail_percentage=float(text.removesuffix("%")))
    return play


def hosts_of(inventory: Inventory, play: Play) -> list[str]:
    """Return the hosts that a play names, in the order that it asks for."""
    field = _setting(inventory, play, "hosts")
    pattern = ",".join(item.text() for item in field.items())
    hosts = hosts_matching(inventory, pattern, field.place)
    if any(name.strip() in LOCALHOST_NAMES for name in pattern.replace(":", ",").split(",")):
        hosts = list(dict.fromkeys([*hosts, inventory.add_implicit_localhost()]))

    if "order" not in play.keywords:
        return hosts
    order = _setting(inventory, play, "order").choice(
        "inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"
    )
    if order == "shuffle":
        random.Random(play.number).shuffle(hosts)  # a saved plan must find the same order again
    if order.endswith("sorted"):
        hosts.sort()
    if order.startswith("reverse"):
        hosts.reverse()
    return hosts


def _batch_size(size: Field, host_count: int) -> int:
    text = size.matching(r"-?\d+%?", "a number of hosts", "give a number, or a share such as `30%`")
    if text.endswith("%"):
        return max(1, int(text.removesuffix("%")) * host_count // 100)
    return int(text) if int(text) > 0 else host_count


def batches_of(inventory: Inventory, play: Play, hosts: list[str]) -> list[list[str]]:
    """Split a play's hosts by its `serial`. The last size in a list holds for all the batches that follow."""
    serial: Any = _setting(inventory, play, "serial") if play.keywords.get("serial") else None
    sizes = [_batch_size(size, len(hosts)) for size in serial.items()] if serial else []
    batches = []
    waiting = hosts
    size = len(hosts)
    while waiting:
        if sizes:
            size = sizes.pop(0)
        batches.append(waiting[:size])
        waiting = waiting[size:]
    return batches
