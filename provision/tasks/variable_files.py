"""Reads the variables that a play's `vars_files` and an `include_vars` task name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provision.inventory.fields import Field
from provision.inventory.templating.scope import Scope
from provision.inventory.text import shown
from provision.model.errors import InputError, MissingFile, Place, bad_input
from provision.model.values import PlacedDict
from provision.tasks.load import read_variables

if TYPE_CHECKING:
    from provision.resources.control.include_vars_task import IncludeVars


def from_vars_files(entry: Any, place: Place, folder: Path, scope: Scope) -> PlacedDict:
    """Return the variables of one entry of `vars_files`. Of a list of files, the first that exists is read."""
    names = [name.text() for name in Field("vars_files", scope.resolve(entry), place).items()]
    for name in names:
        for parent in (folder / "vars", folder):
            path = parent / Path(name).expanduser()
            if path.is_file():
                return read_variables(path)
    message = f"the file `{'` or `'.join(names)}` does not exist"
    raise MissingFile(*bad_input(message, place, "paths start from the playbook's folder").problems)


def _files_in(task: "IncludeVars", folder: Path, depth: int) -> Iterator[Path]:
    entries = sorted(folder.iterdir())
    for path in entries:
        is_unwanted = task.files_matching is not None and not re.search(task.files_matching, path.name)
        if path.is_dir() or is_unwanted or any(re.search(f"{ending}$", path.name) for ending in task.ignore_files):
            continue
        if path.suffix.removeprefix(".") in task.extensions:
            yield path
        elif not task.ignore_unknown_extensions:
            hint = "move it, or set `ignore_unknown_extensions: true`"
            raise task.origin.error(f"{shown(path)} is not a file of variables", hint)
    for path in entries:
        if path.is_dir() and depth != task.depth:
            yield from _files_in(task, path, depth + 1)


def from_include(task: "IncludeVars") -> dict[str, Any]:
    """Return the variables that an `include_vars` task sets."""
    found = task.origin.find(str(task.file or task.dir), "vars").path
    if found.is_dir() != (task.dir is not None):
        raise task.origin.error(
            f"{shown(found)} is of the wrong kind", "name a file with `file`, or a folder with `dir`"
        )
    variables = PlacedDict(task.origin.place)
    for path in _files_in(task, found, 1) if task.dir else [found]:
        variables.absorb(read_variables(path))
    return {task.name: variables} if task.name else variables


def names_in_any_file(folders: Iterable[Path]) -> set[str]:
    """Return the variables that could come from these folders' vars/, for an include whose file is not known yet."""
    names: set[str] = set()
    for folder in folders:
        for path in (folder / "vars").rglob("*"):
            is_always_read = path.stem == "main" and path.parent.name == "vars"
            if path.is_file() and not is_always_read:
                with suppress(InputError):
                    names.update(read_variables(path))
    return names
