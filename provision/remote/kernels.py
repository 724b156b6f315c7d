"""Which kernel boots next, and what it lacks.

The driver role also installs this file on the host as the boot guard, so it must import nothing of ours. GRUB's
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
INITRAMFS_IN_MENU = re.compile(r"(?m)^\s*initrd\s.*/initrd\.img-")
KERNELS_IN_AN_INITRAMFS = 4  # roughly how many times larger it is than its kernel's image
MODULE_FILE = re.compile(r"\.ko(\.\w+)?$")  # such as ext4.ko or ext4.ko.zst
# The endings of files in /boot that are named like a kernel, but are its signature or a leftover copy.
NOT_A_KERNEL = re.compile(r"\.(signed|sig|old|bak|dpkg-\w+)$")
# Lines of grub.cfg: `linux /boot/vmlinuz-6.8.0-50-generic root=...`, `menuentry 'Ubuntu' {` and `set default="0"`.
LINUX_COMMAND = re.compile(r"linux\w*\s+\S*/vmlinuz-([^\s\"']+?)(\.efi\.signed)?([\s\"']|$)")
ENTRY_START = re.compile(r"(menuentry|submenu)\s")
SET_DEFAULT = re.compile(r'(?m)^\s*set default="(.*)"\s*$')
GRUB_DEFAULT_SETTING = re.compile(r"(?m)^\s*(?:export\s+)?GRUB_DEFAULT=([^#\n]*)")
# The PCI classes of disk controllers and network cards.
VITAL_DEVICE_CLASSES = ("0x01", "0x02")


def read(path: str) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def version_numbers(kernel: str) -> List[int]:
    """Return the numbers in a kernel's name: [6, 8, 0, 50] for 6.8.0-50-generic."""
    return [int(number) for number in re.findall(r"\d+", kernel)]


def installed_kernels() -> List[str]:
    """Return the kernels in /boot, newest first."""
    names = [path[len("/boot/vmlinuz-") :] for path in glob.glob("/boot/vmlinuz-[0-9]*")]
    installed = [name for name in names if not NOT_A_KERNEL.search(name)]
    return sorted(installed, key=version_numbers, reverse=True)


# Reading GRUB's menu


class MenuEntry:
    """An entry or a submenu in GRUB's menu."""

    def __init__(self) -> None:
        self.names = []  # type: List[str]  # its title, then its id
        self.kernel = ""  # the kernel that it starts, if any
        self.is_other_system = False  # it hands over to another boot loader, such as that of Windows
        self.entries = []  # type: List[MenuEntry]  # of a submenu


def entry_names(line: str) -> List[str]:
    """Return the title and the id from the first line of an entry."""
    try:
        words = shlex.split(line)
    except ValueError:
        return []
    names = [words[1]]
    for position, word in enumerate(words[:-1]):
        if word in ("$menuentry_id_option", "--id"):
            names.append(words[position + 1])
    return names


def menu_entries(menu: str) -> List[MenuEntry]:
    """Return the top-level entries in the text of grub.cfg."""
    top = MenuEntry()
    open_blocks = [top]
    for line in menu.splitlines():
        line = line.strip()
        block = open_blocks[-1]
        linux_command = LINUX_COMMAND.match(line)
        if line.endswith("{") and not line.startswith("#"):
            # Other blocks, such as functions, are followed only so that their closing braces are not mistaken.
            inner = MenuEntry()
            if ENTRY_START.match(line):
                inner.names = entry_names(line)
                block.entries.append(inner)
            open_blocks.append(inner)
        elif line == "}" and block is not top:
            open_blocks.pop()
        elif linux_command:
            block.kernel = linux_command.group(1)
        elif line.startswith("chainloader"):
            block.is_other_system = True
    return top.entries


def saved_variables(environment: str) -> Dict[str, str]:
    """Return the variables in the text of grubenv."""
    return dict(re.findall(r"(?m)^(\w+)=(.*)$", environment))


def default_choice(menu: str, environment: str) -> str:
    """Return the value that GRUB's `default` will have at the next boot, such as "0" or "1>gnulinux-6.8.0-50"."""
    saved = saved_variables(environment)
    if saved.get("next_entry"):  # set by grub-reboot, for one boot
        return saved["next_entry"]
    choice = "0"
    for value in SET_DEFAULT.findall(menu):
        if value == "${saved_entry}":
            choice = saved.get("saved_entry", "0")
        elif value != "${next_entry}":
            choice = value
    return choice


def pick_entry(entries: List[MenuEntry], wanted: str) -> MenuEntry:
    """Return the entry with this position, title or id. Like GRUB, fall back on the first."""
    for position, entry in enumerate(entries):
        if wanted == str(position) or wanted in entry.names:
            return entry
    return entries[0]


def default_entry(menu: str, environment: str) -> Optional[MenuEntry]:
    """Return the entry that GRUB starts when nobody is at the console, or None if the menu has no entries."""
    levels = default_choice(menu, environment).split(">")
    entries = menu_entries(menu)
    entry = None
    while entries:
        wanted = levels.pop(0).strip() if levels else "0"
        entry = pick_entry(entries, wanted)
        entries = entry.entries
    return entry


def menu_kernels(entries: List[MenuEntry]) -> List[str]:
    """Return the kernels of these entries and of their submenus, in the menu's order."""
    listed = []
    for entry in entries:
        if entry.kernel:
            listed.append(entry.kernel)
        listed += menu_kernels(entry.entries)
    return listed


def in_boot_order(installed: List[str], menu: str) -> List[str]:
    """Order the kernels as the menu does, which may favour a flavour. If it has yet to list one, keep their order."""
    listed = menu_kernels(menu_entries(menu))
    if not set(installed) <= set(listed):
        return installed
    return sorted(installed, key=listed.index)


def administrators_default() -> str:
    """Return GRUB_DEFAULT as it would be without the guard."""
    default = "0"
    for path in ["/etc/default/grub"] + sorted(glob.glob("/etc/default/grub.d/*.cfg")):
        if path == GUARD_SETTINGS:
            continue
        for value in GRUB_DEFAULT_SETTING.findall(read(path)):
            default = value.strip().strip("\"'") or "0"
    return default


def is_first_entry(default: str, environment: str) -> bool:
    """Return whether a value of GRUB_DEFAULT means the first entry, which always starts the newest kernel."""
    if default == "saved":
        default = saved_variables(environment).get("saved_entry", "")
    return default in ("", "0", "Ubuntu", "Debian GNU/Linux") or default.startswith("gnulinux-simple-")


# What a kernel lacks


def module_name(file_name: str) -> str:
    """Return the name that `lsmod` shows for a module's file: nvidia_drm for nvidia-drm.ko.zst."""
    return file_name.partition(".")[0].replace("-", "_")


def module_files(kernel: str) -> Dict[str, str]:
    """Return the path of each module that a kernel has, by name. A built-in module's path is ""."""
    root = "/lib/modules/" + kernel
    paths = {}
    for built_in in read(root + "/modules.builtin").split():
        paths[module_name(os.path.basename(built_in))] = ""
    for folder, _, names in os.walk(root):
        for name in names:
            if MODULE_FILE.search(name):
                paths[module_name(name)] = os.path.join(folder, name)
    return paths


def has_driver_for(device: str, kernel: str) -> bool:
    """Return whether one of a kernel's modules claims this device, under whatever name."""
    modalias = read(device + "/modalias").strip()
    aliases = read("/lib/modules/{}/modules.alias".format(kernel))
    patterns = re.findall(r"(?m)^alias (pci:\S+) ", aliases)
    return any(fnmatch.fnmatchcase(modalias, pattern) for pattern in patterns)


def strands_a_device(module: str, kernel: str) -> bool:
    """Return whether this module drives a disk controller or a network card for which a kernel has no other driver."""
    for device in glob.glob("/sys/module/{}/drivers/pci:*/*:*".format(module)):
        if read(device + "/class").startswith(VITAL_DEVICE_CLASSES) and not has_driver_for(device, kernel):
            return True
    return False


def loaded_modules() -> List[str]:
    # Built-in modules are in /sys/module too, but have no `initstate`.
    return [os.path.basename(os.path.dirname(path)) for path in sorted(glob.glob("/sys/module/*/initstate"))]


def lost_modules(running: str, kernel: str, its_modules: Dict[str, str]) -> List[str]:
    """Return the modules that are in use now, and that another kernel lacks. The GPU's modules are not counted."""
    running_modules = module_files(running)
    is_same_series = version_numbers(running)[:2] == version_numbers(kernel)[:2]
    lost = []
    for name in loaded_modules():
        path = running_modules.get(name)
        if not path or name in its_modules or name.startswith(("nvidia", "nouveau", "nova")):
            continue
        # A new series renames and merges its own modules. Those in other folders, such as VirtualBox's, are built
        # only once the kernel runs.
        should_be_there = "/updates/dkms/" in path or (is_same_series and "/kernel/" in path)
        if should_be_there or strands_a_device(name, kernel):
            lost.append(name)
    return lost


def uses_initramfs() -> bool:
    """Some cloud images boot with none at all. Where the only one has been lost, the menu still names it."""
    return bool(glob.glob("/boot/initrd.img-*") or INITRAMFS_IN_MENU.search(read(MENU)))


def initramfs_bytes(installed: List[str], running: str) -> int:
    """Return the size of the largest initramfs, or an estimate if none is left."""
    largest = max((size_of("/boot/initrd.img-" + kernel) for kernel in installed), default=0)
    if largest or not uses_initramfs():
        return largest
    return KERNELS_IN_AN_INITRAMFS * size_of("/boot/vmlinuz-" + running)


def what_it_lacks(kernel: str, running: str) -> List[str]:
    """Return what a boot into this kernel would be without: "initramfs", "nvidia", and modules that are in use now."""
    lacking = []
    if uses_initramfs() and not size_of("/boot/initrd.img-" + kernel):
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
    if without_gpu:
        return without_gpu[0]
    return ordered[0] if ordered else running


# What the controller asks for


def boot_inputs(kernel: str) -> str:
    """Return a digest of the files that decide which modules a boot into this kernel loads."""
    patterns = [
        "/etc/modprobe.d/*",
        "/boot/initrd.img-{}",
        "/lib/modules/{}/updates/dkms/*",
        "/lib/modules/{}/kernel/nvidia*/*",
    ]
    files = []
    for pattern in patterns:
        for path in sorted(glob.glob(pattern.format(kernel))):
            if os.path.exists(path):
                files.append((path, os.path.getsize(path), os.path.getmtime(path)))
    return hashlib.sha256(repr([kernel, files]).encode()).hexdigest()


def next_kernel(entry: Optional[MenuEntry], ordered: List[str], follows_newest: bool, running: str) -> str:
    """Return the kernel that the next boot starts. Where that cannot be told, return the running one."""
    if entry and entry.kernel in ordered:
        return entry.kernel
    if not entry and ordered and follows_newest:  # there is no GRUB, or only root may read its menu
        return ordered[0]
    return running


def other_system(entry: Optional[MenuEntry]) -> str:
    """Return the title of an entry that starts another operating system, and otherwise ""."""
    if entry and entry.is_other_system and entry.names:
        return entry.names[0]
    return ""


def free_bytes_in_boot() -> int:
    disk = os.statvfs("/boot" if os.path.isdir("/boot") else "/")
    return disk.f_bavail * disk.f_frsize


def kernels() -> Dict[str, Any]:
    """Return what is known about the installed kernels and the next boot.

    running, next: the kernel that runs now, and the one that the next boot starts.
    newest: the one that would boot without the guard.
    best: the one that the guard would choose.
    installed: all of them, in boot order.
    lacks: for `next` and `newest`, what `what_it_lacks` returns.
    follows_newest: whether nobody has chosen a particular entry of the menu.
    has_grub: whether there is a menu that this account can read.
    other_system: the title of the default entry, if that starts another operating system.
    boot_free, image_bytes, initramfs_bytes: the room in /boot, and how much of it a kernel and an initramfs take.
    inputs: what `boot_inputs` returns for `next`.
    boot_id, reboot_required: the id of this boot, and whether a package has asked for a reboot.
    """
    running = os.uname().release
    menu = read(MENU)
    environment = read(ENVIRONMENT)
    ordered = in_boot_order(installed_kernels(), menu)
    is_chosen_once = bool(re.search(r"(?m)^next_entry=.", environment))
    follows_newest = is_first_entry(administrators_default(), environment) and not is_chosen_once
    entry = default_entry(menu, environment)
    following = next_kernel(entry, ordered, follows_newest, running)
    newest = ordered[0] if ordered and follows_newest else following
    lacks = {kernel: what_it_lacks(kernel, running) for kernel in {following, newest} if kernel in ordered}

    best = newest
    guard_may_choose = bool(menu) and follows_newest
    if guard_may_choose and lacks.get(newest):
        best = best_kernel(ordered, running)

    return {
        "running": running,
        "next": following,
        "newest": newest,
        "best": best,
        "installed": ordered,
        "lacks": lacks,
        "follows_newest": follows_newest,
        "has_grub": bool(menu),
        "other_system": other_system(entry),
        "boot_free": free_bytes_in_boot(),
        "image_bytes": size_of("/boot/vmlinuz-" + running) + size_of("/boot/System.map-" + running),
        "initramfs_bytes": initramfs_bytes(ordered, running),
        "inputs": boot_inputs(following),
        "boot_id": read("/proc/sys/kernel/random/boot_id").strip(),
        "reboot_required": os.path.exists("/run/reboot-required"),
    }


# The boot guard


def print_choice(default: str) -> None:
    """Print the kernel that GRUB should start in place of its first, if any. `default` is GRUB_DEFAULT."""
    ordered = in_boot_order(installed_kernels(), read(MENU))
    if not ordered or not is_first_entry(default, read(ENVIRONMENT)):
        return
    running = os.uname().release
    first = ordered[0]
    best = best_kernel(ordered, running)
    if best != first:
        lacking = ", ".join(what_it_lacks(first, running))
        sys.stderr.write("provision: {} will boot, since {} lacks: {}\n".format(best, first, lacking))
        print(best)


def refresh_menu() -> int:
    """Write the menu again if the choice has changed, as when a module was built late. Return the exit status."""
    state = kernels()
    if state["has_grub"] and state["follows_newest"] and state["next"] != state["best"]:
        return subprocess.call(["/usr/sbin/update-grub"])
    return 0


if __name__ == "__main__":
    if sys.argv[1:] == ["--refresh"]:
        sys.exit(refresh_menu())
    print_choice("".join(sys.argv[1:]))
