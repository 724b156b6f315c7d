"""Runs the inventory's checks of an account's login shell in copies of one shell, since each login takes a while.

Only a pass counts. A check that does not pass there is run again in a login of its own, just as `verify` runs it.
"""

import shlex
from collections.abc import Sequence

from provision.engine.host import Host
from provision.model.change import Finding
from provision.resources.system.check_task import SCRIPT_VARIABLE, Check
from provision.tasks.steps import Step
from provision.transport.session import CommandResult

_HAS_SUCCEEDED = "provision: the check has ended with 0\n"


def _check_of(step: Step) -> Check:
    assert isinstance(step.resource, Check)
    return step.resource


def can_share_a_login(step: Step) -> bool:
    return _check_of(step).shell == "login" and not step.secret and not step.environment


class LoginChecks:
    def __init__(self, host: Host, steps: Sequence[Step]) -> None:
        self.host = host
        self.steps = steps
        self.passed: dict[str, list[Finding]] = {}  # by the step's id

    @property
    def scripts(self) -> list[str]:
        scripts = []
        for step in self.steps:
            check = _check_of(step)
            script = f"export {SCRIPT_VARIABLE}={shlex.quote(check.source)}; {check.shell_text(self.host.agent.python)}"
            scripts.append(f"{script} && builtin printf {shlex.quote(_HAS_SUCCEEDED)}")
        return scripts

    def take_outputs(self, outputs: Sequence[str]) -> None:
        """Record the checks that have passed. A login that has ended early has fewer outputs than there are scripts."""
        for step, output in zip(self.steps, outputs, strict=False):
            if not output.endswith(_HAS_SUCCEEDED):
                continue
            check = _check_of(step)
            session = self.host.session(step)
            result = CommandResult(status=0, stdout=output.removesuffix(_HAS_SUCCEEDED), stderr="")
            findings = check.findings(session, check.call(session), result, step.title)
            if all(finding.status != "failed" for finding in findings):
                self.passed[step.id] = findings
