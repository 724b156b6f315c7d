"""Plays the boot loader and the kernel: picks a kernel, loads modules, and shows them in /sys and /proc."""

import json
import os
import subprocess

import simulated
from simulated import RUNTIME, write

SECURE_BOOT = "/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
BANNERS = {
    "proprietary": "NVIDIA UNIX x86_64 Kernel Module  {}",
    "open": "NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build  (dvs-builder@U22-I3-AE18-16-4)",
}
NVSWITCHES = ["0000:{:02x}:00.0".format(bus) for bus in range(0xF0, 0xF4)]
MOUNTS = {
    "pci": "/sys/bus/pci",
    "module": "/sys/module",
    "firmware": "/sys/firmware",
    "proc-driver": "/proc/driver",
    "proc-version": "/proc/version",
    "osrelease": "/proc/sys/kernel/osrelease",
}


def load_modules(kernel):
    nouveau = bool(simulated.nvidia_gpus()) and simulated.loads_nouveau(kernel)
    state = {"nouveau": nouveau, "nvidia": None, "bound": [], "gpus": [], "log": []}
    module = simulated.find_nvidia_module(kernel)
    if not module:
        return state
    refusal = simulated.why_refused(module, nouveau)
    if refusal:
        state["log"].append(refusal[1])
        return state
    state["nvidia"] = module
    state["log"].append("NVRM: loading " + banner(module))
    for gpu in simulated.nvidia_gpus():
        unsupported = simulated.why_unsupported(module, gpu)
        if unsupported:
            state["log"].append(unsupported)
            continue
        state["bound"].append(gpu["slot"])
        if simulated.flavour(module) in gpu["modules"]:
            state["gpus"].append(gpu)
        else:
            text = "NVRM: The NVIDIA GPU {}.0 (PCI ID: 10de:{})\nNVRM: installed in this system {}"
            reason = "requires use of the NVIDIA open kernel modules."
            state["log"].append(text.format(gpu["slot"], gpu["device"], reason))
    return state


def banner(module):
    return BANNERS[simulated.flavour(module)].format(module["version"]) + "  Tue Mar  5 22:23:56 UTC 2024"


def add_pci_device(address, vendor, device, device_class, driver):
    folder = "{}/pci/devices/{}/".format(RUNTIME, address)
    for name, value in (("vendor", vendor), ("device", device), ("class", device_class)):
        write(folder + name, "0x{}\n".format(value))
    if driver:
        os.makedirs("{}/pci/drivers/{}".format(RUNTIME, driver), exist_ok=True)
        os.symlink("../../drivers/" + driver, folder + "driver")


def nvswitches():
    return NVSWITCHES if simulated.hardware()["nvswitch"] else []


def show_pci(state):
    add_pci_device("0000:00:00.0", "8086", "a700", "060000", None)
    add_pci_device("0000:00:02.0", "8086", "a780", "030000", "i915")
    for gpu in simulated.hardware()["gpus"]:
        vendor, slot = gpu.get("vendor", "10de"), gpu["slot"]
        driver = "nvidia" if slot in state["bound"] else "nouveau" if state["nouveau"] else None
        device_class = "030000" if "audio" in gpu else "030200"
        add_pci_device(slot + ".0", vendor, gpu["device"], device_class, driver if vendor == "10de" else "amdgpu")
        if "audio" in gpu:
            add_pci_device(slot + ".1", vendor, gpu["audio"], "040300", "snd_hda_intel")
    for address in nvswitches():
        add_pci_device(address, "10de", "22a3", "068000", "nvidia-nvswitch" if state["nvidia"] else None)


def show_modules(state, compiler):
    os.makedirs(RUNTIME + "/proc-driver")
    names = ["i915", "snd_hda_intel"] + ["nouveau"] * state["nouveau"]
    if state["nvidia"]:
        names += ["nvidia", "nvidia_uvm"]
        show_nvidia(state, compiler)
    for name in names:
        write("{}/module/{}/initstate".format(RUNTIME, name), "live\n")


def show_nvidia(state, compiler):
    version = state["nvidia"]["version"]
    write(RUNTIME + "/module/nvidia/version", version + "\n")
    text = "NVRM version: {}\nGCC version:  gcc version {}\n"
    write(RUNTIME + "/proc-driver/nvidia/version", text.format(banner(state["nvidia"]), compiler.split()[-1]))
    write("/dev/nvidiactl", "")
    lines = [version]
    for index, gpu in enumerate(state["gpus"]):
        write("/dev/nvidia{}".format(index), "")
        information = "Model: \t\t {name}\nGPU UUID: \t {uuid}\nBus Location: \t {slot}.0\n".format(**gpu)
        write("{}/proc-driver/nvidia/gpus/{}.0/information".format(RUNTIME, gpu["slot"]), information)
        lines.append("{capability[0]} {capability[1]} {processors} {memory} {slot}.0 {name}".format(**gpu))
    os.makedirs(RUNTIME + "/proc-driver/nvidia-nvswitch/devices")
    for address in nvswitches():
        write("{}/proc-driver/nvidia-nvswitch/devices/{}/information".format(RUNTIME, address), "Model: NVSwitch\n")
        write(RUNTIME + "/nvswitch", "")
    write(RUNTIME + "/driver", "\n".join(lines) + "\n")


def main():
    kernel = simulated.installed_kernels()[-1]
    compiler = simulated.read_fields("/boot/vmlinuz-" + kernel)["compiler"]
    state = load_modules(kernel)
    write(RUNTIME + "/kernel", kernel)
    write(RUNTIME + "/osrelease", kernel + "\n")
    write(RUNTIME + "/proc-version", "Linux version {} (buildd@ubuntu) ({}) #1 SMP\n".format(kernel, compiler))
    write(RUNTIME + "/boot.json", json.dumps(state))
    write(RUNTIME + SECURE_BOOT, "\x06\0\0\0" + chr(simulated.hardware()["secure_boot"]))
    show_pci(state)
    show_modules(state, compiler)
    for name, target in MOUNTS.items():
        if os.path.exists(target):
            subprocess.check_call(["mount", "--bind", "-o", "ro", RUNTIME + "/" + name, target])


main()
