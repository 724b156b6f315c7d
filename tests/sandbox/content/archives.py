"""File trees as plain values, and tar files of them."""

import io
import posixpath
import tarfile
from dataclasses import dataclass

MODIFIED = 1_700_000_000


@dataclass(frozen=True)
class Link:
    target: str


Tree = dict[str, str | bytes | Link]


def under(folder: str, tree: Tree) -> Tree:
    return {f"{folder}/{name}": content for name, content in tree.items()}


def tar(tree: Tree, compression: str = "gz", prefix: str = "", file_mode: int = 0o644) -> bytes:
    """Text that starts with #! becomes executable."""
    folders = set()
    for name in tree:
        while name := posixpath.dirname(name):
            folders.add(name)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", format=tarfile.GNU_FORMAT) as archive:
        for name in sorted({*folders, *tree}, key=lambda name: (isinstance(tree.get(name), Link), name)):
            entry, content, body = tarfile.TarInfo(prefix + name), tree.get(name), b""
            entry.mtime = MODIFIED
            if content is None:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            elif isinstance(content, Link):
                entry.type, entry.mode, entry.linkname = tarfile.SYMTYPE, 0o777, content.target
            else:
                body = content.encode() if isinstance(content, str) else content
                entry.size, entry.mode = len(body), 0o755 if body.startswith(b"#!") else file_mode
            archive.addfile(entry, io.BytesIO(body))
    return buffer.getvalue()
