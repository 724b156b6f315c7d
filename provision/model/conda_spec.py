"""conda's package specs, far enough to tell from `conda-meta` whether one is met."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

_CLAUSE = re.compile(r"(<=|>=|==|!=|~=|<|>|=|)((?:v?\d|\*)[\w.*+!]*)")

_Key = list[tuple[int, int, str]]


def is_gated(channel: str) -> bool:
    """Under Anaconda's Terms of Service."""
    return channel in ("defaults", "main", "anaconda", "r", "free", "pkgs/main") or "repo.anaconda.com" in channel


def _keys(left: str, right: str) -> tuple[_Key, _Key]:
    """Sort keys of equal length. Letters sort below numbers, so 1.0a1 is before 1.0."""
    keys = [
        [(1, int(x), "") if x.isdigit() else (0, 0, x) for x in re.findall(r"\d+|[a-z]+", version.lower())]
        for version in (left, right)
    ]
    length = max(map(len, keys))
    first, second = (key + [(1, 0, "")] * (length - len(key)) for key in keys)
    return first, second


def _holds(operator: str, wanted: str, version: str) -> bool:
    stem = wanted.rstrip("*").rstrip(".")
    have, want = _keys(version, stem)
    in_series = not stem or have == want or version.startswith(stem + ".")
    equal = in_series if wanted.endswith("*") else have == want
    if operator == "~=":
        return have >= want and version.startswith(stem.rpartition(".")[0] + ".")
    outcomes = {"=": in_series, "": equal, "==": equal, "!=": not equal}
    outcomes |= {"<": have < want, "<=": have <= want, ">": have > want, ">=": have >= want}
    return outcomes[operator]


@dataclass(frozen=True)
class CondaSpec:
    name: str
    channel: str | None
    alternatives: tuple[tuple[tuple[str, str], ...], ...]
    build: str

    @classmethod
    @cache
    def parse(cls, text: str) -> "CondaSpec":
        channel, _, rest = text.strip().rpartition("::")
        if bracketed := re.fullmatch(r"(.*?)\[(.*)\]", rest):
            keys = {key: value.strip("'\"") for key, value in re.findall(r"(\w+)=('.*?'|\".*?\"|[^,]*)", bracketed[2])}
            if not keys or keys.keys() - {"version", "build", "channel"}:
                raise ValueError(f"`{text}` is not a conda package spec")
            version = keys.get("version", "*" * bool(re.fullmatch(r"[\w.+-]+", bracketed[1])))
            rest, channel = f"{bracketed[1]} {version} {keys.get('build', '')}".strip(), keys.get("channel", channel)
        rest = re.sub(r"\s*([,|])\s*", r"\1", re.sub(r"([<>=])\s+", r"\1", rest))
        name = re.match(r"\w[\w.+-]*", rest)
        found = name and re.fullmatch(r"(\S*?)(?:(?<=[\w*])[=\s]([\w.*+]+))?", rest[name.end() :].strip())
        if not name or not found or channel.startswith("-"):
            raise ValueError(f"`{text}` is not a conda package spec")
        alternatives = []
        for alternative in found[1].split("|") if found[1] else ():
            clauses = [_CLAUSE.fullmatch(clause) for clause in alternative.split(",")]
            if not all(clauses):
                raise ValueError(f"`{text}` is not a conda package spec")
            alternatives.append(tuple((clause[1], clause[2]) for clause in clauses if clause))
        return cls(name[0].lower(), channel or None, tuple(alternatives), found[2] or "*")

    @property
    def pinned(self) -> str | None:
        """The one version or series that it names, if it names one."""
        clauses = self.alternatives[0] if len(self.alternatives) == 1 else ()
        return (clauses[0][1].rstrip(".*") or None) if len(clauses) == 1 and clauses[0][0] in ("", "=", "==") else None

    def without_build(self) -> str:
        versions = "|".join(",".join(sign + number for sign, number in clauses) for clauses in self.alternatives)
        return (
            f"{self.channel}::" * bool(self.channel)
            + self.name
            + " " * versions[:1].isalnum()
            + versions.replace("*", "", versions == "*")
        )

    def met_by(self, installed: dict[str, tuple[str, str]]) -> bool:
        if self.name not in installed:
            return False
        version, build = installed[self.name]
        fits = [all(_holds(*clause, version) for clause in clauses) for clauses in self.alternatives]
        return fnmatchcase(build, self.build) and (not fits or any(fits))
