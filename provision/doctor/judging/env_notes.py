"""What will go wrong in an env that computes today: with the next `pip install`, the next build, or a larger model."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from provision.doctor.failure_text import CUDA_LIBRARY, warning_about_the_gpu
from provision.doctor.judging import advice
from provision.doctor.judging.advice import Fault
from provision.doctor.judging.packages import in_env, requirement_fault, shared_file_fault, unmet_requirements
from provision.doctor.judging.surroundings import how_to_remove, how_to_set, set_where
from provision.doctor.judging.toolkits import compiler_of, nvcc_faults
from provision.doctor.readings import AccountReading, EnvReading
from provision.model.diagnosis import Evidence
from provision.model.facts import InstalledEnv
from provision.model.settings import CPU
from provision.model.stack import Framework
from provision.model.versions import Version
from provision.stack.frameworks.registry import definition_of, framework_packages
from provision.stack.nvidia.cards import Card

# Where two of these share a file, one of them has lost its GPU code.
_GPU_PACKAGE = re.compile(r"nvidia-|onnxruntime|cupy|tensorflow|tf-nightly|jax|faiss|paddle|mxnet|torch$")
_FIRST_TORCH_IN_CPP17 = "2.1"
_OLDEST_GCC_FOR_CPP17 = 9
_FIRST_TRITON_WITHOUT_LINK = "3.4"
_SONAME = re.compile(r"lib[\w-]+\.so\.\d+")
_FIRST_TENSORFLOW_THAT_NEEDS_LIBDEVICE = "2.11"  # Keras's optimisers are compiled by XLA from then on


def _soname(path: str) -> str:
    found = _SONAME.match(posixpath.basename(path))
    return found.group() if found else ""


def _foreign_copies(env: EnvReading, account: AccountReading) -> Iterator[Fault]:
    """Yield the first library, and the first module, that was loaded from outside although the env has its own."""
    own = {_soname(path) for path in env.inspection.own_files} - {""}
    inside = (env.prefix + "/", *(posixpath.dirname(path) for path in env.inspection.own_files))
    libraries = [path for trial in env.trials for path in trial.outcome.libraries]
    for folder, origins in env.shell.origins.items():
        hiding = [path for path in libraries if posixpath.dirname(path) == folder and _soname(path) in own]
        if hiding and not hiding[0].startswith(inside) and CUDA_LIBRARY.match(posixpath.basename(hiding[0])):
            cause = (
                f"LD_LIBRARY_PATH has {folder}{set_where(origins)}, so {hiding[0]} is loaded in place of the env's own"
            )
            yield Fault(cause, how_to_remove(origins, "LD_LIBRARY_PATH", folder, env.prefix))
            break

    modules = {name: path for trial in env.trials for name, path in trial.outcome.modules.items()}
    for name, path in modules.items():
        if (
            env.conda
            and "/.local/lib/" in path
            and not path.startswith(inside)
            and canonicalize_name(name) in env.installed.pip
        ):
            cause = f"{path}, from `pip install --user`, is imported in place of the env's own {name}"
            yield Fault(cause, how_to_set(account, env, "PYTHONNOUSERSITE", "1"))
            break


def _is_cpu_build(name: str, env: InstalledEnv) -> bool:
    _, conda_build = env.conda.get(name, ("", ""))
    return env.pip.get(name, "").endswith("+cpu") or CPU in conda_build


def _mismatched_packages(env: EnvReading, frameworks: Sequence[Framework]) -> Iterator[Fault]:
    installed = env.installed
    for shared in env.inspection.shared:
        if _GPU_PACKAGE.match(shared.first.name) and _GPU_PACKAGE.match(shared.second.name):
            yield shared_file_fault(shared, env)
            break
    for name in sorted(installed.pip.keys() - installed.conda.keys()):
        for requirement in unmet_requirements(name, installed):
            needed = canonicalize_name(requirement.name)
            is_about_a_framework = name in framework_packages() or needed in framework_packages()
            is_compiled_against = needed in framework_packages() or needed.startswith(("nvidia-", "triton", "numpy"))
            if needed in installed.pip and is_about_a_framework and is_compiled_against:
                yield requirement_fault(name, requirement, env)
                break
    for framework in frameworks:
        for companion in definition_of(framework.name).companions:
            if framework.build != CPU and _is_cpu_build(companion, installed):
                cause = f"{companion} is a build for the CPU alone, so its own operations fail on the GPU"
                yield Fault(
                    cause, advice.REBUILD.format(package=companion, target=f"{framework.name} {framework.label}")
                )


def _compiling(env: EnvReading, account: AccountReading, frameworks: Sequence[Framework]) -> Iterator[Fault]:
    """Yield what will keep extensions from being built, or a framework from compiling as it runs."""
    shell = env.shell
    own_files = env.inspection.own_files
    nvcc, toolkit = compiler_of(shell, account)
    for framework in frameworks:
        if not framework.cuda:
            continue
        has_extensions = definition_of(framework.name).extension_libraries
        if has_extensions and toolkit and Version(toolkit).major != Version(framework.cuda).major:
            cause = (
                f"{nvcc} is CUDA {toolkit}, so it cannot build extensions for {framework.name}'s CUDA {framework.cuda}"
            )
            yield Fault(cause, advice.INSTALL_TOOLKIT.format(version=framework.cuda))

        needs_cpp17 = has_extensions and not Version(framework.version) < Version(_FIRST_TORCH_IN_CPP17)
        if needs_cpp17 and toolkit and account.gcc and Version(account.gcc).major < _OLDEST_GCC_FOR_CPP17:
            yield Fault(f"gcc {account.gcc} is too old to build extensions for {framework.name} {framework.version}")

        is_recent = not Version(framework.version) < Version(_FIRST_TENSORFLOW_THAT_NEEDS_LIBDEVICE)
        has_toolkit = any(path.startswith("/usr/local/cuda") for path in account.compilers)
        is_told = "cuda_data_dir" in shell.variables.get("XLA_FLAGS", "")
        has_libdevice = has_toolkit or is_told or any("libdevice" in path for path in own_files)
        if framework.name == "tensorflow" and is_recent and not has_libdevice:
            cause = "XLA will not find libdevice, which Keras's optimisers need, in /usr/local/cuda or the env's wheels"
            yield Fault(cause, advice.INSTALL_TOOLKIT.format(version=framework.cuda))


def _compiling_while_running(env: EnvReading, account: AccountReading, evidence: Evidence) -> Iterator[Fault]:
    triton = env.installed.pip.get("triton")
    who = "Triton, and so torch.compile," if triton else "building an extension"
    if triton and "gcc" not in env.shell.programs and "CC" not in env.shell.variables:
        yield Fault(f"there is no C compiler, which {who} needs", advice.APT_INSTALL.format(package="gcc"))
    elif env.inspection.lacks_python_headers and (triton or account.compilers):
        package = f"python{Version(env.installed.python or '3').series(2)}-dev"
        is_from_apt = env.inspection.real_python.startswith("/usr/bin/")
        remedy = advice.APT_INSTALL.format(package=package) if is_from_apt else ""
        yield Fault(f"{env.inspection.real_python} has no Python.h, which {who} needs", remedy)
    if triton and Version(triton) < Version(_FIRST_TRITON_WITHOUT_LINK) and not evidence.has_libcuda_link:
        yield Fault(f"`ldconfig -p` lists no link called libcuda.so, which {who} needs to build against the driver")


def _covers(architectures: str, card: Card) -> bool:
    """Return whether a TORCH_CUDA_ARCH_LIST, such as `7.5;8.0+PTX`, gives code for a card. Names count as doing so."""
    entries = re.findall(r"(\d+\.\d)[af]?(\+PTX)?", architectures)
    if not entries or re.search(r"[A-Z][a-z]", architectures):
        return True
    as_ptx = any(ptx and card.is_within(number) for number, ptx in entries)
    return as_ptx or card.runs_machine_code([number.replace(".", "") for number, _ in entries])


def _variables(env: EnvReading, account: AccountReading, cards: Sequence[Card]) -> Iterator[Fault]:
    """Yield the variables that leave the framework working, but badly."""
    variables = env.shell.variables
    effects = {}
    if variables.get("CUDA_LAUNCH_BLOCKING") == "1":
        effects["CUDA_LAUNCH_BLOCKING"] = "makes the program wait for each kernel, which is only for debugging"
    if variables.get("CUDA_FORCE_PTX_JIT") == "1":
        effects["CUDA_FORCE_PTX_JIT"] = "has every kernel compiled anew, which takes minutes"
    if any(" sees " in text for trial in env.trials for text in trial.outcome.texts("skipped")):
        effects["CUDA_VISIBLE_DEVICES"] = "hides some of the cards"
    python = Version(env.installed.python or "").series(2)
    if python and any(other != python for other in re.findall(r"/python(\d\.\d+)/", variables.get("PYTHONPATH", ""))):
        effects["PYTHONPATH"] = f"puts the packages of another Python before those of the env's {python}"
    for card in cards:
        if not _covers(variables.get("TORCH_CUDA_ARCH_LIST", ""), card):
            effects["TORCH_CUDA_ARCH_LIST"] = f"has extensions built without code for {card}"
    for name, effect in effects.items():
        if name in variables:
            origins = env.shell.origins.get(name, ())
            yield Fault(f"{name}={variables[name]}{set_where(origins)} {effect}", how_to_remove(origins, name))

    if len(set(cards)) > 1 and variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        cause = "without CUDA_DEVICE_ORDER, CUDA numbers these unlike cards by speed, and not as nvidia-smi does"
        yield Fault(cause, how_to_set(account, env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID"))


def _network_variables(env: EnvReading, account: AccountReading, evidence: Evidence) -> Iterator[Fault]:
    """Yield the variables that name a network interface which this host lacks. NCCL's may name the start of one."""
    for name in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"):
        value = env.shell.variables.get(name, "")
        wanted = tuple(value.lstrip("=").split(","))
        if value and not value.startswith("^") and not any(have.startswith(wanted) for have in evidence.interfaces):
            origins = env.shell.origins.get(name, ())
            cause = f"{name}={value}{set_where(origins)} names none of this host's interfaces, so distributed runs fail"
            yield Fault(cause, how_to_remove(origins, name))
    if env.shell.proxies_localhost:
        cause = "no_proxy lacks localhost, so gRPC, Ray and JAX's distributed start send local traffic to https_proxy"
        yield Fault(cause, how_to_set(account, env, "no_proxy", "localhost,127.0.0.1"))


def _pip_of_another_python(env: EnvReading) -> Iterator[Fault]:
    is_env = env.conda or env.installed.is_venv
    if not is_env or not env.pip_runs_in or env.pip_runs_in.startswith(env.prefix + "/"):
        return
    pip = env.shell.programs["pip"]
    if env.installed.is_venv and "pip" not in env.installed.pip:
        return  # as uv makes them, for use with its own installer
    cause = f"`pip` in this env is {pip}, which installs into {env.pip_runs_in}, and not into the env"
    is_own_broken_or_absent = pip.startswith(env.prefix + "/") or "pip" not in env.installed.pip
    yield Fault(cause, in_env(advice.RESTORE_PIP, env) if is_own_broken_or_absent else "")


def env_notes(
    env: EnvReading, account: AccountReading, frameworks: Sequence[Framework], cards: Sequence[Card], evidence: Evidence
) -> list[Fault]:
    faults = [*_foreign_copies(env, account), *_mismatched_packages(env, frameworks), *_pip_of_another_python(env)]
    if cards:
        faults += _compiling(env, account, frameworks)
        if any(framework.cuda for framework in frameworks):
            faults += _compiling_while_running(env, account, evidence)
        faults += _variables(env, account, cards)
        faults += _network_variables(env, account, evidence)
        for warning in filter(None, (warning_about_the_gpu(trial.outcome) for trial in env.trials)):
            faults.append(Fault(f'it computes, but a package warns: "{warning}"'))
        if env.compiling or compiler_of(env.shell, account) != compiler_of(account.shell, account):
            faults += nvcc_faults(env.shell, account, env.compiling, cards)
    return faults
