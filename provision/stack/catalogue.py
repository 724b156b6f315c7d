"""Every build that the tables know, by framework and source."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

from provision.model.frameworks import build_named
from provision.model.settings import CPU, PIP
from provision.model.stack import Framework
from provision.model.versions import at_least, cut, major, numbers
from provision.stack import torch_builds
from provision.stack.builds import OLDEST_REAL_GLIBC, Build, on_any_card
from provision.stack.cards import Card
from provision.stack.tables import Row, Tables, within


def _tensorflow_runs_on(release: Row, card: Card) -> bool:
    # From CUDA 11 on, its PTX serves the newer cards of that CUDA major; older builds' libraries fail there.
    new_enough = major(release["cuda"]) >= max(11, major(card.oldest_usable_cuda or "0")) or card.runs_cuda(
        release["cuda"]
    )
    return new_enough and card.is_within(release["min_cc"])


def _system_toolkits(tables: Tables, version: str, cuda: str) -> tuple[str, ...]:
    if not at_least(version, "2.5"):
        return (cuda,)
    return tuple(r["cuda"] for r in tables.get("cuda", "toolkits") if within(r["cuda"], cuda, f"{major(cuda)}.99"))


def _tensorflow_build(tables: Tables, release: Row, version: str, on_gpu: bool) -> Build:
    pythons = release.get("python_by_version", {}).get(version, release["python"])
    pins = list(release.get("pins", ()))
    if within(version, "2.6", "2.9.99") and version != release["versions"][-1]:
        pins.append("protobuf<3.21")
    package = release["package"] if on_gpu else "tensorflow-cpu" if at_least(version, "2.1") else "tensorflow"
    framework = Framework("tensorflow", version, CPU, None, pip=(f"{package}=={version}",))
    is_open = at_least(version, "2.20")  # its extra takes any cuDNN 9
    if on_gpu:
        pythons = [python for python in pythons if (cut(version, 2), python) != ("2.14", "3.11")]
        blind = cut(version, 2) in ("2.16", "2.21")  # these do not find the libraries that pip puts beside them
        folders = tables.get("tensorflow", "cuda_wheels") if blind else ()
        framework = replace(
            framework,
            build=build_named(release["cuda"]),
            cuda=release["cuda"],
            system_cuda=_system_toolkits(tables, version, release["cuda"]) if release["system_cuda"] else (),
            cudnn=release["cudnn"] if release["system_cuda"] else None,
            library_folders=tuple(f"lib/python{{python}}/site-packages/nvidia/{name}/lib" for name in folders),
        )
    return Build(
        framework,
        tuple(python for python in pythons if python not in ("3.3", "3.4")),  # conda no longer has these
        partial(_tensorflow_runs_on, release) if on_gpu else on_any_card,
        max(release["glibc"], OLDEST_REAL_GLIBC, key=numbers),
        own_cudnn=(release["cudnn"],) * 2 if on_gpu and not (release["system_cuda"] or is_open) else None,
        takes_newest_cudnn=on_gpu and is_open,
        pins=tuple(pins),
        unverified=bool(release.get("unverified")),
    )


def _tensorflow(tables: Tables, on_gpu: bool) -> Iterator[Build]:
    releases = {version: r for r in reversed(tables.get("tensorflow", "releases")) for version in r["versions"]}
    for version in sorted(releases, key=numbers):
        if not (on_gpu and version == "2.15.0"):  # its CUDA extra needs a package that PyPI lacks
            yield _tensorflow_build(tables, releases[version], version, on_gpu)


def _jax(tables: Tables, on_gpu: bool) -> Iterator[Build]:
    for release in tables.get("jax", "releases"):
        version, pythons, unverified = release["jax"], tuple(release["python"]), bool(release.get("unverified"))
        if not on_gpu:
            framework = Framework("jax", version, CPU, None, pip=(f"jax=={version}",))
            yield Build(framework, pythons, on_any_card, release["glibc"], unverified=unverified)
        for extra in release["extras"] if on_gpu else ():
            for row in [
                r for r in tables.get("jax", "extras") if r["extra"] == extra and at_least(version, r["first"])
            ][-1:]:
                name = extra.removeprefix("cuda")
                # Named too, since an extra alone looks installed wherever jax is.
                pip = (f"jax[{extra}]=={version}", f"jax-{extra}-plugin=={version}")
                yield Build(
                    Framework("jax", version, f"cu{name}", row["cuda"], pip=pip),
                    pythons,
                    partial(Card.is_within, first=row["min_cc"], last=row.get("max_cc")),
                    release["glibc"],
                    takes_newest_cudnn=True,
                    unverified=unverified,
                )


def _caffe(tables: Tables, source: str, on_gpu: bool) -> Iterator[Build]:
    for row in tables.get("caffe", "builds"):
        if row["source"] == source and ("cuda" in row) == on_gpu:
            cuda = row.get("cuda")
            framework = Framework(
                name="caffe",
                version=row["caffe"],
                build=build_named(cuda) if cuda else CPU,
                cuda=cuda,
                source=source,
                conda=(f"{row['package']}={row['caffe']}", *[f"cudatoolkit={cuda}"] * on_gpu),
                channels=(source,),
                exclusive=True,
            )
            runs_on = partial(Card.runs_cuda, version=cuda) if cuda else on_any_card
            yield Build(framework, tuple(row["python"]), runs_on, unverified=bool(row.get("unverified")))


def is_catalogued(tables: Tables, name: str, source: str) -> bool:
    """Elsewhere, conda's solver says what exists."""
    if name == "caffe":
        return tables.row("caffe", "builds", source=source) is not None
    return source == PIP or (name, source) == ("torch", torch_builds.CHANNEL)


@lru_cache(maxsize=64)
def builds_of(tables: Tables, name: str, source: str, on_gpu: bool, windows: bool = False) -> list[Build]:
    """Oldest first."""
    if name == "caffe":
        return list(_caffe(tables, source, on_gpu))
    if source == torch_builds.CHANNEL and name == "torch":
        builds = torch_builds.conda_packages(tables, on_gpu)
    elif name == "torch":
        builds = torch_builds.wheels(tables, on_gpu, windows)
    else:
        builds = _jax(tables, on_gpu) if name == "jax" else _tensorflow(tables, on_gpu)
    if not windows:
        return list(builds)
    only = {"1.0": ("3.5",), "1.1": ("3.5",)} if name == "tensorflow" else {}
    return [
        replace(b, pythons=only.get(cut(b.version, 2), tuple(python for python in b.pythons if python != "2.7")))
        for b in builds
    ]
