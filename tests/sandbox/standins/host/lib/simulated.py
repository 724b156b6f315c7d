"""The simulated machine, as the stand-in tools in a host see it."""

import glob
import json
import os
import re

# Written at boot. libidentity reads `kernel` there, and libcuda reads `driver` and `nvswitch`.
RUNTIME = "/run/sandbox"
INITRAMFS_BYTES = 1 << 20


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
    """Return the running kernel's state. modules.new_state describes it."""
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
    # All hosts share the kernel packages, so a host's setting adds this module to each of its kernels.
    if name.replace("-", "_") == "nova_core" and hardware()["nova"] and kernel in installed_kernels():
        path = "/lib/modules/{}/kernel/drivers/gpu/nova-core/nova_core.ko".format(kernel)
        return {"license": "GPL v2", "vermagic": kernel, "signer": "Canonical Ltd.", "filename": path}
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
    """Write the new image beside the old one, as the real tools do. If the disk is full, the old one stays."""
    path = initramfs_path(kernel)
    try:
        write(path + ".new", (modprobe_configuration() + "\n").ljust(INITRAMFS_BYTES, "\0"))
    except OSError:
        if os.path.exists(path + ".new"):
            os.remove(path + ".new")
        raise
    os.rename(path + ".new", path)
