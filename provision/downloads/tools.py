"""Runs apt, conda and pip so that their downloads go through the gateway."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from provision.downloads.network import NOT_PROXIED, PATIENCE_SECONDS
from provision.downloads.session import Session
from provision.transport.session import CommandFailed

T = TypeVar("T")

# How apt, conda and pip say that a file is not the one that they expected.
_BAD_FILE = re.compile(r"Hash Sum mismatch|unexpected size|ChecksumMismatch|DO NOT MATCH THE HASHES|is invalid\.")
# The file's name may come before those words, by up to this many characters.
_CONTEXT_CHARACTERS = 600
# The agent's words for a mirror that turns a host away. Failures reach us as plain text.
_MIRROR_REFUSES = "this mirror refuses the host"
_MAX_SOURCE_FAILURES = 6

_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CONDA_SSL_VERIFY",
)
_TIMEOUT_VARIABLES = ("PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "CONDA_REMOTE_READ_TIMEOUT_SECS")


def apt_options(session: Session) -> list[str]:
    """Return the arguments that send apt through the gateway, if it is to use it."""
    network = session.network
    if not network.serves(session, "apt"):
        return []
    # The proxy has a password, so it goes in a file: a command line is for all to see.
    return ["-c", f"{network.proxy_settings(session).folder}/apt.conf"]


def variables_for(session: Session, tool: str) -> dict[str, str]:
    """Return the environment variables that send conda or pip through the gateway, if it is to use it."""
    network = session.network
    if not network.serves(session, tool):
        return {}
    settings = network.proxy_settings(session)

    variables = {"http_proxy": settings.proxy, "https_proxy": settings.proxy, "no_proxy": ",".join(NOT_PROXIED)}
    variables |= {name.upper(): value for name, value in variables.items()}
    if "pip" in network.own(session).self_configured_tools:
        variables["PIP_PROXY"] = settings.proxy  # a proxy in pip.conf would win over the usual variables
    for name in _CA_VARIABLES:
        variables[name] = f"{settings.folder}/ca.pem"
    for name in _TIMEOUT_VARIABLES:
        variables[name] = str(PATIENCE_SECONDS)
    return variables


def fetching(session: Session, command: Callable[[], T]) -> T:
    """Run a command that downloads, and return its result.

    If the tool rejects a file that came from a mirror, the file is dropped and the command runs again.
    If it fails for good, its error is extended with what went wrong at the sources.
    """
    network = session.network
    mirror = network.mirror
    earlier_failures = len(network.failures)
    retries_left = 1 + len(mirror.others)
    if mirror.measure:
        retries_left += 1
    while True:
        try:
            return command()
        except CommandFailed as error:
            # This is done after the last try too, so that the next run does not find the bad file.
            was_evicted = _evict_rejected_file(session, error)
            if not was_evicted or not retries_left:
                _add_source_failures(error, network.failures[earlier_failures:])
                raise
            retries_left -= 1


def _evict_rejected_file(session: Session, error: CommandFailed) -> bool:
    """If the tool failed over a bad file, have the gateway drop it. Return whether it did."""
    output = "\n".join(error.lines)
    match = _BAD_FILE.search(output)
    if not match:
        return False
    start = max(match.start() - _CONTEXT_CHARACTERS, 0)
    return session.network.evict(session, output[start:])


def _add_source_failures(error: CommandFailed, failures: Sequence[str]) -> None:
    distinct_failures = list(dict.fromkeys(failures))
    causes = (*error.problem.causes, *distinct_failures[:_MAX_SOURCE_FAILURES])
    error.problem = replace(error.problem, causes=causes)
    if any(_MIRROR_REFUSES in cause for cause in causes):
        error.problem = replace(error.problem, hint="name another mirror in `mirror`, or a list of them")
