"""Wheel files, and the simple index that lists them."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ..sources import write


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


def write_index(root: Path, pages: str, files: str, wheels: list[Wheel]) -> None:
    """`pages` and `files` are locations such as pypi.org/simple."""
    links: dict[str, str] = {}
    for filename, wheel in {f"{wheel.stem}-{wheel.tag}.whl": wheel for wheel in wheels}.items():
        body = wheel.archive()
        write(root / files / filename, body)
        url = f"https://{files}/{quote(filename)}#sha256={hashlib.sha256(body).hexdigest()}"
        links[wheel.project] = links.get(wheel.project, "") + f'<a href="{url}">{filename}</a><br/>\n'
    for project, text in links.items():
        write(root / pages / project / "index.html", f"<!DOCTYPE html>\n<html><body>\n{text}</body></html>\n")
