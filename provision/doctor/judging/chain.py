"""Judges the host's side of the chain from a card to a framework.

The links are, in order: the card, the driver that is bound to it, NVIDIA's module on the disk, the loaded module, and
the driver's libraries. Whether the chain holds is decided by the checks alone. What was read only tells why not.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provision.doctor.judging import advice, card_health, cuda_start, kernel_log
from provision.doctor.judging.advice import APPLY, Fault
from provision.doctor.judging.cuda_start import SMI_NOT_INSTALLED, SMI_OK, quote_smi
from provision.doctor.judging.links import broken, link_of, unknown
from provision.doctor.readings import Outcome, Readings
from provision.model.diagnosis import Evidence, Link, rival_drivers
from provision.model.facts import Facts
from provision.stack.nvidia.cards import Card
from provision.stack.tables import within

# In the head of nvidia-smi's table, as in "CUDA Version: 12.8".
_CUDA_VERSION = re.compile(r"CUDA (?:UMD )?Version: *(\d+\.\d+)")
# The drivers that the `nouveau` role blacklists.
_BLACKLISTED_BY_APPLY = ("nouveau", "nova_core")
_NEXT_BOOT = "the next boot, into"  # in the driver's check
_OTHER_DRIVER = re.compile(r"driver \S+ is loaded, not ")


def driver_cuda(evidence: Evidence) -> str | None:
    """Return the newest CUDA that the driver runs, if nvidia-smi says."""
    match = _CUDA_VERSION.search(evidence.smi_output)
    return match[1] if match else None


def _given_card_link(facts: Facts, evidence: Evidence) -> Link:
    """Judge WSL or a container that has no card to use."""
    name = "card"
    if facts.wsl1:
        return Link(name, "note", "this is WSL 1, which reaches no GPU; only WSL 2 does")
    fault = cuda_start.node_fault(facts, evidence.device_nodes, facts.login) or cuda_start.library_fault(
        facts, evidence, ""
    )
    if fault:
        return broken(name, fault)
    if facts.wsl:
        cause = f"Windows gives WSL no NVIDIA GPU, so frameworks run on the CPU: {quote_smi(evidence)}"
        return Link(name, "note", cause, advice.INSTALL_WINDOWS_DRIVER)
    if evidence.bound:
        cause = f"this container has no working GPU, although its host has a card: {quote_smi(evidence)}"
        return Link(name, "broken", cause, advice.GIVE_THE_CONTAINER_ITS_GPUS)
    return Link(name, "note", "this container's host has no NVIDIA GPU, so frameworks run on its CPU")


def card_link(facts: Facts, evidence: Evidence, cards: Sequence[Card], is_wanted: bool) -> Link:
    """Judge whether there is a card to use. The rest of the chain is worth following only if this is `ok`."""
    name = "card"
    if not is_wanted:
        return Link(name, "note", "the inventory has `gpu: none`")
    if cards or facts.driver_works:
        models = ", ".join(dict.fromkeys(str(card) for card in cards)) or "nvidia-smi lists one"
        if facts.is_given_its_driver:
            models += ", with the driver of " + ("Windows" if facts.wsl else "this container's host")
        return Link(name, "ok", models)
    if facts.is_given_its_driver:
        return _given_card_link(facts, evidence)
    if evidence.bound:
        return Link(name, "note", "every NVIDIA card is bound to vfio-pci, to be passed through to virtual machines")
    if facts.amd_gpu:
        return Link(name, "note", "this host has an AMD card and no NVIDIA one; CUDA runs only on NVIDIA's")
    if not facts.driver:
        return Link(name, "note", "this host has no NVIDIA GPU, so frameworks run on its CPU")
    cause = f"driver {facts.driver.version} is installed, and no NVIDIA GPU is on the PCI bus"
    if evidence.blocked_in:
        cause += f": {evidence.blocked_in} has switched it off, as `prime-select intel` does"
        return Link(name, "broken", cause, advice.UNBLOCK.format(file=evidence.blocked_in))
    if evidence.removed_by:
        return Link(name, "broken", f"{cause}: the udev rule in {evidence.removed_by} removes NVIDIA's devices")
    cause += "; if the host is meant to have none, set `gpu: none`"
    return Link(name, "broken", cause, advice.CHECK_THE_CARD)


def driver_links(readings: Readings, cards: Sequence[Card]) -> list[Link]:
    """Return the links that follow the card, up to the first that is broken."""
    facts, evidence = readings.facts, readings.evidence
    driver, cards_outcome = readings.driver or Outcome(), readings.cards or Outcome()
    # These two say that the driver is not as it should be, although it works today.
    drift = [text for text in driver.texts("failed") if _NEXT_BOOT in text or _OTHER_DRIVER.match(text)]
    failures = [text for text in cards_outcome.texts("failed") + driver.texts("failed") if text not in drift]

    links = []
    for link in _kernel_links(facts, evidence, cards):
        if link.status == "broken" and not failures:
            link = replace(link, status="note")
        links.append(link)
        if link.status == "broken":
            return links
    if failures:
        return [*links, _why_cuda_fails(facts, evidence, cards, "\n".join(failures))]

    links.append(link_of("libraries", cards_outcome, card_health.why_no_room(evidence)))
    for text in drift:
        if _NEXT_BOOT not in text:
            links.append(Link("driver", "broken", f"{text}, which the inventory asks for", APPLY))
        elif "initramfs" not in text:  # that has a link of its own, among those of the next boot
            fault = (
                _why_no_module(facts, evidence, facts.kernel.next) if not evidence.next_module else Fault(text, APPLY)
            )
            links.append(
                Link("next boot", "broken", f"the GPU will be lost at the next boot: {fault.cause}", fault.remedy)
            )
    return links


def _kernel_links(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Iterator[Link]:
    if cards and not facts.is_given_its_driver:  # WSL and containers can do nothing about the kernel's side
        yield _bound_driver_link(evidence)
        yield _module_on_disk_link(facts, evidence)
        yield _loaded_module_link(facts, evidence, cards)


def _why_cuda_fails(facts: Facts, evidence: Evidence, cards: Sequence[Card], failures: str) -> Link:
    """Return the broken link of a host whose module is loaded.

    What is certainly wrong now comes first. The kernel's log comes after that, since it may tell of long ago.
    """
    first_failure = failures.partition("\n")[0]
    states = card_health.card_states(evidence)
    if first_failure.startswith("the peer copy"):
        logged = kernel_log.xid_fault(evidence.kernel_log)
        return broken("cards together", logged or cuda_start.peer_fault(evidence, first_failure))
    candidates = [
        ("devices", cuda_start.node_fault(facts, evidence.device_nodes, facts.login)),
        ("devices", cuda_start.missing_node_fault(facts, evidence)),
        ("libraries", cuda_start.library_fault(facts, evidence, failures)),
        ("libraries", cuda_start.fabric_fault(facts, evidence) if "returned 802" in failures else None),
        *(("card", card_health.setting_fault(state)) for state in states),
        ("loaded module", _mismatch_with_cards(evidence, cards)),
        *(("card", card_health.memory_fault(state)) for state in states),
        ("card", kernel_log.hardware_fault(evidence.kernel_log, evidence.is_virtual)),
        ("devices", cuda_start.uvm_fault(facts, evidence, first_failure)),
        ("card", card_health.why_no_room(evidence) if cuda_start.error_code(first_failure) in (2, 46) else None),
    ]
    for name, fault in candidates:
        if fault:
            return broken(name, fault)

    if "wrong results" in first_failure:
        return Link("card", "broken", f"{first_failure}, so the card is faulty", advice.REPLACE_THE_CARD)
    if evidence.smi_status not in (SMI_OK, SMI_NOT_INSTALLED) and "nvidia-smi" not in first_failure:
        first_failure += f"; {quote_smi(evidence)}"
    if facts.wsl:
        cause = f"{first_failure}. Under WSL that lies in Windows, or in its driver {facts.loaded_driver}"
        return Link("CUDA", "broken", cause, advice.INSTALL_WINDOWS_DRIVER)
    if meaning := cuda_start.meaning_of(first_failure):
        return Link("CUDA", "broken", f"{first_failure}; that means that {meaning}")
    last_words = kernel_log.quote(evidence.kernel_log[::-1], "NVRM: (?!loading)|nvidia.*(fail|error)")
    return broken("CUDA", unknown(first_failure + last_words + _unusual_options(evidence)))


def _unusual_options(evidence: Evidence) -> str:
    """Return a clause with the options that somebody has given the kernel or NVIDIA's modules, or ""."""
    return f"; the kernel and the modules have the options {' '.join(evidence.options)}" if evidence.options else ""


# The driver that is bound to the card


def _bound_driver_link(evidence: Evidence) -> Link:
    name = "bound driver"
    rivals = rival_drivers(evidence.bound)
    if rivals:
        fault = _why_rival_is_loaded(rivals[0], evidence)
        return Link(name, "broken", f"{rivals[0]} holds the card: {fault.cause}", fault.remedy)
    reserved = [address for address, driver in evidence.bound.items() if driver not in (None, "nvidia")]
    if reserved:
        return Link(name, "note", f"vfio-pci holds the card at {', '.join(reserved)} for a virtual machine")
    if all(evidence.bound.values()):
        return Link(name, "ok", "nvidia")
    return Link(name, "ok", "no other driver holds the card")


def _why_rival_is_loaded(rival: str, evidence: Evidence) -> Fault:
    if not evidence.rival_is_blacklisted:
        return Fault(
            "it is not blacklisted", APPLY if rival in _BLACKLISTED_BY_APPLY else advice.BLACKLIST.format(module=rival)
        )
    if evidence.initramfs_is_stale:
        return Fault("it is blacklisted, but the initramfs is older than the blacklist", advice.REBUILD_INITRAMFS)
    return Fault("it is blacklisted, which takes effect at a boot unless /etc/modules names it", advice.REBOOT)


# The module on the disk


def _module_on_disk_link(facts: Facts, evidence: Evidence) -> Link:
    name = "module on disk"
    if evidence.module:
        return Link(name, "ok", evidence.module.get("version", "it is there"))
    if facts.loaded_driver:
        return Link(name, "ok", "not checked, since a module is loaded")
    if evidence.next_module:
        return Link(name, "broken", f"the module is built for kernel {facts.kernel.next} alone", advice.REBOOT)
    return broken(name, _why_no_module(facts, evidence, facts.kernel.running))


def _why_no_module(facts: Facts, evidence: Evidence, kernel: str) -> Fault:
    no_module = f"kernel {kernel} has no nvidia module"
    has_dkms_package = any(name.startswith("nvidia-") and "dkms" in name for name in facts.packages)
    has_signed_modules = any(name.startswith("linux-modules-nvidia") for name in facts.packages)
    if facts.vgpu_guest:
        return Fault(f"{no_module}, and this is a vGPU guest", advice.REINSTALL_VGPU_DRIVER)
    if not facts.driver and not has_dkms_package:
        return Fault("no NVIDIA driver is installed", APPLY)
    if has_signed_modules:
        return Fault(f"{no_module}: Ubuntu's prebuilt one, linux-modules-nvidia-*, is not installed for it", APPLY)
    if facts.driver and facts.driver.source == "runfile" and not evidence.build_error:
        return Fault(f"{no_module}: the runfile built it for another kernel", advice.REPLACE_RUNFILE.format())
    if kernel not in facts.kernel.with_headers:
        return Fault(f"{no_module}: its headers are missing (linux-headers-{kernel}), so DKMS skipped the build", APPLY)
    if evidence.build_error:
        fault = build_fault(evidence.build_error, facts)
        return Fault(f"{no_module}: {fault.cause}", fault.remedy)
    return Fault(f"{no_module}: DKMS has not built it", APPLY)


def build_fault(error: str, facts: Facts) -> Fault:
    """Return the fault that a line of DKMS's make.log shows."""
    kernels_gcc = next(iter(facts.kernel.compilers), None)
    is_installed = f"gcc-{kernels_gcc}" in facts.packages
    if "unrecognized command" in error and is_installed and facts.gcc != kernels_gcc:
        cause = f"`gcc` leads to gcc {facts.gcc}, but the kernel was built by gcc {kernels_gcc}: {error}"
        return Fault(cause, advice.USE_THE_KERNELS_GCC.format(major=kernels_gcc))
    if "not found" in error or "unrecognized command" in error:
        return Fault(f"the gcc that built the kernel is missing: {error}", APPLY)
    if "No space" in error:
        return Fault(error, advice.FREE_SPACE)
    return Fault(f"this driver does not compile on this kernel: {error}", advice.CHOOSE_ANOTHER_DRIVER)


# The loaded module


def _loaded_module_link(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Link:
    name = "loaded module"
    if facts.loaded_driver:
        return Link(name, "ok", facts.loaded_driver)
    log = evidence.kernel_log
    if mismatch := _mismatch_with_cards(evidence, cards):
        return broken(name, mismatch)
    if evidence.blocked_in:
        cause = f"{evidence.blocked_in} keeps the module from loading"
        if evidence.blocked_in.endswith("/blacklist-nvidia.conf"):
            cause += "; `prime-select intel` writes that file"
        return Link(name, "broken", cause, advice.UNBLOCK.format(file=evidence.blocked_in))
    if blocking := [option for option in evidence.options if re.match(r"\S*blacklist=\S*nvidia", option)]:
        return Link(name, "broken", f"the kernel's command line has {blocking[0]}")
    if hardware := kernel_log.hardware_fault(log, evidence.is_virtual):
        return broken("card", hardware)
    if finds_no_gpu := kernel_log.quote(log, "No NVIDIA GPU found"):
        return Link(name, "broken", f"the module finds no GPU{finds_no_gpu}", advice.CHECK_THE_CARD)
    if refusal := kernel_log.module_fault(log) or _rejection_by_secure_boot(facts, evidence):
        return broken(name, refusal)
    if facts.kernel.reboot_required:
        return Link(name, "broken", f"a package is waiting for a reboot; {quote_smi(evidence)}", advice.REBOOT)
    if last_words := kernel_log.quote(log, "NVRM: (?!loading)|nvidia.*fail"):
        return broken(name, unknown(f"the module does not load{last_words}{_unusual_options(evidence)}"))
    cause = f"the module is not loaded, and the kernel's log has no word of an attempt; {quote_smi(evidence)}"
    return Link(name, "broken", cause, advice.LOAD_MODULE.format(module="nvidia"))


def _mismatch_with_cards(evidence: Evidence, cards: Sequence[Card]) -> Fault | None:
    """Return the fault if a card needs another flavour or branch than the module's."""
    if not evidence.module:
        return None
    version = evidence.module.get("version", "")
    is_open = evidence.module.get("license") != "NVIDIA"
    kernel_says = kernel_log.quote(evidence.kernel_log, "not supported by|requires use of")
    for card in cards:
        if is_open and card.open_modules == "impossible":
            return Fault(f"{card} needs the proprietary modules{kernel_says}", APPLY)
        if not is_open and card.open_modules == "required":
            return Fault(f"{card} needs the open modules{kernel_says}", APPLY)
        if version and not within(version.split(".")[0], card.first_driver, card.last_driver):
            return Fault(
                f"driver {version} does not support {card}, which takes {card.driver_range}{kernel_says}", APPLY
            )
    return None


def _rejection_by_secure_boot(facts: Facts, evidence: Evidence) -> Fault | None:
    """Return the fault if Secure Boot is on, unless there is a sign that it trusts the module."""
    if not facts.secure_boot:
        return None
    kernel_rejects_it = kernel_log.quote(evidence.kernel_log, "key is rejected|[Uu]nsigned module")
    is_signed_by_ubuntu = "Canonical" in (evidence.module or {}).get("signer", "")
    # Any word from the driver itself shows that its key is enrolled.
    has_run = any("NVRM" in line for line in evidence.kernel_log)
    if (is_signed_by_ubuntu or has_run) and not kernel_rejects_it:
        return None

    remedy = APPLY if facts.distribution == "ubuntu" else advice.TRUST_THE_MODULE  # Ubuntu has signed modules
    return Fault(f"Secure Boot is on, and does not trust the module's key{kernel_rejects_it}", remedy)
