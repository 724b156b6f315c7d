"""The apt packages that people have asked for, as opposed to those of Ubuntu's own installation and of the stack."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from provision.capture.findings import Findings, Variables
from provision.engine.host import Host
from provision.facts.origins import offered_by
from provision.model.driver_names import belongs_to_driver, kernel_metapackages, matches_any
from provision.model.summary import Loss

_QUERY = [
    "dpkg-query",
    "-W",
    "-f",
    "${db:Status-Abbrev}\\t${binary:Package}\\t${Priority}\\t${Section}\\t${Installed-Size}\\t${Pre-Depends},${Depends}\\n",
]
_FROM_THE_INSTALLER = ["sh", "-c", "zcat /var/log/installer/initial-status.gz | sed -n 's/^Package: //p'"]
# apt must not write its cache. With no names, it lists its indexes.
_POLICY = (
    'policy() { apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= policy "$@"; }; policy; policy "$@"'
)

# These suit one machine or one release, and Ubuntu's installer chooses them.
_OF_THE_INSTALLATION = [
    "linux-*",
    "grub*",
    "shim*",
    "efibootmgr",
    "mokutil",
    "initramfs-tools*",
    "cloud-init",
    "oem-*-meta",
    "ubuntu-minimal",
    "ubuntu-standard",
    "ubuntu-wsl",
    "ubuntu-server*",
    "apt",
    "ca-certificates",
    "dbus",
    "debconf",
    "libpam-systemd",
    "openssh-server",
    "python3",
    "sudo",
    "systemd*",
    "usrmerge",
]
_OF_THE_STACK = [
    "cuda*",
    "cudnn*",
    "libcudnn*",
    "nsight-*",
    "*-[0-9][0-9]-[0-9]",
    "*nvidia-container*",
    "nvidia-docker2",
]
# Our roles install these when they need them, and apt then marks them as asked for.
BROUGHT_BY_ROLES = [
    "gcc",
    "g++",
    "gcc-[0-9]*",
    "g++-[0-9]*",
    "make",
    "dkms",
    "build-essential",
    "git",
    "gnupg",
    "python3*-venv",
    "python3*-dev",
    "nfs-common",
    "cifs-utils",
    "sshfs",
    "docker.io",
    "zsh",
    "fish",
    "tcsh",
    "ksh",
    "mksh",
]


@dataclass(frozen=True)
class _Installed:
    is_base: bool
    is_library: bool
    bytes: int
    needs: list[str]


def _installed_packages(host: Host) -> dict[str, _Installed]:
    session = host.session()
    from_the_installer = set(session.run_readonly(_FROM_THE_INSTALLER)["stdout"].split())
    packages = {}
    for line in session.run_readonly(_QUERY)["stdout"].splitlines():
        status, name, priority, section, kilobytes, depends = line.split("\t")
        if status[1] != "i":
            continue
        name = name.removesuffix(":amd64").removesuffix(":arm64")
        is_base = priority == "required" or name in from_the_installer or matches_any(name, _OF_THE_INSTALLATION)
        needs = [re.split(r"[ :]", need.strip())[0] for need in depends.split(",") if "|" not in need]
        is_library = section.rpartition("/")[2] in ("libs", "oldlibs")
        packages[name] = _Installed(is_base, is_library, int(kilobytes or 0) * 1024, needs)
    return packages


def _of_the_base(packages: dict[str, _Installed]) -> set[str]:
    """Return the packages that every installation has, with all that they need."""
    found: set[str] = set()
    waiting = [name for name, package in packages.items() if package.is_base]
    while waiting:
        name = waiting.pop()
        if name in packages and name not in found:
            found.add(name)
            waiting += packages[name].needs
    return found


def asked_of_apt(host: Host) -> list[str]:
    return host.session().run_readonly(["apt-mark", "showmanual"])["stdout"].split()


def peoples_packages(host: Host, asked_for: Collection[str]) -> dict[str, int]:
    """Return the size of each package that somebody has asked for, and that would not come by itself."""
    packages = _installed_packages(host)
    base = _of_the_base(packages)
    needed = {need for package in packages.values() for need in package.needs}
    sizes = {}
    for name in sorted(packages.keys() & set(asked_for) - base):
        is_of_the_stack = belongs_to_driver(name) or matches_any(name, _OF_THE_STACK)
        if not is_of_the_stack and not (packages[name].is_library and name in needed):
            sizes[name] = packages[name].bytes
    return sizes


def describe_packages(host: Host, sizes: dict[str, int], findings: Findings) -> Variables:
    """Return `packages_apt`. A package from elsewhere than Ubuntu's archive is a loss, since its source is not kept."""
    if not sizes:
        return {}
    policy = host.session().run_readonly(["env", "LC_ALL=C", "sh", "-c", _POLICY, "sh", *sizes])["stdout"]
    from_ubuntu = offered_by(host.facts.distribution, policy)
    if from_ubuntu is None:
        findings.notes.append("apt has no package lists, so it is not known whether Ubuntu has all of `packages_apt`")
        from_ubuntu = set(sizes)

    for name in sorted(sizes.keys() - from_ubuntu):
        findings.losses.append(Loss("package", name, "root", sizes[name], "Ubuntu's archive does not have it"))
    names = [name for name in sizes if name in from_ubuntu]
    if not names:
        return {}
    findings.roles.append("packages")
    return {"packages_apt": names}


def note_holds(host: Host, findings: Findings) -> None:
    """Name the packages that people have held. The `driver` role makes its own holds again."""
    for name, package in host.facts.packages.items():
        if package.held and not belongs_to_driver(name) and name not in kernel_metapackages(host.facts.packages):
            findings.losses.append(Loss("package", name, "root", detail=f"its hold at {package.version}"))
