"""The tasks that roles can use."""

from provision.resources.alternative import Alternative
from provision.resources.apt import Apt
from provision.resources.apt_entries import AptComponents, AptSourceOff
from provision.resources.apt_hold import AptHold
from provision.resources.apt_intact import AptIntact
from provision.resources.apt_local_source import AptLocalSource
from provision.resources.apt_mirror import AptMirror
from provision.resources.apt_repair import AptRepair
from provision.resources.apt_source import AptSource
from provision.resources.assertion import Assert
from provision.resources.base import Resource
from provision.resources.blockinfile import BlockInFile
from provision.resources.check import Check
from provision.resources.command import Command, Shell
from provision.resources.conda_env import CondaEnv
from provision.resources.conda_install import CondaInstall
from provision.resources.config_merge import ConfigMerge
from provision.resources.copy import Copy
from provision.resources.cudnn_archive import CudnnArchive
from provision.resources.file import File
from provision.resources.get_url import GetUrl
from provision.resources.initramfs import Initramfs
from provision.resources.kernel_module import KernelModule
from provision.resources.lineinfile import LineInFile
from provision.resources.pip import Pip
from provision.resources.reboot import Reboot
from provision.resources.runfile import NoRunfile
from provision.resources.service import Service
from provision.resources.stale_exports import StaleExports
from provision.resources.template import Template
from provision.resources.unarchive import Unarchive

SHARED_WITH_ANSIBLE: dict[str, type[Resource]] = {
    "apt": Apt,
    "assert": Assert,
    "blockinfile": BlockInFile,
    "command": Command,
    "copy": Copy,
    "file": File,
    "get_url": GetUrl,
    "lineinfile": LineInFile,
    "pip": Pip,
    "reboot": Reboot,
    "service": Service,
    "shell": Shell,
    "template": Template,
    "unarchive": Unarchive,
}
OURS: dict[str, type[Resource]] = {
    "alternative": Alternative,
    "apt_components": AptComponents,
    "apt_hold": AptHold,
    "apt_intact": AptIntact,
    "apt_local_source": AptLocalSource,
    "apt_mirror": AptMirror,
    "apt_repair": AptRepair,
    "apt_source": AptSource,
    "apt_source_off": AptSourceOff,
    "check": Check,
    "conda_env": CondaEnv,
    "conda_install": CondaInstall,
    "config_merge": ConfigMerge,
    "cudnn_archive": CudnnArchive,
    "initramfs": Initramfs,
    "kernel_module": KernelModule,
    "no_runfile": NoRunfile,
    "stale_exports": StaleExports,
}
TASKS = SHARED_WITH_ANSIBLE | {f"ansible.builtin.{name}": kind for name, kind in SHARED_WITH_ANSIBLE.items()} | OURS
