"""The settings of `ansible.cfg` and of Ansible's flags that decide how plays run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AnsibleConfig:
    roles_path: tuple[Path, ...] = ()
    collections_path: tuple[Path, ...] = ()
    library: tuple[Path, ...] = ()  # folders of the lab's own modules
    remote_user: str | None = None
    become: bool = False
    become_user: str | None = None
    force_handlers: bool = False
    any_errors_fatal: bool = False
    ansible_managed: str = "Ansible managed"
