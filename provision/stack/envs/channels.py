"""Which conda channels an env uses, and which it must not."""

from collections.abc import Sequence

from provision.model.conda_spec import CondaSpec, is_gated
from provision.model.settings import EnvSpec, Settings
from provision.model.stack import Framework
from provision.stack.context import Conflict, ResolveContext, problem


def _channels_of_frameworks(frameworks: Sequence[Framework]) -> list[str]:
    channels: list[str] = []
    for framework in frameworks:
        channels += framework.channels
    return channels


def channels_of(settings: Settings, env: EnvSpec, frameworks: Sequence[Framework]) -> list[str]:
    """Return the env's channels, in the order in which conda searches them."""
    of_frameworks = _channels_of_frameworks(frameworks)
    if any(framework.exclusive for framework in frameworks):
        return list(dict.fromkeys([*of_frameworks, *env.channels]))

    channels = [*env.channels, *of_frameworks] if env.has_file else [*of_frameworks, *env.channels]
    channels += settings.conda.channels
    # A framework from pip that has conda specs takes its CUDA from conda-forge.
    if any(framework.conda and not framework.channels for framework in frameworks):
        channels.append("conda-forge")
    for spec in env.conda:
        if channel := CondaSpec.parse(spec).channel:
            channels.append(channel)
    return list(dict.fromkeys(channels))


def _check_exclusive_frameworks(context: ResolveContext, env: EnvSpec, frameworks: Sequence[Framework]) -> None:
    cites = {spec.name: spec.cite for spec in env.frameworks}
    channels = [*env.channels, *_channels_of_frameworks(frameworks)]
    for framework in frameworks:
        others = [channel for channel in channels if channel not in framework.channels]
        if framework.exclusive and others:
            source = framework.source
            message = f"{framework.name} from {source} cannot share an env with the channel {others[0]}"
            cause = f"built against the libraries of {source}, it fails with an undefined symbol on another channel's"
            hint = f"give {framework.name} an env of its own, with no `channels`"
            context.refuse(problem(message, [cites[framework.name]], cause, hint=hint))


def _check_terms_of_service(settings: Settings, env: EnvSpec, frameworks: Sequence[Framework]) -> None:
    if settings.conda.accept_tos:
        return
    gated = [channel for channel in channels_of(settings, env, frameworks) if is_gated(channel)]
    if not gated:
        return
    message = f"the env `{env.name}` needs the channel `{gated[0]}`, which is under Anaconda's Terms of Service"
    hint = "read Anaconda's terms and set `conda: {accept_tos: true}`"
    cites = {spec.name: spec.cite for spec in env.frameworks}
    needing = [cites[framework.name] for framework in frameworks if gated[0] in framework.channels]
    if needing:
        raise Conflict(problem(message, needing, hint=hint))
    raise Conflict(problem(message, [env.cite], hint=f"{hint}, or replace the file's channels with `channels`"))


def check_channels(context: ResolveContext, env: EnvSpec, frameworks: Sequence[Framework]) -> None:
    """Refuse channels that one of the frameworks cannot be mixed with, or whose terms have not been accepted."""
    _check_exclusive_frameworks(context, env, frameworks)
    _check_terms_of_service(context.settings, env, frameworks)
