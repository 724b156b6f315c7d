"""What applying would change, with each task planned against what the earlier ones will have done."""

import re
from contextlib import suppress
from dataclasses import replace

from provision.artifacts.network import cache_folder
from provision.artifacts.staging import download_size
from provision.engine.host import Host
from provision.engine.next_boot import for_next_kernel, has_brought_a_kernel, notes_on_next_boot
from provision.engine.steps import Step, Steps
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.records.history import History
from provision.resources.apt_index import ScratchAptIndex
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


def _with_download_sizes(host: Host, step: Step, change: Change) -> Change:
    if not change.fetch:
        return change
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
    state.load(read for step in steps.changes for read in step.resource.reads())
    try:
        for step in (*steps.changes, *steps.handlers):
            if step.handles is None or step.handles in notified:
                with host.blaming(step):
                    change = plan_step(host, state, for_next_kernel(host, state, step))
                if change:
                    changes.append(step.label(_with_download_sizes(host, step, change)))
                    notified.update(step.notify)
    finally:
        with suppress(Unreachable):
            state.apt.close(host.session())
    return changes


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
    history = History(host.agent, journal.folder)
    is_unfinished = journal.open_record and not host.report.undoing and history.read(journal.open_record).has_effect
    if is_unfinished:
        host.report.warnings.append(
            "the last apply did not finish, unless it is still running;"
            " this goes on from there, and `provision rollback` undoes it"
        )
    changes = _plan_steps(host, state, steps, {*journal.handlers, *host.notified})
    host.note_left_undone([*_roles_that_cannot_update(host), *state.left_undone])
    if not state.reboot_due and has_brought_a_kernel(host, state.kernel):
        changes.append(_reboot(f"reboot to start kernel {state.kernel.next}"))
    elif not state.reboot_due and journal.reboot_asked_in == host.facts.boot_id:
        changes.append(_reboot("reboot: an earlier run asked for it"))
    elif not state.reboot_due:
        host.note_next_boot(notes_on_next_boot(host, state.kernel))
    return _with_drain(host, changes)
