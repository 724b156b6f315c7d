"""The kernel, the driver and the toolkits of a resolved stack, as roles see them."""

import re
from collections.abc import Callable

from provision.model.driver_names import SIGNED_MODULE, kernel_metapackages
from provision.model.facts import Facts, Kernel
from provision.model.lock import Entries, LockedToolkit
from provision.model.stack import Cudnn, Driver, Stack, Toolkit
from provision.model.versions import Version
from provision.stack.nvidia import packaging
from provision.stack.nvidia.cudnn import apt_packages, apt_version
from provision.stack.nvidia.toolkit_packages import cublas_versions, toolkit_packages
from provision.stack.sources import Mirror, nvidia_file
from provision.tasks.provision_variable.keys import CudnnVariables, DriverVariables, KernelVariables, ToolkitVariables

_COMPONENT_WITH_NVCC = re.compile("compiler|nvcc|toolkit|build")


def kernel_variables(kernel: Kernel) -> KernelVariables:
    can_be_built = kernel.newest != kernel.next and kernel.newest in kernel.with_headers
    return KernelVariables(
        running=kernel.running,
        next=kernel.next,
        passed_over=kernel.newest if can_be_built else None,
        has_grub=kernel.has_grub,
    )


def _how_to_move_on(driver: Driver, kernel: Kernel) -> str:
    """Say what would let the driver move on, for a kernel whose signed module needs that."""
    if not driver.managed:
        return "update the driver yourself, or take out `driver: unmanaged`"
    if not kernel.follows_newest:
        return f"GRUB is set to start {kernel.next}; set GRUB_DEFAULT=0 and run `sudo update-grub`"
    if driver.version != driver.branch:
        return f"set `driver: {driver.branch}`, with no exact version"
    return "if its branch has ended, name a current one in `driver`"


def _freed_kernel_packages(
    driver: Driver, facts: Facts, replaced_by_unfinished_run: Callable[[], list[str]]
) -> list[str]:
    """Return the metapackages that were held for signed modules, if DKMS takes over from those."""
    names = kernel_metapackages(facts.packages)
    if driver.signed or not any(facts.packages[name].held for name in names):
        return []
    if facts.driver and facts.driver.signed:
        return names
    was_signed = any(SIGNED_MODULE.fullmatch(name) for name in replaced_by_unfinished_run())
    return names if was_signed else []


def _driver_packages(driver: Driver, facts: Facts, locked: Entries) -> list[str]:
    packages = []
    for spec in packaging.driver_packages(driver, facts):
        # The lock may have the driver under other metapackages than we would choose.
        is_metapackage = spec.startswith(("nvidia-", "cuda-", "libcuda1"))
        if not locked or not is_metapackage or spec.partition("=")[0] in locked:
            packages.append(spec)
    return packages


def driver_variables(
    driver: Driver,
    facts: Facts,
    locked: Entries,
    may_update: bool,
    replaced_by_unfinished_run: Callable[[], list[str]],
) -> DriverVariables:
    is_retaken = packaging.is_retaken(driver, facts)
    is_dpkg_unfinished = not all(package.installed for package in facts.packages.values())
    updates = may_update and driver.kept and driver.version == driver.branch
    will_change = updates or not driver.kept
    return DriverVariables(
        version=driver.version,
        modules=driver.modules,
        source=driver.source,
        managed=driver.managed,
        kept=driver.kept,
        reason=driver.reason,
        server=driver.server,
        signed=driver.signed,
        branch=driver.branch,
        locked=locked,
        packages=_driver_packages(driver, facts, locked),
        fabric_manager=bool(packaging.fabric_manager_packages(driver, facts)),
        needs_ib_umad=facts.nvswitch_behind_infiniband,
        retaken=is_retaken,
        goes_in_first=is_retaken or (is_dpkg_unfinished and will_change),
        updates=updates,
        to_move_on=_how_to_move_on(driver, facts.kernel),
        module_file=packaging.module_file(facts, driver.version, driver.modules),
        replaces_runfile=bool(facts.driver and facts.driver.source == "runfile" and driver.managed),
        runs=driver.kept and facts.driver_works,
        outgoing=[name for name in packaging.outgoing_packages(driver, facts) if name not in locked],
        build_packages=packaging.build_packages(facts) if packaging.uses_dkms(driver, facts) else [],
        signed_modules=packaging.signed_module_packages(driver, facts),
        held_kernel_packages=packaging.held_kernel_packages(driver, facts) if driver.managed else [],
        freed_kernel_packages=_freed_kernel_packages(driver, facts, replaced_by_unfinished_run),
        is_pinned_out=driver.source == "nvidia" and facts.cuda_pin_blocks_driver,
    )


def _cudnn_variables(cudnn: Cudnn, cuda: str, facts: Facts, mirror: Mirror, locked: Entries) -> CudnnVariables:
    return CudnnVariables(
        version=cudnn.version,
        method=cudnn.method,
        reason=cudnn.reason,
        archive=nvidia_file(cudnn.archive, mirror, facts),
        sha256=cudnn.sha256,
        kept=cudnn.kept,
        release=cudnn.release,
        locked=locked,
        packages=apt_packages(cudnn.version, cuda),
        apt_version=apt_version(cudnn.version, cuda),
        apt_pin=apt_version(Version(cudnn.version).series(3), cuda),
    )


def toolkit_variables(
    toolkit: Toolkit, stack: Stack, facts: Facts, mirror: Mirror, locked: LockedToolkit | None
) -> ToolkitVariables:
    cudnn = None
    if toolkit.cudnn:
        locked_cudnn = locked.cudnn.packages if locked and locked.cudnn else {}
        cudnn = _cudnn_variables(toolkit.cudnn, toolkit.version, facts, mirror, locked_cudnn)

    cublas = cublas_versions(toolkit, [*facts.toolkit_versions, *(other.version for other in stack.toolkits)])
    packages = toolkit_packages(toolkit)
    is_whole = not toolkit.components
    if is_whole:
        packages += [f"{name}={version}" for name, version in cublas.items()]
    return ToolkitVariables(
        version=toolkit.version,
        reason=toolkit.reason,
        managed=toolkit.managed,
        local_repo=nvidia_file(toolkit.local_repo, mirror, facts),
        sha256=toolkit.sha256,
        components=toolkit.components,
        gcc=toolkit.gcc,
        cudnn=cudnn,
        home=f"/usr/local/cuda-{toolkit.version}",
        packages=packages,
        cublas=cublas,
        locked=locked.packages if locked else {},
        has_nvcc=is_whole or any(_COMPONENT_WITH_NVCC.search(component) for component in toolkit.components),
    )
