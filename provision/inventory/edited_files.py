"""Changes to an inventory's files that give one host more, and no other host anything."""

import codecs
import stat
from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path

from provision.inventory.additions import Addition, KeyPath, path_to_key, with_addition, with_additions
from provision.inventory.ansible.sources import is_yaml
from provision.inventory.ansible.tree import Inventory
from provision.inventory.ansible.variable_folders import variable_files
from provision.inventory.text import read_text, shown
from provision.inventory.yaml_text import entry_lines
from provision.model.controller_files import replace_file
from provision.model.errors import Place, bad_input
from provision.model.vault import is_encrypted, was_encrypted


def _bytes_if_there(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


class EditedFile:
    """A file's text as it was and as it is to be. It is saved with the byte order mark and line ends that it had."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes = _bytes_if_there(path)
        self.before = read_text(path) if path.exists() else ""
        self.text = self.before
        self.is_private = False  # it gets a value from a file that others cannot read

    @property
    def is_editable(self) -> bool:
        """JSON has no comments, a text with NULs is in UTF-16 or UTF-32, and a script is not ours to change."""
        content = self._bytes or b""
        if is_encrypted(content) or content.startswith(b"#!"):
            return False
        return self.path.suffix != ".json" and b"\0" not in content

    @property
    def diff(self) -> str:
        name = shown(self.path)
        old_name = "/dev/null" if self._bytes is None else name
        lines = unified_diff(self.before.splitlines(), self.text.splitlines(), old_name, name, n=2, lineterm="")
        return "".join(f"{line}\n" for line in lines)

    def try_adding(self, additions: Sequence[Addition]) -> bool:
        """Make the additions to the text, and return whether that was possible."""
        if not self.is_editable:
            return False
        text = with_additions(self.text, additions)
        if text is None:
            return False
        self.text = text
        return True

    def refuse_if_changed_meanwhile(self) -> None:
        if _bytes_if_there(self.path) != self._bytes:
            raise bad_input("this file has changed since it was read", Place(shown(self.path)), "run this again")

    def save(self) -> None:
        original = self._bytes or b""
        line_end = "\r\n" if b"\r\n" in original else "\n"
        content = self.text.replace("\n", line_end).encode()
        mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
        self.path.parent.mkdir(exist_ok=True)
        if self.is_private:
            self.path.touch(0o600)
            self.path.chmod(0o600)
        replace_file(self.path, mark + content)


class InventoryEdits:
    """Collects the edits in memory. Nothing is written before `save`."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._files: dict[Path, EditedFile] = {}

    def file(self, path: Path) -> EditedFile:
        path = path.absolute()
        if path not in self._files:
            self._files[path] = EditedFile(path)
        return self._files[path]

    @property
    def changed(self) -> list[EditedFile]:
        return [file for file in self._files.values() if file.text != file.before]

    def save(self) -> None:
        for file in self.changed:
            file.refuse_if_changed_meanwhile()
        for file in self.changed:
            file.save()

    def _is_for_this_host_alone(self, host: str, variable: str) -> bool:
        if variable in self.inventory.hosts[host].vars:
            place = self.inventory.hosts[host].vars.places[variable]
            others = [other for other in self.inventory.hosts.values() if other.name != host]
            return all(other.vars.places.get(variable) != place for other in others)  # a range has one line for many
        group = self.inventory.group_that_sets(host, variable)
        return group is not None and self.inventory.members(group.name) == [host]

    def _where_it_is_written(self, host: str, variable: str) -> tuple[EditedFile, KeyPath] | None:
        """Return the file and the keys above a variable, if it is this host's alone and the file can be edited."""
        if not self._is_for_this_host_alone(host, variable):
            return None
        place = self.inventory.variables(host).places[variable]
        file = self.file(Path(place.file))
        is_ini = file.path == self.inventory.hosts[host].source and not is_yaml(file.path, file.before)
        if is_ini or not file.is_editable:
            return None
        path = path_to_key(file.before, variable, place.line or 0)
        return (file, path[:-1]) if path else None

    def _place_for_a_new_variable(self, host: str) -> tuple[EditedFile, KeyPath] | None:
        """Return the `vars` of a group that has just this host, as `init` and `capture` write one."""
        for group in reversed(self.inventory.groups_of(host)):
            for variable in group.vars:
                is_in_force = self.inventory.group_that_sets(host, variable) is group
                if is_in_force and (found := self._where_it_is_written(host, variable)):
                    return found
        return None

    def _hosts_own_file(self, host: str) -> EditedFile:
        folder = self.inventory.folder / "host_vars"
        for name in (host, f"{host}.yml", f"{host}.json"):
            if (folder / name).is_dir():
                files = list(variable_files(folder / name))
                return self.file(files[-1] if files else folder / name / "main.yaml")  # the last one wins
            if (folder / name).exists():
                return self.file(folder / name)
        return self.file(folder / f"{host}.yaml")

    def add(self, host: str, variable: str, additions: Sequence[Addition]) -> None:
        """Add to one of a host's variables. A value that other hosts share is copied into the host's own file."""
        variables = self.inventory.variables(host)
        if variable in variables and was_encrypted(variables.places[variable]):
            message = f"`{variable}` cannot be added to, since it is in an encrypted file"
            raise bad_input(message, variables.places[variable], "move it to a file that is not encrypted")
        value = {variable: variables.get(variable)}
        for addition in additions:
            value = with_addition(value, addition)
        whole = [Addition((variable,), value[variable])]

        if variable in variables:
            written = self._where_it_is_written(host, variable)
        else:
            written = self._place_for_a_new_variable(host)
            additions = whole
        if written:
            file, keys_above = written
            if file.try_adding([addition.under(keys_above) for addition in additions]):
                return

        own_file = self._hosts_own_file(host)
        if variable in variables and not Path(variables.places[variable].file).stat().st_mode & stat.S_IROTH:
            own_file.is_private = True
        if not own_file.try_adding(whole):
            lines = "\n".join(entry_lines(variable, value[variable], ""))
            raise bad_input(f"`{variable}` cannot be added to here", Place(shown(own_file.path)), f"write:\n{lines}")
