"""The overlay that turns the Debian base into one Ubuntu release."""

import shutil
from pathlib import Path

from ..cache import cached
from ..hosts import PLAIN
from ..sources import STANDINS, data, render, write
from . import conda_prefixes, libraries, overlay, signing, ubuntu_site

CA_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
SOURCES = ["standins/host/**/*"]


def build(release: str, base: Path, ubuntu: Path | None, tls: Path) -> list[Path]:
    """The lower layers of a host's disk, topmost first."""
    below = [conda_prefixes.python35_layer(), base / "root"] if release == "16.04" else [base / "root"]
    bundle = CA_BUNDLE.read_text() + "\n" + (tls / "ca.pem").read_text()

    def fill(layer: Path) -> None:
        write(layer / "setup/ca-certificates.crt", bundle)
        write(layer / "setup/plain.sh", render("host/plain.sh"))
        if release in PLAIN:
            write(layer / "setup/setup.sh", "set -e; sh /setup/plain.sh; rm -r /setup\n")
        else:
            _write_setup(layer, release, base)
        overlay.run_setup(layer, below)

    return [cached(f"ubuntu-{release}", fill, SOURCES, below, ubuntu, bundle), *below]


def _write_setup(layer: Path, release: str, base: Path) -> None:
    facts, setup = data("releases")[release], layer / "setup"
    values = {**facts, "release": release, "suite": ubuntu_site.suite(release)}
    for name in ("setup.sh", "os-release", "lsb-release", "sources.list", "ubuntu.sources", "50unattended-upgrades"):
        write(setup / name, render(f"host/{name}", **values))
    for name in ("bin", "lib", "units"):
        shutil.copytree(STANDINS / "host" / name, setup / name, ignore=shutil.ignore_patterns("__pycache__"))
    identity = libraries.compile_library("libidentity.so", ["identity.c"], f'-DGLIBC="{facts["glibc"]}"')
    write(setup / "lib/libidentity.so", identity)
    write(setup / "ubuntu-archive-keyring.gpg", (signing.keys() / "ubuntu.gpg").read_bytes())
    (setup / "debs").mkdir()
    # apt-key needs gpg, which these releases always had.
    for name in ("gpg", "gpgconf", "gpg-agent", "libassuan0", "libnpth0", "pinentry-curses"):
        for deb in base.glob(f"debs/{name}_*.deb") if release <= "18.04" else ():
            shutil.copy(deb, setup / "debs")
