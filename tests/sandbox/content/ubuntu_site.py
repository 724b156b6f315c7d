"""archive.ubuntu.com and esm.ubuntu.com: small signed archives for each release.

Tools are in the release pocket. Kernels and drivers are in -updates and -security, where updates replace them.
"""

from pathlib import Path

from ..cache import cached
from ..errors import run_tool
from ..sources import data
from . import fabric_manager, kernel_packages, signing, system_packages, ubuntu_drivers
from .archive_state import ArchiveState
from .debs import Package, add_deb, add_packages, field_of, write_indexes

ARCHIVE = "archive.ubuntu.com/ubuntu"
ESM_ARCHIVE = "esm.ubuntu.com/infra/ubuntu"
COMPONENTS = ("main", "restricted", "universe", "multiverse")
ARCHITECTURES = ("amd64", "i386")
SOURCES = [
    "content/*.py",
    "data/releases.yaml",
    "data/nvidia.yaml",
    "data/driver_layouts.yaml",
    "standins/packages/**/*",
    "standins/libraries/*",
]


def build(debian: str, base: Path) -> Path:
    """Build the archives of the releases whose hosts stand on this Debian suite."""
    return cached(f"ubuntu-site-{debian}", lambda folder: _build(folder, debian, base), SOURCES, base, signing.keys())


def suite(release: str) -> str:
    return data("releases")[release]["codename"].split()[0].lower()


def fixed_packages(release: str, base_root: Path) -> list[Package]:
    return [
        *system_packages.packages(release),
        system_packages.libc_for_i386(base_root),
        *ubuntu_drivers.companions(release),
        fabric_manager.infiniband_diags(),
    ]


def moving_packages(state: ArchiveState) -> list[Package]:
    return [*kernel_packages.packages(state), *ubuntu_drivers.packages(state)]


def write_pocket(archive: Path, release: str, pocket: str, paragraphs: list[str], origin: str = "Ubuntu") -> Path:
    """Write a pocket's indexes, and return its Release file, which is not signed yet."""
    indexes: dict[str, list[str]] = {}
    for component in COMPONENTS:
        for architecture in ARCHITECTURES:
            indexes[f"{component}/binary-{architecture}/Packages"] = []
    for paragraph in paragraphs:
        is_restricted = origin == "Ubuntu" and "nvidia" in field_of(paragraph, "Package")
        component = "restricted" if is_restricted else "main"
        for architecture in ARCHITECTURES:
            if field_of(paragraph, "Architecture") in (architecture, "all"):
                indexes[f"{component}/binary-{architecture}/Packages"].append(paragraph)
    fields = {
        "Origin": origin,
        "Label": "Ubuntu",
        "Suite": suite(release) + pocket,
        "Version": release,
        "Codename": suite(release),
        "Architectures": " ".join(ARCHITECTURES),
        "Components": " ".join(COMPONENTS),
    }
    return write_indexes(archive / "dists" / (suite(release) + pocket), fields, indexes)


def _build(folder: Path, debian: str, base: Path) -> None:
    archive = folder / ARCHIVE
    real = [_add_real(archive, debian, deb) for deb in sorted((base / "debs").iterdir())]
    release_files = []
    for release, facts in data("releases").items():
        if facts["debian"] != debian:
            continue
        pool = f"pool/{suite(release)}"
        fixed = add_packages(archive, pool, fixed_packages(release, base / "root"))
        moving = add_packages(archive, pool, moving_packages(ArchiveState.today(release)))
        pockets = {"": real + fixed, "-updates": moving, "-security": moving, "-backports": []}
        for pocket, paragraphs in pockets.items():
            release_files.append(write_pocket(archive, release, pocket, paragraphs))
        if "esm_drivers" in facts:
            release_files += _write_esm(folder / ESM_ARCHIVE, release)
    signing.sign(release_files, "ubuntu")


def _write_esm(archive: Path, release: str) -> list[Path]:
    packages = []
    for suffix, driver_release in data("releases")[release]["esm_drivers"].items():
        packages += ubuntu_drivers.live_branch(release, suffix, driver_release)
    paragraphs = add_packages(archive, "pool/main", packages)
    return [
        write_pocket(archive, release, "-infra-security", paragraphs, origin="UbuntuESM"),
        write_pocket(archive, release, "-infra-updates", [], origin="UbuntuESM"),
    ]


def _add_real(archive: Path, debian: str, deb: Path) -> str:
    control = run_tool("dpkg-deb", "--field", deb).decode()
    # apt saves an epoch's colon as %3a, which a URL cannot carry unchanged.
    return add_deb(archive, f"pool/{debian}/{deb.name.replace('%3a', '.')}", control, deb.read_bytes())
