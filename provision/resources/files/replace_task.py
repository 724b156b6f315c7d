"""The `replace` task."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from provision.downloads.session import Session
from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.patterns import Pattern, SlowPattern, expand
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.edited_file import UsersEdit
from provision.resources.state import State


@dataclass(frozen=True, kw_only=True)
class Replace(UsersEdit):
    """Replaces every match of a regular expression in a text file."""

    is_in_ansible: ClassVar[bool] = True
    hint_if_missing: ClassVar[str] = "make it with an earlier task"
    regexp: str = arg("regex", "What to replace. `^` and `$` match at each line")
    replace: str = arg("text", "The new text, which may use groups such as \\1", "")
    after: str = arg("regex", "Only replace after the first match of this", "")
    before: str = arg("regex", "Only replace before a match of this: the next one with `after`, or else the last", "")

    def expand(self) -> Iterable[Resource]:
        self.check_validate()
        try:
            re.compile(self._section_pattern)
            re.sub(self.regexp, self.replace, "")
        except (re.error, IndexError) as error:
            hint = "write a backslash as \\\\, and a group as \\1 or \\g<1>"
            raise self.origin.error(f"the arguments of `replace` do not fit together: {error}", hint) from None
        return [self]

    def if_missing(self) -> str:
        return "fail"

    @property
    def _section_pattern(self) -> str:
        extent = ".*?" if self.after and self.before else ".*"
        return f"(?s){self.after}(?P<section>{extent}){self.before}"

    def _replaced(self, text: str) -> str:
        pieces = []
        position = 0
        for match in Pattern(self.regexp, multiline=True).matches(text):
            pieces += [text[position : match.start()], expand(match, self.replace)]
            position = match.end()
        return "".join([*pieces, text[position:]])

    def edit(self, text: str) -> str:
        try:
            if self.before and not self.after:  # a search from each position would take very long to fail
                section = Pattern(self._section_pattern).match(text)
            else:
                section = Pattern(self._section_pattern).search(text)
            if section is None:
                return text
            if section["section"] is None:
                raise HostError("`after` or `before` has a bare `|`", hint="put its choices in brackets, as in (a|b)")
            start, end = section.span("section")
            return text[:start] + self._replaced(text[start:end]) + text[end:]
        except SlowPattern as error:
            raise HostError(str(error), hint=error.hint) from None

    def remaining(self, session: Session, state: State) -> Change | None:
        # The new text may match `regexp` again, so only the attributes are checked.
        return self.attribute_change(state.file(self.file_read))


TASK = Replace
