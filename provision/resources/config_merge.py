import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from provision.artifacts.logins import has_credentials
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.config_edits import merge_ini as merge_ini
from provision.resources.config_edits import merge_yaml as merge_yaml
from provision.resources.config_edits import plain_values
from provision.resources.edited_file import EditedFile
from provision.resources.state import FileInfo

_FILES_OF_PIP_AND_CONDA = ("pip.conf", ".condarc", "condarc")


@dataclass(frozen=True, kw_only=True)
class ConfigMerge(EditedFile):
    """Settings merged into a YAML or INI file. Others stay, and a value that is replaced becomes a comment."""

    format: str = arg("name", "The file's format", choices=("yaml", "ini"))
    values: Mapping[str, Any] = arg("mapping", "The settings; for INI, by section. Missing list items go last")
    replace: tuple[str, ...] = arg("names", "YAML keys to set whole, not merge", ())

    def expand(self) -> Iterable[Resource]:
        sections = self.values.values() if self.format == "ini" else ()
        if not all(
            isinstance(options, dict) and "\n" not in "".join(map(str, options.values())) for options in sections
        ):
            raise self.origin.error(
                "INI `values` must be sections of one-line options", "write {SECTION: {KEY: VALUE}}"
            )
        if self.origin.folders[0].name == "conda":
            from provision.resources.tool_settings import settings_of_conda_role  # which builds on this class

            return settings_of_conda_role(self)
        return [self]

    def merged_yaml(self, text: str) -> str:
        return merge_yaml(text, plain_values(self.values), self.replace)

    def edit(self, text: str) -> str:
        if self.format == "ini":
            return merge_ini(text, self.values)
        try:
            return self.merged_yaml(text)
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())[:200]
            raise HostError(f"{self.path} is not valid YAML", [cause], "mend it, or move it away") from None

    def text_change(self, info: FileInfo, text: str, make_folder: bool = False) -> Change | None:
        return super().text_change(info, text, make_folder) if text or info.exists else None

    def attributes(self, info: FileInfo, is_directory: bool = False) -> dict[str, Any]:
        """Unless the task gives a mode, pip's or conda's settings are private if they will hold a password."""
        attributes = super().attributes(info, is_directory)
        is_tools = posixpath.basename(self.path) in _FILES_OF_PIP_AND_CONDA
        if self.mode is None and is_tools and has_credentials(self.edit(info.text)):
            attributes["mode"] = 0o600
        return attributes
