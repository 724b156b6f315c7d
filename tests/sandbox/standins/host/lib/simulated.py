"""The simulated machine, as the stand-in tools in a host see it."""

import glob
import json
import os
import re

# Written at boot. libidentity reads `kernel` there, and libcuda reads `driver` and `nvswitch`.
RUNTIME = "/run/sandbox"
BLOCKS_NOUVEAU = r"(?m)^\s*(blacklist\s+nouveau\b|options\s+nouveau\s.*\bmodeset=0|install\s+nouveau\s)"


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


def read_fields(path):
    """The NAME=VALUE lines of a stand-in module, kernel image or dkms.conf."""
    return dict(re.findall(r'(?m)^([\w\[\]]+)="?(.*?)"?$', read(path)))


def hardware():
    return json.loads(read("/usr/lib/sandbox/hardware.json"))


def nvidia_gpus():
    return [gpu for gpu in hardware()["gpus"] if "vendor" not in gpu]


def booted():
    """What this boot did: `nouveau` (loaded or not), `nvidia` (the module), `gpus` (working) and `log`."""
    return json.loads(read(RUNTIME + "/boot.json"))


def has_fault(kind):
    return os.path.exists("/var/lib/sandbox/faults/" + kind)


def version_key(text):
    return [int(number) for number in re.findall(r"\d+", text)]


def installed_kernels():
    """Oldest first."""
    return sorted((path.split("-", 1)[1] for path in glob.glob("/boot/vmlinuz-*")), key=version_key)


def running_kernel():
    return read(RUNTIME + "/kernel")


def find_module(name, kernel):
    """The fields of the module that depmod would choose, or None."""
    for folder in ("updates", "kernel"):
        pattern = "/lib/modules/{}/{}/**/{}.ko".format(kernel, folder, name.replace("-", "_"))
        for path in sorted(glob.glob(pattern, recursive=True)):
            return dict(read_fields(path), filename=path)
    return None


def find_nvidia_module(kernel):
    """As find_module, also under Ubuntu 16.04's name, nvidia_NNN."""
    return find_module("nvidia", kernel) or find_module("nvidia_???", kernel)


def modprobe_configuration():
    # A file in /etc hides the one of the same name in /lib.
    paths = glob.glob("/lib/modprobe.d/*.conf") + glob.glob("/etc/modprobe.d/*.conf")
    by_name = {os.path.basename(path): path for path in paths}
    return "\n".join(read(by_name[name]) for name in sorted(by_name))


def initramfs_path(kernel):
    return "/boot/initrd.img-" + kernel


def write_initramfs(kernel):
    write(initramfs_path(kernel), modprobe_configuration())


def loads_nouveau(kernel):
    """The initramfs gets the first chance to load it, and the root file system the second."""
    chances = (read(initramfs_path(kernel)), modprobe_configuration())
    return not all(re.search(BLOCKS_NOUVEAU, text) for text in chances)


def why_unsupported(module, gpu):
    """The kernel log's reason why this module will not take this GPU, or None."""
    card = "NVRM: The NVIDIA GPU {}.0 (PCI ID: 10de:{})\n".format(gpu["slot"], gpu["device"])
    first, last = gpu["branches"]
    if not first <= version_key(module["version"])[0] <= last:
        text = "NVRM: installed in this system is not supported by the\nNVRM: NVIDIA {} driver release."
        return card + text.format(module["version"])
    if flavour(module) == "open" and "open" not in gpu["modules"]:
        return card + (
            "NVRM: installed in this system is not supported by open\n"
            "NVRM: nvidia.ko because it does not include the required GPU\n"
            "NVRM: System Processor (GSP)."
        )
    return None


def why_refused(module, nouveau_loaded):
    """Why the module does not load, as (modprobe's error, kernel log), or None if it does."""
    if hardware()["secure_boot"] and module.get("signer") != "Canonical Ltd.":
        return "Key was rejected by service", "Loading of module with unavailable key is rejected"
    gpus = nvidia_gpus()
    if not gpus:
        return "No such device", "NVRM: No NVIDIA GPU found."
    if nouveau_loaded:
        return "No such device", (
            "NVRM: The NVIDIA probe routine was not called for {} device(s).\n"
            "NVRM: This can occur when a driver such as:\n"
            "NVRM: nouveau, rivafb, nvidiafb or rivatv\n"
            "NVRM: was loaded and obtained ownership of the NVIDIA device(s)."
        ).format(len(gpus))
    reasons = [why_unsupported(module, gpu) for gpu in gpus]
    return ("No such device", "\n".join(reasons)) if all(reasons) else None


def flavour(module):
    return "proprietary" if module["license"] == "NVIDIA" else "open"
