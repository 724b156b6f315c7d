"""The choices that the resolver made, as plain values that can be asked for again."""

from dataclasses import replace
from typing import Any

from provision.model.settings import AUTO, LATEST, PIP, CudnnWish, EnvWish, FrameworkWish, Settings, ToolkitWish
from provision.model.stack import Stack


def pins_of(stack: Stack) -> dict[str, Any]:
    """What is installed and kept needs no pin."""
    driver = stack.driver
    return {
        "driver": driver
        and not driver.kept
        and {"version": driver.version, "modules": driver.modules, "source": driver.source},
        "toolkits": [
            {
                "version": t.version,
                "cudnn": t.cudnn
                and not t.cudnn.kept
                and {"version": t.cudnn.release or t.cudnn.version, "method": t.cudnn.method},
            }
            for t in stack.toolkits
            if t.managed
        ],
        "envs": {
            env.name: {
                "python": env.python,
                "frameworks": {f.name: {"version": f.version, "build": f.build} for f in env.frameworks},
            }
            for env in stack.envs
        },
    }


def _toolkit(settings: Settings, wish: ToolkitWish, cudnn: Any) -> ToolkitWish:
    is_open = (wish.cudnn or settings.cudnn).version == AUTO and not (wish.cudnn or settings.cudnn).archive
    # apt's own versions are pinned package by package.
    return replace(wish, cudnn=CudnnWish(**cudnn)) if cudnn and is_open and cudnn["method"] != "apt" else wish


def _framework(wish: FrameworkWish, pin: dict[str, str] | None) -> FrameworkWish:
    if not pin or wish.wheel or not (wish.version == LATEST or pin["version"].startswith(wish.version)):
        return wish
    build = (
        pin["build"] if wish.source == PIP and wish.name in ("torch", "jax") and pin["build"][2:].isdigit() else None
    )
    return replace(wish, version=pin["version"], build=wish.build or (build if wish.companions is None else None))


def _env(wish: EnvWish, pins: dict[str, Any] | None) -> EnvWish:
    if not pins:
        return wish
    frameworks = tuple(_framework(each, pins["frameworks"].get(each.name)) for each in wish.frameworks)
    return replace(wish, python=wish.python or pins["python"], frameworks=frameworks)


def pinned(settings: Settings, pins: dict[str, Any]) -> Settings:
    """Only what the inventory leaves open is pinned, so that an edit to it still shows."""
    driver, toolkits = settings.driver, settings.toolkits
    if pins["driver"] and driver.version == AUTO:
        open_keys = {key: value for key, value in pins["driver"].items() if getattr(driver, key) == AUTO}
        driver = replace(driver, **open_keys)
    if toolkits[0].version == AUTO and pins["toolkits"]:
        toolkits = tuple(replace(toolkits[0], version=each["version"]) for each in pins["toolkits"])
    cudnns = {each["version"]: each["cudnn"] for each in pins["toolkits"]}
    return replace(
        settings,
        driver=driver,
        toolkits=tuple(_toolkit(settings, wish, cudnns.get(wish.version)) for wish in toolkits),
        envs=tuple(_env(env, pins["envs"].get(env.name)) for env in settings.envs),
    )
