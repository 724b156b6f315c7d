"""Each part of a lock as a change to the settings, where the inventory allows that part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import HostLock, LockedCudnn, LockedDriver, LockedToolkit
from provision.model.settings import AUTO, CPU, UNMANAGED, CudnnWish, EnvWish, FrameworkWish, Settings
from provision.model.stack import Stack
from provision.model.versions import cut, matches
from provision.stack.candidates import admits, installed_build
from provision.stack.cudnn import installed_cudnn


@dataclass(frozen=True)
class Pin:
    part: str
    label: str
    apply: Callable[[Settings], Settings]
    # Why a stack that resolves does not have the part all the same.
    missing_from: Callable[[Stack], str | None] = lambda _: None


def _with_env(wish: EnvWish) -> Callable[[Settings], Settings]:
    return lambda settings: replace(settings, envs=tuple(wish if e.name == wish.name else e for e in settings.envs))


def _allowed(wish: FrameworkWish, have: tuple[str, str | None] | None) -> bool:
    if have is None or not admits(wish, have[0]):
        return False
    return wish.companions is not None or not (wish.build and have[1]) or wish.build == have[1]


def _env_pin(wish: EnvWish, locked: InstalledEnv) -> Pin | None:
    python, builds = str(locked.python), {each.name: installed_build(each, locked) for each in wish.frameworks}
    if not matches(python, wish.python or "") or cut(python, 2) not in (wish.python_choices or [cut(python, 2)]):
        return None
    if not all(_allowed(each, builds[each.name]) for each in wish.frameworks):
        return None
    have = {name: build for name, build in builds.items() if build}

    def missing_from(stack: Stack) -> str | None:
        for framework in next(env for env in stack.envs if env.name == wish.name).frameworks:
            build = have[framework.name][1]
            same_kind = build is None or (build == CPU) == (framework.build == CPU)
            if not (build in (None, framework.build) or (same_kind and framework.build == "cuda") or framework.wheel):
                return (
                    f"{framework.name}'s {build} build does not fit this host, which takes the {framework.build} build"
                )
        return None

    frameworks = tuple(replace(each, version=have[each.name][0]) for each in wish.frameworks)
    pinned = replace(wish, python=wish.python or cut(python, 2), frameworks=frameworks, locked=locked)
    names = [f"{name} {version}" + f"+{build}" * bool(build) for name, (version, build) in have.items()]
    label = f"env {wish.name} ({', '.join([f'Python {cut(python, 2)}', *names])})"
    return Pin(f"env {wish.name}", label, _with_env(pinned), missing_from)


def _toolkits_pin(settings: Settings, facts: Facts, locked: tuple[LockedToolkit, ...]) -> Iterator[Pin]:
    first = settings.toolkits[0]
    if first.version == AUTO:
        wanted = [toolkit for toolkit in locked if toolkit.version not in settings.absent_toolkits]
        there = (t.version in facts.toolkit_versions and (not t.cudnn or _has(facts, t, t.cudnn)) for t in wanted)
        if not all(there):  # `auto` keeps what is there
            wishes = tuple(replace(first, version=toolkit.version) for toolkit in wanted)
            label = f"CUDA {', '.join(toolkit.version for toolkit in wanted)}"
            yield Pin("cuda", label, lambda each: replace(each, toolkits=wishes))
    elif any("." not in wish.version for wish in settings.toolkits) and first.version != UNMANAGED:
        versions = [
            next((t.version for t in locked if matches(t.version, w.version)), w.version) for w in settings.toolkits
        ]
        wishes = tuple(
            replace(wish, version=version) for wish, version in zip(settings.toolkits, versions, strict=True)
        )
        yield Pin("cuda", f"CUDA {', '.join(versions)}", lambda each: replace(each, toolkits=wishes))


def _has(facts: Facts, toolkit: LockedToolkit, cudnn: LockedCudnn) -> bool:
    return installed_cudnn(facts, toolkit.version).get(cudnn.method) == cudnn.version


def _cudnn_pin(toolkit: LockedToolkit, cudnn: LockedCudnn) -> Pin:
    def pinned(wish: CudnnWish) -> CudnnWish:
        is_open = wish.version == AUTO or (wish.version != UNMANAGED and matches(cudnn.version, wish.version))
        if not is_open or wish.archive or wish.method not in (AUTO, cudnn.method):
            return wish
        # apt's packages are locked one by one, and a named version is written into its preferences.
        return replace(
            wish,
            version=wish.version if cudnn.packages and wish.version != AUTO else cudnn.version,
            method=cudnn.method,
        )

    def apply(settings: Settings) -> Settings:
        toolkits = [
            replace(wish, cudnn=new)
            if wish.version == toolkit.version and (new := pinned(old := wish.cudnn or settings.cudnn)) is not old
            else wish
            for wish in settings.toolkits
        ]
        return replace(settings, toolkits=tuple(toolkits))

    return Pin(f"cudnn {toolkit.version}", f"cuDNN {cudnn.version}", apply)


def _driver_pin(settings: Settings, driver: LockedDriver) -> Iterator[Pin]:
    wish = settings.driver
    named = wish.version == AUTO or (wish.version != UNMANAGED and matches(driver.version, wish.version))
    if named and wish.modules in (AUTO, driver.modules) and wish.source in (AUTO, driver.source):
        version = driver.version if driver.packages or "." in wish.version else cut(driver.version, 1)
        pinned = replace(wish, version=version, modules=driver.modules, source=driver.source)
        yield Pin("driver", f"driver {driver.version} {driver.modules}", lambda each: replace(each, driver=pinned))


def pins_for(settings: Settings, facts: Facts, lock: HostLock) -> Iterator[Pin]:
    """What people most want to keep comes first."""
    for wish in settings.present_envs:
        if (locked := lock.env(wish.name)) and (pin := _env_pin(wish, locked.installed)):
            yield pin
    if lock.toolkits and (settings.gpu == AUTO or settings.toolkits[0].version != AUTO):
        yield from _toolkits_pin(settings, facts, lock.toolkits)
    yield from (_cudnn_pin(t, t.cudnn) for t in lock.toolkits if t.cudnn and not _has(facts, t, t.cudnn))
    if lock.driver and settings.gpu == AUTO:
        yield from _driver_pin(settings, lock.driver)
