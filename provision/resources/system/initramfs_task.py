"""The `initramfs` task: rebuilds the initramfs after a file that goes into it, such as a blacklist, has changed."""

from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import State
from provision.transport.calls import Call

# A host that lacks this program makes its initramfs with dracut.
UPDATE_INITRAMFS = Call(remote.files.find, patterns=["/usr/sbin/update-initramfs"])


@dataclass(frozen=True)
class _Rebuild:
    command: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Initramfs(Resource):
    """Rebuilds every kernel's initramfs if that of the next kernel is older than a file that belongs in it."""

    newer_than: str = arg("path", "The file, or the folder of files, that belongs in the initramfs")
    kernel: str = arg("name", "The kernel that boots next")

    @property
    def _included_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.newer_than, follow=True)

    @property
    def _image_file(self) -> Call[Any]:
        return Call(remote.files.describe, path=f"/boot/initrd.img-{self.kernel}", follow=True)

    def reads(self) -> list[Call[Any]]:
        return [self._included_file, self._image_file, UPDATE_INITRAMFS]

    def change(self, state: State) -> Change | None:
        included = state.file(self._included_file)
        image = state.file(self._image_file)
        # While planning, a folder's time does not yet show that an earlier step will change a file in it.
        is_changing_inside = any(path.startswith(f"{included.path}/") for path in state.files)
        is_stale = image.exists and included.exists and (image.changed < included.changed or is_changing_inside)
        if not is_stale:
            return None
        if state.matches(UPDATE_INITRAMFS):
            work = _Rebuild(("update-initramfs", "-u", "-k", "all"))  # plain `-u` would cover the newest kernel alone
        else:
            work = _Rebuild(("dracut", "-f", "--regenerate-all"))
        space = {"/boot": image.size}  # each image is written beside the one that it replaces
        return Change("~", "rebuild the initramfs", image.path, actions=("rebuild-initramfs",), space=space, work=work)

    def footprint(self, change: Change) -> Footprint | None:
        return Footprint(again=change.work_as(_Rebuild).command)

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(state.file(self._image_file).holding(None))

    def apply(self, session: Session, state: State, change: Change) -> None:
        session.run_job(change.work_as(_Rebuild).command)


TASK = Initramfs
