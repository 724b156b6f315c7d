"""The `sysctl` task."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.remote.commands import STATUS_NOT_FOUND
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource, Reversal
from provision.resources.file_edits import EditsFiles, FileEdit, FileEdits, change_of, edits_in, read_file, with_content
from provision.resources.files.edited_file import split_lines, with_lines_inserted
from provision.resources.state import NotYet, State
from provision.transport.calls import Call

_VALID_NAME = re.compile(r"\w[\w@:-]*([./][\w@:-]+)+")
_NUMBERS_FOR_WORDS = {
    **dict.fromkeys(("y", "yes", "on", "true", "t"), "1"),
    **dict.fromkeys(("n", "no", "off", "false", "f"), "0"),
}


@dataclass(frozen=True)
class _Work(FileEdits):
    running_value: str | None = None  # the one to replace, if the kernel's is to change


@dataclass(frozen=True, kw_only=True)
class Sysctl(EditsFiles):
    """Sets a kernel parameter, now and at each boot. A value that the kernel refuses never gets into the file."""

    ansible_names = ("ansible.posix.sysctl",)
    name: str = arg("name", "The parameter, such as vm.swappiness", aliases=("key",))
    value: str = arg("text", "Its value", "", ("val",))
    state: str = arg(
        "name",
        "`absent` removes the line; the value stays until a reboot",
        "present",
        choices=("present", "absent"),
    )
    sysctl_file: str = arg("path", "The file to write it in", "/etc/sysctl.conf")
    reload: bool = arg("bool", "After a change, load the whole file", True)
    sysctl_set: bool = arg("bool", "Set the running value even without `reload`", False)
    ignoreerrors: bool = arg("bool", "Go on if the kernel has no such parameter", False)

    @property
    def subject(self) -> str:
        return self.name

    def expand(self) -> Iterable[Resource]:
        name, value = self.name.strip(), self.value.strip()
        if not _VALID_NAME.fullmatch(name):
            raise self.origin.error(f"`{name}` is not a kernel parameter", "write it as `sysctl -a` shows it")
        if self.state == "present" and (not value or "\n" in value):
            raise self.origin.error("the task needs a `value`, on one line", "add it")
        return [replace(self, name=name, value=_NUMBERS_FOR_WORDS.get(value.lower(), value))]

    @property
    def _sets_running_value(self) -> bool:
        return self.state == "present" and (self.reload or self.sysctl_set)

    @property
    def _running_read(self) -> Call[Any]:
        return Call(remote.commands.run, argv=["sysctl", "-n", self.name])

    def reads(self) -> list[Call[Any]]:
        reads = [read_file(self.sysctl_file)]
        return [*reads, self._running_read] if self._sets_running_value else reads

    def _edited(self, text: str) -> str:
        """Return the file with one line for this parameter, or with none. The other lines stay as they are."""
        lines = []
        is_placed = self.state == "absent"
        new_line = f"{self.name}={self.value}\n"
        for line in split_lines(text):
            name, has_value, value = line.partition("=")
            if not has_value or name.strip() != self.name:
                lines.append(line)
            elif not is_placed:
                lines.append(line if value.strip() == self.value else new_line)
                is_placed = True
        return "".join(lines if is_placed else with_lines_inserted(lines, len(lines), [new_line]))

    def _wrong_running_value(self, state: State) -> str | None:
        if not self._sets_running_value:
            return None
        answer = state.value(self._running_read)
        if answer["status"] == STATUS_NOT_FOUND:
            raise NotYet("the host has no `sysctl` program", hint="install procps first")
        if answer["status"] and self.ignoreerrors:
            return None
        if answer["status"]:
            hint = "load its module first, or set `ignoreerrors: true`"
            raise NotYet(f"the kernel has no parameter {self.name}", answer["stderr"].splitlines(), hint)
        words = answer["stdout"].split()
        return None if words == self.value.split() else " ".join(words)

    def _file_change(self, state: State) -> Change | None:
        file = with_content(state.file(read_file(self.sysctl_file)))
        text = self._edited(file.text)
        return change_of([FileEdit.to_text(file, text)]) if text != file.text else None

    def change(self, state: State) -> Change | None:
        running = self._wrong_running_value(state)
        change = self._file_change(state)
        if running is not None:
            change = change or Change("~", "")
            summary = f"{self.name} {running} -> {self.value}"
            if change.path:
                summary += f", and in {change.path}"
            change = replace(change, summary=summary, actions=(*change.actions, "set", self.name, self.value))
        if change is None:
            return None
        details = (f"> then all of {self.sysctl_file} is loaded",) if self.reload else ()
        return replace(change, details=details, work=_Work(edits_in(change), running))

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        return change  # `read_file` has followed any link

    def footprint(self, change: Change) -> Footprint | None:
        footprint = super().footprint(change) or Footprint()
        old = change.work_as(_Work).running_value if change.work else None
        if old is None:
            return footprint
        # A parameter that went away with its module has nothing to be set back to.
        test = 'now=$(sysctl -n "$0") || exit 0; set -f; test "$(echo $now)" = "$1"'
        argv = ["sysctl", "-w", f"{self.name}={old}"]
        reversal = Reversal(f"set {self.name} back to {old}", argv, ["sh", "-c", test, self.name, old])
        return replace(footprint, reversals=(reversal,))

    def apply(self, session: Session, state: State, change: Change) -> None:
        if change.work_as(_Work).running_value is not None:
            _run_sysctl(session, ["-w", f"{self.name}={self.value}"])
        super().apply(session, state, change)
        if self.reload:
            options = ["-e"] if self.ignoreerrors else []
            _run_sysctl(session, [*options, "-p", self.sysctl_file])

    def remaining(self, session: Session, state: State) -> Change | None:
        """The kernel may round a value, or spell it otherwise."""
        return self._file_change(state)


def _run_sysctl(session: Session, arguments: list[str]) -> None:
    """Many versions of sysctl exit with status 0 when the kernel refuses a value."""
    lines = session.run_job(["sysctl", *arguments])
    refusals = [line for line in lines if line.startswith("sysctl: ") and "key" in line]
    if refusals:
        raise HostError("the kernel has refused a setting", refusals, "correct its value, or take it out")


TASK = Sysctl
