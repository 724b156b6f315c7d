"""Which conda channels an env uses."""

from collections.abc import Iterable

from provision.model.conda_spec import CondaSpec
from provision.model.settings import EnvWish, Settings
from provision.model.stack import Framework


def channels_of(settings: Settings, env: EnvWish, frameworks: Iterable[Framework]) -> list[str]:
    """In the order searched."""
    own = [channel for framework in frameworks for channel in framework.channels]
    if any(framework.exclusive for framework in frameworks):
        return list(dict.fromkeys([*own, *env.channels]))
    named = filter(None, (CondaSpec.parse(spec).channel for spec in env.conda))
    for_toolkit = ["conda-forge"] * any(framework.conda and not framework.channels for framework in frameworks)
    first = [*env.channels, *own] if env.has_file else [*own, *env.channels]
    return list(dict.fromkeys([*first, *settings.conda.channels, *for_toolkit, *named]))
