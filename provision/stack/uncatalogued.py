"""Builds that the tables do not list: a given wheel, a channel's own, or a release that they lack."""

from dataclasses import replace

from provision.model.frameworks import build_in, cuda_of_build
from provision.model.settings import CPU, LATEST, PIP, WHEEL, FrameworkWish
from provision.model.stack import Framework
from provision.model.versions import at_least, cut, matches, numbers
from provision.model.wheels import PYTHONS
from provision.stack import torch_builds
from provision.stack.builds import Build, on_any_card
from provision.stack.cards import Card
from provision.stack.catalogue import builds_of
from provision.stack.situation import Conflict, Situation, problem

ANY_CUDA = "cuda"


def _published(situation: Situation, name: str, version: str, on_gpu: bool) -> list[Build]:
    builds = builds_of(situation.tables, name, PIP, on_gpu) if version != LATEST else []
    return [build for build in builds if matches(build.version, version)]


def from_wheel(situation: Situation, wish: FrameworkWish) -> Build:
    assert wish.wheel
    wheel, facts = wish.wheel, situation.facts
    version, _, local = wheel.version.partition("+")
    glibc = "0" if situation.windows and "win_amd64" in wheel.platform else wheel.glibc(facts.arch)
    if glibc is None or (situation.windows and "linux" in wheel.platform):
        system = "Windows" if situation.windows else f"Linux on {facts.arch}"
        hint = f"give the wheel for {system}, or name a version in its place"
        raise Conflict(problem(f"{wheel.file_name} is for {wheel.platform}, not {system}", [wish.cite], hint=hint))
    cpu_name = wheel.name == "tensorflow-cpu" or (wheel.name == "tensorflow" and not at_least(version, "1.15"))
    # PyTorch's old wheels give their build only in their folder's name.
    name = CPU if cpu_name else build_in(local) or build_in(wheel.source.rpartition("/")[0].rpartition("/")[2])
    release = situation.tables.row("torch", "releases", torch=cut(version, 3)) if wish.name == "torch" else None
    published = _published(situation, wish.name, cut(version, 3), name != CPU)
    if release and (name or ("pypi_build" in release and not local)):
        known = torch_builds.wheel(situation.tables, release, name or release["pypi_build"])
    elif published and wish.name == "tensorflow" and not local:
        known = published[-1]
    else:
        situation.warnings.append(f"the tables do not know {wheel.file_name}; only its tags are checked")
        known = Build(Framework(wish.name, version, name or ANY_CUDA, cuda_of_build(name)), (), on_any_card, "0")
    own_cuda = wish.name == "tensorflow" and known.framework.cuda and not known.framework.system_cuda
    framework = replace(
        known.framework,
        version=version,
        source=WHEEL,
        wheel=wheel,
        pip=(f"tensorflow[and-cuda]=={version}",) if own_cuda else (),
        index=None,
        find_links=None,
        companions=(),
    )
    return replace(known, framework=framework, pythons=wheel.pythons, glibc=max(glibc, known.glibc, key=numbers))


def _channel_specs(wish: FrameworkWish, version: str, on_gpu: bool) -> tuple[str, ...]:
    """A GPU build is asked for by name or by build string, so that a miss is an error and not a CPU build."""
    channel = f"{wish.source}::"
    if version == LATEST:
        plain, pin = "", "=*"
    elif version.count(".") < 2:
        plain, pin = f"={version}", f"={version}.*"  # before a build string, conda reads `=0.1` as 0.1.0 alone
    else:
        plain = pin = f"={version}"
    if wish.name == "torch":
        on_cpu = f"pytorch-cpu{plain}" if wish.source == "conda-forge" else f"pytorch{plain}"
        return (channel + (f"pytorch{pin}=*cu*" if on_gpu else on_cpu),)
    if wish.name == "jax":
        return f"{channel}jax{plain}", f"{channel}jaxlib=*=*{'cuda' if on_gpu else 'cpu'}*"
    return (f"{channel}{wish.name}{'-gpu' * on_gpu}{plain}",)


def from_channel(situation: Situation, wish: FrameworkWish, on_gpu: bool, installed: str | None) -> Build:
    """The channel builds each release itself, so the tables tell only which releases are too old for a card."""
    version = installed or wish.version
    published = _published(situation, wish.name, version, on_gpu)
    cuda = cuda_of_build(wish.build or wish.likely_build) if on_gpu else None
    everything = builds_of(situation.tables, wish.name, PIP, on_gpu)

    def runs_on(card: Card) -> bool:
        first = next((build.version for build in everything if build.runs_on(card)), "0")
        too_old = version != LATEST and first != everything[0].version and not at_least(version + ".99", first)
        return not too_old and (cuda is None or card.runs_cuda(cuda))

    floor = max((card.oldest_usable_cuda or "0" for card in situation.cards), key=numbers, default="0")
    constraints = [f"cuda-version>={floor}"] * (on_gpu and at_least(floor, "11"))
    if wish.range:
        constraints.append(f"{'pytorch' if wish.name == 'torch' else wish.name}{wish.range}")
    framework = Framework(
        name=wish.name,
        version=version,
        build=(wish.build or wish.likely_build or ANY_CUDA) if on_gpu else CPU,
        cuda=cuda,
        source=wish.source,
        conda=_channel_specs(wish, version, on_gpu),
        conda_constraints=tuple(constraints),
        channels=(wish.source,),
        exclusive=wish.name == "caffe",
        companions=(("torchvision", ""),) * ((wish.name, wish.source) == ("torch", "conda-forge")),
    )
    if wish.source != "conda-forge" and not installed:
        situation.warnings.append(f"the tables do not know the channel {wish.source}; conda says which builds it has")
    likely = published[-1] if published else None
    pythons = likely.pythons if likely else PYTHONS if version == LATEST else ()
    return Build(
        framework, pythons, runs_on if on_gpu and everything else on_any_card, pins=likely.pins if likely else ()
    )


def unknown_release(situation: Situation, wish: FrameworkWish, version: str, known: list[Build]) -> Build:
    """Modelled on the newest release before it."""
    on_gpu, name = known[-1].framework.build != CPU, wish.build
    older = [build for build in known if numbers(build.version) < numbers(version)]
    model = next((b for b in reversed(older) if b.version == older[-1].version and b.default), None)
    model = model or (older[-1] if older else None)
    if model and not name and not all(map(model.runs_on, situation.cards)):
        situation.warnings.append(f"the release before it, {model.framework.label}, has no code for this host's card")
    base = model.framework if model else known[0].framework
    framework = replace(
        base,
        version=version,
        build=name or (ANY_CUDA if on_gpu else CPU),
        cuda=cuda_of_build(name) if name else base.cuda if model else None,
        system_cuda=base.system_cuda if model else (),
        cudnn=base.cudnn if model else None,
        pip=tuple(spec.replace(f"=={base.version}", f"=={version}") for spec in base.pip[: None if model else 1]),
        index=(name or (None if on_gpu else CPU)) if wish.name == "torch" else None,
        find_links=base.find_links and name and f"{name}/torch_stable.html",
        companions=(),
    )
    return Build(framework, PYTHONS, on_any_card, "0")
