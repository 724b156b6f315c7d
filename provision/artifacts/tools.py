"""Running apt, conda and pip so that their downloads go through the run's network."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from provision.artifacts.credentials import without_secrets as without_secrets
from provision.artifacts.network import NOT_PROXIED, PATIENCE_SECONDS, Network
from provision.transport.session import CommandFailed, Session

T = TypeVar("T")
_BAD_HASH = re.compile(r"Hash Sum mismatch|unexpected size|ChecksumMismatch|DO NOT MATCH THE HASHES|is invalid\.")
_MIRROR_REFUSES = "this mirror refuses the host"
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CONDA_SSL_VERIFY",
)
_TIMEOUTS = ("PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "CONDA_REMOTE_READ_TIMEOUT_SECS")


def apt_options(session: Session) -> list[str]:
    """In a file, since a command line is for all to see."""
    network = Network.of(session)
    return ["-c", f"{network.way(session).folder}/apt.conf"] if network.serves(session, "apt") else []


def variables_for(session: Session, tool: str) -> dict[str, str]:
    """For conda or pip."""
    network = Network.of(session)
    if not network.serves(session, tool):
        return {}
    way = network.way(session)
    proxies = {"http_proxy": way.proxy, "https_proxy": way.proxy, "no_proxy": ",".join(NOT_PROXIED)}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **({"PIP_PROXY": way.proxy} if "pip" in network.own(session).with_own_way else {}),
        **dict.fromkeys(_CA_VARIABLES, f"{way.folder}/ca.pem"),
        **dict.fromkeys(_TIMEOUTS, str(PATIENCE_SECONDS)),
    }


def fetching(session: Session, command: Callable[[], T]) -> T:
    """Tries again while the tool rejects a mirror's file, and adds to its error what the sources said."""
    network = Network.of(session)
    start, tries_left = len(network.failures), 1 + len(network.wish.others) + network.wish.measure
    while True:
        try:
            return command()
        except CommandFailed as error:
            said = "\n".join(error.lines)
            complaint = said[max(found.start() - 600, 0) :] if (found := _BAD_HASH.search(said)) else ""
            if not (complaint and network.distrust(session, complaint) and tries_left):
                causes = (*error.problem.causes, *list(dict.fromkeys(network.failures[start:]))[:6])
                error.problem = replace(error.problem, causes=causes)
                if any(_MIRROR_REFUSES in cause for cause in causes):
                    error.problem = replace(error.problem, hint="name another in `mirror`, or a list of them")
                raise
            tries_left -= 1
