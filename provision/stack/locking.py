"""Resolving under a lock: which of its parts hold, which the inventory has left behind, and which cannot stay."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from provision.model import pip_spec
from provision.model.change import abridged
from provision.model.conda_spec import CondaSpec
from provision.model.driver_names import DKMS_MODULE
from provision.model.errors import InputError
from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import Entries, HostLock, LockedDriver, LockedEnv, LockedToolkit
from provision.model.secrets import redact
from provision.model.settings import AUTO, UNMANAGED, EnvWish, Settings
from provision.model.stack import Driver, Stack, Toolkit
from provision.model.values import ControllerFile
from provision.model.versions import cut, matches
from provision.stack.cards import identify
from provision.stack.lock_pins import Pin, pins_for
from provision.stack.resolve import attempt, resolve
from provision.stack.situation import problem
from provision.stack.tables import Tables
from provision.stack.toolkit_packages import toolkit_packages

LOCKED = "as locked"
# These depend on the driver, or on the newest toolkit.
_SPANNING = re.compile(r"cuda(-(runtime|demo-suite))?(-\d+)*|cuda-toolkit(-\d+)?(-config-common)?")


@dataclass(frozen=True)
class Honoured:
    settings: Settings
    stack: Stack
    in_force: HostLock
    seeds: dict[str, LockedEnv] = field(default_factory=dict)  # what still holds of envs that no longer match
    stale: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return not (self.stale or self.lost) and all(toolkit.packages for toolkit in self.in_force.toolkits)


def blank_lock(facts: Facts, tables: Tables) -> HostLock:
    traits = [
        facts.system,
        facts.arch,
        *["Secure Boot"] * facts.secure_boot,
        *["NVSwitch"] * facts.needs_fabric_manager,
    ]
    return HostLock(", ".join(traits), tuple(sorted({identify(tables, gpu).name for gpu in facts.gpus})))


def asked_of(wish: EnvWish) -> tuple[str, ...]:
    wheels = [*filter(None, (framework.wheel for framework in wish.frameworks)), *wish.wheels]
    found = {
        "channel": wish.channels,
        "conda": wish.conda,
        "pip": (*wish.pip, *(w.file_name if isinstance(w.source, ControllerFile) else w.source for w in wheels)),
        "constraint": wish.pip_constraints,
        "framework": [f"{framework.name} from {framework.source}" for framework in wish.frameworks],
    }
    return tuple(sorted({redact(f"{kind} {text}") for kind, texts in found.items() for text in texts}))


def _is_recordable(spec: str, env: InstalledEnv) -> bool:
    """An env may do without a plain dependency, as after `pip install --no-deps`, but not without an extra."""
    plain = pip_spec.missing_dependencies(pip_spec.name_of(spec) or spec, env)
    return pip_spec.is_installed(spec, env) and set(pip_spec.missing_dependencies(spec, env)) <= set(plain)


def unmet_in(wish: EnvWish, env: InstalledEnv) -> tuple[set[str], set[str]]:
    """The names of the conda and pip packages that the env lacks, or has at another version."""
    conda = {spec.name for spec in map(CondaSpec.parse, wish.conda) if not spec.met_in(env)}
    held = [spec for spec in wish.pip_constraints if pip_spec.name_of(spec) in env.pip]
    by_url = [spec for spec in wish.pip if "://" in spec and pip_spec.name_of(spec) in (None, *env.pip)]
    specs = [spec for spec in (*wish.pip, *held) if spec not in by_url]
    return conda, {str(pip_spec.name_of(spec)) for spec in specs if not _is_recordable(spec, env)}


def _without(entries: Entries, names: Iterable[str]) -> Entries:
    return {name: entry for name, entry in entries.items() if name not in names}


def _why_not(settings: Settings, facts: Facts, tables: Tables, pins: list[Pin]) -> str | None:
    try:
        stack = attempt(reduce(lambda each, pin: pin.apply(each), pins, settings), facts, tables, False)
    except InputError as error:
        return "; ".join([error.problems[0].message, *error.problems[0].causes])
    return next(filter(None, (pin.missing_from(stack) for pin in pins)), None)


def _fitting(settings: Settings, facts: Facts, tables: Tables, pins: list[Pin]) -> tuple[list[Pin], dict[str, str]]:
    """Those that fit together, and why each other does not."""
    if not pins or not _why_not(settings, facts, tables, pins):
        return pins, {}
    kept, refused = list[Pin](), {}
    for pin in pins:
        if reason := _why_not(settings, facts, tables, [*kept, pin]):
            refused[pin.part] = f"{pin.label}: {reason}"
        else:
            kept.append(pin)
    return kept, refused


def _toolkit_in_force(toolkit: Toolkit, locked: LockedToolkit | None) -> LockedToolkit | None:
    if locked is None or (locked.source == "local") != bool(toolkit.local_repo):
        return None
    if locked.packages and not set(toolkit_packages(toolkit)) <= locked.packages.keys():
        return None
    have, want = locked.cudnn, toolkit.cudnn
    same = have and want and have.method == want.method and matches(have.version, cut(want.version, 3))
    runtime_alone = [name for name in locked.packages if want and want.method == "apt" and name.startswith("libcudnn")]
    return replace(locked, packages=_without(locked.packages, runtime_alone), cudnn=have if same else None)


def _unlocked(settings: Settings, stack: Stack, lock: HostLock, in_force: HostLock) -> Iterator[tuple[str, str]]:
    """Each part on which the lock and the inventory differ, in words."""
    if stack.driver and stack.driver.managed and not in_force.driver:
        yield "driver", f"driver {stack.driver.version} is not in the lock"
    for toolkit in (toolkit for toolkit in stack.toolkits if toolkit.managed):
        if not (locked := in_force.toolkit(toolkit.version)):
            yield (
                "cuda",
                f"CUDA {toolkit.version} is not in the lock"
                + " as it is asked for" * bool(lock.toolkit(toolkit.version)),
            )
        elif toolkit.cudnn and not locked.cudnn:
            yield f"cudnn {toolkit.version}", f"cuDNN {toolkit.cudnn.version} is not in the lock"
    for wish in (wish for wish in settings.present_envs if not in_force.env(wish.name)):
        if old := lock.env(wish.name):
            differing = sorted(set(old.asked) ^ set(asked_of(wish)))
            yield f"env {wish.name}", f"env {wish.name} differs in {', '.join(differing[:6]) or 'a version'}"
        else:
            yield f"env {wish.name}", f"env {wish.name} is not in the lock"
    present = {wish.name for wish in settings.present_envs}
    going = [f"env {env.name}" for env in lock.envs if env.name not in present]
    versions = {toolkit.version for toolkit in stack.toolkits}
    going += [f"CUDA {toolkit.version}" for toolkit in lock.toolkits if toolkit.version not in versions]
    for part in dict.fromkeys(going):
        yield "", f"the inventory no longer asks for {part}"


def _packaged_as_locked(driver: Driver, packages: list[str]) -> Driver:
    """The lock's packages show whether its driver is a `-server` one, and whether DKMS builds the module."""
    server = any("-server" in name for name in packages)
    uses_dkms = any(DKMS_MODULE.fullmatch(name) for name in packages)
    return replace(driver, server=server, signed=driver.source == "distro" and not uses_dkms)


def _labelled(stack: Stack, asked: Settings, facts: Facts, in_force: HostLock) -> Stack:
    """The pins are the lock's doing, and must not reach the host's files."""
    driver = stack.driver
    if driver and in_force.driver:
        version = driver.branch if asked.driver.version == AUTO else asked.driver.version
        driver = replace(driver, version=version, reason=driver.reason if driver.kept else LOCKED)
        if in_force.driver.packages and not driver.kept:
            driver = _packaged_as_locked(driver, list(in_force.driver.packages))
    toolkits = [
        replace(t, reason=LOCKED, cudnn=replace(t.cudnn, reason=LOCKED) if t.cudnn and locked.cudnn else t.cudnn)
        if (locked := in_force.toolkit(t.version)) and t.version not in facts.toolkit_versions
        else t
        for t in stack.toolkits
    ]
    envs = [
        replace(env, python_reason=LOCKED, frameworks=tuple(replace(each, reason=LOCKED) for each in env.frameworks))
        if in_force.env(env.name)
        else env
        for env in stack.envs
    ]
    return replace(stack, driver=driver, toolkits=tuple(toolkits), envs=tuple(envs))


def _without_apt(lock: HostLock) -> HostLock:
    toolkits = (replace(t, packages={}, cudnn=t.cudnn and replace(t.cudnn, packages={})) for t in lock.toolkits)
    return replace(lock, driver=lock.driver and replace(lock.driver, packages={}), toolkits=tuple(toolkits))


def has_locked_driver(facts: Facts, locked: LockedDriver) -> bool:
    """Whether the host has every package of the lock's driver, at the lock's version."""
    return all(facts.version_of(name) == entry["version"] for name, entry in locked.packages.items())


def _has_wrong_origin(facts: Facts, locked: LockedDriver | None) -> bool:
    """The host's apt knows better than a lock where those very packages came from."""
    if not (facts.driver and locked and locked.packages):
        return False
    return has_locked_driver(facts, locked) and facts.driver.source != locked.source


def _lost_lines(env: LockedEnv) -> str:
    """Name the packages whose lines an env's entry has lost, as it may in a merge."""
    return abridged(sorted(set(env.recorded) - set(env.package_names)))


def honour(settings: Settings, facts: Facts, tables: Tables, lock: HostLock) -> Honoured:
    here, lost = blank_lock(facts, tables), list[str]()
    if lock.driver and not facts.gpus and settings.gpu == AUTO and settings.driver.version != UNMANAGED:
        hint = "check the card's seating and power; if the host is meant to have none, set `gpu: none`"
        raise InputError(problem("no NVIDIA GPU is on the PCI bus", [], "the lock has a driver", hint=hint))
    if _has_wrong_origin(facts, lock.driver):
        lock = replace(lock, driver=None)
    if here.system != lock.system and (lock.driver or lock.toolkits):
        lost.append(f"apt's exact packages: they are for {lock.system}, and this is {here.system}")
        lock = _without_apt(lock)
    if facts.arch not in lock.system:
        lost += [f"env {env.name}: its packages are for another architecture" for env in lock.envs]
        lock = replace(lock, envs=())
    gaps = {env.name: gap for env in lock.envs if (gap := _lost_lines(env))}
    for wish in settings.present_envs:
        if wish.name in gaps:
            remedy = "restoring the lock from version control keeps its versions"
            lost.append(f"env {wish.name} is incomplete, since it has lost {gaps[wish.name]}; {remedy}")
    lock = replace(lock, envs=tuple(env for env in lock.envs if env.name not in gaps))
    pins, refused = _fitting(settings, facts, tables, list(pins_for(settings, facts, lock)))
    pinned, parts = reduce(lambda each, pin: pin.apply(each), pins, settings), [pin.part for pin in pins]
    stack = resolve(pinned, facts, tables)
    envs, seeds = list[LockedEnv](), {}
    for wish in (wish for wish in settings.present_envs if f"env {wish.name}" in parts):
        copies = [env for env in lock.envs if env.name == wish.name]
        if copies[0].asked == asked_of(wish):
            envs += [env for env in copies if env.asked == copies[0].asked]
        else:
            conda, pip = unmet_in(wish, copies[0].installed)
            pip |= {str(pip_spec.name_of(spec)) for spec in wish.pip if "://" in spec}
            seeds[wish.name] = replace(
                copies[0], conda=_without(copies[0].conda, conda), pip=_without(copies[0].pip, pip)
            )
    toolkits = [_toolkit_in_force(t, lock.toolkit(t.version)) for t in stack.toolkits if t.managed]
    driver = lock.driver if "driver" in parts and stack.driver and stack.driver.managed else None
    in_force = replace(here, driver=driver, toolkits=tuple(filter(None, toolkits)), envs=tuple(envs), files=lock.files)
    stale = [text for part, text in _unlocked(settings, stack, lock, in_force) if part not in refused]
    if (lock.driver and not driver) or None in toolkits:
        narrowed = (
            replace(t, packages=_without(t.packages, [*filter(_SPANNING.fullmatch, t.packages)]))
            for t in in_force.toolkits
        )
        in_force = replace(in_force, toolkits=tuple(narrowed))
    # On the same machine, only the inventory can be what has changed.
    (stale if (here.system, here.gpus) == (lock.system, lock.gpus) else lost).extend(refused.values())
    return Honoured(pinned, _labelled(stack, settings, facts, in_force), in_force, seeds, stale, lost)
