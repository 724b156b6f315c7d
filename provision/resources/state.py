"""What is known of a host: what was read, overlaid with what earlier tasks will have done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from provision import remote
from provision.facts.files import FUTURE, FileInfo
from provision.facts.kernel import KERNELS, parse_kernels
from provision.facts.parsers import DPKG_QUERY, dpkg_packages
from provision.model.change import Change, PackageMove
from provision.model.errors import HostError
from provision.model.facts import Facts, InstalledEnv, Kernel, Package
from provision.resources.apt.index import AptIndex
from provision.transport.calls import Call
from provision.transport.client import Agent

PACKAGES = Call(remote.commands.run, argv=DPKG_QUERY)
BOOT = Call(remote.probes.boot)

T = TypeVar("T")


class NotYet(HostError):
    """Something that the task needs is missing. An earlier step may still bring it."""


class LeftAsItWas(Exception):
    """A change could not be made yet, or was not safe and was taken back. The run goes on without it."""


class StoppedMidway(Exception):
    """The user asked the run to stop, and a change with several parts has stopped before its last part."""


def notes_on_saved(folders: Iterable[str]) -> list[str]:
    return [f"files that are not provision's to delete were moved to {folder}" for folder in folders]


def _folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _files_read(read: Call[Any], result: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the descriptions in the result of a call that reads the contents of files, or of a folder's files."""
    if read.op == "describe" and read.args.get("content"):
        return [result.get("value", {})]
    if read.op == "describe_all":
        return list(result.get("value", []))
    return []


class State:
    def __init__(self, agent: Agent, apt: AptIndex) -> None:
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
        self.is_asked_to_stop: Callable[[], bool] = lambda: False  # by Ctrl-C
        # For `register`: what a `preview` that found nothing to do has learnt, and the backup just made of each file.
        self.results_unchanged: dict[str, dict[str, Any]] = {}
        self.backups: dict[str, str] = {}
        self._kernel: Kernel | None = None
        self._results: dict[Call[Any], dict[str, Any]] = {}
        self._packages: dict[str, Package] | None = None
        # Predictions. They stay empty while applying, when the host itself is read again.
        self.files: dict[str, FileInfo] = {}
        self._real_paths: dict[str, str] = {}  # of those that are behind a linked folder
        self._folders_above_predictions: set[str] = set()
        self.envs: dict[str, InstalledEnv] = {}
        self.new_accounts: set[str] = set()
        self.new_groups: set[str] = set()
        self.unseen_folders: set[str] = set()  # new homes and mounts, whose contents cannot be read yet
        self.packages_will_change = False
        self.driver_will_change = False
        self.sources_unknown = False
        self.opaque = False  # an earlier step will have done things that cannot be predicted

    def load(self, calls: Iterable[Call[Any]]) -> None:
        """Read all that has not been read yet, in one round trip."""
        missing = [call for call in dict.fromkeys(calls) if call not in self._results]
        if missing:
            self._results.update(zip(missing, self.agent.batch(missing, in_any_order=True), strict=True))

    def has_read(self, calls: Iterable[Call[Any]]) -> bool:
        return all(call in self._results for call in calls)

    def know(self, facts: Facts) -> None:
        """Take over what the facts have just read, to spare the host a second reading."""
        self._packages = dict(facts.packages)
        self._kernel = facts.kernel
        self._results[PACKAGES] = {}
        self._results[KERNELS] = {}

    def forget(self) -> None:
        """Drop all that was read, since the host has changed."""
        self._results.clear()
        self._packages = None
        self._kernel = None

    @property
    def uncertain(self) -> bool:
        """Whether an earlier step may bring files that no prediction lists."""
        return self.opaque or self.packages_will_change

    def value(self, read: Call[T]) -> T:
        """Return the result of a call that has been loaded."""
        result = self._results[read]
        if "error" in result:
            raise NotYet(result["error"])
        return cast(T, result["value"])

    def file(self, read: Call[Any]) -> FileInfo:
        """Return the file that a `describe` call names, as it will be after the earlier steps."""
        return self._as_predicted(FileInfo.of(self.value(read)), read)

    def all_files(self, read: Call[Any]) -> list[FileInfo]:
        """Return the files that a `describe_all` call names, as they will be after the earlier steps."""
        return [self._as_predicted(found, read) for found in FileInfo.all_of(self.value(read))]

    def _as_predicted(self, found: FileInfo, read: Call[Any]) -> FileInfo:
        if found.real_path:
            self._real_paths[found.path] = found.real_path
        predicted = self.files.get(found.path)
        if found.real_path in self.files:  # an earlier step may have reached it by another way
            predicted = replace(self.files[str(found.real_path)], path=found.path, real_path=found.real_path)
        if predicted is None:
            return self._as_implied_by_others(found)
        if predicted.kind == "link" and read.args.get("follow"):
            if predicted.resolved not in self.files:
                self.opaque = True  # the link's target was not read
                raise NotYet(f"{found.path} will be a link")
            return self.files[predicted.resolved]
        if predicted.changed != FUTURE and predicted.kind == found.kind:  # only its attributes change
            return replace(predicted, content=found.content, checksum=found.checksum)
        return predicted

    def _as_implied_by_others(self, found: FileInfo) -> FileInfo:
        """A file goes with a folder above it that is removed, and a folder comes with a file that is made in it."""
        if not self.files:
            return found
        for folder in _folders_above(found.path):
            if folder in self.files and not self.files[folder].exists:
                found = FileInfo(found.path)
        if found.exists or found.path not in self._folders_above_predictions:
            return found
        for path, predicted in self.files.items():
            if predicted.exists and path.startswith(found.path + "/"):
                return FileInfo(found.path, "directory", 0o755)
        return found

    def edited_since(self, earlier: "State", reads: Iterable[Call[Any]]) -> list[str]:
        """Return the files among these reads whose contents are not what the earlier state read."""
        edited = []
        for read in reads:
            if read not in earlier._results:
                continue
            files_then = _files_read(read, earlier._results[read])
            for then, now in zip(files_then, _files_read(read, self._results[read]), strict=False):
                is_the_same = now.get("content") == then.get("content") and now.get("checksum") == then.get("checksum")
                if now.get("kind") == "file" and not is_the_same:
                    edited.append(now["path"])
        return edited

    def matches(self, read: Call[Any]) -> list[FileInfo]:
        """Return the files that a `find` call found, as they will be after the earlier steps."""
        found = [self.files.get(entry["path"]) or FileInfo.of(entry) for entry in self.value(read)]
        return [info for info in found if info.exists]

    def files_after(self, change: Change) -> dict[str, FileInfo]:
        """Return the predicted files, with this change's new content among them."""
        return {**self.files, str(change.path): FileInfo(str(change.path)).holding(change.after)}

    def note_saved(self, folders: Iterable[str]) -> None:
        self.notes += notes_on_saved(folders)

    def will_exist(self, info: FileInfo) -> None:
        self.files[info.path] = info
        self._folders_above_predictions.update(_folders_above(info.path))
        real_path = info.real_path or self._real_paths.get(info.path)
        if real_path:
            self.files[real_path] = replace(info, path=real_path, real_path=None)
            self._folders_above_predictions.update(_folders_above(real_path))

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

    def env(self, read: Call[Any]) -> InstalledEnv | None:
        """Return the env that an `environment` call names, as it will be after the earlier steps."""
        from provision.facts.envs import installed_env  # slow to import

        listing = self.value(read)
        predicted = self.envs.get(read.args["prefix"])
        if predicted:
            return predicted
        return installed_env(listing) if listing else None
