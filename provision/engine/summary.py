"""A plan in its owner's terms: the stack before and after, the envs and people that it reaches, and the space."""

from collections.abc import Sequence

from provision import remote
from provision.engine.boot_risks import how_to_free_boot
from provision.engine.env_use import env_users
from provision.engine.guard import peoples_processes, who_would_be_interrupted
from provision.engine.host import Host
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.model.sizes import size
from provision.model.stack import Stack
from provision.model.summary import Space
from provision.transport.calls import Call


def _space_needed(host: Host, changes: Sequence[Change]) -> list[Space]:
    """Return the most that the changes take of each disk at any time. What a removal frees serves only later steps."""
    paths = list(dict.fromkeys(path for change in changes for path in change.space))
    if not paths:
        return []
    disks = host.agent.ask(Call(remote.probes.filesystems, paths=paths))
    disk_of = dict(zip(paths, disks, strict=True))

    in_use = {disk["mount"]: 0 for disk in disks}
    spaces = {disk["mount"]: Space(disk["mount"], 0, disk["free"]) for disk in disks}
    for change in changes:
        for path, amount in change.space.items():
            mount = disk_of[path]["mount"]
            in_use[mount] += amount
            so_far = spaces[mount]
            is_lower_bound = so_far.at_least or bool(change.unknown)
            spaces[mount] = Space(mount, max(so_far.needed, in_use[mount]), so_far.free, is_lower_bound)
    return list(spaces.values())


def _require_space(host: Host, spaces: list[Space]) -> None:
    short = [space for space in spaces if space.needed > space.free]
    if not short:
        return
    causes = [f"{space.mount} needs {size(space.needed)}, and has {size(space.free)} free" for space in short]
    hint = "free some space on the host, then plan again"
    if any(space.mount == "/boot" for space in short):
        hint = f"to free space in /boot, {how_to_free_boot(host.facts.kernel)}; then plan again"
    raise HostError("there is not enough space", causes, hint)


def _interruptions(host: Host, changes: Sequence[Change]) -> list[str]:
    """Return a sentence for each thing that is in use and that the changes would disturb."""
    sentences = []
    account_by_env = {change.env: change.account for change in changes if change.env}
    for folder, account in account_by_env.items():
        users = env_users(host, folder, account)
        if users:
            sentences.append(f"{users}; apply leaves it as it is while that runs")

    interrupting = [change for change in changes if change.interrupts]
    if not interrupting:
        return sentences
    rebooting = any(change.reboot for change in changes)
    users = who_would_be_interrupted(host, rebooting)
    if users:
        first = "the reboot" if interrupting[0].reboot else f"`{interrupting[0].task}`"
        sentences.append(f"{users}; apply stops before {first}")
    elif rebooting:
        processes = peoples_processes(host)
        if processes:
            sentences.append(f"the reboot would end {abridged(processes)}")
    return sentences


def _compare_stacks(host: Host, changes: Sequence[Change], stack: Stack) -> None:
    # These bring the resolver, which is slow to import.
    from provision.engine.env_impact import impact, toolkits_losing_cudnn
    from provision.stack.differences import differences

    incoming = {}
    for change in changes:
        incoming.update(change.incoming_packages)
    summary = host.report.summary
    losing_cudnn = toolkits_losing_cudnn(host.facts, stack, changes)
    summary.stack = differences(host.target.settings, host.facts, stack, incoming, losing_cudnn)
    moving = [difference for difference in summary.stack if difference.kind != "="]
    if changes and moving:
        summary.impact = impact(host, stack, changes, moving)


def summarise(host: Host, changes: Sequence[Change], stack: Stack | None) -> None:
    """Fill in the summary of the host's report. Raises a HostError if a disk is too full for the changes."""
    if stack:
        _compare_stacks(host, changes, stack)
    host.report.summary.interrupts = _interruptions(host, changes)
    spaces = _space_needed(host, changes)
    _require_space(host, spaces)
    host.report.summary.space = spaces
