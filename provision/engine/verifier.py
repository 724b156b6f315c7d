"""Runs a host's checks."""

from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from provision.diagnose.rules import with_remedy
from provision.engine.host import Host
from provision.engine.steps import HIDDEN, Step
from provision.model.errors import HostError, Problem
from provision.resources.check import Check, Unproven
from provision.transport.agent import Call, unwrap

_GENERAL_HINT = (
    "run `provision apply`; if that changes nothing, remove what is damaged (the env with `conda env remove`, "
    "the package with apt, or an unpacked cuDNN's files) and apply again"
)


class NotVerified(HostError):
    def __init__(self, problem: Problem, steps: list[Step]) -> None:
        super().__init__(problem.message, problem.causes, problem.hint)
        self.steps = steps


def verify(host: Host, unchanged: Collection[str] = ()) -> list[Step]:
    """Run the checks, and return those that could not prove their subject. Each of those leaves work pending.

    `unchanged` are the folders of envs that were held back, and so cannot pass.
    """
    findings = host.report.findings
    failing: list[Step] = []
    unproven: list[Step] = []
    due = deque[tuple[Step, Check, Call]]()
    for step in host.steps.checks:
        if any(map(step.resource.concerns, unchanged)):
            continue
        assert isinstance(step.resource, Check)
        if host.can_act_for(step):
            due.append((step, step.resource, step.resource.question(host.session(step))))
        else:  # not a failure of the stack, but not proof of it either
            host.report.pending.append(f"not verified, since sudo is needed ({host.agent.sudo_error}): {step.title}")
            unproven.append(step)

    def announce_next() -> None:
        if due:
            host.announce(f"{due[0][0].role}: {due[0][0].title}")

    def hear(event: dict[str, Any]) -> None:
        step, check, question = due.popleft()
        with host.blaming(step):
            found = check.judge(host.session(step), question, unwrap(event["result"]), step.title)
        if step.secret:
            found = [replace(each, text=f"{step.title} {HIDDEN}") for each in found]
        findings.extend(found)
        if any(each.status == "failed" for each in found):
            failing.append(step)
        if gaps := [each for each in found if isinstance(each, Unproven)]:
            host.report.pending += [f"not verified: {gap}" for gap in gaps]
            unproven.append(step)
        announce_next()

    if due:
        announce_next()
        host.agent.batch([question for *_, question in due], hear, one_by_one=True)
    assert not due
    if failed := [finding for finding in findings if finding.status == "failed"]:
        problem = with_remedy(Problem("verification failed", causes=tuple(map(str, failed)), hint=_GENERAL_HINT))
        raise NotVerified(problem, failing)
    return unproven
