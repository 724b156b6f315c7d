"""Reads one host for `doctor`. It changes nothing.

Whatever needs no GPU runs side by side. The checks that compute run one after another, since a card may take only one
process at a time, and since each would see the others as somebody's jobs.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from provision.doctor.reading import checks
from provision.doctor.reading.account import AccountExaminer
from provision.doctor.reading.account_envs import Scope
from provision.doctor.reading.checks import DeclaredChecks
from provision.doctor.reading.login_checks import LoginChecks, can_share_a_login
from provision.doctor.reading.trials import outcome_of
from provision.doctor.readings import NamedCheck, Outcome, Readings
from provision.engine.discovery import find_condas
from provision.engine.host import Host
from provision.engine.verifier import findings_of
from provision.facts.evidence import gather_evidence
from provision.facts.gather import Places, gather
from provision.model.change import Finding
from provision.model.facts import Facts
from provision.model.settings import AUTO
from provision.resources.system.check_task import Check
from provision.stack.nvidia.cards import identify
from provision.tasks.steps import Step

_PARALLEL_WORK = 6
_VERIFY_ROLE = "verify"


def _has_every_conda(facts: Facts, condas: Mapping[str, Places]) -> bool:
    for name, places in condas.items():
        if name not in facts.accounts:
            return False
        known = {conda.prefix for conda in facts.accounts[name].condas}
        if not known.issuperset(places.condas):
            return False
    return True


def _wait_for(futures: Sequence[Future[Any]]) -> None:
    """Wait until they have all ended, and raise the first one's error."""
    for future in futures:
        future.result()


class Examination:
    def __init__(self, host: Host, steps: Sequence[Step], known: Mapping[str, Sequence[Finding]], scope: Scope) -> None:
        """`steps` are the inventory's checks. `known` has the findings of those that have run already, by their ids."""
        self.host = host
        self.known = dict(known)
        self.scope = scope
        self.declared = DeclaredChecks.of([step for step in steps if host.can_act_for(step)])

        accounts = host.target.settings.accounts(host.agent.login)
        if scope.only_declared:
            accounts = [name for name in accounts if any(step.resource.account == name for step in steps)]
        readable = [name for name in accounts if host.agent.is_root or name == host.agent.login]
        condas, self.registered_envs = find_condas(host, readable)
        # A run that has failed may have changed the host since its facts were read.
        is_known = not scope.only_declared and _has_every_conda(host.facts, condas)
        self.facts = host.facts if is_known else gather(host.agent, condas)
        self.unread_accounts = tuple(name for name in accounts if name not in condas)
        found = [account for name, account in self.facts.accounts.items() if account.home_exists and name in condas]
        self.accounts = [AccountExaminer(host, self.facts, account, self.declared, scope) for account in found]
        self.wants_gpu = host.target.settings.gpu == AUTO
        self.has_card = self.wants_gpu and (bool(self.facts.gpus) or self.facts.driver_works)
        cards = [identify(host.target.tables, gpu) for gpu in self.facts.gpus if self.has_card]
        self.capabilities = sorted({card.capability for card in cards if card.capability})

    def read(self) -> Readings:
        self.host.announce("checking the driver and the cards")
        toolkit_checks = checks.toolkit_checks(self.facts) if self.has_card else []
        covering = [self.declared.step_that_covers(check) for _, check in toolkit_checks]
        bundled = [step for step in self.declared.others if step.role == _VERIFY_ROLE and step not in covering]
        own = [step for step in self.declared.others if step.role != _VERIFY_ROLE]
        in_logins = [step for step in bundled if can_share_a_login(step) and step.id not in self.known]

        with ThreadPoolExecutor(_PARALLEL_WORK) as pool:
            prepared = [pool.submit(self._prepare, account, in_logins) for account in self.accounts]
            driver = pool.submit(self._driver)
            toolkits = [pool.submit(self._toolkit_check, name, check) for name, check in toolkit_checks]
            started = {step.id: pool.submit(self._named_check, step) for step in bundled if step not in in_logins}
            cards = self._cards()
            # This is read afterwards, since what the kernel logs as a check fails is the best evidence.
            evidence = pool.submit(gather_evidence, self.host.agent, self.facts)
            _wait_for([driver, *prepared])
            started |= {step.id: pool.submit(self._named_check, step) for step in in_logins}
            self._examine_accounts(cards, pool)

        bundled_checks = [started[step.id].result() for step in bundled]
        return Readings(
            self.facts,
            evidence.result(),
            self.wants_gpu,
            driver.result(),
            cards,
            toolkits=tuple(toolkit.result() for toolkit in toolkits),
            accounts=tuple(account.reading for account in self.accounts),
            unread_accounts=self.unread_accounts,
            other_checks=(*bundled_checks, *map(self._named_check, own)),
        )

    def _examine_accounts(self, cards: Outcome | None, pool: ThreadPoolExecutor) -> None:
        """`cards` is None on a host that has none. Its accounts are tried, but nothing is built."""
        cards_work = cards is not None and not cards.failure
        beside = [pool.submit(account.read_settings) for account in self.accounts]
        if cards_work and not self.scope.only_declared:
            beside += [pool.submit(account.try_building, self.capabilities) for account in self.accounts]
        if cards is None or cards_work:
            self._try_accounts()
        _wait_for(beside)

    def _prepare(self, account: AccountExaminer, in_logins: Sequence[Step]) -> None:
        name = account.account.name
        login_checks = LoginChecks(self.host, [step for step in in_logins if step.resource.account == name])
        account.prepare(self.registered_envs.get(name, []), login_checks)
        self.known.update(login_checks.passed)

    def _run(self, check: Check, title: str) -> Outcome:
        session = self.host.session().as_account(check.account)
        call = check.call(session)
        return outcome_of(check.findings(session, call, session.ask(call), title))

    def _run_step(self, step: Step) -> Outcome:
        return outcome_of(self.known[step.id] if step.id in self.known else findings_of(self.host, step))

    def _named_check(self, step: Step) -> NamedCheck:
        assert isinstance(step.resource, Check)
        account = step.resource.account if step.resource.shell else ""
        return NamedCheck(step.title, self._run_step(step), account, is_users_own=step.role != _VERIFY_ROLE)

    def _driver(self) -> Outcome | None:
        if self.declared.driver:
            return self._run_step(self.declared.driver)
        return self._run(checks.driver_check(self.facts), "driver") if self.has_card else None

    def _cards(self) -> Outcome | None:
        if self.declared.cards:
            return self._run_step(self.declared.cards)
        return self._run(checks.gpu_check(self.facts), "GPU") if self.has_card else None

    def _toolkit_check(self, name: str, check: Check) -> NamedCheck:
        if step := self.declared.step_that_covers(check):
            return NamedCheck(name, self._run_step(step))
        return NamedCheck(name, self._run(check, name))

    def _try_accounts(self) -> None:
        gpus = max(len(self.facts.gpus), 1) if self.has_card else 0
        for account in self.accounts:
            went_well = account.try_out(gpus, self.capabilities)
            if not went_well and self.scope.only_declared:
                return  # an error names only the first broken link
