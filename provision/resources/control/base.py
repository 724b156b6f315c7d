"""What the tasks that steer a play share."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.base import Resource


@dataclass(frozen=True, kw_only=True)
class Control(Resource):
    """A task that only declares its arguments. It is never examined or applied."""

    is_in_ansible: ClassVar[bool] = True
    bare_argument: ClassVar[str] = ""  # the argument that may be written as the task's bare text
