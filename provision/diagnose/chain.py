"""The kernel's side of the chain: card, bound driver, module on disk, loaded module, libraries. Pure."""

import re
from collections.abc import Iterator, Sequence

from provision.diagnose.boot import boot_links
from provision.model.diagnosis import Evidence, Link, rival_drivers
from provision.model.facts import Facts
from provision.model.versions import matches, upstream
from provision.stack.cards import Card
from provision.stack.tables import within

APPLY = "run `provision apply`"
_UNBLOCK = "run `sudo prime-select on-demand`, or remove those lines and run `sudo update-initramfs -u`; then reboot"


def _logged(evidence: Evidence, pattern: str) -> str:
    line = next((line for line in evidence.kernel_log if re.search(pattern, line)), None)
    return f'; the kernel says "{line}"' if line else ""


def _smi_says(evidence: Evidence) -> str:
    return f'nvidia-smi exits {evidence.smi_status}: "{" ".join(evidence.smi_output.split())[:160]}"'


def driver_cuda(evidence: Evidence) -> str | None:
    """The newest CUDA that the driver runs."""
    return found[1] if (found := re.search(r"CUDA (?:UMD )?Version: *(\d+\.\d+)", evidence.smi_output)) else None


def card_link(facts: Facts, evidence: Evidence, cards: Sequence[Card], is_wanted: bool) -> Link:
    """Only an `ok` leads on."""
    if evidence.in_container and evidence.smi_status == 0:
        return Link("card", "ok", "a container, which has the GPU and the driver from its host")
    if evidence.in_container and evidence.bound:
        remedy = "start it with `--gpus all`; if it was, run doctor on its host"
        return Link("card", "broken", f"this container has no working GPU: {_smi_says(evidence)}", remedy)
    if not is_wanted:
        return Link("card", "note", "the inventory has `gpu: none`")
    if cards or evidence.smi_status == 0:
        return Link("card", "ok", ", ".join(dict.fromkeys(map(str, cards))) or "nvidia-smi lists one")
    if evidence.bound:
        return Link("card", "note", "every NVIDIA card is passed through to virtual machines")
    if facts.amd_gpu:
        return Link("card", "note", "this host has an AMD card and no NVIDIA one; CUDA runs only on NVIDIA's")
    if facts.driver:
        remedy = "check the card's seating and power; if the host is meant to have none, set `gpu: none`"
        return Link(
            "card", "broken", f"driver {facts.driver.version} is installed, and no NVIDIA GPU is on the PCI bus", remedy
        )
    return Link("card", "note", "this host has no NVIDIA GPU, so frameworks run on its CPU")


def _bound(evidence: Evidence) -> Link:
    rivals = rival_drivers(evidence.bound)
    if not rivals:
        return Link(
            "bound driver", "ok", "nvidia" if all(evidence.bound.values()) else "no other driver holds the card"
        )
    rival = rivals[0]
    if not evidence.rival_is_blacklisted:
        why, remedy = "it is not blacklisted", f"{APPLY}, which blacklists it, installs NVIDIA's driver and reboots"
        if rival not in ("nouveau", "nova_core"):
            remedy = f"add `blacklist {rival}` to a file in /etc/modprobe.d, rebuild the initramfs, and reboot"
    elif evidence.initramfs_is_stale:
        why = "it is blacklisted, but the initramfs is older than the blacklist"
        remedy = f"{APPLY}; or `sudo update-initramfs -u -k all`, then reboot"
    else:
        why = "it is blacklisted, which takes effect at a boot"
        remedy = "reboot; if it loads again, look for it in /etc/modules and on the kernel's command line"
    return Link("bound driver", "broken", f"{rival} holds the card: {why}", remedy)


def _no_module(facts: Facts, evidence: Evidence, kernel: str) -> tuple[str, str]:
    lacking = f"kernel {kernel} has no nvidia module"
    if facts.vgpu_guest:
        return f"{lacking}, and this is a vGPU guest", "install NVIDIA's vGPU guest driver again, as no other runs here"
    if not facts.driver and not any(name.startswith("nvidia-") and "dkms" in name for name in facts.packages):
        return "no NVIDIA driver is installed", APPLY
    if any(name.startswith("linux-modules-nvidia") for name in facts.packages):
        return f"{lacking} of Ubuntu's", f"{APPLY}, or install linux-modules-nvidia-* for it"
    if kernel not in facts.kernel.with_headers:
        return (
            f"{lacking}: its headers are missing, so DKMS skipped the build",
            f"{APPLY}, or install linux-headers-{kernel}",
        )
    if evidence.build_error:
        return f"{lacking}: {evidence.build_error}", build_remedy(evidence.build_error)
    if facts.driver and facts.driver.source == "runfile":
        return f"{lacking}: the runfile built it for another", "set `driver: {replace_runfile: true}`, and " + APPLY
    return f"{lacking}: DKMS has not built it", f"{APPLY}, or `sudo dkms autoinstall -k {kernel}`"


def build_remedy(error: str) -> str:
    if re.search("not found|unrecognized command", error):
        return f"the gcc that built the kernel is missing; {APPLY}"
    return (
        "free some space"
        if "No space" in error
        else "this driver does not compile on this kernel; choose another branch, or try `provision update`"
    )


def _on_disk(facts: Facts, evidence: Evidence) -> Link:
    name, is_packaged = "module on disk", facts.driver and facts.driver.source != "foreign"
    if not facts.loaded_driver and not evidence.module:
        if evidence.next_module:
            return Link(name, "broken", f"the module is built for kernel {facts.kernel.next} alone", "reboot")
        return Link(name, "broken", *_no_module(facts, evidence, facts.kernel.running))
    if is_packaged and not evidence.next_module:
        cause, remedy = _no_module(facts, evidence, facts.kernel.next)
        return Link(name, "note", f"the GPU will be lost at the next boot: {cause}", remedy)
    return Link(
        name, "ok", evidence.module.get("version", "it is there") if evidence.module else "the image brings its own"
    )


def _unsuited(cards: Sequence[Card], version: str, is_open: bool) -> tuple[str, str] | None:
    for card in cards:
        if card.open_modules == ("impossible" if is_open else "required"):
            wanted = "proprietary" if is_open else "open"
            return f"{card} needs the {wanted} modules", f"{APPLY}, which chooses the flavour by the card"
        if version and not within(version.split(".")[0], card.first_driver, card.last_driver):
            return f"driver {version} does not support {card}", f"{APPLY} with `driver: auto`"
    return None


def _rejected_by_secure_boot(facts: Facts, evidence: Evidence) -> Link | None:
    rejected = _logged(evidence, "key is rejected|[Uu]nsigned module")
    # Any word from the driver itself shows that its key is enrolled.
    is_accepted = "Canonical" in (evidence.module or {}).get("signer", "") or _logged(evidence, "NVRM")
    if is_accepted and not rejected:
        return None
    enrol = "enrol the DKMS key with `sudo mokutil --import` and at the boot console"
    remedy = f"{APPLY}, which moves to Ubuntu's signed modules; or {enrol}"
    if facts.distribution != "ubuntu":
        remedy = f"{enrol}; or turn Secure Boot off"
    return Link("loaded module", "broken", f"Secure Boot is on, and does not trust the module's key{rejected}", remedy)


def _loaded(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Link:
    name, module = "loaded module", evidence.module or {}
    unsuited = _unsuited(cards, module.get("version", ""), module.get("license") != "NVIDIA") if module else None
    if facts.loaded_driver and evidence.smi_status != 6:
        return Link(name, "ok", facts.loaded_driver)
    if unsuited:
        return Link(name, "broken", unsuited[0] + _logged(evidence, "not supported by|requires use of"), unsuited[1])
    if facts.loaded_driver:
        return Link(
            name, "broken", _smi_says(evidence) + _logged(evidence, "Xid|failed|fallen"), "power the host off and on"
        )
    if evidence.blocked_in:
        return Link(name, "broken", f"{evidence.blocked_in} keeps the module from loading", _UNBLOCK)
    if no_card := _logged(evidence, "No NVIDIA GPU found"):
        remedy = "check the card's seating and power; in a virtual machine, check that it is passed through"
        return Link(name, "broken", f"the module finds no GPU{no_card}", remedy)
    if facts.secure_boot and (link := _rejected_by_secure_boot(facts, evidence)):
        return link
    if facts.kernel.reboot_required:
        return Link(name, "broken", f"a package is waiting for a reboot; {_smi_says(evidence)}", "reboot")
    said = _smi_says(evidence) + _logged(evidence, "NVRM")
    return Link(
        name, "broken", f"the module is not loaded; {said}", "run `sudo modprobe nvidia`, and read `sudo dmesg`"
    )


def _why_no_fabric_manager(facts: Facts) -> str:
    for name, package in facts.packages.items():
        if name.startswith("nvidia-fabricmanager"):
            version = upstream(package.version)
            if matches(facts.loaded_driver or "", version):
                return "is not running"
            return f"is {version} and the driver {facts.loaded_driver}"
    return "is not installed"


def _libraries(facts: Facts, evidence: Evidence) -> Link:
    name, driver = "libraries", facts.driver
    if evidence.smi_status not in (0, 127) and driver and driver.mixed:
        return Link(
            name,
            "broken",
            f"the driver's packages are mixed: {driver.mixed}",
            f"{APPLY}, which takes them from one origin",
        )
    if "version mismatch" in evidence.smi_output:
        on_disk = (evidence.next_module or {}).get("version")
        if on_disk and on_disk != facts.loaded_driver:
            said = f"module {facts.loaded_driver} is loaded, and the driver has since been changed to {on_disk}"
            return Link(name, "broken", said, "reboot; nothing needs reinstalling")
        return Link(
            name,
            "broken",
            _smi_says(evidence),
            "another install's libraries are in the way; see `ldconfig -p | grep libnvidia-ml`",
        )
    if evidence.smi_status not in (0, 127):
        return Link(
            name, "broken", _smi_says(evidence) + _logged(evidence, "Xid|fallen"), "read `sudo dmesg | grep NVRM`"
        )
    if facts.needs_fabric_manager and not evidence.in_container and not evidence.fabric_manager_runs:
        why = _why_no_fabric_manager(facts)
        return Link(name, "broken", f"this host has NVSwitch, and Fabric Manager {why}, so CUDA gives error 802", APPLY)
    return Link(name, "ok", "")


def driver_links(facts: Facts, evidence: Evidence, cards: Sequence[Card]) -> Iterator[Link]:
    """Up to the first that is broken. A container can do nothing about the kernel's side."""
    kernel_side = (
        []
        if evidence.in_container or not cards
        else [_bound(evidence), _on_disk(facts, evidence), _loaded(facts, evidence, cards)]
    )
    for link in (*kernel_side, _libraries(facts, evidence)):
        if link.evidence:
            yield link
        if link.status == "broken":
            return


def host_notes(facts: Facts, evidence: Evidence) -> Iterator[Link]:
    """What is amiss, though frameworks may run."""
    yield from boot_links(facts.kernel)
    if facts.loaded_driver and evidence.blocked_in:
        yield Link("next boot", "note", f"{evidence.blocked_in} will keep the module from loading", _UNBLOCK)
    if facts.loaded_driver and evidence.smi_status == 127:
        yield Link("nvidia-smi", "note", "it is not on the PATH", APPLY)
    if evidence.cuda_link_dangles:
        yield Link("toolkit", "note", "/usr/local/cuda is a link to nothing", f"{APPLY}, or remove the link")


def package_notes(facts: Facts) -> Iterator[Link]:
    """What will get in the way of the next install."""
    if unfinished := [name for name, package in facts.packages.items() if not package.installed]:
        yield Link("apt", "note", f"dpkg has not finished with {', '.join(unfinished[:4])}", APPLY)
    for url in dict.fromkeys(entry.url for entry in facts.nvidia_sources):
        entries = [entry for entry in facts.nvidia_sources if entry.url == url]
        files = ", ".join(dict.fromkeys(entry.file for entry in entries))
        if len({entry.keyring for entry in entries}) > 1:
            yield Link(
                "apt", "note", f"NVIDIA's repository is listed with different keys in {files}, which stops apt", APPLY
            )
        elif not entries[0].keyring:
            yield Link(
                "apt",
                "note",
                f"{files} does not use cuda-keyring, so it may rely on the key that was retired in 2022",
                APPLY,
            )
    if facts.driver and facts.driver.mixed:
        yield Link("apt", "note", f"the driver's packages are mixed: {facts.driver.mixed}", APPLY)
    if facts.driver and facts.driver.source == "runfile":
        remedy = "to move to packages, set `driver: {replace_runfile: true}`"
        yield Link("apt", "note", "the driver came from a runfile, which apt does not know of", remedy)
    for toolkit in (toolkit for toolkit in facts.toolkits if not toolkit.packaged):
        remedy = (
            f"to move to packages, run /usr/local/cuda-{toolkit.version}/bin/cuda-uninstaller, then `provision apply`"
        )
        yield Link(
            "apt",
            "note",
            f"CUDA {toolkit.version} did not come from apt, so packages that need it find it missing",
            remedy,
        )
