"""The stand-ins for Ubuntu's compilers, DKMS, initramfs generator and boot loader."""

from pathlib import Path

from ..errors import run_tool
from ..sources import data, numbers, render
from .archives import Link, Tree
from .debs import Package

DRACUT_FROM = "26.04"


def packages(release: str) -> list[Package]:
    return [*_compilers(release), _python_headers(), _dkms(release), *boot_tools(release)]


def boot_tools(release: str) -> list[Package]:
    """Return the packages that every host has, and that a kernel's hooks run."""
    return [_initramfs_generator(release), _grub()]


def libc_for_i386(base_root: Path) -> Package:
    """Return an empty libc6:i386. dpkg takes it only at the version of the real libc6, and with no file of that one."""
    version = run_tool("dpkg-query", f"--admindir={base_root}/var/lib/dpkg", "--show", "-f=${Version}", "libc6")
    return Package("libc6", version.decode(), architecture="i386", multi_arch="same", has_copyright_file=False)


def gcc_suffix(version: str) -> str:
    major, minor, _ = numbers(version)
    if major >= 5:
        return str(major)
    return f"{major}.{minor}"


def _compilers(release: str) -> list[Package]:
    offered = data("releases")[release]["gcc"]
    found = []
    for gcc in offered:
        suffix, version = gcc_suffix(gcc), f"{gcc}-1ubuntu1~{release}"
        program = render("packages/gcc.sh", version=gcc, package_version=version)
        found.append(Package(f"gcc-{suffix}", version, files={f"usr/bin/gcc-{suffix}": program}))
        found.append(Package(f"g++-{suffix}", version, [f"gcc-{suffix}"], {f"usr/bin/g++-{suffix}": program}))

    suffix, version = gcc_suffix(offered[0]), f"{offered[0]}-1ubuntu1"
    c_links: Tree = {"usr/bin/gcc": Link(f"gcc-{suffix}"), "usr/bin/cc": Link("gcc")}
    cpp_links: Tree = {"usr/bin/g++": Link(f"g++-{suffix}"), "usr/bin/c++": Link("g++")}
    return [
        *found,
        Package("gcc", version, [f"gcc-{suffix}"], c_links),
        Package("g++", version, ["gcc", f"g++-{suffix}"], cpp_links),
        Package("make", "4.3-4", files={"usr/bin/make": render("packages/make.sh")}),
        Package("build-essential", "12.9ubuntu3", ["gcc", "g++", "make"]),
    ]


def _python_headers() -> Package:
    """The real one would bring the real C library's headers, which the stand-in compilers cannot use."""
    return Package(
        "python3.11-dev", "3.11.2-6", ["python3.11"], {"usr/include/python3.11/Python.h": "/* Stand-in. */\n"}
    )


def _dkms(release: str) -> Package:
    version = data("releases")[release]["dkms"]
    files: Tree = {
        "usr/sbin/dkms": render("packages/dkms.py", version=version),
        "etc/kernel/postinst.d/dkms": render("packages/dkms-install.hook"),
        "etc/kernel/header_postinst.d/dkms": render("packages/dkms-install.hook"),
        "etc/kernel/prerm.d/dkms": render("packages/dkms-remove.hook"),
    }
    return Package(
        "dkms",
        f"{version}-1ubuntu1",
        ["gcc", "make"],
        files,
        recommends=["linux-headers-generic | linux-headers"],
        architecture="all",
    )


def _initramfs_generator(release: str) -> Package:
    if release >= DRACUT_FROM:
        name, version = "dracut", "110-1ubuntu1"
        files: Tree = {"usr/bin/dracut": render("packages/dracut.py")}
        create = refresh = "dracut --force --kver"
    else:
        name, version = "initramfs-tools", "0.142ubuntu25"
        files = {"usr/sbin/update-initramfs": render("packages/update-initramfs.py")}
        create, refresh = "update-initramfs -c -k", "update-initramfs -u -k"
    files[f"etc/kernel/postinst.d/{name}"] = render("packages/initramfs-install.hook", create=create)
    files[f"etc/kernel/postrm.d/{name}"] = render("packages/initramfs-remove.hook")
    return Package(
        name,
        version,
        files=files,
        scripts={"postinst": render("packages/initramfs.postinst", refresh=refresh)},
        triggers=["interest-noawait update-initramfs"],
        architecture="all",
    )


def _grub() -> Package:
    files: Tree = {
        "etc/default/grub": render("packages/grub/default"),
        "etc/kernel/postinst.d/zz-update-grub": render("packages/grub/kernel.hook"),
        "etc/kernel/postrm.d/zz-update-grub": render("packages/grub/kernel.hook"),
        "usr/sbin/update-grub": render("packages/grub/update-grub.sh"),
        "usr/sbin/grub-mkconfig": render("packages/grub/grub-mkconfig.sh"),
        "usr/sbin/grub-reboot": render("packages/grub/grub-choose.sh", variable="next_entry"),
        "usr/sbin/grub-set-default": render("packages/grub/grub-choose.sh", variable="saved_entry"),
        "usr/bin/grub-editenv": render("packages/grub/grub-editenv.py"),
        "usr/lib/grub/write-menu": render("packages/grub/write-menu.py"),
    }
    return Package("grub2-common", "2.12-1ubuntu7", files=files, scripts={"postinst": render("packages/grub/postinst")})
