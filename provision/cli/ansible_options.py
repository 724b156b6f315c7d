"""What the command line and `ansible.cfg` say together: the inventories, the playbook, and Ansible's flags."""

import os
import re
from argparse import Namespace
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from provision.cli.terminal import Terminal
from provision.inventory.ansible.config import read_config, unsupported_settings, vars_plugins_in
from provision.inventory.ansible.config_file import ConfigFile
from provision.inventory.ansible.load import load_sources
from provision.inventory.ansible.programs import password_from
from provision.inventory.ansible.tree import Inventory
from provision.inventory.notices import NOTICES
from provision.inventory.templating.evaluation import RUN
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_file import parse_yaml
from provision.model import vault
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import Citation, InputError, Place, Problem, bad_input

PROMPT = "prompt"  # in the place of a vault password's file
_SYSTEM_INVENTORY = "/etc/ansible/hosts"
# The first line of a YAML file that is neither a comment nor the mark of a document.
_FIRST_LINE_OF_CODE = re.compile(r"(?m)^(?!---\s*(#.*)?$|%)[ \t]*(?P<code>[^#\s].*)")
_PLAY_FOR_LOCALHOST = re.compile(r"hosts:[\s\"'[-]*(localhost|127\.0\.0\.1)")
_KEYS_OF_A_PLAY = {"hosts", "import_playbook", "ansible.builtin.import_playbook"}


@dataclass(frozen=True)
class AnsibleOptions:
    """The choices of one command line. A saved plan keeps them."""

    sources: list[str] = field(default_factory=list)  # with none, those of ansible.cfg
    # Whether the command names only an inventory, with no -i. See plain_command.py for what such a command may do.
    is_plain: bool = False
    playbook: str | None = None
    playbook_dir: str | None = None
    user: str | None = None
    become: bool = False
    become_user: str | None = None
    private_key: str | None = None
    connection: str | None = None
    force_handlers: bool = False
    vault_ids: list[str] = field(default_factory=list)
    current_folder: str = "."
    environment: dict[str, str] = field(default_factory=dict)  # the ANSIBLE_* variables


def _is_playbook(path: Path) -> bool:
    if not path.is_file() or os.path.getsize(path) == 0 or path.suffix in (".ini", ".py", ".sh"):
        return False
    try:
        text = read_text(path)
    except InputError:
        return False  # it may be a compiled inventory script; if not, reading it as an inventory reports this
    first_line = _FIRST_LINE_OF_CODE.search(text)
    if not first_line or not re.match(r"-(\s|$)|\[\s*(\{|$)", first_line["code"]):
        return False
    with NOTICES.as_in_ansible_project():
        plays = parse_yaml(text, shown(path))
    return isinstance(plays, list) and any(isinstance(play, dict) and play.keys() & _KEYS_OF_A_PLAY for play in plays)


def flags_given(arguments: Namespace) -> AnsibleOptions:
    """Return the options that the flags give, without the positional argument."""
    vault_ids = [*arguments.vault_id, *(f"@{file}" for file in arguments.vault_password_file)]
    if arguments.ask_vault_pass:
        vault_ids.append(PROMPT)
    return AnsibleOptions(
        sources=[os.path.expanduser(source) for source in arguments.inventories],
        playbook_dir=arguments.playbook_dir,
        user=arguments.user,
        become=arguments.become,
        become_user=arguments.become_user,
        private_key=arguments.private_key,
        connection=arguments.connection,
        force_handlers=arguments.force_handlers,
        vault_ids=vault_ids,
        environment={name: value for name, value in os.environ.items() if name.startswith("ANSIBLE_")},
    )


def options_given(arguments: Namespace) -> AnsibleOptions:
    """Return the command line's options. Its positional argument is the playbook, or else the inventory."""
    options = flags_given(arguments)
    positional = arguments.inventory
    if positional is None:
        return options
    if options.sources or _is_playbook(Path(positional)):
        if not os.path.isfile(positional):
            hint = "after -i INVENTORY comes the playbook; give each further inventory its own -i"
            raise bad_input(f"there is no playbook {positional}", None, hint)
        return replace(options, playbook=positional)
    return replace(options, sources=[positional], is_plain=True)


def with_flags(config: AnsibleConfig, options: AnsibleOptions) -> AnsibleConfig:
    """Return the config with the flags in the place of its own settings."""
    connection_defaults = dict(config.connection_defaults)
    if options.connection:
        connection_defaults["ansible_connection"] = options.connection
    if options.private_key:
        key = os.path.abspath(os.path.expanduser(options.private_key))
        if not os.path.isfile(key):
            raise bad_input(f"{options.private_key} does not exist", Place("--private-key"), "check the path")
        connection_defaults["ansible_private_key_file"] = key
    return replace(
        config,
        remote_user=options.user or config.remote_user,
        become=options.become or config.become,
        become_user=options.become_user or config.become_user,
        force_handlers=options.force_handlers or config.force_handlers,
        vault_ids=(*options.vault_ids, *config.vault_ids),
        connection_defaults=connection_defaults,
    )


def split_vault_id(vault_id: str) -> tuple[str, str]:
    """Return the label, which may be empty, and the source."""
    label, at_sign, source = vault_id.partition("@")
    return (label, source) if at_sign else ("", vault_id)


def use_vault_passwords(vault_ids: tuple[str, ...], terminal: Terminal) -> None:
    """Ask for the passwords that are to be typed. A file is read, or a script run, only when one is needed."""
    sources = []
    for vault_id in dict.fromkeys(vault_ids):
        label, source = split_vault_id(vault_id)
        if source == PROMPT:
            typed = terminal.ask_secret(f"vault password for {label}: " if label else "vault password: ")
            sources.append(vault.PasswordSource(label, "the prompt", typed.strip().encode))
        else:
            path = Path(os.path.expanduser(source))
            sources.append(vault.PasswordSource(label, shown(path), partial(password_from, path, label)))
    vault.use_passwords(sources)


def _sources_of_config(config: AnsibleConfig) -> list[str]:
    if not config.inventory:
        return [_SYSTEM_INVENTORY] if os.path.isfile(_SYSTEM_INVENTORY) else []
    sources = [source for source in config.inventory if os.path.exists(source)]
    cites = (Citation(Place(shown(config.path) if config.path else "$ANSIBLE_INVENTORY")),)
    for source in config.inventory:
        if source not in sources:
            problem = Problem(f"the inventory {shown(Path(source))} does not exist", cites, hint="name one with -i")
            if not sources:
                raise InputError(problem)
            NOTICES.warn(problem)
    return sources


def _check_needs_no_inventory(playbook: str | None) -> None:
    if playbook is None:
        raise bad_input("no inventory is named", None, "name one, or set `inventory` in ansible.cfg")
    if not _PLAY_FOR_LOCALHOST.search(read_text(Path(playbook))):
        hint = f"write `-i INVENTORY {playbook}`, or set `inventory` in ansible.cfg"
        raise bad_input("this is a playbook, and no inventory is named", Place(playbook, 1), hint)


def _playbook_dir(options: AnsibleOptions) -> Path | None:
    if options.playbook and options.playbook_dir:
        raise bad_input("a playbook's own folder is used", Place("--playbook-dir"), "leave out --playbook-dir")
    if options.playbook:
        return Path(os.path.abspath(options.playbook)).parent
    if options.playbook_dir:
        if not os.path.isdir(options.playbook_dir):
            raise bad_input(f"{options.playbook_dir} is not a folder", Place("--playbook-dir"), "check the path")
        return Path(os.path.abspath(options.playbook_dir))
    return None


def open_inventory(
    options: AnsibleOptions, extra_vars: list[str], terminal: Terminal
) -> tuple[Inventory, AnsibleOptions]:
    """Return the inventory, and the options with only those ANSIBLE_* variables that have had a say."""
    current_folder = Path(os.path.abspath(options.current_folder))
    file = ConfigFile(current_folder, options.environment)
    config = with_flags(read_config(file), options)
    playbook_dir = _playbook_dir(options)
    project_folder = playbook_dir or config.playbook_dir or current_folder
    has_own_config = file.path is not None and file.path.parent == current_folder
    NOTICES.is_ansible_project = has_own_config or not options.is_plain

    problems = unsupported_settings(file) + vars_plugins_in(project_folder / "vars_plugins")
    if problems and not options.is_plain:
        raise InputError(*problems)
    for problem in problems:
        NOTICES.warn(problem)

    sources = options.sources or _sources_of_config(config)
    if not sources:
        _check_needs_no_inventory(options.playbook)
    use_vault_passwords(config.vault_ids, terminal)
    playbook = Path(os.path.abspath(options.playbook)) if options.playbook else None
    inventory = load_sources(sources, extra_vars, config, playbook, playbook_dir, project_folder)
    RUN.inventory = inventory
    environment = {name: options.environment[name] for name in sorted(file.used_variables)}
    return inventory, replace(options, environment=environment)
