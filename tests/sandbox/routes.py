"""What the stand-in server has at a site and path."""

import html
import re
from pathlib import Path
from urllib.parse import quote

from . import relay
from .sources import data


class Routes:
    def __init__(self, published: Path, site_links: Path, real_wheels: bool) -> None:
        self.published = published
        self.site_links = site_links
        self.real_wheels = real_wheels
        self.table = data("sites")

    @property
    def sites(self) -> list[Path]:
        """Return the sites in the order in which they are searched. More may be added while the server runs."""
        return sorted(self.site_links.iterdir())

    def find(self, location: str) -> Path | bytes | relay.Download | None:
        """A file, a page or nothing, for a location such as pypi.org/simple/torch/."""
        original = self._original(location)
        found = _file(self.published, location) or _file(self.published, original) or self._unpublished(original)
        if isinstance(found, Path) and location.endswith("/"):
            return self._with_own_links(location, found)
        return found

    def is_folder(self, location: str) -> bool:
        return any((site / self._original(f"{location}/")).is_dir() for site in self.sites)

    def redirect(self, location: str) -> str | None:
        """Where a mirror sends a client for what it does not hold."""
        for prefix, target in self.table["redirects"].items():
            if location.startswith(prefix) and self._original(location) == location:
                return f"https://{target}{quote(location.removeprefix(prefix))}"
        return None

    def _original(self, location: str) -> str:
        for pattern, replacement in self.table["mirrors"].items():
            if match := re.match(pattern, location):
                location = match.expand(replacement) + location[match.end() :]
        return location

    def _unpublished(self, location: str) -> Path | bytes | relay.Download | None:
        relayed = location.startswith(tuple(self.table["relayed"]))
        if found := None if relayed and self.real_wheels else self._built(location):
            return found
        for prefix, source in self.table["own_index"].items():
            if location.startswith(prefix) and not (relayed and self.real_wheels):
                is_package = location.endswith(relay.PACKAGE_SUFFIXES)
                return relay.get(f"https://{source}{location.removeprefix(prefix)}") if is_package else None
        return relay.get(f"https://{location}") if relayed else None

    def _built(self, location: str) -> Path | bytes | None:
        folders = []
        for site in self.sites:
            if found := _file(site, location):
                return found
            if location.endswith("/") and (site / location).is_dir():
                folders.append(site / location)
        return _listing(folders) if folders else None

    def _with_own_links(self, location: str, page: Path) -> Path | bytes:
        for prefix, links in self.table["links"].items():
            if location.startswith(prefix):
                content = page.read_bytes()
                for kind, own in links.items():
                    content = content.replace(f'href="{self.table["files"][kind]}'.encode(), f'href="{own}'.encode())
                return content
        return page


def _file(root: Path, location: str) -> Path | None:
    path = root / (f"{location}index.html" if location.endswith("/") else location)
    return path if path.is_file() else None


def _listing(folders: list[Path]) -> bytes:
    names = set()
    for folder in folders:
        for path in folder.iterdir():
            ending = "/" if path.is_dir() else ""
            names.add(html.escape(path.name) + ending)
    links = "".join(f'<a href="{name}">{name}</a><br>\n' for name in sorted(names))
    return f"<html><body>\n{links}</body></html>\n".encode()
