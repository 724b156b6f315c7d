"""The `wait_for_connection` task."""

from dataclasses import dataclass

from provision.resources.arguments import arg
from provision.resources.control.base import Control


@dataclass(frozen=True, kw_only=True)
class WaitForConnection(Control):
    """Does nothing, since the host is connected, and `reboot` waits for it to come back."""

    timeout: int = arg("number", "Has no effect", 600)
    connect_timeout: int = arg("number", "Has no effect", 5)
    delay: int = arg("number", "Has no effect", 0)
    sleep: int = arg("number", "Has no effect", 1)


TASK = WaitForConnection
