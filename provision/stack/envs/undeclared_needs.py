"""What a build needs and does not declare, against what the user asks of those packages."""

from typing import NamedTuple

from packaging.requirements import Requirement

from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Problem
from provision.model.settings import EnvSpec, FrameworkSpec
from provision.model.versions import Version
from provision.stack.context import ResolveContext, problem
from provision.stack.frameworks.builds import Build
from provision.stack.nvidia.cudnn_limits import newest_for_cards


class _Need(NamedTuple):
    limit: Requirement  # the versions of a package that the build works with
    pin: str  # the requirement that keeps to the limit


class _UsersSpecs(NamedTuple):
    conda: list[str]
    pip: list[str]


def _needs(context: ResolveContext, build: Build) -> list[_Need]:
    needs = [_Need(Requirement(pin), pin) for pin in build.pins]
    if not build.takes_newest_cudnn:
        return needs
    if last_cudnn := newest_for_cards(context.tables, context.cards):
        package = f"nvidia-cudnn-cu{Version(build.framework.cuda or '0').major}"
        needs.append(_Need(Requirement(f"{package}<={last_cudnn}"), f"{package}=={last_cudnn}"))
    return needs


def _users_specs(env: EnvSpec, spec: FrameworkSpec, package: str) -> _UsersSpecs:
    """Return what the user asks of one package. pip installs last, so a version in `pip` stands alone."""
    pip = [text for text in (*env.pip, *env.pip_constraints, *spec.pip) if pip_spec.name_of(text) == package]
    if any(Requirement(text).specifier for text in pip if text in env.pip):
        return _UsersSpecs([], pip)
    conda = [text for text in env.conda if CondaSpec.parse(text).name == package]
    return _UsersSpecs(conda, pip)


def _contradicting_spec(limit: Requirement, env: EnvSpec, spec: FrameworkSpec, python: str | None) -> str | None:
    """Return the user's spec that cannot hold within the limit, if there is one."""
    users = _users_specs(env, spec, limit.name)
    for text in users.conda:
        if not CondaSpec.parse(text).overlaps(CondaSpec.parse(str(limit))):
            return text
    for text in users.pip:
        theirs = Requirement(text)
        if python is None and "python" in str(theirs.marker):
            continue  # whether it applies is not known yet
        if pip_spec.applies(theirs, python) and not pip_spec.can_both_hold(theirs.specifier, limit.specifier):
            return text
    return None


def _conflict(
    context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, build: Build, python: str | None
) -> Problem | None:
    for need in _needs(context, build):
        contradicting = _contradicting_spec(need.limit, env, spec, python)
        if contradicting:
            label = f"{spec.name} {build.version}"
            return problem(
                f"{label} does not work with {contradicting}",
                [spec.cite, env.cites.get(contradicting, env.cite)],
                f"{label} needs {need.limit} on this host, though it does not declare that",
                hint=f"to keep {label}, ask for `{need.limit}`",
            )
    return None


def fitting_users_pins(
    context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, builds: list[Build], python: str | None
) -> list[Build]:
    """Return the builds that work with the env's other packages. `python` is None until it is settled."""
    fitting = [build for build in builds if not _conflict(context, env, spec, build, python)]
    if fitting:
        return fitting
    if conflict := _conflict(context, env, spec, builds[-1], python):
        context.refuse(conflict)
    return builds


def _is_pinned_by_user(env: EnvSpec, spec: FrameworkSpec, package: str, python: str) -> bool:
    users = _users_specs(env, spec, package)
    if any(CondaSpec.parse(text).pinned for text in users.conda):
        return True
    for text in users.pip:
        theirs = Requirement(text)
        if text in env.pip and "==" in str(theirs.specifier) and pip_spec.applies(theirs, python):
            return True
    return False


def undeclared_pins(context: ResolveContext, env: EnvSpec, spec: FrameworkSpec, build: Build, python: str) -> list[str]:
    """Return the requirements to add. Where the user pins a package to one version, theirs stands."""
    # A requirement with a marker can be judged only now that the Python is settled.
    if conflict := _conflict(context, env, spec, build, python):
        context.refuse(conflict)
    pins = []
    for need in _needs(context, build):
        if _is_pinned_by_user(env, spec, need.limit.name, python):
            continue
        if not _contradicting_spec(need.limit, env, spec, python):
            pins.append(need.pin)
    return pins
