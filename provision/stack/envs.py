"""Each env's Python, and one build of each of its frameworks."""

from dataclasses import replace
from functools import partial

from provision.model.conda_spec import is_gated
from provision.model.errors import InputError
from provision.model.facts import InstalledEnv
from provision.model.frameworks import cuda_of_build
from provision.model.settings import AUTO, CPU, LATEST, WHEEL, EnvWish, FrameworkWish
from provision.model.stack import Env, Framework
from provision.model.versions import at_least, cut, major, numbers, span
from provision.model.wheels import DEFAULT_PYTHON, PYTHONS, best_python
from provision.stack.builds import Build
from provision.stack.candidates import asked, candidates, installed_build
from provision.stack.catalogue import is_catalogued
from provision.stack.channels import channels_of
from provision.stack.cudnn_limits import range_limit
from provision.stack.requirements import with_requirements
from provision.stack.situation import Conflict, Situation, prefer, problem
from provision.stack.undeclared_needs import fitting_users_pins


def _pythons(builds: list[Build]) -> list[str]:
    return sorted({python for build in builds for python in build.pythons}, key=numbers)


def _fitting_python(
    situation: Situation, env: EnvWish, wish: FrameworkWish, builds: list[Build], pythons: list[str], origin: str
) -> list[Build]:
    if not wish.wheel and not is_catalogued(situation.tables, wish.name, wish.source):
        if not builds[0].pythons and len(pythons) > 1 and not env.python_choices:
            hint = "name it with `python`"
            raise InputError(problem(f"the Python for {asked(wish)} is not known", [wish.cite], hint=hint))
        return builds  # the channel may build for more Pythons than PyPI has
    kind = "its tag is for" if wish.wheel else "the builds that fit are for"
    message = f"{asked(wish)} {'does not install on' if wish.wheel else 'has no build for'} Python {span(pythons)}"
    conflict = partial(
        problem,
        message,
        [env.python_cite, wish.cite],
        f"{kind} Python {span(_pythons(builds)) or 'none known'}",
        origin,
    )
    return situation.narrow(builds, lambda build: set(pythons) & set(build.pythons), conflict)


def _is_installed(build: Build, have: tuple[str, str | None]) -> bool:
    same_build = have[1] == build.framework.build if have[1] else build.default or build.framework.source == WHEEL
    return have[0] == build.version and same_build


def _nearest_lower(builds: list[Build], cuda: str) -> Build:
    lower = [build for build in builds if at_least(cuda + ".99", build.framework.cuda or "0")]
    return lower[-1] if lower else builds[0]


def _pick(
    situation: Situation,
    wish: FrameworkWish,
    builds: list[Build],
    have: tuple[str, str | None] | None,
    peers: list[str],
) -> tuple[Build, str]:
    """`peers` are the CUDA versions of the env's other frameworks."""
    if kept := [build for build in builds if have and _is_installed(build, have)]:
        return kept[0], "it is installed"
    likely = cuda_of_build(wish.build or wish.likely_build)
    builds = prefer(
        builds,
        lambda b: situation.settings.conda.accept_tos or not any(map(is_gated, b.framework.channels)),
        lambda b: not range_limit(situation.tables, situation.cards, b.own_cudnn),
        lambda b: all(major(b.framework.cuda or "0") == major(cuda) for cuda in peers),
        lambda b: b.framework.cuda == likely,
    )
    builds = [build for build in builds if build.version == builds[-1].version]
    reason = "the newest release that fits" if wish.version == LATEST else "as asked"
    if builds[-1].version == LATEST:
        reason = f"the newest that {wish.source} has for this host"
    if builds[-1].framework.build == CPU:
        return builds[-1], reason + "; a CPU build, since the host has no GPU to use" * (not situation.on_gpu)
    wanted = likely or next(iter(situation.declared_toolkits), None)
    if wanted and (len(builds) > 1 or (wish.name == "torch" and builds[0].framework.cuda not in (None, wanted))):
        return _nearest_lower(builds, wanted), f"{reason}; the build nearest to CUDA {wanted}"
    native = prefer(builds, lambda b: situation.driver_runs(b.framework.cuda, native=True), lambda b: b.default)
    only = len(builds) == 1 and not likely and not wish.wheel and native[-1].framework.cuda and not native[-1].default
    return native[-1], reason + "; the one build that fits" * bool(only)


def _advise(situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build, is_new: bool) -> None:
    framework, where = build.framework, f"env {env.name}: "
    label = f"{framework.name} {framework.label}"
    if is_new and build.unverified:
        situation.unverified.append(label)
    named = wish.build or wish.likely_build
    if is_new and wish.companions is not None and wish.name == "torch" and named not in (None, framework.build):
        situation.warnings.append(f"{where}the file's {named} build does not exist or fit; {framework.build} is used")
    if build.own_cudnn and (limit := range_limit(situation.tables, situation.cards, build.own_cudnn)):
        remedy = "convolutions may fail"
        situation.warnings.append(f"{where}{label} brings cuDNN {cut(build.own_cudnn[0], 2)}, and {limit}; {remedy}")
    on_ada = any(card.capability == "8.9" for card in situation.cards)
    if is_new and on_ada and framework.name == "torch" and not at_least(framework.cuda or "99", "11.8"):
        remedy = "kernels compiled at run time, and some FFTs, are reported to fail on Ada cards"
        situation.warnings.append(f"{where}{label} is built for a CUDA before 11.8; {remedy}")


def _check_channels(situation: Situation, env: EnvWish, frameworks: tuple[Framework, ...]) -> None:
    cites = {wish.name: wish.cite for wish in env.frameworks}
    for framework in frameworks:
        others = [
            c for c in (*env.channels, *(c for f in frameworks for c in f.channels)) if c not in framework.channels
        ]
        if framework.exclusive and others:
            cause = (
                f"built against {framework.source}' libraries, it fails with an undefined symbol on another channel's"
            )
            message = f"{framework.name} from {framework.source} cannot share an env with the channel {others[0]}"
            hint = f"give {framework.name} an env of its own, with no `channels`"
            situation.refuse(problem(message, [cites[framework.name]], cause.replace("forge'", "forge's"), hint=hint))
    gated = next(filter(is_gated, channels_of(situation.settings, env, frameworks)), None)
    if gated and not situation.settings.conda.accept_tos:
        needing = [cites[f.name] for f in frameworks if gated in f.channels]
        hint = "read Anaconda's terms and set `conda: {accept_tos: true}`"
        hint += "" if needing else ", or replace the file's channels with `channels`"
        message = f"the env `{env.name}` needs the channel `{gated}`, which is under Anaconda's Terms of Service"
        raise Conflict(problem(message, needing or [env.cite], hint=hint))


def _starting_pythons(env: EnvWish, installed: InstalledEnv | None) -> tuple[str | None, list[str], str, str]:
    """The Python if it is settled, those that it may be, the reason, and the cause for a conflict."""
    if env.python == AUTO:  # only while searching for fixes
        return None, list(PYTHONS), "", ""
    if env.python:
        return env.python, [cut(env.python, 2)], "as asked", ""
    have = cut(installed.python, 2) if installed and installed.python else None
    if have and have in (env.python_choices or [have]):
        return have, [have], "it is installed", f"the env `{env.name}` has Python {have}"
    allowed = list(env.python_choices or PYTHONS)
    return None, allowed, "", f"the file is for Python {span(allowed)}" * bool(env.python_choices)


def solve_env(situation: Situation, env: EnvWish, installed: InstalledEnv | None) -> Env:
    python, pythons, python_reason, origin = _starting_pythons(env, installed)
    situation.warnings += [f"env {env.name}: {note}" for note in env.notes]
    options: list[tuple[FrameworkWish, list[Build]]] = []
    # The frameworks with the fewer Pythons and CUDAs go first, and narrow the choice for the rest.
    for wish in sorted(env.frameworks, key=lambda wish: ("caffe", "tensorflow", "jax", "torch").index(wish.name)):
        wish, builds = candidates(situation, env, wish, installed, python)
        builds = _fitting_python(situation, env, wish, builds, pythons, origin)
        builds = fitting_users_pins(situation, env, wish, builds, python)
        pythons = prefer(pythons, _pythons(builds).__contains__)
        origin = origin if python else f"{wish.name} in the same env needs Python {span(pythons)}"
        options.append((wish, builds))
    frameworks: list[Framework] = []
    for wish, builds in options:
        fitting = prefer(builds, lambda build, pythons=pythons: set(pythons) & set(build.pythons))  # type: ignore[misc]
        have = installed_build(wish, installed)
        build, reason = _pick(situation, wish, fitting, have, [f.cuda for f in frameworks if f.cuda])
        lacking = {without for _, without in build.lacks_companions}
        pythons = [best_python(prefer(pythons, build.pythons.__contains__, lambda p, x=lacking: p not in x))]  # type: ignore[misc]
        if not python_reason and pythons != [DEFAULT_PYTHON]:
            python_reason = f"the nearest to {DEFAULT_PYTHON} that {wish.name} {build.version} has"
        _advise(situation, env, wish, build, not (have and _is_installed(build, have)))
        frameworks.append(replace(with_requirements(situation, env, wish, build, pythons[0]), reason=reason))
    if len(frameworks) > 1 and situation.on_gpu:
        situation.warnings.append(f"env {env.name}: two frameworks may need different cuDNNs; one env each is safer")
    _check_channels(situation, env, tuple(frameworks))
    return Env(env.name, python or best_python(pythons), tuple(frameworks), None, python_reason or "the default")
