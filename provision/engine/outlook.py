"""A plan in its owner's terms: the stack before and after, the envs and people that it reaches, and the space."""

from collections.abc import Sequence
from itertools import accumulate

from provision.diagnose.boot import how_to_free_boot
from provision.engine.env_use import env_users
from provision.engine.guard import IF_STILL_IN_USE, interrupted_by, peoples_work
from provision.engine.host import Host
from provision.model.change import Change, abridged
from provision.model.errors import HostError
from provision.model.outlook import Space
from provision.model.sizes import size
from provision.transport.agent import call


def _space(host: Host, changes: Sequence[Change]) -> list[Space]:
    paths = list(dict.fromkeys(path for change in changes for path in change.space))
    disks = dict(zip(paths, host.agent.ask(call("filesystems", paths=paths)), strict=True)) if paths else {}
    found = []
    for mount, free in {disk["mount"]: disk["free"] for disk in disks.values()}.items():
        needs = [
            (change, amount)
            for change in changes
            for path, amount in change.space.items()
            if disks[path]["mount"] == mount
        ]
        # What a removal frees serves only the steps that follow it.
        needed = max(accumulate((amount for _, amount in needs), initial=0))
        found.append(Space(mount, needed, free, any(change.unknown for change, _ in needs)))
    if short := [each for each in found if each.needed > each.free]:
        causes = [f"{each.mount} needs {size(each.needed)}, and has {size(each.free)} free" for each in short]
        hint = "free some space on the host, then plan again"
        if any(each.mount == "/boot" for each in short):
            hint = f"to free space in /boot, {how_to_free_boot(host.facts.kernel)}; then plan again"
        raise HostError("there is not enough space", causes, hint)
    return found


def _interruptions(host: Host, changes: Sequence[Change]) -> list[str]:
    found = []
    for folder, account in {change.env: change.account for change in changes if change.env}.items():
        if users := env_users(host, folder, account):
            found.append(users + IF_STILL_IN_USE)
    first = next((change for change in changes if change.interrupts), None)
    if first and (reasons := interrupted_by(host, rebooting=any(change.reboot for change in changes))):
        found.append(f"{reasons}; apply stops before {'the reboot' if first.reboot else f'`{first.task}`'}")
    elif any(change.reboot for change in changes) and (work := peoples_work(host)):
        found.append(f"the reboot would end {abridged(work)}")
    return found


def foresee(host: Host, changes: Sequence[Change], from_inventory: bool = True) -> None:
    outlook, stack = host.report.outlook, host.report.stack
    if stack and from_inventory:
        from provision.engine.env_impact import impact  # these bring the resolver
        from provision.stack.differences import differences

        incoming = {move.name: move.after for change in changes for move in change.packages if move.after}
        outlook.stack = differences(host.target.settings, host.facts, stack, incoming)
        if changes and (moving := [each for each in outlook.stack if each.kind != "="]):
            outlook.impact = impact(host, stack, changes, moving)
    outlook.interrupts = _interruptions(host, changes)
    outlook.space = _space(host, changes)
