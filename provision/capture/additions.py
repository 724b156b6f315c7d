"""Works out what an inventory lacks of a host's description. Nothing in the inventory is changed or taken out."""

from collections.abc import Iterable, Iterator
from typing import Any

from provision import remote
from provision.capture.findings import Variables
from provision.capture.unrecorded import added_by_hand
from provision.engine.host import Host
from provision.inventory.additions import Addition, as_list
from provision.model import pip_spec
from provision.model.driver_names import matches_any
from provision.model.errors import Citation
from provision.model.lock import HostLock
from provision.model.module_options import split_options
from provision.model.our_files import DRIVER_PIN
from provision.model.settings import OPTIONAL_ROLES, EnvSpec
from provision.model.ssh_keys import key_in
from provision.model.values import NOWHERE, Template, as_typed
from provision.stack.envs.conda_homes import copies_of
from provision.stack.frameworks.registry import FRAMEWORKS, definition_of
from provision.tasks.load import BUNDLED, load_role
from provision.transport.calls import Call


def _items(path: tuple[str, ...], values: Iterable[Any]) -> list[Addition]:
    return [Addition(path, value, is_item=True) for value in values]


class Additions:
    """Compares what was `found` on a host with its inventory. What differs and cannot be added goes into `notes`."""

    def __init__(self, host: Host, found: Variables, entry: HostLock | None, notes: list[str]) -> None:
        self.host = host
        self.found = found
        self.entry = entry
        self.notes = notes
        self.settings = host.target.settings
        self.written = host.target.inventory.variables(host.name)

    def _differs(self, what: str, value: Any) -> None:
        self.notes.append(f"{what} is {value} on the host; edit the inventory, or a rebuild will not have that")

    def _is_gone(self, what: str) -> None:
        self.notes.append(f"{what} is in the inventory and not on the host; take it out, or a rebuild brings it back")

    # Envs.

    def _new_packages(self, spec: EnvSpec, found: Variables) -> Iterator[Addition]:
        """A package that only some accounts have added goes into the lock alone, which has each account's copy."""
        copies = [copy for copy in copies_of(self.settings, self.host.facts, spec) if copy.installed]
        by_copy = [set(added_by_hand(self.host, copy, self.entry)) for copy in copies]
        in_all = set.intersection(*by_copy) if by_copy else set()
        path = ("envs", spec.name)
        for name in FRAMEWORKS:
            definition = definition_of(name)
            is_new = in_all.intersection([*definition.pip_names, *definition.conda_names])
            if name in found and is_new and not spec.framework(name):
                yield Addition((*path, name), found[name])
        new_from_conda = [name for name in found.get("conda", ()) if name in in_all]
        yield from _items((*path, "conda"), new_from_conda)
        yield from _items((*path, "pip"), [one for one in found.get("pip", ()) if pip_spec.key_of(one) in in_all])
        if new_from_conda:
            known = (*spec.channels, *self.settings.conda.channels)
            yield from _items((*path, "channels"), [one for one in found.get("channels", ()) if one not in known])

    def _to_declared_env(self, spec: EnvSpec, found: Variables) -> Iterator[Addition]:
        yield from self._new_packages(spec, found)
        for name, value in found.get("variables", {}).items():
            if name not in spec.variables and name != "CUDA_HOME":
                yield Addition(("envs", spec.name, "variables", name), value)

    def _envs(self) -> Iterator[Addition]:
        login = self.host.facts.login
        declared = {spec.name: spec for spec in self.settings.envs}
        default_users = [login] if self.settings.gpu_users is None else list(self.settings.gpu_users)
        for name, found in self.found.get("envs", {}).items():
            entry = dict(found)
            users = entry.pop("users", self.found.get("gpu_users", [login]))
            if name not in declared:
                has_own_users = "venv" in entry or (users != default_users and not entry.get("shared"))
                yield Addition(("envs", name), entry | {"users": users} if has_own_users else entry)
            elif not declared[name].absent:
                yield from self._to_declared_env(declared[name], entry)

    def _stack(self) -> Iterator[Addition]:
        if "conda" in self.found and "conda" not in self.written and "envs" in self.found:
            yield Addition(("conda",), self.found["conda"])
        locked = [toolkit.version for toolkit in self.entry.toolkits] if self.entry else None
        for version in self.host.facts.toolkit_versions:
            if locked is not None and version not in locked:
                self.notes.append(f"CUDA {version} is on the host and not in the lock; to keep it, add it to `cuda`")

    def _exports(self) -> Iterator[Addition]:
        login = self.host.facts.login
        for name, found in self.found.get("shell_exports", {}).items():
            declared = {export.account: export.value for export in self.settings.exports if export.name == name}
            by_account = found if isinstance(found, dict) else dict.fromkeys(self.exporting_accounts, found)
            if not declared and set(by_account) == set(self.settings.accounts(login)):
                yield Addition(("shell_exports", name), found)
                continue
            for account, value in by_account.items():
                if account not in declared and None not in declared:
                    yield Addition(("shell_exports", name, account), value)
                elif not is_same_export(declared.get(account, declared.get(None, "")), value):
                    self._differs(f"{account}'s {name}", value)

    @property
    def exporting_accounts(self) -> list[str]:
        """The accounts that an export with one value for all was found in."""
        names = list(self.found.get("gpu_users", [self.host.facts.login]))
        for entry in self.found.get("envs", {}).values():
            names += entry.get("users", ())
        for value in self.found.get("shell_exports", {}).values():
            names += value if isinstance(value, dict) else ()
        return [name for name in dict.fromkeys(names) if name != "root"]

    # The optional roles.

    def _mounts(self, declared: Variables) -> Iterator[Addition]:
        paths = [mount["path"] for mount in declared.get("list", ())]
        yield from _items(
            ("mounts_list",), [one for one in self.found.get("mounts_list", ()) if one["path"] not in paths]
        )

    def _note_lost_access(self, user: Variables) -> None:
        """Somebody may have taken a group or a key away on purpose, and a rebuild would give it back."""
        name = user["name"]
        found = self.found.get("accounts_users", {}).get(name)
        if found is None:
            if not user["locked"] and not self.host.agent.ask(Call(remote.probes.account, name=name)):
                self._is_gone(f"the account {name}")
            return
        for group in user["groups"]:
            if group not in (*found.get("groups", ()), found.get("group")):
                self._is_gone(f"{name}'s membership of {group}")
        keys_on_host = {key_in(line) for line in found.get("keys", ())}
        for line in user["authorized_keys"]:
            if key_in(line) not in keys_on_host:
                self._is_gone(f"{name}'s key that ends in {line[-24:]}")

    def _accounts(self, declared: Variables) -> Iterator[Addition]:
        groups = [group["name"] for group in declared.get("groups", ())]
        for name, entry in self.found.get("accounts_groups", {}).items():
            if name not in groups:
                yield Addition(("accounts_groups", name), entry)
        users = {user["name"]: user for user in declared.get("users", ())}
        if self.host.agent.is_root:
            for user in users.values():
                self._note_lost_access(user)
        for name, entry in self.found.get("accounts_users", {}).items():
            path = ("accounts_users", name)
            if name not in users:
                yield Addition(path, entry)
                continue
            user = users[name]
            known_keys = {key_in(line) for line in (*user["authorized_keys"], *user["revoked_keys"])}
            yield from _items((*path, "groups"), [one for one in entry.get("groups", ()) if one not in user["groups"]])
            yield from _items((*path, "keys"), [one for one in entry.get("keys", ()) if key_in(one) not in known_keys])
            if entry.get("state") == "locked" and not user["locked"]:
                yield Addition((*path, "state"), "locked")
            for key in ("uid", "shell", "home"):
                if key in entry and user[key] is None:
                    yield Addition((*path, key), entry[key])
                elif key in entry and user[key] != entry[key]:
                    self._differs(f"{name}'s {key}", entry[key])

    def _packages(self, declared: Variables) -> Iterator[Addition]:
        names = [spec.partition("=")[0] for spec in declared.get("apt", ())]
        for name in names:
            if not self.host.facts.version_of(name):
                self._is_gone(f"the package {name}")
        from_roles = []
        if DRIVER_PIN in self.host.facts.our_files:
            from_roles += ["gcc", "gcc-[0-9]*", "g++", "g++-[0-9]*", "make", "dkms"]
        if any(spec.venv for spec in self.settings.present_envs):
            from_roles += ["python3.*-venv", "python3.*-dev"]
        found = [name for name in self.found.get("packages_apt", ()) if not matches_any(name, from_roles)]
        yield from _items(("packages_apt",), [name for name in found if name not in names])

    def _docker(self, declared: Variables) -> Iterator[Addition]:
        for key, value in self.found.get("docker_settings", {}).items():
            if key not in declared.get("settings", ()):
                yield Addition(("docker_settings", key), value)

    def _gpu_settings(self, declared: Variables) -> Iterator[Addition]:
        for name in ("gpu_settings_power_limit", "gpu_settings_compute_mode"):
            if name in self.found and self.written.get(name) is None:
                yield Addition((name,), self.found[name])
            elif name in self.found and as_typed(self.written[name]).rstrip("Ww ") != as_typed(self.found[name]):
                self._differs(f"`{name}`", self.found[name])
        for module, options in self.found.get("gpu_settings_module_options", {}).items():
            own = declared.get("module_options", {}).get(module)
            if own is None:
                yield Addition(("gpu_settings_module_options", module), options)
            elif set(split_options(options)) - set(split_options(own)):
                self._differs(f"the list of {module}'s options", options)

    def _is_labs_own(self, role: str) -> bool:
        """Return whether the lab has another role, or other variables, by the names that ours has."""
        if role in self.settings.optional:
            return False
        is_bundled = load_role(Citation(NOWHERE, role), self.host.target.inventory.folder).folder.parent == BUNDLED
        return not is_bundled or any(name in self.written for name in OPTIONAL_ROLES.get(role, ()))

    def _optional_roles(self) -> Iterator[Addition]:
        by_role = {
            "mounts": self._mounts,
            "accounts": self._accounts,
            "packages": self._packages,
            "docker": self._docker,
            "gpu_settings": self._gpu_settings,
        }
        running = [role.name for role in self.host.target.play.roles]
        for role in dict.fromkeys([*self.found.get("extra_roles", ()), *self.settings.optional]):
            if self._is_labs_own(role):
                self.notes.append(f"nothing is recorded for the `{role}` role, since its names have another use here")
                continue
            additions = list(by_role[role](self.settings.optional.get(role, {}))) if role in by_role else []
            if role not in running and (additions or role != "packages"):
                yield Addition(("extra_roles",), role, is_item=True)
            yield from additions

    def _has_a_place_for(self, addition: Addition) -> bool:
        """Return whether the inventory has nothing but mappings on the way, and no template at the end."""
        value: Any = self.written
        for name in addition.path:
            if value is not None and not isinstance(value, dict):
                return False
            value = {as_typed(key): inner for key, inner in (value or {}).items()}.get(name)
        return not any(isinstance(item, Template) for item in as_list(value)[:1] if not isinstance(value, list))

    def all(self) -> list[Addition]:
        additions = []
        for addition in (*self._stack(), *self._envs(), *self._exports(), *self._optional_roles()):
            if self._has_a_place_for(addition):
                additions.append(addition)
            else:
                self.notes.append(f"add {addition.value} to `{'.'.join(addition.path)}` by hand: it is not written out")
        return additions


def is_same_export(declared: str, found: str) -> bool:
    """Compare two values as lists of folders, in which `~`, `$HOME` and `${HOME}` are the same."""

    def folders(value: str) -> set[str]:
        return {folder.replace("{", "").replace("}", "").replace("~", "$HOME") for folder in value.split(":")}

    return folders(found) <= folders(declared)
