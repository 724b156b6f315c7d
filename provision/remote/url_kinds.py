"""What a URL says about the kind of file behind it."""

import re

from provision.remote.sites import Sites, bare

_PACKAGE = re.compile(r"\.(deb|whl|conda|zip|sh|tgz|tar\.(gz|bz2|xz|zst))$")
_NEVER_HTML = re.compile(r"(\.(deb|whl|conda|zip|sh|tgz|gz|bz2|xz|zst|sha256)|/InRelease|/repodata\.json)$")
_OPTIONAL_INDEX = re.compile(
    r"/(current_repodata\.json.*|repodata\.json\.\w+|repodata\.jlap|repodata_shards\..*|notices\.json|terms\.json)$"
    r"|/dists/.*/(i18n|cnf|dep11|by-hash)/"
)


def has_package_suffix(name: str) -> bool:
    """Return whether a text ends like the name of a package, an archive or an installer."""
    return bool(_PACKAGE.search(name))


def is_package(url: str) -> bool:
    """Return whether a URL is that of a package, an archive or an installer. One with a query is not."""
    return has_package_suffix(bare(url))


def is_never_html(url: str) -> bool:
    """Return whether a web page cannot be the right answer for this URL."""
    return bool(_NEVER_HTML.search(bare(url)))


def is_optional_index(url: str) -> bool:
    """Return whether this is a file that conda or apt asks for in case it exists, and does without."""
    return bool(_OPTIONAL_INDEX.search(bare(url)))


def is_immutable(sites: Sites, url: str) -> bool:
    """Return whether this URL always stands for the same bytes: a known source's package that is not a "latest"."""
    if not is_package(url) or not sites.locate(url):
        return False
    return "latest" not in url.rpartition("/")[2]
