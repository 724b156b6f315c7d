"""A host's last record as steps, and the stack that they must lead back to."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from provision.engine.host import Host
from provision.engine.roles import load_role
from provision.engine.steps import Selection, Step
from provision.engine.way_back import packages_that_must_stay
from provision.model.change import abridged
from provision.model.driver_names import CUDA_LIBRARY, kernel_of_image
from provision.model.errors import Citation, InputError
from provision.model.facts import Facts
from provision.model.frameworks import FRAMEWORKS
from provision.model.outlook import Difference
from provision.model.settings import (
    AUTO,
    PIP,
    UNMANAGED,
    CudnnWish,
    DriverWish,
    EnvWish,
    FrameworkWish,
    Settings,
    ToolkitWish,
)
from provision.model.values import NOWHERE
from provision.model.versions import cut
from provision.records.history import UNKNOWN, History, Record
from provision.records.journal import Journal
from provision.resources.arguments import Origin
from provision.resources.base import Resource
from provision.resources.command import Command
from provision.resources.kernel_module import KernelModule
from provision.resources.reboot import RebootIfDue
from provision.resources.restore import RestoredEnv, RestoredFile, RestoredHolds, RestoredLink, RestoredPackages
from provision.stack.candidates import installed_build
from provision.stack.conda_homes import installed_env
from provision.stack.cudnn import installed_cudnn
from provision.stack.differences import differences
from provision.stack.packaging import module_file
from provision.stack.resolve import resolve
from provision.transport.agent import call

ROLE = "rollback"


def _origin(account: str) -> Origin:
    return Origin(NOWHERE, account, (), str, str, bool)


def _restored_env(settings: Settings, facts: Facts, wish: EnvWish) -> EnvWish | None:
    if not (installed := installed_env(settings, facts, wish)) or not installed.python:
        return None
    wishes = [FrameworkWish(name, source=source) for name in FRAMEWORKS for source in (PIP, "conda-forge")]
    found = [(each, installed_build(each, installed)) for each in wishes]
    frameworks = {each.name: replace(each, version=cut(have[0], 3)) for each, have in reversed(found) if have}
    return EnvWish(
        wish.name,
        cut(installed.python, 2),
        tuple(frameworks.values()),
        users=wish.users,
        shared=wish.shared,
        adopt=True,
    )


class Rollback:
    def __init__(self, host: Host, edits: str | None, partial: bool) -> None:
        self.host, self.asked, self.edits, self.partial = host, host.target, edits, partial
        self.staying: list[str] = []  # packages that a partial rollback leaves as they are
        self.edited: list[str] = []
        journal = Journal(host.agent)
        journal.refresh()
        paths = History(host.agent, journal.folder).paths()
        self.record = History(host.agent, journal.folder).read(paths[-1]) if paths else None
        self.root = _origin("root" if host.agent.is_root else host.agent.login)

    def _may_restore(self, label: str, now: Any, before: Any, after: Any, has_edits: bool = False) -> bool:
        if now == before or (not has_edits and after in (UNKNOWN, now)):
            return True
        self.edited.append(label)
        return self.edits == "discard"

    def _packages(self, record: Record) -> Iterator[Resource]:
        versions = {}
        for name, (before, after) in record.packages.items():
            now = self.host.facts.packages.get(name)
            broken = now and not now.installed
            if broken or (
                before != after and self._may_restore(f"the package {name}", now and now.version, before, after)
            ):
                versions[name] = before
        if self.partial:
            self.staying = packages_that_must_stay(self.host, record, versions)
            versions = {name: version for name, version in versions.items() if name not in self.staying}
        yield RestoredPackages(
            origin=self.root, versions=versions, folder=record.package_folder, automatic=frozenset(record.automatic)
        )
        held = {name: was_held for name, was_held in record.held.items() if name not in self.staying}
        yield RestoredHolds(origin=self.root, held=held)

    @property
    def _keeps_driver(self) -> bool:
        return any(CUDA_LIBRARY.fullmatch(name) for name in self.staying)

    def _former_driver(self, record: Record) -> dict[str, str] | None:
        """Return the version and the modules of the driver that the host has once this is done."""
        driver = self.host.facts.driver
        if self._keeps_driver and driver:
            return {"version": driver.version, "modules": driver.modules}
        return record.start.get("driver")

    def _files(self, record: Record) -> list[RestoredFile]:
        entries = list(reversed(record.files.items()))
        found = self.host.agent.ask_all([call("fingerprint", kept.account, path=path) for path, kept in entries])
        return [
            RestoredFile(
                origin=_origin(kept.account),
                path=path,
                marks=kept.before,
                folder=kept.folder,
                hidden=path in record.hidden,
            )
            for (path, kept), now in zip(entries, found, strict=True)
            if self._may_restore(path, now, kept.before, kept.after, path in record.edited)
        ]

    def _envs(self, record: Record) -> Iterator[Resource]:
        for prefix, kept in record.envs.items():
            now, name = (
                self.host.agent.ask(call("env_contents", kept.account, prefix=prefix)),
                posixpath.basename(prefix),
            )
            files = self.host.agent.ask(call("peoples_files", kept.account, prefix=prefix))
            at_risk = files["edited"] + files["added"] * (kept.before is None) if kept.after != UNKNOWN else []
            label = f"{kept.account}'s env {name}" + f" ({abridged(at_risk, 3)})" * bool(at_risk)
            if self._may_restore(label, now, kept.before, kept.after, bool(at_risk) or prefix in record.edited):
                yield RestoredEnv(
                    origin=_origin(kept.account), prefix=prefix, contents=kept.before, copy=f"{kept.folder}/{name}"
                )

    def _links(self, record: Record) -> Iterator[Resource]:
        for link in record.links.values():
            now = self.host.agent.ask(call("describe", path=link["link"])).get("resolved")
            is_ours = not now or link["before"] == now  # or it went with its packages
            if link["before"] and (is_ours or self._may_restore(link["link"], now, link["before"], link["after"])):
                yield RestoredLink(origin=self.root, name=link["name"], link=link["link"], path=link["before"])

    def _module(self, record: Record) -> Iterator[Resource]:
        old, kernel = self._former_driver(record), self.host.facts.kernel.next
        moved = [name for name, (before, after) in record.packages.items() if before != after]
        if not any("nvidia" in name and name not in self.staying for name in moved):
            return
        for state in ("built", "loaded") if old else ("unloaded",):
            version = old["version"] if old else None
            file = version and module_file(self.host.facts, version, old["modules"] if old else "")
            yield KernelModule(origin=self.root, name="nvidia", state=state, kernel=kernel, version=version, file=file)

    def _resources(self, record: Record) -> Iterator[Resource]:
        packages = list(self._packages(record))
        files = self._files(record)
        if self._keeps_driver:  # its pins must go on describing it
            files = [file for file in files if not file.path.startswith("/etc/apt/preferences.d/00-provision")]
        # What was added inside a package's folders goes first, so that they can go with it.
        early = [file for file in files if not file.marks and file.path.startswith("/usr/")]
        yield from (*early, *packages, *self._envs(record))
        yield from (file for file in files if file not in early)
        yield from self._links(record)
        yield from (Command(origin=self.root, argv=tuple(argv)) for argv in record.commands)
        yield from self._module(record)
        if any(kernel_of_image(name) and name not in self.staying for name in record.packages):
            yield RebootIfDue(origin=self.root)

    def _differences(self, record: Record) -> Iterator[Difference]:
        facts, was = self.host.facts, record.start
        default = facts.toolkits[0].version if facts.toolkits else None
        drivers = (vars(facts.driver) if facts.driver else None, self._former_driver(record))
        now, then = (f"{each['version']} {each['modules']}" if each else None for each in drivers)
        yield Difference("driver", now, then)
        yield Difference("cuda", default, was["cuda"])
        yield Difference(
            "cudnn", next(iter(installed_cudnn(facts, default).values()), None) if default else None, was["cudnn"]
        )

    def prepare(self, runs: list[float]) -> None:
        """Puts the steps back in place of the inventory's, if its record is from one of those runs."""
        host, record = self.host, self.record
        host.report.pending.clear()
        host.report.warnings = ["there is no apply to roll back"] if record is None else []
        host.foreign_envs, host.steps.changes, host.steps.checks = {}, [], []
        if record and runs and not set(runs) & set(record.runs):
            host.report.warnings.append(
                "the latest apply did not change it; to undo its own last, name it with --limit"
            )
            record = self.record = None
        if record is None:
            return
        resources = list(self._resources(record))
        if self.edited and not self.edits:
            choice = "`--edits keep` rolls back the rest, and `--edits discard` these too"
            host.report.pending.append(
                f"nothing is undone, since these were changed after that apply: {abridged(self.edited)}; {choice}"
            )
            self.record = None
            return
        outcome = "is left as it is" if self.edits == "keep" else "loses those changes"
        host.report.warnings += [f"{label} has been changed since, and {outcome}" for label in self.edited]
        if record.start:
            host.report.undoing = f"the apply of {record.start['time']} by {record.start['by']}"
            host.report.outlook.stack = [each for each in self._differences(record) if each.kind != "="]
        host.report.warnings += [f"cannot be undone: {summary}" for summary in record.lasting]
        if self.staying:
            host.report.warnings.append(f"these cannot be restored, and stay as they are: {abridged(self.staying)}")
        known = {step.handles for step in host.steps.handlers}
        host.notified = tuple(name for name in record.handlers if name in known)
        host.report.warnings += [
            f"the handler `{name}` is no longer there to run" for name in record.handlers if name not in known
        ]
        host.steps.changes = [
            Step(f"{ROLE}:{index}", ROLE, f"restore {resource.subject or 'packages'}", resource)
            for index, resource in enumerate(resources)
        ]

    def _former_settings(self, record: Record) -> Settings:
        host, settings, was = self.host, self.asked.settings, record.start
        driver = self._former_driver(record)
        has_exports = host.agent.ask(call("describe", path="/etc/provision/env.sh"))["kind"] != "absent"
        envs = [_restored_env(settings, host.facts, wish) for wish in settings.envs]
        managed = host.facts.driver and host.facts.driver.source in ("nvidia", "distro")
        return replace(
            settings,
            driver=DriverWish(driver["version"] if driver and managed else UNMANAGED),
            toolkits=(ToolkitWish(was["cuda"] or UNMANAGED),),
            absent_toolkits=(),
            cudnn=CudnnWish(AUTO if was["cudnn"] else UNMANAGED),
            gpu=settings.gpu if driver else "none",
            conda=replace(settings.conda, distribution=UNMANAGED, accept_tos=True),
            envs=tuple(filter(None, envs)) if has_exports else (),
            compatibility="warn",
            roles=(Citation(NOWHERE, "shell"),) * has_exports,
        )

    def expect_former_stack(self) -> None:
        """Once the steps are done: the checks are for what was there, not for what the inventory asks."""
        host, report = self.host, self.host.report
        if self.record and self.record.start:
            warnings = report.warnings
            host.read_facts()
            verify = load_role(Citation(NOWHERE, "verify"), self.asked.inventory.folder)
            settings = self._former_settings(self.record)
            host.target = replace(self.asked, settings=settings, roles=[verify], selection=Selection(checks_only=True))
            resume = host.resume_steps
            host.expand()
            host.resume_steps, report.warnings = resume, warnings + self._still_asked()

    def _still_asked(self) -> list[str]:
        settings, facts = self.asked.settings, self.host.facts
        try:
            found = differences(settings, facts, resolve(settings, facts, self.asked.tables), {})
        except InputError:
            found = []
        asked = dict.fromkeys(f"{each.part} {each.after or 'absent'}" for each in found if each.kind != "=")
        if asked:
            return [f"the inventory still asks for {', '.join(asked)}; edit it, or the next apply brings that back"]
        return ["the next apply makes again whatever the inventory still asks for"]

    def finish(self) -> None:
        if self.record:
            journal = Journal(self.host.agent)
            journal.refresh()
            History(self.host.agent, journal.folder).discard(self.record)
