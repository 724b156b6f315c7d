"""What runs on the host: the standard library only, on Python 3.5 and later.

The controller names a function as `remote.files.describe`. A module is imported when it is first named, because most
runs need few of them. This file itself is not sent to hosts.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provision.remote import accounts as accounts
    from provision.remote import archives as archives
    from provision.remote import builds as builds
    from provision.remote import cached_wheels as cached_wheels
    from provision.remote import checkouts as checkouts
    from provision.remote import commands as commands
    from provision.remote import conda_removal as conda_removal
    from provision.remote import disks as disks
    from provision.remote import disks_to_wipe as disks_to_wipe
    from provision.remote import download as download
    from provision.remote import env_files as env_files
    from provision.remote import env_inspection as env_inspection
    from provision.remote import env_moves as env_moves
    from provision.remote import env_needs as env_needs
    from provision.remote import envs as envs
    from provision.remote import exposed as exposed
    from provision.remote import files as files
    from provision.remote import gpu_devices as gpu_devices
    from provision.remote import indexes as indexes
    from provision.remote import jobs as jobs
    from provision.remote import kept as kept
    from provision.remote import kernels as kernels
    from provision.remote import leftovers as leftovers
    from provision.remote import libraries as libraries
    from provision.remote import listings as listings
    from provision.remote import packages as packages
    from provision.remote import people as people
    from provision.remote import probes as probes
    from provision.remote import relay as relay
    from provision.remote import saved as saved
    from provision.remote import space as space
    from provision.remote import system_facts as system_facts
    from provision.remote import task_commands as task_commands
    from provision.remote import trials as trials
    from provision.remote import turns as turns
    from provision.remote import units as units
    from provision.remote import uploads as uploads
    from provision.remote import variables as variables
    from provision.remote import venv_search as venv_search
    from provision.remote import wheel_check as wheel_check
else:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module("provision.remote." + name)
