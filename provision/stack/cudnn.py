"""The cuDNN that goes with a toolkit, and whether it comes from an archive or from apt."""

import re
from collections.abc import Sequence

from provision.model.errors import InputError
from provision.model.facts import Facts
from provision.model.settings import AUTO, UNMANAGED, CudnnWish
from provision.model.stack import Cudnn, Framework, Toolkit
from provision.model.versions import at_least, cut, major, matches, span, upstream
from provision.stack.cudnn_limits import card_limit
from provision.stack.situation import Conflict, Situation, prefer, problem
from provision.stack.tables import Row, Tables


def apt_packages(cudnn: str, cuda: str) -> list[str]:
    if major(cudnn) == 8:
        return ["libcudnn8", "libcudnn8-dev"]
    return [f"libcudnn{major(cudnn)}{part}-cuda-{major(cuda)}" for part in ("", "-dev")]


def apt_version(cudnn: str, cuda: str) -> str:
    """A pattern: cuDNN 8 has one package name for every CUDA."""
    return f"{cudnn}[.-]*" + f"+cuda{major(cuda)}.*" * (major(cudnn) == 8)


def _label(release: Row, cuda: str) -> str | None:
    """The build of a release that serves this toolkit."""
    labels: list[str] = release["cuda"]
    whole_major = [x for x in labels if major(x) == major(cuda) and ("." not in x or at_least(x, "11.2"))]
    return cuda if cuda in labels else next(iter(whole_major), None)


def releases_for(tables: Tables, cuda: str) -> list[Row]:
    return [release for release in tables.get("cudnn", "releases") if _label(release, cuda)]


def _same(version: str, wanted: str) -> bool:
    return matches(version, wanted) or matches(wanted, version)


def _serves(version: str, framework: Framework) -> bool:
    return major(version) == major(framework.cudnn or version) and at_least(version, framework.cudnn or "0")


def installed_cudnn(facts: Facts, cuda: str) -> dict[str, str]:
    """Versions by method."""
    unpacked = next((t.cudnn for t in facts.toolkits if t.version == cuda), None)
    found = {"archive": unpacked} if unpacked else {}
    for series in ("8", "9"):
        version = facts.version_of(apt_packages(series, cuda)[1])
        if version and (series == "9" or f"+cuda{major(cuda)}." in version):
            found["apt"] = upstream(version)
    return found


def _version_of_archive(wish: CudnnWish) -> str:
    if wish.version.count(".") >= 2:
        return wish.version
    named = re.search(r"(?:-v|x86_64-|sbsa-)(\d+\.\d+\.\d+)", (wish.archive or "").rpartition("/")[2])
    if named and (wish.version == AUTO or matches(named[1], wish.version)):
        return named[1]
    if wish.version != AUTO:
        return wish.version
    hint = "add `version`, as in `version: 7.0.5`"
    raise InputError(problem("the archive's name does not give cuDNN's version", [wish.cite], hint=hint))


def _archive_path(tables: Tables, release: Row, label: str) -> str:
    version = release["cudnn"]
    pattern = [r["path"] for r in tables.get("cudnn", "archives") if at_least(version, r["first"])][-1]
    parts = {f"v{count}": cut(version, count) for count in (2, 3, 4)}
    return str(pattern.format(cuda=label, cuda_major=major(label), **parts))


def fits_toolkit(tables: Tables, wish: CudnnWish, cuda: str, needs: Sequence[Framework] = ()) -> bool:
    if wish.version == UNMANAGED or (wish.version == AUTO and not wish.archive):
        return True
    return not wish.archive and any(
        _same(r["cudnn"], wish.version) and all(_serves(r["cudnn"], f) for f in needs)
        for r in releases_for(tables, cuda)
    )


def _releases(situation: Situation, wish: CudnnWish, cuda: str, needs: list[Framework]) -> list[Row]:
    everything = situation.tables.get("cudnn", "releases")
    built = releases_for(situation.tables, cuda)
    rows = [r for r in built if wish.version == AUTO or _same(r["cudnn"], wish.version)]
    if wish.archive:
        version = _version_of_archive(wish)
        rows = [{"cudnn": version if "." in version else version + ".99"}]
    elif not rows and wish.method == "apt" and not any(_same(r["cudnn"], wish.version) for r in everything):
        rows = [{"cudnn": wish.version}]
    elif not rows:
        hint = "if it exists, give its file with `cudnn: {version: ..., archive: ...}`" * (wish.version != AUTO)
        cause = f"known for CUDA {cuda}: {span([r['cudnn'] for r in built]) or 'none'}"
        cites = [wish.cite, situation.settings.toolkits[0].cite]
        raise Conflict(problem(f"no cuDNN {wish.version} is known for CUDA {cuda}", cites, cause, hint=hint))
    label = "no cuDNN can" if wish.version == AUTO else f"cuDNN {wish.version} cannot"
    for framework in needs:
        cause = f"it needs cuDNN {major(framework.cudnn or '0')}, from {framework.cudnn} on"
        message = f"{label} serve {framework.name} {framework.version}"
        conflict = problem(message, [wish.cite], cause)
        rows = situation.narrow(rows, lambda r, f=framework: _serves(r["cudnn"], f), lambda c=conflict: c)  # type: ignore[misc]
    cause = card_limit(situation.tables, situation.cards, rows[-1]["cudnn"]) or ""
    conflict = problem(
        f"{label} run on this host with CUDA {cuda}", [wish.cite, situation.settings.toolkits[0].cite], cause
    )
    return situation.narrow(
        rows, lambda r: not card_limit(situation.tables, situation.cards, r["cudnn"]), lambda: conflict
    )


def solve_cudnn(
    situation: Situation, wish: CudnnWish, toolkit: Toolkit, needs: list[Framework], alone: bool
) -> Cudnn | None:
    """apt has one cuDNN for the whole host, so it is the default only for a toolkit that is `alone`."""
    automatic = wish.version == AUTO and not wish.archive
    installed = installed_cudnn(situation.facts, toolkit.version)
    for method, version in installed.items() if automatic else ():
        if (
            wish.method in (AUTO, method)
            and not card_limit(situation.tables, situation.cards, version)
            and all(_serves(version, f) for f in needs)
        ):
            return Cudnn(version, method, "it is installed", kept=True)
    leave = automatic and wish.method == AUTO and not (toolkit.managed or needs)
    if wish.version == UNMANAGED or leave or (automatic and situation.settings.toolkits[0].version == UNMANAGED):
        return None
    rows = _releases(situation, wish, toolkit.version, needs)
    reason = (
        f"the newest made for CUDA {toolkit.version}" + " and the card" * bool(situation.cards)
        if automatic
        else "as asked"
    )
    if wish.archive:
        return Cudnn(_version_of_archive(wish), "archive", reason, wish.archive, wish.sha256)
    have = installed.get("archive", "0")
    release = prefer(
        rows,
        lambda r: _same(r["cudnn"], have),
        lambda r: not r.get("unverified"),
        lambda r: toolkit.version in r.get("cuda", ()) and wish.method != "apt",
        lambda r: major(toolkit.version) != 11 or major(r["cudnn"]) == 8,  # what code of that age links against
    )[-1]
    version, series = release["cudnn"], major(release["cudnn"])
    label = _label(release, toolkit.version) or "" if "cuda" in release else ""
    if "." in label and label != toolkit.version:
        reason += f"; its build for CUDA {label} serves {toolkit.version}"
    if not any(_same(version, have) for have in installed.values()):
        situation.relies_on(release, f"cuDNN {version}")
    suits_apt = (
        series >= 9 and alone and not situation.windows and not toolkit.local_repo and "archive" not in installed
    )
    if wish.method == "apt" or (wish.method == AUTO and suits_apt and at_least(situation.facts.release or "99", "20")):
        if series < 8:
            hint = "set `method: archive`"
            raise InputError(problem(f"cuDNN {series} is not in NVIDIA's CUDA repository", [wish.cite], hint=hint))
        # Where any release of the series will do, apt knows the newest better than the tables.
        loose = str(series) if automatic else wish.version
        return Cudnn(
            version if card_limit(situation.tables, situation.cards, loose + ".99") else loose,
            "apt",
            reason,
            release=version,
        )
    if situation.facts.arch != "x86_64":
        hint = "set `method: apt`, or give the file with `archive`"
        raise InputError(problem(f"cuDNN's archives for {situation.facts.arch} are not known", [wish.cite], hint=hint))
    return Cudnn(
        version,
        "archive",
        reason,
        _archive_path(situation.tables, release, label),
        wish.sha256 or release.get("sha256", {}).get(label),
    )
