"""Finds the user's own rows for the version tables."""

from pathlib import Path

from provision.inventory.text import shown
from provision.inventory.yaml_file import load_yaml
from provision.model.errors import Place
from provision.stack.own_rows import FILE_NAME, tables_with
from provision.stack.tables import BUILT_IN, Tables


def tables_in(path: Path, named_at: Place | None = None) -> Tables:
    return tables_with(load_yaml(path, named_at), Place(shown(path), 1))


def tables_beside(folder: Path) -> Tables:
    """Return the built-in tables, with the rows of the user's file in this folder if there is one."""
    for path in (folder / FILE_NAME, (folder / FILE_NAME).with_suffix(".yml")):
        if path.exists():
            return tables_in(path)
    return BUILT_IN
