"""The disks that machines start from: Debian 12 on the old kernel with shim and GRUB, bare or with NVIDIA's driver."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.project import CHECKOUT
from tests.sandbox.cache import cached
from tests.sandbox.errors import SandboxError, run_tool

from . import archive, compiled_modules, system

GUEST_FILES = Path(__file__).parent / "guest"
GUEST_FOLDER = "usr/local/lib/real-kernel"
ROOT_START_MIB = 65
ROOT_SIZE_MIB = 8000
# What a machine on qemu's user network calls this machine's loopback, and its name server.
OWN_LOOPBACK = "10.0.2.2"
NAME_SERVER = "10.0.2.3"


@dataclass(frozen=True)
class Disk:
    image: Path
    host_key: str
    offer: archive.Offer


def build(with_driver: bool) -> Disk:
    """Return the cached disk. Building it takes root, so that part runs in a process of its own."""
    command = [sys.executable, "-B", "-m", "tests.real_kernel.disk"]
    if with_driver:
        command.append("--with-driver")
    if os.geteuid() != 0:
        command = ["sudo", "--preserve-env=http_proxy", *command]
    done = subprocess.run(["nice", "-n", "5", *command], cwd=CHECKOUT, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SandboxError("the disk could not be built; the captured stderr says why")
    folder = Path(done.stdout.strip())
    offer = archive.Offer(**json.loads((folder / "offer.json").read_text()))
    return Disk(folder / "disk.raw", (folder / "host_key.pub").read_text().strip(), offer)


def _build_as_root(with_driver: bool) -> Path:
    os.umask(0o022)  # qemu reads the disk as the user who runs the tests
    base = system.build()
    offer = archive.look_up(base)
    modules = compiled_modules.build(base, offer)
    recipe = [path.read_text() for path in (Path(__file__), *sorted(GUEST_FILES.iterdir()))]

    def fill(folder: Path) -> None:
        root = folder / "root"
        _make_root(root, base, modules, offer)
        if with_driver:
            _install_driver(root, offer)
        _set_up_network(root)
        _make_image(folder / "disk.raw", root)
        _install_boot_loader(folder / "disk.raw", root, offer.old_kernel)
        shutil.copy(root / "etc/ssh/ssh_host_ed25519_key.pub", folder / "host_key.pub")
        (folder / "offer.json").write_text(json.dumps(dataclasses.asdict(offer)))
        shutil.rmtree(root)

    return cached("real-kernel-disk", fill, [], base, offer, with_driver, recipe, system.apt_proxy())


def _make_root(root: Path, base: Path, modules: Path, offer: archive.Offer) -> None:
    run_tool("cp", "--archive", base, root)
    shutil.copytree(modules, root / "var/cache/compiled-modules")
    shutil.copytree(GUEST_FILES, root / GUEST_FOLDER)
    shutil.copy(GUEST_FILES / "made-up-card.service", root / "etc/systemd/system")
    system.run_inside(root, f"sh /{GUEST_FOLDER}/set-up.sh {offer.old_metapackage}")


def _install_driver(root: Path, offer: archive.Offer) -> None:
    """Install the driver with apt, as an admin would have when the old kernel was the newest."""
    script = f"""
        {archive.USE_NON_FREE}
        apt-get -qq update
        apt-get -qq install linux-headers-amd64={offer.old_metapackage}
        apt-get -qq install nvidia-kernel-dkms nvidia-smi libcuda1
        dkms autoinstall -k {offer.old_kernel}
        apt-get clean
        apt-cache gencaches
    """
    system.run_inside(root, script)


def _set_up_network(root: Path) -> None:
    (root / "etc/resolv.conf").unlink(missing_ok=True)
    (root / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
    proxy = system.apt_proxy().replace("127.0.0.1", OWN_LOOPBACK).replace("localhost", OWN_LOOPBACK)
    if proxy:
        (root / "etc/apt/apt.conf.d/proxy").write_text(f'Acquire::http::Proxy "{proxy}";\n')


def _make_image(image: Path, root: Path) -> None:
    """Write a partition table and the root file system into a sparse file, without mounting anything."""
    with image.open("wb") as file:
        file.truncate((ROOT_START_MIB + ROOT_SIZE_MIB + 1) * 2**20)
    partitions = [
        "label: gpt",
        f"start=1MiB, size={ROOT_START_MIB - 1}MiB, type=uefi",
        f"start={ROOT_START_MIB}MiB, size={ROOT_SIZE_MIB}MiB, type=linux",
    ]
    run_tool("sfdisk", image, stdin="\n".join(partitions).encode())
    offset = f"offset={ROOT_START_MIB * 2**20}"
    run_tool("mke2fs", "-t", "ext4", "-L", "root", "-E", offset, "-d", root, image, f"{ROOT_SIZE_MIB}M")


def _install_boot_loader(image: Path, root: Path, kernel: str) -> None:
    command_line = (
        f"root=LABEL=root rw console=ttyS0 quiet panic=-1 init=/bin/sh -- /{GUEST_FOLDER}/install-boot-loader.sh"
    )
    console = run_tool(
        *("timeout", "900", "qemu-system-x86_64", "-machine", "q35", "-accel", "tcg", "-m", "1024"),
        *("-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-drive", f"file={image},format=raw,if=virtio,cache=unsafe"),
        *("-kernel", root / f"boot/vmlinuz-{kernel}", "-initrd", root / f"boot/initrd.img-{kernel}"),
        *("-append", command_line),
    ).decode(errors="replace")
    if "The boot loader is installed." not in console:
        raise SandboxError(f"shim and GRUB could not be installed:\n{console[-3000:]}")


if __name__ == "__main__":
    print(_build_as_root(with_driver="--with-driver" in sys.argv))
