"""What to ask pip and conda for, so that they install one build and no other."""

from dataclasses import replace

from packaging.requirements import Requirement

from provision.model.conda_spec import CondaSpec
from provision.model.frameworks import CONDA_NAMES
from provision.model.pip_spec import name_of, parse
from provision.model.settings import CPU, PIP, WHEEL, EnvWish, FrameworkWish
from provision.model.stack import Framework
from provision.model.versions import major, matches
from provision.stack import torch_builds
from provision.stack.builds import Build
from provision.stack.cudnn_limits import newest_for_cards
from provision.stack.situation import Situation


def _companions(wish: FrameworkWish, build: Build, python: str) -> tuple[tuple[str, str], ...]:
    usual = dict(build.framework.companions)
    if wish.companions is not None:
        return tuple((name, version or usual.get(name, "")) for name, version in wish.companions.items())
    lacking = [name for name, without in build.lacks_companions if matches(python, without)]
    return tuple((name, version) for name, version in usual.items() if name not in lacking)


def _excludes(spec: str, pin: Requirement) -> bool:
    """Two ranges that meet do so at, or just above, one of their bounds."""
    if not (theirs := parse(spec)) or name_of(spec) != pin.name:
        return False
    both = theirs.specifier & pin.specifier
    bounds = [
        clause.version.removesuffix(".*") for clause in both if clause.version.replace(".", "").strip("*").isdigit()
    ]
    return not any(both.contains(version + end) for version in ("0", *bounds) for end in ("", ".0.0.1"))


def _undeclared_pins(situation: Situation, env: EnvWish, build: Build) -> list[str]:
    """Where the user pins the same package to one version, theirs stands."""
    pins, last = list(build.pins), newest_for_cards(situation.tables, situation.cards)
    if build.takes_newest_cudnn and last:
        pins.append(f"nvidia-cudnn-cu{major(build.framework.cuda or '0')}=={last}")
    theirs = {spec.name: spec.pinned for spec in map(CondaSpec.parse, env.conda)}
    theirs |= {str(name_of(spec)): spec.partition("==")[2].split(";")[0].strip(" =.*") for spec in env.pip}
    for pin in map(Requirement, list(pins)):
        if version := theirs.get(pin.name):
            pins = [other for other in pins if name_of(other) != pin.name]
            if not CondaSpec.parse(str(pin)).met_by({pin.name: (version, "")}):
                label = f"{build.framework.name} {build.version}"
                situation.warnings.append(f"env {env.name}: {label} needs {pin}, and {pin.name} is pinned to {version}")
        elif clash := next((spec for spec in env.pip if _excludes(spec, pin)), None):
            pins = [other for other in pins if name_of(other) != pin.name]
            label = f"{build.framework.name} {build.version}"
            situation.warnings.append(f"env {env.name}: {label} needs {pin}, and {clash} is asked for")
    return pins


def with_requirements(situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build, python: str) -> Framework:
    framework = replace(build.framework, companions=_companions(wish, build, python))
    pip, conda, pins = list(framework.pip), list(framework.conda), _undeclared_pins(situation, env, build)
    if framework.source in (PIP, WHEEL):
        if (framework.name, framework.source) == ("torch", PIP):
            pip = [torch_builds.pin("torch", framework.version, framework)]
        for name, version in framework.companions:
            exact = version and framework.source == PIP
            pip.append(torch_builds.pin(name, version, framework) if exact else name + f"=={version}" * bool(version))
        pip += pins
    else:
        conda += [
            f"{framework.source}::{name}" + f"={version}" * bool(version) for name, version in framework.companions
        ]
        framework = replace(framework, conda_constraints=(*framework.conda_constraints, *pins))
    # The file's own lines hold only for the build that it was written for.
    named = wish.build or wish.likely_build
    if named == framework.build or (framework.build != CPU and (wish.name != "torch" or (not named and build.default))):
        own = [
            spec
            for spec in wish.conda
            if framework.source != PIP or not CondaSpec.parse(spec).name.startswith(wish.name)
        ]
        listed = {CondaSpec.parse(spec).name for spec in own}
        if wish.name != "jax" and listed & set(CONDA_NAMES[wish.name]):  # they are names for one thing
            listed |= set(CONDA_NAMES[wish.name])
        conda = [*(spec for spec in conda if CondaSpec.parse(spec).name not in listed), *own]
        pip = [*(spec for spec in pip if name_of(spec) not in set(map(name_of, wish.pip))), *wish.pip]
    return replace(framework, pip=tuple(pip), conda=tuple(conda))
