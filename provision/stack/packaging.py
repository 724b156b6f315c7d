"""How NVIDIA and Ubuntu name the packages of a stack."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from provision.model.facts import Facts
from provision.model.stack import Driver, Toolkit
from provision.model.versions import major, upstream

FIRST_SUFFIXED_META, FIRST_OPEN_META, FIRST_UNSUFFIXED = 450, 560, 590
FIRST_UNSUFFIXED_FABRIC_MANAGER = 580
DRIVER_PATTERNS = (
    "cuda-drivers*",
    "libcuda1*",
    "libnvidia-*",
    "libxnvctrl*",
    "linux-*-nvidia-[0-9][0-9][0-9]*",
    "nvidia-*",
    "xserver-xorg-video-nvidia*",
)
_SHARED_BY_BRANCHES = re.compile(r"nvidia-(settings|modprobe)|libxnvctrl.*")
_NOT_THE_DRIVER = re.compile(r"^linux-|container|docker|^nvidia-(cuda|cudnn|opencl-dev|profiler|visual|fs|gds)|:")
_NVIDIAS_OWN = re.compile(r"cuda-drivers|nvidia-(open|kernel-open|driver-pinning)(-[\d.]+)?$")
_HAS_FLAVOUR = re.compile(
    r"(cuda-drivers|nvidia-(open|dkms|driver|kernel-source|kernel-open))(-\d+)?(-open)?|linux-modules-nvidia-.*"
    r"|nvidia(-open)?-kernel-dkms"
)


def version_pattern(driver: Driver) -> str:
    return driver.version + ("-*" if driver.version.count(".") == 2 else "[.-]*")


def fabric_manager_packages(driver: Driver, facts: Facts) -> list[str]:
    """Its version must equal the driver's. Ubuntu's goes only with its `-server` drivers."""
    if not facts.needs_fabric_manager or driver.source != "nvidia" or not driver.managed:
        return []
    name = "nvidia-fabricmanager" + f"-{driver.branch}" * (int(driver.branch) < FIRST_UNSUFFIXED_FABRIC_MANAGER)
    version = f"{facts.driver.version}-*" if driver.kept and facts.driver else version_pattern(driver)
    return [f"{name}={version}", *["nvlsm", "infiniband-diags"] * facts.nvswitch_behind_infiniband]


def driver_packages(driver: Driver, facts: Facts) -> list[str]:
    """What to ask apt for, in one transaction."""
    main = [*_driver_alone(driver, facts), *fabric_manager_packages(driver, facts)]
    # apt keeps another origin's package of the same name unless it is named.
    same = [
        n for n in facts.packages if re.search(rf"-{driver.branch}(-open)?$", n) and not _must_go(n, "", driver, facts)
    ]
    others = [
        f"{name}={version_pattern(driver)}"
        for name in same
        if is_retaken(driver, facts) and not name.startswith("linux-")
    ]
    return list(dict.fromkeys([*main, *others]))


def is_retaken(driver: Driver, facts: Facts) -> bool:
    """Whether packages that are installed must come again, from the chosen origin."""
    old = facts.driver
    is_same_branch = old and not driver.kept and major(old.version) == int(driver.branch) and old.source != "runfile"
    return bool(old and is_same_branch and (old.mixed or old.source != driver.source))


def module_file(facts: Facts, version: str, modules: str) -> str:
    """The name that the module's file may have in place of `nvidia`."""
    return (
        "nvidia-current" + "-open" * (modules == "open")
        if facts.distribution == "debian"
        else f"nvidia_{major(version)}"
    )


def _driver_alone(driver: Driver, facts: Facts) -> list[str]:
    branch, is_open = int(driver.branch), driver.modules == "open"
    if driver.kept:
        return []
    if driver.source == "distro" and facts.distribution == "debian":
        names = [f"nvidia{'-open' * is_open}-kernel-dkms", "nvidia-smi", "libcuda1"]
        return [f"{name}={version_pattern(driver)}" for name in names]
    if driver.source == "distro":
        suffix = f"{branch}-open" if is_open else str(branch)
        names = [f"nvidia-{branch}", f"libcuda1-{branch}"] if facts.release == "16.04" else [f"nvidia-driver-{suffix}"]
        kernels = {*facts.kernel.flavours, facts.kernel.next} if facts.secure_boot else set()
        signed = [f"linux-modules-nvidia-{suffix}-{kernel}" for kernel in sorted(kernels)]
        return [*signed, *(f"{name}={version_pattern(driver)}" for name in names)]
    if branch >= FIRST_UNSUFFIXED:
        names = ["nvidia-open" if is_open else "cuda-drivers"]
    elif branch < FIRST_SUFFIXED_META or facts.release == "16.04":
        names = ["cuda-drivers"]
    elif is_open and branch >= FIRST_OPEN_META:
        names = [f"nvidia-open-{branch}"]
    else:
        names = [f"nvidia-kernel-open-{branch}"] * is_open + [f"cuda-drivers-{branch}"]
    return [f"{name}={version_pattern(driver)}" for name in names]


def _must_go(name: str, version: str, driver: Driver, facts: Facts) -> bool:
    if driver.source == "distro" and (
        _NVIDIAS_OWN.match(name) or (facts.secure_boot and name.startswith("nvidia-dkms"))
    ):
        return True
    named = re.search(r"-(\d{3})(?=$|-|:)", name)
    if named and (named[1] != driver.branch or "-server" in name):
        return True
    # From 590 on the names have no branch, and they conflict with the earlier ones that do.
    unsuffixed = not named and re.match(r"\d{3}\.", upstream(version)) and not _SHARED_BY_BRANCHES.fullmatch(name)
    if unsuffixed and int(driver.branch) < FIRST_UNSUFFIXED and major(upstream(version)) != int(driver.branch):
        return True
    if driver.modules == "open" and int(driver.branch) < FIRST_OPEN_META and driver.source == "nvidia":
        return False  # these open modules go under the proprietary driver's metapackage
    return bool(_HAS_FLAVOUR.fullmatch(name)) and ("-open" in name) != (driver.modules == "open")


def outgoing_packages(driver: Driver, facts: Facts) -> list[str]:
    """Another branch's or flavour's packages, which apt will not swap for the new ones unless told to."""
    wanted = [spec.partition("=")[0] for spec in driver_packages(driver, facts) if not driver.kept]
    ours = [name for name in facts.packages if any(fnmatchcase(name, pattern) for pattern in DRIVER_PATTERNS)]
    return [n for n in ours if wanted and n not in wanted and _must_go(n, facts.packages[n].version, driver, facts)]


def packages_of_driver(installed: Iterable[str], version: str, source: str) -> list[str]:
    """Without those that depend on the kernel, or that only have a like name."""
    ours = [name for name in installed if any(fnmatchcase(name, pattern) for pattern in DRIVER_PATTERNS)]
    ours = [name for name in ours if source == "nvidia" or not _NVIDIAS_OWN.match(name)]
    branches = {name: re.search(r"-(\d{3})(?=$|-)", name) for name in ours if not _NOT_THE_DRIVER.search(name)}
    return [name for name, branch in branches.items() if not branch or int(branch[1]) == major(version)]


def packages_of_toolkit(installed: Iterable[str], version: str, is_default: bool) -> list[str]:
    """The default toolkit also has those that all share."""
    own = rf"(cuda|libcu(?!dnn)|libn|gds-tools)(?!-repo)(.*-)?-?{version.replace('.', '-')}(-config-common)?"
    shared = r"|cuda(-toolkit(-\d+)?(-config-common)?)?" * is_default
    return [name for name in installed if re.fullmatch(own + shared, name)]


def uses_dkms(driver: Driver, facts: Facts) -> bool:
    if not driver.kept:
        return not (driver.source == "distro" and facts.secure_boot)
    return any(
        re.fullmatch(r"nvidia-dkms.*|nvidia-kernel-open.*|nvidia-\d{3}|nvidia.*-kernel-dkms", name)
        for name in facts.packages
    )


def build_packages(facts: Facts) -> list[str]:
    """What DKMS needs for the running kernel, the next one, and those that later upgrades bring."""
    # A kernel that was built by hand has its headers, and no package for them.
    # One that is running and has been removed has no package either.
    wanted = [facts.kernel.running] * (facts.kernel.running in facts.kernel.installed) + [facts.kernel.next]
    lacking = [k for k in wanted if k not in facts.kernel.with_headers]
    kernels = dict.fromkeys([*lacking, *facts.kernel.flavours])
    return [
        *(f"linux-headers-{k}" for k in kernels),
        "make",
        "gcc",
        *(f"gcc-{n}" for n in facts.kernel.compilers),
    ]


def toolkit_packages(toolkit: Toolkit) -> list[str]:
    parts = [
        part if part.startswith(("lib", "cuda-")) and not part.startswith("libraries") else f"cuda-{part}"
        for part in toolkit.components
    ]
    return [f"{part}-{toolkit.version.replace('.', '-')}" for part in parts or ["cuda-toolkit"]]
