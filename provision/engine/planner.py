"""What applying would change, with each task planned against what the earlier ones will have done."""

from contextlib import suppress
from dataclasses import replace

from provision.engine.guard import IF_STILL_IN_USE, env_users
from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.records.journal import Journal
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


def _plan_step(host: Host, state: State, step: Step) -> Change | None:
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


def plan(host: Host) -> list[Change]:
    steps, journal = host.steps, Journal(host.agent)
    _require_sudo(host, [*steps.changes, *steps.handlers])
    host.announce("planning")
    state = State(host.agent, ScratchAptIndex())
    state.load([journal.read, *(read for step in steps.changes for read in step.resource.reads())])
    journal.load(state.value(journal.read))
    changes, notified = [], set(journal.handlers)
    try:
        for step in (*steps.changes, *steps.handlers):
            if step.handles is None or step.handles in notified:
                with host.blaming(step):
                    change = _plan_step(host, state, step)
                if change:
                    changes.append(step.label(change))
                    notified.update(step.notify)
    finally:
        with suppress(Unreachable):
            state.apt.close(host.session())
    for folder in dict.fromkeys(change.env for change in changes if change.env):
        if users := env_users(host, folder):
            host.report.warnings.append(users + IF_STILL_IN_USE)
    if journal.reboot_asked_in == host.facts.boot_id and not state.reboot_due:
        changes.append(Change("~", "reboot: an earlier run asked for it", reboot=True, role="reboot", task="reboot"))
    return changes
