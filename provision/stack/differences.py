"""A resolved stack against what the host has."""

from collections.abc import Iterator, Mapping

from provision.model.facts import Facts, InstalledEnv
from provision.model.outlook import Difference
from provision.model.settings import PIP, WHEEL, FrameworkWish, Settings
from provision.model.stack import Env, Stack
from provision.model.versions import cut, matches, upstream
from provision.stack.candidates import installed_build
from provision.stack.conda_homes import installed_env
from provision.stack.contents import has_framework
from provision.stack.cudnn import installed_cudnn


def _from_apt(incoming: Mapping[str, str], *prefixes: str) -> str | None:
    return next((upstream(version) for name, version in incoming.items() if name.startswith(prefixes)), None)


def _driver(facts: Facts, stack: Stack, incoming: Mapping[str, str]) -> Iterator[Difference]:
    if new := stack.driver:
        old = facts.driver
        before = f"{old.version} {old.modules}" if old else None
        stays = old.version if old and matches(old.version, new.version) else None
        version = _from_apt(incoming, "libnvidia-compute", "libcuda1") or stays or new.version
        origin = ", from NVIDIA" if new.source == "nvidia" else f", from {facts.distribution.title()}"
        after = before if new.kept else f"{version} {new.modules}" + origin * (not old or old.source != new.source)
        yield Difference("driver", before, after, new.reason)


def _toolkits(settings: Settings, facts: Facts, stack: Stack, incoming: Mapping[str, str]) -> Iterator[Difference]:
    had, going = facts.toolkit_versions, [v for v in settings.absent_toolkits if v in facts.toolkit_versions]
    staying = [version for version in had if version not in going]
    for index, toolkit in enumerate(stack.toolkits):
        version, is_new = toolkit.version, toolkit.version not in had
        others = [other for other in staying if other != version] * (is_new and index == 0)
        yield Difference(
            "cuda", None if is_new else version, version, toolkit.reason + f"; {', '.join(others)} stays" * bool(others)
        )
        if index == 0 and facts.toolkits and facts.toolkits[0].version != version:
            yield Difference(
                "cuda", f"default {facts.toolkits[0].version}", version, "/usr/local/cuda, PATH and CUDA_HOME"
            )
        if cudnn := toolkit.cudnn:
            there = installed_cudnn(facts, version)
            old = there.get(cudnn.method) or next(iter(there.values()), None)
            same = old and cudnn.method in there and (matches(old, cudnn.version) or matches(cudnn.version, old))
            after = old if same else _from_apt(incoming, "libcudnn") if cudnn.method == "apt" else None
            yield Difference(
                "cudnn",
                old and f"{old} for CUDA {version}",
                f"{after or cudnn.version} for CUDA {version}",
                cudnn.reason,
            )
    yield from (Difference("cuda", version, None, "as asked") for version in going)


def _env(env: Env, installed: InstalledEnv | None) -> Iterator[Difference]:
    part = f"env {env.name}"
    old = installed.python if installed else None
    after = old if old and matches(old, env.python) else env.python
    yield Difference(part, old and f"Python {old}", f"Python {after}", env.python_reason)
    for framework in env.frameworks:
        source = f" from {framework.source}" * (framework.source not in (PIP, WHEEL))
        label = f"{framework.name} {framework.label}{source}"
        found = [installed_build(FrameworkWish(framework.name, source=x), installed) for x in (PIP, "conda")]
        have = next(filter(None, found), None)
        before = have and f"{framework.name} {have[0]}" + f"+{have[1]}" * bool(have[1])
        stays = installed and has_framework(framework, installed) and cut(old or "", 2) == cut(env.python, 2)
        yield Difference(part, label if stays else before, label, f"{framework.reason}; {env.cuda_of(framework)}")


def differences(settings: Settings, facts: Facts, stack: Stack, incoming: Mapping[str, str]) -> list[Difference]:
    """`incoming` are the packages that apt will install, which give the exact versions."""
    found = [*_driver(facts, stack, incoming), *_toolkits(settings, facts, stack, incoming)]
    for wish, env in zip(settings.present_envs, stack.envs, strict=True):
        found += _env(env, installed_env(settings, facts, wish))
    for wish in settings.envs:
        if wish.absent and (installed := installed_env(settings, facts, wish)):
            found.append(Difference(f"env {wish.name}", f"Python {installed.python}", None, "as asked"))
    return found
