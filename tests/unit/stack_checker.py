"""Judges a resolved stack. It shares no code with the resolver.

What NVIDIA documents is written out here; what each wheel holds is read from the data files as plain YAML.
"""

import yaml
from packaging.version import Version as V

from tests.project import CHECKOUT

DATA = {path.stem: yaml.safe_load(path.read_text()) for path in CHECKOUT.glob("provision/stack/data/*.yaml")}
BOTH = {"proprietary", "open"}
# PCI id, compute capability, driver branches, module flavours, CUDA versions that run on it.
CARDS = {
    "k80": ("102d", (3, 7), (0, 470), {"proprietary"}, ("8.0", "11.8")),
    "980": ("13c0", (5, 2), (343, 580), {"proprietary"}, ("8.0", "12.9")),
    "1080ti": ("1b06", (6, 1), (367, 580), {"proprietary"}, ("8.0", "12.9")),
    "v100": ("1db6", (7, 0), (384, 580), {"proprietary"}, ("9.0", "12.9")),
    "t4": ("1eb8", (7, 5), (410, 999), BOTH, ("9.0", "99")),
    "a100": ("20b5", (8, 0), (450, 999), BOTH, ("11.0", "99")),
    "3090": ("2204", (8, 6), (455, 999), BOTH, ("11.0", "99")),
    "4090": ("2684", (8, 9), (520, 999), BOTH, ("11.0", "99")),
    "h100": ("2330", (9, 0), (520, 999), BOTH, ("11.8", "99")),
    "b200": ("2901", (10, 0), (570, 999), {"open"}, ("12.8", "99")),
    "5090": ("2b85", (12, 0), (570, 999), {"open"}, ("12.8", "99")),
}
GLIBC = {"16.04": "2.23", "18.04": "2.27", "20.04": "2.31", "22.04": "2.35", "24.04": "2.39", "26.04": "2.43"}
TOOLKITS = {
    "16.04": ("8.0", "11.3"),
    "18.04": ("9.2", "12.1"),
    "20.04": ("11.0", "12.9"),
    "22.04": ("11.7", "99"),
    "24.04": ("12.5", "99"),
    "26.04": ("13.3", "99"),
}
FLOORS = {"8.0": 367, "9.0": 384, "9.1": 390, "9.2": 396, "10.0": 410, "10.1": 418, "10.2": 440}
FLOORS_BY_MAJOR = {11: 450, 12: 525, 13: 580}


def between(version, ends):
    return V(ends[0]) <= V(version) <= V(ends[1])


def is_of(version, wanted):
    return wanted in ("auto", "latest") or f"{version}.".startswith(f"{wanted}.")


def one(rows, test):
    (found,) = filter(test, rows)
    return found


def torch_faults(framework, python, release, cards):
    row = one(DATA["torch"]["releases"], lambda r: r["torch"] == framework.version)
    yield python not in row["python"] and "no build for that Python"
    yield (
        V(framework.version) <= V("2.2.2")
        and "numpy<2" not in (*framework.pip, *framework.conda_constraints)
        and "numpy"
    )
    if framework.source == "pip":
        yield framework.build not in [*row["cuda_builds"], "cpu"] and "no such build"
        yield V(framework.version) >= V("2.7") and V(GLIBC[release]) < V("2.28") and "glibc too old"
        yield between(framework.version, ("1.10", "1.12.1")) and release == "26.04" and "executable stack"
        yield dict(framework.companions).get("torchvision", row["torchvision"]) != row["torchvision"] and "companion"
    for _, (major, minor), *_ in cards:
        code = one(
            DATA["torch"]["architectures"],
            lambda r: framework.build in r["builds"] and between(framework.version, (r["first"], r["last"])),
        )
        yield not any(f"{major}{revision}" in code["sm"] for revision in range(minor + 1)) and "no machine code"


def tensorflow_faults(framework, python, release, cards, env, toolkits):
    row = one(DATA["tensorflow"]["releases"], lambda r: framework.version in r["versions"])
    yield python not in row.get("python_by_version", {}).get(framework.version, row["python"]) and "Python"
    yield V(GLIBC[release]) < V(row["glibc"]) and "glibc too old"
    for _, capability, _, _, cudas in cards:
        yield capability < V(row["min_cc"]).release and "card too old"
        yield V(row["cuda"]).major < V(cudas[0]).major and "card too new"
    if cards and row["system_cuda"]:
        in_env = [spec.partition("=")[2] for spec in framework.conda if spec.startswith("cudatoolkit=")]
        (loaded,) = in_env or [env.toolkit]
        later_will_do = V(framework.version) >= V("2.5") and between(loaded, (row["cuda"], "11.8"))
        yield loaded != row["cuda"] and not later_will_do and "wrong toolkit"
        if not in_env:
            cudnn = V(toolkits[loaded].cudnn.release or toolkits[loaded].cudnn.version)
            yield (cudnn.major != V(row["cudnn"]).major or cudnn < V(row["cudnn"])) and "wrong cuDNN"


def jax_faults(framework, python, release, cards):
    row = one(DATA["jax"]["releases"], lambda r: r["jax"] == framework.version)
    yield (python not in row["python"] or V(GLIBC[release]) < V(row["glibc"])) and "Python or glibc"
    for _, capability, *_ in cards:
        yield f"cuda{framework.build[2:]}" not in row["extras"] and "no such extra"
        yield capability < {"cu12": (5, 2), "cu13": (7, 5)}[framework.build] and "card too old"
        yield capability < (7, 5) and "nvidia-cudnn-cu12==9.10.2.21" not in framework.pip and "cuDNN too new"


def env_faults(env, wish, release, cards, toolkits):
    yield not is_of(env.python, wish.get("python", "auto")) and "not the Python asked for"
    yield {f.name for f in env.frameworks} != wish.keys() - {"python"} and "a framework is missing"
    for framework in env.frameworks:
        asked = wish[framework.name]
        yield not is_of(framework.version, asked["version"] if isinstance(asked, dict) else asked) and "version"
        yield (framework.build == "cpu") == bool(cards) and "a CPU build with a GPU, or the reverse"
        yield not framework.reason and "no reason"
        if framework.name == "torch":
            yield from torch_faults(framework, env.python, release, cards)
        elif framework.name == "tensorflow":
            yield from tensorflow_faults(framework, env.python, release, cards, env, toolkits)
        elif framework.name == "jax":
            yield from jax_faults(framework, env.python, release, cards)
        else:
            yield env.python not in ("2.7", "3.5", "3.6") and "Python"
            yield any(not between(framework.cuda, card[4]) for card in cards) and "card too new"


def system_faults(stack, wishes, release, cards):
    asked = wishes.get("cuda", "auto")
    if asked != "auto":
        yield [t.version for t in stack.toolkits] != (asked if isinstance(asked, list) else [asked]) and "toolkits"
    for toolkit in stack.toolkits:
        cudnn = V(toolkit.cudnn.release or toolkit.cudnn.version)
        yield not between(toolkit.version, TOOLKITS[release]) and "not published for this Ubuntu"
        yield V(toolkit.version).major == 13 and cudnn < V("9.12") and "cuDNN too old for CUDA 13"
        yield V(toolkit.version).major >= 11 and cudnn.major < 8 and "cuDNN too old"
        yield V(toolkit.version).major < 11 and cudnn.major > 8 and "cuDNN too new"
        for _, capability, _, _, cudas in cards:
            yield not between(toolkit.version, cudas) and "the toolkit cannot build for the card"
            yield capability < (7, 5) and cudnn >= V("9.11") and "cuDNN has dropped the card"
            yield capability < (5, 0) and cudnn >= V("8.9.5") and "cuDNN has dropped the card"
    if stack.toolkits:
        yield (
            not is_of(stack.toolkits[0].cudnn.release or stack.toolkits[0].cudnn.version, wishes.get("cudnn", "auto"))
            and "cuDNN"
        )
    yield bool(stack.driver) != bool(cards) and "driver"
    if not cards:
        return
    branch, row = int(stack.driver.branch), one(DATA["ubuntu"]["releases"], lambda r: r["release"] == release)
    yield not is_of(branch, wishes.get("driver", "auto")) and "not the driver asked for"
    yield str(branch) not in row[stack.driver.source] and "the repository lacks it"
    yield stack.driver.modules == "open" and branch < 515 and "no open modules yet"
    for _, _, branches, flavours, _ in cards:
        yield not (branches[0] <= branch <= branches[1] and stack.driver.modules in flavours) and "driver and card"
    for cuda in (*(t.version for t in stack.toolkits), *(f.cuda for env in stack.envs for f in env.frameworks)):
        yield branch < (FLOORS.get(cuda) or FLOORS_BY_MAJOR[V(cuda).major]) and "driver too old"


def faults(stack, wishes, release, card_names):
    cards, toolkits = [CARDS[name] for name in card_names], {toolkit.version: toolkit for toolkit in stack.toolkits}
    found = list(system_faults(stack, wishes, release, cards))
    for env in stack.envs:
        found += env_faults(env, wishes["envs"][env.name], release, cards, toolkits)
    return list(filter(None, found))
