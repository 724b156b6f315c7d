"""What Ansible's settings mean here. One that is not named in this file concerns only Ansible's output or speed."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from provision.inventory.ansible.config_file import ConfigFile, Setting
from provision.inventory.text import shown
from provision.model.ansible_config import AnsibleConfig
from provision.model.errors import Citation, Place, Problem, bad_input
from provision.model.values import parse_bool

# The settings of which we can follow only some values: where each is set, those values, and the usual one.
_LIMITED = (
    (("HASH_BEHAVIOUR", "defaults.hash_behaviour"), "replace", "replace"),
    (("PRIVATE_ROLE_VARS", "defaults.private_role_vars"), "false", "False"),
    (("ERROR_ON_UNDEFINED_VARS", "defaults.error_on_undefined_vars"), "true", "True"),
    (("EXECUTABLE", "defaults.executable"), "/bin/sh", "/bin/sh"),
    (("NO_LOG", "defaults.no_log"), "false", "False"),
    (("NULL_REPRESENTATION", "defaults.null_representation"), "none|null", "None"),
    (("STRATEGY", "defaults.strategy"), r"(ansible\.builtin\.|mitogen_)?(linear|free|host_pinned)", "linear"),
    (("TASK_TIMEOUT", "defaults.task_timeout"), "false", "0"),
    (("PLAYBOOK_VARS_ROOT", "defaults.playbook_vars_root"), "top", "top"),
    (("VARS_ENABLED", "defaults.vars_plugins_enabled"), r"(ansible\.builtin\.)?host_group_vars", "host_group_vars"),
    (("TRANSFORM_INVALID_GROUP_CHARS", "defaults.force_valid_group_names"), "never|ignore|false", "never"),
    (("YAML_FILENAME_EXT", "defaults.yaml_valid_extensions"), r"\.yml, *\.yaml, *\.json", ".yml, .yaml, .json"),
    (
        ("PRECEDENCE", "defaults.precedence"),
        "all_inventory, *groups_inventory, *all_plugins_inventory, *all_plugins_play, *"
        "groups_plugins_inventory, *groups_plugins_play",
        "",
    ),
    (("JINJA2_EXTENSIONS", "defaults.jinja2_extensions"), r"(jinja2\.ext\.(do|loopcontrols|i18n)[, ]*)+", ""),
    (("BECOME_METHOD", "privilege_escalation.become_method"), r"(ansible\.builtin\.)?sudo", "sudo"),
    (("BECOME_EXE", "privilege_escalation.become_exe"), "(/usr/bin/)?sudo", "sudo"),
    (("BECOME_FLAGS", "privilege_escalation.become_flags"), "(-[hsn]+ *)+", "-H -S -n"),
    (("SSH_EXECUTABLE", "ssh_connection.ssh_executable"), "(/usr/bin/)?ssh", "ssh"),
)
_BUILT_IN_INVENTORY_PLUGINS = ("host_list", "advanced_host_list", "script", "auto", "toml", "constructed", "generator")
_SSH_ARGUMENTS = {
    "ansible_ssh_args": ("SSH_ARGS", "ssh_connection.ssh_args"),
    "ansible_ssh_common_args": ("SSH_COMMON_ARGS", "ssh_connection.ssh_common_args"),
    "ansible_ssh_extra_args": ("SSH_EXTRA_ARGS", "ssh_connection.ssh_extra_args"),
}
_SKIPS_HOST_KEYS = re.compile(r"(?i)StrictHostKeyChecking[= ]+(no|off|false)|\w+KnownHostsFile[= ]+(/dev/null|none)")


def _path_list(setting: Setting) -> tuple[str, ...]:
    return tuple(str(setting.path_of(word)) for word in setting.words())


def _text(setting: Setting) -> str:
    return setting.text


# For each field of AnsibleConfig that one setting gives: how it is read, and where it is set.
_FIELDS: dict[str, tuple[Callable[[Setting], Any], tuple[str, ...]]] = {
    "inventory": (_path_list, ("INVENTORY", "defaults.inventory", "defaults.hostfile")),
    "playbook_dir": (Setting.path, ("PLAYBOOK_DIR", "defaults.playbook_dir")),
    "roles_path": (Setting.paths, ("ROLES_PATH", "defaults.roles_path")),
    "collections_path": (
        Setting.paths,
        ("COLLECTIONS_PATH", "COLLECTIONS_PATHS", "defaults.collections_path", "defaults.collections_paths"),
    ),
    "library": (Setting.paths, ("LIBRARY", "defaults.library")),
    "inventory_plugins": (Setting.words, ("INVENTORY_ENABLED", "inventory.enable_plugins")),
    "ignored_endings": (
        Setting.words,
        ("INVENTORY_IGNORE", "inventory.ignore_extensions", "defaults.inventory_ignore_extensions"),
    ),
    "ignored_patterns": (
        Setting.words,
        ("INVENTORY_IGNORE_REGEX", "inventory.ignore_patterns", "defaults.inventory_ignore_patterns"),
    ),
    "remote_user": (_text, ("REMOTE_USER", "defaults.remote_user")),
    "become": (Setting.flag, ("BECOME", "privilege_escalation.become")),
    "become_user": (_text, ("BECOME_USER", "privilege_escalation.become_user")),
    "force_handlers": (Setting.flag, ("FORCE_HANDLERS", "defaults.force_handlers")),
    "any_errors_fatal": (Setting.flag, ("ANY_ERRORS_FATAL", "defaults.any_errors_fatal")),
    "ansible_managed": (_text, ("defaults.ansible_managed",)),
    "forks": (Setting.number, ("FORKS", "defaults.forks")),
    "tags": (Setting.words, ("RUN_TAGS", "tags.run")),
    "skip_tags": (Setting.words, ("SKIP_TAGS", "tags.skip")),
    "ask_pass": (Setting.flag, ("ASK_PASS", "defaults.ask_pass")),
    "ask_become_pass": (Setting.flag, ("BECOME_ASK_PASS", "privilege_escalation.become_ask_pass")),
    "password_file": (Setting.path, ("CONNECTION_PASSWORD_FILE", "defaults.connection_password_file")),
    "become_password_file": (Setting.path, ("BECOME_PASSWORD_FILE", "defaults.become_password_file")),
}


def _default_folders(file: ConfigFile) -> dict[str, Any]:
    """Return where Ansible looks by default, which is also where ansible-galaxy installs."""
    setting = file.get("HOME", "defaults.home")
    home = setting.path() if setting else Path(os.path.expanduser("~/.ansible"))
    system = Path("/usr/share/ansible")
    return {
        "roles_path": (home / "roles", system / "roles", Path("/etc/ansible/roles")),
        "collections_path": (home / "collections", system / "collections"),
        "library": (home / "plugins/modules", system / "plugins/modules"),
    }


def _plugin_folders(file: ConfigFile) -> tuple[Path, ...]:
    folders: list[Path] = []
    for kind in ("filter", "test", "lookup"):
        if setting := file.get(f"{kind.upper()}_PLUGINS", f"defaults.{kind}_plugins"):
            folders += setting.paths()
    return tuple(folders)


def _vault_ids(file: ConfigFile) -> tuple[str, ...]:
    ids = []
    if setting := file.get("VAULT_IDENTITY_LIST", "defaults.vault_identity_list"):
        for vault_id in setting.words():
            label, _, source = vault_id.rpartition("@")
            ids.append(vault_id if source == "prompt" else f"{label}@{setting.path_of(source)}")
    if setting := file.get("VAULT_PASSWORD_FILE", "defaults.vault_password_file"):
        ids.append(f"@{setting.path()}")
    setting = file.get("ASK_VAULT_PASS", "defaults.ask_vault_pass")
    if setting and setting.flag():
        ids.append("prompt")
    return tuple(ids)


def _without_skipping_host_keys(setting: Setting) -> tuple[str, bool]:
    """Return ssh's arguments without those that switch off the check of host keys, and whether there were any."""
    try:
        words = shlex.split(setting.text)
    except ValueError as error:
        raise bad_input(f"cannot split `{setting.name}`: {error}", setting.place, "close the quote") from None
    kept: list[str] = []
    for word in words:
        if not _SKIPS_HOST_KEYS.fullmatch(word.removeprefix("-o")):
            kept.append(word)
        elif kept[-1:] == ["-o"]:
            kept.pop()
    return shlex.join(kept), len(kept) < len(words)


def _connection_defaults(file: ConfigFile) -> dict[str, object]:
    defaults: dict[str, object] = {}
    if setting := file.get("REMOTE_PORT", "defaults.remote_port"):
        defaults["ansible_port"] = setting.number()
    if setting := file.get("PRIVATE_KEY_FILE", "defaults.private_key_file"):
        defaults["ansible_private_key_file"] = str(setting.path())
    if setting := file.get("TRANSPORT", "defaults.transport"):
        defaults["ansible_connection"] = setting.text
    if setting := file.get("PYTHON_INTERPRETER", "defaults.interpreter_python"):
        defaults["ansible_python_interpreter"] = setting.text
    for variable, names in _SSH_ARGUMENTS.items():
        if setting := file.get(*names):
            defaults[variable], _ = _without_skipping_host_keys(setting)
    return defaults


def _places_that_skip_host_keys(file: ConfigFile) -> tuple[Place, ...]:
    places = []
    in_file = ("ssh_connection.host_key_checking", "defaults.host_key_checking")
    setting = file.get("SSH_HOST_KEY_CHECKING", "HOST_KEY_CHECKING", *in_file)
    if setting and not setting.flag():
        places.append(setting.place)
    for names in _SSH_ARGUMENTS.values():
        if setting := file.get(*names):
            _, was_skipping = _without_skipping_host_keys(setting)
            if was_skipping:
                places.append(setting.place)
    return tuple(places)


def read_config(file: ConfigFile) -> AnsibleConfig:
    fields = _default_folders(file)
    for field, (read, names) in _FIELDS.items():
        if setting := file.get(*names):
            fields[field] = read(setting)
    return AnsibleConfig(
        path=file.path,
        plugin_folders=_plugin_folders(file),
        vault_ids=_vault_ids(file),
        skips_host_keys_at=_places_that_skip_host_keys(file),
        connection_defaults=_connection_defaults(file),
        **fields,
    )


def _other_inventory_plugin(setting: Setting) -> list[Problem]:
    """Return a problem if a plugin of the lab's own gets the first try at a file, which it may read in any way."""
    for word in setting.words():
        name = word.removeprefix("ansible.builtin.")
        if name in ("yaml", "ini") or "." in name:  # one from a collection reads only files that name it
            break
        if name not in _BUILT_IN_INVENTORY_PLUGINS:
            hint = (
                "set ANSIBLE_INVENTORY_ENABLED=yaml,ini to read inventories as plain files;"
                " `ansible-inventory -i FILE --list --yaml` prints such a copy"
            )
            return [Problem(f"the inventory plugin `{name}` cannot be run", (Citation(setting.place),), hint=hint)]
    return []


def unsupported_settings(file: ConfigFile) -> list[Problem]:
    """Return a problem for each setting that would change the result, and that we cannot follow."""
    problems = []
    for names, accepted, usual in _LIMITED:
        setting = file.get(*names)
        if setting is None:
            continue
        as_flag = parse_bool(setting.text)
        value = setting.text if as_flag is None else str(as_flag)
        if not re.fullmatch(accepted, value.lower()):
            message = f"`{setting.name} = {setting.text}` would change the result, and is not supported"
            hint = "remove it"
            if usual:
                hint += f', or override it for provision alone with ANSIBLE_{names[0]}="{usual}"'
            problems.append(Problem(message, (Citation(setting.place),), hint=hint))
    if setting := file.get(*_FIELDS["inventory_plugins"][1]):
        problems += _other_inventory_plugin(setting)
    if setting := file.get("VARS_PLUGINS", "defaults.vars_plugins"):
        for folder in setting.paths():
            problems += vars_plugins_in(folder)
    return problems


def vars_plugins_in(folder: Path) -> list[Problem]:
    """Return a problem for each plugin in the folder. Ansible would run them unasked, to get more variables."""
    problems = []
    for plugin in sorted(folder.glob("[!_]*.py")):
        cites = (Citation(Place(shown(plugin))),)
        hint = "put the variables that it gives in group_vars/ or host_vars/, and move it away"
        problems.append(Problem(f"the vars plugin `{plugin.stem}` cannot be run", cites, hint=hint))
    return problems
