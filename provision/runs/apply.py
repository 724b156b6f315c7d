"""`plan`, `apply` and `update`. `run_host` is one host's run, from top to bottom."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from provision.doctor.explain import explaining_failures, verify_with_health
from provision.engine.applier import Applier
from provision.engine.connection import Connection
from provision.engine.desired_state import DesiredState, desired_state, desired_state_without_stack
from provision.engine.first_reads import read_state
from provision.engine.fleet import Fleet, HostRun, Planned
from provision.engine.host import Host
from provision.engine.planner import make_plan, notes_on_owed_handlers, steps_for_owed_marks
from provision.engine.shared_paths import clashes
from provision.engine.summary import summarise
from provision.engine.targets import Target
from provision.inventory.settings.read import overridden_settings
from provision.lockfile.file import LockFile
from provision.lockfile.following import keeping_up_with_driver, notes_on_drift, record_versions, resolve_under_lock
from provision.model.errors import InputError, NoPython
from provision.model.events import Event
from provision.model.facts import Kernel
from provision.rollback.recorder import Recorder
from provision.rollback.unfinished import note_unfinished_run, withdraw_warning_if_finished
from provision.saved_plan.compare import held_to_saved_plan, with_saved_versions
from provision.saved_plan.format import SavedPlan


@dataclass(frozen=True)
class ApplyOptions:
    lock: LockFile | None
    saved: SavedPlan | None  # with one, any host on which the plan has come to differ stops the run
    may_install_python: Callable[[str], bool]


def run_host(fleet: Fleet, options: ApplyOptions, name: str) -> HostRun:
    """Take one host from its first connection to its checks. Each stage hands a frozen value to the next."""
    lock, saved = options.lock, options.saved

    # 1. Connect, and read the facts.
    target = with_saved_versions(fleet.targets[name], saved)
    connection = _connect(fleet, target, options)
    if connection is None:
        return
    host = fleet.read_facts(target, connection)

    # 2. Resolve the stack if the roles use it, and render the roles.
    host, desired = resolve_and_render(host, lock)
    resolution = desired.resolution
    if resolution:
        resolution.add_to_report(host)

    # 3. Plan. The first read also tells what earlier runs have left unfinished.
    state = read_state(host, desired, saved.package_pins(name) if saved else {})
    note_unfinished_run(host)
    desired = replace(desired, own_steps=steps_for_owed_marks(host.journal))
    plan = make_plan(host, desired, state)
    if saved:
        plan = held_to_saved_plan(host, plan, saved)
    plan.add_to_report(host)
    summarise(host, plan.changes, resolution.stack if resolution else None)
    host.report.warnings += notes_on_owed_handlers(host, desired)
    host.report.warnings += notes_on_drift(host, resolution, plan)
    host.report.warnings += overridden_settings(target.inventory, name)
    host.report.warnings += [f"{problem.message}; {problem.hint}" for problem in target.warnings]

    # 4. Wait until every host is planned and the user has agreed. `provision plan` ends here.
    consent = yield Planned(host, plan)

    # If the driver is updated, the lock must say so however the run ends, or the next apply would undo that.
    with keeping_up_with_driver(host, resolution, lock):
        # 5. Apply and verify. The recorder keeps what each change replaces, for a rollback.
        applier = Applier(host, desired, plan, consent, Recorder(host, consent.began))
        # A failure is explained first, since the applier then puts back the envs that did not verify.
        with applier.running(), explaining_failures(host, has_applied=True):
            applier.make_changes()
            if resolution and applier.kernel.next != host.facts.kernel.next:
                desired = _for_new_kernel(resolution.on(host), applier.kernel, lock)
            if resolution and resolution.unsolved_envs:
                desired = _for_what_pip_brought(resolution.on(host), lock)
            checks = desired.main.checks(applier.due_checks)
            unproven = verify_with_health(host, checks, applier.held_envs)
            applier.finish(unproven)
        withdraw_warning_if_finished(host)

        # 6. Write the versions into the lock.
        if applier.is_complete and resolution and lock:
            record_versions(host, resolution, lock)

    # The fleet keeps every plan to the end. What was read for this one would only take memory from the next hosts.
    state.forget()


def resolve_and_render(host: Host, lock: LockFile | None) -> tuple[Host, DesiredState]:
    """Return what the roles ask for, and the host with the accounts that their first steps will make."""
    desired = desired_state_without_stack(host)
    if desired is not None:
        return host, desired
    desired = desired_state(host, resolve_under_lock(host, lock))
    if not host.target.playbook.runs_any("user", "mount"):
        return host, desired

    from provision.engine.new_homes import with_new_homes  # slow to import

    foreseen = with_new_homes(host, desired)
    if foreseen is None:
        return host, desired
    return foreseen, desired_state(foreseen, resolve_under_lock(foreseen, lock))


def _connect(fleet: Fleet, target: Target, options: ApplyOptions) -> Connection | None:
    """Connect, and install Python on a host that has none. Return None if that is needed and not allowed."""
    report = fleet.reports[target.name]
    try:
        return fleet.connect(target)
    except NoPython:
        if not options.may_install_python(target.name):
            report.pending.append("it has no Python to plan with; `apply` installs python3 first")
            return None
    fleet.emit(Event(target.name, "step", "installing python3"))
    fleet.connector.install_python(target.login, target.settings.mirror.proxy)
    report.preliminaries.append("python3 was installed, to plan with")
    return fleet.connect(target)


def _for_new_kernel(host: Host, kernel: Kernel, lock: LockFile | None) -> DesiredState:
    """Render the roles again, since their checks name the kernel that was to boot next when the run began."""
    updated = replace(host.facts.kernel, running=kernel.running, next=kernel.next)
    host = replace(host, facts=replace(host.facts, kernel=updated))
    return desired_state(host, resolve_under_lock(host, lock, refuses_differences=False))


def _for_what_pip_brought(host: Host, lock: LockFile | None) -> DesiredState:
    """Render the roles again, so that a framework which came unannounced is checked too."""
    host = host.with_fresh_facts()
    return desired_state(host, resolve_under_lock(host, lock, refuses_differences=False))


def plan_all(fleet: Fleet, options: ApplyOptions) -> list[Planned]:
    """Plan every host. `Fleet.apply` then carries the plans out."""
    planned = fleet.plan(fleet.targets, partial(run_host, fleet, options))
    problems = clashes(planned)
    if problems:
        raise InputError(*problems)
    return planned
