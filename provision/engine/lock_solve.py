"""Finding the exact packages for the parts that a host does not have, without installing them there."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from provision.artifacts.network import cache_folder
from provision.engine.host import Host
from provision.engine.lock_record import grouped, record_copy, record_system
from provision.engine.planner import examine, plan_step
from provision.model.errors import Unreachable
from provision.model.facts import Conda, Facts, InstalledDriver
from provision.model.lock import HostLock, LockedEnv
from provision.model.versions import cut, upstream
from provision.resources.apt import Apt
from provision.resources.apt_index import ScratchAptIndex
from provision.resources.conda_env import CondaEnv
from provision.resources.conda_install import CondaInstall
from provision.resources.kernel_module import KernelModule
from provision.resources.pip import Pip
from provision.resources.state import PACKAGES, State

SYSTEM_PARTS = ("driver", "cuda", "cudnn")


def forgetting(facts: Facts, parts: Collection[str]) -> Facts:
    """So that `auto` does not keep them. What apt did not install stays, since it cannot be replaced."""
    if "driver" in parts and facts.driver and facts.driver.source in ("nvidia", "distro"):
        facts = replace(facts, driver=None)
    if "cudnn" in parts or "cuda" in parts:
        gone = ("libcudnn", *["cuda-cudart-"] * ("cuda" in parts))
        toolkits = (
            replace(t, cudnn=None) if t.packaged else t for t in facts.toolkits if not (t.packaged and "cuda" in parts)
        )
        packages = {name: package for name, package in facts.packages.items() if not name.startswith(gone)}
        facts = replace(facts, toolkits=tuple(toolkits), packages=packages)
    return facts


def solve_system(host: Host) -> HostLock:
    """apt is simulated on a scratch copy of its lists."""
    state, stack = State(host.agent, ScratchAptIndex({})), host.view().stack
    state.load([PACKAGES])
    try:
        for step in host.steps.changes:
            if step.role in SYSTEM_PARTS and not isinstance(step.resource, KernelModule):
                is_install = isinstance(step.resource, Apt) and step.resource.state == "present"
                newest = replace(step, resource=replace(step.resource, state="latest")) if is_install else step  # type: ignore[call-arg]
                with host.blaming(step):
                    plan_step(host, state, newest)
        driver = stack.driver if stack.driver and stack.driver.managed else None
        libraries = [
            p.version for name, p in state.packages.items() if name.startswith(("libnvidia-compute", "libcuda1-"))
        ]
        versions = [v for v in map(upstream, libraries) if driver and v.startswith(driver.branch)]
        found = InstalledDriver(versions[0], driver.modules, driver.source) if driver and versions else None
        cudnns = {t.version: (t.cudnn.method, cut(t.cudnn.version, 3)) if t.cudnn else None for t in stack.toolkits}
        return record_system(host, state.packages, found, cudnns, state.apt.options)
    finally:
        with suppress(Unreachable):
            state.apt.close(host.session())


def _trial_folder(facts: Facts, account: str, home: str = "") -> str:
    return cache_folder(facts, account).replace("~", home) + "/trial"


def with_trial_envs(facts: Facts) -> Facts:
    """Each account's envs, and its conda if it has none, are in a folder to throw away."""

    def trial(conda: Conda | None, folder: str) -> Conda:
        return Conda(conda.prefix if conda else f"{folder}/conda", f"{folder}/envs")

    accounts = {
        name: replace(
            account,
            condas=(trial(next(iter(account.condas), None), _trial_folder(facts, name, account.home)),),
            home_is_remote=False,
        )
        for name, account in facts.accounts.items()
    }
    shared = trial(facts.shared_conda if facts.shared_conda.envs else None, _trial_folder(facts, "root") + "-shared")
    return replace(facts, accounts=accounts, shared_conda=shared)


def _build(host: Host, conda: str, prefix: str) -> None:
    for step in host.steps.changes:
        resource = step.resource
        is_conda = isinstance(resource, CondaInstall) and resource.prefix == conda
        if is_conda or (isinstance(resource, CondaEnv | Pip) and resource.concerns(prefix)):
            with host.blaming(step):
                if change := examine(host, state := State(host.agent, ScratchAptIndex({})), step):
                    resource.apply(host.session(step), state, change)


def solve_envs(host: Host, names: Collection[str], previous: HostLock) -> tuple[LockedEnv, ...]:
    """Only pip can say what it would take, and only in the real env; so each is built once, and thrown away."""

    def solved() -> Iterator[LockedEnv]:
        for copy in copies:
            _build(host, copy.conda.prefix, copy.prefix)
            yield record_copy(host, copy, previous).locked
            host.session().as_account(copy.owner).do("remove", path=copy.prefix)

    def clear() -> None:
        for copy in copies:
            host.session().as_account(copy.owner).do("remove", path=copy.conda.envs_folder.removesuffix("/envs"))

    view = host.view()
    copies = [copy for wish in view.settings.present_envs if wish.name in names for copy in view.copies(wish)[:1]]
    clear()
    try:
        return grouped(solved())
    finally:
        with suppress(Unreachable):
            clear()
