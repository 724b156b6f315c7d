"""Working out why pip finds "no matching distribution", for every requirement at once."""

import re
from collections.abc import Sequence
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version as PipVersion

from provision.downloads.session import Session
from provision.downloads.staging import read_page
from provision.model import pip_spec
from provision.model.errors import HostError, Unreachable
from provision.model.facts import InstalledEnv
from provision.model.versions import Version, in_range, span
from provision.model.wheels import PYTHONS, Wheel
from provision.resources.pip.index import PYPI, IndexFile, downloads_on, option_values

# Could not find a version that satisfies the requirement numpy==9 (from pandas) (from versions: 1.26.4, 2.0.0)
_NO_MATCH = re.compile(
    r"satisfies the requirement (?P<requirement>\S+?)(?: \(from (?!versions)(?P<parent>[^)]+)\))? \(from versions"
)
_NO_SUCH_PAGE = re.compile(r"HTTP 40[34]")  # PyTorch's site answers 403 for what it lacks
_MASKED_PASSWORD = "****"

MIRROR_HINT = "name another `mirror`, or leave pip on PyPI with `mirror: {preset: ..., pypi: https://pypi.org/simple}`"
_PYTHON_HINT = "set the env's `python` to one of those, or pin a version that it has"
_PIP_HINT = "add a newer `pip` to the env's `conda` list"
NETWORK_HINT = "check the host's network, and the mirror or proxy that it is given; or name another in `mirror`"
_HINTS_IN_ORDER = (MIRROR_HINT, _PYTHON_HINT, _PIP_HINT, NETWORK_HINT)
GENERAL_HINT = "correct the name or version"


class Cause(str):
    """The text that says why a requirement cannot be met. Its `hint` is empty if there is no particular remedy."""

    hint: str

    def __new__(cls, text: str, hint: str = "") -> Self:
        instance = super().__new__(cls, text)
        instance.hint = hint
        return instance


def _versions_for(python: str, downloads: Sequence[IndexFile]) -> list[str]:
    return sorted({file.version for file in downloads if file.suits(python)}, key=PipVersion)


def _wrong_python(files: Sequence[IndexFile], python: str, usable_versions: list[str]) -> Cause:
    pythons = [other for other in PYTHONS if any(file.suits(other) for file in files)]
    text = f"it is for Python {span(pythons) or 'none known'}, and the env has {python}"
    if usable_versions:
        text += f", for which there are {span(usable_versions)}"
    return Cause(text, _PYTHON_HINT)


def _too_old_for_wheels(wheels: Sequence[Wheel], env: InstalledEnv, glibc: str) -> Cause | None:
    """Return a cause if the host's glibc or the env's pip is too old for every one of these wheels."""
    pips_needed = []
    for wheel in wheels:
        if pip := wheel.pip(env.arch, glibc):
            pips_needed.append(pip)
    if not pips_needed:
        glibc_needed = min((wheel.glibc(env.arch) or "0" for wheel in wheels), key=Version)
        return Cause(f"it needs glibc {glibc_needed}, and the host has {glibc}")

    pip_needed = min(pips_needed, key=Version)
    pip_installed = env.pip.get("pip")
    if pip_installed is not None and Version(pip_installed) < Version(pip_needed):
        return Cause(f"it needs pip {pip_needed} or later, and the env has {pip_installed}", _PIP_HINT)
    return None


def cause(requirement: Requirement, downloads: Sequence[IndexFile], env: InstalledEnv, glibc: str) -> Cause | None:
    """Return why none of a project's files meets the requirement in this env, or None if one would."""
    python = env.python or "3"
    usable_versions = _versions_for(python, downloads)

    files = [file for file in downloads if in_range(file.version, str(requirement.specifier))]
    if not files:
        return Cause(f"there is no such version; for this Python there are {span(usable_versions) or 'none'}")

    for_linux = [file for file in files if not file.wheel or file.wheel.glibc(env.arch)]
    if not for_linux:
        return Cause(f"it has no build for Linux on {env.arch}")

    for_python = [file for file in for_linux if file.suits(python)]
    if not for_python:
        return _wrong_python(for_linux, python, usable_versions)

    if any(file.wheel is None for file in for_python):  # a source package can be built with any glibc and pip
        return None
    return _too_old_for_wheels([file.wheel for file in for_python if file.wheel], env, glibc)


def _sources_used(arguments: Sequence[str], output: str, label: str, *options: str) -> list[str]:
    """Return the URLs that pip was given with these options, and those on its line `Looking in LABEL: ...`."""
    urls = option_values(arguments, *options)
    # pip's own line has what its config adds, with passwords masked.
    for listing in re.findall(rf"Looking in {label}: (.*)", output):
        urls += listing.split(", ")
    usable = [url.strip() for url in urls if "://" in url and _MASKED_PASSWORD not in url]
    return list(dict.fromkeys(usable))


class _Indexes:
    """The indexes and pages of links that one failed run of pip looked in."""

    def __init__(self, session: Session, arguments: Sequence[str], output: str) -> None:
        self.session = session
        self.errors: dict[str, str] = {}  # by the site that did not answer

        indexes = _sources_used(arguments, output, "indexes", "--index-url", "--extra-index-url")
        self.indexes = [url.rstrip("/") for url in indexes]
        # pip names its indexes only if they are not the default.
        if "Looking in indexes" not in output and "--no-index" not in arguments:
            self.indexes.append(PYPI)

        self.linked_files: list[IndexFile] = []
        for url in _sources_used(arguments, output, "links", "--find-links"):
            self.linked_files += self._read(url, url)

    def _read(self, site: str, url: str) -> list[IndexFile]:
        """Return the files that a page links to. A site that fails is noted, and not asked again."""
        if site in self.errors:
            return []
        try:
            return downloads_on(read_page(self.session, url))
        except Unreachable:
            raise
        except HostError as error:
            causes = " ".join(error.problem.causes)
            if not _NO_SUCH_PAGE.search(causes):
                _, _, self.errors[site] = causes.rpartition(f"{url}: ")
            return []

    def _files_of(self, project: str) -> list[IndexFile]:
        files = []
        for index in self.indexes:
            files += self._read(index, f"{index}/{project}/")
        return files + [file for file in self.linked_files if file.name == project]

    def cause(self, requirement: Requirement, env: InstalledEnv, glibc: str) -> Cause | None:
        """Return why these sources cannot meet the requirement, or None if they can or if that is not known."""
        project = canonicalize_name(requirement.name)
        if files := self._files_of(project):
            found = cause(requirement, files, env, glibc)
        elif self.indexes or self.errors:
            found = Cause(f"there is no such project on {', '.join(self.indexes)}")
        else:
            return None  # with `--no-index`, pip may have looked in folders, which are not read here
        if found is None:
            return None

        uses_pypi = PYPI in self.indexes
        for site, error in self.errors.items():
            if site != PYPI or uses_pypi:  # PyPI may have been asked only to compare a mirror with
                return Cause(f"{site} does not answer ({error})", NETWORK_HINT)
        if not uses_pypi and self.indexes:
            on_pypi = self._read(PYPI, f"{PYPI}/{project}/")
            if on_pypi and cause(requirement, on_pypi, env, glibc) is None:
                return Cause(f"PyPI has it, and the mirror {self.indexes[0]} does not", MIRROR_HINT)
        return found


def _unmet_requirements(specs: Sequence[str], env: InstalledEnv) -> list[Requirement]:
    """Return, once each, those of the specs that the env does not meet and that an index has to supply."""
    requirements = {}
    for spec in specs:
        requirement = pip_spec.parse(spec)
        if requirement and not requirement.url and not pip_spec.is_met(spec, env):
            requirements[canonicalize_name(requirement.name), requirement.specifier] = requirement
    return list(requirements.values())


def explain_failure(
    session: Session, specs: Sequence[str], arguments: Sequence[str], env: InstalledEnv, lines: Sequence[str]
) -> HostError | None:
    """Return an error that names every requirement which pip cannot get, since pip itself stops at the first.

    `lines` are pip's output. Return None if pip failed for another reason, or if the indexes do not show why.
    """
    output = "\n".join(lines)
    failure = _NO_MATCH.search(output)
    if not failure:
        return None
    glibc = session.output(["getconf", "GNU_LIBC_VERSION"]).split()[-1]  # it prints `glibc 2.39`
    indexes = _Indexes(session, arguments, output)

    causes = []
    hints = set()
    for requirement in _unmet_requirements([*specs, failure["requirement"].rstrip(";")], env):
        found = indexes.cause(requirement, env, glibc)
        if found is None:
            continue
        subject = requirement.name + str(requirement.specifier).replace("===", "==")
        is_the_one_pip_named = pip_spec.name_of(failure["requirement"]) == canonicalize_name(requirement.name)
        if failure["parent"] and is_the_one_pip_named:
            subject += f", which {failure['parent']} needs"
        causes.append(f"{subject}: {found}")
        hints.add(found.hint)
    if not causes:
        return None
    particular_hints = "; ".join(hint for hint in _HINTS_IN_ORDER if hint in hints)
    return HostError("pip cannot get what the env needs", causes, particular_hints or GENERAL_HINT)
