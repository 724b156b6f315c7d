"""Finds the exact packages for the parts that a host does not have, without installing them there."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from provision import remote
from provision.downloads.network import cache_folder
from provision.engine.desired_state import DesiredState
from provision.engine.examine import examine, examine_and_predict
from provision.engine.host import Host
from provision.lockfile.host_record import grouped, record_copy
from provision.lockfile.system_record import CudnnRelease, driver_from_apt, record_system
from provision.model.errors import Unreachable
from provision.model.events import Event
from provision.model.facts import Conda, Facts, InstalledDriver, Package
from provision.model.lock import HostLock, LockedEnv
from provision.model.settings import Settings
from provision.model.stack import Stack
from provision.model.versions import Version, upstream
from provision.remote.envs import AS_OF_FILE
from provision.resources.apt.apt_task import Apt
from provision.resources.apt.index import ScratchAptIndex
from provision.resources.base import Resource
from provision.resources.conda.conda_env_task import CondaEnv
from provision.resources.conda.conda_install_task import CondaInstall
from provision.resources.files.checkout_task import Checkout
from provision.resources.files.copy_task import Copy as CopyFile
from provision.resources.pip.pip_task import Pip
from provision.resources.pip.venv_task import Venv
from provision.resources.state import PACKAGES, State
from provision.resources.system.kernel_module_task import KernelModule
from provision.stack.envs.conda_homes import Copy
from provision.tasks.provision_variable.view import StackView
from provision.tasks.steps import Step

# The parts that come from apt, each with what the user sees while it is solved. Each has a role of the same name.
_ACTIVITIES = {
    "driver": "finding the driver's packages",
    "cuda": "finding the toolkit's packages",
    "cudnn": "finding cuDNN's packages",
}
SYSTEM_PARTS = tuple(_ACTIVITIES)

# How the names of the packages with the driver's CUDA library begin.
_DRIVER_LIBRARIES = ("libnvidia-compute", "libcuda1-")


def _announcing_only(host: Host, activity: str) -> Host:
    """Return a host that announces this in place of each step, since a title such as "Install ..." would be untrue."""

    def emit(event: Event) -> None:
        host.emit(replace(event, text=activity) if event.kind == "step" else event)

    return replace(host, emit=emit)


def _without_packages(facts: Facts, name_prefix: str) -> Facts:
    packages = {name: package for name, package in facts.packages.items() if not name.startswith(name_prefix)}
    return replace(facts, packages=packages)


def facts_without(facts: Facts, parts: Collection[str]) -> Facts:
    """Return the facts as if these parts were not installed, so that `auto` does not keep their versions.

    What apt did not install stays, since it cannot be replaced.
    """
    if "driver" in parts and driver_from_apt(facts):
        facts = replace(facts, driver=None)
    if "cuda" in parts:
        toolkits = tuple(toolkit for toolkit in facts.toolkits if not toolkit.packaged)
        facts = _without_packages(replace(facts, toolkits=toolkits), "cuda-cudart-")
    if "cuda" in parts or "cudnn" in parts:
        toolkits = tuple(replace(toolkit, cudnn=None) if toolkit.packaged else toolkit for toolkit in facts.toolkits)
        facts = _without_packages(replace(facts, toolkits=toolkits), "libcudnn")
    return facts


def _asking_for_newest(step: Step) -> Step:
    if isinstance(step.resource, Apt) and step.resource.state == "present":
        return replace(step, resource=replace(step.resource, state="latest"))
    return step


def _solved_driver(stack: Stack, packages: Mapping[str, Package]) -> InstalledDriver | None:
    """Return the stack's driver at the version that these packages have."""
    driver = stack.driver
    if not driver or not driver.managed:
        return None
    for name, package in packages.items():
        if not name.startswith(_DRIVER_LIBRARIES):
            continue
        version = upstream(package.version)
        if version.startswith(driver.branch):
            return InstalledDriver(version, driver.modules, driver.source)
    return None


def _cudnn_by_toolkit(stack: Stack) -> dict[str, CudnnRelease | None]:
    releases: dict[str, CudnnRelease | None] = {}
    for toolkit in stack.toolkits:
        cudnn = toolkit.cudnn
        releases[toolkit.version] = CudnnRelease(cudnn.method, Version(cudnn.version).series(3)) if cudnn else None
    return releases


def solve_system(host: Host, desired: DesiredState, stack: Stack) -> HostLock:
    """Return the driver and toolkits that an apply would install. apt is simulated on a scratch copy of its lists."""
    state = State(host.agent, ScratchAptIndex({}))
    state.load([PACKAGES])
    try:
        for step in desired.steps:
            if step.role not in SYSTEM_PARTS or isinstance(step.resource, KernelModule):
                continue
            solving_host = _announcing_only(host, _ACTIVITIES[step.role])
            with host.blaming(step):
                examine_and_predict(solving_host, state, _asking_for_newest(step), desired.foreign_envs)
        driver = _solved_driver(stack, state.packages)
        return record_system(host, state.packages, driver, _cudnn_by_toolkit(stack), state.apt.options, stack)
    finally:
        with suppress(Unreachable):
            state.apt.close(host.session())


def _trial_folder(facts: Facts, account: str, home: str = "") -> str:
    return cache_folder(facts, account).replace("~", home) + "/trial"


def _trial_conda(installed: Conda | None, folder: str) -> Conda:
    prefix = installed.prefix if installed else f"{folder}/conda"
    return Conda(prefix, f"{folder}/envs")


def with_trial_envs(facts: Facts) -> Facts:
    """Return facts by which each account's envs, and its conda if it has none, go into a folder to throw away."""
    accounts = {}
    for name, account in facts.accounts.items():
        installed = account.condas[0] if account.condas else None
        conda = _trial_conda(installed, _trial_folder(facts, name, account.home))
        accounts[name] = replace(account, condas=(conda,), home_is_remote=False)
    installed = facts.shared_conda if facts.shared_conda.prefix in facts.roots_condas else None
    shared_conda = _trial_conda(installed, _trial_folder(facts, "root") + "-shared")
    return replace(facts, accounts=accounts, shared_conda=shared_conda)


def with_trial_checkouts(settings: Settings, facts: Facts) -> Settings:
    """Return settings by which each repository and each virtualenv goes into that folder too."""
    for spec in settings.present_envs:
        owners = settings.users_of(spec, facts.login)
        folder = _trial_folder(facts, "root") + "-shared" if spec.shared else _trial_folder(facts, owners[0], "~")
        if spec.venv:
            spec = replace(spec, venv=f"{folder}/envs/{spec.name}", pythons_folder=f"{folder}/python")
        settings = settings.with_env(replace(spec, checkout=f"{folder}/src/{spec.name}"))
    return settings


def _folder_of(copy: Copy) -> str:
    return copy.prefix.rpartition("/envs/")[0]


def _helps_to_build(resource: Resource, copy: Copy) -> bool:
    if isinstance(resource, CondaInstall):
        return copy.conda is not None and resource.prefix == copy.conda.prefix
    if isinstance(resource, CondaEnv) and copy.spec.venv:
        return resource.concerns(f"{_folder_of(copy)}/python")
    if isinstance(resource, Checkout):
        return resource.path == copy.spec.checkout and resource.account == copy.owner
    if isinstance(resource, CopyFile):
        return resource.dest == f"{copy.prefix}/{AS_OF_FILE}"
    return isinstance(resource, CondaEnv | Venv | Pip) and resource.concerns(copy.prefix)


def _build_trial_env(host: Host, desired: DesiredState, copy: Copy) -> None:
    host = _announcing_only(host, f"building a trial copy of the env {copy.spec.name}")
    for step in desired.steps:
        if not _helps_to_build(step.resource, copy):
            continue
        with host.blaming(step):
            state = State(host.agent, ScratchAptIndex({}))
            change = examine(host, state, step, desired.foreign_envs)
            if change:
                step.resource.apply(host.session(step), state, change)


def _remove_trial_folders(host: Host, copies: list[Copy]) -> None:
    for copy in copies:
        host.session().as_account(copy.owner).call(remote.files.remove, path=_folder_of(copy))


def solve_envs(
    host: Host, desired: DesiredState, view: StackView, names: Collection[str], previous: HostLock
) -> tuple[LockedEnv, ...]:
    """Return entries for the named envs. `view` must have been resolved from the facts that `with_trial_envs` gives.

    Only a real env shows what conda takes, and how a source package builds. So each is built once, and thrown away.
    """
    copies: list[Copy] = []
    for spec in view.settings.present_envs:
        if spec.name in names:
            copies += view.copies(spec)[:1]

    _remove_trial_folders(host, copies)  # an interrupted run may have left them
    try:
        solved = []
        for copy in copies:
            _build_trial_env(host, desired, copy)
            solved.append(record_copy(host, view, copy, previous).locked)
            host.session().as_account(copy.owner).call(remote.files.remove, path=copy.prefix)
        return grouped(solved)
    finally:
        with suppress(Unreachable):
            _remove_trial_folders(host, copies)
