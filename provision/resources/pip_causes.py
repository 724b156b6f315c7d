"""Why pip finds "no matching distribution", for every requirement at once."""

import re
from collections.abc import Sequence
from itertools import pairwise

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from provision.artifacts.staging import read_page
from provision.model import pip_spec
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.model.versions import at_least, in_range, numbers, span
from provision.model.wheels import PYTHONS
from provision.resources.pip_index import PYPI, Download, downloads_on
from provision.transport.session import Session

_FAILED = re.compile(r"satisfies the requirement (\S+?)(?: \(from (?!versions)([^)]+)\))? \(from versions")


def cause(requirement: Requirement, downloads: Sequence[Download], env: InstalledEnv, glibc: str) -> str | None:
    """None if one of the project's files would do."""
    python = env.python or "3"
    fitting = [each for each in downloads if in_range(each.version, str(requirement.specifier))]
    usable = sorted({each.version for each in downloads if each.suits(python)}, key=Version)
    if not fitting:
        return f"there is no such version; for this Python there are {span(usable) or 'none'}"
    if not (on_linux := [each for each in fitting if not each.wheel or each.wheel.glibc(env.arch)]):
        return f"it has no build for Linux on {env.arch}"
    if not (for_python := [each for each in on_linux if each.suits(python)]):
        pythons = [other for other in PYTHONS if any(each.suits(other) for each in on_linux)]
        instead = f", for which there are {span(usable)}" * bool(usable)
        return f"it is for Python {span(pythons) or 'none known'}, and the env has {python}{instead}"
    wheels = [each.wheel for each in for_python if each.wheel]
    if len(wheels) < len(for_python):
        return None
    if not (pips := [pip for wheel in wheels if (pip := wheel.pip(env.arch, glibc))]):
        oldest = min((wheel.glibc(env.arch) or "0" for wheel in wheels), key=numbers)
        return f"it needs glibc {oldest}, and the host has {glibc}"
    needed, have = min(pips, key=numbers), env.pip.get("pip", "99")
    return None if at_least(have, needed) else f"it needs pip {needed} or later, and the env has {have}"


class Indexes:
    def __init__(self, session: Session, arguments: Sequence[str], output: str) -> None:
        def listed(label: str, *options: str) -> list[str]:
            # pip's own line has what its config adds, with passwords masked.
            said = [url for line in re.findall(rf"Looking in {label}: (.*)", output) for url in line.split(", ")]
            given = [value for option, value in pairwise(arguments) if option in options]
            return list(dict.fromkeys(url.strip() for url in (*given, *said) if "****" not in url and "://" in url))

        self.session, self.faults = session, dict[str, str]()
        self.indexes = [url.rstrip("/") for url in listed("indexes", "--index-url", "--extra-index-url")]
        self.indexes += [PYPI] * ("Looking in indexes" not in output and "--no-index" not in arguments)
        self.linked = [each for url in listed("links", "--find-links") for each in self._read(url, url)]

    def _read(self, site: str, url: str) -> list[Download]:
        try:
            return [] if site in self.faults else downloads_on(read_page(self.session, url))
        except Unreachable:
            raise
        except HostError as error:
            said = " ".join(error.problem.causes)
            if not re.search(r"HTTP 40[34]", said):  # PyTorch's site answers 403 for what it lacks
                self.faults[site] = said.rpartition(f"{url}: ")[2]
            return []

    def cause(self, requirement: Requirement, env: InstalledEnv, glibc: str) -> str | None:
        name = canonicalize_name(requirement.name)
        found = [each for index in self.indexes for each in self._read(index, f"{index}/{name}/")]
        found += [each for each in self.linked if each.name == name]
        reason = (
            cause(requirement, found, env, glibc) if found else f"there is no such project on {', '.join(self.indexes)}"
        )
        if reason and (down := [site for site in self.faults if site != PYPI or PYPI in self.indexes]):
            return f"{down[0]} does not answer ({self.faults[down[0]]})"
        upstream = self._read(PYPI, f"{PYPI}/{name}/") if reason and PYPI not in self.indexes else []
        if upstream and not cause(requirement, upstream, env, glibc):
            return f"PyPI has it, and the mirror {self.indexes[0]} does not"
        return reason


def explained(
    session: Session, specs: Sequence[str], arguments: Sequence[str], env: InstalledEnv, lines: Sequence[str]
) -> HostError | None:
    """pip stops at the first requirement that it cannot meet; this looks at them all."""
    output = "\n".join(lines)
    if not (failed := _FAILED.search(output)):
        return None
    glibc = session.output(["getconf", "GNU_LIBC_VERSION"]).split()[-1]
    indexes, causes = Indexes(session, arguments, output), []
    unmet = [pip_spec.parse(spec) for spec in (*specs, failed[1].rstrip(";")) if not pip_spec.is_met(spec, env)]
    named = {(canonicalize_name(each.name), each.specifier): each for each in unmet if each and not each.url}
    for requirement in named.values():
        if reason := indexes.cause(requirement, env, glibc):
            parent = (
                f", which {failed[2]} needs"
                if failed[2] and pip_spec.name_of(failed[1]) == canonicalize_name(requirement.name)
                else ""
            )
            causes.append(f"{requirement.name}{str(requirement.specifier).replace('===', '==')}{parent}: {reason}")
    hints = {
        "the mirror": "name another `mirror`, or leave pip on PyPI with `mirror: {preset: ..., pypi: https://pypi.org/simple}`",
        "is for Python": "set the env's `python` to one of those, or pin a version that it has",
        "needs pip": "add a newer `pip` to the env's `conda` list",
        "does not answer": "check the host's network, or set `mirror`",
    }
    hint = (
        "; ".join(hint for words, hint in hints.items() if words in " ".join(causes)) or "correct the name or version"
    )
    return HostError("pip cannot get what the env needs", causes, hint) if causes else None
