"""What a host's roles ask for, as far as that is known before any task has run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from provision.engine.host import Host
from provision.facts.common import quick_call, variable_name
from provision.inventory.templating.host_scope import without_facts
from provision.inventory.templating.jinja import Undefined
from provision.inventory.templating.scope import Lazy, NotKnownYet, Unknown
from provision.model.errors import InputError, Unreachable
from provision.model.fact_names import FACT_NAMES
from provision.tasks.context import RenderContext
from provision.tasks.fact_variables import fact_variables
from provision.tasks.outline import Outline, outline
from provision.tasks.path_variables import asking
from provision.tasks.playbook import Selection
from provision.tasks.steps import Step
from provision.tasks.variables import with_new_facts

if TYPE_CHECKING:
    from provision.engine.resolution import Resolution

# As in `provision.gpus` or `provision['gpus']`, and not as in `/etc/provision.conf`.
_USE_OF_THE_STACK = re.compile(r"(?<![\w/.-])provision(\.\w|\[)")
_ROLES_OF_THE_STACK = ("driver", "cuda", "conda")


@dataclass(frozen=True)
class DesiredState:
    main: Outline
    drain: Outline
    resume: Outline
    resolution: "Resolution | None"  # None if no role uses the stack
    own_steps: tuple[Step, ...] = ()  # those that provision adds after the roles' tasks, as for a rollback
    due_handlers: tuple[str, ...] = ()  # these run whatever the steps do

    @property
    def steps(self) -> list[Step]:
        return [*self.main.steps, *self.own_steps]

    @property
    def every_step(self) -> list[Step]:
        """The steps of the plays and of the drain and resume roles, with their handlers."""
        steps = list(self.own_steps)
        for play in (self.main, self.drain, self.resume):
            steps += play.steps + play.handler_steps
        return steps

    @property
    def foreign_envs(self) -> dict[str, InputError]:
        return self.resolution.foreign_envs if self.resolution else {}


def _facts_of(host: Host, other: str) -> Mapping[str, Any]:
    """Return another host's facts. As in Ansible, those of a host that has not been read are undefined."""
    facts = host.meetings.facts.get(other)
    if facts:
        return facts()
    if other in host.meetings.names:
        reason = f"this needs the facts of {other}, which could not be reached or read"
    else:
        reason = f"this needs the facts of {other}, which is not in this run"
    return dict.fromkeys(without_facts(), Lazy(lambda: Undefined(hint=reason)))


def _is_reachable(host: Host, other: str) -> bool:
    return other in host.meetings.facts


def _facts_as(host: Host, stack_variable: Lazy, account: str) -> Mapping[str, Any]:
    """Return the fact variables of a play that runs as this account, which an earlier task may have yet to make."""
    variables = {**fact_variables(host.facts, as_root=True), "provision": stack_variable}
    if account == "root":
        return variables
    [answer] = host.agent.batch([quick_call(account)])
    own: Mapping[str, Any]
    if "value" in answer:
        own = answer["value"]["accounts"][account]
    else:
        names = [name for name in FACT_NAMES if name.startswith(("user_", "real_", "effective_", "env"))]
        own = dict.fromkeys(names, Unknown(f"the account {account}, which does not exist yet"))
    return with_new_facts(variables, {variable_name(name): value for name, value in own.items()})


def _login_on(host: Host, delegate: str) -> str:
    try:
        return host.other_host(delegate).agent.login
    except Unreachable:
        return ""  # the step reports that, if it does run


def _render(host: Host, stack_variable: Lazy, resolution: "Resolution | None") -> DesiredState:
    target = host.target
    variables = {**fact_variables(host.facts), "provision": stack_variable}
    fleetwide = target.playbook.fleetwide
    has_all_facts = fleetwide.reads_hostvars or fleetwide.waits_for_others
    if has_all_facts:
        host.meetings.wait_for_facts(host.meetings.names)
    context = RenderContext(
        target.inventory,
        target.name,
        variables,
        host.agent.login,
        asking(lambda: host.agent),
        facts_as=partial(_facts_as, host, stack_variable) if host.agent.is_root else None,
        is_reachable=partial(_is_reachable, host) if has_all_facts else lambda name: True,
        facts_of=partial(_facts_of, host) if has_all_facts or len(host.meetings.names) == 1 else None,
        login_on=partial(_login_on, host),
        is_local=target.login.local,
    )
    main = outline(target.playbook, context)
    desired = DesiredState(main, outline(target.drain, context), outline(target.resume, context), resolution)

    urls = []
    for step in desired.every_step:
        urls += step.resource.source_urls()
    host.network.known_sites.add(urls)
    return desired


def desired_state(host: Host, resolution: "Resolution") -> DesiredState:
    """Render the host's roles, with the resolved stack as the variable `provision`."""
    return _render(host, Lazy(cache(resolution.view.variables)), resolution)


def _mentions_the_stack(host: Host) -> bool:
    """Return whether the text of any role or variable looks as if it used `provision`."""
    target = host.target
    if _USE_OF_THE_STACK.search(repr([target.inventory.variables(host.name), target.inventory.extra_vars])):
        return True
    return any(playbook.survey.mentions(_USE_OF_THE_STACK) for playbook in target.playbooks)


def _runs_a_role_of_the_stack(host: Host) -> bool:
    """Return whether it is clear, without rendering anything, that the stack is used."""
    playbook = host.target.playbook
    if host.target.inventory.playbook or playbook.selection != Selection():  # conditions or tags may leave it out
        return False
    roles = [use.role for play in playbook.plays for use in play.roles]
    return any(role.is_bundled and role.name in _ROLES_OF_THE_STACK and playbook.runs_tasks_of(role) for role in roles)


def desired_state_without_stack(host: Host) -> DesiredState | None:
    """Render the host's roles, or return None if any of them uses the stack.

    Resolving takes time and may fail, so a host whose roles only write files and the like goes without.
    """
    if _runs_a_role_of_the_stack(host):
        return None
    is_stack_used = False

    def use_stack() -> Any:
        nonlocal is_stack_used
        is_stack_used = True
        raise NotKnownYet("the variable `provision`")

    try:
        desired = _render(host, Lazy(use_stack), None)
    except InputError:
        if is_stack_used:
            return None  # the errors will come again, along with those of the tasks that use the stack
        raise
    if is_stack_used:
        return None

    # Where a result decides what is rendered, the stack may be used in a part that has not been reached.
    if any(playbook.survey.uses_results for playbook in host.target.playbooks) and _mentions_the_stack(host):
        return None
    return desired
