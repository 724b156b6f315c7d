"""Which kernel boots next, and what it lacks.

The driver role also installs this file on the host as the boot guard, so it imports nothing of ours. GRUB's
configuration runs it with GRUB_DEFAULT to learn which kernel to start, and apt runs it with `--refresh`.
"""

import fnmatch
import glob
import hashlib
import os
import re
import shlex
import subprocess
import sys
from typing import Any, Dict, List, Optional

MENU = "/boot/grub/grub.cfg"
ENVIRONMENT = "/boot/grub/grubenv"
GUARD_SETTINGS = "/etc/default/grub.d/zz-provision.cfg"
# Ubuntu 16.04 and Debian give the module's file other names.
NVIDIA_MODULE = re.compile(r"nvidia(_\d+|_current|_current_open)?$")


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def numbers(kernel: str) -> List[int]:
    return [int(number) for number in re.findall(r"\d+", kernel)]


def installed_kernels() -> List[str]:
    """Return the kernels in /boot, newest first."""
    names = [path[len("/boot/vmlinuz-") :] for path in glob.glob("/boot/vmlinuz-[0-9]*")]
    kernels = [name for name in names if not re.search(r"\.(signed|sig|old|bak|dpkg-\w+)$", name)]
    return sorted(kernels, key=numbers, reverse=True)


def menu_entries(menu: str) -> List[Dict[str, Any]]:
    """Parse grub.cfg. Each entry has its `names` (title and id), its `kernel` and, if a submenu, its `entries`."""
    top = {"entries": []}  # type: dict[str, Any]
    open_blocks = [top]
    for line in map(str.strip, menu.splitlines()):
        block = open_blocks[-1]
        kernel = re.match(r"linux\w*\s+\S*/vmlinuz-([^\s\"']+?)(\.efi\.signed)?([\s\"']|$)", line)
        if line.endswith("{") and not line.startswith("#"):
            inner = {"names": [], "kernel": None, "is_other_system": False, "entries": []}  # type: dict[str, Any]
            if re.match(r"(menuentry|submenu)\s", line):
                inner["names"] = entry_names(line)
                block["entries"].append(inner)
            open_blocks.append(inner)
        elif line == "}" and block is not top:
            open_blocks.pop()
        elif kernel:
            block["kernel"] = kernel.group(1)
        elif line.startswith("chainloader"):
            block["is_other_system"] = True
    return list(top["entries"])


def entry_names(line: str) -> List[str]:
    try:
        words = shlex.split(line)
    except ValueError:
        return []
    names = [words[1]]
    for position, word in enumerate(words[:-1]):
        if word in ("$menuentry_id_option", "--id"):
            names.append(words[position + 1])
    return names


def default_entry(menu: str, environment: str) -> Optional[Dict[str, Any]]:
    """Return the entry that GRUB starts when nobody is at the console. Like GRUB, fall back on the first."""
    saved = dict(re.findall(r"(?m)^(\w+)=(.*)$", environment))
    choice = "0"
    for value in re.findall(r'(?m)^\s*set default="(.*)"\s*$', menu):
        if value == "${saved_entry}":
            choice = saved.get("saved_entry", "0")
        elif value != "${next_entry}":
            choice = value
    steps = (saved.get("next_entry") or choice).split(">")
    entries = menu_entries(menu)
    entry = None
    while entries:
        step = steps.pop(0).strip() if steps else "0"
        entry = entries[0]
        for position, candidate in enumerate(entries):
            if step == str(position) or step in candidate["names"]:
                entry = candidate
                break
        entries = entry["entries"]
    return entry


def menu_kernels(entries: List[Dict[str, Any]]) -> List[str]:
    kernels = []
    for entry in entries:
        kernels.append(entry["kernel"])
        kernels += menu_kernels(entry["entries"])
    return kernels


def in_boot_order(installed: List[str], menu: str) -> List[str]:
    """Order the kernels as the menu does, which may favour a flavour. One that it has yet to list goes by version."""
    listed = menu_kernels(menu_entries(menu))
    if not set(installed) <= set(listed):
        return installed
    return sorted(installed, key=listed.index)


def administrators_default() -> str:
    """Return GRUB_DEFAULT as it would be without the guard."""
    value = "0"
    for path in ["/etc/default/grub"] + sorted(glob.glob("/etc/default/grub.d/*.cfg")):
        if path != GUARD_SETTINGS:
            for found in re.findall(r"(?m)^\s*(?:export\s+)?GRUB_DEFAULT=([^#\n]*)", read(path)):
                value = found.strip().strip("\"'") or "0"
    return value


def is_first_entry(default: str, environment: str) -> bool:
    """Whether a value of GRUB_DEFAULT means the first entry, which always starts the newest kernel."""
    if default == "saved":
        default = dict(re.findall(r"(?m)^(\w+)=(.*)$", environment)).get("saved_entry", "")
    return default in ("", "0", "Ubuntu", "Debian GNU/Linux") or default.startswith("gnulinux-simple-")


def module_files(kernel: str) -> Dict[str, str]:
    """Return the path of each module that a kernel has, by its name in `lsmod`. A built-in one has no path."""
    folder = "/lib/modules/" + kernel
    found = {}
    for line in read(folder + "/modules.builtin").split():
        found[os.path.basename(line).partition(".")[0].replace("-", "_")] = ""
    for parent, _, names in os.walk(folder):
        for name in names:
            if re.search(r"\.ko(\.\w+)?$", name):
                found[name.partition(".")[0].replace("-", "_")] = os.path.join(parent, name)
    return found


def has_driver_for(device: str, kernel: str) -> bool:
    """Whether one of a kernel's modules claims this device, under whatever name."""
    modalias = read(device + "/modalias").strip()
    patterns = re.findall(r"(?m)^alias (pci:\S+) ", read("/lib/modules/{}/modules.alias".format(kernel)))
    return any(fnmatch.fnmatchcase(modalias, pattern) for pattern in patterns)


def strands_a_device(module: str, kernel: str) -> bool:
    """Whether this module drives a disk controller or a network card for which a kernel has no other driver."""
    for device in glob.glob("/sys/module/{}/drivers/pci:*/*:*".format(module)):
        if read(device + "/class").startswith(("0x01", "0x02")) and not has_driver_for(device, kernel):
            return True
    return False


def lost_modules(running: str, kernel: str, its_modules: Dict[str, str]) -> List[str]:
    """Return the modules that are in use now, and that another kernel lacks."""
    files = module_files(running)
    is_same_series = numbers(running)[:2] == numbers(kernel)[:2]
    lost = []
    for path in sorted(glob.glob("/sys/module/*/initstate")):
        name = path.split("/")[3]
        if name in its_modules or not files.get(name) or name.startswith(("nvidia", "nouveau", "nova")):
            continue
        # A new series renames and merges its own modules. Those in other folders, such as VirtualBox's, are built
        # only once the kernel runs.
        should_be_there = "/updates/dkms/" in files[name] or (is_same_series and "/kernel/" in files[name])
        if should_be_there or strands_a_device(name, kernel):
            lost.append(name)
    return lost


def what_it_lacks(kernel: str, running: str) -> List[str]:
    """Name what a boot into this kernel would be without: `initramfs`, `nvidia`, and modules that are in use now."""
    lacking = []
    # Some cloud images boot with no initramfs at all.
    if glob.glob("/boot/initrd.img-*") and not size_of("/boot/initrd.img-" + kernel):
        lacking.append("initramfs")
    modules = module_files(kernel)
    if not any(NVIDIA_MODULE.match(name) for name in modules):
        lacking.append("nvidia")
    if kernel != running:
        lacking += lost_modules(running, kernel, modules)
    return lacking


def best_kernel(ordered: List[str], running: str) -> str:
    """Return the first kernel that lacks nothing; failing that, the first that lacks only the GPU's module."""
    without_gpu = []
    for kernel in ordered:
        lacking = what_it_lacks(kernel, running)
        if not lacking:
            return kernel
        if lacking == ["nvidia"]:
            without_gpu.append(kernel)
    return (without_gpu + ordered + [running])[0]


def boot_inputs(kernel: str) -> str:
    """Return a digest of what decides which modules a boot loads."""
    patterns = ["/etc/modprobe.d/*", "/boot/initrd.img-{}", "/lib/modules/{}/updates/dkms/*"]
    patterns += ["/lib/modules/{}/kernel/nvidia*/*"]
    files = []
    for pattern in patterns:
        for path in sorted(glob.glob(pattern.format(kernel))):
            if os.path.exists(path):
                files.append((path, os.path.getsize(path), os.path.getmtime(path)))
    return hashlib.sha256(repr([kernel, files]).encode()).hexdigest()


def kernels() -> Dict[str, Any]:
    running = os.uname().release
    menu, environment = read(MENU), read(ENVIRONMENT)
    ordered = in_boot_order(installed_kernels(), menu)
    is_chosen_once = bool(re.search(r"(?m)^next_entry=.", environment))
    follows_newest = is_first_entry(administrators_default(), environment) and not is_chosen_once
    entry = default_entry(menu, environment)
    if entry and entry["kernel"] in ordered:
        following = entry["kernel"]
    elif ordered and follows_newest and not entry:  # there is no GRUB, or only root may read its menu
        following = ordered[0]
    else:
        following = running
    newest = ordered[0] if ordered and follows_newest else following
    lacks = {kernel: what_it_lacks(kernel, running) for kernel in {following, newest} if kernel in ordered}
    has_guard_a_say = bool(menu) and follows_newest
    disk = os.statvfs("/boot" if os.path.isdir("/boot") else "/")
    return {
        "running": running,
        "next": following,
        "newest": newest,
        "best": best_kernel(ordered, running) if has_guard_a_say and lacks.get(newest) else newest,
        "installed": ordered,
        "lacks": lacks,
        "follows_newest": follows_newest,
        "has_grub": bool(menu),
        "other_system": entry["names"][0] if entry and entry["is_other_system"] and entry["names"] else "",
        "boot_free": disk.f_bavail * disk.f_frsize,
        "image_bytes": size_of("/boot/vmlinuz-" + running) + size_of("/boot/System.map-" + running),
        "initramfs_bytes": max([0] + [size_of("/boot/initrd.img-" + kernel) for kernel in ordered]),
        "inputs": boot_inputs(following),
        "boot_id": read("/proc/sys/kernel/random/boot_id").strip(),
        "reboot_required": os.path.exists("/run/reboot-required"),
    }


def print_choice(default: str) -> None:
    """Print the kernel that GRUB should start in place of its first, if any."""
    ordered = in_boot_order(installed_kernels(), read(MENU))
    if not ordered or not is_first_entry(default, read(ENVIRONMENT)):
        return
    running = os.uname().release
    best = best_kernel(ordered, running)
    if best != ordered[0]:
        lacking = ", ".join(what_it_lacks(ordered[0], running))
        sys.stderr.write("provision: {} will boot, since {} lacks: {}\n".format(best, ordered[0], lacking))
        print(best)


def refresh_menu() -> int:
    """Write the menu again if the choice has changed, as when a module was built after its kernel came."""
    found = kernels()
    if found["has_grub"] and found["follows_newest"] and found["next"] != found["best"]:
        return subprocess.call(["/usr/sbin/update-grub"])
    return 0


OPERATIONS = [kernels]  # type: list[Any]

if __name__ == "__main__":
    if sys.argv[1:] == ["--refresh"]:
        sys.exit(refresh_menu())
    print_choice("".join(sys.argv[1:]))
