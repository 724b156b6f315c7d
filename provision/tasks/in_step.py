"""Keeps a host in step with the others, around the tasks that could tell: `run_once`, `delegate_to` and the like."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from provision.inventory.templating.scope import NotKnownYet
from provision.tasks.account import is_set
from provision.tasks.one_task import TaskWalker
from provision.tasks.placed import END, PlayTask


class InStep:
    def __init__(self, tasks: TaskWalker, run_task: Callable[[PlayTask], None]) -> None:
        self.tasks = tasks
        self.variables = tasks.variables
        self.host = tasks.variables.context.host
        self.fleetwide = tasks.variables.playbook.fleetwide
        self.peers = tasks.runner.peers
        self._run_task = run_task
        if self.peers:
            self.variables.set_by = self.peers.variables_of

    def run(self, task: PlayTask) -> None:
        before = self.variables.current
        if self._runs_once(task):
            self._run_once(task)
        else:
            self._wait_for_others(task)
            self._run_task(task)
        if self.peers is None:
            return
        if self.variables.current is not before:
            self.peers.publish((*task.around.position, END), self.variables.current)
        if task.layer_with("delegate_to"):  # so that the host which it ran on does not run ahead
            self.peers.meet(task, is_after=True)

    def _wait_for_others(self, task: PlayTask) -> None:
        if self.peers is None:
            return
        play = task.around.play
        # What it uses may be another host's result, or a file that another host's task has fetched.
        may_use_their_work = self.fleetwide.reads_hostvars or self.fleetwide.makes_local_files
        is_open = task.id not in self.tasks.rendered
        has_limit_of_failures = play.max_fail_percentage is not None or task.may_have("any_errors_fatal")
        could_tell = (may_use_their_work and is_open) or has_limit_of_failures or task.layer_with("delegate_to")
        if could_tell or self._is_linear(task):
            self.peers.meet(task)

    def _is_linear(self, task: PlayTask) -> bool:
        """As under Ansible's usual strategy, no host starts a task before all have ended the one before.

        A plan changes nothing, and the bundled roles need no other host, so there the hosts go at their own pace.
        """
        play = task.around.play
        if not self.tasks.runner.is_applying or play.own is None or task.role.is_bundled:
            return False
        return not str(play.keywords.get("strategy")).endswith(("free", "host_pinned"))

    def _runs_once(self, task: PlayTask) -> bool:
        """Return whether the task is one that only one of several hosts runs."""
        if (
            not self.fleetwide.waits_for_others
            or not task.may_have("run_once")
            or task.written.action.startswith("import")
        ):
            return False
        if len(self.fleetwide.batch_of(task.around.play, self.host)[1]) == 1:
            return False
        with suppress(NotKnownYet), self.tasks.reporting_errors_of(task):
            return is_set(task, self.variables.scope_of(task), "run_once")
        return True

    def _run_once(self, task: PlayTask) -> None:
        """One host runs the task, and the others get the variables that it sets."""
        before = self.variables.current
        if self.peers is None or task.around.depends_on:  # this walk cannot tell which host that will be
            reason = f"which host runs `{task.name}`"
            _, batch = self.fleetwide.batch_of(task.around.play, self.host)
            is_likely_leader = batch[0] == self.host
            self._run_task(task if is_likely_leader else replace(task, around=task.around.perhaps(reason)))
            self.variables.add(self.variables.current.since(before).all_unknown(task.result_name))
            self.tasks.leave_unknown(task)
            return

        leader = self.peers.leader(task)
        if leader != self.host:
            self.variables.add(self.peers.shared_by(leader, task))
            self.tasks.runner.may_take_over(task, leader)
            return
        try:
            self._run_task(task)
        except Exception:
            self.peers.share(task, None)
            raise
        self.peers.share(task, self.variables.current.since(before))
