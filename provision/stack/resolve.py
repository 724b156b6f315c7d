"""A host's settings and facts to a stack, or to the conflict that rules one out."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from provision.model.errors import InputError
from provision.model.facts import Facts
from provision.model.settings import AUTO, UNMANAGED, CudnnWish, Settings
from provision.model.stack import Driver, Env, Stack, Toolkit
from provision.stack import drivers
from provision.stack.cards import identify
from provision.stack.conda_homes import installed_env
from provision.stack.cudnn import fits_toolkit, solve_cudnn
from provision.stack.envs import solve_env
from provision.stack.situation import Situation, problem
from provision.stack.toolkits import solve_toolkits


def _with_toolkit(env: Env, toolkits: list[Toolkit]) -> Env:
    usable = [version for framework in env.frameworks for version in framework.system_cuda]
    return replace(env, toolkit=next((t.version for t in toolkits if t.version in usable), None))


def _solve(situation: Situation, options: list[drivers.Option]) -> Stack:
    settings, facts = situation.settings, situation.facts
    situation = replace(situation, warnings=list(situation.warnings))
    if options:
        drivers.set_ceiling(situation, options)
    envs = [solve_env(situation, env, installed_env(settings, facts, env)) for env in settings.envs]
    pairs = solve_toolkits(situation, envs)
    envs = [_with_toolkit(env, [toolkit for _, toolkit in pairs]) for env in envs]
    toolkits: list[Toolkit] = []
    for wish, toolkit in pairs:
        # The host's `cudnn` is for the default toolkit, and for the others where it has a build for them.
        shared = not toolkits or fits_toolkit(settings.cudnn, toolkit.version)
        cudnn = wish.cudnn or (settings.cudnn if shared else CudnnWish())
        needs = [f for env in envs if env.toolkit == toolkit.version for f in env.frameworks if f.cudnn]
        toolkits.append(replace(toolkit, cudnn=solve_cudnn(situation, cudnn, toolkit, needs, len(pairs) == 1)))
    versions = [t.version for t in toolkits] + [f.cuda for env in envs for f in env.frameworks if f.cuda]
    driver: Driver | None = drivers.choose(situation, options, versions) if options else None
    for toolkit in toolkits if driver and driver.kept else ():
        if not situation.driver_runs(toolkit.version, native=True):
            situation.warnings.append(
                f"the driver is older than CUDA {toolkit.version}, so it runs that toolkit's machine code but not "
                "its PTX; compile with `nvcc -arch`, or name a newer `driver`"
            )
    counts = Counter(identify(gpu).name for gpu in facts.gpus)
    gpus = tuple(name if count == 1 else f"{count} x {name}" for name, count in counts.items())
    return Stack(gpus, driver, tuple(toolkits), tuple(envs), tuple(dict.fromkeys(situation.warnings)))


def _check_host(situation: Situation) -> None:
    settings, facts = situation.settings, situation.facts
    named = settings.driver.version not in (AUTO, UNMANAGED)
    if not facts.gpus and settings.gpu == AUTO and (named or facts.driver):
        cause = "the inventory names a driver" if named else "a driver is installed"
        hint = "check the card's seating and power; if the host is meant to have none, set `gpu: none`"
        raise InputError(problem("no NVIDIA GPU is on the PCI bus", [settings.driver.cite], cause, hint=hint))
    situation.warnings += [
        f"{c.name} is not in the tables; nothing is checked against it" for c in situation.cards if not c.architecture
    ]
    if facts.nvswitch and situation.on_gpu and not any(n.startswith("nvidia-fabricmanager") for n in facts.packages):
        situation.warnings.append("this host has NVSwitch: CUDA needs Fabric Manager, which you must install yourself")


def resolve(settings: Settings, facts: Facts) -> Stack:
    on_gpu = bool(facts.gpus) and settings.gpu == AUTO
    cards = list(dict.fromkeys(identify(gpu) for gpu in facts.gpus)) if on_gpu else []
    situation = Situation(settings, facts, cards, on_gpu)
    _check_host(situation)
    kept = drivers.installed_option(situation) if on_gpu else None
    if not on_gpu or settings.driver.version == UNMANAGED:
        return _solve(situation, [kept] if kept else [])
    if kept and settings.driver.version != AUTO:
        return _solve(situation, [kept])
    if kept:
        # Even `compatibility: warn` should not keep a driver that is too old when a newer one would do.
        with suppress(InputError):
            return _solve(replace(situation, settings=replace(settings, compatibility="strict")), [kept])
        if kept.source in ("runfile", "foreign"):
            return _solve(situation, [kept])
    return _solve(situation, drivers.new_options(situation))


def check_without_host(settings: Settings) -> None:
    """Raises the conflicts that no card and no Ubuntu release could mend."""
    situation = Situation(settings, Facts(), [], settings.gpu == AUTO)
    named = settings.driver.version != UNMANAGED and situation.on_gpu
    _solve(situation, drivers.new_options(situation) if named else [])
