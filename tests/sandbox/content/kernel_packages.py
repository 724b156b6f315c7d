"""Ubuntu's kernel packages: the image, modules and headers of each ABI, and each flavour's metapackages."""

from ..sources import numbers, render
from .archive_state import Abi, ArchiveState
from .archives import Link, Tree
from .debs import UBUNTU_KERNEL_TEAM, Package
from .system_packages import gcc_suffix

IMAGE_BYTES = 256 << 10
SYSTEM_MAP_BYTES = 64 << 10
# From this release on, linux-modules holds everything.
NO_EXTRA_FROM = "26.04"
BASE_MODULES = ["net/ethernet/intel/e1000/e1000"]
EXTRA_MODULES = ["net/ethernet/intel/igc/igc", "gpu/drm/nouveau/nouveau", "infiniband/core/ib_umad"]


def packages(state: ArchiveState) -> list[Package]:
    found = []
    for flavour, abis in state.kernels.items():
        for abi in abis:
            found += _abi_packages(state.release, abi, kernel_version(flavour, abi))
        found += _metapackages(state.release, flavour, abis[-1])
    for package in found:
        package.maintainer = UBUNTU_KERNEL_TEAM
        package.source = package.source or "linux"
    return found


def kernel_version(flavour: str, abi: Abi) -> str:
    version = f"{abi.name}.{abi.number + 1}"
    if "-hwe-" in flavour:
        return f"{version}~{flavour.rpartition('-')[2]}.1"
    return version


def _abi_packages(release: str, abi: Abi, version: str) -> list[Package]:
    image = _image(release, abi, version)
    modules = Package(f"linux-modules-{abi.kernel}", version, files=_modules(abi, BASE_MODULES))
    modules.files[f"boot/config-{abi.kernel}"] = _config(release, abi)
    modules.files[f"boot/System.map-{abi.kernel}"] = bytes(SYSTEM_MAP_BYTES)
    found = [image, modules, _headers(release, abi, version)]
    if release >= NO_EXTRA_FROM:
        modules.files.update(_modules(abi, EXTRA_MODULES))
        return found
    extra = Package(
        f"linux-modules-extra-{abi.kernel}",
        version,
        [image.name],
        files=_modules(abi, EXTRA_MODULES),
        scripts={"postinst": render("packages/linux-modules.postinst", kernel=abi.kernel)},
    )
    return [*found, extra]


def _image(release: str, abi: Abi, version: str) -> Package:
    scripts = {}
    for name in ("postinst", "prerm", "postrm"):
        scripts[name] = render(f"packages/linux-image.{name}", kernel=abi.kernel)
    image = f"compiler={_compiler(release, abi)}\n".ljust(IMAGE_BYTES)
    return Package(
        f"linux-image-{abi.kernel}",
        version,
        [f"linux-modules-{abi.kernel}"],
        files={f"boot/vmlinuz-{abi.kernel}": image},
        scripts=scripts,
        provides=["linux-image"],
        triggers=[f"interest linux-update-{abi.kernel}"],
    )


def _modules(abi: Abi, paths: list[str]) -> Tree:
    fields = f"license=GPL\nvermagic={abi.kernel}\nsigner=Canonical Ltd.\n"
    return {f"lib/modules/{abi.kernel}/kernel/drivers/{path}.ko": fields for path in paths}


def _headers(release: str, abi: Abi, version: str) -> Package:
    folder = f"usr/src/linux-headers-{abi.kernel}"
    files: Tree = {
        f"{folder}/.config": _config(release, abi),
        f"{folder}/Makefile": f"CC = gcc-{gcc_suffix(abi.gcc)}\n",
        f"{folder}/include/generated/utsrelease.h": f'#define UTS_RELEASE "{abi.kernel}"\n',
        f"lib/modules/{abi.kernel}/build": Link(f"/{folder}"),
    }
    if abi.published_later:
        files[f"{folder}/.published-later"] = "The fault new-kernels-fail applies to this kernel.\n"
    scripts = {"postinst": render("packages/linux-headers.postinst", kernel=abi.kernel)}
    return Package(f"linux-headers-{abi.kernel}", version, [], files, scripts, provides=["linux-headers"])


def _compiler(release: str, abi: Abi) -> str:
    return f"gcc-{gcc_suffix(abi.gcc)} (Ubuntu {abi.gcc}-1ubuntu1~{release}) {abi.gcc}"


def _config(release: str, abi: Abi) -> str:
    config = f"#\n# Linux/x86 {abi.upstream} Kernel Configuration\n#\n"
    if numbers(abi.upstream) >= (5, 8):
        config += f'CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-{_compiler(release, abi)}"\n'
    return config + "CONFIG_MODULES=y\nCONFIG_DRM_NOUVEAU=m\n"


def _metapackages(release: str, flavour: str, abi: Abi) -> list[Package]:
    """Return the metapackages of a generic flavour, and of the virtual one that shares its kernel."""
    version = kernel_version(flavour, abi)
    if numbers(abi.upstream) < (6, 8):
        version = version.replace("-", ".")
    virtual = flavour.replace("generic", "virtual")
    image = f"linux-image-{abi.kernel}"
    depends = {
        f"linux-image-{flavour}": [image],
        f"linux-headers-{flavour}": [f"linux-headers-{abi.kernel}"],
        f"linux-image-{virtual}": [image],
        f"linux-headers-{virtual}": [f"linux-headers-{flavour} (= {version})"],
    }
    if release < NO_EXTRA_FROM:
        depends[f"linux-image-{flavour}"].append(f"linux-modules-extra-{abi.kernel}")
    for name in (flavour, virtual):
        depends[f"linux-{name}"] = [f"linux-image-{name} (= {version})", f"linux-headers-{name} (= {version})"]
    return [Package(name, version, needs, source="linux-meta") for name, needs in depends.items()]
