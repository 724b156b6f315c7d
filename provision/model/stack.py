"""The versions chosen for one host, each with its reason."""

from dataclasses import dataclass

from provision.model.settings import PIP
from provision.model.wheels import Wheel


@dataclass(frozen=True)
class Driver:
    version: str  # a branch, or an exact version
    modules: str
    source: str
    managed: bool
    kept: bool
    reason: str
    server: bool = False  # one of Ubuntu's `-server` drivers
    signed: bool = False  # with Ubuntu's prebuilt modules, in place of DKMS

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
    release: str = ""  # the newest known one, where `version` leaves the choice to apt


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
    version: str  # `latest` where conda's solver chooses
    build: str  # cpu; as in cu128; or `cuda` where it is not known which
    cuda: str | None
    reason: str = ""
    source: str = PIP
    system_cuda: tuple[str, ...] = ()  # the toolkits that it can load; none if its CUDA is in the env
    cudnn: str | None = None  # the oldest that it accepts from the system
    pip: tuple[str, ...] = ()
    wheel: Wheel | None = None
    index: str | None = None  # a folder of PyTorch's site, where the build is not on PyPI
    find_links: str | None = None
    conda: tuple[str, ...] = ()
    conda_constraints: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    exclusive: bool = False  # its env may use no other channel
    companions: tuple[tuple[str, str], ...] = ()  # name, and version or ""
    library_folders: tuple[str, ...] = ()  # in the env, for LD_LIBRARY_PATH; {python} is as in 3.11

    @property
    def label(self) -> str:
        """The version, with the build where PyTorch's own names have it."""
        return self.version + f"+{self.build}" * (self.name == "torch" and self.build != "cuda")


@dataclass(frozen=True)
class Env:
    name: str
    python: str
    frameworks: tuple[Framework, ...] = ()
    toolkit: str | None = None  # the system toolkit that it loads
    python_reason: str = ""

    def cuda_of(self, framework: Framework) -> str:
        """Which CUDA it uses, in words."""
        if framework.build == "cpu":
            return "uses no CUDA"
        if framework.system_cuda:
            return f"loads the system's CUDA {self.toolkit or framework.cuda}"
        return f"brings its own CUDA {framework.cuda or ''}".rstrip() + " in the env"


@dataclass(frozen=True)
class Stack:
    gpus: tuple[str, ...] = ()
    driver: Driver | None = None
    toolkits: tuple[Toolkit, ...] = ()
    envs: tuple[Env, ...] = ()
    warnings: tuple[str, ...] = ()
    newest_cuda: str | None = None  # that the driver and the cards can all run
