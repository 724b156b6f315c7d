"""A plan in its owner's terms: the stack before and after, the envs and people that it reaches, and the space."""

import posixpath
from collections.abc import Sequence

from provision.engine.guard import IF_STILL_IN_USE, env_users, interrupted_by
from provision.engine.host import Host
from provision.facts.parsers import installed_env
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.outlook import Difference, Impact, Space
from provision.model.sizes import size
from provision.model.stack import Stack
from provision.model.versions import major
from provision.stack.cudnn import installed_cudnn
from provision.stack.differences import differences
from provision.stack.drivers import level
from provision.stack.impact import EnvUse, Shift, impact_on
from provision.transport.agent import call


def _shift(host: Host, stack: Stack, changes: Sequence[Change]) -> Shift:
    facts, libraries = host.facts, dict[str, list[str]]()
    for found in host.agent.ask(call("find", patterns=["/usr/local/cuda-*.*/lib64/lib*.so.*"])):
        folder, _, name = found["path"].removeprefix("/usr/local/cuda-").partition("/lib64/")
        libraries.setdefault(name, []).append(folder)
    removed = any(move.name.startswith("libcudnn") and not move.after for c in changes for move in c.packages)
    new = {toolkit.version: toolkit.cudnn.version for toolkit in stack.toolkits if toolkit.cudnn}
    cudnn_goes = []
    for version in facts.toolkit_versions:
        for method, cudnn in installed_cudnn(facts, version).items():
            libraries.setdefault(f"libcudnn.so.{major(cudnn)}", []).append(version)
            if major(new[version]) != major(cudnn) if version in new else removed and method == "apt":
                cudnn_goes.append(version)
    installed = facts.driver.version if facts.driver else None
    going = host.target.settings.absent_toolkits
    return Shift(
        driver=level(stack.driver.version) if stack.driver and not stack.driver.kept else installed,
        old_default=facts.toolkits[0].version if facts.toolkits else None,
        new_default=stack.toolkits[0].version if stack.toolkits else None,
        toolkits_after=[*(v for v in facts.toolkit_versions if v not in going), *(t.version for t in stack.toolkits)],
        libraries={name: list(dict.fromkeys(versions)) for name, versions in libraries.items()},
        cudnn_goes=cudnn_goes,
    )


def _impact(host: Host, stack: Stack, changes: Sequence[Change], moving: list[Difference]) -> list[Impact]:
    facts, changed = host.facts, {change.env for change in changes}
    gone = {change.path for change in changes if change.kind == "-"}
    system_moves = any(not each.part.startswith("env ") for each in moving)
    owners = {
        name: account.condas for name, account in facts.accounts.items() if host.agent.is_root or name == facts.login
    }
    known = {
        name: [
            path for conda in condas for path in (conda.prefix, *(f"{conda.envs_folder}/{env}" for env in conda.envs))
        ]
        for name, condas in owners.items()
    }
    known[facts.login] += [f"{facts.shared_conda.envs_folder}/{name}" for name in facts.shared_conda.envs]
    if not any(known.values()) or not (system_moves or any(each.kind == "~" for each in moving)):
        return []
    shift, found = _shift(host, stack, changes), []
    surveys = host.agent.ask_all([call("surveyed_envs", name, prefixes=paths) for name, paths in known.items()])
    for account, envs in zip(known, surveys, strict=True):
        bases = [conda.prefix for conda in owners[account]]
        for prefix, listing in envs.items():
            name = "base" if prefix in bases else posixpath.basename(prefix)
            replaced = [str(d.after).split()[0] for d in moving if d.part == f"env {name}" and prefix in changed]
            use = EnvUse(installed_env(listing), listing["needs"], listing["has"], "torch" in replaced, replaced)
            verdict, why = impact_on(host.target.tables, shift, use)
            if prefix not in gone and (system_moves or verdict != "unaffected"):
                found.append(Impact(account, name, verdict, why))
    return found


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
        found.append(Space(mount, sum(amount for _, amount in needs), free, any(change.unknown for change, _ in needs)))
    if short := [each for each in found if each.needed > each.free]:
        causes = [f"{each.mount} needs {size(each.needed)}, and has {size(each.free)} free" for each in short]
        raise HostError("there is not enough space", causes, "free some space on the host, then plan again")
    return found


def _interruptions(host: Host, changes: Sequence[Change]) -> list[str]:
    found = [env_users(host, folder) for folder in dict.fromkeys(change.env for change in changes if change.env)]
    found = [users and users + IF_STILL_IN_USE for users in found]
    first = next((change for change in changes if change.interrupts), None)
    if first and (reasons := interrupted_by(host, rebooting=any(change.reboot for change in changes))):
        found.append(f"{reasons}; apply stops before {'the reboot' if first.reboot else f'`{first.task}`'}")
    return list(filter(None, found))


def foresee(host: Host, changes: Sequence[Change], from_inventory: bool = True) -> None:
    outlook, stack = host.report.outlook, host.report.stack
    if stack and from_inventory:
        incoming = {move.name: move.after for change in changes for move in change.packages if move.after}
        outlook.stack = differences(host.target.settings, host.facts, stack, incoming)
        if changes and (moving := [each for each in outlook.stack if each.kind != "="]):
            outlook.impact = _impact(host, stack, changes, moving)
    outlook.interrupts = _interruptions(host, changes)
    outlook.space = _space(host, changes)
