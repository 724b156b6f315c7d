"""Reads group_vars/ and host_vars/, beside each inventory and beside the playbook."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from provision.inventory.ansible.misplaced import check_variables
from provision.inventory.ansible.sources import YAML_SUFFIXES
from provision.inventory.ansible.tree import LOCALHOST_NAMES, Inventory
from provision.inventory.notices import NOTICES
from provision.inventory.size_limits import check_variables_in_one_place
from provision.inventory.text import shown
from provision.inventory.yaml_file import expect_mapping, load_yaml
from provision.model.errors import Citation, InputError, Place, Problem
from provision.model.values import PlacedDict

# In Ansible's order of preference.
_VARIABLE_FILE_SUFFIXES = ("", *YAML_SUFFIXES)
_YAML_SUFFIX = re.compile(r"\.(ya?ml|json)$")


def variable_files(path: Path) -> Iterator[Path]:
    """Yield the path if it is a file. If it is a folder, yield the variable files in it at any depth, in order."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir()):
        is_hidden_or_backup = entry.name.startswith(".") or entry.name.endswith("~")
        if not is_hidden_or_backup and entry.suffix in _VARIABLE_FILE_SUFFIXES:
            yield from variable_files(entry)


def _loose_spelling(name: str) -> str:
    """Return a spelling that is the same for `GPU-nodes` and `gpu_node`."""
    return re.sub(r"[-_ ]", "", name.lower()).removesuffix("s")


def _misnamed_files(folder: Path, files: set[str], names: Collection[str]) -> list[Problem]:
    """Return a problem for each file whose name is nearly that of a host or group with no file.

    A file with any other unknown name is left alone, since it may be another inventory's.
    """
    files_by_stem = {_YAML_SUFFIX.sub("", file): file for file in sorted(files)}
    names_without_a_file = {_loose_spelling(name): name for name in names if name not in files_by_stem}
    problems = []
    for stem, file in files_by_stem.items():
        meant = names_without_a_file.get(_loose_spelling(stem))
        if meant and stem not in names:
            message = f"this file is not read, since no host or group is called `{stem}`"
            hint = f"rename it to {meant}.yaml; if it is another inventory's, make an empty {meant}.yaml beside it"
            problems.append(Problem(message, (Citation(Place(shown(folder / file), 1)),), hint=hint))
    return problems


class _FolderReader:
    """Reads on after an error, so that `problems` has those of all files."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.problems: list[Problem] = []

    def _tolerate(self, *slips: Problem) -> None:
        try:
            NOTICES.tolerate(*slips)
        except InputError as error:
            self.problems += error.problems

    def _read_files(self, path: Path) -> PlacedDict:
        """Return the variables in the file or folder of one host or group."""
        merged = PlacedDict()
        for file in variable_files(path):
            place = Place(shown(file), 1)
            try:
                variables = expect_mapping(load_yaml(file), "a variable file", place)
                check_variables(variables)
            except InputError as error:
                self.problems += error.problems
                continue
            merged.absorb(variables)
            # These errors are not collected: past a limit, the other files are not read.
            check_variables_in_one_place(len(merged), place)
            self._inventory.count_variables(len(variables), place)
        return merged

    def read(self, folder: Path, names: Collection[str]) -> dict[str, PlacedDict]:
        """Return the variables of each of these hosts or groups that has a file in the folder."""
        if not folder.is_dir():
            return {}
        files = {entry.name for entry in folder.iterdir()}
        self._tolerate(*_misnamed_files(folder, files, names))
        found = {}
        for name in names:
            own_files = [name + suffix for suffix in _VARIABLE_FILE_SUFFIXES if name + suffix in files]
            if len(own_files) > 1:
                cite = Citation(Place(shown(folder / own_files[1])))
                hint = f"merge it into {own_files[0]}; Ansible would read only that one"
                self._tolerate(Problem(f"`{name}` has two variable files", (cite,), hint=hint))
            if own_files:
                found[name] = self._read_files(folder / own_files[0])
        return found


def read_variable_folders(inventory: Inventory) -> None:
    """Add the variables in all such folders to the inventory. Raises the problems of all their files at once."""
    reader = _FolderReader(inventory)
    hosts = {name: host.vars for name, host in inventory.hosts.items()}
    if inventory.playbook and not any(name in hosts for name in LOCALHOST_NAMES):
        hosts["localhost"] = inventory.localhost_vars

    host_files: dict[Path, dict[str, PlacedDict]] = {}
    for folder in (*inventory.source_folders, inventory.project_folder):
        if folder is None:
            continue
        if folder not in host_files:
            for name, variables in reader.read(folder / "group_vars", inventory.groups).items():
                inventory.groups[name].file_vars[folder] = variables
            host_files[folder] = reader.read(folder / "host_vars", hosts)
        for name, variables in host_files[folder].items():
            hosts[name].absorb(variables)
            check_variables_in_one_place(len(hosts[name]), variables.place)
    if reader.problems:
        raise InputError(*reader.problems)
