"""The builds of one framework that this host could run."""

from dataclasses import replace
from functools import partial

from provision.model.conda_spec import CondaSpec
from provision.model.errors import Problem
from provision.model.facts import InstalledEnv
from provision.model.frameworks import CONDA_NAMES, PIP_NAMES, build_in, build_named, cuda_of_build
from provision.model.settings import AUTO, CPU, LATEST, PIP, WHEEL, EnvWish, FrameworkWish
from provision.model.versions import at_least, cut, in_range, major, matches, numbers, span
from provision.stack import uncatalogued
from provision.stack.builds import Build
from provision.stack.catalogue import builds_of, is_catalogued
from provision.stack.cudnn_limits import newest_for_cards
from provision.stack.situation import Conflict, Situation, problem


def versions_of(builds: list[Build]) -> list[str]:
    return list(dict.fromkeys(build.version for build in builds))


def asked(wish: FrameworkWish) -> str:
    if wish.wheel:
        return wish.wheel.file_name
    version = wish.range or "" if wish.version == LATEST else wish.version + f"+{wish.build}" * bool(wish.build)
    return f"{wish.name} {version}".rstrip()


def installed_build(wish: FrameworkWish, installed: InstalledEnv | None) -> tuple[str, str | None] | None:
    """The version and, where it shows, the build that the env has from this kind of source."""
    if installed is None:
        return None
    in_conda = next((installed.conda[name] for name in CONDA_NAMES[wish.name] if name in installed.conda), None)
    if wish.source not in (PIP, WHEEL):
        toolkit = installed.conda.get("cudatoolkit") if "caffe-gpu" in installed.conda else None
        of_caffe = (build_named(toolkit[0]) if toolkit else CPU) if wish.name == "caffe" else None
        return in_conda and (in_conda[0], of_caffe or build_in(in_conda[1]))
    version = next((installed.pip[name] for name in PIP_NAMES[wish.name] if name in installed.pip), None)
    if version is None or (in_conda and "+" not in version and matches(version, in_conda[0])):
        return None
    plugins = [f"cu{name[8:10]}" for name in installed.pip if name.startswith("jax-cuda") and wish.name == "jax"]
    return version.partition("+")[0], version.partition("+")[2] or next(iter(plugins), None)


def admits(wish: FrameworkWish, version: str) -> bool:
    padded = version + ".0" * (2 - version.count("."))
    return (wish.version == LATEST or matches(padded, wish.version)) and in_range(version, wish.range)


def pinned_cuda(specs: tuple[str, ...], *packages: str) -> str | None:
    pinned = (spec.pinned for spec in map(CondaSpec.parse, specs) if spec.name in packages)
    return next((cut(version, 2) for version in pinned if version and "." in version), None)


def _suited_to_host(situation: Situation, env: EnvWish, wish: FrameworkWish) -> FrameworkWish:
    """A file is written for its authors' machine: whether it wants a GPU is this host's to say."""
    tables, where = situation.tables, f"env {env.name}: "
    if wish.source == "pytorch" and not wish.build and (cuda := pinned_cuda(env.conda, "cudatoolkit", "pytorch-cuda")):
        wish = replace(wish, build=build_named(cuda) if situation.on_gpu else None)
    named = wish.build or wish.likely_build
    if wish.companions is not None and named and (named == CPU) == situation.on_gpu and not wish.wheel:
        kind = "GPU" if situation.on_gpu else "CPU"
        situation.warnings.append(f"{where}the file names {wish.name}'s {named} build; this host gets a {kind} build")
        wish = replace(wish, build=None, likely_build=None, conda=(), pip=())
    first = tables.get("tensorflow", "first_on_conda_forge")
    too_old = wish.name == "tensorflow" and wish.version != LATEST and not at_least(wish.version + ".99", first)
    if too_old and wish.source == "conda-forge" and situation.on_gpu:
        situation.warnings.append(f"{where}conda-forge has no GPU build of {asked(wish)}, so it comes from pip")
        wish = replace(wish, source=PIP, build=None, likely_build=None)
    return wish


def _outside_the_tables(
    situation: Situation, env: EnvWish, wish: FrameworkWish, known: list[Build], python: str | None
) -> Build:
    cause = f"known from {wish.source}: {span(versions_of(known))}"
    if wish.source != PIP and wish.version != LATEST and not at_least(wish.version, known[0].version) and python:
        return uncatalogued.from_channel(situation, wish, known[0].framework.build != CPU, None)
    pinned = wish.version.count(".") >= 2 and python and wish.source == PIP
    older = wish.version != LATEST and not at_least(wish.version, known[0].version)
    if wish.name == "jax" and situation.on_gpu and older and not wish.build:
        cause = f"before {known[0].version}, its CUDA builds were not on PyPI"
        raise Conflict(problem(f"{asked(wish)} would be a CPU build", [wish.cite], cause))
    message = f"{asked(wish)} is not a known release"
    if pinned or (situation.waives(message) and wish.version != LATEST and wish.source == PIP):
        situation.warnings.append(f"{asked(wish)} is not in the tables, so only `verify` can tell whether it works")
        return uncatalogued.unknown_release(situation, wish, wish.version, known)
    hint = "if it exists, give all three of its numbers and the `python`" * (wish.source == PIP and not wish.range)
    raise Conflict(problem(message, [wish.cite], cause, hint=hint))


def _releases(
    situation: Situation, env: EnvWish, wish: FrameworkWish, installed: InstalledEnv | None, python: str | None
) -> list[Build]:
    on_gpu, have = situation.on_gpu if wish.build is None else wish.build != CPU, installed_build(wish, installed)
    have = have if have and admits(wish, have[0]) and (have[1] is None or (have[1] != CPU) == on_gpu) else None
    if wish.wheel:
        return [uncatalogued.from_wheel(situation, wish)]
    if not is_catalogued(situation.tables, wish.name, wish.source):
        return [uncatalogued.from_channel(situation, wish, on_gpu, have and have[0])]
    if situation.facts.arch != "x86_64":
        hint = "take it from conda-forge or a wheel, with `source`"
        raise Conflict(problem(f"the tables have no {wish.name} for {situation.facts.arch}", [wish.cite], hint=hint))
    if not (known := builds_of(situation.tables, wish.name, wish.source, on_gpu, situation.windows)):
        raise Conflict(problem(f"{wish.source} has no GPU build of {wish.name}", [wish.cite]))
    if have and wish.source == PIP and numbers(have[0])[:3] > numbers(known[-1].version)[:3]:
        return [uncatalogued.unknown_release(situation, replace(wish, build=wish.build or have[1]), have[0], known)]
    builds = [build for build in known if admits(wish, build.version)]
    return builds or [_outside_the_tables(situation, env, wish, known, python)]


def _within_companions_range(
    situation: Situation, wish: FrameworkWish, builds: list[Build], name: str, wanted: str
) -> list[Build]:
    def fits(build: Build) -> bool:
        version = dict(build.framework.companions).get(name)
        # The `pytorch` channel's rows give a series, of which any release may be taken.
        return (
            not version or in_range(version, wanted) or (version.count(".") < 2 and in_range(f"{version}.99", wanted))
        )

    cause = f"it goes with {name} {dict(builds[-1].framework.companions).get(name)}"
    conflict = partial(problem, f"{asked(wish)} does not go with {name}{wanted}", [wish.cite], cause)
    return situation.narrow(builds, fits, conflict)


def _of_named_build(situation: Situation, wish: FrameworkWish, builds: list[Build]) -> list[Build]:
    for name, version in (wish.companions or {}).items():
        if version and not version[0].isdigit():
            builds = _within_companions_range(situation, wish, builds, name, version)
            continue
        paired = [b for b in builds if cut(dict(b.framework.companions).get(name) or version, 2) == cut(version, 2)]
        if version and not paired:
            cause = f"it goes with {name} {dict(builds[-1].framework.companions)[name]}"
            situation.refuse(problem(f"{asked(wish)} does not go with {name} {version}", [wish.cite], cause))
        exact = [build for build in paired if dict(build.framework.companions).get(name) == version]
        builds = (exact or paired or builds) if version else builds
    named = [build for build in builds if wish.build in (None, build.framework.build)]
    if named or (wish.companions is not None and cuda_of_build(wish.build)):
        return named or builds  # a file's build that does not exist gives way to the nearest lower
    cause = f"its builds are {', '.join(dict.fromkeys(build.framework.build for build in builds))}"
    situation.refuse(problem(f"no {asked(wish)} is known", [wish.cite], cause))
    return builds


def _with_cuda_from_conda(situation: Situation, env: EnvWish, wish: FrameworkWish, build: Build) -> Build:
    """Where the env lists a toolkit, or the host can get none that the build loads."""
    framework = build.framework
    if not framework.system_cuda or not situation.on_gpu:
        return build
    listed = pinned_cuda((*env.conda, *wish.conda), "cudatoolkit")
    on_host = [*situation.declared_toolkits, *(toolkit.version for toolkit in situation.facts.toolkits)]
    in_reach = any(situation.offers(version) or version in on_host for version in framework.system_cuda)
    row = situation.tables.row("cuda", "conda_toolkits", cuda=framework.cuda)
    if listed not in framework.system_cuda and (in_reach or listed or not row):
        return build
    series, last = major(framework.cudnn or "0"), newest_for_cards(situation.tables, situation.cards)
    ceiling = f"<={last}" if last and major(last) == series else f"<{series + 1}"
    cuda = listed or framework.cuda
    conda = (f"cudatoolkit={cuda}", f"cudnn>={framework.cudnn},{ceiling}")
    framework = replace(framework, cuda=cuda, system_cuda=(), cudnn=None, conda=conda, library_folders=("lib",))
    return replace(build, framework=framework, unverified=build.unverified or bool(row and row.get("unverified")))


def _has_toolkit(situation: Situation, build: Build) -> bool:
    """Whether the host has, or may get, a toolkit that the build can load."""
    usable = build.framework.system_cuda
    if not usable or not situation.on_gpu:
        return True
    if declared := situation.declared_toolkits:
        return any(matches(version, wanted) for version in usable for wanted in declared)
    may_install = situation.settings.toolkits[0].version == AUTO
    if situation.facts.release is None or any(toolkit.version in usable for toolkit in situation.facts.toolkits):
        return True
    return may_install and any(situation.offers(version) and situation.runs(version) for version in usable)


def _toolkit_conflict(situation: Situation, wish: FrameworkWish, build: Build) -> Problem:
    cites, usable = [situation.settings.toolkits[0].cite, wish.cite], list(build.framework.system_cuda)
    label = f"{wish.name} {build.version}"
    library = f"libcublas.so.{usable[0]}, which only CUDA {usable[0]} has"
    cause = f"{label} loads " + (library if not at_least(usable[0], "10.1") else f"the system's CUDA {span(usable)}")
    if declared := situation.declared_toolkits:
        return problem(f"{label} cannot run on CUDA {span(declared)}", cites, cause)
    offered = any(map(situation.offers, usable))
    lack = "the host has no such toolkit" if offered else f"NVIDIA does not publish that for {situation.facts.system}"
    return problem(f"{label} has no toolkit to load", cites, cause, lack)


def _card_conflict(situation: Situation, wish: FrameworkWish, builds: list[Build], index: int) -> Problem:
    card, cuda = situation.cards[index], builds[-1].framework.cuda
    cause = f"no build of it has code for compute capability {card.capability}"
    if cuda and not card.runs_cuda(cuda):
        limit = (
            f"up to {card.last_cuda}" if at_least(cuda, card.first_cuda or "0") else f"from {card.oldest_usable_cuda}"
        )
        cause = f"it is built for CUDA {cuda}, and this card runs CUDA {limit}"
    others = [f"the builds for {other.name} would have to serve both cards" for other in situation.cards[:index]]
    return problem(f"{asked(wish)} cannot run on {card}", [wish.cite], cause, *others)


def _on_windows(situation: Situation, wish: FrameworkWish, builds: list[Build]) -> list[Build]:
    last = situation.tables.get("tensorflow", "last_windows_gpu")
    causes = {
        "tensorflow": f"{last} was the last release with GPU support there",
        "jax": "its CUDA plugin is built for Linux alone",
        "caffe": "the tables know its Linux packages alone",
    }
    if wish.name == "torch":
        situation.unverified.append("PyTorch's Windows builds, taken to match those for Linux")
        return builds

    def has_gpu_build(version: str) -> bool:
        return wish.name == "tensorflow" and at_least(f"{last}.99", version)

    message = f"{asked(wish)} cannot {'use a GPU' if situation.on_gpu else 'be had'} on native Windows"
    return situation.narrow(
        builds,
        lambda b: wish.name != "caffe" and (not situation.on_gpu or has_gpu_build(b.version)),
        partial(problem, message, [wish.cite], causes[wish.name], hint="under WSL2 the answers for Ubuntu hold"),
    )


def candidates(
    situation: Situation, env: EnvWish, wish: FrameworkWish, installed: InstalledEnv | None, python: str | None
) -> tuple[FrameworkWish, list[Build]]:
    """The wish as it applies to this host, and the builds that fit it, oldest first."""
    wish = _suited_to_host(situation, env, wish)
    builds, label = _of_named_build(situation, wish, _releases(situation, env, wish, installed, python)), asked(wish)
    if situation.on_gpu and builds[-1].framework.build == CPU:
        hint = "if the host is meant to use no GPU, set `gpu: none`"
        situation.refuse(problem(f"{label} is a CPU build, and this host has a GPU", [wish.cite], hint=hint))
    if not situation.on_gpu and builds[-1].framework.build not in (CPU, uncatalogued.ANY_CUDA):
        situation.warnings.append(f"env {env.name}: {label} is a GPU build, and this host has no GPU to use")
    if situation.windows:
        builds = _on_windows(situation, wish, builds)
    for index, card in enumerate(situation.cards):
        conflict = partial(_card_conflict, situation, wish, builds, index)
        builds = situation.narrow(builds, lambda build, card=card: build.runs_on(card), conflict)  # type: ignore[misc]
    if glibc := situation.facts.glibc:
        cause = f"{situation.facts.system} has glibc {glibc}"
        conflict = partial(problem, f"{label} needs glibc {builds[0].glibc}", [wish.cite], cause)
        builds = situation.narrow(builds, lambda build: at_least(glibc, build.glibc), conflict)
        message = f"{label} asks for an executable stack, which glibc refuses after {builds[0].last_glibc}"
        conflict = partial(problem, message, [wish.cite], cause)
        builds = situation.narrow(builds, lambda build: at_least(build.last_glibc or glibc, glibc), conflict)
    builds = [_with_cuda_from_conda(situation, env, wish, build) for build in builds]
    conflict = partial(situation.driver_conflict, label, builds[0].framework.cuda or "", wish.cite)
    builds = situation.narrow(builds, lambda build: situation.driver_runs(build.framework.cuda), conflict)
    conflict = partial(_toolkit_conflict, situation, wish, builds[-1])
    return wish, situation.narrow(builds, partial(_has_toolkit, situation), conflict)
