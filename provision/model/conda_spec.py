"""conda's package specs, such as `conda-forge::numpy>=1.26,<2`. py-rattler reads them and compares their versions.

py-rattler is slow to import, and every env has `python=3.12` or the like. So specs that simple are handled without it.
"""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from provision.model.conda_channels import channel_of_package, usual_channel_name
from provision.model.facts import InstalledEnv

ANY = "*"
# `pip` or `python=3.12`.
_SIMPLE_SPEC = re.compile(r"(?P<name>\w[\w.+-]*)(=(?P<series>\d+(\.\d+)*))?", re.ASCII)
# py-rattler takes nearly any words for a spec: `pip install torch` would be the version `install` of pip.
# These three patterns say what we accept.
_SPEC_CHARACTERS = re.compile(r"\w[\w\s.+*!<>=~,|-]*(\[(?P<options>.*)\])?")
_CLAUSE = re.compile(r"(?P<operator><=|>=|==|!=|~=|<|>|)(?P<version>(v?\d|\*)[\w.*+!]*)")
_BUILD = re.compile(r"[\w*+][\w.*+]*")
# One option in brackets, such as `channel='conda-forge'`.
_OPTION = re.compile(r"(\w+)=('.*?'|\".*?\"|[^,]*)")
# `>1.2.*`, which is `>1.2` to conda and `>=1.2` to py-rattler.
_GREATER_THAN_A_SERIES = re.compile(r"(>\s*[\w.!+]*\w)\.?\*")


class Clause(NamedTuple):
    """One condition on a version. With no operator, `1.2` is that version alone and `1.2.*` is the series."""

    operator: str
    version: str


def is_gated(channel: str) -> bool:
    """Return whether the channel is under Anaconda's Terms of Service."""
    return channel in ("defaults", "main", "anaconda", "r", "free", "pkgs/main") or "repo.anaconda.com" in channel


@dataclass(frozen=True)
class CondaSpec:
    name: str
    channel: str | None  # as it was written: a name or a URL
    version: str  # `*`, `1.2.*`, `1.2` or `==1.2` for that version alone, or a range
    build: str
    text: str = field(compare=False)

    @staticmethod
    @cache
    def parse(text: str) -> "CondaSpec":
        """Read a spec. Raises ValueError, with a message for the user, if the text is not one."""
        try:
            return _parse(text.strip())
        except ValueError as error:
            cause = f": {error}" if str(error) else ""
            raise ValueError(f"`{text}` is not a conda package spec{cause}") from None

    @property
    def alternatives(self) -> tuple[tuple[Clause, ...], ...]:
        """The parts of the version between `|` signs. A version is admitted if it meets all the clauses of one."""
        return _split_version(self.version)

    @property
    def pinned(self) -> str | None:
        """The one version or series that the spec names, or None if it has a range or admits any version."""
        clause = _CLAUSE.fullmatch(self.version)
        if not clause or clause["operator"] not in ("", "=="):
            return None
        return clause["version"].rstrip(".*") or None

    def without_build(self) -> str:
        """Return the spec as it was written, less its build. Options in brackets are written out plainly."""
        if not self.text.endswith("]"):
            return re.sub(rf"(?<=[\w*])[=\s]+{re.escape(self.build)}$", "", self.text)
        name = f"{self.channel}::{self.name}" if self.channel else self.name
        if self.version == ANY:
            return name
        separator = " " if self.version[0].isalnum() else ""
        return name + separator + self.version

    def admits(self, version: str) -> bool:
        if self.version == ANY:
            return True
        series = self.version.removesuffix("*")
        if self.version.endswith(".*") and f"{version}.".startswith(series):
            return True  # `python=3.12` admits 3.12.4, and that is not worth the import
        return _rattler_admits(self.version, version)

    def overlaps(self, other: "CondaSpec") -> bool:
        """Return whether any version meets both specs. py-rattler cannot say, so the likely versions are tried."""
        # Two ranges that meet do so at one of their bounds, or just above it.
        bounds = ["0", *self._bounds(), *other._bounds()]
        candidates = bounds + [f"{bound}.0.0.1" for bound in bounds]
        return any(self.admits(version) and other.admits(version) for version in candidates)

    def _bounds(self) -> list[str]:
        bounds = []
        for clauses in self.alternatives:
            bounds += [clause.version.rstrip(".*") for clause in clauses if clause.version != ANY]
        return bounds

    def other_channel_in(self, env: InstalledEnv, framework_packages: frozenset[str]) -> str | None:
        """Return the channel that the env has this package from, if that is not the one asked for.

        Frameworks are passed over: one that changes its channel takes a rebuild, which the resolver decides.
        """
        record = env.conda_records.get(self.name)
        if not self.channel or not record or self.name in framework_packages:
            return None
        asked_for = usual_channel_name(self.channel)
        installed_from = channel_of_package(record.url)
        if asked_for and installed_from != asked_for:
            return installed_from
        return None

    def met_in(self, env: InstalledEnv, framework_packages: frozenset[str]) -> bool:
        """Return whether the env has the package in a version, build and channel that the spec admits."""
        return self.met_by(env.conda) and not self.other_channel_in(env, framework_packages)

    def met_by(self, installed: dict[str, tuple[str, str]]) -> bool:
        """Return whether one of these packages meets the spec. `installed` has each one's version and build."""
        if self.name not in installed:
            return False
        version, build = installed[self.name]
        return fnmatchcase(build, self.build) and self.admits(version)


def _parse(text: str) -> CondaSpec:
    # The channel is taken off first. py-rattler would turn it into a URL at anaconda.org, which `defaults` is not.
    channel, _, package = text.rpartition("::")
    package = package.strip()
    accepted = _SPEC_CHARACTERS.fullmatch(package)
    if not accepted or channel.startswith("-"):
        raise ValueError

    if simple := _SIMPLE_SPEC.fullmatch(package):
        version = f"{simple['series']}.*" if simple["series"] else ANY
        return CondaSpec(simple["name"].lower(), channel or None, version, ANY, text)

    if accepted["options"] is not None:
        channel = _channel_in_options(accepted["options"]) or channel
    return _parse_with_rattler(package, channel or None, text)


def _channel_in_options(options: str) -> str:
    """Check the options of `name[version=..., build=..., channel=...]`, and return the channel or ""."""
    values = dict(_OPTION.findall(options))
    if not values or values.keys() - {"version", "build", "channel"}:
        raise ValueError("in brackets, only `version`, `build` and `channel` can be given")
    return str(values.get("channel", "")).strip("'\"")


def _parse_with_rattler(package: str, channel: str | None, text: str) -> CondaSpec:
    from rattler import MatchSpec  # slow to import
    from rattler.exceptions import InvalidMatchSpecError

    try:
        parsed = MatchSpec(_GREATER_THAN_A_SERIES.sub(r"\1", package))
    except InvalidMatchSpecError as error:
        raise ValueError(str(error)) from None
    version = parsed.version or ANY
    if "==" not in package:
        # py-rattler adds the sign. A framework's version is taken for one release only if the user wrote it.
        version = version.replace("==", "")
    build = parsed.build or ANY
    _split_version(version)  # this raises if a clause is malformed
    if not _BUILD.fullmatch(build):
        raise ValueError
    return CondaSpec(parsed.name.normalized, channel, version, build, text)


def _split_version(version: str) -> tuple[tuple[Clause, ...], ...]:
    if version == ANY:
        return ()
    alternatives = []
    for alternative in version.split("|"):
        clauses = []
        for text in alternative.split(","):
            clause = _CLAUSE.fullmatch(text)
            if not clause:
                raise ValueError
            clauses.append(Clause(clause["operator"], clause["version"]))
        alternatives.append(tuple(clauses))
    return tuple(alternatives)


@cache
def _rattler_admits(wanted: str, version: str) -> bool:
    from rattler import Version, VersionSpec  # slow to import

    return VersionSpec(wanted).matches(Version(version))
