"""What goes into one env, for conda and for pip, and what must come out first."""

import re
from dataclasses import dataclass

from provision.model.conda_spec import CondaSpec
from provision.model.facts import InstalledEnv
from provision.model.frameworks import COMPANIONS, CONDA_NAMES, PIP_NAMES, build_in
from provision.model.pip_spec import is_met, name_of
from provision.model.settings import CPU, PIP, WHEEL, EnvWish, Settings
from provision.model.stack import Env, Framework
from provision.model.versions import major
from provision.model.wheels import Wheel
from provision.stack.channels import channels_of
from provision.stack.sources import OFFICIAL_TORCH, Mirror


@dataclass(frozen=True)
class Contents:
    channels: list[str]
    conda: list[str]
    conda_constraints: list[str]
    frameworks: list[str]  # from pip
    pip: list[str]
    wheels: list[Wheel]
    pip_options: list[str]


def _mirrored(option: tuple[str, ...], mirror: Mirror) -> tuple[str, ...]:
    """PyTorch's site has few of PyPI's projects, so it is never left as the only index."""
    if not option[-1].startswith(OFFICIAL_TORCH):
        return option
    path = option[-1].removeprefix(OFFICIAL_TORCH).strip("/")
    if mirror.torch != OFFICIAL_TORCH and re.match(r"(cpu|cu\d+)\b", path):
        return mirror.torch_options(path.split("/")[0])
    return ("--extra-index-url", option[-1]) if option[0] == "--index-url" else option


def contents_of(settings: Settings, wish: EnvWish, env: Env, mirror: Mirror) -> Contents:
    options: list[tuple[str, ...]] = [("--index-url", mirror.pypi)] if mirror.pypi else []
    options += [option for framework in env.frameworks for option in mirror.options_for(framework)]
    # A page of PyTorch's builds that names no build cannot be mirrored; the chosen build's own stands in.
    listed = [
        o for o in wish.pip_options if mirror.torch == OFFICIAL_TORCH or not o[-1].endswith("whl/torch_stable.html")
    ]
    options += [_mirrored(option, mirror) for option in listed]
    theirs = {CondaSpec.parse(spec).name for spec in wish.conda}
    conda = [spec for f in env.frameworks for spec in f.conda]
    conda = [spec for spec in conda if (parsed := CondaSpec.parse(spec)).name not in theirs or parsed.channel]
    return Contents(
        channels=channels_of(settings, wish, env.frameworks),
        conda=list(dict.fromkeys([*conda, *wish.conda])),
        conda_constraints=list(dict.fromkeys(spec for f in env.frameworks for spec in f.conda_constraints)),
        frameworks=list(dict.fromkeys(spec for framework in env.frameworks for spec in framework.pip)),
        pip=list(wish.pip),
        wheels=[*filter(None, (framework.wheel for framework in env.frameworks)), *wish.wheels],
        pip_options=[word for option in dict.fromkeys(options) for word in option],
    )


def has_framework(framework: Framework, installed: InstalledEnv) -> bool:
    if framework.wheel:
        return installed.pip.get(framework.wheel.name) == framework.wheel.version
    if framework.source == PIP:
        own = [spec for spec in framework.pip if str(name_of(spec)).startswith(framework.name)]
        return all(is_met(spec, installed) for spec in own if name_of(spec) not in COMPANIONS)
    return CondaSpec.parse(
        next(s for s in framework.conda if CondaSpec.parse(s).name in CONDA_NAMES[framework.name])
    ).met_by(installed.conda)


def _channel_of(build: str) -> str:
    """Each channel spells build strings its own way."""
    return (
        "pytorch" if re.match(r"py\d\.\d+_(cuda|cpu)", build) else "conda-forge" if re.match("cuda|cpu", build) else ""
    )


def rebuild_reason(env: Env, installed: InstalledEnv | None) -> str | None:
    """pip and conda write over each other's files, and conda will not swap one channel's framework for another's."""
    for framework in env.frameworks if installed else ():
        assert installed
        in_conda = next(
            (installed.conda[name] for name in CONDA_NAMES[framework.name] if name in installed.conda), None
        )
        in_pip = any(name in installed.pip for name in PIP_NAMES[framework.name])
        if has_framework(framework, installed) or not (in_conda or in_pip):
            continue
        if framework.source in (PIP, WHEEL):
            if in_conda:
                return f"{framework.name} moves from conda to pip"
        elif not in_conda:
            return f"{framework.name} moves from pip to conda"
        elif (build_in(in_conda[1]) == CPU) != (framework.build == CPU) or framework.name == "caffe":
            return f"{framework.name} moves between a CPU and a GPU build"
        elif _channel_of(in_conda[1]) != (framework.source if framework.source in ("pytorch", "conda-forge") else ""):
            return f"{framework.name} moves to the channel {framework.source}"
    return None


def outgoing_pip_packages(env: Env, installed: InstalledEnv | None) -> list[str]:
    """Those that own the same files as the new build's, or would fail to load with it. pip would leave them."""
    outgoing: list[str] = []
    majors = {f"-cu{major(framework.cuda)}" for framework in env.frameworks if framework.cuda}
    wanted = {name_of(spec) for framework in env.frameworks for spec in framework.pip}
    wanted |= {framework.wheel.name for framework in env.frameworks if framework.wheel}
    for framework in env.frameworks:
        if not installed or framework.source not in (PIP, WHEEL) or has_framework(framework, installed):
            continue
        present = [name for name in PIP_NAMES[framework.name] if name in installed.pip]
        own = {"torch": "torch(vision|audio)", "tensorflow": "tensorflow(-[cg]pu)?", "jax": r"jax-cuda\d+-\w+"}
        stale = [name for name in installed.pip if re.fullmatch(own[framework.name], name) and name not in wanted]
        stale = [n for n in stale if not n.startswith(f"jax-cuda{major(framework.cuda or '0')}")]
        libraries = [
            name for name in installed.pip if re.fullmatch(r"nvidia-.*-cu\d\d", name) and name[-5:] not in majors
        ]
        stale += libraries if majors and len(env.frameworks) == 1 else []
        # The old build goes too, so that an interrupted run cannot leave it looking whole.
        outgoing += [*present, *stale] if stale and present else []
    return list(dict.fromkeys(outgoing))
