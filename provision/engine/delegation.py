"""Steps that run on another host than their own, through `delegate_to`.

That host's guards and rollback records belong to its own run, so a delegated step may not disturb or reboot it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from provision.engine.host import Host
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.tasks.steps import Step


@contextmanager
def on_delegate(host: Host, step: Step) -> Iterator[Host]:
    """Give the host that a step is delegated to. One step at a time works there, and errors are the asking host's."""
    name = str(step.delegate)
    with host.blaming(step):
        try:
            delegate = host.other_host(name)
            with host.meetings.turn_at(name):
                yield replace(delegate, emit=lambda event: host.emit(replace(event, host=host.name)))
        except Unreachable as error:
            raise HostError(f"{name}, to which the task is delegated, cannot be reached", [str(error)]) from None


def refuse_disturbance(step: Step, change: Change) -> None:
    if change.reboot or change.disruptive:
        what = "reboot" if change.reboot else "disturb what is installed on"
        raise HostError(f"a delegated task may not {what} {step.delegate}", hint="put it in a play for that host")
