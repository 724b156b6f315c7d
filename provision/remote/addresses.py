"""What the controller and the agent share about downloads. Unlike the code that downloads, it is quick to import."""

import urllib.parse

# A request with this header is for a file that must come from its own address, never from a mirror's copy.
NO_MIRROR = "Provision-No-Mirror"
GONE = -1  # in place of the size of a file that its source does not have


def site_of(url: str) -> str:
    """Return a URL's host, with its port unless that is 80 or 443."""
    site = urllib.parse.urlsplit(url).netloc.rpartition("@")[2].lower()
    host, _, port = site.rpartition(":")
    return host if port in ("80", "443") else site
