"""archive.ubuntu.com: a small signed archive for each release."""

from pathlib import Path

from ..cache import cached
from ..errors import run_tool
from ..sources import data
from . import signing, ubuntu_packages
from .debs import add_deb, add_packages, write_release

ARCHIVE = "archive.ubuntu.com/ubuntu"
COMPONENTS = ("main", "restricted", "universe", "multiverse")
POCKETS = ("", "-updates", "-security", "-backports")
SOURCES = [
    "content/*.py",
    "data/releases.yaml",
    "data/nvidia.yaml",
    "standins/packages/*",
    "standins/libraries/*",
]


def build(base: Path) -> Path:
    return cached("ubuntu-site", lambda folder: _build(folder / ARCHIVE, base), SOURCES, base, signing.keys())


def suite(release: str) -> str:
    return data("releases")[release]["codename"].split()[0].lower()


def _build(archive: Path, base: Path) -> None:
    real = [_add_real(archive, deb) for deb in sorted((base / "debs").iterdir())]
    for release in data("releases"):
        name = suite(release)
        paragraphs = real + add_packages(archive, f"pool/{name}", ubuntu_packages.packages(release))
        for pocket in POCKETS:
            indexes: dict[str, list[str]] = {f"{part}/binary-amd64/Packages": [] for part in COMPONENTS}
            for paragraph in paragraphs if not pocket else []:
                component = "restricted" if "nvidia" in paragraph else "main"
                indexes[f"{component}/binary-amd64/Packages"].append(paragraph)
            fields = {
                "Origin": "Ubuntu",
                "Label": "Ubuntu",
                "Suite": name + pocket,
                "Version": release,
                "Codename": name,
                "Architectures": "amd64",
                "Components": " ".join(COMPONENTS),
            }
            write_release(archive / "dists" / (name + pocket), fields, indexes, "ubuntu")


def _add_real(archive: Path, deb: Path) -> str:
    control = run_tool("dpkg-deb", "--field", deb).decode()
    # apt saves an epoch's colon as %3a, which a URL cannot carry unchanged.
    return add_deb(archive, f"pool/debian/{deb.name.replace('%3a', '.')}", control, deb.read_bytes())
