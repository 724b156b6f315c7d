"""Finds one step's change. Planning and applying both start here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from provision.engine.host import Host
from provision.model.change import Change, CommandOutput
from provision.model.errors import HostError, InputError
from provision.model.paths import is_within
from provision.resources.state import NotYet, State
from provision.resources.system.commands import Runs
from provision.tasks.results import SKIPPED, Result
from provision.tasks.steps import Item, Step


def examine(host: Host, state: State, step: Step, foreign_envs: Mapping[str, InputError]) -> Change | None:
    """Return the step's change as things stand, or None if it has nothing to do."""
    state.load(step.resource.reads())
    change = step.resource.change(state)
    if change is None:
        return None
    for folder, refusal in foreign_envs.items():
        if is_within(change.path, folder):
            raise refusal
    host.announce(f"{step.role}: {step.title}")
    return step.resource.preview(host.session(step), state, change)


def _is_out_of_sight(host: Host, state: State, step: Step) -> bool:
    """Return whether the step works as an account, or in a folder, that only an earlier step brings."""
    if step.resource.account in state.new_accounts:
        return True
    path = step.resource.target_path or ""
    if account := host.facts.accounts.get(step.resource.account):
        path = account.expanded(path)
    return any(is_within(path, folder) for folder in state.unseen_folders)


def examine_and_predict(host: Host, state: State, step: Step, foreign_envs: Mapping[str, InputError]) -> Change | None:
    """Return the step's change, and tell the state what it will have done."""
    if _is_out_of_sight(host, state, step):
        # What it does stays in that home or on that mount, so the other steps are still planned exactly.
        return None if step.resource.only_tidies_up else replace(unknown_change(step), kind="+")
    try:
        change = examine(host, state, step, foreign_envs)
    except NotYet:
        if not state.uncertain:
            raise
        state.opaque = True
        return unknown_change(step)
    if change is None:
        return None
    if change.reboot:
        state.reboot_due = True
        return change
    change = replace(change, provisional=change.provisional or state.opaque)
    step.resource.predict(state, change)
    return change


def unknown_change(step: Step) -> Change:
    """Return the change of a step that cannot be examined until earlier ones have run."""
    subject = step.resource.subject
    summary = f"{step.title}: {subject}" if subject else step.title
    return Change("~", summary, actions=("unknown", subject), provisional=True)


def result_without_change(state: State, step: Step) -> Result:
    """Return the result of a step that has nothing to do."""
    if isinstance(step.resource, Runs):
        return Result(output=step.resource.output_if_not_run(state))
    return Result(values=step.resource.returned(state))


def run_probe(host: Host, state: State, step: Step) -> Result:
    """Run a task that only reads, unless it is a command whose `creates` or `removes` says otherwise."""
    state.load(step.resource.reads())
    if not isinstance(step.resource, Runs) or step.resource.change(state) is None:
        return result_without_change(state, step)
    return Result(output=step.resource.probe_output(host.session(step), state))


def look_only(host: Host, state: State, step: Step) -> Result:
    """Return the result of a task with `check_mode: true`, which tells whether it would change anything."""
    if isinstance(step.resource, Runs):
        return SKIPPED
    if examine(host, state, step, {}) is None:
        return result_without_change(state, step)
    return Result(changed=True)


def failure_of(host: Host, item: Item, result: Result) -> HostError:
    """Return the error of an item that has failed, by itself, by a command's status or by its task's keywords."""
    if result.error:
        return result.error
    output = result.output
    reason = "the task's `failed_when` is true"
    if result.attempts and "until" in item.task.written.keywords:
        reason = f"the task's `until` is still false after {result.attempts} tries"
    resource = item.steps[0].resource if item.steps else None

    if not isinstance(output, CommandOutput):
        error = HostError(reason)
    elif isinstance(resource, Runs) and output.status:
        error = resource.failure(output)
    else:
        error = HostError(reason, output.last_lines[-12:])
    if item.steps:
        with suppress(HostError), host.blaming(item.steps[0]):  # this puts the task's place in it
            raise error
    return error
