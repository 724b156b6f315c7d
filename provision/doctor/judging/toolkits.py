"""Lists every toolkit and cuDNN that a host has, and says where they do not fit the card, the driver or each other."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from provision.doctor.judging import advice
from provision.doctor.judging.advice import APPLY, Fault
from provision.doctor.judging.links import link_of, unknown
from provision.doctor.judging.surroundings import how_to_remove, set_where
from provision.doctor.readings import AccountReading, EnvReading, Outcome, Readings, Shell
from provision.model.diagnosis import Link
from provision.model.versions import Version
from provision.stack.nvidia.cards import Card
from provision.stack.tables import Tables

_CUDNN_FILE = re.compile(r"/libcudnn\.so\.([\d.]+)$")


def compiler_of(shell: Shell, account: AccountReading) -> tuple[str, str]:
    """Return the path and the version of the nvcc that a build in this shell uses, or two empty texts."""
    home = shell.variables.get("CUDA_HOME") or shell.variables.get("CUDA_PATH")
    for path in (f"{home}/bin/nvcc", shell.programs.get("nvcc", ""), "/usr/local/cuda/bin/nvcc"):
        if path in account.compilers:
            return path, account.compilers[path]
    return "", ""


def toolkit_versions(readings: Readings) -> dict[str, str]:
    """Return the version of each toolkit, by its folder. /usr/local/cuda is left out where it is only a link."""
    versions = {f"/usr/local/cuda-{toolkit.version}": toolkit.version for toolkit in readings.facts.toolkits}
    for account in readings.accounts:
        for path, version in account.compilers.items():
            folder = path.removesuffix("/bin/nvcc")
            is_link = re.fullmatch(r"/usr/local/cuda(-\d+)?", folder) and f"/usr/local/cuda-{version}" in versions
            if not is_link:
                versions[folder] = version
    return versions


def _cudnn_in(paths: Sequence[str]) -> dict[str, str]:
    """Return the version of cuDNN in each folder. The longest of a library's names has its whole version."""
    versions: dict[str, str] = {}
    for path in sorted(paths, key=len):
        if found := _CUDNN_FILE.search(path):
            versions[posixpath.dirname(path)] = found[1]
    return versions


def _cudnn_of_env(env: EnvReading) -> dict[str, str]:
    versions = _cudnn_in(env.inspection.own_files)
    from_pip = [version for name, version in env.installed.pip.items() if name.startswith("nvidia-cudnn-cu")]
    for folder in versions:
        if "/nvidia/cudnn/" in folder and len(from_pip) == 1:  # a wheel's file has only the major in its name
            versions[folder] = from_pip[0]
    return versions


def cudnn_versions(readings: Readings) -> dict[str, str]:
    versions: dict[str, str] = {}
    for account in readings.accounts:
        versions |= _cudnn_in(account.cudnn_files)
        for env in account.envs:
            versions |= _cudnn_of_env(env)
    return versions


def toolkit_links(readings: Readings, tables: Tables) -> Iterator[Link]:
    facts = readings.facts
    if not toolkit_versions(readings):
        yield Link("toolkit", "ok", "there is no nvcc, so extensions cannot be built; a framework by itself needs none")
    for check in readings.toolkits:
        if check.outcome.failure:
            yield Link(check.name, "broken", *why_toolkit_fails(check.outcome.failure))
        else:
            yield link_of(check.name, check.outcome)
    for folder, version in toolkit_versions(readings).items():
        oldest_driver = tables.driver_floor(version, False, facts.wsl)
        if facts.loaded_driver and Version(facts.loaded_driver) < Version(oldest_driver):
            finding = f"programs that CUDA {version} in {folder} builds need driver {oldest_driver} or later"
            remedy = advice.INSTALL_WINDOWS_DRIVER if facts.wsl else advice.CHOOSE_ANOTHER_DRIVER
            yield Link("toolkit", "note", finding, "" if facts.container else remedy)


def why_toolkit_fails(failure: str) -> Fault:
    if re.search(r"cannot open shared object|has no lib", failure):  # apply reinstalls a package that has lost a file
        return Fault(failure, APPLY)
    if re.search(r"the loader finds cuDNN|but its header is", failure):
        return Fault(f"two copies of cuDNN are mixed: {failure}")
    return unknown(failure)


def compiler_faults(account: AccountReading, readings: Readings, cards: Sequence[Card]) -> Iterator[Fault]:
    """Yield what is wrong with the toolkit that an account's login shell has."""
    shell = account.shell
    nvcc = shell.programs.get("nvcc", "")
    version = account.compilers.get(nvcc, "")
    home = shell.variables.get("CUDA_HOME", "")
    home_version = account.compilers.get(f"{home}/bin/nvcc")
    home_origins = shell.origins.get("CUDA_HOME", ())
    default = readings.facts.toolkits[0].version if readings.facts.toolkits else None

    if home and not home_version:
        cause = f"CUDA_HOME is {home}{set_where(home_origins)}, which does not exist or has no nvcc"
        if home_origins or default:
            yield Fault(cause, how_to_remove(home_origins, "CUDA_HOME"))
    elif version and home_version and home_version != version and version == default:
        cause = f"CUDA_HOME is {home}{set_where(home_origins)}, CUDA {home_version}, but nvcc is {nvcc}, CUDA {version}"
        yield Fault(cause, how_to_remove(home_origins, "CUDA_HOME"))
    if default and not nvcc and not account.profile_skips_bashrc:
        cause = f"nvcc is not on the PATH, although CUDA {default} is installed"
        if places := " and ".join(shell.origins.get("PATH", ())):
            yield Fault(f"{cause}, since {places} replaces the whole PATH", advice.KEEP_PATH.format(places=places))
        else:
            yield Fault(cause, APPLY)
    if default and version and version != default:
        origins = shell.origins.get("nvcc", ())
        cause = f"nvcc is {nvcc}{set_where(origins)}, CUDA {version}, but /usr/local/cuda is {default}"
        yield Fault(cause, how_to_remove(origins, "PATH", posixpath.dirname(nvcc)) or APPLY)

    yield from nvcc_faults(shell, account, account.compiling, cards)


def nvcc_faults(
    shell: Shell, account: AccountReading, compiling: Outcome | None, cards: Sequence[Card]
) -> Iterator[Fault]:
    """Yield why the nvcc that a build in this shell uses cannot compile for the cards."""
    nvcc, version = compiler_of(shell, account)
    is_the_hosts = nvcc.startswith("/usr/")  # `apply` does not mend an env's own
    for card in dict.fromkeys(cards) if version else ():
        if not card.runs_cuda(version):
            cause = f"nvcc is {nvcc}, CUDA {version}, which cannot compile for {card}"
            yield Fault(cause, advice.INSTALL_TOOLKIT.format(version="auto") if is_the_hosts else "")

    failure = compiling.failure if compiling and nvcc else ""
    if failure and (fault := _why_build_fails(failure, shell, account, cards)):
        yield fault


def _why_build_fails(failure: str, shell: Shell, account: AccountReading, cards: Sequence[Card]) -> Fault | None:
    nvcc, version = compiler_of(shell, account)
    subject = f"{nvcc}, CUDA {version},"
    if re.search(r"Unsupported gpu architecture|not defined for option 'gpu-architecture'", failure):
        if architectures := shell.variables.get("TORCH_CUDA_ARCH_LIST"):
            return Fault(f"{subject} does not know all of TORCH_CUDA_ARCH_LIST={architectures}: {failure}")
        if all(card.runs_cuda(version) for card in cards):
            return Fault(f"{subject} is too old to compile for the card's own architecture: {failure}")
        return None  # that it cannot compile for the card has been said

    chosen = [f"{name}={shell.variables[name]}" for name in ("CC", "CXX") if name in shell.variables]
    if chosen:
        return Fault(f"{subject} does not build with {' and '.join(chosen)}: {failure}")
    if newest := re.search(r"gcc versions later than (\d+)", failure):
        home = nvcc.removesuffix("/bin/nvcc")
        remedy = advice.GIVE_NVCC_ITS_GCC.format(major=newest[1], home=home) if home.startswith("/usr/local/") else ""
        return Fault(f"{subject} takes no gcc later than {newest[1]}, and the shell's is too new: {failure}", remedy)
    if re.search(r"cc1plus|(gcc|g\+\+): No such file", failure):
        package = f"g++-{Version(account.gcc).major}" if account.gcc else "g++"
        cause = f"{subject} needs {package}, the C++ compiler of the same version as gcc: {failure}"
        return Fault(cause, advice.APT_INSTALL.format(package=package))
    if re.search(r"error: \S+: No such file|(cicc|ptxas): (command )?not found|cannot find -lcu", failure):
        return Fault(f"{subject} belongs to a toolkit that lacks some of its parts, such as -dev packages: {failure}")
    if re.match(r"/usr/include/\S+ error", failure):
        return Fault(f"{subject} is too old for the headers of this system's gcc {account.gcc} or glibc: {failure}")
    return unknown(f"{subject} does not build a small library: {failure}")
