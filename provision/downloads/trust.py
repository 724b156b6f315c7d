"""Decides where to take a file from that root will install, or that will be trusted as a key.

A mirror's copy is taken only against a digest from the tables, the lock or the inventory. With none, the file comes
from its publisher over HTTPS. Packages need none of this, since apt checks them against a key that came this way.
"""

from typing import TYPE_CHECKING

from provision.downloads.session import Session
from provision.downloads.staging import DIGEST_HINT, digest_advice, file_name
from provision.model.errors import HostError

if TYPE_CHECKING:
    from provision.remote.sites import Sites


def trusted_source(session: Session, source: str, digest: str | None = None) -> str:
    """Return the address to fetch in place of `source`, which is a URL or a file on the controller."""
    network = session.network
    if "://" not in source:
        return source
    if digest or network.known_digest(source):
        return source

    publisher_url = _url_at_publisher(network.sites, source)
    if publisher_url and publisher_url.startswith("https://"):
        network.taken_from_publisher.add(publisher_url)
        return publisher_url
    if source.startswith(("http://", "ftp://")):
        message = f"{file_name(source)} would be installed as root, and anyone on the way could replace it"
        raise HostError(message, [f"{source} is not HTTPS", digest_advice(source)], DIGEST_HINT)
    return source


def _url_at_publisher(sites: "Sites", url: str) -> str | None:
    """Return the publisher's own URL for a file on a mirror, or None if `url` is not on a mirror that we know."""
    located = sites.locate(url)
    if not located or sites.is_makers(url):
        return None
    route, path = located
    # A publisher may have several addresses. One that the inventory has chosen is the likeliest to be in reach.
    for address in route["order"]:
        if address in route["makers"]:
            return f"{address}{path}"
    return f"{route['makers'][0]}{path}"
