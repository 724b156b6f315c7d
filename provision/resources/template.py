import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.copy import Delivery
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Template(Delivery):
    """A file made from a Jinja template."""

    src: str = arg("text", "In the role's templates/")
    rendered: str = ""

    def expand(self) -> Iterable[Resource]:
        self.check_validate()
        source = self.origin.find(self.src, "templates").path
        return [replace(self, rendered=self.origin.render(source), mode=self.with_mode_of(source))]

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.src)

    def change(self, state: State) -> Change | None:
        return self.deliver(state, self.rendered.encode())
