"""PyTorch's index also lists the wheels that torch needs: gigabytes that a PyPI mirror has too, and may give faster.

Where PyPI has a mirror, PyTorch's source names it as `also_on`, and lists as `own_projects` those that only it has.
"""

import html
import re
import urllib.parse
from typing import Any, Dict, NamedTuple

from provision.remote.store import Store, decoded
from provision.remote.transfer import NotFetched

# The opening tag of a link, whose quoted attributes may hold a ">".
_LINK_TAG = re.compile(r"""(?i)<a\s(?:"[^"]*"|'[^']*'|[^>"'])*>""")
_HREF = re.compile(r"""(?i)\bhref=["']([^"']*)["']""")
# The path of a project's page, such as /cu128/nvidia-cublas-cu12/.
_PROJECT_PAGE = re.compile(r"/.+/([^/]+)/")

# `digest` is the address's fragment, such as "sha256=...". Each field is "" if the link lacks it.
_Target = NamedTuple("_Target", [("address", str), ("file_name", str), ("digest", str)])


def _target_of(tag: str) -> _Target:
    href = _HREF.search(tag)
    address = html.unescape(href.group(1)) if href else ""
    parts = urllib.parse.urlsplit(address)
    file_name = urllib.parse.unquote(parts.path.rpartition("/")[2])
    return _Target(address, file_name, parts.fragment)


def _with_address(tag: str, address: str) -> str:
    before, _old_address, after = _HREF.split(tag, maxsplit=1)
    return '{}href="{}"{}'.format(before, html.escape(address), after)


def _tags_on_mirror(store: Store, url: str) -> Dict[str, str]:
    """Return the tag of each link on a page, by file name, with its address made absolute."""
    try:
        file, notes = store.open_index(url)
    except NotFetched:
        return {}
    with file:
        page = decoded(file, notes).read().decode(errors="replace")
    tags = {}
    for tag in _LINK_TAG.findall(page):
        target = _target_of(tag)
        if target.file_name:
            tags[target.file_name] = _with_address(tag, urllib.parse.urljoin(notes["final"], target.address))
    return tags


def with_links_to_pypi_mirror(store: Store, url: str, page: str) -> str:
    """On a project's page of PyTorch's index, point each link at the PyPI mirror if that has the very same file.

    Any other page is returned as it is.
    """
    location = store.sites.locate(url)
    if not location or not location.source.get("also_on"):
        return page
    project = _PROJECT_PAGE.fullmatch(location.path)
    if not project or project.group(1) in location.source["own_projects"]:
        return page
    mirrors_tags = _tags_on_mirror(store, "{}/{}/".format(location.source["also_on"], project.group(1)))

    def replacement(match: Any) -> str:
        tag = str(match.group())
        target = _target_of(tag)
        mirrors_tag = mirrors_tags.get(target.file_name)
        if mirrors_tag is None:
            return tag
        if target.digest and target.digest != _target_of(mirrors_tag).digest:
            return tag
        return mirrors_tag

    return _LINK_TAG.sub(replacement, page)
