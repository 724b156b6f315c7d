"""Each env's Python, and one build of each of its frameworks."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from provision.model.conda_spec import is_gated
from provision.model.errors import InputError, Problem
from provision.model.facts import InstalledEnv
from provision.model.frameworks import cuda_of_build
from provision.model.settings import AUTO, CPU, LATEST, WHEEL, EnvSpec, FrameworkSpec
from provision.model.stack import Env, Framework
from provision.model.versions import Version, span
from provision.model.wheels import DEFAULT_PYTHON, PYTHONS, best_python
from provision.stack.context import AS_ASKED, IS_INSTALLED, ResolveContext, prefer, problem
from provision.stack.envs.candidates import candidates, suited_to_host
from provision.stack.envs.channels import check_channels
from provision.stack.envs.releases import as_asked
from provision.stack.envs.requirements import with_requirements
from provision.stack.envs.undeclared_needs import fitting_users_pins
from provision.stack.envs.venvs import preferred_python
from provision.stack.frameworks.builds import Build
from provision.stack.frameworks.installed import InstalledBuild, installed_build
from provision.stack.frameworks.registry import definition_of, is_catalogued
from provision.stack.nvidia.cudnn_limits import range_limit


@dataclass
class _PythonChoice:
    """An env's Python, which each of its frameworks narrows in turn."""

    possible: list[str]  # as in 3.11
    settled: str | None = None  # as the inventory or the installed env has it
    reason: str = ""
    why_no_other: str = ""  # a cause for a conflict
    preferred: str = ""  # the host's own, for a virtualenv

    def allows(self, build: Build) -> bool:
        return not set(self.possible).isdisjoint(build.pythons)


class _Choice(NamedTuple):
    build: Build
    reason: str


def _starting_python(env: EnvSpec, installed: InstalledEnv | None) -> _PythonChoice:
    if env.python == AUTO:  # only while searching for fixes
        return _PythonChoice(list(PYTHONS))
    if env.python:
        return _PythonChoice([Version(env.python).series(2)], env.python, AS_ASKED)
    if installed and installed.python:
        series = Version(installed.python).series(2)
        if not env.python_choices or series in env.python_choices:
            return _PythonChoice([series], series, IS_INSTALLED, f"the env `{env.name}` has Python {series}")
    if env.python_choices:
        allowed = list(env.python_choices)
        return _PythonChoice(allowed, why_no_other=f"the file is for Python {span(allowed)}")
    return _PythonChoice(list(PYTHONS))


def _pythons_of(builds: list[Build]) -> set[str]:
    pythons: set[str] = set()
    for build in builds:
        pythons.update(build.pythons)
    return pythons


def _fitting_python(
    context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, builds: list[Build], python: _PythonChoice
) -> list[Build]:
    if not spec.wheel and not is_catalogued(context.tables, spec.name, spec.source):
        if not builds[0].pythons and len(python.possible) > 1 and not env.python_choices:
            hint = "name it with `python`"
            raise InputError(problem(f"the Python for {as_asked(spec)} is not known", [spec.cite], hint=hint))
        return builds  # the channel may build for more Pythons than PyPI has

    def conflict() -> Problem:
        built_for = span(sorted(_pythons_of(builds), key=Version)) or "none known"
        if spec.wheel:
            message = f"{as_asked(spec)} does not install on Python {span(python.possible)}"
            cause = f"its tag is for Python {built_for}"
        else:
            message = f"{as_asked(spec)} has no build for Python {span(python.possible)}"
            cause = f"the builds that fit are for Python {built_for}"
        return problem(message, [env.python_cite, spec.cite], cause, python.why_no_other)

    return context.narrow(builds, python.allows, conflict)


def _narrow_python(python: _PythonChoice, spec: FrameworkSpec, builds: list[Build]) -> None:
    built_for = _pythons_of(builds)
    python.possible = prefer(python.possible, lambda version: version in built_for)
    if not python.settled:
        python.why_no_other = f"{spec.name} in the same env needs Python {span(python.possible)}"


def _settle_python(python: _PythonChoice, build: Build) -> str:
    """Keep only the best Python for this build, and return it."""
    lacking_companions = {version for _, version in build.lacks_companions}
    best = best_python(
        prefer(
            python.possible,
            lambda version: version in build.pythons,
            lambda version: version not in lacking_companions,
            lambda version: version == python.preferred,
        )
    )
    python.possible = [best]
    if not python.reason and best not in (DEFAULT_PYTHON, python.preferred):
        python.reason = f"the nearest to {DEFAULT_PYTHON} that {build.framework.name} {build.version} has"
    return best


def _is_installed(build: Build, installed: InstalledBuild | None) -> bool:
    if installed is None or installed.version != build.version:
        return False
    if installed.build:
        return installed.build == build.framework.build
    return build.default or build.framework.source == WHEEL


def _best_release(
    context: ResolveContext, builds: list[Build], likely_cuda: str | None, others: list[Framework]
) -> list[Build]:
    """Return the best builds of the newest release, among those that suit the host and the env's other frameworks."""
    majors = [Version(framework.cuda).major for framework in others if framework.cuda]
    builds = prefer(
        builds,
        lambda build: context.settings.conda.accept_tos or not any(map(is_gated, build.framework.channels)),
        lambda build: not range_limit(context.tables, context.cards, build.own_cudnn),
        lambda build: all(Version(build.framework.cuda or "0").major == major for major in majors),
        lambda build: build.framework.cuda == likely_cuda,
    )
    return [build for build in builds if build.version == builds[-1].version]


def _reason_for_release(spec: FrameworkSpec, build: Build) -> str:
    if build.version == LATEST:
        return f"the newest that {spec.source} has for this host"
    return "the newest release that fits" if spec.version == LATEST else AS_ASKED


def _nearest_at_or_below(builds: list[Build], cuda: str) -> Build:
    lower = [build for build in builds if Version(build.framework.cuda or "0") <= Version(cuda + ".99")]
    return lower[-1] if lower else builds[0]


def _choose_new_build(
    context: ResolveContext, spec: FrameworkSpec, builds: list[Build], others: list[Framework]
) -> _Choice:
    likely_cuda = cuda_of_build(spec.build or spec.likely_build)
    builds = _best_release(context, builds, likely_cuda, others)
    reason = _reason_for_release(spec, builds[-1])
    if builds[-1].framework.build == CPU:
        if not context.on_gpu:
            reason += "; a CPU build, since the host has no GPU to use"
        return _Choice(builds[-1], reason)

    wanted_cuda = likely_cuda
    if not wanted_cuda and context.declared_toolkits:
        wanted_cuda = context.declared_toolkits[0]
    first = builds[0].framework
    # A version that names another CUDA than the one wanted needs explaining, even where there was no choice.
    names_other_cuda = first.has_build_in_version and first.cuda not in (None, wanted_cuda)
    if wanted_cuda and (len(builds) > 1 or names_other_cuda):
        return _Choice(_nearest_at_or_below(builds, wanted_cuda), f"{reason}; the build nearest to CUDA {wanted_cuda}")

    best = prefer(
        builds,
        lambda build: context.driver_runs(build.framework.cuda, native=True),
        lambda build: build.default,
    )[-1]
    is_unusual = best.framework.cuda and not best.default
    if len(builds) == 1 and is_unusual and not likely_cuda and not spec.wheel:
        reason += "; the one build that fits"
    return _Choice(best, reason)


def _warn_about_new_build(context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, build: Build) -> None:
    framework = build.framework
    label = f"{framework.name} {framework.label}"
    if build.unverified:
        context.unverified.append(label)
    named = spec.build or spec.likely_build
    is_from_file = spec.companions is not None
    if is_from_file and framework.has_build_in_version and named not in (None, framework.build):
        context.warnings.append(
            f"env {env.name}: the file's {named} build does not exist or fit; {framework.build} is used"
        )
    if warning := definition_of(framework.name).warning_for(framework, context.cards):
        context.warnings.append(f"env {env.name}: {label} {warning}")


def _warn_about_own_cudnn(context: ResolveContext, env: EnvSpec, build: Build) -> None:
    limit = range_limit(context.tables, context.cards, build.own_cudnn)
    if build.own_cudnn and limit:
        oldest, _ = build.own_cudnn
        label = f"{build.framework.name} {build.framework.label}"
        context.warnings.append(
            f"env {env.name}: {label} brings cuDNN {Version(oldest).series(2)}, and {limit}; convolutions may fail"
        )


def _choose_build(
    context: ResolveContext,
    env: EnvSpec,
    spec: FrameworkSpec,
    builds: list[Build],
    installed: InstalledBuild | None,
    others: list[Framework],
) -> _Choice:
    """Return the installed build if it is among these, and else the best. `others` are the env's chosen frameworks."""
    for build in builds:
        if _is_installed(build, installed):
            return _Choice(build, IS_INSTALLED)
    choice = _choose_new_build(context, spec, builds, others)
    _warn_about_new_build(context, env, spec, choice.build)
    return choice


def solve_env(context: ResolveContext, env: EnvSpec, installed: InstalledEnv | None) -> Env:
    """Choose the env's Python and its frameworks' builds. What is installed stays if it fits."""
    python = _starting_python(env, installed)
    python.preferred = preferred_python(env, context.facts)
    context.warnings += [f"env {env.name}: {note}" for note in env.notes]

    # The frameworks with the fewest Pythons and CUDAs go first, and narrow the choice for the rest.
    options: list[tuple[FrameworkSpec, list[Build]]] = []
    for declared in sorted(env.frameworks, key=lambda spec: definition_of(spec.name).turn):
        spec = suited_to_host(context, env, declared)
        builds = candidates(context, env, spec, installed, python.settled)
        builds = _fitting_python(context, env, spec, builds, python)
        builds = fitting_users_pins(context, env, spec, builds, python.settled)
        _narrow_python(python, spec, builds)
        options.append((spec, builds))

    frameworks: list[Framework] = []
    for spec, builds in options:
        fitting = prefer(builds, python.allows)
        choice = _choose_build(context, env, spec, fitting, installed_build(spec, installed), frameworks)
        _warn_about_own_cudnn(context, env, choice.build)
        framework = with_requirements(context, env, spec, choice.build, _settle_python(python, choice.build))
        frameworks.append(replace(framework, reason=choice.reason))

    if len(frameworks) > 1 and context.on_gpu:
        context.warnings.append(f"env {env.name}: two frameworks may need different cuDNNs; one env each is safer")
    check_channels(context, env, frameworks)
    best = best_python(prefer(python.possible, lambda version: version == python.preferred))
    return Env(
        name=env.name,
        python=python.settled or best,
        frameworks=tuple(frameworks),
        python_reason=python.reason or "the default",
        commit=env.repo.commit if env.repo else "",
    )
