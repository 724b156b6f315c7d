"""The frameworks in an environment file, each with the lines that belong to its build."""

import re
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version as PipVersion

from provision.inventory.envfiles.listing import Line, Listing
from provision.model import pip_spec
from provision.model.conda_spec import CondaSpec
from provision.model.errors import InputError, Problem
from provision.model.frameworks import build_in, build_named
from provision.model.settings import CPU, LATEST, PIP, WHEEL, FrameworkSpec
from provision.model.versions import Version
from provision.model.wheels import Wheel
from provision.stack.frameworks.base import PipListing
from provision.stack.frameworks.registry import definition_of

# conda packages whose version selects a CUDA build, the most telling first, and older ones whose name does.
_CUDA_SELECTORS = ("pytorch-cuda", "cuda-version", "cudatoolkit")
_NAMED_CUDA_SELECTOR = re.compile(r"cuda(\d{2,3})")  # cuda90
_KNOWN_CHANNEL_URL = re.compile(r"^https?://.*/(pytorch|conda-forge)/?$")
_CONDA_FORGE_BUILD_STRING = re.compile(r"cuda\d+_?(py|mkl|gen)")  # cuda112py39h1234567_0, cuda126_mkl_py312
_EXTRA_THAT_CHOOSES_A_BUILD = re.compile("cuda|cpu|gpu")


class _ListedVersion(NamedTuple):
    version: str = LATEST
    range: str = ""
    build: str | None = None


class _ListedWheel(NamedTuple):
    wheel: Wheel
    line: Line


def _padded(version: str) -> str:
    """Return the version with at least three numbers. To pip and conda, `==1.15` is 1.15.0."""
    number = re.match(r"\d+(\.\d+)*", version)
    parts = number[0].split(".") if number else ["0"]
    while len(parts) < 3:
        parts.append("0")
    return ".".join(parts)


def _pip_version(line: str) -> _ListedVersion:
    clauses = list(Requirement(line).specifier)
    exact = [clause for clause in clauses if clause.operator in ("==", "===") and "*" not in clause.version]
    if exact:  # the other clauses admit it, or the lines would have been refused
        longest = max(exact, key=lambda clause: len(clause.version))
        version, _, local_version = longest.version.partition("+")
        return _ListedVersion(_padded(version), build=build_in(local_version))
    if len(clauses) == 1 and clauses[0].operator in ("==", "==="):
        return _ListedVersion(clauses[0].version.removesuffix(".*"))
    without_builds = [str(clause).partition("+")[0] for clause in clauses]
    return _ListedVersion(range=",".join(sorted(without_builds)))


def _conda_version(spec: CondaSpec) -> str:
    if not spec.pinned:
        return LATEST
    is_exact = spec.alternatives[0][0] == ("==", spec.pinned)
    return _padded(spec.pinned) if is_exact else spec.pinned


def _conda_range(spec: CondaSpec) -> str:
    """Return a spec's range in pip's spelling."""
    if len(spec.alternatives) != 1 or spec.pinned:
        return ""
    clauses = []
    for sign, number in spec.alternatives[0]:
        version = number.rstrip(".*")
        if not version:
            continue
        is_series = sign == "=" or (number.endswith("*") and sign in ("", "==", "!="))
        if is_series:
            version += ".*"
        operator = "==" if sign in ("", "=") else sign
        clauses.append(operator + version)
    return ",".join(clauses)


class FrameworkLines:
    """The lines of one framework. `conda` and `pip` map package names to the file's lines."""

    def __init__(self, name: str, listing: Listing, conda: dict[str, Line], pip: dict[str, Line]) -> None:
        self.name = name
        self.listing = listing
        self.conda = conda
        self.pip = pip
        self.definition = definition = definition_of(name)

        # The listed names of the framework itself, and then those with its companions'.
        self.own_in_conda = [package for package in definition.conda_names if package in conda]
        own_pip_names = (*definition.pip_names, *definition.separately_versioned)
        self.own_in_pip = [package for package in own_pip_names if package in pip]
        self.in_conda = self.own_in_conda + [package for package in definition.companions if package in conda]
        self.in_pip = self.own_in_pip + [package for package in definition.companions if package in pip]

        # The listed packages that belong to one build of it, such as its CUDA libraries.
        self.conda_parts = [package for package in conda if re.fullmatch(definition.conda_parts, package)]
        self.pip_parts = [package for package in pip if re.fullmatch(definition.pip_parts, package)]

        wheels = [_ListedWheel(wheel, line) for wheel, line in listing.wheels if wheel.name in definition.pip_names]
        self.wheel = wheels[0] if wheels else None

    @property
    def listed(self) -> bool:
        return bool(self.in_conda or self.in_pip or self.wheel)

    def spec(self) -> FrameworkSpec:
        """Return what the file asks of this framework."""
        if self.wheel:
            wheel, line = self.wheel
            version, _, _ = wheel.version.partition("+")
            return FrameworkSpec(self.name, version, WHEEL, line.cite, wheel=wheel, companions=self._pip_companions())
        if self._pip_has_the_last_word():
            return self._from_pip()
        return self._from_conda()

    def refuse_what_cannot_be_chosen(self) -> None:
        """Raise an error for a line that is neither one release nor one range, since the resolver takes no other."""
        hint = f"name a release here or with `{self.name}` beside `file`, or give a wheel's URL"
        for package in self.in_conda:
            line = self.conda[package]
            if len(CondaSpec.parse(line.text).alternatives) > 1:
                raise InputError(Problem("a framework cannot be listed with `|`", (line.cite,), hint=hint))
        for package in self.in_pip:
            line = self.pip[package]
            for clause in Requirement(line.text).specifier:
                if clause.operator == "==" and "*" not in clause.version and PipVersion(clause.version).is_prerelease:
                    message = f"{package} {clause.version} is a pre-release, whose build cannot be chosen"
                    raise InputError(Problem(message, (line.cite,), hint=hint))

    def other_extras(self) -> list[Line]:
        """Return a line for the extras that do not choose a build, and so are not the resolver's to answer for."""
        lines = []
        for package in self.in_pip:
            line = self.pip[package]
            extras = [extra for extra in Requirement(line.text).extras if not _EXTRA_THAT_CHOOSES_A_BUILD.search(extra)]
            if extras:
                lines.append(replace(line, text=f"{package}[{','.join(sorted(extras))}]"))
        return lines

    def taken(self, spec: FrameworkSpec, overridden: bool) -> set[Line]:
        """Return the lines that the resolver now answers for. `overridden` is whether the inventory names it too."""
        from_conda = list(self.in_conda)
        if self.in_conda or self.definition.loads_conda_cuda:
            from_conda += self.conda_parts
        from_pip = self.own_in_pip
        if spec.source in (PIP, WHEEL) or overridden:
            from_pip = [*self.in_pip, *self.pip_parts]
        lines = {self.conda[package] for package in from_conda} | {self.pip[package] for package in from_pip}
        if self.wheel:
            lines.add(self.wheel.line)
        return lines

    def overridden_by(self, spec: FrameworkSpec) -> FrameworkSpec:
        """Return the inventory's own spec, with the companions that the file lists in place of the usual ones."""
        if spec.build or spec.wheel:
            return spec
        listed = [package for package in self.definition.companions if package in self.conda or package in self.pip]
        return replace(spec, companions=dict.fromkeys(listed, ""))

    def _pip_has_the_last_word(self) -> bool:
        if not self.in_conda:
            return True
        if not self.own_in_pip or not self.own_in_conda:
            return bool(self.own_in_pip)
        # In an export that lists both, pip's copy was installed over conda's, unless it is conda's own.
        from_pip = self._from_pip()
        if from_pip.build:
            return True
        return from_pip.version != LATEST and not Version(from_pip.version).is_release_of(self._from_conda().version)

    def _build_selected_by_conda(self) -> str | None:
        if any(package in self.conda for package in self.definition.cpu_selectors):
            return CPU
        for package in _CUDA_SELECTORS:
            cuda = CondaSpec.parse(self.conda[package].text).pinned if package in self.conda else None
            if cuda and "." in cuda:
                return build_named(cuda)
        for package in self.conda:
            if found := _NAMED_CUDA_SELECTOR.fullmatch(package):
                return f"cu{found[1]}"
        return None

    def _channel(self, spec: CondaSpec) -> str:
        if spec.channel:
            return spec.channel
        channels = [_KNOWN_CHANNEL_URL.sub(r"\1", channel) for channel in self.listing.channels]
        if own := self.definition.listed_channel(spec, channels):
            return own
        general = [channel for channel in channels if channel in ("conda-forge", "defaults")]
        if general and not _CONDA_FORGE_BUILD_STRING.match(spec.build):
            return general[0]
        return "conda-forge"

    def _main_conda_spec(self, own: list[CondaSpec]) -> CondaSpec:
        """Return the spec that gives the framework's version. A file may list only a companion."""
        for spec in own:
            if spec.pinned:
                return spec
        return own[0] if own else CondaSpec.parse(self.definition.conda_package)

    def _from_conda(self) -> FrameworkSpec:
        specs = {package: CondaSpec.parse(self.conda[package].text) for package in self.in_conda}
        own = [specs[package] for package in self.own_in_conda]
        main = self._main_conda_spec(own)
        main_line = self.conda.get(main.name) or self.conda[self.in_conda[0]]
        builds = [build_in(spec.build) for spec in own if build_in(spec.build)]
        names_cpu_package = any(package.endswith("-cpu") for package in specs)
        companions = {}
        for package in self.definition.companions:
            if package in specs:
                companions[package] = specs[package].pinned or _conda_range(specs[package])
        with_build_strings = [package for package, spec in specs.items() if spec.build != "*"]
        return FrameworkSpec(
            name=self.name,
            version=_conda_version(main),
            source=self._channel(main),
            cite=main_line.cite,
            build=builds[0] if builds else None,
            range=_conda_range(main),
            likely_build=CPU if names_cpu_package else self._build_selected_by_conda(),
            companions=companions,
            conda=tuple(self.conda[package].text for package in (*with_build_strings, *self.conda_parts)),
        )

    def _pip_companions(self) -> dict[str, str]:
        """Return a version, a range or nothing for each listed companion of a framework that comes from pip."""
        companions = {package: "" for package in self.definition.companions if package in self.conda}
        for package in self.definition.companions:
            if package not in self.pip:
                continue
            listed = _pip_version(self.pip[package].text)
            if listed.version == LATEST:
                companions[package] = listed.range
            elif listed.version.count(".") < 2:
                companions[package] = f"=={listed.version}.*"
            else:
                companions[package] = listed.version
        return companions

    def _main_pip_package(self) -> str | None:
        """Return the package that gives the framework's version. A file may list only a companion."""
        for package in self.own_in_pip:
            if Requirement(self.pip[package].text).specifier:
                return package
        return self.own_in_pip[0] if self.own_in_pip else None

    def _from_pip(self) -> FrameworkSpec:
        lines = {package: self.pip[package].text for package in self.in_pip}
        versions = {package: _pip_version(line) for package, line in lines.items()}
        main = self._main_pip_package()
        listed = versions[main] if main else _ListedVersion()
        builds = [version.build for version in versions.values() if version.build]
        conda_parts = self.conda_parts if self.definition.loads_conda_cuda else []
        spec = FrameworkSpec(
            name=self.name,
            version=listed.version,
            cite=self.pip[main or self.in_pip[0]].cite,
            build=builds[0] if builds else None,
            range=listed.range,
            companions=self._pip_companions(),
            conda=tuple(self.conda[package].text for package in conda_parts),
            pip=tuple(self.pip[package].text for package in self.pip_parts),
        )
        addresses = [option[-1] for option in self.listing.pip_options]
        pip_listing = PipListing(lines, self.pip_parts, addresses, self._build_selected_by_conda())
        return self.definition.listed_with_pip(spec, pip_listing)


def _merged(one: Line, other: Line) -> Line:
    """Return one line that asks for all that two do, at the place of the one that names a version."""
    first = Requirement(one.text)
    second = Requirement(other.text)
    extras = ",".join(sorted(first.extras | second.extras))
    name = f"{first.name}[{extras}]" if extras else first.name
    cited = one if "==" in str(first.specifier) else other
    return replace(cited, text=name + str(first.specifier & second.specifier))


def _package_from_index(line: Line) -> str | None:
    requirement = pip_spec.parse(line.text)
    if requirement is None or requirement.url:
        return None
    return canonicalize_name(requirement.name)


def by_pip_name(lines: list[Line], constraints: list[Line]) -> dict[str, Line]:
    """Return a line for each package. Where it is listed twice, or constrained, that line stands for them all."""
    named: dict[str, Line] = {}
    for line in lines:
        if package := _package_from_index(line):
            named[package] = _merged(named[package], line) if package in named else line
    for line in constraints:
        package = _package_from_index(line)
        if package and package in named:
            named[package] = _merged(named[package], line)
    return named


def by_conda_name(lines: list[Line]) -> dict[str, Line]:
    """Return a line for each package. Where it is listed twice, that is the pinned one, or one with both ranges."""
    named: dict[str, Line] = {}
    for line in lines:
        spec = CondaSpec.parse(line.text)
        if spec.name not in named:
            named[spec.name] = line
            continue
        earlier = CondaSpec.parse(named[spec.name].text)
        is_more_exact = len(spec.pinned or "") > len(earlier.pinned or "")
        if earlier.version == "*" or is_more_exact:
            named[spec.name] = line
        elif not earlier.pinned and spec.version != "*":
            named[spec.name] = replace(line, text=f"{earlier.without_build()},{spec.version}")
    return named
