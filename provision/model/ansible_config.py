"""The settings of `ansible.cfg` and of Ansible's flags that decide how plays run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provision.model.errors import Place


@dataclass(frozen=True)
class AnsibleConfig:
    path: Path | None = None  # the file that was read, if there is one

    # Where things are
    inventory: tuple[str, ...] = ()
    playbook_dir: Path | None = None
    roles_path: tuple[Path, ...] = ()
    collections_path: tuple[Path, ...] = ()
    library: tuple[Path, ...] = ()  # folders of the lab's own modules
    plugin_folders: tuple[Path, ...] = ()  # of its own filters, tests and lookups, so that errors can name them

    # How inventories are read
    inventory_plugins: tuple[str, ...] = ("host_list", "script", "auto", "yaml", "ini", "toml")
    ignored_endings: tuple[str, ...] = (
        *(".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"),
    )
    ignored_patterns: tuple[str, ...] = ()

    # How plays run
    remote_user: str | None = None
    become: bool = False
    become_user: str | None = None
    force_handlers: bool = False
    any_errors_fatal: bool = False
    ansible_managed: str = "Ansible managed"
    forks: int | None = None
    tags: tuple[str, ...] = ()
    skip_tags: tuple[str, ...] = ()

    # What a host gets if it has no such variable, by the variable's name: `ansible_port` and so on.
    connection_defaults: Mapping[str, object] = field(default_factory=dict, hash=False)
    skips_host_keys_at: tuple[Place, ...] = ()  # settings that switch the check off, which we do not follow

    # Where passwords come from
    vault_ids: tuple[str, ...] = ()  # each is `LABEL@SOURCE` or `SOURCE`, where the source is a file or `prompt`
    ask_pass: bool = False
    ask_become_pass: bool = False
    password_file: Path | None = None
    become_password_file: Path | None = None
