"""Where to take a file from that root will install, or that will be trusted as a key.

A mirror's copy is taken only against a digest from the tables, the lock or the inventory. With none, the file comes
from its publisher over HTTPS. Packages need none of this, since apt checks them against a key that came this way.
"""

from provision.artifacts.network import Network
from provision.artifacts.staging import DIGEST_HINT, digest_advice, file_name
from provision.model.errors import HostError
from provision.transport.session import Session


def trusted_source(session: Session, source: str, digest: str | None = None) -> str:
    """Return the address to fetch in place of `source`, which is a URL or a file on the controller."""
    network = Network.of(session)
    if "://" not in source or digest or network.known_digest(source):
        return source
    found = network.sites.locate(source)
    if found and not network.sites.is_makers(source):
        route, path = found
        makers = [base for base in (*route["order"], *route["makers"]) if base in route["makers"]]
        if makers[0].startswith("https://"):
            network.taken_from_maker.add(makers[0] + path)
            return str(makers[0] + path)
    if source.startswith(("http://", "ftp://")):
        message = f"{file_name(source)} would be installed as root, and anyone on the way could replace it"
        raise HostError(message, [f"{source} is not HTTPS", digest_advice(source)], DIGEST_HINT)
    return source
