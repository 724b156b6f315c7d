"""A fleet whose plan is to undo its latest run."""

from provision.engine.applier import Applier
from provision.engine.fleet import Fleet
from provision.engine.guard import Consent
from provision.engine.host import Host
from provision.engine.lock_notes import notes_after_rollback
from provision.engine.rollback import Rollback
from provision.model.change import Change


class RollbackFleet(Fleet):
    def plan_rollback(self, edits: str | None, partial: bool) -> None:
        """Only the latest run is undone, so a host that it never reached does not lose an earlier one."""

        def read(name: str) -> None:
            host = self.open(name)
            host.expand()
            self._rollbacks[name] = Rollback(host, edits, partial)

        def work(name: str) -> None:
            self._rollbacks[name].prepare(latest)
            self.plan_host(self.hosts[name], from_inventory=False)

        self._rollbacks: dict[str, Rollback] = {}
        self.each(self.targets, read)
        latest = max(
            (each.record.runs for each in self._rollbacks.values() if each.record), key=lambda x: x[-1:], default=[]
        )
        self.each(self._rollbacks, work)

    def carry_out(self, host: Host, planned: list[Change], consent: Consent) -> None:
        name = host.target.name
        rollback = self._rollbacks[name]
        if rollback.record and Applier(host, planned, consent, rollback.expect_former_stack).run():
            rollback.finish()
            if self.lock and name in self.lock.hosts:
                host.report.warnings += notes_after_rollback(host, self.lock.hosts[name], self.lock.name)
