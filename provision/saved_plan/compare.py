"""Saves a host's plan, and holds a fresh plan against the saved one."""

from dataclasses import replace

from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.engine.targets import Target
from provision.model.change import Change, itemised
from provision.model.errors import InputError, Problem
from provision.saved_plan.format import SavedChange, SavedHost, SavedPlan
from provision.saved_plan.format_1 import with_todays_ids
from provision.saved_plan.inputs import inputs_of
from provision.saved_plan.view import view_of
from provision.stack.pins import pinned, pins_of

_DIFFERENCES_SHOWN = 20


def _as_saved(saved: SavedPlan, plan: Plan) -> dict[str, SavedChange]:
    # Even a salted digest would let somebody try out guesses at what `no_log` hides.
    environments = {step.id: step.environment for step in plan.steps if not step.secret}
    changes = {}
    for whole in plan.changes:
        for change in whole.itemised():
            changes[change.id] = saved.as_saved(change, environments.get(whole.id, {}))
    return changes


def add_to_saved_plan(saved: SavedPlan, host: Host, plan: Plan) -> None:
    stack = host.report.stack
    pins = pins_of(stack) if stack else None
    may_run = [entry.id for entry in plan.may_run]
    inputs = saved.digest(inputs_of(host.target)) if plan.unrendered else None
    saved.hosts[host.name] = SavedHost(pins, _as_saved(saved, plan), may_run, inputs, view_of(host.report))


def with_saved_versions(target: Target, saved: SavedPlan | None) -> Target:
    """Return the target with the versions that the resolver chose when the plan was saved."""
    pins = saved.hosts[target.name].pins if saved else None
    if not pins:
        return target
    return replace(target, settings=pinned(target.settings, pins))


def _move_in_words(move: list[str | None] | None) -> str:
    if move is None:
        return "no change"
    before, after = move
    return f"{before or 'none'} -> {after or 'none'}"


def _differences_on_host(then: SavedChange, now: SavedChange, change: Change) -> list[str]:
    """Return how a step's packages or its file differ from what the saved plan found."""
    differences = []
    for name in sorted(then.packages.keys() | now.packages.keys()):
        old_move = then.packages.get(name)
        new_move = now.packages.get(name)
        if old_move != new_move:
            differences.append(f"{name}: the plan had {_move_in_words(old_move)}; now {_move_in_words(new_move)}")
    if not differences and then.before != now.before:
        differences.append(f"{change.path} has been edited on the host")
    return differences


def _differences_in_inputs(host: Host, plan: Plan, saved: SavedPlan) -> list[str]:
    """A task that waits for a result is rendered only when it runs, from whatever the variables and roles then are."""
    then = saved.hosts[host.name].inputs
    if then is None or not plan.unrendered or then == saved.digest(inputs_of(host.target)):
        return []
    return [f"a variable or a role's file has changed, which may change what `{plan.unrendered[0]}` does"]


def _refuse(differences: list[str]) -> InputError:
    causes = differences[:_DIFFERENCES_SHOWN]
    if len(differences) > _DIFFERENCES_SHOWN:
        causes.append(f"and {len(differences) - _DIFFERENCES_SHOWN} more")
    return InputError(Problem("things have moved since the plan was saved", causes=tuple(causes), hint="plan again"))


def _is_listed(change: Change, listed: set[str]) -> bool:
    return change.id in listed or change.itemised()[0].id in listed


def held_to_saved_plan(host: Host, plan: Plan, saved: SavedPlan) -> Plan:
    """Return the plan, limited to what the saved one allows. Raises an InputError if they differ."""
    fresh = _as_saved(saved, plan)
    expected = dict(saved.hosts[host.name].changes)
    if saved.format == 1:
        certain = {change.id: fresh[change.id] for change in plan.itemised_changes if not change.may_run}
        expected = with_todays_ids(expected, certain)
    listed = {*expected, *saved.hosts[host.name].may_run}

    # What the saved plan did not list as "may run" must not run.
    changes = [change for change in plan.changes if not change.may_run or _is_listed(change, listed)]
    differences = []
    unproven = []
    for change in itemised(changes):
        then = expected.pop(change.id, None)
        if then is None:
            differences.append(f"`{change.task}` was not in the plan: {change.summary}")
        elif on_host := _differences_on_host(then, fresh[change.id], change):
            differences += on_host
        elif then.work != fresh[change.id].work and saved.format == 1:
            unproven.append(f"`{change.task}`")
            doubt = f"the plan was saved by an older provision, and cannot prove `{change.task}` unchanged"
            host.report.warnings.append(f"{doubt}: {change.summary}")
        elif then.work != fresh[change.id].work:
            differences.append(f"`{change.task}` would now do something else: {change.summary}")
    differences += [f"`{change.task}` is no longer needed" for change in expected.values()]
    differences += _differences_in_inputs(host, plan, saved)
    if differences:
        raise _refuse(differences)

    return replace(
        plan,
        changes=tuple(changes),
        may_run=tuple(entry for entry in plan.may_run if entry.id in listed),
        is_saved=True,
        package_pins=saved.package_pins(host.name),
        unproven=tuple(dict.fromkeys(unproven)),
    )
