"""What a change of driver, toolkit or cuDNN does to an env that is already there."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from provision.model.facts import InstalledEnv
from provision.model.frameworks import FRAMEWORKS, cuda_of_build
from provision.model.outlook import Verdict
from provision.model.settings import PIP, FrameworkWish
from provision.model.stack import Framework
from provision.model.versions import at_least, cut, major, span
from provision.stack.candidates import installed_build
from provision.stack.catalogue import builds_of
from provision.stack.tables import Tables

_FRAMEWORKS_OWN = re.compile(r"(func)?torch(vision|audio)?|triton|tensorflow.*|jax.*|nvidia|caffe")
_WORST_FIRST: tuple[Verdict, ...] = ("breaks", "rebuild", "unaffected")


@dataclass(frozen=True)
class Shift:
    """The host's side of a plan."""

    driver: str | None  # the newest that it will have
    old_default: str | None
    new_default: str | None
    toolkits_after: Sequence[str]
    libraries: Mapping[str, Sequence[str]]  # soname -> the installed toolkits that have it
    cudnn_goes: Sequence[str]  # the toolkits that lose their cuDNN, or get another major


@dataclass(frozen=True)
class EnvUse:
    installed: InstalledEnv
    needs: Mapping[str, Sequence[str]]  # package -> sonames
    has: Sequence[str]
    new_torch: bool = False  # the plan gives it another torch
    replaced: Sequence[str] = ()  # the frameworks that the plan replaces


def installed_frameworks(tables: Tables, env: InstalledEnv) -> Iterator[Framework]:
    in_conda = next((cut(env.conda[n][0], 2) for n in ("cudatoolkit", "cuda-version") if n in env.conda), None)
    for name in FRAMEWORKS:
        from_pip = installed_build(FrameworkWish(name), env)
        if not (have := from_pip or installed_build(FrameworkWish(name, source="conda"), env)):
            continue
        version, build = have
        plain = (
            name == "jax"
            or "tensorflow-cpu" in env.pip
            or (name == "tensorflow" and "tensorflow-gpu" not in env.pip and not at_least(version, "1.15"))
        )
        known = [b.framework for b in builds_of(tables, name, PIP, True) if b.version == version and b.default]
        if build == "cpu" or (from_pip and not build and plain):
            yield Framework(name, version, "cpu", None)
        elif from_pip and known and not build:
            brought = in_conda in known[0].system_cuda
            yield Framework(
                name, version, known[0].build, known[0].cuda, system_cuda=() if brought else known[0].system_cuda
            )
        else:
            yield Framework(name, version, build or "cuda", cuda_of_build(build) or in_conda)


def _of_framework(tables: Tables, shift: Shift, framework: Framework) -> tuple[Verdict, str]:
    label, cuda = f"{framework.name} {framework.label}", framework.cuda
    if framework.build == "cpu":
        return "unaffected", f"{label} uses no CUDA"
    if cuda and shift.driver and not at_least(shift.driver, tables.driver_floor(cuda)):
        return "breaks", f"{label} needs driver {tables.driver_floor(cuda)} or later"
    if not framework.system_cuda:
        return "unaffected", f"{label} brings its own CUDA"
    staying = [version for version in shift.toolkits_after if version in framework.system_cuda]
    if not staying:
        return "breaks", f"{label} loads the system's CUDA {span(list(framework.system_cuda))}, which will not be there"
    if all(version in shift.cudnn_goes for version in staying):
        return "breaks", f"{label} loads the cuDNN of CUDA {staying[0]}, which is replaced"
    return "unaffected", f"{label} loads the system's CUDA {staying[0]}, which stays"


def _of_extension(tables: Tables, shift: Shift, use: EnvUse, package: str) -> tuple[Verdict, str] | None:
    needs = use.needs[package]
    if use.new_torch and any(name.startswith(("libtorch", "libc10")) for name in needs):
        return "rebuild", f"{package} was compiled against the torch that is replaced"
    for name in (name for name in needs if name not in use.has and name in shift.libraries):
        providers = list(shift.libraries[name])
        compiled = f"{package} was compiled against CUDA {span(providers)}"
        series = {major(version) for version in providers if at_least(version, "11")}
        staying = [v for v in shift.toolkits_after if v in providers or major(v) in series]
        if name.startswith("libcudnn") and all(version in shift.cudnn_goes for version in providers):
            return "breaks", f"{package} loads {name}, which is replaced"
        if not staying:
            return "breaks", f"{compiled}, which is removed; rebuild it"
        if shift.driver and not at_least(shift.driver, tables.driver_floor(providers[0])):
            return "breaks", f"{compiled}, which needs driver {tables.driver_floor(providers[0])} or later"
        if shift.old_default != shift.new_default and shift.new_default not in staying:
            return "rebuild", f"{compiled}; it works while {staying[0]} stays"
    return None


def impact_on(tables: Tables, shift: Shift, use: EnvUse) -> tuple[Verdict, str]:
    frameworks = [f for f in installed_frameworks(tables, use.installed) if f.name not in use.replaced]
    extensions = [name for name in use.needs if not _FRAMEWORKS_OWN.fullmatch(name)]
    found = [_of_framework(tables, shift, framework) for framework in frameworks]
    found += filter(None, (_of_extension(tables, shift, use, name) for name in extensions))
    verdict = min((kind for kind, _ in found), key=_WORST_FIRST.index, default=_WORST_FIRST[-1])
    return verdict, "; ".join(why for kind, why in found if kind == verdict) or "nothing in it loads the system's CUDA"
