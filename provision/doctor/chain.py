"""Judges the host's side of the chain from a card to a framework. Nothing here touches the host.

The links are, in order: the card, the driver that is bound to it, NVIDIA's module on the disk, the loaded module, and
the driver's libraries. There are also notes on things that are amiss but keep no framework from the GPU today.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from provision.engine.boot_risks import boot_links
from provision.model.diagnosis import Evidence, Link, rival_drivers
from provision.model.facts import Facts
from provision.model.versions import Version, upstream
from provision.stack.nvidia.cards import Card
from provision.stack.tables import within

APPLY = "run `provision apply`"
_UNBLOCK = "run `sudo prime-select on-demand`, or remove those lines and run `sudo update-initramfs -u`; then reboot"

# Exit statuses of nvidia-smi.
_SMI_OK = 0
_SMI_FOUND_NO_GPU = 6
_SMI_NOT_INSTALLED = 127
_MAX_QUOTE_LENGTH = 160

# In the head of nvidia-smi's table, as in "CUDA Version: 12.8".
_CUDA_VERSION = re.compile(r"CUDA (?:UMD )?Version: *(\d+\.\d+)")
# The drivers that the `nouveau` role blacklists.
_BLACKLISTED_BY_APPLY = ("nouveau", "nova_core")


class _Fault(NamedTuple):
    cause: str
    remedy: str


def driver_cuda(evidence: Evidence) -> str | None:
    """Return the newest CUDA that the driver runs, if nvidia-smi says."""
    match = _CUDA_VERSION.search(evidence.smi_output)
    return match[1] if match else None


def card_link(facts: Facts, evidence: Evidence, cards: Sequence[Card], is_wanted: bool) -> Link:
    """Judge whether there is a card to use. The rest of the chain is worth following only if this is `ok`."""
    name = "card"
    smi_works = evidence.smi_status == _SMI_OK
    if evidence.in_container and smi_works:
        return Link(name, "ok", "a container, which has the GPU and the driver from its host")
    if evidence.in_container and evidence.bound:
        remedy = "start it with `--gpus all`; if you did that already, run doctor on its host"
        return Link(name, "broken", f"this container has no working GPU: {_quote_smi(evidence)}", remedy)
    if not is_wanted:
        return Link(name, "note", "the inventory has `gpu: none`")
    if cards:
        models = dict.fromkeys(str(card) for card in cards)
        return Link(name, "ok", ", ".join(models))
    if smi_works:
        return Link(name, "ok", "nvidia-smi lists one")
    if evidence.bound:
        return Link(name, "note", "every NVIDIA card is passed through to virtual machines")
    if facts.amd_gpu:
        return Link(name, "note", "this host has an AMD card and no NVIDIA one; CUDA runs only on NVIDIA's")
    if facts.driver:
        cause = f"driver {facts.driver.version} is installed, and no NVIDIA GPU is on the PCI bus"
        remedy = "check the card's seating and power; if the host is meant to have none, set `gpu: none`"
        return Link(name, "broken", cause, remedy)
    return Link(name, "note", "this host has no NVIDIA GPU, so frameworks run on its CPU")


def driver_links(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Iterator[Link]:
    """Yield the links that follow the card, up to the first that is broken."""
    # A container can do nothing about the kernel's side.
    if cards and not evidence.in_container:
        kernel_links = [
            _bound_driver_link(evidence),
            _module_on_disk_link(facts, evidence),
            _loaded_module_link(facts, evidence, cards),
        ]
        for link in kernel_links:
            yield link
            if link.status == "broken":
                return
    fault = _library_fault(facts, evidence)
    if fault:
        yield Link("libraries", "broken", fault.cause, fault.remedy)


def _quote_smi(evidence: Evidence) -> str:
    one_line = " ".join(evidence.smi_output.split())
    return f'nvidia-smi exits {evidence.smi_status}: "{one_line[:_MAX_QUOTE_LENGTH]}"'


def _quote_kernel_log(evidence: Evidence, pattern: str) -> str:
    """Return a clause that quotes the first matching line of the kernel's log, or "" if there is none."""
    for line in evidence.kernel_log:
        if re.search(pattern, line):
            return f'; the kernel says "{line}"'
    return ""


# The driver that is bound to the card


def _bound_driver_link(evidence: Evidence) -> Link:
    name = "bound driver"
    rivals = rival_drivers(evidence.bound)
    if rivals:
        fault = _why_rival_is_loaded(rivals[0], evidence)
        return Link(name, "broken", f"{rivals[0]} holds the card: {fault.cause}", fault.remedy)
    if all(evidence.bound.values()):
        return Link(name, "ok", "nvidia")
    return Link(name, "ok", "no other driver holds the card")


def _why_rival_is_loaded(rival: str, evidence: Evidence) -> _Fault:
    if not evidence.rival_is_blacklisted:
        if rival in _BLACKLISTED_BY_APPLY:
            remedy = f"{APPLY}, which blacklists it, installs NVIDIA's driver and reboots"
        else:
            remedy = f"add `blacklist {rival}` to a file in /etc/modprobe.d, rebuild the initramfs, and reboot"
        return _Fault("it is not blacklisted", remedy)
    if evidence.initramfs_is_stale:
        remedy = f"{APPLY}; or `sudo update-initramfs -u -k all`, then reboot"
        return _Fault("it is blacklisted, but the initramfs is older than the blacklist", remedy)
    remedy = "reboot; if it loads again, look for it in /etc/modules and on the kernel's command line"
    return _Fault("it is blacklisted, which takes effect at a boot", remedy)


# The module on the disk


def _module_on_disk_link(facts: Facts, evidence: Evidence) -> Link:
    name = "module on disk"
    if not facts.loaded_driver and not evidence.module:
        if evidence.next_module:
            return Link(name, "broken", f"the module is built for kernel {facts.kernel.next} alone", "reboot")
        fault = _why_no_module(facts, evidence, facts.kernel.running)
        return Link(name, "broken", fault.cause, fault.remedy)

    was_installed_here = facts.driver is not None and facts.driver.source != "foreign"
    if was_installed_here and not evidence.next_module:
        fault = _why_no_module(facts, evidence, facts.kernel.next)
        return Link(name, "note", f"the GPU will be lost at the next boot: {fault.cause}", fault.remedy)
    if evidence.module:
        return Link(name, "ok", evidence.module.get("version", "it is there"))
    return Link(name, "ok", "not checked, since the loaded module came with the system image")


def _why_no_module(facts: Facts, evidence: Evidence, kernel: str) -> _Fault:
    no_module = f"kernel {kernel} has no nvidia module"
    has_dkms_package = any(name.startswith("nvidia-") and "dkms" in name for name in facts.packages)
    has_signed_modules = any(name.startswith("linux-modules-nvidia") for name in facts.packages)
    if facts.vgpu_guest:
        remedy = "install NVIDIA's vGPU guest driver again, since no other driver works on a vGPU"
        return _Fault(f"{no_module}, and this is a vGPU guest", remedy)
    if not facts.driver and not has_dkms_package:
        return _Fault("no NVIDIA driver is installed", APPLY)
    if has_signed_modules:
        return _Fault(
            f"{no_module}: Ubuntu's prebuilt one is not installed for it",
            f"{APPLY}, or install linux-modules-nvidia-* for it",
        )
    if kernel not in facts.kernel.with_headers:
        remedy = f"{APPLY}, or install linux-headers-{kernel}"
        return _Fault(f"{no_module}: its headers are missing, so DKMS skipped the build", remedy)
    if evidence.build_error:
        return _Fault(f"{no_module}: {evidence.build_error}", build_remedy(evidence.build_error))
    if facts.driver and facts.driver.source == "runfile":
        remedy = f"set `driver: {{replace_runfile: true}}`, and {APPLY}"
        return _Fault(f"{no_module}: the runfile built it for another kernel", remedy)
    return _Fault(f"{no_module}: DKMS has not built it", f"{APPLY}, or `sudo dkms autoinstall -k {kernel}`")


def build_remedy(error: str) -> str:
    """Return the remedy for a line of DKMS's make.log."""
    if "not found" in error or "unrecognized command" in error:
        return f"the gcc that built the kernel is missing; {APPLY}"
    if "No space" in error:
        return "free some space"
    return "this driver does not compile on this kernel; choose another branch, or try `provision update`"


# The loaded module


def _loaded_module_link(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Link:
    name = "loaded module"
    if facts.loaded_driver and evidence.smi_status != _SMI_FOUND_NO_GPU:
        return Link(name, "ok", facts.loaded_driver)
    fault = _why_module_does_not_work(facts, evidence, cards)
    return Link(name, "broken", fault.cause, fault.remedy)


def _why_module_does_not_work(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> _Fault:
    """Explain a module that is not loaded, or that is loaded and has no GPU."""
    mismatch = _mismatch_with_cards(evidence.module, cards)
    if mismatch:
        kernel_says = _quote_kernel_log(evidence, "not supported by|requires use of")
        return _Fault(mismatch.cause + kernel_says, mismatch.remedy)
    if facts.loaded_driver:
        kernel_says = _quote_kernel_log(evidence, "Xid|failed|fallen")
        return _Fault(_quote_smi(evidence) + kernel_says, "power the host off and on")
    if evidence.blocked_in:
        return _Fault(f"{evidence.blocked_in} keeps the module from loading", _UNBLOCK)

    kernel_finds_no_gpu = _quote_kernel_log(evidence, "No NVIDIA GPU found")
    if kernel_finds_no_gpu:
        remedy = "check the card's seating and power; in a virtual machine, check that it is passed through"
        return _Fault(f"the module finds no GPU{kernel_finds_no_gpu}", remedy)
    rejection = _rejection_by_secure_boot(facts, evidence)
    if rejection:
        return rejection
    if facts.kernel.reboot_required:
        return _Fault(f"a package is waiting for a reboot; {_quote_smi(evidence)}", "reboot")
    cause = f"the module is not loaded; {_quote_smi(evidence)}{_quote_kernel_log(evidence, 'NVRM')}"
    return _Fault(cause, "run `sudo modprobe nvidia`, and read `sudo dmesg`")


def _mismatch_with_cards(module: dict[str, str] | None, cards: Sequence[Card]) -> _Fault | None:
    """Return the fault if a card needs another flavour or branch than this module's. `module` has modinfo's fields."""
    if not module:
        return None
    version = module.get("version", "")
    branch = version.split(".")[0]
    is_open = module.get("license") != "NVIDIA"
    change_flavour = f"{APPLY}, which chooses the flavour by the card"
    for card in cards:
        if is_open and card.open_modules == "impossible":
            return _Fault(f"{card} needs the proprietary modules", change_flavour)
        if not is_open and card.open_modules == "required":
            return _Fault(f"{card} needs the open modules", change_flavour)
        if version and not within(branch, card.first_driver, card.last_driver):
            return _Fault(f"driver {version} does not support {card}", f"{APPLY} with `driver: auto`")
    return None


def _rejection_by_secure_boot(facts: Facts, evidence: Evidence) -> _Fault | None:
    """Return the fault if Secure Boot is on, unless there is a sign that it trusts the module."""
    if not facts.secure_boot:
        return None
    kernel_rejects_it = _quote_kernel_log(evidence, "key is rejected|[Uu]nsigned module")
    is_signed_by_ubuntu = "Canonical" in (evidence.module or {}).get("signer", "")
    # Any word from the driver itself shows that its key is enrolled.
    has_run = any("NVRM" in line for line in evidence.kernel_log)
    if (is_signed_by_ubuntu or has_run) and not kernel_rejects_it:
        return None

    enrol = "enrol the DKMS key with `sudo mokutil --import` and at the boot console"
    if facts.distribution == "ubuntu":
        remedy = f"{APPLY}, which moves to Ubuntu's signed modules; or {enrol}"
    else:
        remedy = f"{enrol}; or turn Secure Boot off"
    return _Fault(f"Secure Boot is on, and does not trust the module's key{kernel_rejects_it}", remedy)


# The driver's libraries


def _library_fault(facts: Facts, evidence: Evidence) -> _Fault | None:
    smi_fails = evidence.smi_status not in (_SMI_OK, _SMI_NOT_INSTALLED)
    if smi_fails and facts.driver and facts.driver.mixed:
        remedy = f"{APPLY}, which takes them from one origin"
        return _Fault(f"the driver's packages are mixed: {facts.driver.mixed}", remedy)
    if "version mismatch" in evidence.smi_output:
        return _why_versions_mismatch(facts, evidence)
    if smi_fails:
        kernel_says = _quote_kernel_log(evidence, "Xid|fallen")
        return _Fault(_quote_smi(evidence) + kernel_says, "read `sudo dmesg | grep NVRM`")
    if facts.needs_fabric_manager and not evidence.in_container and not evidence.fabric_manager_runs:
        return _Fault(f"this host has NVSwitch, and {_why_no_fabric_manager(facts)}, so CUDA gives error 802", APPLY)
    return None


def _why_versions_mismatch(facts: Facts, evidence: Evidence) -> _Fault:
    version_on_disk = (evidence.next_module or {}).get("version")
    if version_on_disk and version_on_disk != facts.loaded_driver:
        cause = f"module {facts.loaded_driver} is loaded, and the driver has since been changed to {version_on_disk}"
        return _Fault(cause, "reboot; nothing needs reinstalling")
    remedy = "another install's libraries are in the way; see `ldconfig -p | grep libnvidia-ml`"
    return _Fault(_quote_smi(evidence), remedy)


def _why_no_fabric_manager(facts: Facts) -> str:
    for name, package in facts.packages.items():
        if name.startswith("nvidia-fabricmanager"):
            version = upstream(package.version)
            if Version(facts.loaded_driver or "").is_release_of(version):
                return "Fabric Manager is not running"
            return f"Fabric Manager is {version} and the driver {facts.loaded_driver}"
    return "Fabric Manager is not installed"


# Notes


def host_notes(facts: Facts, evidence: Evidence) -> Iterator[Link]:
    """Yield what is amiss on the host, although frameworks may run."""
    yield from boot_links(facts.kernel)
    if facts.loaded_driver and evidence.blocked_in:
        yield Link("next boot", "note", f"{evidence.blocked_in} will keep the module from loading", _UNBLOCK)
    if facts.loaded_driver and evidence.smi_status == _SMI_NOT_INSTALLED:
        yield Link("nvidia-smi", "note", "it is not on the PATH", APPLY)
    if evidence.cuda_link_dangles:
        yield Link("toolkit", "note", "/usr/local/cuda is a link to nothing", f"{APPLY}, or remove the link")


def package_notes(facts: Facts) -> Iterator[Link]:
    """Yield what will get in the way of the next install with apt."""
    unfinished = [name for name, package in facts.packages.items() if not package.installed]
    if unfinished:
        yield _apt_note(f"dpkg has not finished with {', '.join(unfinished[:4])}", APPLY)
    yield from _repository_notes(facts)
    if facts.driver and facts.driver.mixed:
        yield _apt_note(f"the driver's packages are mixed: {facts.driver.mixed}", APPLY)
    if facts.driver and facts.driver.source == "runfile":
        remedy = "to move to packages, set `driver: {replace_runfile: true}`"
        yield _apt_note("the driver came from a runfile, which apt does not know of", remedy)
    for toolkit in facts.toolkits:
        if not toolkit.packaged:
            finding = f"CUDA {toolkit.version} did not come from apt, so packages that depend on it will not see it"
            uninstaller = f"/usr/local/cuda-{toolkit.version}/bin/cuda-uninstaller"
            yield _apt_note(finding, f"to move to packages, run {uninstaller}, then `provision apply`")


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
