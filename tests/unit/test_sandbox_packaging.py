"""The sandbox's driver packages, compared with the control files of Canonical's and NVIDIA's own packaging.

The samples are not part of this repository. PACKAGING_SAMPLES names their folder; without it these tests are skipped.

Left out on purpose, besides the names in OMITTED:

- Pre-Depends and substitution variables such as ${shlibs:Depends}, which only a real build can fill in.
- NVIDIA's nvidia-fabricmanager-dev and cuda-drivers-fabricmanager, and 16.04's nvidia-libopencl1.
- Transitional packages for branches that the sandbox never had, such as 460 and 530, and for firmware.
- The Multi-Arch field of transitional packages. The sandbox gives them the one that the live package had.
- 570-focal.control. The sandbox's 20.04 is the archive at the end of standard support, when 570 was a live branch.

NVIDIA's samples are from branch 460. No sample shows its later layouts, so only their files are compared.
"""

import os
import re
from pathlib import Path

import pytest

from tests.sandbox.content import driver_files, fabric_manager, nvidia_drivers, ubuntu_drivers
from tests.sandbox.content.archive_state import ArchiveState
from tests.sandbox.content.debs import Package
from tests.sandbox.sources import CHECKOUT

SAMPLES = Path(os.environ.get("PACKAGING_SAMPLES", CHECKOUT.parent / "shared/samples/packaging"))
RELATIONS = ("Depends", "Recommends", "Provides", "Conflicts", "Breaks", "Replaces")
OMITTED = {
    "packages of the system that have nothing to do with the driver's version": (
        r"adduser|passwd|acpid|patch|sed|x11-common|linux-libc-dev|libc6.*|lib32gcc1|libx11-6"
        r"|libgl1|libegl1|libopengl0|libgles2|ocl-icd-libopencl1"
    ),
    "virtual names that only Ubuntu's own CUDA packages ask for": (
        r"libcuda-\d+\.\d-1|libcuda1|libcuda\.so\.1|libnvidia-ml1|libnvidia-ml\.so\.1"
    ),
    "the upgrade path from the packaging of 2018": r"nvidia-384|nvidia-390",
}
# Relations that only take over files from releases older than any in the sandbox.
ANCIENT_VERSION = r"\(<< (390|440)\."

Paragraph = dict[str, str]

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the packaging samples are not here")


def parse_control(text: str) -> list[Paragraph]:
    paragraphs = []
    without_comments = re.sub(r"(?m)^#.*\n", "", text)
    for block in re.split(r"\n\s*\n", without_comments):
        # One sample lacks an empty line between two packages, so each Package field starts a paragraph too.
        for part in re.split(r"(?m)^(?=Package:)", block):
            unfolded = re.sub(r"\n[ \t]+", " ", part)
            fields = dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.*?)\s*$", unfolded))
            if fields:
                paragraphs.append(fields)
    return paragraphs


def read_sample(name: str, values: dict[str, str] | None = None) -> tuple[str, list[Paragraph]]:
    """Return a sample's maintainer and its packages, with each #NAME# of a template filled in."""
    text = (SAMPLES / name).read_text()
    for placeholder, value in (values or {}).items():
        text = text.replace(f"#{placeholder}#", value)
    source, *packages = parse_control(text)
    return source["Maintainer"], [package for package in packages if "Package" in package]


def holds_for(architecture: str, restriction: str) -> bool:
    """Say whether a restriction such as `amd64 i386` or `!i386` lets this architecture in."""
    if restriction.startswith("!"):
        return f"!{architecture}" not in restriction.split()
    return architecture in restriction.split()


def relations(paragraph: Paragraph, field: str, version: str, architecture: str) -> set[str]:
    """Return a field's relations on one architecture, without the omitted ones. Of alternatives, the first counts."""
    text = re.sub(r"\$\{(binary|source):Version\}", version, paragraph.get(field, ""))
    found = set()
    for item in text.split(","):
        relation, _, restriction = item.split("|")[0].strip().removesuffix("]").partition("[")
        relation = " ".join(relation.split())
        if not relation or relation.startswith("${") or re.search(ANCIENT_VERSION, relation):
            continue
        if restriction and not holds_for(architecture, restriction):
            continue
        if not any(re.fullmatch(names, relation.split()[0]) for names in OMITTED.values()):
            found.add(relation)
    return found


def architectures(paragraph: Paragraph) -> set[str]:
    return set(paragraph["Architecture"].split()) & {"amd64", "i386", "all"}


def is_transitional(paragraph: Paragraph) -> bool:
    return "transitional" in paragraph["Description"].lower()


def assert_same_relations(real: Paragraph, package: Package) -> None:
    (ours,) = parse_control(package.control())
    for field in RELATIONS:
        expected = relations(real, field, package.version, package.architecture)
        assert relations(ours, field, package.version, package.architecture) == expected, (package.filename, field)


def assert_same_packages(real: list[Paragraph], maintainer: str, ours: list[Package]) -> None:
    for paragraph in real:
        builds = [package for package in ours if package.name == paragraph["Package"]]
        assert {package.architecture for package in builds} == architectures(paragraph), paragraph["Package"]
        for package in builds:
            assert package.maintainer == maintainer
            assert package.multi_arch == paragraph.get("Multi-Arch", ""), package.name
            assert_same_relations(paragraph, package)


def paths(packages: list[Package], name_pattern: str) -> set[str]:
    found: set[str] = set()
    for package in packages:
        if package.architecture == "amd64" and re.fullmatch(name_pattern, package.name):
            found.update(package.files)
    return found


def blacklist(packages: list[Package]) -> str:
    for package in packages:
        if driver_files.BLACKLIST_FILE in package.files:
            return str(package.files[driver_files.BLACKLIST_FILE])
    raise AssertionError("no package has the blacklist")


@pytest.mark.parametrize(
    ("sample", "release", "branch", "driver_release"),
    [
        ("470-server-noble", "24.04", "470-server", "470.256.02"),
        ("535-focal", "20.04", "535", "535.288.01"),
        ("535-noble", "24.04", "535", "535.288.01"),
        ("580-jammy", "22.04", "580", "580.142"),
        ("580-noble", "24.04", "580", "580.142"),
        ("580-server-noble", "24.04", "580-server", "580.126.20"),
        ("595-noble", "24.04", "595", "595.58.03"),
        ("595-server-noble", "24.04", "595-server", "595.58.03"),
        ("595-resolute", "26.04", "595", "595.58.03"),
    ],
)
def test_a_live_branch_has_ubuntus_packages_and_relations(
    sample: str, release: str, branch: str, driver_release: str
) -> None:
    maintainer, paragraphs = read_sample(f"ubuntu/{sample}.control")
    real = [paragraph for paragraph in paragraphs if not is_transitional(paragraph)]
    ours = ubuntu_drivers.live_branch(release, branch, driver_release)

    assert_same_packages(real, maintainer, ours)
    # Fabric Manager is built from a source package of its own.
    extra = {package.name for package in ours} - {paragraph["Package"] for paragraph in real}
    assert all(name.startswith(("nvidia-fabricmanager", "libnvidia-nscq")) for name in extra)


@pytest.mark.parametrize(
    ("sample", "release", "branch"),
    [
        ("470-jammy", "22.04", "470"),
        ("470-noble", "24.04", "470"),
        ("570-noble", "24.04", "570"),
        ("595-resolute", "26.04", "590"),
    ],
)
def test_a_transitional_branch_leads_where_ubuntus_does(sample: str, release: str, branch: str) -> None:
    real = {}
    for paragraph in read_sample(f"ubuntu/{sample}.control")[1]:
        name = paragraph["Package"]
        if branch in name.split("-") and not name.startswith("nvidia-firmware"):
            for architecture in architectures(paragraph):
                real[name, architecture] = relations(paragraph, "Depends", "", architecture)

    ours = {}
    for package in ubuntu_drivers.packages(ArchiveState.today(release)):
        parts = package.name.split("-")
        if branch in parts and not {"server", "linux", "fabricmanager", "nscq"} & set(parts):
            ours[package.name, package.architecture] = set(package.depends)

    assert ours == real


def test_nvidias_suffixed_packages_have_its_relations() -> None:
    maintainer, paragraphs = read_sample("nvidia/460-20.04.control.in", {"FLAVOUR": "470"})
    real = [paragraph for paragraph in paragraphs if not is_transitional(paragraph)]

    assert_same_packages(real, maintainer, nvidia_drivers.packages("20.04", "470.256.02"))


def test_nvidias_packages_for_16_04_have_its_relations() -> None:
    names = {
        "DRIVERNAME": "nvidia-465",
        "DRIVERDEVNAME": "nvidia-465-dev",
        "LIBCUDA1": "libcuda1-465",
        "OPENCLICD": "nvidia-opencl-icd-465",
    }
    maintainer, paragraphs = read_sample("nvidia/460-16.04.control.in", {**names, "VERSION": "465.19.01"})
    real = {paragraph["Package"]: paragraph for paragraph in paragraphs}
    ours = {package.name: package for package in nvidia_drivers.packages("16.04", "465.19.01")}

    # The sandbox has no i386 packages for 16.04.
    for name in names.values():
        assert ours[name].maintainer == maintainer
        assert_same_relations(real[name], ours[name])


def test_fabric_manager_has_nvidias_relations() -> None:
    maintainer, paragraphs = read_sample("nvidia/fabricmanager.control.in", {"BRANCH": "535"})
    real = [paragraph for paragraph in paragraphs if paragraph["Package"] == "nvidia-fabricmanager-535"]

    assert len(real) == 1
    assert_same_packages(real, maintainer, fabric_manager.nvidia_packages("535.247.01"))


@pytest.mark.parametrize(("branch", "driver_release"), [("580", "580.142"), ("595", "595.58.03")])
def test_ubuntus_libnvidia_gl_has_the_files_that_nvidia_packages_apart(branch: str, driver_release: str) -> None:
    real = set()
    for line in (SAMPLES / f"ubuntu/{branch}-noble.libnvidia-gl.install").read_text().splitlines():
        if line.strip() and not line.startswith("#"):
            source, folder = line.split()
            real.add(f"{folder.strip('/')}/{Path(source).name}")
    ubuntus = paths(ubuntu_drivers.live_branch("24.04", branch, driver_release), f"libnvidia-gl-{branch}")
    nvidias = paths(nvidia_drivers.packages("24.04", driver_release), "libnvidia-(egl|gpucomp).*")

    # The soname links are made by the build, so the sample does not list them.
    without_links = {path for path in ubuntus if not re.search(r"\.so\.\d$", path)}
    assert without_links <= real
    assert without_links & nvidias == real & nvidias
    assert any(path.endswith("20_nvidia_xcb.json") for path in real & nvidias)


def test_only_ubuntus_blacklist_from_580_names_nova() -> None:
    real = (SAMPLES / "ubuntu/nvidia-graphics-drivers.conf").read_text()

    assert blacklist(ubuntu_drivers.live_branch("24.04", "580", "580.142")).split() == real.split()
    assert "nova" not in blacklist(ubuntu_drivers.live_branch("24.04", "535", "535.288.01"))
    assert "nova" not in blacklist(nvidia_drivers.packages("24.04", "580.178.04"))
