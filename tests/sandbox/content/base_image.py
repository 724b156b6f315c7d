"""The Debian system under every host (root/), and real packages for the Ubuntu archive (debs/)."""

from pathlib import Path

from ..cache import cached
from ..errors import run_tool

SUITE = "bookworm"
INSTALLED = (
    "systemd,systemd-sysv,dbus,libpam-systemd,openssh-server,sudo,procps,ca-certificates,unattended-upgrades,"
    "python3,python3-apt,python3-venv,xz-utils,unzip,zstd,bzip2"
)
# From systemd 257, logind asks polkit whether even root may reboot past an inhibitor.
ALSO_INSTALLED = {"trixie": "polkitd"}
AVAILABLE = "tree hello cron curl wget gnupg git zsh python3 python3-minimal libpython3-stdlib"


def build(suite: str = SUITE) -> Path:
    return cached("base", lambda folder: _bootstrap(folder, suite), [], suite, _installed(suite), AVAILABLE)


def _installed(suite: str) -> str:
    if suite in ALSO_INSTALLED:
        return f"{INSTALLED},{ALSO_INSTALLED[suite]}"
    return INSTALLED


def _bootstrap(folder: Path, suite: str) -> None:
    (folder / "debs").mkdir()
    download = f"apt-get install --yes --download-only --reinstall {AVAILABLE}"
    # Its own mount namespace, so that an interrupted build leaves no /dev or /sys under the cache.
    run_tool(
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", f"--include={_installed(suite)}"),
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--customize-hook=rm -f "$1"/var/cache/apt/archives/*.deb',
        f"--customize-hook=APT_CONFIG=$MMDEBSTRAP_APT_CONFIG {download}",
        f'--customize-hook=mv "$1"/var/cache/apt/archives/*.deb {folder}/debs',
        *(suite, folder / "root"),
    )
