"""The compiler and the CUDA toolkit for a build: the host's own where they suit, and otherwise conda's."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.builds import BuildHost
from provision.model.errors import HostError, Unreachable
from provision.model.versions import Version
from provision.resources.conda.run import Solver
from provision.stack.envs.recipes import FIRST_CUDA_ON_CONDA_FORGE, NVIDIA_LABELS

# New enough for today's torch, and old enough that what it compiles loads with the C++ library of Ubuntu 22.04.
_USUAL_GCC = "11"
_OLDEST_GCC_FOR_CUDA_12 = "9"
_CONDA_PLATFORMS = {"x86_64": ("linux-64", "x86_64-linux"), "aarch64": ("linux-aarch64", "sbsa-linux")}
_NVCC_VERSION = re.compile(r"V(\d+\.\d+\.\d+)")


@dataclass
class Toolchain:
    variables: dict[str, str] = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)  # folders for PATH
    tools: list[str] = field(default_factory=list)  # what they are, for the lock
    troubles: list[str] = field(default_factory=list)  # what could not be had, to explain a build that then fails


class Toolchains:
    def __init__(self, session: Session, host: BuildHost, machine: dict[str, Any], arch: str) -> None:
        """`machine` is what `remote.builds.machine` returned."""
        self.session = session
        self.host = host
        self.machine = machine
        self.arch = arch
        self.platform, self.target = _CONDA_PLATFORMS.get(arch, _CONDA_PLATFORMS["x86_64"])

    def _from_conda(self, name: str, specs: list[str], channels: list[str], toolchain: Toolchain) -> str | None:
        """Return the folder of a conda env with these tools. It stays in the account's cache for the next build."""
        cache = self.session.network.cache_folder(self.session.account)
        ready = FileInfo.of(self.session.call(remote.files.describe, path=f"{cache}/toolchains/{name}/.ready"))
        prefix = ready.path.removesuffix("/.ready")
        if ready.exists:
            return prefix
        if not self.host.conda:
            toolchain.troubles.append(f"{', '.join(specs)} could not be fetched, since the account has no conda")
            return None
        self.session.say("output", f"fetching {', '.join(specs)} to build with")
        self.session.call(remote.files.remove, path=prefix)
        # Unregistered, it stays out of `conda env list`.
        session = replace(self.session, environment={**self.session.environment, "CONDA_REGISTER_ENVS": "false"})
        solver = Solver(self.host.conda, channels, self.host.conda_settings, (), None, self.host.accept_tos)
        try:
            solver.install(session, "create", prefix, specs, ())
        except Unreachable:
            raise
        except HostError as error:
            toolchain.troubles.append(f"{', '.join(specs)} could not be fetched: {error.problem.message}")
            return None
        self.session.call(remote.files.touch, path=ready.path)
        return prefix

    def _gcc_spec(self) -> str:
        return f"gxx_{self.platform}={min(_USUAL_GCC, self.host.newest_gcc or _USUAL_GCC, key=Version)}"

    def _use_conda_compiler(self, prefix: str, toolchain: Toolchain) -> None:
        gcc, gxx = (f"{prefix}/bin/{self.arch}-conda-linux-gnu-{name}" for name in ("gcc", "g++"))
        # The env's Python would otherwise have its own linker used, which does not go with this compiler.
        toolchain.variables |= {"CC": gcc, "CXX": gxx, "LDSHARED": f"{gcc} -shared", "LDCXXSHARED": f"{gxx} -shared"}
        toolchain.variables |= {"NVCC_CCBIN": gxx, "CUDAHOSTCXX": gxx}
        toolchain.programs.append(f"{prefix}/bin")
        toolchain.tools.append("gcc " + self.session.output([gcc, "-dumpversion"]).strip())

    def _add_compiler(self, toolchain: Toolchain, cuda: str) -> None:
        own = Version(self.machine["gcc"])
        is_too_new = cuda and self.host.newest_gcc and own[:1] > Version(self.host.newest_gcc)
        is_too_old = Version(cuda) >= Version("12") and own < Version(_OLDEST_GCC_FOR_CUDA_12)
        if own and not is_too_new and not is_too_old:
            toolchain.tools.append(f"gcc {own}")
            return
        spec = self._gcc_spec()
        if prefix := self._from_conda(f"gcc-{spec.partition('=')[2]}", [spec], ["conda-forge"], toolchain):
            self._use_conda_compiler(prefix, toolchain)

    def _conda_toolkit(self, cuda: str, toolchain: Toolchain) -> str | None:
        if cuda in NVIDIA_LABELS:
            channel = f"nvidia/label/cuda-{NVIDIA_LABELS[cuda]}"
            specs = [f"{channel}::cuda-toolkit", self._gcc_spec()]
            return self._from_conda(f"cuda-{cuda}", specs, [channel, "conda-forge"], toolchain)
        if Version(cuda) < Version(FIRST_CUDA_ON_CONDA_FORGE):
            return None
        specs = [f"cuda-version={cuda}", "cuda-nvcc", "cuda-cudart-dev", "cuda-cuobjdump", self._gcc_spec()]
        # A torch from pip has brought the headers of cuBLAS and the rest, which saves gigabytes.
        if self.machine["nvidia"]:
            return self._from_conda(f"nvcc-{cuda}", specs, ["conda-forge"], toolchain)
        return self._from_conda(f"cuda-{cuda}", [*specs, "cuda-libraries-dev"], ["conda-forge"], toolchain)

    def _use_toolkit(self, home: str, toolchain: Toolchain, scratch: str) -> None:
        includes = [
            f"{home}/targets/{self.target}/include",
            *(f"{folder}/include" for folder in self.machine["nvidia"]),
        ]
        libraries = [f"{home}/targets/{self.target}/lib", f"{home}/targets/{self.target}/lib/stubs", f"{scratch}/lib"]
        self.session.call(remote.builds.link_libraries, folders=self.machine["nvidia"], target=f"{scratch}/lib")
        toolchain.variables |= {"CUDA_HOME": home, "CUDA_PATH": home, "CUDACXX": f"{home}/bin/nvcc"}
        toolchain.variables |= {"CPATH": ":".join(includes), "LIBRARY_PATH": ":".join(libraries)}
        toolchain.programs.insert(0, f"{home}/bin")
        if version := _NVCC_VERSION.search(self.session.run_readonly([f"{home}/bin/nvcc", "--version"])["stdout"]):
            toolchain.tools.append(f"nvcc {version[1]}")

    def for_build(self, cuda: str, scratch: str) -> Toolchain:
        """Return the tools for a build that compiles code, with this CUDA version if one is given."""
        toolchain = Toolchain()
        if cuda and cuda not in self.host.toolkits and (prefix := self._conda_toolkit(cuda, toolchain)):
            self._use_toolkit(prefix, toolchain, scratch)
            self._use_conda_compiler(prefix, toolchain)
            return toolchain
        # torch accepts a toolkit of another minor version, so that is better than none.
        same_major = [version for version in self.host.toolkits if Version(version)[:1] == Version(cuda)[:1]]
        if same_major:
            self._use_toolkit(f"/usr/local/cuda-{cuda if cuda in same_major else same_major[0]}", toolchain, scratch)
        self._add_compiler(toolchain, cuda)
        return toolchain
