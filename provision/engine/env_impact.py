"""What a change of the stack does to each env on the host."""

import posixpath
from collections.abc import Sequence

from provision import remote
from provision.engine.discovery import QUICK_SEARCH_SECONDS, find_venvs
from provision.engine.host import Host
from provision.facts.envs import installed_env
from provision.model.change import Change, abridged
from provision.model.facts import Account, Facts
from provision.model.stack import Stack
from provision.model.summary import Difference, Impact
from provision.model.versions import Version
from provision.stack.impact import EnvUse, Shift, impact_on
from provision.stack.nvidia.cudnn import installed_cudnn
from provision.stack.nvidia.drivers import level
from provision.transport.calls import Call


def _toolkits_by_library(host: Host) -> dict[str, list[str]]:
    """Return the installed toolkits that have each library, by the library's soname."""
    toolkits: dict[str, list[str]] = {}
    for found in host.agent.ask(Call(remote.files.find, patterns=["/usr/local/cuda-*.*/lib64/lib*.so.*"])):
        version, _, soname = found["path"].removeprefix("/usr/local/cuda-").partition("/lib64/")
        toolkits.setdefault(soname, []).append(version)
    for version in host.facts.toolkit_versions:
        for cudnn in installed_cudnn(host.facts, version).values():
            toolkits.setdefault(f"libcudnn.so.{Version(cudnn).major}", []).append(version)
    return {soname: list(dict.fromkeys(versions)) for soname, versions in toolkits.items()}


def _removes_cudnn_packages(changes: Sequence[Change]) -> bool:
    for change in changes:
        if any(move.name.startswith("libcudnn") and not move.after for move in change.packages):
            return True
    return False


def _removes_files_of(toolkit: str, changes: Sequence[Change]) -> bool:
    return any(change.kind == "-" and change.path == f"/usr/local/cuda-{toolkit}" for change in changes)


def toolkits_losing_cudnn(facts: Facts, stack: Stack, changes: Sequence[Change]) -> list[str]:
    """Return the toolkits whose cuDNN goes, or gives way to another major version."""
    wanted = {toolkit.version: toolkit.cudnn.version for toolkit in stack.toolkits if toolkit.cudnn}
    losing = []
    for toolkit in facts.toolkit_versions:
        for method, installed in installed_cudnn(facts, toolkit).items():
            if toolkit in wanted:
                is_lost = Version(wanted[toolkit]).major != Version(installed).major
            else:
                is_lost = _removes_cudnn_packages(changes) if method == "apt" else _removes_files_of(toolkit, changes)
            if is_lost:
                losing.append(toolkit)
    return losing


def _shift(host: Host, stack: Stack, changes: Sequence[Change]) -> Shift:
    facts = host.facts
    driver = facts.driver.version if facts.driver else None
    if stack.driver and not stack.driver.kept:
        driver = level(stack.driver.version)
    if host.target.settings.driver.absent:
        driver = "0"  # older than every CUDA needs
    staying = [version for version in facts.toolkit_versions if version not in host.target.settings.absent_toolkits]
    return Shift(
        driver=driver,
        old_default=facts.toolkits[0].version if facts.toolkits else None,
        new_default=stack.toolkits[0].version if stack.toolkits else None,
        toolkits_after=staying + [toolkit.version for toolkit in stack.toolkits],
        libraries=_toolkits_by_library(host),
        cudnn_goes=toolkits_losing_cudnn(facts, stack, changes),
    )


def _env_folders(host: Host) -> dict[str, list[str]]:
    """Return the folders of the envs that can be read, conda's own among them, by account."""
    facts = host.facts
    folders: dict[str, list[str]] = {}
    for name, account in facts.accounts.items():
        if (host.agent.is_root and not account.is_foreseen) or name == facts.login:
            folders[name] = []
            for conda in account.condas:
                folders[name].append(conda.prefix)
                folders[name] += [f"{conda.envs_folder}/{env}" for env in conda.envs]
    folders[facts.login] += [f"{facts.shared_conda.envs_folder}/{env}" for env in facts.shared_conda.envs]

    found = find_venvs(host, list(folders), QUICK_SEARCH_SECONDS)
    for name, own in folders.items():
        own += dict.fromkeys([*facts.accounts[name].venvs, *found.folders[name]])
    if found.unfinished:
        host.report.notes.append(f"the search for virtualenvs did not get through {abridged(found.unfinished)}")
    return folders


def _name_of_env(host: Host, account: Account, prefix: str, is_venv: bool) -> str:
    if any(conda.prefix == prefix for conda in account.condas):
        return "base"
    if not is_venv:
        return posixpath.basename(prefix)
    for spec in host.target.settings.envs:
        if spec.venv and account.expanded(spec.venv) == prefix:
            return spec.name
    return account.abbreviated(prefix)


def _replaced_frameworks(env_name: str, moving: list[Difference]) -> list[str]:
    # A difference in an env reads as in "torch 2.7.1".
    return [str(difference.after).split()[0] for difference in moving if difference.part == f"env {env_name}"]


def impact(host: Host, stack: Stack, changes: Sequence[Change], moving: list[Difference]) -> list[Impact]:
    """Return a verdict for each env that the `moving` parts of the stack could affect."""
    does_system_move = any(not difference.part.startswith("env ") for difference in moving)
    is_anything_replaced = any(difference.kind == "~" for difference in moving)
    if not (does_system_move or is_anything_replaced):
        return []
    folders = _env_folders(host)
    if not any(folders.values()):
        return []

    shift = _shift(host, stack, changes)
    changed_envs = {change.env for change in changes}
    removed = {change.path for change in changes if change.kind == "-"}
    calls = [Call(remote.libraries.surveyed_envs, prefixes=own).as_account(name) for name, own in folders.items()]

    impacts = []
    for account, listings in zip(folders, host.agent.ask_all(calls), strict=True):
        for prefix, listing in listings.items():
            if prefix in removed:
                continue
            name = _name_of_env(host, host.facts.accounts[account], prefix, listing["is_venv"])
            replaced = _replaced_frameworks(name, moving) if prefix in changed_envs else []
            use = EnvUse(installed_env(listing), listing["needs"], listing["has"], replaced)
            verdict, why = impact_on(host.target.tables, shift, use)
            if does_system_move or verdict != "unaffected":
                impacts.append(Impact(account, name, verdict, why))
    return impacts
