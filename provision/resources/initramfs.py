from dataclasses import dataclass

from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.agent import Call, call
from provision.transport.session import Session

TOOL = call("find", patterns=["/usr/sbin/update-initramfs"])


@dataclass(frozen=True, kw_only=True)
class Initramfs(Resource):
    """Rebuilds every kernel's initramfs while one kernel's is older than a file that belongs in it."""

    newer_than: str = arg("path", "The file")
    kernel: str = arg("name", "The kernel that boots next")

    def reads(self) -> list[Call]:
        paths = (self.newer_than, f"/boot/initrd.img-{self.kernel}")
        return [*(call("describe", path=path, follow=True) for path in paths), TOOL]

    def change(self, state: State) -> Change | None:
        file, image = map(state.file, self.reads()[:2])
        stale = image.exists and file.exists and image.changed < file.changed
        if not stale:
            return None
        # Plain `-u` would cover the newest kernel alone.
        command = (
            ("update-initramfs", "-u", "-k", "all") if state.matches(TOOL) else ("dracut", "-f", "--regenerate-all")
        )
        # Each image is written beside the one that it replaces.
        return Change("~", "rebuild the initramfs", image.path, space={"/boot": image.size}, work=command)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(again=change.work)

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self.reads()[1]).holding(None))

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.change(change.work)
