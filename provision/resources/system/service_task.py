"""The `service` task."""

from collections.abc import Iterable
from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.system.systemd_task import Systemd

_NOT_FOR_SYSTEMD = "Has no effect under systemd, as in Ansible"


@dataclass(frozen=True, kw_only=True)
class Service(Systemd):
    """Does what `systemd` does, for SysV services too."""

    ansible_names = ()
    use: str = arg("name", "The service manager", "auto", choices=("auto", "systemd", "systemd_service", "service"))
    sleep: int = arg("number", _NOT_FOR_SYSTEMD, 0)
    pattern: str = arg("text", _NOT_FOR_SYSTEMD, "")
    runlevel: str = arg("text", _NOT_FOR_SYSTEMD, "")
    arguments: str = arg("text", _NOT_FOR_SYSTEMD, "", ("args",))

    def expand(self) -> Iterable[Resource]:
        if not self.name and not self.daemon_reload and not self.daemon_reexec:
            raise self.origin.error("the task needs `name`", "add the service's name")
        return super().expand()


TASK = Service
