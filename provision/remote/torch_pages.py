"""PyTorch's index also lists the wheels that torch needs, gigabytes of which a PyPI mirror has too."""

import html
import re
import urllib.parse
from typing import Dict, Tuple

from provision.remote.store import Store, decoded
from provision.remote.transfer import NotFetched

_LINK = re.compile(r"""(?i)<a\s(?:"[^"]*"|'[^']*'|[^>"'])*>""")
_ADDRESS = re.compile(r"""(?i)\bhref=["']([^"']*)["']""")


def _file_of(link: str) -> Tuple[str, str, str]:
    """Return a link's address, its file's name, and the digest that it gives."""
    found = _ADDRESS.search(link)
    address = html.unescape(found.group(1)) if found else ""
    parts = urllib.parse.urlsplit(address)
    return address, urllib.parse.unquote(parts.path.rpartition("/")[2]), parts.fragment


def _links_on_mirror(store: Store, url: str) -> Dict[str, str]:
    """Return a page's links by file name, each with a whole address."""
    try:
        file, notes = store.open(url, {"Accept": "text/html, */*;q=0.1", "Accept-Encoding": "gzip"}, lambda event: None)
    except NotFetched:
        return {}
    with file:
        page = decoded(file, notes).read().decode(errors="replace")
    links = {}
    for link in _LINK.findall(page):
        address, name, _ = _file_of(link)
        before, after = _ADDRESS.split(link, 1)[::2] if address else ("", "")
        links[name] = '{}href="{}"{}'.format(before, html.escape(urllib.parse.urljoin(notes["final"], address)), after)
    return links


def with_links_to_pypi_mirror(store: Store, url: str, page: str) -> str:
    """On a project's page of PyTorch's index, point each link at the PyPI mirror if that has the very same file."""
    found = store.sites.locate(url)
    if not found or not found[0].get("also_on"):
        return page
    project = re.fullmatch(r"/.+/([^/]+)/", found[1])
    if not project or project.group(1) in found[0]["own_projects"]:
        return page
    mirrored = _links_on_mirror(store, "{}/{}/".format(found[0]["also_on"], project.group(1)))

    def on_mirror(link: "re.Match[str]") -> str:
        _, name, digest = _file_of(link.group())
        if name and name in mirrored and digest in ("", _file_of(mirrored[name])[2]):
            return mirrored[name]
        return link.group()

    return _LINK.sub(on_mirror, page)
