"""Every published build of PyTorch and TensorFlow, with what it needs and how it is installed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from provision.model.stack import Framework
from provision.model.versions import at_least, cut, major, matches, numbers
from provision.stack.cards import Card
from provision.stack.tables import Row, table, within

OLDEST_REAL_GLIBC = "2.17"  # what wheels tagged manylinux1 need in practice


@dataclass(frozen=True)
class Build:
    framework: Framework
    pythons: tuple[str, ...]
    glibc: str
    runs_on: Callable[[Card], bool]
    default: bool = True  # what a plain `pip install` gives
    lacks_companions: tuple[tuple[str, str], ...] = ()  # package, Python

    @property
    def version(self) -> str:
        return self.framework.version

    def for_python(self, python: str) -> Framework:
        missing = tuple(name for name, without in self.lacks_companions if matches(python, without))
        pip = tuple(pin for pin in self.framework.pip if not pin.startswith(missing))
        companions = tuple(name for name in self.framework.companions if name not in missing)
        return replace(self.framework, pip=pip, companions=companions)


def _torch_build(release: Row, build: str) -> Build:
    version = release["torch"]
    on_pypi = build == release.get("pypi_build")
    suffix = f"+{build}" if not on_pypi and at_least(version, "1.2") else ""
    companions = {"torchvision": release["torchvision"] + suffix}
    if "torchaudio" in release and build not in release.get("no_torchaudio_for_build", ()):
        companions["torchaudio"] = release["torchaudio"] + (suffix if at_least(version, "1.10") else "")
    # `==2.8.0` would also accept 2.8.0+cpu; `===` accepts this build alone.
    pins = [f"{name}==={number}" for name, number in {"torch": version + suffix, **companions}.items()]
    if not at_least(version, "1.2"):
        pins = [pin.replace("===", "==") for pin in pins]  # some of these are .post releases
    pins += [r["pin"] for r in table("torch", "pins") if within(version, None, r["last"])]
    page = None if at_least(version, "1.11") else "torch_stable.html" if suffix else f"{build}/torch_stable.html"
    code = [
        r["sm"]
        for r in table("torch", "architectures")
        if build in r["builds"] and within(version, r["first"], r["last"])
    ]
    glibc = "2.28" if (version, build) == ("2.6.0", "cu126") else release.get("glibc", "0")
    framework = Framework(
        name="torch",
        version=version,
        build=build,
        cuda=None if build == "cpu" else f"{build[2:-1]}.{build[-1]}",
        reason="",
        pip=tuple(pins),
        index=None if on_pypi or page else build,
        find_links=None if on_pypi else page,
        companions=tuple(companions),
    )
    return Build(
        framework,
        tuple(release["python"]),
        max(glibc, OLDEST_REAL_GLIBC, key=numbers),
        partial(Card.runs_machine_code, targets=code[0] if code else []),
        on_pypi,
        tuple((name, python) for name in companions for python in release.get(f"no_{name}_for_python", ())),
    )


def _torch(on_gpu: bool) -> Iterator[Build]:
    for release in table("torch", "releases"):
        builds = release["cuda_builds"] if on_gpu else ["cpu"]
        if on_gpu and "pypi_build" in release and not at_least(release["torch"], "1.2"):
            builds = [release["pypi_build"]]  # the others have the same version, so pip cannot be made to pick them
        yield from (_torch_build(release, build) for build in builds)


def _tensorflow_runs_on(release: Row, card: Card) -> bool:
    if card.capability is None:
        return True
    # From CUDA 11 on, its PTX serves newer cards; older builds' libraries fail there.
    new_enough = major(release["cuda"]) >= 11 or card.runs_cuda(release["cuda"])
    return new_enough and at_least(card.capability, release["min_cc"])


def _system_toolkits(version: str, cuda: str) -> tuple[str, ...]:
    if not at_least(version, "2.5"):
        return (cuda,)
    return tuple(r["cuda"] for r in table("cuda", "toolkits") if within(r["cuda"], cuda, f"{major(cuda)}.99"))


def _tensorflow(on_gpu: bool) -> Iterator[Build]:
    for release in table("tensorflow", "releases"):
        for version in release["versions"]:
            pythons = release.get("python_by_version", {}).get(version, release["python"])
            pins = list(release.get("pins", ()))
            if within(version, "2.6", "2.9.99") and version != release["versions"][-1]:
                pins.append("protobuf<3.20")
            package = release["package"] if on_gpu else "tensorflow-cpu" if at_least(version, "2.1") else "tensorflow"
            framework = Framework("tensorflow", version, "cpu", None, "", pip=(f"{package}=={version}", *pins))
            if on_gpu and version == "2.15.0":
                continue  # its CUDA extra needs a package that PyPI lacks
            if on_gpu:
                pythons = [python for python in pythons if (cut(version, 2), python) != ("2.14", "3.11")]
                framework = replace(
                    framework,
                    build="cu" + release["cuda"].replace(".", ""),
                    cuda=release["cuda"],
                    system_cuda=_system_toolkits(version, release["cuda"]) if release["system_cuda"] else (),
                    cudnn=release["cudnn"] if release["system_cuda"] else None,
                    needs_own_library_path=cut(version, 2) in ("2.16", "2.21"),
                )
            glibc = max(release["glibc"], OLDEST_REAL_GLIBC, key=numbers)
            yield Build(framework, tuple(pythons), glibc, partial(_tensorflow_runs_on, release))


@cache
def builds_of(name: str, on_gpu: bool) -> list[Build]:
    """Oldest first."""
    return list(_torch(on_gpu) if name == "torch" else _tensorflow(on_gpu))
