"""What to ask pip and conda for, so that they install one build and no other."""

from dataclasses import replace

from provision.model.conda_spec import CondaSpec
from provision.model.frameworks import CONDA_NAMES
from provision.model.pip_spec import name_of
from provision.model.settings import CPU, PIP, WHEEL, EnvWish, FrameworkWish
from provision.model.stack import Framework
from provision.model.versions import matches
from provision.stack import torch_builds
from provision.stack.builds import Build
from provision.stack.situation import Situation
from provision.stack.undeclared_needs import undeclared_pins


def _companions(wish: FrameworkWish, build: Build, python: str) -> tuple[tuple[str, str], ...]:
    usual = dict(build.framework.companions)
    if wish.companions is not None:
        return tuple(
            (name, version if version[:1].isdigit() else usual.get(name, ""))
            for name, version in wish.companions.items()
        )
    lacking = [name for name, without in build.lacks_companions if matches(python, without)]
    return tuple((name, version) for name, version in usual.items() if name not in lacking)


def _companion_ranges(wish: FrameworkWish, framework: Framework) -> list[str]:
    """Return the file's ranges for the companions whose version the tables do not give."""
    listed = wish.companions or {}
    return [name + listed[name] for name, version in framework.companions if listed.get(name) and not version]


def with_requirements(situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build, python: str) -> Framework:
    framework = replace(build.framework, companions=_companions(wish, build, python))
    pip, conda = list(framework.pip), list(framework.conda)
    pins = [*undeclared_pins(situation, env, wish, build, python), *_companion_ranges(wish, framework)]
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
