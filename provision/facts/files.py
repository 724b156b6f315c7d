"""A file on a host, as the agent's `describe` and `find` report it."""

import base64
import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

# The time of a change that a plan has predicted, which is later than any real one.
FUTURE = math.inf


@dataclass(frozen=True, slots=True)
class FileInfo:
    """What is at a path, which may be nothing."""

    path: str
    kind: str = "absent"  # or file, directory, link or special
    mode: int = 0
    uid: int | None = None
    gid: int | None = None
    owner: str | None = None
    group: str | None = None
    size: int = 0
    inode: int = 0
    modified: float = 0  # the mtime
    changed: float = 0  # the ctime
    target: str | None = None  # what a link says
    resolved: str | None = None  # where a link leads in the end
    broken: bool = False  # it is a link to nothing
    content: bytes | None = None  # None unless it was asked for, and the file is within the size that was given
    checksum: str | None = None
    real_path: str | None = field(default=None, compare=False)  # if a folder on the way is a link

    @classmethod
    def of(cls, found: dict[str, Any]) -> "FileInfo":
        """Decode a result of the agent's `describe`, or one entry of a result of its `find`."""
        fields = dict(found)
        if "content" in found:
            fields["content"] = base64.b64decode(found["content"])
        return cls(**fields)

    @classmethod
    def all_of(cls, found: Iterable[dict[str, Any]]) -> list["FileInfo"]:
        """Decode a result of the agent's `find`."""
        return [cls.of(entry) for entry in found]

    @property
    def exists(self) -> bool:
        return self.kind != "absent"

    @property
    def text(self) -> str:
        """The content as text to edit. Bytes that are not UTF-8 survive the trip to text and back."""
        return (self.content or b"").decode(errors="surrogateescape")

    @property
    def printable_text(self) -> str:
        """The content as text to parse or show. Bytes that are not UTF-8 become replacement characters."""
        return (self.content or b"").decode(errors="replace")

    def holding(self, content: bytes | None) -> "FileInfo":
        """Return the file as it will be once this content is written to it. None stands for unknown content."""
        checksum = None if content is None else hashlib.sha256(content).hexdigest()
        size = len(content or b"")
        return replace(
            self, kind="file", content=content, checksum=checksum, size=size, modified=FUTURE, changed=FUTURE
        )


def joined_text(found: Iterable[dict[str, Any]]) -> str:
    """Return the text of all the files in a result of the agent's `find`, one after the other."""
    return "\n".join(file.printable_text for file in FileInfo.all_of(found))
