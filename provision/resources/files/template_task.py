"""The `template` task."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from provision.model import vault
from provision.model.change import Change
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.delivery import Delivery
from provision.resources.state import State

_DELIMITERS = [f"{tag}_{end}_string" for tag in ("block", "variable", "comment") for end in ("start", "end")]
# In YAML's single quotes, or with none, these arrive with their backslashes.
_LINE_ENDS = {r"\n": "\n", r"\r": "\r", r"\r\n": "\r\n"}


@dataclass(frozen=True, kw_only=True)
class Template(Delivery):
    """Writes a file from a Jinja template."""

    is_in_ansible: ClassVar[bool] = True
    src: str = arg("text", "A file in the role's templates/")
    trim_blocks: bool = arg("bool", "Drop the newline after a {% %} tag", True)
    lstrip_blocks: bool = arg("bool", "Drop the spaces before a {% %} tag that starts its line", False)
    variable_start_string: str | None = arg("text", "What stands for {{", None)
    variable_end_string: str | None = arg("text", "What stands for }}", None)
    block_start_string: str | None = arg("text", "What stands for {%", None)
    block_end_string: str | None = arg("text", "What stands for %}", None)
    comment_start_string: str | None = arg("text", "What stands for {#", None)
    comment_end_string: str | None = arg("text", "What stands for #}", None)
    newline_sequence: str = arg("text", r"The line ending: \n, \r or \r\n", r"\n")
    output_encoding: str = arg("encoding", "The encoding of the file on the host", "utf-8")
    rendered: bytes = field(default=b"", repr=False)  # filled in by `expand`

    @property
    def _jinja_options(self) -> dict[str, Any]:
        """The options that are not as by default."""
        options = {name: getattr(self, name) for name in _DELIMITERS if getattr(self, name)}
        if not self.trim_blocks:
            options["trim_blocks"] = False
        if self.lstrip_blocks:
            options["lstrip_blocks"] = True
        line_end = _LINE_ENDS.get(self.newline_sequence, self.newline_sequence)
        if line_end not in _LINE_ENDS.values():
            raise self.origin.error("`newline_sequence` is not a line ending", r"write \n, \r or \r\n")
        if line_end != "\n":
            options["newline_sequence"] = line_end
        return options

    def expand(self) -> Iterable[Resource]:
        self.check_validate()
        source = self.origin.find(self.src, "templates").path
        try:
            rendered = self.origin.render(source, self._jinja_options).encode(self.output_encoding)
        except UnicodeEncodeError:
            message = f"`{self.src}` gives a character that {self.output_encoding} lacks"
            raise self.origin.error(message, "correct `output_encoding`") from None
        return [replace(self, rendered=rendered, mode=self.mode_for(source), is_secret=vault.is_encrypted_file(source))]

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.src)

    def change(self, state: State) -> Change | None:
        return self.deliver(state, self.rendered)


TASK = Template
