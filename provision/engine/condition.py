"""One host at a glance."""

from collections import Counter

from provision.engine.guard import gpu_jobs
from provision.engine.host import Host
from provision.model.change import Change
from provision.model.outlook import Condition
from provision.stack.cards import identify
from provision.stack.cudnn import installed_cudnn


def condition(host: Host, changes: list[Change] | None) -> Condition:
    """`changes` is its plan, if it has one."""
    facts = host.facts
    host.journal.refresh()
    counts = Counter(identify(host.target.tables, gpu).name for gpu in facts.gpus)
    condas = [*(conda for account in facts.accounts.values() for conda in account.condas), facts.shared_conda]
    default = facts.toolkits[0].version if facts.toolkits else None
    asked_by_system = facts.kernel.reboot_required or facts.kernel.next != facts.kernel.running
    stale = bool(facts.gpus and facts.driver and facts.loaded_driver != facts.driver.version)
    # A plan that would first change something does not mean that a reboot is due now.
    only_a_reboot = bool(changes) and all(change.reboot for change in changes or ())
    return Condition(
        gpus=", ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items()),
        driver=facts.driver.version if facts.driver else facts.loaded_driver,
        cuda=facts.toolkit_versions,
        cudnn=next(iter(installed_cudnn(facts, default).values()), None) if default else None,
        envs=tuple(dict.fromkeys(name for conda in condas for name in conda.envs)),
        drift=None if changes is None else sum(not (change.reboot or change.may_run) for change in changes),
        reboot_due=asked_by_system or stale or only_a_reboot,
        busy=tuple(gpu_jobs(host)),
        drained=host.journal.drained,
    )
