"""PyTorch's wheels, and its builds on the `pytorch` channel."""

from collections.abc import Iterator
from functools import partial

from provision.model.frameworks import COMPANIONS, build_named, cuda_of_build
from provision.model.settings import CPU
from provision.model.stack import Framework
from provision.model.versions import at_least, cut, numbers
from provision.stack.builds import OLDEST_REAL_GLIBC, Build, on_any_card
from provision.stack.cards import Card
from provision.stack.tables import Row, Tables, within

CHANNEL = "pytorch"
FIRST_WITH_LOCAL_VERSIONS = "1.2"


def _machine_code(tables: Tables, version: str, build: str) -> Row:
    """A release that has no row is taken to have the code of the last one with that build."""
    rows = [r for r in tables.get("torch", "architectures") if build in r["builds"]]
    exact = next((r for r in rows if within(version, r["first"], r["last"])), None)
    return exact or {**max(rows, key=lambda r: numbers(r["last"]), default={}), "unverified": True}


def _build(tables: Tables, release: Row, framework: Framework, source: str, **more: object) -> Build:
    version = framework.version
    code = {} if framework.build == CPU else _machine_code(tables, version, framework.build)
    pins = [r for r in tables.get("torch", "pins") if r.get("source", source) == source]
    cudnns = [r["cudnn"] for r in tables.get("torch", "own_cudnn") if at_least(version, r["first"])]
    return Build(
        framework,
        tuple(release["python"]),
        partial(Card.runs_machine_code, targets=code["sm"]) if "sm" in code else on_any_card,
        own_cudnn=(cudnns[-1], cut(cudnns[-1], 1) + ".99") if cudnns and framework.cuda else None,
        pins=tuple(r["pin"] for r in pins if within(version, None, r["last"])),
        lacks_companions=tuple((c, python) for c in COMPANIONS for python in release.get(f"no_{c}_for_python", ())),
        unverified=bool(release.get("unverified") or code.get("unverified")),
        **more,  # type: ignore[arg-type]
    )


def pin(name: str, number: str, torch: Framework) -> str:
    """`==2.8.0` would also accept 2.8.0+cpu; `===` accepts one build alone."""
    if not at_least(torch.version, FIRST_WITH_LOCAL_VERSIONS):
        return f"{name}=={number}"  # some of these are .post releases
    has_builds = name != "torchaudio" or at_least(torch.version, "1.10")
    return f"{name}==={number}" + f"+{torch.build}" * bool(torch.index and has_builds)


def wheel(tables: Tables, release: Row, build: str, windows: bool = False) -> Build:
    version = release["torch"]
    on_pypi = build == release.get("pypi_build") and not windows  # PyPI's Windows wheels have no CUDA
    listed = "torch_stable.html" if at_least(version, FIRST_WITH_LOCAL_VERSIONS) else f"{build}/torch_stable.html"
    lacking = ["torchaudio"] * (build in release.get("no_torchaudio_for_build", ()))
    framework = Framework(
        name="torch",
        version=version,
        build=build,
        cuda=cuda_of_build(build),
        index=None if on_pypi else build,
        find_links=None if on_pypi or at_least(version, "1.11") else listed,
        companions=tuple((name, release[name]) for name in COMPANIONS if name in release and name not in lacking),
    )
    glibc = "2.28" if (version, build) == ("2.6.0", "cu126") else release.get("glibc", "0")
    limits = [r["last_glibc"] for r in tables.get("torch", "glibc_limits") if within(version, r["first"], r["last"])]
    return _build(
        tables,
        release,
        framework,
        "pip",
        glibc=max(glibc, OLDEST_REAL_GLIBC, key=numbers),
        last_glibc=next(iter(limits), None),
        default=build == release.get("pypi_build"),
    )


def wheels(tables: Tables, on_gpu: bool, windows: bool) -> Iterator[Build]:
    for release in tables.get("torch", "releases"):
        builds = release["cuda_builds"] if on_gpu else [CPU]
        if on_gpu and "pypi_build" in release and not at_least(release["torch"], FIRST_WITH_LOCAL_VERSIONS):
            builds = [release["pypi_build"]]  # the others have the same version, so pip cannot be made to pick them
        yield from (wheel(tables, release, build, windows) for build in builds)


def _conda_specs(entry: Row, cuda: str | None) -> tuple[str, ...]:
    """Naming `cudatoolkit` does not force a GPU build; the build string does."""
    version, selector = entry["torch"], entry["selector"]
    if cuda:
        chooser = f"cuda{cuda.replace('.', '')}" if selector == "cudaXY" else f"{selector}={cuda}"
        return f"{CHANNEL}::pytorch={version}=*cuda{cuda}*", chooser
    if at_least(version, FIRST_WITH_LOCAL_VERSIONS):
        return f"{CHANNEL}::pytorch={version}=*cpu*", "cpuonly"
    return (f"{CHANNEL}::pytorch-cpu={version}",)


def conda_packages(tables: Tables, on_gpu: bool) -> Iterator[Build]:
    for entry in tables.get("torch", "conda"):
        version = entry["torch"]
        release = tables.row("torch", "releases", torch=version) or {}
        release = release | {"unverified": release.get("unverified") or entry.get("unverified")}
        companions = COMPANIONS if at_least(version, "1.7") else COMPANIONS[: on_gpu or at_least(version, "1.2")]
        for cuda in entry["cuda"] if on_gpu else [None]:
            # conda-forge's cudatoolkit starts at 9.2.
            others = (
                ["nvidia"] if entry["selector"] == "pytorch-cuda" else ["defaults"] * within(cuda or "99", None, "9.1")
            )
            framework = Framework(
                name="torch",
                version=version,
                build=build_named(cuda) if cuda else CPU,
                cuda=cuda,
                source=CHANNEL,
                conda=_conda_specs(entry, cuda),
                channels=(CHANNEL, *(others if cuda else ())),
                companions=tuple((name, cut(release[name], 2)) for name in companions),
            )
            yield _build(tables, release, framework, "conda", default=False)
