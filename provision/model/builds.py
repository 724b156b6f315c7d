"""How the packages that come as source are to be built in one env."""

from dataclasses import dataclass, field

from provision.model.facts import InstalledEnv

# The keys that a lock's entry has for a package which provision built, besides those of its source.
BUILD_KEYS = ("folder", "editable", "isolation", "needs", "environment", "command", "against", "cuda", "cards", "tools")
UNRECORDED = "unrecorded"  # stands for a build of which the env has no record


@dataclass(frozen=True)
class BuildHost:
    """What all of an env's builds have in common."""

    system: str  # with the architecture
    conda: str  # the program that can fetch a toolkit or a compiler
    conda_settings: dict[str, object] = field(default_factory=dict)
    accept_tos: bool = False
    cuda: str = ""  # that of the env's torch, or else of the host's default toolkit
    toolkits: list[str] = field(default_factory=list)  # the versions of the host's own that have nvcc
    newest_gcc: str = ""  # that this CUDA accepts
    cards: str = ""  # their compute capabilities as this CUDA knows them, as in 8.6;9.0
    checkout: str = ""  # the folder of the env's repository


@dataclass(frozen=True)
class Recipe:
    """How to build one package."""

    options: str = ""  # a digest of the package's entry in `build`
    isolation: bool | None = None  # None: try it isolated, and then in the env
    with_torch: bool = False
    with_cuda: bool = False
    compiles: bool = False
    may_need_more: bool = False  # its build may show requirements that the solver did not know of
    left_out: list[str] = field(default_factory=list)  # requirements of its own that must not be installed
    needs: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    jobs: int | None = None
    gigabytes: int = 2  # of memory, for each job
    command: str = ""
    wheel: str = ""
    broken: str = ""  # the id of the installed build, or UNRECORDED, if that has to be replaced


def is_source(entry: dict[str, str]) -> bool:
    """Return whether a lock's entry is for a package that has to be built."""
    address = entry.get("file") or entry.get("url", "").partition("?")[0]
    return "folder" in entry or (bool(address) and not address.endswith(".whl"))


def torch_in(env: InstalledEnv) -> str:
    """Return the env's torch as a build records it, or "" if it has none."""
    if "torch" not in env.pip:
        return ""
    _, conda_build = env.conda.get("pytorch", ("", ""))
    return f"torch {env.pip['torch']} {conda_build}".rstrip()


def has_lost_its_torch(entry: dict[str, str], env: InstalledEnv) -> bool:
    return entry.get("against", torch_in(env)) != torch_in(env)
