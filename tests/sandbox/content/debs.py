"""Debian packages and the indexes of an apt repository."""

import email.utils
import gzip
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..sources import write
from .archives import MODIFIED, Link, Tree, tar

UBUNTU_DEVELOPERS = "Ubuntu Core Developers <ubuntu-devel-discuss@lists.ubuntu.com>"
UBUNTU_KERNEL_TEAM = "Ubuntu Kernel Team <kernel-team@lists.ubuntu.com>"
CUDA_TOOLS = "cudatools <cudatools@nvidia.com>"


@dataclass
class Package:
    name: str
    version: str
    depends: Sequence[str] = ()
    files: Tree = field(default_factory=dict)
    scripts: dict[str, str] = field(default_factory=dict)
    provides: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    # A virtual name that only one installed package may hold: Provides, Conflicts and Replaces.
    excludes: Sequence[str] = ()
    architecture: str = "amd64"
    description: str = "stand-in package"
    recommends: Sequence[str] = ()
    replaces: Sequence[str] = ()
    breaks: Sequence[str] = ()
    multi_arch: str = ""
    maintainer: str = "Sandbox <packages@sandbox.test>"
    source: str = ""
    triggers: Sequence[str] = ()  # the lines of dpkg's triggers file
    has_copyright_file: bool = True

    @property
    def filename(self) -> str:
        without_epoch = self.version.rpartition(":")[2]
        return f"{self.name}_{without_epoch}_{self.architecture}.deb"

    def control(self) -> str:
        size = sum(len(content) for content in self.files.values() if not isinstance(content, Link))
        fields = {
            "Package": self.name,
            "Source": self.source,
            "Version": self.version,
            "Architecture": self.architecture,
            "Multi-Arch": self.multi_arch,
            "Maintainer": self.maintainer,
            "Installed-Size": size // 1024 + 1,
            "Depends": ", ".join(self.depends),
            "Recommends": ", ".join(self.recommends),
            "Provides": ", ".join([*self.provides, *self.excludes]),
            "Conflicts": ", ".join([*self.conflicts, *self.excludes]),
            "Breaks": ", ".join(self.breaks),
            "Replaces": ", ".join([*self.replaces, *self.excludes]),
            "Priority": "optional",
            "Description": self.description,
        }
        return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)

    def deb(self) -> bytes:
        control: Tree = {"control": self.control(), **self.scripts}
        if conffiles := [name for name in self.files if name.startswith("etc/")]:
            control["conffiles"] = "".join(f"/{name}\n" for name in conffiles)
        triggers = list(self.triggers)
        if any(".so" in name or "ld.so.conf" in name for name in self.files):
            triggers.append("activate-noawait ldconfig")
        if triggers:
            control["triggers"] = "".join(f"{line}\n" for line in triggers)
        files = dict(self.files)
        if self.has_copyright_file:
            files.setdefault(f"usr/share/doc/{self.name}/copyright", "A stand-in.\n")
        members = {
            "debian-binary": b"2.0\n",
            "control.tar.gz": tar(control, prefix="./"),
            "data.tar.gz": tar(files, prefix="./"),
        }
        archive = b"!<arch>\n"
        for name, body in members.items():
            header = f"{name:<16}{MODIFIED:<12}{0:<6}{0:<6}{100644:<8}{len(body):<10}`\n"
            archive += header.encode() + body + b"\n" * (len(body) % 2)
        return archive


def add_deb(root: Path, filename: str, control: str, deb: bytes) -> str:
    """Put a package in the repository at `root`, and return its paragraph for the index."""
    write(root / filename, deb)
    hashes = f"MD5sum: {hashlib.md5(deb).hexdigest()}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    return f"{control}Filename: {filename}\nSize: {len(deb)}\n{hashes}"


def add_packages(root: Path, folder: str, packages: list[Package]) -> list[str]:
    unique = {package.filename: package for package in packages}
    return [add_deb(root, f"{folder}/{name}", item.control(), item.deb()) for name, item in unique.items()]


def field_of(paragraph: str, name: str) -> str:
    """Return the first line of a field in a package's paragraph."""
    return f"\n{paragraph}".partition(f"\n{name}: ")[2].partition("\n")[0]


def write_indexes(folder: Path, fields: dict[str, str], indexes: dict[str, list[str]]) -> Path:
    """Write each Packages file of `indexes` with its paragraphs. Return the Release file, not yet signed."""
    release = "".join(f"{name}: {value}\n" for name, value in fields.items())
    release += f"Date: {email.utils.formatdate(usegmt=True)}\nSHA256:\n"
    for path, paragraphs in indexes.items():
        plain = "\n".join(paragraphs).encode()
        for name, body in ((path, plain), (f"{path}.gz", gzip.compress(plain, compresslevel=3, mtime=0))):
            write(folder / name, body)
            release += f" {hashlib.sha256(body).hexdigest()} {len(body)} {name}\n"
    write(folder / "Release", release)
    return folder / "Release"
