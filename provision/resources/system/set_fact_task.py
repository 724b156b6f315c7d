"""The `set_fact` task. It does nothing on the host, so the walker in `tasks` carries it out."""

from dataclasses import dataclass
from typing import ClassVar

from provision.resources.base import Resource


@dataclass(frozen=True, kw_only=True)
class SetFact(Resource):
    """Sets variables for the host's later tasks. Each argument is the name of a variable, with its value."""

    is_in_ansible: ClassVar[bool] = True


TASK = SetFact
