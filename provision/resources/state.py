"""What is known of a host: what was read, overlaid with what earlier tasks will have done."""

import base64
import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from provision.facts.kernel import KERNELS, parse_kernels
from provision.facts.parsers import DPKG_QUERY, dpkg_packages, installed_env
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.model.facts import Facts, InstalledEnv, Kernel, Package
from provision.transport.agent import Agent, Call, call

if TYPE_CHECKING:
    from provision.resources.apt_index import AptIndex

PACKAGES = call("run", argv=DPKG_QUERY)
BOOT = call("boot")
FUTURE = math.inf


class NotYet(HostError):
    """Something that the task needs is missing. An earlier step may still bring it."""


class LeftAsItWas(Exception):
    """A change could not be made yet, or was not safe and was taken back. The run goes on without it."""


@dataclass(frozen=True)
class FileInfo:
    path: str
    kind: str = "absent"
    mode: int = 0
    uid: int | None = None
    gid: int | None = None
    owner: str | None = None
    group: str | None = None
    size: int = 0
    inode: int = 0
    modified: float = 0
    changed: float = 0
    target: str | None = None
    resolved: str | None = None
    broken: bool = False
    content: bytes | None = None
    checksum: str | None = None

    @classmethod
    def of(cls, found: dict[str, Any]) -> "FileInfo":
        return cls(**{**found, "content": base64.b64decode(found["content"]) if "content" in found else None})

    @property
    def exists(self) -> bool:
        return self.kind != "absent"

    @property
    def text(self) -> str:
        """Bytes that are not UTF-8 survive the trip to text and back."""
        return (self.content or b"").decode(errors="surrogateescape")

    def holding(self, content: bytes | None) -> "FileInfo":
        checksum = None if content is None else hashlib.sha256(content).hexdigest()
        written = replace(self, kind="file", content=content, checksum=checksum, size=len(content or b""))
        return replace(written, modified=FUTURE, changed=FUTURE)


def notes_on_saved(folders: Iterable[str]) -> list[str]:
    return [f"files that are not provision's to delete were moved to {folder}" for folder in folders]


class State:
    def __init__(self, agent: Agent, apt: "AptIndex") -> None:
        self.agent = agent
        self.apt = apt
        self.reboot_due = False
        self.awaited_boot: dict[str, str] | None = None  # as the journal has it
        self.left_undone: list[str] = []  # changes that cannot be made, each with its reason
        self.notes: list[str] = []  # what a change did that its owner must hear of
        self.rebuilt_envs: set[str] = set()  # by this run
        # Called before and after a transaction that disturbs apt's marks, so that an interruption loses none.
        self.owe_marks: Callable[[Sequence[str], Sequence[str]], None] = lambda held, automatic: None
        # A change that learns only from a download what it will make calls these first, so that a rollback knows of
        # it even if the run is cut off.
        self.announce_files: Callable[[Sequence[str]], None] = lambda paths: None
        self.announce_packages: Callable[[Sequence[PackageMove]], None] = lambda moves: None
        self._kernel: Kernel | None = None
        self._results: dict[Call, dict[str, Any]] = {}
        self._packages: dict[str, Package] | None = None
        # Predictions. They stay empty while applying, when the host itself is read again.
        self.files: dict[str, FileInfo] = {}
        self.envs: dict[str, InstalledEnv] = {}
        self.packages_will_change = False
        self.driver_will_change = False
        self.sources_unknown = False
        self.opaque = False

    def load(self, calls: Iterable[Call]) -> None:
        """One round trip for all that has not been read yet."""
        if missing := [each for each in dict.fromkeys(calls) if each not in self._results]:
            self._results.update(zip(missing, self.agent.batch(missing), strict=True))

    def know(self, facts: Facts) -> None:
        """Take over what the facts have just read, to spare the host a second reading."""
        self._results[PACKAGES], self._packages = {}, dict(facts.packages)
        self._results[KERNELS], self._kernel = {}, facts.kernel

    def forget(self) -> None:
        self._results.clear()
        self._packages = self._kernel = None

    @property
    def uncertain(self) -> bool:
        return self.opaque or self.packages_will_change

    def value(self, read: Call) -> Any:
        if "error" in (result := self._results[read]):
            raise NotYet(result["error"])
        return result["value"]

    def file(self, read: Call) -> FileInfo:
        found = FileInfo.of(self.value(read))
        predicted = self.files.get(found.path)
        if predicted and predicted.kind == "link" and read.args.get("follow"):
            if predicted.resolved not in self.files:
                self.opaque = True  # the link's target was not read
                raise NotYet(f"{found.path} will be a link")
            return self.files[predicted.resolved]
        if predicted and predicted.changed != FUTURE and predicted.kind == found.kind:
            return replace(predicted, content=found.content, checksum=found.checksum)  # only attributes change
        if predicted:
            return predicted
        for path, info in self.files.items():
            if not info.exists and found.path.startswith(path + "/"):
                found = FileInfo(found.path)
        if not found.exists and any(
            info.exists and path.startswith(found.path + "/") for path, info in self.files.items()
        ):
            return FileInfo(found.path, "directory", 0o755)
        return found

    def edited_since(self, earlier: "State", reads: Iterable[Call]) -> list[str]:
        """Return the files among these reads whose contents are not what the earlier state read."""
        edited = []
        for read in reads:
            if read.op != "describe" or not read.args.get("content") or read not in earlier._results:
                continue
            then, now = (state._results[read].get("value", {}) for state in (earlier, self))
            if now.get("kind") == "file" and any(now.get(key) != then.get(key) for key in ("content", "checksum")):
                edited.append(now["path"])
        return edited

    def matches(self, read: Call) -> list[FileInfo]:
        found = [self.files.get(entry["path"]) or FileInfo.of(entry) for entry in self.value(read)]
        return [info for info in found if info.exists]

    def files_after(self, change: Change) -> dict[str, FileInfo]:
        """The predicted files, with this change's new content among them."""
        return {**self.files, str(change.path): FileInfo(str(change.path)).holding(change.after)}

    def note_saved(self, folders: Iterable[str]) -> None:
        self.notes += notes_on_saved(folders)

    def will_exist(self, info: FileInfo) -> None:
        self.files[info.path] = info

    @property
    def packages(self) -> dict[str, Package]:
        if self._packages is None:
            self._packages = dpkg_packages(self.value(PACKAGES)["stdout"])
        return self._packages

    def will_have_packages(self, packages: dict[str, Package]) -> None:
        self._packages = packages

    @property
    def kernel(self) -> Kernel:
        if self._kernel is None:
            self.load([KERNELS])
            self._kernel = parse_kernels(self.value(KERNELS))
        return self._kernel

    def will_have_kernel(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def env(self, read: Call) -> InstalledEnv | None:
        listing = self.value(read)
        return self.envs.get(read.args["prefix"]) or (installed_env(listing) if listing else None)
