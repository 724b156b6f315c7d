"""The host's processors, memory, disks and maker, under Ansible's names. They come from /proc and /sys alone."""

import os
import re
from typing import Any, Dict, List, Optional

from provision.remote.probes import names_in, read

# The file in /sys/class/dmi/id of each fact.
_DMI_FILES = {
    "bios_date": "bios_date",
    "bios_vendor": "bios_vendor",
    "bios_version": "bios_version",
    "board_name": "board_name",
    "board_serial": "board_serial",
    "board_vendor": "board_vendor",
    "board_version": "board_version",
    "chassis_serial": "chassis_serial",
    "chassis_vendor": "chassis_vendor",
    "product_name": "product_name",
    "product_serial": "product_serial",
    "product_uuid": "product_uuid",
    "product_version": "product_version",
    "system_vendor": "sys_vendor",
}
# A fact, what it starts with on a virtual machine, and Ansible's name for that hypervisor. The first match wins.
_HYPERVISORS = (
    ("product_name", ("KVM", "Bochs", "AHV", "CloudStack KVM"), "kvm"),
    ("system_vendor", ("oVirt",), "oVirt"),
    ("product_name", ("VMware",), "VMware"),
    ("product_name", ("OpenStack",), "openstack"),
    ("bios_vendor", ("Xen",), "xen"),
    ("bios_vendor", ("innotek",), "virtualbox"),
    ("bios_vendor", ("Amazon EC2", "DigitalOcean", "Hetzner", "Linode"), "kvm"),
    ("system_vendor", ("QEMU", "Amazon EC2", "DigitalOcean", "Google", "Scaleway", "Nutanix"), "kvm"),
    ("system_vendor", ("KubeVirt",), "KubeVirt"),
    ("system_vendor", ("Microsoft Corporation",), "VirtualPC"),
    ("system_vendor", ("Parallels",), "parallels"),
    ("system_vendor", ("OpenStack",), "openstack"),
)
_LINK_FOLDERS = {"ids": "by-id", "labels": "by-label", "uuids": "by-uuid"}
_SYSFS_SECTOR_BYTES = 512  # sysfs counts in these, whatever a disk's own sectors are


def _value(path: str) -> Optional[str]:
    return read(path).strip() or None


def _processors() -> Dict[str, Any]:
    fields = re.findall(
        r"(?m)^(processor|vendor_id|model name|physical id|cpu cores|siblings)\s*: (.*)$", read("/proc/cpuinfo")
    )
    last = dict(fields)
    threads = sum(1 for name, _ in fields if name == "processor")
    sockets = len({value for name, value in fields if name == "physical id"}) or threads
    cores = int(last.get("cpu cores", 1)) or 1
    return {
        "processor": [value.strip() for name, value in fields if name in ("processor", "vendor_id", "model name")],
        "processor_count": sockets,
        "processor_cores": cores,
        "processor_threads_per_core": max(int(last.get("siblings", 1)) // cores, 1),
        "processor_vcpus": threads,
        "processor_nproc": len(os.sched_getaffinity(0)),
    }


def _memory() -> Dict[str, Any]:
    megabytes = dict.fromkeys(["MemTotal", "MemFree", "Buffers", "Cached", "SwapTotal", "SwapFree", "SwapCached"], 0)
    for name, kilobytes in re.findall(r"(?m)^(\w+):\s+(\d+)", read("/proc/meminfo")):
        megabytes[name] = int(kilobytes) // 1024
    total, free = megabytes["MemTotal"], megabytes["MemFree"]
    swap, free_swap = megabytes["SwapTotal"], megabytes["SwapFree"]
    free_without_caches = free + megabytes["Buffers"] + megabytes["Cached"]
    return {
        "memtotal_mb": total,
        "memfree_mb": free,
        "swaptotal_mb": swap,
        "swapfree_mb": free_swap,
        "memory_mb": {
            "real": {"total": total, "free": free, "used": total - free},
            "nocache": {"free": free_without_caches, "used": total - free_without_caches},
            "swap": {"total": swap, "free": free_swap, "used": swap - free_swap, "cached": megabytes["SwapCached"]},
        },
    }


def _virtualization(dmi: Dict[str, str]) -> Dict[str, str]:
    """Return `guest` or `host`, and of what. As in Ansible, a machine that could run KVM guests is a host."""
    guest_of = _value("/run/systemd/container")
    if guest_of is None and os.path.exists("/.dockerenv"):
        guest_of = "docker"
    for fact, beginnings, hypervisor in _HYPERVISORS:
        if guest_of is None and dmi[fact].startswith(beginnings):
            guest_of = hypervisor
    if guest_of:
        return {"virtualization_type": guest_of, "virtualization_role": "guest"}
    for module, hypervisor in (("kvm", "kvm"), ("vboxdrv", "virtualbox")):
        if os.path.exists("/sys/module/{}/initstate".format(module)):
            return {"virtualization_type": hypervisor, "virtualization_role": "host"}
    if os.path.exists("/sys/module/virtio/initstate"):
        return {"virtualization_type": "kvm", "virtualization_role": "guest"}
    return {"virtualization_type": "NA", "virtualization_role": "NA"}


def device_links() -> Dict[str, Dict[str, List[str]]]:
    """Return the `ids`, `labels` and `uuids` that udev has given to the disks, each by a name such as `sda1`."""
    links = {}  # type: dict[str, dict[str, list[str]]]
    for kind, folder in _LINK_FOLDERS.items():
        links[kind] = {}
        for name in names_in("/dev/disk/{}/*".format(folder)):
            device = os.path.basename(os.path.realpath("/dev/disk/{}/{}".format(folder, name)))
            links[kind].setdefault(device, []).append(name)
    return links


def _size_in_words(size: float) -> str:
    for unit in ("Bytes", "KB", "MB", "GB", "TB"):
        if size < 1024:
            return "{:.2f} {}".format(size, unit)
        size /= 1024
    return "{:.2f} PB".format(size)


def _extent(folder: str, sector_bytes: int, links: Dict[str, Dict[str, List[str]]]) -> Dict[str, Any]:
    """Return what disks and partitions both have."""
    size = int(_value(folder + "/size") or 0) * _SYSFS_SECTOR_BYTES
    name = os.path.basename(folder)
    own_links = {kind: by_device.get(name, []) for kind, by_device in links.items()}
    own_links["masters"] = names_in(folder + "/holders/*")
    return {
        "sectors": size // sector_bytes,
        "size": _size_in_words(size),
        "links": own_links,
        "holders": [_value("/sys/block/{}/dm/name".format(holder)) or holder for holder in own_links["masters"]],
    }


def _disk(name: str, links: Dict[str, Dict[str, List[str]]]) -> Dict[str, Any]:
    folder = "/sys/block/" + name
    sector_bytes = _value(folder + "/queue/logical_block_size") or str(_SYSFS_SECTOR_BYTES)
    disk = _extent(folder, int(sector_bytes) or _SYSFS_SECTOR_BYTES, links)
    disk.update(
        sectorsize=sector_bytes,
        vendor=_value(folder + "/device/vendor"),
        model=_value(folder + "/device/model"),
        removable=_value(folder + "/removable"),
        rotational=_value(folder + "/queue/rotational"),
        scheduler_mode=read(folder + "/queue/scheduler").partition("[")[2].partition("]")[0],
        partitions={},
    )
    serial = _value(folder + "/device/serial")
    if serial:
        disk["serial"] = serial
    for partition_name in os.listdir(folder):
        if partition_name.startswith(name):
            partition_folder = "{}/{}".format(folder, partition_name)
            partition = _extent(partition_folder, _SYSFS_SECTOR_BYTES, links)
            partition.update(start=_value(partition_folder + "/start"), sectorsize=_SYSFS_SECTOR_BYTES)
            partition["uuid"] = next(iter(partition["links"]["uuids"]), None)
            disk["partitions"][partition_name] = partition
    return disk


def hardware() -> Dict[str, Any]:
    """Return the facts about the hardware."""
    dmi = {fact: _value("/sys/class/dmi/id/" + name) or "NA" for fact, name in _DMI_FILES.items()}
    links = device_links()
    devices = {name: _disk(name, links) for name in names_in("/sys/block/*")}
    return {**dmi, **_virtualization(dmi), **_processors(), **_memory(), "devices": devices, "device_links": links}
