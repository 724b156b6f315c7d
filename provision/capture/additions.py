"""Works out what an inventory lacks of a host's description. Nothing in the inventory is changed or taken out."""

from collections.abc import Iterator
from typing import Any

from provision.capture.added_roles import AddedRoles
from provision.capture.comparison import Comparison, items
from provision.capture.findings import Variables
from provision.capture.unrecorded import added_by_hand
from provision.engine.host import Host
from provision.inventory.additions import Addition
from provision.inventory.yaml_text import inline
from provision.model import pip_spec
from provision.model.lock import HostLock
from provision.model.settings import EnvSpec
from provision.model.values import Template, as_typed
from provision.stack.envs.conda_homes import copies_of
from provision.stack.frameworks.registry import FRAMEWORKS, definition_of


def _is_same_export(declared: str, found: str) -> bool:
    """Compare two values as lists of folders, in which `~`, `$HOME` and `${HOME}` are the same."""

    def folders(value: str) -> set[str]:
        return {folder.replace("{", "").replace("}", "").replace("~", "$HOME") for folder in value.split(":")}

    return folders(found) <= folders(declared)


def _written_at(value: Any, path: tuple[str, ...]) -> Any:
    """Return what the inventory has at a path, or the first value on the way there that is not a mapping."""
    for name in path:
        if not isinstance(value, dict):
            break
        value = {as_typed(key): inner for key, inner in value.items()}.get(name)
    return value


class _AddedStack(Comparison):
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
        yield from items((*path, "conda"), new_from_conda)
        yield from items((*path, "pip"), [one for one in found.get("pip", ()) if pip_spec.key_of(one) in in_all])
        if new_from_conda:
            known = (*spec.channels, *self.settings.conda.channels)
            channels = [one for one in found.get("channels", ()) if one not in known]
            has_own_list = "channels" in (_written_at(self.written, path) or ())
            if channels and not has_own_list:  # a list in the inventory takes the place of the environment file's
                channels = [*spec.channels, *channels]
            yield from items((*path, "channels"), channels)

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
            by_account = found if isinstance(found, dict) else dict.fromkeys(self._exporting_accounts, found)
            if not declared and set(by_account) == set(self.settings.accounts(login)):
                yield Addition(("shell_exports", name), found)
                continue
            for account, value in by_account.items():
                if account not in declared and None not in declared:
                    yield Addition(("shell_exports", name, account), value)
                elif not _is_same_export(declared.get(account, declared.get(None, "")), value):
                    self.note_other_value(f"{account}'s {name}", value)

    @property
    def _exporting_accounts(self) -> list[str]:
        """The accounts that an export with one value for all was found in."""
        names = list(self.found.get("gpu_users", [self.host.facts.login]))
        for entry in self.found.get("envs", {}).values():
            names += entry.get("users", ())
        for value in self.found.get("shell_exports", {}).values():
            names += value if isinstance(value, dict) else ()
        return [name for name in dict.fromkeys(names) if name != "root"]

    def additions(self) -> list[Addition]:
        return [*self._stack(), *self._envs(), *self._exports()]


def _has_a_place_for(addition: Addition, written: Variables) -> bool:
    parent = _written_at(written, addition.path[:-1])
    is_template = isinstance(_written_at(written, addition.path), Template)
    return (parent is None or isinstance(parent, dict)) and not is_template


def additions_for(host: Host, found: Variables, entry: HostLock | None, notes: list[str]) -> list[Addition]:
    """Return what can be written into the inventory. The user is told of the rest, in `notes`."""
    stack = _AddedStack(host, found, entry, notes)
    additions = []
    for addition in (*stack.additions(), *AddedRoles(host, found, entry, notes).additions()):
        if _has_a_place_for(addition, stack.written):
            additions.append(addition)
        else:
            where = ".".join(addition.path)
            notes.append(
                f"add {inline(addition.value)} to `{where}` by hand, since a template or a short form is there"
            )
    return additions
