"""The `shell` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.system.commands import RunsWithInput


@dataclass(frozen=True, kw_only=True)
class Shell(RunsWithInput):
    """A shell script. Put variables through `| quote`."""

    is_in_ansible: ClassVar[bool] = True
    cmd: str = arg("text", "The script; may be the task's bare text")
    executable: str = arg("name", "The shell", "/bin/sh")

    @property
    def words(self) -> list[str]:
        return [self.executable]

    @property
    def script(self) -> str | None:
        return self.cmd


TASK = Shell
