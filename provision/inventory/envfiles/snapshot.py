"""A repository at one commit, as far as it is needed to tell what env it wants."""

import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from provision.inventory.envfiles.project_files import PROJECT_FILES, project_metadata
from provision.inventory.text import read_text
from provision.model.projects import ProjectMetadata


@dataclass(frozen=True)
class Snapshot:
    name: str  # the last part of its URL
    commit: str
    date: str  # of the commit, in ISO 8601
    folder: Path  # on the controller. It holds only the files that may describe an env
    paths: tuple[str, ...]  # of all its files, with those of its submodules
    main_framework: str = ""  # the one that its code imports most
    uses_tensorflow_1: bool = False
    unread_submodules: tuple[str, ...] = ()

    def relative(self, path: Path) -> str | None:
        """Return a path on the controller as the repository has it, or None if it leads out of the repository."""
        relative = os.path.relpath(os.path.normpath(path), self.folder)
        return None if relative.split("/")[0] == ".." else relative

    def text(self, path: str) -> str:
        """Return a file's text, which is empty if the repository has no such file."""
        file = self.folder / path
        return read_text(file) if self.relative(file) and file.is_file() else ""

    def is_project(self, folder: str) -> bool:
        if folder in self.unread_submodules:
            return True  # that is what it would be listed for
        return any(posixpath.normpath(f"{folder}/{name}") in self.paths for name in PROJECT_FILES[:2])

    def project_in(self, folder: str) -> ProjectMetadata:
        """Return the metadata of the project in a folder. Raises ValueError if its pyproject.toml is malformed."""
        is_top = folder == "."
        name = self.name if is_top else posixpath.basename(folder)
        paths = [path for path in self.paths if is_top or path.startswith(f"{folder}/")]
        if folder in self.unread_submodules:
            return ProjectMetadata(name.lower().replace("_", "-"), is_complete=False)
        return project_metadata(lambda path: self.text(f"{folder}/{path}"), paths, name)
