"""A YAML or INI file into which settings are merged: the base of `config_merge` and of the `conda` role's edits."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from provision.downloads.logins import has_credentials
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.files.config_edits import merge_ini, merge_yaml, plain_values
from provision.resources.files.edited_file import EditedFile

_FILES_OF_PIP_AND_CONDA = ("pip.conf", ".condarc", "condarc")
_LONGEST_CAUSE = 200  # characters of the YAML parser's complaint


@dataclass(frozen=True, kw_only=True)
class SettingsFile(EditedFile):
    """Merges `values` into the file. A subclass may change how, in `edit` or `merged_yaml`."""

    format: str = arg("name", "The file's format", choices=("yaml", "ini"))
    values: Mapping[str, Any] = arg(
        "mapping", "The settings; for INI, a mapping for each section. Items that a list lacks are appended to it"
    )
    replace: tuple[str, ...] = arg("names", "YAML keys whose values are replaced whole instead of merged", ())

    def merged_yaml(self, text: str) -> str:
        return merge_yaml(text, plain_values(self.values), self.replace)

    def edit(self, text: str) -> str:
        if self.format == "ini":
            return merge_ini(text, self.values)
        try:
            return self.merged_yaml(text)
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
            raise HostError(f"{self.path} is not valid YAML", [cause], "correct the file, or move it away") from None

    def text_change(self, info: FileInfo, text: str, make_folder: bool = False) -> Change | None:
        if not text and not info.exists:  # there is no use in making an empty file
            return None
        return super().text_change(info, text, make_folder)

    def attributes(self, info: FileInfo, is_directory: bool = False) -> dict[str, Any]:
        """Make pip's or conda's settings private if they will hold a password, unless the task gives a mode."""
        attributes = super().attributes(info, is_directory)
        is_for_pip_or_conda = posixpath.basename(self.path) in _FILES_OF_PIP_AND_CONDA
        if self.mode is None and is_for_pip_or_conda and has_credentials(self.edit(info.text)):
            attributes["mode"] = 0o600
        return attributes
