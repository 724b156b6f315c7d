"""A fleet whose plan is to undo its latest run."""

from dataclasses import replace

from provision.engine.applier import Applier
from provision.engine.fleet import Fleet
from provision.engine.guard import Consent
from provision.engine.host import Host
from provision.engine.lock_notes import notes_after_rollback
from provision.engine.rollback import Rollback
from provision.engine.verifier import NotVerified
from provision.model.change import Change, abridged


class RollbackFleet(Fleet):
    def plan_rollback(self, edits: str | None, partial: bool) -> None:
        """Only the latest run is undone, so a host that it never reached does not lose an earlier one."""

        def read(name: str) -> None:
            host = self.open(name)
            host.expand()
            self._rollbacks[name] = Rollback(host, edits, partial)

        def work(name: str) -> None:
            self._rollbacks[name].prepare(latest, doubt)
            self.plan_host(self.hosts[name], from_inventory=False)

        self._rollbacks: dict[str, Rollback] = {}
        self.each(self.targets, read)
        latest, doubt = self._latest_run()
        self.each(self._rollbacks, work)

    def _latest_run(self) -> tuple[list[float], str | None]:
        """Return the latest apply's runs, or why it is not known. Controllers' clocks and hosts' must agree on it."""
        records = {name: each.record for name, each in self._rollbacks.items() if each.record}
        if unread := [name for name in self.targets if name not in self._rollbacks]:
            return [], f"{abridged(unread)} could not be read, and may have had a later apply"
        if not records:
            return [], None
        by_controllers = max(records, key=lambda name: records[name].runs[-1:])
        by_hosts = max(records, key=lambda name: self._rollbacks[name].written_at)
        runs = records[by_controllers].runs
        if by_hosts != by_controllers and not set(runs) & set(records[by_hosts].runs):
            return [], f"the clocks disagree on whether the apply to {by_controllers} or to {by_hosts} came last"
        return runs, None

    def carry_out(self, host: Host, planned: list[Change], consent: Consent) -> None:
        name = host.target.name
        rollback = self._rollbacks[name]
        if rollback.record is None:
            return
        try:
            is_undone = Applier(host, planned, consent, rollback).run()
        except NotVerified as error:
            if not any(change.path or change.packages for change in planned):  # there was nothing left to restore
                error.problem = replace(error.problem, causes=(*error.problem.causes, rollback.give_up()))
            raise
        if is_undone:
            rollback.finish()
            if self.lock and name in self.lock.hosts:
                host.report.warnings += notes_after_rollback(host, self.lock.hosts[name], self.lock.name)
