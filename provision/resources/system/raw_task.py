"""The `raw` task."""

from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.system.shell_task import Shell


@dataclass(frozen=True, kw_only=True)
class Raw(Shell):
    """The same as `shell`, but with bash. provision installs Python by itself on a host that has none."""

    executable: str = arg("name", "The shell", "/bin/bash")


TASK = Raw
