"""A host's settings and facts to a stack, or to the conflict that rules one out."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from provision.model.errors import InputError, Problem
from provision.model.facts import Facts
from provision.model.settings import AUTO, UNMANAGED, CudnnWish, Settings
from provision.model.stack import Driver, Env, Stack, Toolkit
from provision.model.versions import numbers, span
from provision.stack import drivers
from provision.stack.cards import identify
from provision.stack.conda_homes import installed_env
from provision.stack.cudnn import fits_toolkit, solve_cudnn
from provision.stack.envs import solve_env
from provision.stack.fixes import find_fixes, worded
from provision.stack.packaging import fabric_manager_packages
from provision.stack.situation import Conflict, Situation, problem
from provision.stack.tables import BUILT_IN, Tables
from provision.stack.toolkits import solve_toolkits


def _with_toolkit(env: Env, toolkits: list[Toolkit]) -> Env:
    usable = [version for framework in env.frameworks for version in framework.system_cuda]
    return replace(env, toolkit=next((t.version for t in toolkits if t.version in usable), None))


def _newest_cuda(situation: Situation, driver: Driver | None) -> str | None:
    if driver and not driver.kept:
        situation = replace(situation, ceiling=drivers.level(driver.version))
    rows = situation.tables.get("cuda", "toolkits") if situation.on_gpu else []
    usable = [r["cuda"] for r in rows if situation.runs(r["cuda"]) and situation.driver_runs(r["cuda"], native=True)]
    return next(reversed(usable), None)


def _solve(situation: Situation, options: list[drivers.Option]) -> Stack:
    settings, facts = situation.settings, situation.facts
    situation = replace(situation, warnings=list(situation.warnings), unverified=list(situation.unverified))
    if options:
        drivers.set_ceiling(situation, options)
    envs = [
        solve_env(situation, env, env.locked or installed_env(settings, facts, env)) for env in settings.present_envs
    ]
    pairs = solve_toolkits(situation, envs)
    envs = [_with_toolkit(env, [toolkit for _, toolkit in pairs]) for env in envs]
    toolkits: list[Toolkit] = []
    for wish, toolkit in pairs:
        needs = [f for env in envs if env.toolkit == toolkit.version for f in env.frameworks if f.cudnn]
        # The host's `cudnn` is for the default toolkit, and for the others where it suits them.
        shared = not toolkits or fits_toolkit(situation.tables, settings.cudnn, toolkit.version, needs)
        cudnn = wish.cudnn or (settings.cudnn if shared else CudnnWish())
        toolkits.append(replace(toolkit, cudnn=solve_cudnn(situation, cudnn, toolkit, needs, len(pairs) == 1)))
    versions = [t.version for t in toolkits] + [f.cuda for env in envs for f in env.frameworks if f.cuda]
    driver: Driver | None = drivers.choose(situation, options, versions) if options else None
    for toolkit in toolkits if driver else ():
        if not situation.driver_runs(toolkit.version, native=True):
            situation.warnings.append(
                f"the driver is older than CUDA {toolkit.version}, so it runs that toolkit's machine code but not "
                "its PTX; compile with `nvcc -arch`"
            )
    supplied = facts.has_fabric_manager or (driver and fabric_manager_packages(driver, facts))
    if facts.needs_fabric_manager and situation.on_gpu and not supplied:
        situation.warnings.append("this host has NVSwitch: install Fabric Manager at the driver's version yourself")
    if unverified := ", ".join(dict.fromkeys(situation.unverified)):
        situation.warnings.append(f"no source confirmed all that the tables say of {unverified}")
    counts = Counter(identify(situation.tables, gpu).name for gpu in facts.gpus)
    gpus = tuple(name if count == 1 else f"{count} x {name}" for name, count in counts.items())
    warnings = tuple(dict.fromkeys(situation.warnings))
    return Stack(gpus, driver, tuple(toolkits), tuple(envs), warnings, _newest_cuda(situation, driver))


def _check_host(situation: Situation) -> None:
    settings, facts = situation.settings, situation.facts
    named = settings.driver.version not in (AUTO, UNMANAGED)
    amd = "the host has an AMD card, and CUDA runs only on NVIDIA's" * (facts.amd_gpu and not facts.gpus)
    if not facts.gpus and settings.gpu == AUTO and (named or facts.driver):
        cause = "the inventory names a driver" if named else "a driver is installed"
        hint = "check the card's seating and power; if the host is meant to have none, set `gpu: none`"
        raise InputError(problem("no NVIDIA GPU is on the PCI bus", [settings.driver.cite], cause, amd, hint=hint))
    situation.warnings += [f"{amd}; it gets CPU builds"] * bool(amd and settings.gpu == AUTO)
    situation.warnings += [
        f"{c.name} is not in the tables; nothing is checked against it" for c in situation.cards if not c.architecture
    ]


def attempt(settings: Settings, facts: Facts, tables: Tables, any_card: bool) -> Stack:
    facts = replace(facts, toolkits=tuple(t for t in facts.toolkits if t.version not in settings.absent_toolkits))
    settings = drivers.leaving_vgpu_driver(settings, facts)
    on_gpu = (any_card or bool(facts.gpus)) and settings.gpu == AUTO
    cards = list(dict.fromkeys(identify(tables, gpu) for gpu in facts.gpus)) if on_gpu else []
    situation = Situation(settings, facts, tables, cards, on_gpu)
    if not any_card:
        _check_host(situation)
    kept = drivers.installed_option(situation) if on_gpu else None
    if not on_gpu or settings.driver.version == UNMANAGED:
        return _solve(situation, [kept] if kept else [])
    if kept and settings.driver.version != AUTO:
        return _solve(situation, [kept])
    if kept:
        # Even `compatibility: warn` should not keep a driver that is too old when a newer one would do.
        strictly = replace(settings, compatibility="strict") if settings.compatibility == "warn" else settings
        with suppress(InputError):
            return _solve(replace(situation, settings=strictly), [kept])
        if kept.source in ("runfile", "foreign"):
            return _solve(situation, [kept])
    return _solve(situation, drivers.new_options(situation))


def on_release(facts: Facts, tables: Tables, release: str) -> Facts:
    row = tables.row("ubuntu", "releases", release=release) or {}
    return replace(facts, distribution="ubuntu", release=release, glibc=row.get("glibc"), gcc=None)


def fits(settings: Settings, facts: Facts, tables: Tables, any_card: bool) -> bool:
    try:
        return bool(attempt(settings, facts, tables, any_card))
    except InputError:
        return False


def _explained(conflict: Problem, settings: Settings, facts: Facts, tables: Tables, any_card: bool) -> Problem:
    def works(changed: Settings, host: Facts = facts) -> bool:
        return fits(changed, host, tables, any_card)

    fixes = find_fixes(settings, facts, tables, works)
    others = [r["release"] for r in tables.get("ubuntu", "releases") if facts.release not in (None, r["release"])]
    releases = sorted((r for r in others if works(settings, on_release(facts, tables, r))), key=numbers)
    hints = [worded(fixes) if fixes else "", f"as it stands, it fits Ubuntu {span(releases)}" * bool(releases)]
    hints.append(conflict.hint)
    if not any(hints):
        waiver = f'compatibility: {{waive: ["{conflict.message}"]}}'
        hints.append(f"no change of versions mends this; to try all the same, set `{waiver}`")
    return replace(conflict, hint="\nhint: ".join(filter(None, hints)), fixes=fixes)


def resolve(settings: Settings, facts: Facts, tables: Tables = BUILT_IN, any_card: bool = False) -> Stack:
    """With `any_card`, the host is taken to have a GPU that rules nothing out."""
    try:
        return attempt(settings, facts, tables, any_card)
    except Conflict as error:
        raise InputError(_explained(error.problems[0], settings, facts, tables, any_card)) from None


def check_without_host(settings: Settings, tables: Tables) -> None:
    """Raises the conflicts that no card, no Ubuntu release and no lack of a GPU could mend."""
    named = {settings.driver.version, settings.driver.modules, settings.toolkits[0].version, settings.cudnn.version}
    if not (named <= {AUTO, UNMANAGED} and fits(settings, Facts(), tables, any_card=False)):
        resolve(settings, Facts(), tables, any_card=True)
