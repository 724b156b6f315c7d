"""Each part of a lock as a change to the settings, where the inventory allows that part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from provision.model.facts import Facts, InstalledEnv
from provision.model.lock import HostLock, LockedCudnn, LockedDriver, LockedToolkit
from provision.model.settings import AUTO, CPU, UNMANAGED, CudnnSpec, EnvSpec, FrameworkSpec, Settings, ToolkitSpec
from provision.model.stack import ANY_CUDA, Framework, Stack
from provision.model.versions import Version
from provision.stack.envs.releases import admits
from provision.stack.frameworks.installed import InstalledBuild, installed_build
from provision.stack.nvidia.cudnn import installed_cudnn

DRIVER_PART = "driver"
TOOLKITS_PART = "cuda"


def env_part(name: str) -> str:
    return f"env {name}"


def cudnn_part(cuda: str) -> str:
    return f"cudnn {cuda}"


def _never_missing(_: Stack) -> str | None:
    return None


@dataclass(frozen=True)
class Pin:
    part: str  # one of the names above
    label: str  # for messages
    apply: Callable[[Settings], Settings]
    # Says why a stack that resolves does not have the part all the same.
    missing_from: Callable[[Stack], str | None] = _never_missing


def _allows_version(asked: str, locked: str) -> bool:
    if asked == UNMANAGED:
        return False
    return asked == AUTO or Version(locked).is_release_of(asked)


def _allows_python(spec: EnvSpec, python: Version) -> bool:
    if spec.python and not python.is_release_of(spec.python):
        return False
    return not spec.python_choices or python.series(2) in spec.python_choices


def _allows_framework(spec: FrameworkSpec, locked: InstalledBuild) -> bool:
    if not admits(spec, locked.version):
        return False
    is_from_file = spec.companions is not None  # a file's build gives way to the one that fits the host
    if is_from_file or not spec.build or not locked.build:
        return True
    return spec.build == locked.build


def _may_be_build(framework: Framework, locked_build: str | None) -> bool:
    if locked_build in (None, framework.build) or framework.wheel:
        return True
    return framework.build == ANY_CUDA and locked_build != CPU


def _why_builds_differ(env_name: str, locked: dict[str, InstalledBuild], stack: Stack) -> str | None:
    envs = {env.name: env for env in stack.envs}
    for framework in envs[env_name].frameworks:
        build = locked[framework.name].build
        if not _may_be_build(framework, build):
            return f"{framework.name}'s {build} build does not fit this host, which takes the {framework.build} build"
    return None


def _env_pin(spec: EnvSpec, locked: InstalledEnv) -> Pin | None:
    python = Version(str(locked.python))
    if not _allows_python(spec, python):
        return None
    builds: dict[str, InstalledBuild] = {}
    for framework in spec.frameworks:
        build = installed_build(framework, locked)
        if build is None or not _allows_framework(framework, build):
            return None
        builds[framework.name] = build

    frameworks = tuple(replace(framework, version=builds[framework.name].version) for framework in spec.frameworks)
    pinned = replace(spec, python=spec.python or python.series(2), frameworks=frameworks, locked=locked)
    contents = [f"Python {python.series(2)}", *(f"{name} {build}" for name, build in builds.items())]
    return Pin(
        part=env_part(spec.name),
        label=f"env {spec.name} ({', '.join(contents)})",
        apply=partial(Settings.with_env, changed=pinned),
        missing_from=partial(_why_builds_differ, spec.name, builds),
    )


def _lacks_locked_cudnn(facts: Facts, toolkit: LockedToolkit) -> bool:
    if toolkit.cudnn is None:
        return False
    return installed_cudnn(facts, toolkit.version).get(toolkit.cudnn.method) != toolkit.cudnn.version


def _at_locked_version(spec: ToolkitSpec, locked: tuple[LockedToolkit, ...]) -> ToolkitSpec:
    for toolkit in locked:
        if Version(toolkit.version).is_release_of(spec.version):
            return replace(spec, version=toolkit.version)
    return spec


def _toolkits_pin(settings: Settings, facts: Facts, locked: tuple[LockedToolkit, ...]) -> Pin | None:
    first = settings.toolkits[0]
    if first.version == UNMANAGED:
        return None
    if first.version == AUTO:
        wanted = [toolkit for toolkit in locked if toolkit.version not in settings.absent_toolkits]
        has_toolkits = all(toolkit.version in facts.toolkit_versions for toolkit in wanted)
        has_cudnns = not any(_lacks_locked_cudnn(facts, toolkit) for toolkit in wanted)
        if settings.gpu != AUTO or (has_toolkits and has_cudnns):  # `auto` keeps what is there
            return None
        specs = tuple(replace(first, version=toolkit.version) for toolkit in wanted)
    elif all("." in spec.version for spec in settings.toolkits):  # the inventory leaves nothing open
        return None
    else:
        specs = tuple(_at_locked_version(spec, locked) for spec in settings.toolkits)
    label = f"CUDA {', '.join(spec.version for spec in specs)}"
    return Pin(TOOLKITS_PART, label, lambda current: replace(current, toolkits=specs))


def _pinned_cudnn(spec: CudnnSpec, locked: LockedCudnn) -> CudnnSpec | None:
    if not _allows_version(spec.version, locked.version) or spec.archive or spec.method not in (AUTO, locked.method):
        return None
    # apt's packages are locked one by one, and a named version is written into its preferences.
    keeps_version = locked.packages and spec.version != AUTO
    return replace(spec, version=spec.version if keeps_version else locked.version, method=locked.method)


def _with_cudnn(cuda: str, locked: LockedCudnn, settings: Settings) -> Settings:
    toolkits = []
    for spec in settings.toolkits:
        cudnn = _pinned_cudnn(spec.cudnn or settings.cudnn, locked) if spec.version == cuda else None
        toolkits.append(replace(spec, cudnn=cudnn) if cudnn else spec)
    return replace(settings, toolkits=tuple(toolkits))


def _driver_pin(settings: Settings, locked: LockedDriver) -> Pin | None:
    spec = settings.driver
    if settings.gpu != AUTO or not _allows_version(spec.version, locked.version):
        return None
    if spec.modules not in (AUTO, locked.modules) or spec.source not in (AUTO, locked.source):
        return None
    is_exact = locked.packages or "." in spec.version
    version = locked.version if is_exact else Version(locked.version).series(1)
    pinned = replace(spec, version=version, modules=locked.modules, source=locked.source)
    label = f"driver {locked.version} {locked.modules}"
    return Pin(DRIVER_PART, label, lambda current: replace(current, driver=pinned))


def pins_for(settings: Settings, facts: Facts, lock: HostLock) -> list[Pin]:
    """Return a pin for each part of the lock that the inventory allows. What people most want to keep comes first."""
    pins: list[Pin | None] = []
    for spec in settings.present_envs:
        if locked := lock.env(spec.name):
            pins.append(_env_pin(spec, locked.installed))
    if lock.toolkits:
        pins.append(_toolkits_pin(settings, facts, lock.toolkits))
    for toolkit in lock.toolkits:
        if toolkit.cudnn and _lacks_locked_cudnn(facts, toolkit):
            apply = partial(_with_cudnn, toolkit.version, toolkit.cudnn)
            pins.append(Pin(cudnn_part(toolkit.version), f"cuDNN {toolkit.cudnn.version}", apply))
    if lock.driver:
        pins.append(_driver_pin(settings, lock.driver))
    return [pin for pin in pins if pin]
