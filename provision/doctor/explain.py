"""Gives `verify` and `apply` the diagnosis that `doctor` would give."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provision.engine.host import Host
from provision.engine.verifier import NotVerified, verify
from provision.model.diagnosis import Link
from provision.model.errors import HostError, Unreachable
from provision.resources.system.check_task import Check
from provision.resources.system.kernel_module_task import ModuleNotBuilt, ModuleNotLoaded
from provision.tasks.steps import Item, Step
from provision.transport.session import CommandFailed

# The rest of `doctor` is slow to import, and most runs do not fail. So it is imported where it is needed.

_DKMS_BUILD_FAILURE = "Bad return status for module build"


def checks_the_cards(checks: Collection[Item]) -> bool:
    resources = [step.resource for item in checks for step in item.steps]
    return any(isinstance(check, Check) and check.script == "gpu_check.py" for check in resources)


def verify_with_health(host: Host, checks: list[Item], held_envs: Collection[str] = ()) -> list[Step]:
    """Do what `verify` does, and then warn of what is wrong with cards that have passed."""
    unproven = verify(host, checks, held_envs)
    if checks_the_cards(checks):
        from provision.doctor.judging.card_health import health_faults
        from provision.facts.evidence import gather_health

        for fault in health_faults(gather_health(host.agent)):
            host.report.warnings.append("; ".join(filter(None, fault)))
    return unproven


def _is_failed_build(error: HostError) -> bool:
    if isinstance(error, ModuleNotBuilt):
        return True
    # A package's script runs DKMS too, and then it is apt that fails.
    output = error.lines if isinstance(error, CommandFailed) else error.problem.causes
    return any(_DKMS_BUILD_FAILURE in line for line in output)


def _failed_build(host: Host) -> Link | None:
    from provision.doctor.judging.chain import build_fault
    from provision.facts.evidence import BUILD_LOGS, build_error

    error = build_error(host.agent.ask(BUILD_LOGS))
    return Link("module on disk", "broken", *build_fault(error, host.facts)) if error else None


def _first_broken_link(host: Host, error: HostError) -> Link | None:
    from provision.doctor.judging.diagnosis import judge
    from provision.doctor.reading.account_envs import Scope
    from provision.doctor.reading.checks import DeclaredChecks
    from provision.doctor.reading.examine import Examination

    outcomes = error.outcomes if isinstance(error, NotVerified) else []
    failed = error.steps if isinstance(error, NotVerified) else []
    if failed and all(step.role not in ("verify", "gpu_settings") for step in failed):
        return None  # only its author knows what a user's own check means
    # Of the checks that have passed, only the host's are wanted, since they tell that the fault lies above the driver.
    declared = DeclaredChecks.of([step for step, _ in outcomes])
    steps = [step for step, _ in outcomes if step in failed or step is declared.driver or step is declared.cards]
    known = {step.id: findings for step, findings in outcomes}
    readings = Examination(host, steps, known, Scope(only_declared=True)).read()
    return judge(readings, host.target.tables).broken


def _explain(host: Host, error: HostError, has_applied: bool) -> None:
    if _is_failed_build(error):  # in the middle of a run, the rest of the chain means nothing
        link = _failed_build(host)
    elif isinstance(error, NotVerified | ModuleNotLoaded):
        link = _first_broken_link(host, error)
    else:
        return
    if link is None:
        return

    from provision.doctor.judging.advice import APPLY

    causes = error.problem.causes
    if not any(link.evidence in cause for cause in causes):
        causes += (f"first broken link: {link.name}: {link.evidence}",)
    has_been_tried = has_applied and link.remedy == APPLY
    error.problem = replace(error.problem, causes=causes, hint="" if has_been_tried else link.remedy)


@contextmanager
def explaining_failures(host: Host, has_applied: bool = False) -> Iterator[None]:
    """Add the cause and the remedy to an error of the driver or of a check. After an apply, another is no remedy."""
    try:
        yield
    except Unreachable:
        raise
    except HostError as error:
        if host.report.stack:
            with suppress(HostError):
                _explain(host, error, has_applied)
        raise
