"""A host's last record as steps, and the stack that they must lead back to."""

import posixpath
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from provision.engine.guard import HeldBack
from provision.engine.host import Host
from provision.engine.recorder import copy_of_env
from provision.engine.roles import load_role
from provision.engine.steps import Selection, Step
from provision.engine.way_back import packages_that_must_stay
from provision.facts.parsers import dpkg_packages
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
from provision.records.history import UNKNOWN, History, Kept, Record
from provision.resources.arguments import Origin
from provision.resources.base import Resource
from provision.resources.command import Command
from provision.resources.env_situation import EnvSituation, FilesInEnv
from provision.resources.kernel_module import KernelModule
from provision.resources.reboot import RebootIfDue
from provision.resources.restore import (
    RestoredAutomaticMarks,
    RestoredEnv,
    RestoredFile,
    RestoredHolds,
    RestoredLink,
    RestoredPackages,
)
from provision.resources.state import PACKAGES, notes_on_saved
from provision.stack.candidates import installed_build
from provision.stack.conda_homes import installed_env
from provision.stack.cudnn import installed_cudnn
from provision.stack.differences import differences
from provision.stack.packaging import module_file
from provision.stack.resolve import resolve
from provision.transport.agent import Call, call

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


def _python_in(contents: list[str] | None) -> str | None:
    """Return the Python version of an env with these records; None for no env."""
    if contents is None:
        return None
    versions = [found[1] for name in contents if (found := re.match(r"python-(\d+\.\d+)", name))]
    return versions[0] if versions else "3"


class Rollback:
    def __init__(self, host: Host, edits: str | None, partial: bool) -> None:
        self.host, self.asked, self.edits, self.partial = host, host.target, edits, partial
        self.staying: list[str] = []  # packages that a partial rollback leaves as they are
        self.edited: list[str] = []
        self.envs_with_saved_files: set[str] = set()
        self._seen: dict[Call, Any] = {}  # what the plan found of the files and envs that it restores
        history = History(host.agent, host.journal)
        paths = history.paths()
        self.record = history.read(paths[-1]) if paths else None
        self.written_at = 0.0  # by this machine's monotonic clock
        if paths:
            self.written_at = time.monotonic() - host.agent.ask(call("seconds_since_written", path=paths[-1]))
        self.root = _origin("root" if host.agent.is_root else host.agent.login)

    def _may_restore(self, label: str, now: Any, before: Any, after: Any, has_edits: bool = False) -> bool:
        if now is None and self.record and self.record.rollback_began:  # it was cut off between removing and restoring
            return True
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
        if automatic := record.automatic.difference(self.staying):
            yield RestoredAutomaticMarks(origin=self.root, automatic=frozenset(automatic))

    @property
    def _keeps_driver(self) -> bool:
        return any(CUDA_LIBRARY.fullmatch(name) for name in self.staying)

    def _former_driver(self, record: Record) -> dict[str, str] | None:
        """Return the version and the modules of the driver that the host has once this is done."""
        driver = self.host.facts.driver
        if self._keeps_driver and driver:
            return {"version": driver.version, "modules": driver.modules}
        return record.start.get("driver")

    def _look(self, question: Call) -> Any:
        self._seen[question] = self.host.agent.ask(question)
        return self._seen[question]

    def _files(self, record: Record) -> list[RestoredFile]:
        entries = list(reversed(record.files.items()))
        questions = [call("fingerprint", kept.account, path=path) for path, kept in entries]
        files = []
        for (path, kept), question, now in zip(entries, questions, self.host.agent.ask_all(questions), strict=True):
            if self._may_restore(path, now, kept.before, kept.after, path in record.edited):
                self._seen[question] = now
                origin, is_hidden = _origin(kept.account), path in record.hidden
                files.append(
                    RestoredFile(
                        origin=origin, path=path, marks=kept.before, seen=now, folder=kept.folder, hidden=is_hidden
                    )
                )
        return files

    def _env(self, record: Record, prefix: str, kept: Kept) -> RestoredEnv | None:
        session, copy = self.host.session().as_account(kept.account), copy_of_env(prefix, kept)
        label = f"{kept.account}'s env {posixpath.basename(prefix)}"
        now = self._look(call("sound_env_contents", kept.account, prefix=prefix))
        situation = EnvSituation.of(session.do("env_situation", prefix=prefix))
        found = self._look(call("peoples_files", kept.account, prefix=prefix))

        shared = session.do("shared_with_copy", prefix=prefix, copy=copy, names=found["edited"])
        edited = [name for name in found["edited"] if name not in shared]
        displaced = edited
        if kept.before is None:
            displaced = edited + [name for name in found["foreign"] if name not in record.unlisted.get(prefix, ())]
        if kept.after == UNKNOWN or situation.is_half_built:  # an installer's leavings cannot be told from work
            displaced = []
        named = f"{label} ({abridged(displaced, 3)})" if displaced else label
        if not self._may_restore(named, now, kept.before, kept.after, bool(displaced) or prefix in record.edited):
            return None

        fates = FilesInEnv(found["foreign"], edited, found["stuck"], situation.saved_in).lines(_python_in(kept.before))
        fates += [f"> {name} keeps its edit, since the copy is the same file; reinstall its package" for name in shared]
        self.envs_with_saved_files.add(named)
        return RestoredEnv(
            origin=_origin(kept.account),
            prefix=prefix,
            contents=kept.before,
            copy=copy,
            was_interrupted=kept.after == UNKNOWN,
            fates=tuple(fates),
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
        envs = [self._env(record, prefix, kept) for prefix, kept in record.envs.items()]
        yield from (*early, *packages, *filter(None, envs))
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

    def prepare(self, runs: list[float], doubt: str | None) -> None:
        """Put the steps back in place of the inventory's, if its record is from one of those runs.

        A `doubt` is the reason why it is not known which run was the latest.
        """
        host, record = self.host, self.record
        host.report.pending.clear()
        host.report.warnings = ["there is no apply to roll back"] if record is None else []
        host.foreign_envs, host.steps.changes, host.steps.checks = {}, [], []
        if record and doubt:
            host.report.pending.append(f"nothing is undone, since {doubt}; name the hosts to roll back with --limit")
            record = self.record = None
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
        for label in self.edited:
            outcome = "loses those changes"
            if self.edits == "keep":
                outcome = "is left as it is"
            elif label in self.envs_with_saved_files:
                outcome = "is undone all the same, with its files kept as listed"
            host.report.warnings.append(f"{label} has been changed since, and {outcome}")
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

    def _changed_since_plan(self, record: Record) -> list[str]:
        host, history = self.host, History(self.host.agent, self.host.journal)
        if history.paths()[-1:] != [record.path] or history.read(record.path) != record:
            return ["the record of the last apply"]
        changed = []
        for (question, then), now in zip(self._seen.items(), host.agent.ask_all(list(self._seen)), strict=True):
            path = question.args.get("path") or question.args["prefix"]
            if question.op == "peoples_files" and record.envs[path].before is not None:
                then, now = then["edited"], now["edited"]  # the others are carried over, however many
            if now != then:
                changed.append(path)
        packages = dpkg_packages(host.agent.ask(PACKAGES)["stdout"])
        changed += [name for name in record.packages if packages.get(name) != host.facts.packages.get(name)]
        return list(dict.fromkeys(changed))

    def begin(self) -> None:
        """Look again, since people have gone on working while the plan was on the screen."""
        host, record = self.host, self.record
        assert record
        if changed := self._changed_since_plan(record):
            raise HeldBack(
                f"nothing is undone, since {abridged(changed)} changed after the plan was made; run it again"
            )
        # If this is cut off, an apply adds to the same record, so that a rollback still leads to a host that worked.
        History(host.agent, host.journal).append(record, {"rollback_began": True})
        host.journal.open_record = record.path
        host.journal.save()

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
            saved = History(self.host.agent, self.host.journal).discard(self.record)
            self.host.report.warnings += notes_on_saved(saved)

    def give_up(self) -> str:
        """All has been undone and the host still does not verify, so this record must not block the earlier ones."""
        host = self.host
        host.lock_for_changes()
        host.journal.open_record = None
        host.journal.save()
        self.finish()
        return "that apply has been undone in full; the next `provision rollback` undoes the one before it"
