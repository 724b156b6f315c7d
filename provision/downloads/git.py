"""Runs git on a host, through the gateway, and with any password kept off its command line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from provision.downloads.credentials import hiding_credentials, without_secrets
from provision.downloads.session import Session
from provision.downloads.tools import variables_for
from provision.remote.checkouts import GIT_VARIABLES


@contextmanager
def git_command(session: Session, url: str, arguments: Sequence[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Give the command and the variables for a git that may contact `url`. If that is empty, it contacts nothing."""
    if not url.startswith(("http://", "https://")):
        yield ["git", *arguments], dict(GIT_VARIABLES)
        return
    (plain_url,) = without_secrets(session, [f"git+{url}"])
    command = ["git", *(plain_url.removeprefix("git+") if word == url else word for word in arguments)]
    with hiding_credentials(session, "pip", command, GIT_VARIABLES | variables_for(session, "pip")) as prepared:
        yield prepared
