"""The other hosts of a run, as one host's walk sees them: the order of plays, `run_once`, and `hostvars`."""

from collections.abc import Callable, Sequence

from provision.engine.consent import HeldBack
from provision.engine.meetings import Meetings, Progress
from provision.model.change import abridged
from provision.model.errors import HostError
from provision.tasks.placed import END, PlayTask, Position
from provision.tasks.playbook import Fleetwide
from provision.tasks.tree import Play
from provision.tasks.variables import TaskVariables


class HostPeers:
    def __init__(self, meetings: Meetings, host: str, fleetwide: Fleetwide, after_meeting: Callable[[], None]) -> None:
        """`after_meeting` is called when the others may have changed something that this host has read."""
        self.meetings = meetings
        self.host = host
        self.fleetwide = fleetwide
        self.after_meeting = after_meeting
        self.own = meetings.current[host]
        self.own.has_walked = True
        self.own.history.clear()
        self.is_applying = meetings.applying is not None
        self._position: Position = ()

    def _go_to(self, position: Position, others: Sequence[str]) -> None:
        self._position = position
        self.own.move_to(position)
        self.meetings.wait_for(others, position)

    def _stop_after_failures(self, number: int, batch_number: int, percentage: float | None) -> None:
        """As in Ansible, the run ends when all the hosts of a batch have failed, or more than its play allows."""
        if not self.is_applying:
            return
        batch = self.fleetwide.batches[number][batch_number]
        stopped = []
        for name in batch:
            stopped_at = self.meetings.current[name].stopped_at
            if stopped_at is not None and stopped_at < (number, batch_number + 1):
                stopped.append(name)
        is_over_limit = percentage is not None and 100 * len(stopped) > percentage * len(batch)
        if len(stopped) == len(batch) or is_over_limit:
            raise HeldBack(f"stopped, since {abridged(stopped)} did not finish play {number}; run it again after that")

    def start_play(self, play: Play, position: Position) -> None:
        self._go_to(position, self.fleetwide.hosts)
        self.after_meeting()
        for number, batches in self.fleetwide.batches.items():
            for batch_number in range(len(batches)):
                if (number, batch_number) < position:
                    self._stop_after_failures(number, batch_number, self.fleetwide.max_fail_percentages.get(number))

    def meet(self, task: PlayTask, is_after: bool = False) -> None:
        play = task.around.play
        batch_number, batch = self.fleetwide.batch_of(play, self.host)
        self._go_to((*task.around.position, END) if is_after else task.around.position, batch)
        if task.layer_with("delegate_to") or task.layer_with("run_once"):
            self.after_meeting()
        percentage = 0 if task.may_have("any_errors_fatal") else play.max_fail_percentage
        if percentage is not None and play.number in self.fleetwide.batches:
            self._stop_after_failures(play.number, batch_number, percentage)

    def leader(self, task: PlayTask) -> str:
        self.own.reached.add(task.id)
        self.meet(task)
        _, batch = self.fleetwide.batch_of(task.around.play, self.host)
        current = self.meetings.current
        candidates = [name for name in batch if task.id in current[name].shared]  # it has been run already
        if self.is_applying:
            # The host on which the plan has shown it keeps it, unless a failure has led that host elsewhere.
            for name in batch:
                is_planned = self.meetings.planning[name].leaders.get(task.id) == name
                is_under_way = current[name].has_walked or current[name].stopped_at is not None
                if is_planned and (task.id in current[name].reached or not is_under_way):
                    candidates.append(name)
        candidates += [name for name in batch if task.id in current[name].reached]
        self.own.leaders[task.id] = candidates[0]
        return candidates[0]

    def share(self, task: PlayTask, variables: TaskVariables | None) -> None:
        self.own.shared[task.id] = variables
        self.own.move_to((*task.around.position, END))

    def _latest(self, host: str) -> Progress:
        """A host with nothing to change is not walked again, so what its plan found still holds."""
        progress = self.meetings.current[host]
        if progress.has_walked or progress.stopped_at is not None:
            return progress
        return self.meetings.planning[host]

    def shared_by(self, leader: str, task: PlayTask) -> TaskVariables:
        self._go_to((*task.around.position, END), [leader])
        self.after_meeting()
        shared = self._latest(leader).shared
        if task.id not in shared:
            raise HeldBack(f"stopped, since {leader} has not run `{task.name}`, which it does for all; run it again")
        variables = shared[task.id]
        if variables is None:
            raise HostError(f"`{task.name}`, which runs once for all hosts, has failed on {leader}")
        return variables

    def publish(self, position: Position, variables: TaskVariables) -> None:
        if self.fleetwide.reads_hostvars:
            self.own.history.append((position, variables))

    def variables_of(self, host: str) -> TaskVariables:
        if host in self.meetings.current:
            for position, variables in reversed(self._latest(host).history):
                if position <= self._position:
                    return variables
        return TaskVariables()

    def others_will_have_changed(self) -> bool:
        """Return whether a host of an earlier play that this one is not in has changes, which a probe may notice."""
        for number, batches in self.fleetwide.batches.items():
            hosts = [name for batch in batches for name in batch]
            is_earlier = (number + 1,) <= self._position
            if (
                is_earlier
                and self.host not in hosts
                and any(self.meetings.planning[name].has_changes for name in hosts)
            ):
                return True
        return False


def hosts_to_follow(meetings: Meetings, host: str, fleetwide: Fleetwide) -> frozenset[str]:
    """Return the hosts that have changes in a play, a batch or a `run_once` task that comes before this host's own."""
    if not fleetwide.waits_for_others:
        return frozenset()
    earlier = set(meetings.planning[host].leaders.values())
    passed: set[str] = set()
    for batches in fleetwide.batches.values():
        for batch in batches:
            if host in batch:
                earlier |= passed
            else:
                passed.update(batch)
    return frozenset(name for name in earlier - {host} if meetings.planning[name].has_changes)
