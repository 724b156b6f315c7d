"""What a build needs and does not declare, against what the user asks of those packages."""

from collections.abc import Iterator
from functools import partial

from packaging.requirements import Requirement

from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import Problem
from provision.model.settings import EnvWish, FrameworkWish
from provision.model.versions import major
from provision.stack.builds import Build
from provision.stack.cudnn_limits import newest_for_cards
from provision.stack.situation import Situation, problem


def _limits(situation: Situation, build: Build) -> Iterator[tuple[Requirement, str]]:
    """Yield each limit, with the requirement that keeps to it."""
    for pin in build.pins:
        yield Requirement(pin), pin
    last = newest_for_cards(situation.tables, situation.cards)
    if build.takes_newest_cudnn and last:
        name = f"nvidia-cudnn-cu{major(build.framework.cuda or '0')}"
        yield Requirement(f"{name}<={last}"), f"{name}=={last}"


def _users_specs(env: EnvWish, wish: FrameworkWish, name: str) -> tuple[list[str], list[str]]:
    """Return the conda and the pip specs for one package. pip installs last, so its own stand alone."""
    pip = [spec for spec in (*env.pip, *env.pip_constraints, *wish.pip) if pip_spec.name_of(spec) == name]
    conda = [spec for spec in env.conda if CondaSpec.parse(spec).name == name]
    if any(Requirement(spec).specifier for spec in pip if spec in env.pip):
        return [], pip
    return conda, pip


def _against(limit: Requirement, env: EnvWish, wish: FrameworkWish, python: str | None) -> str | None:
    """Return the user's spec that cannot hold within the limit, if there is one."""
    conda, pip = _users_specs(env, wish, limit.name)
    for spec in conda:
        if not CondaSpec.parse(spec).overlaps(CondaSpec.parse(str(limit))):
            return spec
    for spec in pip:
        theirs = Requirement(spec)
        if "python" in str(theirs.marker) and python is None:
            continue
        if pip_spec.applies(theirs, python) and not pip_spec.can_both_hold(theirs.specifier, limit.specifier):
            return spec
    return None


def _conflict(
    situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build, python: str | None
) -> Problem | None:
    for limit, _ in _limits(situation, build):
        if spec := _against(limit, env, wish, python):
            label = f"{wish.name} {build.version}"
            return problem(
                f"{label} does not work with {spec}",
                [wish.cite, env.cites.get(spec, env.cite)],
                f"{label} needs {limit} on this host, though it does not declare that",
                hint=f"to keep {label}, ask for `{limit}`",
            )
    return None


def fitting_users_pins(
    situation: Situation, env: EnvWish, wish: FrameworkWish, builds: list[Build], python: str | None
) -> list[Build]:
    """Return the builds that work with the env's other packages. `python` is None until it is settled."""
    conflict_of = partial(_conflict, situation, env, wish, python=python)
    fitting = [build for build in builds if not conflict_of(build)]
    if not fitting and (conflict := conflict_of(builds[-1])):
        situation.refuse(conflict)
    return fitting or builds


def undeclared_pins(situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build, python: str) -> list[str]:
    """Return the requirements to add. Where the user pins a package to one version, theirs stands."""
    fitting_users_pins(situation, env, wish, [build], python)
    pins = []
    for limit, pin in _limits(situation, build):
        conda, pip = _users_specs(env, wish, limit.name)
        is_pinned = any(CondaSpec.parse(spec).pinned for spec in conda)
        for spec in pip:
            theirs = Requirement(spec)
            is_pinned = is_pinned or (
                spec in env.pip and "==" in str(theirs.specifier) and pip_spec.applies(theirs, python)
            )
        if not is_pinned and not _against(limit, env, wish, python):
            pins.append(pin)
    return pins
