"""Builds that the tables do not list: a given wheel, a channel's own, or a release that they lack."""

from dataclasses import replace
from functools import partial

from provision.model.frameworks import build_in, cuda_of_build
from provision.model.settings import CPU, LATEST, PIP, WHEEL, FrameworkSpec
from provision.model.stack import ANY_CUDA, Framework
from provision.model.versions import Version
from provision.model.wheels import PYTHONS, Wheel
from provision.stack.context import Conflict, ResolveContext, problem
from provision.stack.frameworks.builds import Build
from provision.stack.frameworks.registry import builds_of, definition_of
from provision.stack.nvidia.cards import Card
from provision.stack.own_rows import FILE_NAME

ANY_GLIBC = "0"
FIRST_CUDA_WITH_VERSION_PACKAGE = "11"  # conda's `cuda-version` package does not cover earlier ones


def _glibc_of_wheel(context: ResolveContext, spec: FrameworkSpec, wheel: Wheel) -> str:
    """Return the oldest glibc that the wheel runs on. A wheel for another kind of system is a conflict."""
    is_for_windows = context.windows and "win_amd64" in wheel.platform
    glibc = ANY_GLIBC if is_for_windows else wheel.glibc(context.facts.arch)
    if glibc is None or (context.windows and "linux" in wheel.platform):
        system = "Windows" if context.windows else f"Linux on {context.facts.arch}"
        hint = f"give the wheel for {system}, or name a version in its place"
        raise Conflict(problem(f"{wheel.file_name} is for {wheel.platform}, not {system}", [spec.cite], hint=hint))
    return glibc


def _build_name_of_wheel(spec: FrameworkSpec, wheel: Wheel) -> str | None:
    definition = definition_of(spec.name)
    if definition.is_cpu_wheel(wheel):
        return CPU
    _, _, local_version = wheel.version.partition("+")
    # Some old wheels give their build only in their folder's name.
    folder = wheel.source.rpartition("/")[0].rpartition("/")[2]
    return definition.build_of_package(wheel.name) or build_in(local_version) or build_in(folder)


def from_wheel(context: ResolveContext, spec: FrameworkSpec, wheel: Wheel) -> Build:
    """Return the build that a wheel is, with what the tables know of it if it is a published one."""
    definition = definition_of(spec.name)
    glibc = _glibc_of_wheel(context, spec, wheel)
    version, _, _ = wheel.version.partition("+")
    build_name = _build_name_of_wheel(spec, wheel)
    build = definition.build_of_wheel(context.tables, wheel, build_name)
    if build is None:
        context.notes.append(f"the tables do not know {wheel.file_name}; only its tags are checked")
        unknown = Framework(spec.name, version, build_name or ANY_CUDA, cuda_of_build(build_name))
        build = Build(unknown, pythons=(), glibc=ANY_GLIBC)

    framework = replace(
        build.framework,
        version=version,
        has_build_in_version=definition.has_build_in_version,
        source=WHEEL,
        wheel=wheel,
        index=None,
        find_links=None,
        companions=(),
    )
    framework = replace(framework, pip=definition.requirements_with_wheel(framework))
    return replace(build, framework=framework, pythons=wheel.pythons, glibc=max(glibc, build.glibc, key=Version))


def _channel_build_runs_on(on_pypi: list[Build], framework: Framework, card: Card) -> bool:
    """A channel builds each release itself, so PyPI's builds tell only which releases are too old for a card."""
    if framework.cuda and not card.runs_cuda(framework.cuda):
        return False
    if framework.version == LATEST:
        return True
    for build in on_pypi:
        if build.runs_on(card):
            # If the first release in the tables runs on the card, they say nothing against earlier ones.
            return build.version == on_pypi[0].version or Version(framework.version + ".99") >= Version(build.version)
    return True


def _channel_constraints(context: ResolveContext, spec: FrameworkSpec, on_gpu: bool) -> tuple[str, ...]:
    constraints = []
    oldest_cuda = max((card.oldest_usable_cuda or "0" for card in context.cards), key=Version, default="0")
    if on_gpu and Version(oldest_cuda) >= Version(FIRST_CUDA_WITH_VERSION_PACKAGE):
        constraints.append(f"cuda-version>={oldest_cuda}")
    if spec.range:
        constraints.append(definition_of(spec.name).conda_package + spec.range)
    return tuple(constraints)


def from_channel(context: ResolveContext, spec: FrameworkSpec, on_gpu: bool, installed_version: str | None) -> Build:
    """Return the build to ask a channel for, taking its Pythons and pins from the same release on PyPI."""
    if spec.source != "conda-forge" and not installed_version:
        context.notes.append(f"the tables do not know the channel {spec.source}; conda says which builds it has")
    definition = definition_of(spec.name)
    version = installed_version or spec.version
    build_name = (spec.build or spec.likely_build or ANY_CUDA) if on_gpu else CPU
    framework = Framework(
        name=spec.name,
        version=version,
        build=build_name,
        cuda=cuda_of_build(build_name),
        has_build_in_version=definition.has_build_in_version,
        source=spec.source,
        conda_constraints=_channel_constraints(context, spec, on_gpu),
        channels=(spec.source,),
    )
    build = Build(definition.from_channel(framework, on_gpu), pythons=())

    on_pypi = builds_of(context.tables, spec.name, PIP, on_gpu)
    if on_gpu and on_pypi:
        build = replace(build, runs_on=partial(_channel_build_runs_on, on_pypi, framework))
    if version == LATEST:
        return replace(build, pythons=PYTHONS)
    same_release = [other for other in on_pypi if Version(other.version).is_release_of(version)]
    if same_release:
        return replace(build, pythons=same_release[-1].pythons, pins=same_release[-1].pins)
    return build


def _release_before(version: str, known: list[Build], build_name: str | None) -> Build | None:
    """Return the usual build of the newest release before this one."""
    older = [build for build in known if Version(build.version) < Version(version)]
    if not older:
        return None
    newest = [build for build in older if build.version == older[-1].version]
    defaults = [build for build in newest if build.default]
    # Where pip has several builds as plain releases, only the one that is named has the right requirements.
    named = [build for build in defaults if build.framework.build == build_name]
    return (named or defaults or newest)[-1]


def unlisted_release(context: ResolveContext, spec: FrameworkSpec, version: str, known: list[Build]) -> Build:
    """Return a build for a release from pip that the tables lack, modelled on the newest release before it."""
    before = _release_before(version, known, spec.build)
    if before is None:
        # It is older than the tables, so only the name of its main package can be taken from them.
        oldest = known[0].framework
        model = replace(oldest, cuda=None, system_cuda=(), cudnn=None, pip=oldest.pip[:1])
    else:
        model = before.framework
        if not spec.build and not all(before.runs_on(card) for card in context.cards):
            context.warnings.append(
                f"the release before it, {model.label}, has no code for this host's card; "
                f"name a build of {spec.name} {version} that has, or add the release in {FILE_NAME}"
            )

    unnamed_build = CPU if known[-1].framework.build == CPU else ANY_CUDA
    framework = replace(
        model,
        version=version,
        build=spec.build or unnamed_build,
        cuda=cuda_of_build(spec.build) if spec.build else model.cuda,
        pip=tuple(requirement.replace(f"=={model.version}", f"=={version}") for requirement in model.pip),
        companions=(),
    )
    return Build(definition_of(spec.name).unlisted_release(framework, spec.build), PYTHONS, glibc=ANY_GLIBC)
