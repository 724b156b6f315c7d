"""The `modprobe` task."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.file_edits import EditsFiles, FileEdit, change_of, files_found, read_files, with_content
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_LOADED_AT_BOOT = read_files("/etc/modules-load.d/*.conf")
_OPTION_FILES = read_files("/etc/modprobe.d/*.conf")


@dataclass(frozen=True, kw_only=True)
class _AtBoot(EditsFiles):
    """The lines that load a module at each boot, with its options."""

    task: "Modprobe"

    @property
    def subject(self) -> str:
        return self.task.name

    def reads(self) -> list[Call[Any]]:
        return [_LOADED_AT_BOOT, _OPTION_FILES]

    def _edits(self, files: list[FileInfo], old_line: str, path: str, new_lines: str) -> list[FileEdit]:
        """Return edits that comment out the lines that match a pattern, and add new ones to the file at `path`."""
        by_path = {path: FileInfo(path)} | {file.path: file for file in files}
        edits = []
        for file in by_path.values():
            text = re.sub(old_line, r"#\g<0>", file.text)
            if file.path == path and new_lines:
                text = f"{text.rstrip()}\n{new_lines}".lstrip("\n")
            if text != file.text:
                edits.append(FileEdit.to_text(with_content(file), text))
        return edits

    def change(self, state: State) -> Change | None:
        name = self.task.name
        is_wanted = self.task.persistent == "present"
        any_spelling = re.sub(r"[-_]", "[-_]", name)
        edits = []

        lists = files_found(state, _LOADED_AT_BOOT)
        listing = rf"(?m)^ *{any_spelling} *(?:[#;].*)?$"
        if is_wanted != any(re.search(listing, file.text) for file in lists):
            edits += self._edits(lists, listing, f"/etc/modules-load.d/{name}.conf", f"{name}\n" if is_wanted else "")

        # As in Ansible, only the lines with a single option are this task's.
        option_files = files_found(state, _OPTION_FILES)
        option_line = rf"(?m)^options {any_spelling} (\w+=\S+) *(?:[#;].*)?$"
        wanted = self.task.params if is_wanted else ()
        if set(wanted) != {option for file in option_files for option in re.findall(option_line, file.text)}:
            new_lines = "".join(f"options {name} {option}\n" for option in wanted)
            edits += self._edits(option_files, option_line, f"/etc/modprobe.d/{name}.conf", new_lines)
        return change_of(edits)

    def returned(self, state: State) -> Mapping[str, Any]:
        return self.task.returned(state)


@dataclass(frozen=True, kw_only=True)
class Modprobe(Resource):
    """Loads or unloads a kernel module. A rollback unloads it again unless something has come to use it."""

    ansible_names = ("community.general.modprobe",)
    name: str = arg("name", "The module")
    state: str = arg("name", "Whether it should be loaded", "present", choices=("present", "absent"))
    params: tuple[str, ...] = arg("command", "Its options, as in `a=1 b=2`. A module that is loaded keeps its own", ())
    persistent: str = arg(
        "name",
        "Whether each boot loads it with those options; `disabled` leaves that as it is",
        "disabled",
        choices=("disabled", "present", "absent"),
    )

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        if not re.fullmatch(r"[\w-]+", self.name):
            raise self.origin.error(f"`{self.name}` is not a module's name", "give it as `lsmod` shows it")
        if self.persistent == "disabled":
            return [self]
        for option in self.params:
            if not re.fullmatch(r"\w+=\S+", option):
                raise self.origin.error(f"`{option}` cannot be made persistent", "write it as NAME=VALUE")
        return [self, _AtBoot(origin=self.origin, task=self)]

    @property
    def _sysfs_folder(self) -> str:
        return f"/sys/module/{self.name.replace('-', '_')}"

    @property
    def _folder_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self._sysfs_folder)

    @property
    def _dry_run(self) -> Call[Any]:
        """This prints nothing for a module that is built in, or is loaded under another name."""
        return Call(remote.commands.run, argv=["modprobe", "--dry-run", "--verbose", self.name])

    def reads(self) -> list[Call[Any]]:
        return [self._folder_read, self._dry_run] if self.state == "present" else [self._folder_read]

    def change(self, state: State) -> Change | None:
        is_loaded = state.file(self._folder_read).exists
        if is_loaded == (self.state == "present"):
            return None
        if is_loaded:
            is_the_driver = self.name.startswith("nvidia")
            return Change("-", f"unload {self.name}", actions=("unload", self.name), disruptive=is_the_driver)

        trial = state.value(self._dry_run)
        if trial["status"]:
            hint = "check its name, or install the package that has it first, such as linux-modules-extra"
            raise NotYet(f"the module {self.name} cannot be loaded", trial["stderr"].splitlines(), hint)
        if not trial["stdout"].strip():
            return None
        return Change("+", " ".join(["load", self.name, *self.params]), actions=("load", self.name, *self.params))

    def footprint(self, change: Change) -> Footprint | None:
        if self.state == "absent":
            reversal = Reversal(f"load {self.name}", ["modprobe", self.name], ["test", "-d", self._sysfs_folder])
        else:
            is_gone_or_in_use = ["sh", "-c", '! grep -qsx 0 "$0"', f"{self._sysfs_folder}/refcnt"]
            reversal = Reversal(f"unload {self.name}", ["modprobe", "--remove", self.name], is_gone_or_in_use)
        return Footprint(reversals=(reversal,))

    def predict(self, state: State, change: Change) -> None:
        state.will_exist(FileInfo(self._sysfs_folder, "directory" if self.state == "present" else "absent"))
        state.packages_will_change = True  # a module brings devices and parameters, as a package brings files

    def apply(self, session: Session, state: State, change: Change) -> None:
        if self.state == "present":
            session.run_job(["modprobe", "--", self.name, *self.params])
        else:
            session.run_job(["modprobe", "--remove", self.name])

    def returned(self, state: State) -> Mapping[str, Any]:
        return {"name": self.name, "params": " ".join(self.params), "state": self.state}


TASK = Modprobe
