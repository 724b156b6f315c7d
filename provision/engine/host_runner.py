"""What planning and applying have in common as the runner of a walk."""

from collections.abc import Iterator
from contextlib import contextmanager

from provision.engine.examine import failure_of
from provision.engine.host import Host
from provision.engine.peers import HostPeers
from provision.model.errors import HostError
from provision.tasks.placed import PlayTask
from provision.tasks.playbook import Playbook
from provision.tasks.results import Result
from provision.tasks.runner import Runner
from provision.tasks.steps import Item


class HostRunner(Runner):
    peers: HostPeers | None

    def __init__(self, host: Host, playbook: Playbook) -> None:
        self.host = host
        self.peers = None
        if playbook.fleetwide.waits_for_others:
            self.peers = HostPeers(host.meetings, host.name, playbook.fleetwide, self.after_meeting)

    def after_meeting(self) -> None:
        """The other hosts have caught up."""

    @contextmanager
    def throttled(self, task: PlayTask) -> Iterator[None]:
        with self.host.meetings.turn_at(("throttle", task.id)):
            yield

    def failure(self, item: Item, result: Result) -> HostError:
        return failure_of(self.host, item, result)

    def show(self, text: str, is_detail: bool = False) -> None:
        report = self.host.report
        remarks = report.notes if is_detail else report.messages
        remarks.append(text)
