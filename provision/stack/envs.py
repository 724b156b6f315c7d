"""Each env's Python and framework builds."""

from dataclasses import replace
from functools import partial

from provision.model.errors import InputError, Problem
from provision.model.facts import InstalledEnv
from provision.model.settings import AUTO, LATEST, UNMANAGED, EnvWish, FrameworkWish
from provision.model.stack import Env, Framework
from provision.model.versions import at_least, cut, matches, numbers
from provision.stack.builds import Build, builds_of
from provision.stack.situation import Situation, prefer, problem, span
from provision.stack.tables import table, toolkit_row

DEFAULT_PYTHON = "3.12"


def _versions(builds: list[Build]) -> list[str]:
    return list(dict.fromkeys(build.version for build in builds))


def _pythons(builds: list[Build]) -> list[str]:
    return sorted({python for build in builds for python in build.pythons}, key=numbers)


def _declared_toolkits(situation: Situation) -> list[str]:
    return [wish.version for wish in situation.settings.toolkits if wish.version not in (AUTO, UNMANAGED)]


def _has_toolkit(situation: Situation, build: Build) -> bool:
    """Whether the host has, or may get, a toolkit that the build can load."""
    usable, facts = build.framework.system_cuda, situation.facts
    if declared := _declared_toolkits(situation):
        return not usable or any(matches(version, wanted) for version in usable for wanted in declared)
    if not usable or facts.release is None or any(toolkit.version in usable for toolkit in facts.toolkits):
        return True
    may_install = situation.settings.toolkits[0].version == AUTO
    return may_install and any(facts.release in (toolkit_row(version) or {})["ubuntu"] for version in usable)


def _toolkit_conflict(situation: Situation, wish: FrameworkWish, build: Build) -> Problem:
    needed, declared = build.framework.cuda, _declared_toolkits(situation)
    cites = [situation.settings.toolkits[0].cite, wish.cite]
    cause = f"{wish.name} {build.version} loads the system's CUDA {span(list(build.framework.system_cuda))}"
    if declared:
        hint = f"set `cuda: {needed}`, or `cuda: [{', '.join(declared)}, {needed}]` to keep both"
        return problem(f"{wish.name} {build.version} cannot run on CUDA {span(declared)}", cites, cause, hint=hint)
    hint = f"choose a newer {wish.name}, or install that toolkit yourself"
    lack = f"the host has none, and none can be installed on Ubuntu {situation.facts.release} as `cuda` is set"
    return problem(f"{wish.name} {build.version} has no toolkit to load", cites, cause, lack, hint=hint)


def _candidates(situation: Situation, env: EnvWish, wish: FrameworkWish, python: str | None) -> list[Build]:
    everything = builds_of(wish.name, situation.on_gpu)
    label, glibc = f"{wish.name} {wish.version}", situation.facts.glibc
    builds = [build for build in everything if wish.version == LATEST or matches(build.version, wish.version)]
    if not builds:
        older = [version for version in _versions(everything) if numbers(version) < numbers(wish.version)]
        nearest = (older or _versions(everything)[:1])[-1]
        raise InputError(problem(f"{label} is not a known release", [wish.cite], hint=f"the nearest is {nearest}"))
    for card in situation.cards:
        runs = _versions([build for build in everything if build.runs_on(card)])
        hint = f"{wish.name} {span(runs)} can" if runs else f"no {wish.name} release supports this card"
        conflict = partial(problem, f"{label} cannot run on {card}", [wish.cite], hint=hint)
        builds = situation.narrow(builds, lambda build, card=card: build.runs_on(card), conflict)  # type: ignore[misc]
    if glibc:
        fit = _versions([build for build in everything if at_least(glibc, build.glibc)])
        message = f"{label} needs glibc {builds[0].glibc}, and the host has {glibc}"
        hint = f"choose {fit[-1]} or older, or upgrade Ubuntu" if fit else "upgrade Ubuntu"
        conflict = partial(problem, message, [wish.cite], hint=hint)
        builds = situation.narrow(builds, lambda build: at_least(glibc, build.glibc), conflict)
    builds = situation.narrow(
        builds,
        lambda build: situation.driver_runs(build.framework.cuda),
        lambda: situation.driver_conflict(label, builds[0].framework.cuda or "", wish.cite),
    )
    builds = situation.narrow(
        builds, partial(_has_toolkit, situation), partial(_toolkit_conflict, situation, wish, builds[-1])
    )
    if python:
        causes = [f"the builds that fit are for Python {span(_pythons(builds))}"]
        causes += [] if env.python else [f"the env `{env.name}` has Python {python}"]
        hint = f"set `python: {_best_python(builds)}`" if env.python else "give the env a new name, or remove it"
        message = f"{label} has no build for Python {python}"
        conflict = partial(problem, message, [env.python_cite, wish.cite], *causes, hint=hint)
        builds = situation.narrow(builds, lambda build: cut(python, 2) in build.pythons, conflict)
    return builds


def _best_python(builds: list[Build]) -> str:
    newest = [build for build in builds if build.version == builds[-1].version]
    lacking = {python for build in newest for _, python in build.lacks_companions}
    pythons = prefer(_pythons(newest), lambda python: python not in lacking)
    mature = [python for python in pythons if at_least(DEFAULT_PYTHON, python)]
    return mature[-1] if mature else pythons[0]


def _installed_version(wish: FrameworkWish, installed: InstalledEnv | None) -> str | None:
    names = ["torch"] if wish.name == "torch" else ["tensorflow-gpu", "tensorflow", "tensorflow-cpu"]
    return next((installed.pip[name] for name in names if installed and name in installed.pip), None)


def _is_installed(build: Build, version: str) -> bool:
    number, _, local = version.partition("+")
    return number == build.version and (local == build.framework.build if local else build.default)


def _pick(situation: Situation, wish: FrameworkWish, builds: list[Build], have: str | None) -> tuple[Build, str]:
    if kept := [build for build in builds if have and _is_installed(build, have)]:
        framework = kept[0].framework
        pins = (f"torch==={have}", *framework.pip[1:]) if have and "+" in have else framework.pip
        return replace(kept[0], framework=replace(framework, pip=pins)), "it is installed"
    builds = [build for build in builds if build.version == builds[-1].version]
    reason = "the newest release that fits" if wish.version == LATEST else "as the inventory asks"
    if not situation.on_gpu:
        return builds[-1], f"{reason}; a CPU build, since the host has no GPU to use"
    if (declared := _declared_toolkits(situation)) and len(builds) > 1:
        lower = [build for build in builds if at_least(declared[0] + ".99", build.framework.cuda or "0")]
        return (lower[-1] if lower else builds[0]), f"{reason}; the build nearest to CUDA {declared[0]}"
    native = prefer(builds, lambda b: situation.driver_runs(b.framework.cuda, native=True), lambda b: b.default)
    return native[-1], reason


def _outside_the_tables(situation: Situation, wish: FrameworkWish, have: str | None) -> Framework | None:
    """An installed release that is newer than the tables stays; `verify` tells whether it works."""
    known = builds_of(wish.name, situation.on_gpu)
    if not have or numbers(have.partition("+")[0])[:3] <= numbers(known[-1].version):
        return None
    if (wish.version != LATEST and not matches(have, wish.version)) or (situation.on_gpu and "+cpu" in have):
        return None
    version, _, build = have.partition("+")
    return Framework(wish.name, version, build or "unknown", None, "it is installed, and newer than the tables")


def _from_conda_forge(situation: Situation, wish: FrameworkWish, installed: InstalledEnv | None) -> Framework:
    if situation.on_gpu and situation.facts.release is not None:
        hint = "remove `source`, so that a CUDA build comes from pip"
        raise InputError(problem("torch from conda-forge is not supported yet on a GPU host", [wish.cite], hint=hint))
    # conda-forge builds each release itself, so its solver, not the tables, says what exists.
    spec = "pytorch-cpu" if wish.version == LATEST else f"pytorch-cpu={wish.version}"
    have = installed.conda.get("pytorch-cpu", ("", ""))[0] if installed else ""
    version = have if have and (wish.version == LATEST or matches(have, wish.version)) else wish.version
    reason = "a CPU build from conda-forge, since the host has no GPU to use"
    return Framework("torch", version, "cpu", None, reason, conda=(spec, "torchvision"), companions=("torchvision",))


def _tensorflow_extras(situation: Situation, framework: Framework) -> Framework:
    """From 2.20 its extra takes any cuDNN 9, and the later ones have no code for old cards."""
    rule = next(r for r in table("cudnn", "gpus") if "below_cc" in r)
    old = any(card.capability and not at_least(card.capability, rule["below_cc"]) for card in situation.cards)
    if framework.name == "tensorflow" and old and at_least(framework.version, "2.20"):
        return replace(framework, pip=(*framework.pip, f"nvidia-cudnn-cu12=={rule['last']}"))
    return framework


def solve_env(situation: Situation, env: EnvWish, installed: InstalledEnv | None) -> Env:
    python = env.python or (cut(installed.python, 2) if installed and installed.python else None)
    frameworks = []
    # TensorFlow first: it has the fewer Pythons.
    for wish in sorted(env.frameworks, key=lambda wish: wish.name):
        have = _installed_version(wish, installed)
        if wish.source == "conda-forge":
            frameworks.append(_from_conda_forge(situation, wish, installed))
        elif unknown := _outside_the_tables(situation, wish, have):
            frameworks.append(unknown)
        elif situation.facts.arch != "x86_64":
            message = f"choosing a {wish.name} build is not supported yet on {situation.facts.arch}"
            raise InputError(problem(message, [wish.cite], hint="install it with a `pip` task in a role of your own"))
        else:
            build, reason = _pick(situation, wish, _candidates(situation, env, wish, python), have)
            python = python or _best_python([build])
            frameworks.append(_tensorflow_extras(situation, replace(build.for_python(python), reason=reason)))
    if len(frameworks) > 1 and situation.on_gpu:
        situation.warnings.append(f"env {env.name}: two frameworks may need different cuDNNs; one env each is safer")
    return Env(env.name, python or DEFAULT_PYTHON, tuple(frameworks))
