"""The `reboot` task."""

from dataclasses import dataclass
from typing import ClassVar

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Reboot(Resource):
    """Reboots the host under the usual guard: at once in a playbook, and among an inventory's roles at the end."""

    is_in_ansible: ClassVar[bool] = True
    msg: str = arg("text", "Why", "a role asks for it")
    reboot_timeout: int = arg("number", "Seconds to wait for the host", 600)
    pre_reboot_delay: int = arg("number", "Seconds to wait before the reboot", 0)
    post_reboot_delay: int = arg("number", "Seconds to wait once the host is back", 0)
    test_command: str | None = arg("text", "A command that is then tried until it succeeds", None)
    reboot_command: str | None = arg("text", "The command that reboots. By default, `systemctl reboot`", None)
    connect_timeout: int | None = arg("number", "Has no effect, since only `reboot_timeout` ends the waiting", None)
    boot_time_command: str | None = arg("text", "Has no effect, since the kernel's boot id proves a reboot", None)
    search_paths: tuple[str, ...] = arg("list", "Has no effect, since systemctl is on the path", ())

    def change(self, state: State) -> Change | None:
        return Change("~", f"reboot: {self.msg}", actions=("reboot",), reboot=True)


TASK = Reboot
