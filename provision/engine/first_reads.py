"""Reads, in one round trip, all that planning is known to need."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from provision.engine.desired_state import DesiredState
from provision.engine.host import Host
from provision.inventory.templating.scope import Unknown
from provision.model.change import CommandOutput
from provision.model.errors import HostError
from provision.resources.apt.index import ScratchAptIndex
from provision.resources.state import State
from provision.resources.system.commands import Runs
from provision.tasks.one_task import Findings
from provision.tasks.outline import Outline
from provision.tasks.results import Result
from provision.tasks.runner import Runner
from provision.tasks.steps import Item
from provision.transport.calls import Call


def reads_of(host: Host, items: list[Item]) -> list[Call[Any]]:
    """Return the calls that planning these items takes, with the probes that are certain to run."""
    calls = []
    for item in items:
        for step in item.steps:
            if step.delegate:
                continue
            reads = step.resource.reads()
            calls += reads
            # A probe with reads has a `creates` or `removes`, which may forbid it to run.
            if step.is_probe and isinstance(step.resource, Runs) and not reads and not item.depends_on:
                calls.append(step.resource.probe_call(host.session(step)))
    return calls


class _Guesser(Runner):
    def __init__(self) -> None:
        self.calls: list[Call[Any]] = []

    def run(self, item: Item) -> Result:
        for step in item.steps:
            if not step.delegate:
                self.calls += [read for read in step.resource.reads() if read.op == "describe"]
        if issubclass(item.task.written.resource, Runs):
            return Result(output=CommandOutput("", 0))
        return Result(values=Unknown(item.task.result_name))

    def is_notified(self, names: Collection[str]) -> bool:
        return False


def _likely_reads(outline: Outline) -> list[Call[Any]]:
    """Return the files that the tasks which use a result would read if every command were silent and succeeded.

    A result mostly goes into a file's content and not into its path, so this spares a second round trip. Only single
    files are guessed at, so a wrong guess costs little.
    """
    if all(item.is_rendered for item in outline.task_items):
        return []
    guesser = _Guesser()
    with suppress(HostError):  # a guess may make a task fail
        outline.walker(guesser, Findings()).walk()
    return guesser.calls


def _require_sudo(host: Host, desired: DesiredState) -> None:
    for step in desired.every_step:
        if not host.can_act_for(step):
            host.connection.ask_for_sudo()
            message = f"the role {step.role} needs {step.resource.account}, and {host.agent.login} cannot use sudo"
            hint = "pass -K or set ansible_become_password; the account must be allowed to use sudo"
            raise HostError(message, [host.agent.sudo_error], hint)


def read_state(host: Host, desired: DesiredState, package_pins: Mapping[str, str]) -> State:
    """Read the host's journal, and all that its steps look at."""
    _require_sudo(host, desired)
    host.announce("planning")
    calls = [host.journal.read, *reads_of(host, desired.main.task_items), *_likely_reads(desired.main)]
    for step in desired.own_steps:
        calls += step.resource.reads()

    state = State(host.agent, ScratchAptIndex(dict(package_pins)))
    state.know(host.facts)
    state.load(calls)
    host.journal.load(state.value(host.journal.read))
    state.awaited_boot = host.journal.awaited_boot
    return state
