"""The `script` task."""

import base64
import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from provision.model.change import CommandOutput
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.files.sources import content_of
from provision.resources.system.commands import Runs
from provision.transport.session import CommandFailed

_FIRST_WORD = re.compile(r"""(?s)\s*((?:"[^"]*"|'[^']*'|[^\s"'])+)(.*)""")

# The script arrives on standard input, so that it is in no log.
_RUN_FROM_INPUT = """\
folder=$(mktemp -d) || exit
trap 'rm -rf "$folder"' EXIT
base64 -d > "$folder"/{name} && chmod 700 "$folder"/{name} || exit
{interpreter} "$folder"/{name}{arguments}"""


@dataclass(frozen=True, kw_only=True)
class Script(Runs):
    """Sends a script from the role's files/ to the host, runs it, and removes it."""

    is_in_ansible: ClassVar[bool] = True
    cmd: str = arg("text", "The script and its arguments, which a shell reads; may be the task's bare text")
    executable: str | None = arg("text", "The program to run it with. By default, the one on its #! line", None)
    decrypt: bool = arg("bool", "Decrypt the script if ansible-vault has encrypted it", True)
    # `expand` fills these in.
    file_name: str = ""
    arguments: str = ""
    content: bytes = field(default=b"", repr=False)

    def expand(self) -> Iterable[Resource]:
        words = _FIRST_WORD.fullmatch(self.cmd)
        if not words:
            raise self.origin.error("the task names no script", "write `script: FILE ARGUMENTS`")
        [name] = shlex.split(words[1])
        source = self.origin.find(name, "files").path
        if not source.is_file():
            raise self.origin.error(f"`{name}` is not a file", "name the script itself")
        content = content_of(source, self.decrypt)
        return [replace(self, file_name=posixpath.basename(name), arguments=words[2].rstrip(), content=content)]

    @property
    def _interpreter(self) -> str:
        """Naming the program lets the script run where /tmp is mounted with noexec."""
        if self.executable:
            return self.executable
        if not self.content.startswith(b"#!"):
            return ""
        first_line = self.content[2:].partition(b"\n")[0].decode(errors="replace")
        return shlex.join(first_line.strip().split(maxsplit=1))

    @property
    def words(self) -> list[str]:
        return ["/bin/sh"]

    @property
    def script(self) -> str | None:
        name = shlex.quote(self.file_name)
        return _RUN_FROM_INPUT.format(name=name, interpreter=self._interpreter, arguments=self.arguments)

    @property
    def input(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def shown_text(self) -> str:
        return f"the script {self.cmd.strip()}"

    def failure(self, output: CommandOutput) -> CommandFailed:
        return CommandFailed(self.file_name, output.status, output.last_lines)


TASK = Script
