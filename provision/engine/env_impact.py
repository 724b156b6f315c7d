"""What a change of the stack does to each env on the host."""

import posixpath
from collections.abc import Sequence

from provision.engine.host import Host
from provision.facts.parsers import installed_env
from provision.model.change import Change
from provision.model.outlook import Difference, Impact
from provision.model.stack import Stack
from provision.model.versions import major
from provision.stack.cudnn import installed_cudnn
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


def impact(host: Host, stack: Stack, changes: Sequence[Change], moving: list[Difference]) -> list[Impact]:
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
