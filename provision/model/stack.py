"""The versions chosen for one host, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Driver:
    version: str  # a branch, or an exact version
    modules: str
    source: str
    managed: bool
    kept: bool
    reason: str

    @property
    def branch(self) -> str:
        return self.version.split(".")[0]


@dataclass(frozen=True)
class Cudnn:
    version: str
    method: str
    reason: str
    archive: str | None = None  # a URL, a path under NVIDIA's download site, or a ControllerFile
    sha256: str | None = None
    kept: bool = False


@dataclass(frozen=True)
class Toolkit:
    version: str
    reason: str
    managed: bool = True
    local_repo: str | None = None  # spelled as Cudnn.archive is
    sha256: str | None = None
    components: tuple[str, ...] = ()
    gcc: str | None = None  # set where the host's default gcc is too new for nvcc
    cudnn: Cudnn | None = None


@dataclass(frozen=True)
class Framework:
    name: str
    version: str
    build: str  # cpu, or as in cu128
    cuda: str | None
    reason: str
    system_cuda: tuple[str, ...] = ()  # the toolkits that it can load; none if it brings its own
    cudnn: str | None = None  # the oldest that it accepts from the system
    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    index: str | None = None  # a folder of PyTorch's site, where the build is not on PyPI
    find_links: str | None = None
    companions: tuple[str, ...] = ()
    needs_own_library_path: bool = False


@dataclass(frozen=True)
class Env:
    name: str
    python: str
    frameworks: tuple[Framework, ...] = ()
    toolkit: str | None = None  # the system toolkit that it loads


@dataclass(frozen=True)
class Stack:
    gpus: tuple[str, ...] = ()
    driver: Driver | None = None
    toolkits: tuple[Toolkit, ...] = ()
    envs: tuple[Env, ...] = ()
    warnings: tuple[str, ...] = ()
