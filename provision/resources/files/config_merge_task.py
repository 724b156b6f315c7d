"""The `config_merge` task."""

from collections.abc import Iterable
from typing import Any

from provision.resources.base import Resource
from provision.resources.files.settings_file import SettingsFile
from provision.resources.files.tool_settings import settings_of_conda_role


def _is_ini_section(options: Any) -> bool:
    if not isinstance(options, dict):
        return False
    return not any("\n" in str(value) for value in options.values())


class ConfigMerge(SettingsFile):
    """Merges settings into a YAML or INI file. Its other settings stay, and a replaced value is kept as a comment."""

    def expand(self) -> Iterable[Resource]:
        if self.format == "ini" and not all(map(_is_ini_section, self.values.values())):
            raise self.origin.error(
                "INI `values` must be sections of one-line options", "write {SECTION: {KEY: VALUE}}"
            )
        role_folder = self.origin.folders[0]
        if role_folder.name == "conda":
            return settings_of_conda_role(self)
        return [self]


TASK = ConfigMerge
