"""What the variables of the optional roles lack of a host's description."""

from collections.abc import Iterator

from provision import remote
from provision.capture.comparison import Comparison, items
from provision.capture.findings import Variables
from provision.inventory.additions import Addition
from provision.model.driver_names import matches_any
from provision.model.errors import Citation
from provision.model.module_options import split_options
from provision.model.our_files import DRIVER_PIN
from provision.model.settings import OPTIONAL_ROLES
from provision.model.ssh_keys import key_in
from provision.model.values import NOWHERE, as_typed
from provision.transport.calls import Call


class AddedRoles(Comparison):
    def _mounts(self, declared: Variables) -> Iterator[Addition]:
        paths = [mount["path"] for mount in declared.get("list", ())]
        yield from items(
            ("mounts_list",), [one for one in self.found.get("mounts_list", ()) if one["path"] not in paths]
        )

    def _note_lost_access(self, user: Variables) -> None:
        """Somebody may have taken a group or a key away on purpose, and a rebuild would give it back."""
        name = user["name"]
        found = self.found.get("accounts_users", {}).get(name)
        if found is None:
            if not user["locked"] and not self.host.agent.ask(Call(remote.probes.account, name=name)):
                self.note_missing(f"the account {name}")
            return
        for group in user["groups"]:
            if group not in (*found.get("groups", ()), found.get("group")):
                self.note_missing(f"{name}'s membership of {group}")
        keys_on_host = {key_in(line) for line in found.get("keys", ())}
        for line in user["authorized_keys"]:
            if key_in(line) not in keys_on_host:
                self.note_missing(f"{name}'s key that ends in {line[-24:]}")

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
            yield from items((*path, "groups"), [one for one in entry.get("groups", ()) if one not in user["groups"]])
            yield from items((*path, "keys"), [one for one in entry.get("keys", ()) if key_in(one) not in known_keys])
            if entry.get("state") == "locked" and not user["locked"]:
                yield Addition((*path, "state"), "locked")
            for key in ("uid", "shell", "home", "home_mode"):
                if key in entry and user[key] is None:
                    yield Addition((*path, key), entry[key])
                elif key in entry and user[key] != entry[key]:
                    self.note_other_value(f"{name}'s {key}", entry[key])

    def _packages(self, declared: Variables) -> Iterator[Addition]:
        names = [spec.partition("=")[0] for spec in declared.get("apt", ())]
        for name in names:
            if not self.host.facts.version_of(name):
                self.note_missing(f"the package {name}")
        from_roles = []
        if DRIVER_PIN in self.host.facts.our_files:
            from_roles += ["gcc", "gcc-[0-9]*", "g++", "g++-[0-9]*", "make", "dkms"]
        if any(spec.venv for spec in self.settings.present_envs):
            from_roles += ["python3.*-venv", "python3.*-dev"]
        found = [name for name in self.found.get("packages_apt", ()) if not matches_any(name, from_roles)]
        yield from items(("packages_apt",), [name for name in found if name not in names])

    def _docker(self, declared: Variables) -> Iterator[Addition]:
        for key, value in self.found.get("docker_settings", {}).items():
            if key not in declared.get("settings", ()):
                yield Addition(("docker_settings", key), value)

    def _gpu_settings(self, declared: Variables) -> Iterator[Addition]:
        for name in ("gpu_settings_power_limit", "gpu_settings_compute_mode"):
            if name in self.found and self.written.get(name) is None:
                yield Addition((name,), self.found[name])
            elif name in self.found and as_typed(self.written[name]).rstrip("Ww ") != as_typed(self.found[name]):
                self.note_other_value(f"`{name}`", self.found[name])
        for module, options in self.found.get("gpu_settings_module_options", {}).items():
            own = declared.get("module_options", {}).get(module)
            if own is None:
                yield Addition(("gpu_settings_module_options", module), options)
            elif set(split_options(options)) - set(split_options(own)):
                self.note_other_value(f"the list of {module}'s options", options)

    def _is_labs_own(self, role: str) -> bool:
        """Return whether the lab has another role, or other variables, by the names that ours has."""
        if role in self.settings.optional:
            return False
        is_bundled = self.host.target.playbook.library.role(Citation(NOWHERE, role)).is_bundled
        return not is_bundled or any(name in self.written for name in OPTIONAL_ROLES.get(role, ()))

    def additions(self) -> Iterator[Addition]:
        by_role = {
            "mounts": self._mounts,
            "accounts": self._accounts,
            "packages": self._packages,
            "docker": self._docker,
            "gpu_settings": self._gpu_settings,
        }
        running = [role.name for role in self.host.target.playbook.roles]
        for role in dict.fromkeys([*self.found.get("extra_roles", ()), *self.settings.optional]):
            if self._is_labs_own(role):
                self.notes.append(f"nothing is recorded for the `{role}` role, since its names have another use here")
                continue
            additions = list(by_role[role](self.settings.optional.get(role, {}))) if role in by_role else []
            if role not in running and (additions or role != "packages"):
                yield Addition(("extra_roles",), role, is_item=True)
            yield from additions
