"""Adds doctor's finding to the error of a run in which the driver has failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from provision.engine.host import Host
from provision.engine.verifier import NotVerified
from provision.model.errors import HostError, Unreachable
from provision.resources.system.kernel_module_task import ModuleNotBuilt, ModuleNotLoaded
from provision.transport.session import CommandFailed

_DKMS_BUILD_FAILURE = "Bad return status for module build"


def _is_failed_build(error: HostError) -> bool:
    if isinstance(error, ModuleNotBuilt):
        return True
    # A package's script runs DKMS too, and then it is apt that fails.
    output = error.lines if isinstance(error, CommandFailed) else error.problem.causes
    return any(_DKMS_BUILD_FAILURE in line for line in output)


def _explain(host: Host, error: HostError) -> None:
    did_not_build = _is_failed_build(error)
    if not (did_not_build or isinstance(error, NotVerified | ModuleNotLoaded)):
        return

    # These are slow to import, and most runs do not fail.
    from provision.doctor.chain import build_remedy, driver_links
    from provision.facts.evidence import gather_evidence
    from provision.facts.gather import gather
    from provision.stack.nvidia.cards import identify

    facts = gather(host.agent, {})
    evidence = gather_evidence(host.agent, facts)
    if did_not_build:  # in the middle of a run, the rest of the chain means nothing
        if evidence.build_error:
            _add(error, evidence.build_error, build_remedy(evidence.build_error))
        return
    cards = [identify(host.target.tables, gpu) for gpu in facts.gpus]
    for link in driver_links(facts, evidence, cards):
        if link.status == "broken":
            _add(error, f"first broken link: {link.name}: {link.evidence}", link.remedy)


def _add(error: HostError, cause: str, remedy: str) -> None:
    error.problem = replace(error.problem, causes=(*error.problem.causes, cause), hint=remedy)


@contextmanager
def explaining_driver_failures(host: Host) -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise
    except HostError as error:
        if host.facts.gpus and host.report.stack:
            with suppress(HostError):
                _explain(host, error)
        raise
