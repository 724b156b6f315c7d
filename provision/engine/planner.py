"""Makes a host's plan: its roles, what earlier runs have left to do, and the drain and resume roles around them."""

from dataclasses import replace

from provision.engine.desired_state import DesiredState
from provision.engine.host import Host
from provision.engine.journal import Journal
from provision.engine.next_boot import has_brought_a_kernel, notes_on_next_boot
from provision.engine.plan import OWED_REBOOT, Plan
from provision.engine.play_planner import PlayPlanner
from provision.model.change import Change
from provision.model.summary import MayRun
from provision.resources.apt.index import ScratchAptIndex
from provision.resources.apt.marks import RestoredAutomaticMarks, RestoredHolds
from provision.resources.arguments import Origin
from provision.resources.state import State
from provision.tasks.outline import Outline
from provision.tasks.steps import Step
from provision.tasks.tree import tasks_in

_REPAIR = "repair"  # in the place of a role's name


def steps_for_owed_marks(journal: Journal) -> tuple[Step, ...]:
    """Return steps that put back the marks that an interrupted apt transaction left off."""
    if not journal.marks:
        return ()
    root = Origin.built_in("root")
    holds = RestoredHolds(origin=root, held=dict.fromkeys(journal.marks["held"], True))
    automatic = RestoredAutomaticMarks(origin=root, automatic=frozenset(journal.marks["automatic"]))
    return (
        Step(f"{_REPAIR}:holds", _REPAIR, "Hold again what an interrupted run released", holds),
        Step(f"{_REPAIR}:automatic", _REPAIR, "Mark again what was installed automatically", automatic),
    )


def notes_on_owed_handlers(host: Host, desired: DesiredState) -> list[str]:
    """Return a warning for each handler that an earlier run has left owed, and that this one does not have."""
    known = desired.main.handler_names | desired.drain.handler_names | desired.resume.handler_names
    if not host.target.playbook.survey.is_complete:
        return []
    notes = []
    for name in host.journal.handlers:
        if name not in known:
            way_out = f"apply what has it, or do its work and take it out of {host.journal.folder}/owed.json"
            notes.append(f"an earlier run did not get to the handler `{name}`; {way_out}")
    return notes


def _roles_that_cannot_update(host: Host) -> list[str]:
    """`update` moves the driver through the `driver` role, which may be an old copy of the lab's own."""
    if not host.target.is_update or not host.facts.driver:
        return []
    for role in host.target.playbook.roles:
        if (
            role.name == "driver"
            and host.target.playbook.runs_tasks_of(role)
            and not any(task.action == "driver_update" for task in tasks_in(role.tasks))
        ):
            return [f"the driver is not updated, since {role.folder} has no `driver_update` task; copy that role again"]
    return []


def _owed_reboot(host: Host, desired: DesiredState, state: State) -> Change | None:
    """Return a reboot that is due though no task of this run asks for it."""
    if has_brought_a_kernel(host, desired, state.kernel):
        summary = f"reboot to start kernel {state.kernel.next}"
    elif host.journal.reboot_asked_in == host.facts.boot_id:
        summary = "reboot: an earlier run asked for it"
    else:
        return None
    actions = ("reboot", state.kernel.next)
    return Change("~", summary, actions=actions, reboot=True, id=OWED_REBOOT, role="reboot", task="reboot")


def _first_interruption(changes: list[Change]) -> int | None:
    """Return the index of the first change that stops GPU jobs. The reboot comes last, wherever it is listed."""
    for index, change in enumerate(changes):
        if change.interrupts and not change.reboot:
            return index
    for index, change in enumerate(changes):
        if change.reboot:
            return index
    return None


def _plan_apart(host: Host, desired: DesiredState, outline: Outline, planners: list[PlayPlanner]) -> list[Change]:
    """Plan the drain or the resume roles, and add their planner to the list. They need no undoing."""
    if not outline.has_work:
        return []
    planner = PlayPlanner(host, outline, State(host.agent, ScratchAptIndex({})), desired.foreign_envs)
    planner.plan()
    planners.append(planner)
    return [replace(change, reversible=True) for change in planner.changes]


def make_plan(host: Host, desired: DesiredState, state: State) -> Plan:
    """Work out what applying would change. Nothing on the host is changed."""
    planner = PlayPlanner(host, desired.main, state, desired.foreign_envs)
    planner.plan(desired.own_steps, [*host.journal.handlers, *desired.due_handlers])
    changes = planner.changes
    planners = [planner]

    boot_warnings = []
    if not state.reboot_due:
        reboot = _owed_reboot(host, desired, state)
        if reboot:
            changes.append(reboot)
        else:
            boot_warnings = notes_on_next_boot(host, state.kernel)

    interruption = _first_interruption(changes)
    if interruption is not None:
        changes[interruption:interruption] = _plan_apart(host, desired, desired.drain, planners)
    if interruption is not None or host.journal.drained:
        changes += _plan_apart(host, desired, desired.resume, planners)

    may_run: list[MayRun] = []
    unrendered: list[str] = []
    for play_planner in planners:
        may_run += play_planner.possible
        unrendered += play_planner.unrendered

    return Plan(
        changes=tuple(changes),
        may_run=tuple(may_run),
        steps=tuple(planner.steps),
        foreseen=frozenset(planner.foreseen),
        from_results=planner.from_results,
        unrendered=tuple(unrendered),
        state=state,
        due_checks=planner.walker.due_checks,
        left_undone=(*_roles_that_cannot_update(host), *state.left_undone),
        boot_warnings=tuple(boot_warnings),
    )
