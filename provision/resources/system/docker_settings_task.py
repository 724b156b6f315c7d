"""The `docker_settings` task."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.files.edited_file import EditedFile


def _merged(settings: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, value in wanted.items():
        are_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merged(merged[key], value) if are_mappings else value
    return merged


@dataclass(frozen=True, kw_only=True)
class DockerSettings(EditedFile):
    """Merges settings into Docker's daemon.json. Its other settings stay."""

    values: Mapping[str, Any] = arg("mapping", "The settings")
    nvidia_runtime: bool = arg("bool", "Add NVIDIA's runtime, unless the file has one of that name", False)

    def if_missing(self) -> str:
        return "create" if self.values or self.nvidia_runtime else "skip"

    def edit(self, text: str) -> str:
        try:
            settings = dict(json.loads(text.strip() or "{}"))
        except (ValueError, TypeError) as error:
            raise HostError(
                f"{self.path} is not valid JSON", [str(error)], "mend it, as Docker needs that too"
            ) from None
        merged = _merged(settings, self.values)
        if self.nvidia_runtime and "nvidia" not in merged.get("runtimes", {}):
            merged = _merged(merged, {"runtimes": {"nvidia": {"args": [], "path": "nvidia-container-runtime"}}})
        return text if merged == settings else json.dumps(merged, indent=4) + "\n"


TASK = DockerSettings
