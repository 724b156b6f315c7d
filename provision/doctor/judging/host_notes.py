"""What is amiss on a host, although frameworks may run."""

import re
import shlex
from collections.abc import Iterator

from provision.doctor.judging import advice, kernel_log
from provision.doctor.judging.advice import APPLY, Fault
from provision.doctor.judging.cuda_start import SMI_NOT_INSTALLED
from provision.doctor.readings import AccountReading
from provision.engine.boot_risks import boot_links
from provision.model.diagnosis import Evidence, Link
from provision.model.facts import Facts
from provision.model.sizes import size

_LITTLE_SHARED_MEMORY = 128 << 20  # Docker gives a container 64 MiB
_LITTLE_DISK_SPACE = 2 << 30  # a GPU build of PyTorch takes more
_LITTLE_LOCKED_MEMORY = 128 << 20
_MEMORY_FOR_A_COMPILER = 4 << 30
_MOST_LEFTOVERS_NAMED = 3
_KILLED = r"Killed process"
_NVLINK_BOARD = re.compile(r"SXM|HBM3|H200(?! NVL)|B200")


def _lack_of_memory(facts: Facts, evidence: Evidence) -> str:
    finding = (
        f"since this boot the host, which has {size(evidence.memory)}, or a cgroup has run out of memory and killed"
    )
    finding += f" a program{kernel_log.quote(evidence.kernel_log, _KILLED)}"
    if facts.wsl:
        finding += ". WSL gets half of the machine's memory, unless .wslconfig in Windows sets `memory`"
    if facts.cpus * _MEMORY_FOR_A_COMPILER > evidence.memory:
        finding += (
            f". A build that runs a compiler on each of the {facts.cpus} processors does that; MAX_JOBS limits it"
        )
    return finding


def host_notes(facts: Facts, evidence: Evidence) -> Iterator[Link]:
    if evidence.shared_memory is not None and evidence.shared_memory < _LITTLE_SHARED_MEMORY:
        finding = f"/dev/shm has only {size(evidence.shared_memory)} free, which data loaders and NCCL soon use up"
        yield Link("shared memory", "note", finding, advice.ENLARGE_SHARED_MEMORY)
    if evidence.programs_killed or kernel_log.quote(evidence.kernel_log, _KILLED):
        yield Link("memory", "note", _lack_of_memory(facts, evidence))
    is_on_a_board = any(_NVLINK_BOARD.search(gpu.name or "") for gpu in facts.gpus)
    if evidence.nvlinks_are_down and is_on_a_board:
        yield Link(
            "cards together", "note", "every NVLink is inactive, so the cards reach each other slowly, over PCIe"
        )
    if len(facts.gpus) > 1 and not evidence.own_name_resolves:
        finding = "this host's own name does not resolve, and torchrun, Gloo and MPI look it up as they start"
        yield Link("cards together", "note", finding, advice.NAME_THE_HOST)
    if evidence.cuda_link_dangles:
        yield Link("toolkit", "note", "/usr/local/cuda is a link to nothing", APPLY)
    if facts.is_given_its_driver:
        return
    if facts.gpus and evidence.docker_is_a_snap:
        finding = (
            "Docker is the snap, which has only its own NVIDIA toolkit; if containers get no GPU, look there first"
        )
        yield Link("docker", "note", finding)
    if facts.gpus and evidence.no_cgroups_in:
        finding = f"{evidence.no_cgroups_in} has no-cgroups = true, so only a rootless Docker's containers get a GPU"
        yield Link("docker", "note", finding)
    yield from boot_links(facts.kernel)
    if facts.loaded_driver and evidence.blocked_in:
        finding = f"{evidence.blocked_in} will keep the module from loading"
        yield Link("next boot", "note", finding, advice.UNBLOCK.format(file=evidence.blocked_in))
    if facts.loaded_driver and evidence.smi_status == SMI_NOT_INSTALLED:
        yield Link("nvidia-smi", "note", "it is not on the PATH", APPLY)


def scarcities(account: AccountReading, evidence: Evidence) -> Iterator[Fault]:
    for folder, free in account.free_space.items():
        if free < _LITTLE_DISK_SPACE:
            yield Fault(
                f"{folder} has only {size(free)} free, which is too little to install a framework or to compile"
            )
    if account.missing_tmpdir:
        yield Fault(f"TMPDIR is {account.missing_tmpdir}, which does not exist, so nvcc and many installers fail")
    if account.shell.syntax_error:
        yield Fault(
            f"{account.tried_shell} stops reading a start-up file part of the way: {account.shell.syntax_error}"
        )
    for folder in account.noexec_folders:
        cause = f"{folder} is mounted noexec, so what Triton, torch.compile or pip builds there cannot be loaded"
        yield Fault(cause, advice.ALLOW_PROGRAMS)
    for folder in account.unwritable_caches:
        cause = f"{account.name} may not write to {folder}, as happens after a program was run with sudo"
        yield Fault(cause, advice.TAKE_BACK.format(account=account.name, path=shlex.quote(folder)))
    for path in account.build_leftovers[:_MOST_LEFTOVERS_NAMED]:
        effect = "waits for that lock for ever" if path.endswith("/lock") else "fails on that empty file"
        cause = f"an interrupted build has left {path}, and the next one {effect}"
        yield Fault(cause, advice.MOVE_ASIDE.format(path=shlex.quote(path)))
    limit = account.shell.locked_memory
    if evidence.has_rdma and limit.isdecimal() and int(limit) * 1024 < _LITTLE_LOCKED_MEMORY:
        yield Fault(f"`ulimit -l` allows only {limit} KiB of locked memory, too little for NCCL over InfiniBand")


def package_notes(facts: Facts) -> Iterator[Link]:
    """Yield what will get in the way of the next install with apt."""
    unfinished = [name for name, package in facts.packages.items() if not package.installed]
    if unfinished:
        yield _apt_note(f"dpkg has not finished with {', '.join(unfinished[:4])}", APPLY)
    yield from _repository_notes(facts)
    if facts.driver and facts.driver.mixed:
        yield _apt_note(f"the driver's packages are mixed: {facts.driver.mixed}", APPLY)
    if facts.driver and facts.driver.source == "runfile":
        yield _apt_note("the driver came from a runfile, which apt does not know of", advice.REPLACE_RUNFILE.format())
    for toolkit in facts.toolkits:
        if not toolkit.packaged:
            finding = f"CUDA {toolkit.version} did not come from apt, so packages that depend on it will not see it"
            yield _apt_note(f"{finding}; its own cuda-uninstaller removes it", "")


def _repository_notes(facts: Facts) -> Iterator[Link]:
    """Yield the problems with the keys of NVIDIA's repository in the host's apt sources."""
    for url in dict.fromkeys(entry.url for entry in facts.nvidia_sources):
        entries = [entry for entry in facts.nvidia_sources if entry.url == url]
        files = ", ".join(dict.fromkeys(entry.file for entry in entries))
        keyrings = {entry.keyring for entry in entries}
        if len(keyrings) > 1:
            yield _apt_note(f"NVIDIA's repository is listed with different keys in {files}, which stops apt", APPLY)
        elif not any(keyrings):
            finding = f"{files} does not use cuda-keyring, so it may rely on the key that was retired in 2022"
            yield _apt_note(finding, APPLY)


def _apt_note(finding: str, remedy: str) -> Link:
    return Link("apt", "note", finding, remedy)
