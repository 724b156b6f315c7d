"""Runs a host's checks."""

from collections.abc import Collection
from dataclasses import replace

from provision.diagnose.rules import with_remedy
from provision.engine.host import Host
from provision.engine.steps import HIDDEN, Step
from provision.model.errors import HostError, Problem
from provision.resources.check import Check

_GENERAL_HINT = (
    "run `provision apply`; if that changes nothing, remove what is damaged (the env with `conda env remove`, "
    "the package with apt, or an unpacked cuDNN's files) and apply again"
)


class NotVerified(HostError):
    def __init__(self, problem: Problem, steps: list[Step]) -> None:
        super().__init__(problem.message, problem.causes, problem.hint)
        self.steps = steps


def verify(host: Host, unchanged: Collection[str] = ()) -> None:
    """`unchanged` are the folders of envs that were held back, and so cannot pass."""
    findings, failing = host.report.findings, []
    for step in host.steps.checks:
        if any(map(step.resource.concerns, unchanged)):
            continue
        assert isinstance(step.resource, Check)
        if not host.can_act_for(step):
            # Not a failure of the stack, but not proof of it either.
            host.report.pending.append(f"not checked, since sudo is needed ({host.agent.sudo_error}): {step.title}")
            continue
        host.announce(f"{step.role}: {step.title}")
        with host.blaming(step):
            found = step.resource.examine(host.session(step), step.title)
        findings += [replace(each, text=f"{step.title} {HIDDEN}") for each in found] if step.secret else found
        failing += [step] * any(each.status == "failed" for each in found)
    if failed := [finding for finding in findings if finding.status == "failed"]:
        problem = with_remedy(Problem("verification failed", causes=tuple(map(str, failed)), hint=_GENERAL_HINT))
        raise NotVerified(problem, failing)
