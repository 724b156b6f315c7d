"""Wheel files, and the simple index that lists them."""

import base64
import hashlib
import html
import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ..sources import numbers, write


@dataclass
class Wheel:
    project: str
    version: str
    tag: str
    files: dict[str, str | bytes]
    metadata: Sequence[str] = ()

    @property
    def stem(self) -> str:
        return f"{self.project.replace('-', '_')}-{self.version}"

    @property
    def filename(self) -> str:
        return f"{self.stem}-{self.tag}.whl"

    def archive(self) -> bytes:
        info = f"{self.stem}.dist-info"
        metadata = [
            "Metadata-Version: 2.1",
            f"Name: {self.project}",
            f"Version: {self.version}",
            *self.metadata,
        ]
        files = {
            **self.files,
            f"{info}/METADATA": "\n".join(metadata) + "\n",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {self.tag}\n",
        }
        buffer, record = io.BytesIO(), ""
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as wheel:
            for name, content in files.items():
                body = content.encode() if isinstance(content, str) else content
                digest = base64.urlsafe_b64encode(hashlib.sha256(body).digest()).rstrip(b"=").decode()
                record += f"{name},sha256={digest},{len(body)}\n"
                wheel.writestr(name, body)
            wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
        return buffer.getvalue()


def tag(python: str, platform: str) -> str:
    name = f"cp{python.replace('.', '')}"
    flags = "mu" if python == "2.7" else "m" if numbers(python) < (3, 8) else ""
    return f"{name}-{name}{flags}-{platform}"


def extra(name: str, requirement: str) -> list[str]:
    return [f"Provides-Extra: {name}", f'Requires-Dist: {requirement}; extra == "{name}"']


def write_index(root: Path, pages: str, files: str, wheels: list[Wheel]) -> None:
    """`pages` and `files` are locations such as pypi.org/simple."""
    site = pages.partition("/")[0]
    folder = files.removeprefix(site) if files.startswith(site) else f"https://{files}"
    links: dict[str, list[str]] = {}
    for filename, wheel in {wheel.filename: wheel for wheel in wheels}.items():
        body = wheel.archive()
        write(root / files / filename, body)
        attributes = f'href="{folder}/{quote(filename)}#sha256={hashlib.sha256(body).hexdigest()}"'
        for line in wheel.metadata:
            if line.startswith("Requires-Python: "):
                attributes += f' data-requires-python="{html.escape(line.split()[1])}"'
        links.setdefault(wheel.project, []).append(f"<a {attributes}>{filename}</a>")
    for project, anchors in links.items():
        _write_page(root / pages / project / "index.html", anchors)


def write_flat_page(page: Path, paths: list[str]) -> None:
    """A page for pip's --find-links. It gives no hashes."""
    _write_page(page, [f'<a href="{quote(path)}">{path}</a>' for path in dict.fromkeys(paths)])


def _write_page(page: Path, anchors: list[str]) -> None:
    text = "".join(f"{anchor}<br/>\n" for anchor in anchors)
    write(page, f"<!DOCTYPE html>\n<html><body>\n{text}</body></html>\n")
