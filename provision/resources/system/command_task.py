"""The `command` task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.system.commands import RunsWithInput


@dataclass(frozen=True, kw_only=True)
class Command(RunsWithInput):
    """A program, run with no shell. It runs every time, unless `creates` or `removes` says otherwise."""

    is_in_ansible: ClassVar[bool] = True
    cmd: tuple[str, ...] = arg("command", "The command line; may be the task's bare text", ())
    argv: tuple[str, ...] = arg("list", "The command as a list", ())
    expand_argument_vars: bool = arg("bool", "Expand ~ and $NAME in the arguments", True)
    executable: str | None = arg("text", "It has no effect, as in Ansible. For a shell, use `shell`", None)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("cmd", "argv", required=True)
        return [self]

    @property
    def words(self) -> list[str]:
        return list(self.cmd or self.argv)

    @property
    def expands(self) -> bool:
        return self.expand_argument_vars


TASK = Command
