"""Turns a record into the resources that undo it, and finds what people have changed since its apply."""

import posixpath
import re
from typing import Any

from provision import remote
from provision.engine.host import Host
from provision.facts.files import FileInfo
from provision.model.change import abridged
from provision.model.driver_names import CUDA_LIBRARY, kernel_of_image
from provision.model.facts import Facts
from provision.resources.apt.marks import RestoredAutomaticMarks, RestoredHolds
from provision.resources.arguments import Origin
from provision.resources.base import Resource, Reversal
from provision.resources.conda.env_status import EnvStatus, FilesInEnv
from provision.resources.system.command_task import Command
from provision.resources.system.kernel_module_task import KernelModule
from provision.resources.system.reboot_if_due_task import RebootIfDue
from provision.rollback.installed_stack import RecordedDriver, installed_driver
from provision.rollback.recheck import Observation
from provision.rollback.records import UNKNOWN, Kept, Record, copy_of_env
from provision.rollback.steps import RestoredEnv, RestoredFile, RestoredLink, RestoredPackages, Reversed
from provision.rollback.way_back import packages_that_must_stay
from provision.stack.nvidia.packaging import module_file
from provision.transport.calls import Call

_OUR_APT_PINS = "/etc/apt/preferences.d/00-provision"  # how the paths of those files begin
# Such as 3.11 in python-3.11.9-hb806964_0_cpython.json.
_PYTHON_RECORD = re.compile(r"python-(\d+\.\d+)")


def _python_in(contents: list[str] | None) -> str | None:
    """Return the Python version of an env with these package records, or None if there is no env."""
    if contents is None:
        return None
    for name in contents:
        if python := _PYTHON_RECORD.match(name):
            return python[1]
    return "3"


def _is_added_to_a_package(file: RestoredFile) -> bool:
    return not file.former and file.path.startswith("/usr/")


class Restoration:
    """The undoing of one record. `find_resources` reads the host, and fills in the attributes."""

    def __init__(self, host: Host, record: Record, discards_edits: bool, is_partial: bool) -> None:
        self.host = host
        self.record = record
        self._discards_edits = discards_edits
        self._is_partial = is_partial
        self._system_origin = Origin.built_in("root" if host.agent.is_root else host.agent.login)

        self.staying: list[str] = []  # the packages that a partial rollback leaves as they are
        self.edited: list[str] = []  # a label for each thing that someone has changed since the apply
        self.restored_envs: set[str] = set()  # the labels of the envs that are undone; people's files in them are saved
        self.observations: list[Observation] = []

    def find_resources(self) -> list[Resource]:
        """Return what undoes the record, in the order in which it must run."""
        packages = self._packages()
        files = self._files()
        envs = self._envs()

        reversals = self._reversals()

        resources: list[Resource] = [step for step in reversals if step.reversal.comes_first]
        # What was added inside a package's folders goes next, so that the folders can go with the package.
        resources += [file for file in files if _is_added_to_a_package(file)]
        resources += packages
        resources += envs
        resources += [file for file in files if not _is_added_to_a_package(file)]
        resources += self._links()
        # An unmount comes after the files, which may be on what is mounted.
        resources += [step for step in reversals if not step.reversal.comes_first]
        resources += [Command(origin=self._system_origin, argv=tuple(argv)) for argv in self.record.commands]
        resources += self._kernel_module()
        if any(kernel_of_image(name) and name not in self.staying for name in self.record.packages):
            resources.append(RebootIfDue(origin=self._system_origin))
        return resources

    def _reversals(self) -> list[Reversed]:
        steps = []
        for fields in reversed(self.record.reversals):
            reversal = Reversal(**fields)
            origin = Origin.built_in(reversal.account) if reversal.account else self._system_origin
            steps.append(Reversed(origin=origin, reversal=reversal))
        return steps

    def driver_afterwards(self, facts: Facts) -> RecordedDriver | None:
        """Return the driver that the host has once the rollback is done."""
        if self._keeps_driver and facts.driver:
            return installed_driver(facts)
        return self.record.start.get("driver")

    @property
    def _keeps_driver(self) -> bool:
        return any(CUDA_LIBRARY.fullmatch(name) for name in self.staying)

    def _may_restore(self, label: str, now: Any, before: Any, after: Any, has_edits: bool = False) -> bool:
        """Return whether to undo one thing. If someone has changed it since the apply, add its label to `edited`."""
        if now is None and self.record.rollback_began:  # a rollback was cut off between removing and restoring it
            return True
        if now == before:
            return True
        if not has_edits and after in (UNKNOWN, now):
            return True
        self.edited.append(label)
        return self._discards_edits

    def _versions_to_restore(self) -> dict[str, str | None]:
        versions = {}
        for name, (before, after) in self.record.packages.items():
            package = self.host.facts.packages.get(name)
            if package and not package.installed:  # dpkg was cut off, so this is nobody's choice
                versions[name] = before
                continue
            now = package.version if package else None
            if before != after and self._may_restore(f"the package {name}", now, before, after):
                versions[name] = before
        return versions

    def _packages(self) -> list[Resource]:
        record = self.record
        origin = self._system_origin
        versions = self._versions_to_restore()
        if self._is_partial:
            self.staying = packages_that_must_stay(self.host, record, versions)
            versions = {name: version for name, version in versions.items() if name not in self.staying}
        held = {name: was_held for name, was_held in record.held.items() if name not in self.staying}

        resources: list[Resource] = [
            RestoredPackages(
                origin=origin, versions=versions, folder=record.package_folder, automatic=frozenset(record.automatic)
            ),
            RestoredHolds(origin=origin, held=held),
        ]
        automatic = record.automatic.difference(self.staying)
        if automatic:
            resources.append(RestoredAutomaticMarks(origin=origin, automatic=frozenset(automatic)))
        return resources

    def _files(self) -> list[RestoredFile]:
        # The last comes first, so that a folder is emptied before it is removed.
        entries = list(reversed(self.record.files.items()))
        calls = [Call(remote.kept.fingerprint, path=path).as_account(kept.account) for path, kept in entries]
        files = []
        for (path, kept), call, now in zip(entries, calls, self.host.agent.ask_all(calls), strict=True):
            if not self._may_restore(path, now, kept.before, kept.after, has_edits=path in self.record.edited):
                continue
            self.observations.append(Observation(path, call, now))
            if self._keeps_driver and path.startswith(_OUR_APT_PINS):  # the pins must go on describing the driver
                continue
            file = RestoredFile(
                origin=Origin.built_in(kept.account),
                path=path,
                former=kept.before,
                seen=now,
                folder=kept.folder,
                hidden=path in self.record.hidden,
            )
            files.append(file)
        return files

    def _observe(self, path: str, call: Call[Any], only_key: str | None = None) -> Any:
        """Return the call's answer, and remember it for the second look before the first step."""
        answer = self.host.agent.ask(call)
        self.observations.append(Observation(path, call, answer, only_key))
        return answer

    def _displaced_work(self, prefix: str, kept: Kept, edited: list[str], added: list[str]) -> list[str]:
        """Return people's files that cannot stay in the env. Added files can, as long as the env itself does."""
        if kept.before is not None:
            return edited
        came_with_env = self.record.unlisted.get(prefix, ())
        added_later = [name for name in added if name not in came_with_env]
        inherited = self._inherited_files(prefix, kept.account, added_later)
        return edited + [name for name in added_later if name not in inherited]

    def _inherited_files(self, prefix: str, account: str, names: list[str]) -> list[str]:
        """Return the files that a new env took over when it was renamed. They come back with the former env."""
        session = self.host.session().as_account(account)
        inherited = []
        for other_prefix, other in self.record.envs.items():
            was_removed = other.before is not None and other.after is None
            if names and was_removed and other.account == account:
                copy = copy_of_env(other_prefix, other.folder)
                inherited += session.call(remote.kept.also_in_copy, prefix=prefix, copy=copy, names=names)
        return inherited

    def _env(self, prefix: str, kept: Kept) -> RestoredEnv | None:
        session = self.host.session().as_account(kept.account)
        copy = copy_of_env(prefix, kept.folder)
        was_interrupted = kept.after == UNKNOWN

        now = self._observe(prefix, Call(remote.kept.sound_env_contents, prefix=prefix).as_account(kept.account))
        status = EnvStatus.of(session.call(remote.env_moves.env_status, prefix=prefix))
        # Where the env stays, added files are carried over however many there are, so only edits matter.
        peoples_files = self._observe(
            prefix,
            Call(remote.env_files.peoples_files, prefix=prefix).as_account(kept.account),
            only_key=None if kept.before is None else "edited",
        )
        added = peoples_files["foreign"]
        # A file that was edited in place has changed in the copy too, which is a hard link to it.
        shared = session.call(remote.kept.shared_with_copy, prefix=prefix, copy=copy, names=peoples_files["edited"])
        edited = [name for name in peoples_files["edited"] if name not in shared]

        displaced = self._displaced_work(prefix, kept, edited, added)
        if was_interrupted or status.is_half_built:  # what an installer left cannot be told from people's work
            displaced = []
        label = f"{kept.account}'s env {posixpath.basename(prefix)}"
        if displaced:
            label += f" ({abridged(displaced, 3)})"
        has_edits = bool(displaced) or prefix in self.record.edited
        if not self._may_restore(label, now, kept.before, kept.after, has_edits):
            return None

        fates = FilesInEnv(added, edited, peoples_files["stuck"], status.saved_in).lines(_python_in(kept.before))
        fates += [f"> {name} keeps its edit, since the copy is the same file; reinstall its package" for name in shared]
        self.restored_envs.add(label)
        return RestoredEnv(
            origin=Origin.built_in(kept.account),
            prefix=prefix,
            contents=kept.before,
            copy=copy,
            was_interrupted=was_interrupted,
            peoples_files=(*added, *peoples_files["edited"]),
            fates=tuple(fates),
        )

    def _envs(self) -> list[RestoredEnv]:
        envs = []
        for prefix, kept in self.record.envs.items():
            if env := self._env(prefix, kept):
                envs.append(env)
        return envs

    def _links(self) -> list[RestoredLink]:
        links = []
        for recorded in self.record.links.values():
            link = recorded["link"]
            before = recorded["before"]
            now = FileInfo.of(self.host.agent.ask(Call(remote.files.describe, path=link))).resolved
            if not before:
                continue
            # A link that is missing is nobody's edit: it went with its packages.
            if not now or self._may_restore(link, now, before, recorded["after"]):
                links.append(RestoredLink(origin=self._system_origin, name=recorded["name"], link=link, path=before))
        return links

    def _kernel_module(self) -> list[KernelModule]:
        """Return what gets the former driver's module built and loaded, or ours unloaded if there was no driver."""
        moved = [name for name, versions in self.record.packages.items() if versions.before != versions.after]
        if not any("nvidia" in name and name not in self.staying for name in moved):
            return []
        facts = self.host.facts
        origin = self._system_origin
        kernel = facts.kernel.next
        driver = self.driver_afterwards(facts)
        if not driver:
            return [
                KernelModule(origin=origin, name="nvidia", state="unloaded", kernel=kernel, version=None, file=None)
            ]
        version = driver["version"]
        file = module_file(facts, version, driver["modules"])
        return [
            KernelModule(origin=origin, name="nvidia", state=state, kernel=kernel, version=version, file=file)
            for state in ("built", "loaded")
        ]
