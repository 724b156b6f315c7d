"""The `template` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.delivery import Delivery
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Template(Delivery):
    """Writes a file from a Jinja template."""

    is_in_ansible: ClassVar[bool] = True
    src: str = arg("text", "A file in the role's templates/")
    rendered: str = ""  # filled in by `expand`

    def expand(self) -> Iterable[Resource]:
        self.check_validate()
        source = self.origin.find(self.src, "templates").path
        return [replace(self, rendered=self.origin.render(source), mode=self.mode_for(source))]

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.src)

    def change(self, state: State) -> Change | None:
        return self.deliver(state, self.rendered.encode())


TASK = Template
