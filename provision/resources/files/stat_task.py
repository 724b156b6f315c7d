"""The `stat` task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.model.paths import is_within
from provision.resources.arguments import arg
from provision.resources.files.probe import ALGORITHMS, FileProbe, is_untouched
from provision.resources.state import State
from provision.transport.calls import Call


@dataclass(frozen=True, kw_only=True)
class Stat(FileProbe):
    """Looks at a path. The result has `stat`, with `exists`, `isdir`, `mode`, `checksum` and Ansible's other keys."""

    path: str = arg("any_path", "The path on the host", aliases=("dest", "name"))
    follow: bool = arg("bool", "Look at a link's target", False)
    get_checksum: bool = arg("bool", "Hash a file's contents", True)
    checksum_algorithm: str = arg("name", "The hash", "sha1", aliases=("checksum", "checksum_algo"), choices=ALGORITHMS)
    get_md5: bool = arg("bool", "Also give `md5`, as Ansible did before 2.9", False)
    get_mime: bool = arg("bool", "Ask `file` for the media type", True, aliases=("mime", "mime_type", "mime-type"))
    get_attributes: bool = arg("bool", "Ask `lsattr` for the flags", True, aliases=("attr", "attributes"))

    @property
    def subject(self) -> str:
        return self.path

    def _read(self, checksum: str | None) -> Call[Any]:
        call = Call(
            remote.listings.path_status,
            path=self.path,
            follow=self.follow,
            checksum=checksum,
            mime=self.get_mime,
            flags=self.get_attributes,
        )
        return call.as_account(self.account)

    @property
    def _status_read(self) -> Call[Any]:
        return self._read(self.checksum_algorithm if self.get_checksum else None)

    def reads(self) -> list[Call[Any]]:
        return [self._status_read]

    def returned(self, state: State) -> Mapping[str, Any]:
        status = dict(self.answer(state, self._status_read)["stat"])
        if self.get_md5 and status.get("isreg"):
            status["md5"] = self.answer(state, self._read("md5"))["stat"].get("checksum")
        return {"stat": status}

    def answer_holds(self, state: State) -> bool:
        answer = self.answer(state, self._status_read)
        if answer["stat"]["exists"]:
            return is_untouched(state, answer["names"])
        # What is missing stays so, unless a step makes it, something in it, or a link on the way to it.
        for name in answer["names"]:
            for path, predicted in state.files.items():
                if is_within(path, name) or (is_within(name, path) and predicted.kind == "link"):
                    return False
        return True


TASK = Stat
