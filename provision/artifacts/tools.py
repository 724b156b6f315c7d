"""Running apt, conda and pip so that their downloads go through the run's network."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from provision.artifacts.network import PATIENCE_SECONDS, Network
from provision.model.secrets import without_credentials
from provision.transport.session import CommandFailed, Session

T = TypeVar("T")
_BAD_HASH = re.compile(r"Hash Sum mismatch|unexpected size|ChecksumMismatch|DO NOT MATCH THE HASHES|is invalid\.")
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
    proxies = {"http_proxy": way.proxy, "https_proxy": way.proxy, "no_proxy": "localhost,127.0.0.1"}
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **({"PIP_PROXY": way.proxy} if "pip" in network.own(session).with_own_way else {}),
        **dict.fromkeys(_CA_VARIABLES, f"{way.folder}/ca.pem"),
        **dict.fromkeys(_TIMEOUTS, str(PATIENCE_SECONDS)),
    }


def without_secrets(session: Session, arguments: Sequence[str]) -> list[str]:
    """A command line is for all to see, so the gateway adds its URLs' passwords and tokens."""
    secrets = {}

    def plain(found: re.Match[str]) -> str:
        url, bare = found[0], without_credentials(found[0])
        if url == bare or re.match(r"https?://(localhost|127\.0\.0\.1)[:/]", bare):
            return url
        site, own_site = (re.match(r"https?://[^/]*", each) for each in (bare, url))
        if site and own_site and "@" in own_site[0]:
            secrets[site[0] + "/"] = own_site[0] + "/"
        if re.sub(r"://[^/]*@", "://", url) != bare:
            secrets[bare] = url
        return bare

    cleaned = [re.sub(r"https?://[^\s#]+", plain, word) for word in arguments]
    Network.of(session).confide(session, secrets)
    return cleaned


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
                raise
            tries_left -= 1
