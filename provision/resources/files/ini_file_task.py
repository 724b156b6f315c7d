"""The `ini_file` task."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.edited_file import UsersEdit, split_lines
from provision.resources.state import State
from provision.transport.calls import Call

_BYTE_ORDER_MARK = "\ufeff"


class Setting(NamedTuple):
    """A line that sets an option, or would if it were not a comment."""

    value: str
    is_comment: bool


def _setting_in(line: str, option: str) -> Setting | None:
    match = re.fullmatch(rf"[ \t]*([#;]?)[ \t]*{re.escape(option)}[ \t]*(?:=[ \t]*(.*))?\n", line)
    if match is None:
        return None
    return Setting(match[2] or "", is_comment=bool(match[1]))


def _is_blank_or_comment(line: str) -> bool:
    return line.lstrip(" \t").startswith(("#", ";", "\n"))


def _sections(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Yield where each section starts and ends. The first is what comes before any heading."""
    headings = [index for index, line in enumerate(lines) if line.startswith("[")]
    yield from zip([0, *headings], [*headings, len(lines)], strict=True)


def _values_of(condition: dict[str, Any]) -> list[str]:
    if condition.get("value") is not None:
        return [str(condition["value"])]
    return [str(value) for value in condition.get("values") or ()]


@dataclass(frozen=True, kw_only=True)
class IniFile(UsersEdit):
    """Sets or removes an option of an INI file, or removes a section. The rest of the file stays as it is."""

    ansible_names: ClassVar[tuple[str, ...]] = ("community.general.ini_file",)
    section: str = arg("text", "The section. With none, the option goes before the first", "")
    section_has_values: Sequence[Any] = arg("any", "Options and values that the section must have", ())
    option: str = arg("text", "The option. With none, the task is about the whole section", "")
    value: str | None = arg("text", "Its value", None)
    values: tuple[str, ...] = arg("items", "Its values, each on a line of its own", ())
    state: str = arg("name", "Whether it should be there", "present", choices=("present", "absent"))
    exclusive_: bool = arg("bool", "Remove the option's other lines", True, aliases=("exclusive",))
    no_extra_spaces: bool = arg("bool", "Write no spaces around the =", False)
    ignore_spaces: bool = arg("bool", "Leave a line that differs only in the spaces around the =", False)
    allow_no_value: bool = arg("bool", "Allow an option with no = and no value", False)
    modify_inactive_option: bool = arg("bool", "Replace a line of the option's that is commented out", True)
    create: bool = arg("bool", "Make the file if it is missing", True)
    follow: bool = arg("bool", "If false, it is an error for `path` to be a link", True)

    def expand(self) -> Iterable[Resource]:
        self.exclusive("value", "values")
        self.check_validate()
        if self.state == "present" and not self._wanted_values and not self.allow_no_value:
            raise self.origin.error("the task needs `value` or `values`", "add one, or set `allow_no_value: true`")
        for condition in self.section_has_values:
            if not isinstance(condition, dict) or set(condition) - {"value", "values"} != {"option"}:
                hint = "write [{option: NAME, value: VALUE}]"
                raise self.origin.error("`section_has_values` is not a list of options with their values", hint)
        return [self]

    def if_missing(self) -> str:
        if not self.create:
            return "fail"
        return "create" if self.state == "present" else "skip"

    def reads(self) -> list[Call[Any]]:
        return [self.file_read] if self.follow else [self.file_read, self.describe(self.path)]

    def change(self, state: State) -> Change | None:
        if not self.follow and state.file(self.describe(self.path)).kind == "link":
            raise HostError(f"{self.path} is a link", hint="leave out `follow`, or remove the link with a `file` task")
        return super().change(state)

    @property
    def _wanted_values(self) -> list[str]:
        if self.value is not None:
            return [self.value]
        return list(dict.fromkeys(self.values))

    def _line(self, option: str, value: str | None) -> str:
        if value is None:
            return f"{option}\n"
        return f"{option}={value}\n" if self.no_extra_spaces else f"{option} = {value}\n"

    def _has_required_values(self, lines: list[str]) -> bool:
        for condition in self.section_has_values:
            settings = [_setting_in(line, str(condition["option"])) for line in lines]
            accepted = _values_of(condition)
            if not any(setting and (not accepted or setting.value in accepted) for setting in settings):
                return False
        return True

    def _find_section(self, lines: list[str]) -> tuple[int, int] | None:
        top, *named = _sections(lines)
        if not self.section:
            return top
        heading = re.compile(rf"\[\s*{re.escape(self.section.strip())}\s*\]")
        for start, end in named:
            if heading.match(lines[start]) and self._has_required_values(lines[start:end]):
                return start, end
        return None

    def _new_section(self) -> list[str]:
        lines = [f"[{self.section}]\n"]
        for condition in self.section_has_values:
            option = str(condition["option"])
            values = _values_of(condition)
            if option != self.option or not self.exclusive_:
                lines += [self._line(option, value) for value in values]
            if option != self.option and not values and self.allow_no_value:
                lines.append(self._line(option, None))
        return lines

    def _without_option(self, lines: list[str]) -> list[str]:
        kept = []
        for line in lines:
            setting = _setting_in(line, self.option)
            if not setting or setting.is_comment or not (self.exclusive_ or setting.value in self._wanted_values):
                kept.append(line)
        return kept

    def _with_option(self, section: list[str]) -> list[str]:
        lines = list(section)
        missing: list[str | None] = [*self._wanted_values] or [None]

        # First, a line that has a wanted value is kept, in the wanted spelling.
        others = []
        for index, line in enumerate(lines):
            setting = _setting_in(line, self.option)
            if not setting or (setting.is_comment and not self.modify_inactive_option):
                continue
            value = setting.value if self._wanted_values else None
            if value not in missing:
                others.append(index)
                continue
            missing.remove(value)
            is_same_but_for_spaces = not setting.is_comment and setting.value == (value or "")
            if not (self.ignore_spaces and is_same_but_for_spaces):
                lines[index] = self._line(self.option, None if self.allow_no_value and not value else value)

        # Then the option's other lines take the values that are missing, and any left over are removed.
        if self.exclusive_ and not self.allow_no_value:
            for index in others:
                lines[index] = self._line(self.option, missing.pop(0)) if missing else ""
            lines = [line for line in lines if line]

        # What is still missing goes after the section's last setting, since the comments below are about the next.
        end = len(lines)
        while end and _is_blank_or_comment(lines[end - 1]):
            end -= 1
        return [*lines[:end], *(self._line(self.option, value) for value in missing), *lines[end:]]

    def _edited(self, lines: list[str]) -> list[str]:
        span = self._find_section(lines)
        if span is None and self.state == "absent":
            return lines
        if span is None:
            start = len(lines)
            lines = lines + self._new_section()
            span = start, len(lines)

        start, end = span
        section = lines[start:end]
        if self.state == "absent":
            section = self._without_option(section) if self.option else []
        elif self.option:
            section = self._with_option(section)
        return [*lines[:start], *section, *lines[end:]]

    def edit(self, text: str) -> str:
        # As in Ansible, an edit leaves plain line endings and no byte order mark, and a new file has a blank line.
        plain = text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n") or "\n"
        edited = "".join(self._edited(split_lines(plain.removesuffix("\n") + "\n")))
        return text if edited == plain else edited


TASK = IniFile
