"""Reads everything that the choice of a stack depends on, in one round trip (two under WSL or in a container)."""

import json
import posixpath
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.facts import given_driver, nvidia, parsers, pci
from provision.facts.common import facts_by_account, quick_call
from provision.facts.files import FileInfo, joined_text
from provision.facts.kernel import KERNELS, parse_kernels, with_build_facts
from provision.facts.origins import parse_offers
from provision.model import our_files
from provision.model.driver_names import DRIVER_PATTERNS
from provision.model.facts import SHARED_CONDA, Account, Conda, Enrolment, Facts, Gpu, InstalledEnv, SourceEntry
from provision.transport.calls import Call
from provision.transport.client import Agent, unwrap

TIMEOUT_SECONDS = 180
APT_SOURCES = ["/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"]

# Prints `apt-cache policy`, and then the same for each installed package that matches one of its arguments.
# apt must not write its cache, since reading facts changes nothing. Where there is none, it makes one in memory.
# That is the slowest of all the probes, so the pipe has the two commands run at the same time.
_POLICY_SCRIPT = """
names=$(dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package}\\n' "$@" 2>/dev/null | awk '!/^.[nc]/ {print $2}')
[ -n "$names" ] || exit 0
policy() { apt-cache "$@" policy $names | { apt-cache "$@" policy && cat; }; }
policy --no-generate || policy -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="""

# The exit status of an nvidia-smi that has reached the driver, but is too old to know `compute_cap`.
_SMI_UNKNOWN_FIELD = 2


def _find(*patterns: str) -> Call[Any]:
    return Call(remote.files.find, patterns=list(patterns))


def _read(*patterns: str) -> Call[Any]:
    return Call(remote.files.find, patterns=list(patterns), content=4 << 20, follow=True)


def _run(*argv: str) -> Call[Any]:
    return Call(remote.commands.run, argv=list(argv), timeout=30)


_PROBES: dict[str, Call[Any]] = {
    "os_release": _read("/etc/os-release"),
    "machine": Call(remote.probes.machine),
    "gcc": _run("gcc", "-dumpversion"),
    "boot": Call(remote.probes.boot),
    "dpkg": _run(*parsers.DPKG_QUERY),
    "driver_policy": Call(
        remote.commands.run, argv=["sh", "-c", _POLICY_SCRIPT, "sh", *DRIVER_PATTERNS], env={"LC_ALL": "C"}
    ),
    "nvidia_devices": Call(remote.probes.pci_devices, vendor=pci.NVIDIA_VENDOR),
    "nvswitch_bridges": Call(remote.probes.first_lines, files="/sys/class/infiniband/*/device/vpd", pattern="SW_MNG"),
    "amd_devices": Call(remote.probes.pci_devices, vendor=pci.AMD_VENDOR),
    "shared_envs": Call(remote.envs.environments, folder=SHARED_CONDA.envs_folder),
    "smi": _run("nvidia-smi", "--query-gpu=pci.bus_id,name,compute_cap", "--format=csv,noheader"),
    "loaded_driver": _read("/proc/driver/nvidia/version"),
    "runfile_uninstaller": _find("/usr/bin/nvidia-uninstall"),
    "secure_boot": _read("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"),
    "shim_validation_off": _read("/sys/firmware/efi/efivars/MokSBStateRT-*"),
    "vgpu_guest_files": _find("/usr/bin/nvidia-gridd", "/etc/nvidia/gridd.conf.template"),
    "wsl_marks": _find(*given_driver.WSL_MARKS),
    "container_marks": _find(*given_driver.CONTAINER_MARKS),
    "container_manager": _read(given_driver.CONTAINER_MANAGER_FILE),
    "jetson_release": _find("/etc/nv_tegra_release"),
    "kernels": KERNELS,
    "kernel_makefiles": _find("/lib/modules/*/build/Makefile"),
    "kernel_compilers": Call(remote.probes.first_lines, files="/boot/config-*", pattern="CC_VERSION_TEXT|^# Compiler:"),
    "apt_sources": _read(*APT_SOURCES),
    "cuda_pin": _read(our_files.CUDA_PIN),
    "nvcc": _find("/usr/local/cuda-*.*/bin/nvcc"),
    "default_cuda": Call(remote.files.describe, path="/usr/local/cuda", follow=True),
    "cudnn_headers": _read("/usr/local/cuda-*.*/include/cudnn.h", "/usr/local/cuda-*.*/include/cudnn_version.h"),
    "mounts": _read("/proc/mounts"),
    "our_files": _find(*our_files.PATTERNS),
    "enrolments": _read(f"{our_files.ACCOUNTS_FOLDER}/*.json"),
    "shared_conda": _find(f"{SHARED_CONDA.prefix}/bin/conda"),
}


@dataclass(frozen=True)
class Places:
    """Where to look for one account's conda and virtualenvs. A path may start with `~`."""

    condas: Sequence[str] = ()
    venvs: Sequence[str] = ()


def _calls_for_account(name: str, places: Places, conda_for_all: str | None) -> dict[str, Call[Any]]:
    calls: dict[str, Call[Any]] = {
        f"condas {name}": Call(remote.envs.conda_installations, prefixes=list(places.condas))
    }
    if conda_for_all:
        calls[f"envs {name}"] = Call(remote.envs.envs_awaiting_conda, prefix=conda_for_all)
    for path in places.venvs:
        calls[f"venv {name} {path}"] = Call(remote.envs.sound_environment, prefix=path)
    return {key: call.as_account(name) for key, call in calls.items()}


def _read_all(agent: Agent, calls: dict[str, Call[Any]]) -> dict[str, Any]:
    results = agent.batch(list(calls.values()), seconds=TIMEOUT_SECONDS, in_any_order=True)
    return dict(zip(calls, results, strict=True))


def _probes_for(agent: Agent) -> dict[str, Call[Any]]:
    return {**_PROBES, "common": quick_call(agent.login, "root")}


def read_probes(agent: Agent) -> dict[str, Any]:
    """Read the part of the facts that does not depend on the inventory, for `gather`."""
    return _read_all(agent, _probes_for(agent))


def gather(
    agent: Agent,
    places: Mapping[str, Places],
    conda_for_all: str | None = None,
    current_agent: Callable[[], Agent] | None = None,
    early_probes: Future[dict[str, Any]] | None = None,
) -> Facts:
    """Read a host's facts. `places` names the accounts to look at, and `conda_for_all` is a shared conda's prefix.

    `current_agent` is for the facts that are fetched when they are used, since a reboot replaces the agent.
    `early_probes` is a call of `read_probes` that has been begun already.
    """
    places = {agent.login: Places(), **places}
    calls: dict[str, Call[Any]] = {}
    for name in places:
        calls[f"account {name}"] = Call(remote.probes.account, name=name)
    if early_probes is None:
        calls |= _probes_for(agent)
    for name, own_places in places.items():
        calls |= _calls_for_account(name, own_places, conda_for_all)
    if conda_for_all:
        calls["conda for all"] = Call(remote.envs.conda_of_root, prefix=conda_for_all)
    results = _read_all(agent, calls)
    if early_probes:
        results |= early_probes.result()

    passwd_entries = {name: unwrap(results[f"account {name}"]) for name in places}
    found = {name: unwrap(results[name]) for name in _PROBES}
    accounts = {}
    for name, entry in passwd_entries.items():
        if entry:
            account = _account(name, entry, mounts=joined_text(found["mounts"]))
            accounts[name] = _with_envs(account, places[name], results)
    facts = _facts(found, agent.login, accounts)
    if facts.is_given_its_driver:
        _version, modules = parsers.loaded_driver(joined_text(found["loaded_driver"])) or ("", "")
        facts = given_driver.with_given_driver(facts, agent, found["smi"]["stdout"], modules)
    facts = replace(facts, common=facts_by_account(unwrap(results["common"]), current_agent or (lambda: agent)))
    if conda_for_all:
        facts = _with_conda_for_all(facts, conda_for_all, unwrap(results["conda for all"]))
    return facts


def _with_conda_for_all(facts: Facts, prefix: str, found: dict[str, Any] | None) -> Facts:
    """Let the conda that all accounts share hold the shared envs too, if it is root's and no other holds any."""
    if found is None:
        return facts  # an account can change it, so root must not run it
    facts = replace(facts, conda_for_all=prefix)
    if found["has_conda"]:
        facts = replace(facts, roots_condas=(*facts.roots_condas, prefix))
    if facts.shared_conda.envs:
        return facts
    return replace(facts, shared_conda=Conda(prefix, f"{prefix}/envs", _envs(found["envs"]), found["release"]))


def _enrolments(files: list[FileInfo]) -> dict[str, Enrolment]:
    enrolments = {}
    for file in files:
        account = posixpath.basename(file.path).removesuffix(".json")
        with suppress(ValueError, KeyError, TypeError):  # without its record, an account is only never let go of
            record = json.loads(file.text)
            if record["format"] == 1:
                enrolments[account] = Enrolment(record["inventory"], record["is_for_login"])
    return enrolments


def _facts(found: dict[str, Any], login: str, accounts: dict[str, Account]) -> Facts:
    """Put the facts together. `found` has the result of each of the _PROBES."""
    os_release = parsers.shell_assignments(joined_text(found["os_release"]))
    machine = found["machine"]
    gcc_major = found["gcc"]["stdout"].strip().split(".")[0]
    packages = parsers.dpkg_packages(found["dpkg"]["stdout"])
    kernel = with_build_facts(
        parse_kernels(found["kernels"]),
        packages,
        makefiles=FileInfo.all_of(found["kernel_makefiles"]),
        compiler_lines=found["kernel_compilers"],
    )

    origins = nvidia.package_origins(packages, parse_offers(found["driver_policy"]["stdout"]))
    loaded = parsers.loaded_driver(joined_text(found["loaded_driver"]))
    loaded_version = None
    if loaded:
        loaded_version, _flavour = loaded
    smi_answers = found["smi"]["status"] in (0, _SMI_UNKNOWN_FIELD)
    driver = nvidia.installed_driver(packages, origins, loaded, smi_answers, runfile=bool(found["runfile_uninstaller"]))
    toolkits = nvidia.installed_toolkits(
        compilers=FileInfo.all_of(found["nvcc"]),
        default_folder=FileInfo.of(found["default_cuda"]).path,
        cudnn_headers=FileInfo.all_of(found["cudnn_headers"]),
        packages=packages,
    )

    return Facts(
        hostname=machine["name"],
        distribution=os_release.get("ID", "unknown"),
        release=os_release.get("VERSION_ID", "unknown"),
        codename=os_release.get("VERSION_CODENAME", ""),
        arch=machine["arch"],
        glibc=machine["glibc"],
        gcc=gcc_major or None,
        cpus=machine["cpus"],
        login=login,
        boot_id=found["boot"]["id"],
        secure_boot=_efi_flag_is_set(found["secure_boot"]) and not _efi_flag_is_set(found["shim_validation_off"]),
        nvswitch=any(pci.is_nvswitch(device) for device in found["nvidia_devices"]),
        nvswitch_behind_infiniband=bool(found["nvswitch_bridges"]),
        amd_gpu=any(pci.is_display_controller(device) for device in found["amd_devices"]),
        vgpu_guest=bool(found["vgpu_guest_files"]),
        wsl=given_driver.is_wsl(kernel.running, FileInfo.all_of(found["wsl_marks"])),
        jetson=bool(found["jetson_release"]),
        wsl1=given_driver.is_wsl1(kernel.running),
        container=given_driver.is_container(
            FileInfo.all_of(found["container_marks"]),
            manager=joined_text(found["container_manager"]),
            mounts=joined_text(found["mounts"]),
        ),
        shared_conda=replace(SHARED_CONDA, envs=_envs(found["shared_envs"])),
        roots_condas=(SHARED_CONDA.prefix,) if found["shared_conda"] else (),
        enrolments=_enrolments(FileInfo.all_of(found["enrolments"])),
        our_files=frozenset(file["path"] for file in found["our_files"]),
        loaded_driver=loaded_version,
        driver_works=bool(loaded) and smi_answers,
        kernel=kernel,
        gpus=_gpus(found["nvidia_devices"], found["smi"]["stdout"]),
        packages=packages,
        origins=origins,
        sources=_source_entries(FileInfo.all_of(found["apt_sources"])),
        cuda_pin_blocks_driver="Pin-Priority: -1" in joined_text(found["cuda_pin"]),
        network_mounts=parsers.network_mounts(joined_text(found["mounts"])),
        driver=driver,
        toolkits=toolkits,
        accounts=accounts,
    )


def _efi_flag_is_set(variable: list[dict[str, Any]]) -> bool:
    """Return whether an EFI variable is there and is 1. Its file has four bytes of attributes, and then the value."""
    return joined_text(variable).endswith("\x01")


def _gpus(devices: list[dict[str, Any]], smi_output: str) -> tuple[Gpu, ...]:
    """Return the GPUs that this host can use, with what nvidia-smi says of each, if it works."""
    known_to_smi = parsers.smi_gpus(smi_output)
    gpus = []
    for device in devices:
        if pci.is_gpu(device) and not pci.is_passed_through(device):
            name, capability = known_to_smi.get(device["address"], (None, None))
            gpus.append(Gpu(device["address"], device["device"].removeprefix("0x"), name, capability))
    return tuple(gpus)


def _source_entries(files: list[FileInfo]) -> tuple[SourceEntry, ...]:
    entries: list[SourceEntry] = []
    for file in files:
        entries += parsers.source_entries(file.path, file.printable_text)
    return tuple(entries)


def _envs(listings: dict[str, Any]) -> dict[str, InstalledEnv]:
    if not listings:
        return {}
    from provision.facts.envs import installed_env  # slow to import

    return {name: installed_env(listing) for name, listing in listings.items()}


def _account(name: str, entry: dict[str, Any], mounts: str) -> Account:
    return Account(
        name=name,
        home=entry["home"],
        group=entry["group"],
        shell=entry["shell"],
        home_exists=entry["home_exists"],
        home_is_remote=parsers.is_network_path(entry["real_home"], mounts),
    )


def _with_envs(account: Account, places: Places, results: dict[str, Any]) -> Account:
    """Return the account with its condas and envs. Without root, the calls for another account have no value."""
    name = account.name
    condas = []
    for conda in results[f"condas {name}"].get("value", []):
        condas.append(Conda(conda["prefix"], conda["folder"], _envs(conda["envs"]), conda["release"]))
    venvs = {}
    for path in places.venvs:
        if listing := results[f"venv {name} {path}"].get("value"):
            venvs[account.expanded(path)] = listing
    in_home = results.get(f"envs {name}", {}).get("value", {})
    return replace(account, condas=tuple(condas), venvs=_envs(venvs), envs_in_home=_envs(in_home))
