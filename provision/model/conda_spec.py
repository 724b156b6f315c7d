"""conda's package specs. Their parts are kept as written, and py-rattler says which versions they admit."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from provision.model.facts import InstalledEnv
from provision.model.frameworks import COMPANIONS, framework_of

if TYPE_CHECKING:
    from rattler import VersionSpec

_CLAUSE = re.compile(r"(<=|>=|==|!=|~=|<|>|=|)((?:v?\d|\*)[\w.*+!]*)")
_PLAIN_VERSION = re.compile(r"\d+(\.\d+)*(\.\*)?|\*")

# Each is an operator and a version, and all of them must hold.
Clauses = tuple[tuple[str, str], ...]


def is_gated(channel: str) -> bool:
    """Under Anaconda's Terms of Service."""
    return channel in ("defaults", "main", "anaconda", "r", "free", "pkgs/main") or "repo.anaconda.com" in channel


def _usual_name(channel: str) -> str:
    if channel in ("main", "r", "free") or channel.startswith("pkgs/"):
        return "defaults"
    return channel.removesuffix("/label/main")


def _channel_at(url: str) -> str | None:
    """Return the name of the channel at this address, or None for a private mirror, whose folders may have any name."""
    if re.search(r"/pkgs/(main|r|free)$", url):
        return "defaults"
    if found := re.search(r"(?://conda\.anaconda\.org|/cloud)/(?:t/[^/]+/)?(.+)", url):
        return _usual_name(found[1])
    return "conda-forge" if url.endswith("/conda-forge") else None


@cache
def _version_spec(text: str) -> "VersionSpec":
    from rattler import VersionSpec  # slow to import, and most envs have no spec that needs it
    from rattler.exceptions import InvalidVersionSpecError

    try:
        return VersionSpec(text)
    except InvalidVersionSpecError as error:
        raise ValueError(str(error)) from None


def _is_admitted(version: str, wanted: str) -> bool:
    from rattler import Version

    return _version_spec(wanted).matches(Version(version))


def _unbracketed(name_and_version: str, options: str) -> tuple[str, str]:
    """Turn `name[version=..., build=..., channel=...]` into the plain spelling and the channel."""
    keys = {key: value.strip("'\"") for key, value in re.findall(r"(\w+)=('.*?'|\".*?\"|[^,]*)", options)}
    if not keys or keys.keys() - {"version", "build", "channel"}:
        raise ValueError("in brackets, only `version`, `build` and `channel` can be given")
    is_bare_name = re.fullmatch(r"[\w.+-]+", name_and_version)
    version = keys.get("version", "*" if is_bare_name else "")
    words = [name_and_version, version, keys.get("build", "")]
    return " ".join(filter(None, words)), keys.get("channel", "")


def _clauses(text: str) -> Clauses:
    clauses = []
    for clause in text.split(","):
        if not (found := _CLAUSE.fullmatch(clause)):
            raise ValueError("")
        clauses.append((found[1], found[2]))
    return tuple(clauses)


def _as_conda_reads(alternatives: tuple[Clauses, ...], has_build: bool) -> str:
    """Return the version in a spelling that conda and py-rattler read alike."""
    written = []
    for clauses in alternatives:
        parts = []
        for operator, number in clauses:
            if operator == "=" and has_build and alternatives == (((operator, number),),):
                operator = ""  # `name=1.2` is any 1.2.x, but `name=1.2=build` is 1.2 alone
            elif operator == "=" or (operator == "==" and number.endswith("*")):
                operator, number = "", number.rstrip(".*") + ".*"
            elif operator.startswith(("<", ">")):
                number = number.rstrip(".*")
            parts.append("*" if number == ".*" else operator + number)
        written.append(",".join(parts))
    return "|".join(written) or "*"


@dataclass(frozen=True)
class CondaSpec:
    name: str
    channel: str | None
    alternatives: tuple[Clauses, ...]
    build: str
    version: str = field(compare=False)  # `*`, `1.2.*`, `1.2` for that version alone, or a range

    @classmethod
    @cache
    def parse(cls, text: str) -> "CondaSpec":
        try:
            return cls._parse(text)
        except ValueError as error:
            cause = f": {error}" if str(error) else ""
            raise ValueError(f"`{text}` is not a conda package spec{cause}") from None

    @classmethod
    def _parse(cls, text: str) -> "CondaSpec":
        channel, _, rest = text.strip().rpartition("::")
        has_brackets = False
        if bracketed := re.fullmatch(r"(.*?)\[(.*)\]", rest):
            rest, own_channel = _unbracketed(bracketed[1], bracketed[2])
            channel, has_brackets = own_channel or channel, True
        rest = re.sub(r"\s*([,|])\s*", r"\1", re.sub(r"([<>=])\s+", r"\1", rest))
        name = re.match(r"\w[\w.+-]*", rest)
        found = name and re.fullmatch(r"(\S*?)(?:(?<=[\w*])[=\s]([\w.*+]+))?", rest[name.end() :].strip())
        if not name or not found or channel.startswith("-"):
            raise ValueError("")
        alternatives = tuple(map(_clauses, found[1].split("|"))) if found[1] else ()
        version = _as_conda_reads(alternatives, has_build=bool(found[2]) and not has_brackets)
        if not all(_PLAIN_VERSION.fullmatch(number) for clauses in alternatives for _, number in clauses):
            _version_spec(version)
        return cls(name[0].lower(), channel or None, alternatives, found[2] or "*", version)

    @property
    def pinned(self) -> str | None:
        """The one version or series that it names, if it names one."""
        if len(self.alternatives) != 1 or len(self.alternatives[0]) != 1:
            return None
        operator, number = self.alternatives[0][0]
        if operator not in ("", "=", "=="):
            return None
        return number.rstrip(".*") or None

    def without_build(self) -> str:
        versions = "|".join(",".join(sign + number for sign, number in clauses) for clauses in self.alternatives)
        name = f"{self.channel}::{self.name}" if self.channel else self.name
        if versions == "*":
            return name
        return f"{name} {versions}" if versions[:1].isalnum() else name + versions

    def admits(self, version: str) -> bool:
        if self.version == "*":
            return True
        # Every env has `python=3.12` or the like, and that alone should not cost the import.
        if self.version == f"{self.pinned}.*" and f"{version}.".startswith(f"{self.pinned}."):
            return True
        return _is_admitted(version, self.version)

    def overlaps(self, other: "CondaSpec") -> bool:
        """Whether any version meets both. Two ranges that meet do so at, or just above, one of their bounds."""
        bounds = ["0"]
        for clauses in (*self.alternatives, *other.alternatives):
            bounds += [number.rstrip(".*") for _, number in clauses if number != "*"]
        candidates = [*bounds, *(f"{bound}.0.0.1" for bound in bounds)]
        return any(self.admits(version) and other.admits(version) for version in candidates)

    def other_channel_in(self, env: InstalledEnv) -> str | None:
        """Return the channel that the env has this package from, if that is not the one asked for.

        Frameworks are passed over: one that changes its channel takes a rebuild, which the resolver decides.
        """
        record = env.conda_records.get(self.name)
        if not self.channel or not record or framework_of(self.name) or self.name in COMPANIONS:
            return None
        wanted = re.sub(r"/(linux-\w+|noarch)$", "", self.channel.rstrip("/"))
        asked_for = _channel_at(wanted) if "://" in wanted else _usual_name(wanted)
        found = _channel_at(record.url.rsplit("/", 2)[0])
        return found if asked_for and found != asked_for else None

    def met_in(self, env: InstalledEnv) -> bool:
        return self.met_by(env.conda) and not self.other_channel_in(env)

    def met_by(self, installed: dict[str, tuple[str, str]]) -> bool:
        """`installed` has each package's version and build."""
        if self.name not in installed:
            return False
        version, build = installed[self.name]
        return fnmatchcase(build, self.build) and self.admits(version)
