"""What the stand-in server has at a site and path."""

import html
import re
from pathlib import Path

from . import relay
from .sources import data

PYPI_FILES = b"https://files.pythonhosted.org/packages/"


class Routes:
    def __init__(self, published: Path, sites: list[Path]) -> None:
        self.published = published
        self.sites = sites
        self.table = data("sites")

    def find(self, location: str) -> Path | bytes | None:
        """A file, a page or nothing, for a location such as pypi.org/simple/torch/."""
        original = self._original(location)
        found = (
            _file(self.published, location)
            or _file(self.published, original)
            or self._built(original)
            or self._relayed(original)
        )
        files_url = self.table["pypi_files"].get(location.partition("/")[0])
        if isinstance(found, Path) and files_url and original.startswith("pypi.org/simple/"):
            return found.read_bytes().replace(PYPI_FILES, files_url.encode())
        return found

    def is_folder(self, location: str) -> bool:
        return any((site / self._original(f"{location}/")).is_dir() for site in self.sites)

    def _original(self, location: str) -> str:
        for pattern, replacement in self.table["mirrors"].items():
            if match := re.match(pattern, location):
                return match.expand(replacement) + location[match.end() :]
        return location

    def _built(self, location: str) -> Path | bytes | None:
        for site in self.sites:
            if found := _file(site, location):
                return found
            if location.endswith("/") and (site / location).is_dir():
                return _listing(site / location)
        return None

    def _relayed(self, location: str) -> Path | None:
        if location.startswith(tuple(self.table["relayed"])):
            return relay.fetch(f"https://{location}")
        return None


def _file(root: Path, location: str) -> Path | None:
    path = root / (f"{location}index.html" if location.endswith("/") else location)
    return path if path.is_file() else None


def _listing(folder: Path) -> bytes:
    names = sorted(html.escape(path.name) + "/" * path.is_dir() for path in folder.iterdir())
    links = "".join(f'<a href="{name}">{name}</a><br>\n' for name in names)
    return f"<html><body>\n{links}</body></html>\n".encode()
