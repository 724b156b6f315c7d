"""Debian 12 as a folder, with no kernel yet, and running commands in such a folder without booting it."""

import os
from pathlib import Path

from tests.sandbox.cache import cached
from tests.sandbox.errors import run_tool

SUITE = "bookworm"
PACKAGES = [
    *("systemd", "systemd-sysv", "udev", "dbus", "libpam-systemd", "kmod", "procps"),
    *("openssh-server", "sudo", "python3", "ca-certificates"),
    *("initramfs-tools", "zstd", "e2fsprogs", "dosfstools"),
    *("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed", "efibootmgr", "mokutil"),
    # DKMS would bring these in, but unpacking them under emulation takes minutes and shows nothing.
    *("gcc", "make", "libc6-dev", "dpkg-dev", "patch"),
]


def build() -> Path:
    """Return the cached root folder. It takes its packages from mmdebstrap's default mirror, as the sandbox does."""
    return cached("real-kernel-system", _bootstrap, [], SUITE, PACKAGES) / "root"


def _bootstrap(folder: Path) -> None:
    # Its own mount namespace, so that an interrupted build leaves no /dev or /sys under the cache.
    run_tool(
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt"),
        f"--include={','.join(PACKAGES)}",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        *(SUITE, folder / "root"),
    )


def apt_proxy() -> str:
    """Return the HTTP proxy that this machine's apt uses, or an empty string if it has none."""
    configured = run_tool("apt-config", "dump", "--format", "%v", "Acquire::http::Proxy").decode().strip()
    return configured or os.environ.get("http_proxy", "")


def run_inside(root: Path, script: str, keep_changes: bool = True) -> str:
    """Run a shell script in `root` on this machine's own kernel, at full speed, and return what it prints."""
    options = ["--quiet", "--register=no", "--keep-unit", "--link-journal=no", "--timezone=off", "--console=pipe"]
    options += ["--as-pid2", "--resolv-conf=bind-host", f"--directory={root}", f"--machine=real-kernel-{os.getpid()}"]
    options += ["--setenv=DEBIAN_FRONTEND=noninteractive", f"--setenv=http_proxy={apt_proxy()}"]
    if not keep_changes:
        options.append("--volatile=overlay")
    return run_tool("systemd-nspawn", *options, "sh", "-ec", script).decode()
