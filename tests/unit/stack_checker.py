"""Judges a resolved stack. It shares no code with the resolver.

What NVIDIA documents is written out here; what each wheel holds is read from the data files as plain YAML.
"""

from typing import NamedTuple

import yaml
from packaging.version import Version

from tests.project import CHECKOUT

DATA = {path.stem: yaml.safe_load(path.read_text()) for path in CHECKOUT.glob("provision/stack/data/*.yaml")}


class Card(NamedTuple):
    pci_id: str
    capability: tuple[int, int]
    branches: range
    modules: set[str]
    cuda: tuple[str, str]  # the first and the last version that run on it


PROPRIETARY = {"proprietary"}
OPEN = {"open"}
EITHER = PROPRIETARY | OPEN
CARDS = {
    "k80": Card("102d", (3, 7), range(471), PROPRIETARY, ("8.0", "11.8")),
    "980": Card("13c0", (5, 2), range(343, 581), PROPRIETARY, ("8.0", "12.9")),
    "1080ti": Card("1b06", (6, 1), range(367, 581), PROPRIETARY, ("8.0", "12.9")),
    "v100": Card("1db6", (7, 0), range(384, 581), PROPRIETARY, ("9.0", "12.9")),
    "t4": Card("1eb8", (7, 5), range(410, 1000), EITHER, ("9.0", "99")),
    "a100": Card("20b5", (8, 0), range(450, 1000), EITHER, ("11.0", "99")),
    "3090": Card("2204", (8, 6), range(455, 1000), EITHER, ("11.0", "99")),
    "4090": Card("2684", (8, 9), range(520, 1000), EITHER, ("11.0", "99")),
    "h100": Card("2330", (9, 0), range(520, 1000), EITHER, ("11.8", "99")),
    "b200": Card("2901", (10, 0), range(570, 1000), OPEN, ("12.8", "99")),
    "5090": Card("2b85", (12, 0), range(570, 1000), OPEN, ("12.8", "99")),
}
GLIBC = {"16.04": "2.23", "18.04": "2.27", "20.04": "2.31", "22.04": "2.35", "24.04": "2.39", "26.04": "2.43"}
# The first and the last toolkit that NVIDIA publishes for each Ubuntu.
TOOLKITS = {
    "16.04": ("8.0", "11.3"),
    "18.04": ("9.2", "12.1"),
    "20.04": ("11.0", "12.9"),
    "22.04": ("11.7", "99"),
    "24.04": ("12.5", "99"),
    "26.04": ("13.3", "99"),
}
# The oldest driver branch for each CUDA.
FLOORS = {"8.0": 367, "9.0": 384, "9.1": 390, "9.2": 396, "10.0": 410, "10.1": 418, "10.2": 440}
FLOORS_BY_MAJOR = {11: 450, 12: 525, 13: 580}


def between(version, first, last):
    return Version(first) <= Version(version) <= Version(last)


def is_release_of(version, wanted):
    return wanted in ("auto", "latest") or f"{version}.".startswith(f"{wanted}.")


def only_row(rows, test):
    (found,) = filter(test, rows)
    return found


def cudnn_of(toolkit):
    return Version(toolkit.cudnn.release or toolkit.cudnn.version)


def torch_wheel_faults(framework, row, release):
    if framework.build not in [*row["cuda_builds"], "cpu"]:
        yield "no such build"
    if Version(framework.version) >= Version("2.7") and Version(GLIBC[release]) < Version("2.28"):
        yield "glibc too old"
    if between(framework.version, "1.10", "1.12.1") and release == "26.04":
        yield "executable stack"
    if dict(framework.companions).get("torchvision") not in (None, row["torchvision"]):
        yield "wrong companion"


def torch_faults(framework, python, release, cards):
    row = only_row(DATA["torch"]["releases"], lambda row: row["torch"] == framework.version)
    if python not in row["python"]:
        yield "no build for that Python"
    limits_numpy = "numpy<2" in (*framework.pip, *framework.conda_constraints)
    if Version(framework.version) <= Version("2.2.2") and not limits_numpy:
        yield "numpy too new"
    if framework.source == "pip":
        yield from torch_wheel_faults(framework, row, release)
    for card in cards:
        code = only_row(
            DATA["torch"]["architectures"],
            lambda row: framework.build in row["builds"] and between(framework.version, row["first"], row["last"]),
        )
        major, minor = card.capability
        if not any(f"{major}{revision}" in code["sm"] for revision in range(minor + 1)):
            yield "no machine code"


def tensorflow_library_faults(framework, row, env, toolkits):
    """Judge the CUDA and cuDNN of a release that does not bring its own."""
    from_conda = [spec.partition("=")[2] for spec in framework.conda if spec.startswith("cudatoolkit=")]
    (loaded,) = from_conda or [env.toolkit]
    later_will_do = Version(framework.version) >= Version("2.5") and between(loaded, row["cuda"], "11.8")
    if loaded != row["cuda"] and not later_will_do:
        yield "wrong toolkit"
    if not from_conda:
        cudnn = cudnn_of(toolkits[loaded])
        if cudnn.major != Version(row["cudnn"]).major or cudnn < Version(row["cudnn"]):
            yield "wrong cuDNN"


def tensorflow_faults(framework, env, release, cards, toolkits):
    row = only_row(DATA["tensorflow"]["releases"], lambda row: framework.version in row["versions"])
    if env.python not in row.get("python_by_version", {}).get(framework.version, row["python"]):
        yield "no build for that Python"
    if Version(GLIBC[release]) < Version(row["glibc"]):
        yield "glibc too old"
    for card in cards:
        first_cuda, _ = card.cuda
        if card.capability < Version(row["min_cc"]).release:
            yield "card too old"
        if Version(row["cuda"]).major < Version(first_cuda).major:
            yield "card too new"
    if cards and row["system_cuda"]:
        yield from tensorflow_library_faults(framework, row, env, toolkits)


def jax_faults(framework, python, release, cards):
    row = only_row(DATA["jax"]["releases"], lambda row: row["jax"] == framework.version)
    if python not in row["python"]:
        yield "no build for that Python"
    if Version(GLIBC[release]) < Version(row["glibc"]):
        yield "glibc too old"
    for card in cards:
        if framework.build.replace("cu", "cuda") not in row["extras"]:
            yield "no such extra"
        if card.capability < {"cu12": (5, 2), "cu13": (7, 5)}[framework.build]:
            yield "card too old"
        if card.capability < (7, 5) and "nvidia-cudnn-cu12==9.10.2.21" not in framework.pip:
            yield "cuDNN too new"


def caffe_faults(framework, python, cards):
    if python not in ("2.7", "3.5", "3.6"):
        yield "no build for that Python"
    if not all(between(framework.cuda, *card.cuda) for card in cards):
        yield "card too new"


def env_faults(env, declared, release, cards, toolkits):
    if not is_release_of(env.python, declared.get("python", "auto")):
        yield "not the Python asked for"
    if {framework.name for framework in env.frameworks} != declared.keys() - {"python"}:
        yield "a framework is missing"
    for framework in env.frameworks:
        asked = declared[framework.name]
        if not is_release_of(framework.version, asked["version"] if isinstance(asked, dict) else asked):
            yield "not the version asked for"
        if (framework.build == "cpu") == bool(cards):
            yield "a CPU build with a GPU, or the reverse"
        if not framework.reason:
            yield "no reason"
        if framework.name == "torch":
            yield from torch_faults(framework, env.python, release, cards)
        elif framework.name == "tensorflow":
            yield from tensorflow_faults(framework, env, release, cards, toolkits)
        elif framework.name == "jax":
            yield from jax_faults(framework, env.python, release, cards)
        else:
            yield from caffe_faults(framework, env.python, cards)


def toolkit_faults(toolkit, release, cards):
    major = Version(toolkit.version).major
    cudnn = cudnn_of(toolkit)
    if not between(toolkit.version, *TOOLKITS[release]):
        yield "not published for this Ubuntu"
    if (major == 13 and cudnn < Version("9.12")) or (major >= 11 and cudnn.major < 8):
        yield "cuDNN too old"
    if major < 11 and cudnn.major > 8:
        yield "cuDNN too new"
    for card in cards:
        if not between(toolkit.version, *card.cuda):
            yield "the toolkit cannot build for the card"
        if card.capability < (7, 5) and cudnn >= Version("9.11"):
            yield "cuDNN has dropped the card"
        if card.capability < (5, 0) and cudnn >= Version("8.9.5"):
            yield "cuDNN has dropped the card"


def driver_faults(stack, variables, release, cards):
    driver = stack.driver
    branch = int(driver.branch)
    ubuntu = only_row(DATA["ubuntu"]["releases"], lambda row: row["release"] == release)
    if not is_release_of(branch, variables.get("driver", "auto")):
        yield "not the driver asked for"
    if driver.branch not in ubuntu[driver.source]:
        yield "the repository lacks it"
    if driver.modules == "open" and branch < 515:
        yield "no open modules yet"
    if not all(branch in card.branches and driver.modules in card.modules for card in cards):
        yield "driver and card"

    cuda_versions = [toolkit.version for toolkit in stack.toolkits]
    for env in stack.envs:
        cuda_versions += [framework.cuda for framework in env.frameworks]
    for cuda in cuda_versions:
        if branch < (FLOORS.get(cuda) or FLOORS_BY_MAJOR[Version(cuda).major]):
            yield "driver too old"


def system_faults(stack, variables, release, cards):
    asked = variables.get("cuda", "auto")
    asked_versions = asked if isinstance(asked, list) else [asked]
    if asked != "auto" and [toolkit.version for toolkit in stack.toolkits] != asked_versions:
        yield "not the toolkits asked for"
    for toolkit in stack.toolkits:
        yield from toolkit_faults(toolkit, release, cards)
    if stack.toolkits and not is_release_of(cudnn_of(stack.toolkits[0]), variables.get("cudnn", "auto")):
        yield "not the cuDNN asked for"
    if bool(stack.driver) != bool(cards):
        yield "a driver with no card, or the reverse"
    elif cards:
        yield from driver_faults(stack, variables, release, cards)


def faults(stack, variables, release, card_names):
    """Return all that is wrong with a stack for a host with these variables, this Ubuntu release and these cards."""
    cards = [CARDS[name] for name in card_names]
    toolkits = {toolkit.version: toolkit for toolkit in stack.toolkits}
    found = list(system_faults(stack, variables, release, cards))
    for env in stack.envs:
        found += env_faults(env, variables["envs"][env.name], release, cards, toolkits)
    return found
