"""The packages of one driver version, in each of the three ways that they have been laid out."""

from ..sources import data, numbers, render
from . import libraries
from .archives import Tree, under
from .debs import Package

LIBRARIES = "usr/lib/x86_64-linux-gnu"
BLACKLIST = "blacklist nouveau\nblacklist lbm-nouveau\nalias nouveau off\nalias lbm-nouveau off\n"
LICENSES = {"": "NVIDIA", "-open": "Dual MIT/GPL"}
GRAPHICS = ("gl", "extra", "decode", "encode", "cfg1", "fbc1")
RENAMED_FROM = 590
OPEN_ONLY_FROM = 615


def branch_of(driver: str) -> int:
    return numbers(driver)[0]


def flavours(driver: str) -> list[str]:
    return ["", "-open"] if branch_of(driver) >= 515 else [""]


def nvidia_packages(release: str, driver: str) -> list[Package]:
    branch = branch_of(driver)
    version = f"{driver}-{'1ubuntu1' if branch >= 580 else '0ubuntu1'}"
    if release == "16.04":
        parts = monolithic(driver, version)
        return [*parts, Package("cuda-drivers", f"{driver}-1", [f"{p.name} (>= {driver})" for p in parts])]
    if branch >= RENAMED_FROM:
        return _unsuffixed(driver, version) + _pins(driver, version)
    meta = version if branch >= 560 else f"{driver}-1"
    wanted = f"(= {version})" if branch >= 560 else f"(>= {driver})"
    packages = suffixed(driver, version, str(branch), flavours(driver) if branch >= 560 else [""])
    packages += [
        Package(f"cuda-drivers-{branch}", meta, [f"nvidia-driver-{branch} {wanted}"]),
        Package("cuda-drivers", meta, [f"cuda-drivers-{branch} (= {meta})"]),
    ]
    if branch >= 560:
        packages += [
            Package(f"nvidia-open-{branch}", meta, [f"nvidia-driver-{branch}-open {wanted}"]),
            Package("nvidia-open", meta, [f"nvidia-open-{branch} (= {meta})"]),
        ]
    elif branch >= 515:
        # Installed first, it stands in for the proprietary source that cuda-drivers-NNN would bring.
        packages.append(
            Package(
                f"nvidia-kernel-open-{branch}",
                version,
                files=_source(driver, "-open"),
                provides=[f"nvidia-kernel-source-{branch} (= {version})"],
                excludes=["nvidia-kernel-source"],
            )
        )
    return packages + (_pins(driver, version) if branch >= 570 else [])


def monolithic(driver: str, version: str) -> list[Package]:
    """Ubuntu 16.04: nearly everything is in nvidia-NNN, and the module is nvidia_NNN."""
    branch = branch_of(driver)
    name = f"nvidia-{branch}"
    files = {**_source(driver, "", name), **_nvidia_smi(driver), **_nvml(driver), **_blacklist()}
    scripts = _dkms_scripts(driver, name)
    needs = [f"{name} (>= {driver})"]
    return [
        Package(name, version, ["dkms", "make"], files, scripts, excludes=["xorg-driver-binary"]),
        Package(f"libcuda1-{branch}", version, needs, _libcuda(driver), excludes=["libcuda1"]),
        Package(f"{name}-dev", version, needs),
        Package(f"nvidia-opencl-icd-{branch}", version, needs, excludes=["nvidia-opencl-icd"]),
    ]


def suffixed(driver: str, version: str, suffix: str, kinds: list[str]) -> list[Package]:
    """NVIDIA's layout up to 580, and always Ubuntu's. `suffix` is such as 580 or 580-server."""

    def part(stem: str, needs: list[Package], files: Tree, virtual: str = "", kind: str = "") -> Package:
        return Package(f"{stem}-{suffix}{kind}", version, _exactly(needs), files, excludes=[virtual or stem])

    common = part("nvidia-kernel-common", [], _blacklist())
    compute = part("libnvidia-compute", [], {**_libcuda(driver), **_nvml(driver)})
    utils = part("nvidia-utils", [compute], _nvidia_smi(driver))
    compute_utils = part("nvidia-compute-utils", [compute], _persistenced(), "nvidia-persistenced")
    graphics = [part(f"libnvidia-{name}", [], {}) for name in GRAPHICS]
    graphics.append(part("xserver-xorg-video-nvidia", [], {}))
    packages = [common, compute, utils, compute_utils, *graphics]
    for kind in kinds:
        source = part("nvidia-kernel-source", [], _source(driver, kind), kind=kind)
        dkms = part("nvidia-dkms", [source, common], {}, "nvidia-dkms-kernel", kind)
        dkms.depends, dkms.scripts = ["dkms", *dkms.depends], _dkms_scripts(driver)
        no_dkms = [common, source, compute, compute_utils]
        headless = Package(f"nvidia-headless-no-dkms-{suffix}{kind}", version, _exactly(no_dkms))
        packages += [
            source,
            dkms,
            headless,
            Package(f"nvidia-headless-{suffix}{kind}", version, _exactly([dkms, headless])),
            Package(f"nvidia-driver-{suffix}{kind}", version, _exactly([dkms, utils, *no_dkms, *graphics])),
        ]
    return packages


def _unsuffixed(driver: str, version: str) -> list[Package]:
    """NVIDIA's layout from 590: one set of names, and a pin chooses the branch."""
    branch = branch_of(driver)

    def part(name: str, files: Tree, *others: str) -> Package:
        # Its name is the virtual one that the suffixed packages provide, so this displaces them.
        return Package(name, version, files=files, conflicts=[name, *others])

    common = part("nvidia-kernel-common", _blacklist())
    shared = [
        common,
        part("libnvidia-compute", {**_libcuda(driver), **_nvml(driver), **_nvidia_smi(driver)}, "nvidia-utils"),
        part("nvidia-persistenced", _persistenced()),
        part("xserver-xorg-video-nvidia", {}),
        *(part(f"libnvidia-{name}", {}) for name in GRAPHICS),
    ]
    packages = [*shared, Package("nvidia-open", version, [f"nvidia-driver-open (>= {driver})"])]
    for kind in ["-open"] if branch >= OPEN_ONLY_FROM else ["", "-open"]:
        source = Package(
            f"nvidia-kernel-source{kind}",
            version,
            files=_source(driver, kind),
            excludes=["nvidia-kernel-source"],
        )
        dkms = Package(
            f"nvidia-dkms{kind}",
            version,
            ["dkms", *_exactly([source, common])],
            scripts=_dkms_scripts(driver),
            excludes=["nvidia-dkms-kernel"],
        )
        packages += [
            source,
            dkms,
            Package(f"nvidia-driver{kind}", version, _exactly([dkms, source, *shared])),
        ]
    if branch < OPEN_ONLY_FROM:
        packages.append(Package("cuda-drivers", version, [f"nvidia-driver (>= {driver})"]))
    elif branch == OPEN_ONLY_FROM:
        packages.append(Package("cuda-drivers", version))
    return packages


def _pins(driver: str, version: str) -> list[Package]:
    return [
        Package(
            f"nvidia-driver-pinning-{pinned}",
            version,
            files={"etc/apt/preferences.d/nvidia-driver-pin": render("packages/driver.pin", version=pinned)},
            excludes=["nvidia-driver-pinning"],
            architecture="all",
        )
        for pinned in (branch_of(driver), driver)
    ]


def _exactly(packages: list[Package]) -> list[str]:
    return [f"{package.name} (= {package.version})" for package in packages]


def _source(driver: str, kind: str, name: str = "nvidia") -> Tree:
    values = {"name": name, "version": driver, "module": name.replace("-", "_"), "license": LICENSES[kind]}
    return {f"usr/src/{name}-{driver}/dkms.conf": render("packages/dkms.conf", **values)}


def _dkms_scripts(driver: str, name: str = "nvidia") -> dict[str, str]:
    return {
        script: render(f"packages/nvidia-dkms.{script}", name=name, version=driver) for script in ("postinst", "prerm")
    }


def _blacklist() -> Tree:
    return {"lib/modprobe.d/nvidia-graphics-drivers.conf": BLACKLIST}


def _libcuda(driver: str) -> Tree:
    return under(LIBRARIES, libraries.with_link("libcuda.so.1", driver, libraries.libcuda(driver)))


def _nvml(driver: str) -> Tree:
    return under(LIBRARIES, libraries.with_link("libnvidia-ml.so.1", driver))


def _nvidia_smi(driver: str) -> Tree:
    cuda = data("nvidia")["branches"][branch_of(driver)]
    return {"usr/bin/nvidia-smi": render("packages/nvidia-smi.py", version=driver, cuda=cuda)}


def _persistenced() -> Tree:
    return {
        "lib/systemd/system/nvidia-persistenced.service": render("packages/nvidia-persistenced.service"),
        "usr/bin/nvidia-persistenced": render("packages/nvidia-persistenced.sh"),
    }
