"""The `slurp` task."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.facts.files import FileInfo
from provision.model.errors import TaskFailed
from provision.resources.arguments import arg
from provision.resources.files.attributes import EDIT_LIMIT, EDIT_LIMIT_MIB
from provision.resources.files.probe import FileProbe, is_untouched
from provision.resources.state import NotYet, State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Slurp(FileProbe):
    """Reads a file of up to 16 MiB. The result has its `content`, in base64."""

    src: str = arg("any_path", "The file on the host", aliases=("path",))

    @property
    def subject(self) -> str:
        return self.src

    @property
    def _file_read(self) -> Call[Any]:
        return Call(remote.files.describe, path=self.src, follow=True).as_account(self.account)

    @property
    def _content_read(self) -> Call[Any]:
        # This does not go by the file's size, which /proc and /sys do not tell.
        return Call(remote.listings.part_of_file, path=self.src, offset=0, size=EDIT_LIMIT + 1).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._file_read, self._content_read]

    def returned(self, state: State) -> Mapping[str, Any]:
        info = FileInfo.of(self.answer(state, self._file_read))
        if not info.exists:  # roles look for these words in `msg`
            raise TaskFailed(f"{self.src} does not exist", {"msg": f"File not found: {self.src}"})
        content = self.answer(state, self._content_read)
        if len(base64.b64decode(content)) > EDIT_LIMIT:
            message = f"{self.src} is larger than the {EDIT_LIMIT_MIB} MiB that `slurp` reads"
            raise TaskFailed(message, {"msg": message}, ["`fetch` copies a file of any size"])
        source = info.path if self.src.startswith("~") else self.src
        return {"content": content, "encoding": "base64", "source": source}

    def answer_holds(self, state: State) -> bool:
        state.load(self.reads())
        try:
            return is_untouched(state, [self.src, state.value(self._file_read)["path"]])
        except NotYet:  # an earlier step may let this account in
            return False


TASK = Slurp
