"""Which CUDA toolkits a host gets."""

from provision.model.errors import InputError
from provision.model.settings import AUTO, UNMANAGED, ToolkitWish
from provision.model.stack import Env, Toolkit
from provision.model.versions import at_least, major, matches, span
from provision.stack.cudnn import fits_toolkit
from provision.stack.situation import Conflict, Situation, prefer, problem
from provision.stack.tables import Row


def _newest(situation: Situation, rows: list[Row]) -> Row:
    return prefer(
        rows,
        lambda r: all(at_least(r["cuda"], card.first_cuda or "0") for card in situation.cards),
        lambda r: situation.driver_runs(r["cuda"], native=True),
        lambda r: not r.get("unverified"),
    )[-1]


def _declared(situation: Situation, wish: ToolkitWish) -> str:
    installed = [t.version for t in situation.facts.toolkits if matches(t.version, wish.version)]
    everything, release, label = (
        situation.tables.get("cuda", "toolkits"),
        situation.facts.release,
        f"CUDA {wish.version}",
    )
    rows = [r for r in everything if matches(r["cuda"], installed[0] if installed else wish.version)]
    if not rows:
        newest = everything[-1]["cuda"]
        if "." not in wish.version or not at_least(wish.version, newest) or major(wish.version) > major(newest) + 1:
            raise Conflict(problem(f"{label} is not a known release", [wish.cite]))
        situation.warnings.append(f"{label} is newer than the tables, so it is not checked against the driver")
        return wish.version
    for card in situation.cards:
        usable = [r["cuda"] for r in everything if card.runs_cuda(r["cuda"])]
        conflict = problem(f"{label} cannot build for {card}", [wish.cite], f"CUDA {span(usable)} can")
        rows = situation.narrow(rows, lambda r, card=card: card.runs_cuda(r["cuda"]), lambda c=conflict: c)  # type: ignore[misc]
    if (
        not installed
        and not isinstance(wish.local_repo, str)
        and situation.tables.row("ubuntu", "releases", release=release)
    ):
        offered = [r["cuda"] for r in everything if situation.offers(r["cuda"])]
        message = f"NVIDIA does not publish {label} for Ubuntu {release}"
        conflict = problem(message, [wish.cite], f"it publishes {span(offered)}")
        rows = situation.narrow(rows, lambda r: situation.offers(r["cuda"]), lambda: conflict)
    rows = situation.narrow(
        rows,
        lambda r: situation.driver_runs(r["cuda"]),
        lambda: situation.driver_conflict(label, rows[0]["cuda"], wish.cite),
    )
    return str(_newest(situation, rows)["cuda"])


def _automatic(situation: Situation, envs: list[Env]) -> dict[str, str]:
    """Versions and reasons, the default first."""
    installed = [t.version for t in situation.facts.toolkits if situation.runs(t.version)]
    fitting = [
        r for r in situation.tables.get("cuda", "toolkits") if situation.offers(r["cuda"]) and situation.runs(r["cuda"])
    ]
    cudnn = situation.settings.toolkits[0].cudnn or situation.settings.cudnn
    fitting = prefer(fitting, lambda r: fits_toolkit(situation.tables, cudnn, r["cuda"]))
    chosen = dict.fromkeys(installed[:1], "it is installed")
    frameworks = [(env, framework) for env in envs for framework in env.frameworks]
    for env, framework in frameworks:
        if usable := framework.system_cuda:
            order = [*chosen, *installed, *(r["cuda"] for r in fitting), usable[0]]
            chosen.setdefault(next(v for v in order if v in usable), f"env {env.name} loads it")
    for env, framework in frameworks:
        cuda = framework.cuda or "0"
        same_major = [r["cuda"] for r in fitting if major(r["cuda"]) == major(cuda)]
        if not chosen and same_major:
            nearest = ([version for version in same_major if at_least(cuda, version)] or same_major[:1])[-1]
            chosen[nearest] = f"the nearest to the build in env {env.name}"
    if not chosen and fitting:
        chosen[_newest(situation, fitting)["cuda"]] = "the newest that fits"
    if not chosen:
        lack = f"no known CUDA toolkit fits {situation.facts.system} with this card and driver"
        situation.warnings.append(f"{lack}, so there will be no nvcc; frameworks that bring their own CUDA need none")
    return chosen


def _local_installer(situation: Situation, wish: ToolkitWish, version: str) -> str | None:
    if wish.local_repo is not True:
        return wish.local_repo or None
    if installer := (situation.tables.toolkit(version) or {}).get("local_installer"):
        return str(installer)
    hint = "set `local_repo` to its URL, or to the file that you downloaded"
    raise InputError(problem(f"the address of CUDA {version}'s local installer is not known", [wish.cite], hint=hint))


def _toolkit(situation: Situation, wish: ToolkitWish, version: str, reason: str) -> Toolkit:
    facts = situation.facts
    installed = next((toolkit for toolkit in facts.toolkits if toolkit.version == version), None)
    if installed and (wish.version == UNMANAGED or not installed.packaged):
        return Toolkit(version, "it is installed, and left as it is", managed=False)
    suffix = "-" + version.replace(".", "-")
    unfinished = any(name.endswith(suffix) and not package.installed for name, package in facts.packages.items())
    unfinished |= facts.has_our_cuda_pin and len(facts.toolkits) == 1  # an apply was cut off in it
    if installed and wish.version == AUTO and not unfinished and not facts.version_of("cuda-toolkit" + suffix):
        return Toolkit(version, "a part of it is installed, and left as it is", managed=False)
    if not installed:
        situation.relies_on(situation.tables.toolkit(version), f"CUDA {version}")
    gcc = str(facts.gcc or (situation.tables.row("ubuntu", "releases", release=facts.release) or {}).get("gcc", "0"))
    newest_gcc = (situation.tables.toolkit(version) or {}).get("max_gcc", gcc)
    older_gcc = None if at_least(newest_gcc, gcc) else newest_gcc
    return Toolkit(
        version, reason, True, _local_installer(situation, wish, version), wish.sha256, wish.components, older_gcc
    )


def solve_toolkits(situation: Situation, envs: list[Env]) -> list[tuple[ToolkitWish, Toolkit]]:
    wishes = situation.settings.toolkits
    if wishes[0].version == UNMANAGED:
        chosen = [(wishes[0], toolkit.version, "") for toolkit in situation.facts.toolkits]
    elif wishes[0].version == AUTO:
        found = _automatic(situation, envs) if situation.on_gpu else {}
        chosen = [(wishes[0], version, reason) for version, reason in found.items()]
    else:
        chosen = [(wish, _declared(situation, wish), "as asked") for wish in wishes]
    return [(wish, _toolkit(situation, wish, version, reason)) for wish, version, reason in chosen]
