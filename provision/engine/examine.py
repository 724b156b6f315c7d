"""Finds one step's change. Planning and applying both start here."""

from collections.abc import Mapping
from dataclasses import replace

from provision.engine.host import Host
from provision.model.change import Change, CommandOutput
from provision.model.errors import HostError, InputError
from provision.model.paths import is_within
from provision.resources.state import NotYet, State
from provision.resources.system.commands import Runs
from provision.tasks.results import Result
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


def raise_if_failed(host: Host, item: Item, result: Result) -> None:
    """Raise the error of a command that has failed, by its status or by its task's `failed_when`."""
    if not result.failed:
        return
    [step] = item.steps  # only a command fails in this way, and that is one step
    output = result.output
    with host.blaming(step):
        if not isinstance(output, CommandOutput):
            raise HostError("the task's `failed_when` is true")
        if isinstance(step.resource, Runs) and output.status:
            raise step.resource.failure(output)
        raise HostError("the task's `failed_when` is true", output.last_lines[-12:])
