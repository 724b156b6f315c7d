"""The stand-in packages of one Ubuntu release: compilers, DKMS, kernels and Ubuntu's own drivers."""

from collections.abc import Iterator

from ..sources import data, numbers, render
from . import driver_packages, fabric_manager
from .archives import Link, Tree
from .debs import Package


def packages(release: str) -> list[Package]:
    return [*_build_tools(release), *_kernels(release), *_drivers(release)]


def first_kernel(release: str) -> list[Package]:
    """What a bare host has installed. The archive has moved on to a newer metapackage."""
    flavour, series = next(iter(data("releases")[release]["kernels"].items()))
    abi = series["versions"][0]
    meta = Package(f"linux-image-{flavour}", _meta_version(abi), [f"linux-image-{abi}-generic"])
    return [_image(release, abi, series["gcc"]), meta]


def _gcc_suffix(version: str) -> str:
    major, minor, _ = numbers(version)
    return str(major) if major >= 5 else f"{major}.{minor}"


def _build_tools(release: str) -> Iterator[Package]:
    facts = data("releases")[release]
    for gcc in facts["gcc"]:
        suffix, version = _gcc_suffix(gcc), f"{gcc}-1ubuntu1~{release}"
        program = render("packages/gcc.sh", version=gcc, package_version=version)
        yield Package(f"gcc-{suffix}", version, files={f"usr/bin/gcc-{suffix}": program})
        yield Package(f"g++-{suffix}", version, [f"gcc-{suffix}"], {f"usr/bin/g++-{suffix}": program})
    suffix, version = _gcc_suffix(facts["gcc"][0]), f"{facts['gcc'][0]}-1ubuntu1"
    links: Tree = {"usr/bin/gcc": Link(f"gcc-{suffix}"), "usr/bin/cc": Link("gcc")}
    yield Package("gcc", version, [f"gcc-{suffix}"], links)
    links = {"usr/bin/g++": Link(f"g++-{suffix}"), "usr/bin/c++": Link("g++")}
    yield Package("g++", version, ["gcc", f"g++-{suffix}"], links)
    yield Package("make", "4.3-4", files={"usr/bin/make": render("packages/make.sh")})
    yield Package("build-essential", "12.9ubuntu3", ["gcc", "g++", "make"])
    dkms: Tree = {"usr/sbin/dkms": render("packages/dkms.py", version=facts["dkms"])}
    yield Package("dkms", f"{facts['dkms']}-1ubuntu1", ["gcc", "make"], dkms, architecture="all")


def _kernel_version(abi: str) -> str:
    return f"{abi}.{int(abi.partition('-')[2]) + 1}"


def _meta_version(abi: str) -> str:
    return _kernel_version(abi).replace("-", ".")


def _compiler(release: str, gcc: str) -> str:
    return f"gcc-{_gcc_suffix(gcc)} (Ubuntu {gcc}-1ubuntu1~{release}) {gcc}"


def _kernel_config(release: str, abi: str, gcc: str) -> str:
    upstream = abi.partition("-")[0]
    config = f"#\n# Linux/x86 {upstream} Kernel Configuration\n#\n"
    if numbers(upstream) >= (5, 8):
        config += f'CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-{_compiler(release, gcc)}"\n'
    return config + "CONFIG_MODULES=y\nCONFIG_DRM_NOUVEAU=m\n"


def _image(release: str, abi: str, gcc: str) -> Package:
    kernel = f"{abi}-generic"
    nouveau = f"license=GPL and additional rights\nvermagic={kernel}\nsigner=Canonical Ltd.\n"
    files: Tree = {
        f"boot/vmlinuz-{kernel}": f"compiler={_compiler(release, gcc)}\n",
        f"boot/config-{kernel}": _kernel_config(release, abi, gcc),
        f"lib/modules/{kernel}/kernel/drivers/gpu/drm/nouveau/nouveau.ko": nouveau,
    }
    scripts = {name: render(f"packages/linux-image.{name}", kernel=kernel) for name in ("postinst", "postrm")}
    return Package(f"linux-image-{kernel}", _kernel_version(abi), [], files, scripts, provides=["linux-image"])


def _headers(release: str, abi: str, gcc: str) -> Package:
    kernel = f"{abi}-generic"
    folder = f"usr/src/linux-headers-{kernel}"
    files: Tree = {
        f"{folder}/.config": _kernel_config(release, abi, gcc),
        f"{folder}/Makefile": f"CC = gcc-{_gcc_suffix(gcc)}\n",
        f"{folder}/include/generated/utsrelease.h": f'#define UTS_RELEASE "{kernel}"\n',
        f"lib/modules/{kernel}/build": Link(f"/{folder}"),
    }
    scripts = {"postinst": render("packages/linux-headers.postinst", kernel=kernel)}
    return Package(f"linux-headers-{kernel}", _kernel_version(abi), [], files, scripts, ["linux-headers"])


def _kernels(release: str) -> Iterator[Package]:
    for flavour, series in data("releases")[release]["kernels"].items():
        for abi in series["versions"]:
            yield _image(release, abi, series["gcc"])
            yield _headers(release, abi, series["gcc"])
        newest = series["versions"][-1]
        version = _meta_version(newest)
        for part in ("image", "headers"):
            yield Package(f"linux-{part}-{flavour}", version, [f"linux-{part}-{newest}-generic"])
        parts = [f"linux-{part}-{flavour} (= {version})" for part in ("image", "headers")]
        yield Package(f"linux-{flavour}", version, parts)


def _drivers(release: str) -> Iterator[Package]:
    facts = data("releases")[release]
    revision = f"0ubuntu0.{release}.1"
    for driver in facts["drivers"]:
        version, branch = f"{driver}-{revision}", driver_packages.branch_of(driver)
        if release == "16.04":
            yield from driver_packages.monolithic(driver, version)
            continue
        yield from fabric_manager.ubuntu_packages(driver, version)
        for suffix in (str(branch), f"{branch}-server"):
            yield from driver_packages.suffixed(driver, version, suffix, driver_packages.flavours(driver))
            for kind in driver_packages.flavours(driver):
                yield from _signed_modules(release, driver, version, suffix, kind)
    for driver, successor in facts.get("transitional", {}).items():
        for name in ("nvidia-driver-{}", "nvidia-driver-{}-open", "nvidia-driver-{}-server"):
            yield Package(
                name.format(driver_packages.branch_of(driver)),
                f"{driver}-{revision}",
                [name.format(successor)],
                description=f"Transitional package for {name.format(successor)}",
            )


def _signed_modules(release: str, driver: str, version: str, suffix: str, kind: str) -> Iterator[Package]:
    stem, license_name = f"linux-modules-nvidia-{suffix}{kind}", driver_packages.LICENSES[kind]
    # This is why nvidia-driver-NNN leaves DKMS out when the signed modules are asked for first.
    provides = [f"nvidia-dkms-{suffix}{kind} (= {version})"]
    for flavour, series in data("releases")[release]["kernels"].items():
        for abi in series["versions"]:
            kernel = f"{abi}-generic"
            module = f"version={driver}\nlicense={license_name}\nvermagic={kernel}\nsigner=Canonical Ltd.\n"
            yield Package(
                f"{stem}-{kernel}",
                _kernel_version(abi),
                [f"linux-image-{kernel}", f"nvidia-kernel-common-{suffix} (= {version})"],
                {f"lib/modules/{kernel}/kernel/nvidia-{suffix}{kind}/nvidia.ko": module},
                provides=provides,
            )
        newest = series["versions"][-1]
        yield Package(f"{stem}-{flavour}", _kernel_version(newest), [f"{stem}-{newest}-generic"], provides=provides)
