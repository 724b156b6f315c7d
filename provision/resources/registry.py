"""The tasks that roles can use. Each is imported only if one does."""

from importlib import import_module

from provision.resources.base import Resource

SHARED_WITH_ANSIBLE = {
    "apt": "apt.Apt",
    "assert": "assertion.Assert",
    "blockinfile": "blockinfile.BlockInFile",
    "command": "command.Command",
    "copy": "copy.Copy",
    "file": "file.File",
    "get_url": "get_url.GetUrl",
    "lineinfile": "lineinfile.LineInFile",
    "pip": "pip.Pip",
    "reboot": "reboot.Reboot",
    "service": "service.Service",
    "shell": "command.Shell",
    "template": "template.Template",
    "unarchive": "unarchive.Unarchive",
}
OURS = {
    "alternative": "alternative.Alternative",
    "apt_components": "apt_entries.AptComponents",
    "apt_hold": "apt_hold.AptHold",
    "apt_intact": "apt_intact.AptIntact",
    "apt_local_source": "apt_local_source.AptLocalSource",
    "apt_mirror": "apt_mirror.AptMirror",
    "apt_repair": "apt_repair.AptRepair",
    "apt_source": "apt_source.AptSource",
    "apt_source_off": "apt_entries.AptSourceOff",
    "boot_guard": "boot_guard.BootGuard",
    "check": "check.Check",
    "conda_env": "conda_env.CondaEnv",
    "conda_install": "conda_install.CondaInstall",
    "conda_records": "conda_records.CondaRecords",
    "config_merge": "config_merge.ConfigMerge",
    "cudnn_archive": "cudnn_archive.CudnnArchive",
    "driver_update": "updates.DriverUpdate",
    "initramfs": "initramfs.Initramfs",
    "kernel_module": "kernel_module.KernelModule",
    "kernel_update": "kernel_update.KernelUpdate",
    "no_old_kernels": "kernel_update.NoOldKernels",
    "no_runfile": "runfile.NoRunfile",
    "package_updates": "updates.PackageUpdates",
    "reboot_if_due": "reboot.RebootIfDue",
    "stale_exports": "stale_exports.StaleExports",
    "whole_kernel": "whole_kernel.WholeKernel",
}
TASKS = SHARED_WITH_ANSIBLE | {f"ansible.builtin.{name}": kind for name, kind in SHARED_WITH_ANSIBLE.items()} | OURS


def task_class(name: str) -> type[Resource]:
    module, _, kind = TASKS[name].partition(".")
    found: type[Resource] = getattr(import_module(f"provision.resources.{module}"), kind)
    return found
