"""What applying would change, with each task planned against what the earlier ones will have done."""

import re
from contextlib import suppress
from dataclasses import replace

from provision.artifacts.network import cache_folder
from provision.artifacts.staging import download_size, file_name, is_gone
from provision.engine.downloads_first import certain_downloads
from provision.engine.host import Host
from provision.engine.next_boot import for_next_kernel, has_brought_a_kernel, notes_on_next_boot
from provision.engine.private_files import with_privacy
from provision.engine.steps import MARKS_ROLE, Step, Steps
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.model.outlook import MayRun
from provision.model.values import NOWHERE
from provision.records.history import History
from provision.records.journal import Journal
from provision.resources.apt_index import ScratchAptIndex
from provision.resources.arguments import Origin
from provision.resources.file_tools import WithAttributes
from provision.resources.restore import RestoredAutomaticMarks, RestoredHolds
from provision.resources.state import NotYet, State


def examine(host: Host, state: State, step: Step) -> Change | None:
    """The step's change as things stand. Planning and applying both start here."""
    state.load(step.resource.reads())
    if (change := step.resource.change(state)) is None:
        return None
    for folder, refusal in host.foreign_envs.items():
        if f"{change.path}/".startswith(folder + "/"):
            raise refusal
    host.announce(f"{step.role}: {step.title}")
    return step.resource.preview(host.session(step), state, change)


def plan_step(host: Host, state: State, step: Step) -> Change | None:
    try:
        change = examine(host, state, step)
    except NotYet:
        if not state.uncertain:
            raise
        state.opaque = True
        return Change("~", ": ".join(filter(None, [step.title, step.resource.subject])), provisional=True)
    if change and change.reboot:
        state.reboot_due = True
    elif change:
        change = replace(change, provisional=change.provisional or state.opaque)
        step.resource.predict(state, change)
    return change


def _require_sudo(host: Host, steps: list[Step]) -> None:
    if step := next((step for step in steps if not host.can_act_for(step)), None):
        hint = "pass -K or set ansible_become_password; the account must be allowed to use sudo"
        message = f"the role {step.role} needs {step.resource.account}, and {host.agent.login} cannot use sudo"
        raise HostError(message, [host.agent.sudo_error], hint)


def _require_sources(host: Host, step: Step, change: Change) -> None:
    for download in certain_downloads(step, change):
        # A site that wants headers may well deny having the file to those who ask without.
        if not download.headers and all(is_gone(host.session(step), source) for source in download.sources):
            causes = [f"{source}: not found" for source in download.sources]
            raise HostError(f"cannot download {file_name(download.sources[0])}", causes, "check its address")


def _with_download_sizes(host: Host, step: Step, change: Change) -> Change:
    if not change.fetch:
        return change
    _require_sources(host, step, change)
    sizes = [download_size(host.session(step), source) for source in change.fetch]
    total, space = sum(filter(None, sizes)), dict(change.space)
    space[cache_folder(host.facts, step.resource.account)] = total
    if landing := step.resource.lands_in(change):
        space[landing[0]] = space.get(landing[0], 0) + int(total * landing[1])
    # `~` is the account's, and the disks are looked at by root.
    home = host.facts.accounts[step.resource.account].home if step.resource.account in host.facts.accounts else "~"
    space = {re.sub("^~", lambda _: home, path): amount for path, amount in space.items()}
    return replace(
        change,
        fetch_bytes=change.fetch_bytes + total,
        space=space,
        unknown=change.unknown or "its size" * (None in sizes),
    )


def _plan_steps(host: Host, state: State, steps: Steps, notified: set[str]) -> list[Change]:
    changes = []
    unforeseeable: Step | None = None  # the first step whose effects are not known exactly
    state.load(read for step in steps.changes for read in step.resource.reads())
    try:
        for step in (*steps.changes, *steps.handlers):
            change = None
            if step.handles is None or step.handles in notified:
                with host.blaming(step):
                    change = plan_step(host, state, for_next_kernel(host, state, step))
                    change = change and _with_download_sizes(host, step, change)
            if change:
                notified.update(step.notify)
            if unforeseeable is None:
                host.foreseen_steps.add(step.id)
            elif change is None:
                change = _what_may_run(host, step, unforeseeable)
            if change:
                changes.append(step.label(change))
                is_exact = change.reboot or (isinstance(step.resource, WithAttributes) and not state.uncertain)
                unforeseeable = unforeseeable or (None if is_exact else step)
    finally:
        with suppress(Unreachable):
            state.apt.close(host.session())
    return with_privacy(host, state, changes)


def _what_may_run(host: Host, step: Step, after: Step) -> Change | None:
    """A command is shown with its text. Other steps are only listed, since what they would do is not known."""
    change = step.resource.possible_change() if step.handles is None else None
    if change is None:
        host.report.outlook.may_run.append(MayRun(step.id, step.role, step.title, after.title))
    return change


def _with_drain(host: Host, changes: list[Change]) -> list[Change]:
    def apart(steps: Steps) -> list[Change]:
        found = _plan_steps(host, State(host.agent, ScratchAptIndex({})), steps, set()) if steps.changes else []
        return [replace(change, reversible=True) for change in found]

    first = next((index for index, change in enumerate(changes) if change.interrupts and not change.reboot), None)
    reboots = any(change.reboot for change in changes)
    if first is None and not reboots:
        return changes + (apart(host.resume_steps) if host.journal.drained else [])
    first = next(index for index, change in enumerate(changes) if change.reboot) if first is None else first
    return [*changes[:first], *apart(host.drain_steps), *changes[first:], *apart(host.resume_steps)]


def _roles_that_cannot_update(host: Host) -> list[str]:
    """`update` moves the driver through the `driver` role, which may be the lab's own."""
    for role in host.target.roles if host.target.is_update and host.facts.driver else ():
        if role.name == "driver" and not any(task.action == "driver_update" for task in role.tasks):
            return [f"the driver is not updated, since {role.folder} has no `driver_update` task; copy that role again"]
    return []


def _reboot(summary: str) -> Change:
    """Return a reboot that no task of this run asks for. Its id is empty."""
    return Change("~", summary, reboot=True, role="reboot", task="reboot")


def _owed_marks(journal: Journal) -> list[Step]:
    """Return steps that put back the marks that an interrupted apt transaction left off."""
    if not journal.marks:
        return []
    root = Origin(NOWHERE, "root", (), str, str, bool)
    holds = RestoredHolds(origin=root, held=dict.fromkeys(journal.marks["held"], True))
    automatic = RestoredAutomaticMarks(origin=root, automatic=frozenset(journal.marks["automatic"]))
    return [
        Step(f"{MARKS_ROLE}:holds", MARKS_ROLE, "Hold again what an interrupted run released", holds),
        Step(f"{MARKS_ROLE}:automatic", MARKS_ROLE, "Mark again what was installed automatically", automatic),
    ]


def _read_unfinished_run(host: Host) -> None:
    journal, facts = host.journal, host.facts
    record = History(host.agent, journal).read(journal.open_record) if journal.open_record else None
    # A first driver that an unfinished run installed, and that has not been loaded yet, has served nobody.
    is_our_first = bool(record and record.start and record.start["driver"] is None)
    host.has_had_driver = bool(facts.loaded_driver or (facts.driver and not is_our_first))
    if record and record.has_effect and not host.report.undoing:
        warning = "the last apply did not finish, unless it is still running;"
        warning += " this goes on from there, and `provision rollback` undoes it"
        if record.rollback_began:
            warning = "a rollback did not finish; this goes back to the inventory, and `provision rollback` finishes it"
        host.report.warnings.append(warning)


def plan(host: Host) -> list[Change]:
    steps, journal = host.steps, host.journal
    groups = (steps, host.drain_steps, host.resume_steps)
    _require_sudo(host, [step for group in groups for step in (*group.changes, *group.handlers)])
    host.announce("planning")
    state = State(host.agent, ScratchAptIndex(host.package_pins))
    state.know(host.facts)
    state.load([journal.read, *(read for step in steps.changes for read in step.resource.reads())])
    journal.load(state.value(journal.read))
    state.awaited_boot = journal.awaited_boot
    host.planning_state = state
    _read_unfinished_run(host)
    if not host.report.undoing:
        steps.changes += _owed_marks(journal)
    changes = _plan_steps(host, state, steps, {*journal.handlers, *host.notified})
    host.note_left_undone([*_roles_that_cannot_update(host), *state.left_undone])
    if not state.reboot_due and has_brought_a_kernel(host, state.kernel):
        changes.append(_reboot(f"reboot to start kernel {state.kernel.next}"))
    elif not state.reboot_due and journal.reboot_asked_in == host.facts.boot_id:
        changes.append(_reboot("reboot: an earlier run asked for it"))
    elif not state.reboot_due:
        host.note_next_boot(notes_on_next_boot(host, state.kernel))
    return _with_drain(host, changes)
