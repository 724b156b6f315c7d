"""Keeps passwords and tokens off the command lines of pip, conda and git, and out of what those write down.

The tools are given plain addresses. The gateway adds the credentials to the requests that it intercepts. For any
other request they are in private files (see `credential_files`), which last as long as the command.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from provision import remote
from provision.downloads.credential_files import (
    PrivateFiles,
    move_tokens_to_requirements_file,
    write_conda_tokens,
    write_git_credentials,
    write_netrc,
)
from provision.downloads.logins import URL, secrets_in, without_login
from provision.downloads.session import Session
from provision.model.errors import Unreachable
from provision.model.secrets import without_credentials

# A URL, together with the `git+` by which pip marks a repository.
_URL_OR_REPOSITORY = re.compile(rf"(?:git\+)?{URL.pattern}")


@dataclass
class _SortedSecrets:
    """An account's URLs with credentials, by who will send those credentials."""

    for_gateway: dict[str, str] = field(default_factory=dict)  # keyed by the plain URL
    for_git: list[str] = field(default_factory=list)
    for_tool: list[str] = field(default_factory=list)


def without_secrets(session: Session, texts: Sequence[str]) -> list[str]:
    """Return the texts with plain addresses, and keep their passwords and tokens for `hiding_credentials`."""
    _remember_secrets(session, "\n".join(texts))
    return [_with_plain_urls(text) for text in texts]


def without_logins(session: Session, text: str) -> str:
    """Return the text for a private file of pip's without its logins, and keep them for `hiding_credentials`.

    A token stays in the text, since pip has no other place for it.
    """
    _remember_secrets(session, text)
    return URL.sub(lambda url: without_login(url[0]), text)


@contextmanager
def hiding_credentials(
    session: Session, tool: str, command: Sequence[str], variables: Mapping[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the command and the variables with which to run pip or conda, and clean up after it.

    If the tool is to use the gateway, `variables` must already say so.
    """
    variables = dict(variables)
    uses_gateway = "https_proxy" in variables
    if tool == "pip":
        variables |= _plain_pip_index(session)
        command = _move_proxy_login_to_variables(command, variables)
    command = [without_logins(session, argument) for argument in command]
    secrets = _sort_secrets(session, uses_gateway)

    files = PrivateFiles(session)
    try:
        if uses_gateway:
            session.network.add_credentials(session, secrets.for_gateway)
        variables |= write_netrc(files, secrets.for_tool)
        if tool == "conda":
            variables |= write_conda_tokens(files, secrets.for_tool)
        else:
            variables |= write_git_credentials(files, secrets.for_git)
            command = move_tokens_to_requirements_file(files, command, secrets.for_tool)
        yield [_with_plain_urls(argument) for argument in command], variables
    finally:
        with suppress(Unreachable):
            files.remove()
            if tool == "pip":
                _clean_pip_records(session, program=command[0])


def _remember_secrets(session: Session, text: str) -> None:
    urls = _URL_OR_REPOSITORY.findall(text)
    session.network.remember_secrets(session, secrets_in(urls))


def _with_plain_urls(text: str) -> str:
    return URL.sub(lambda url: without_credentials(url[0]), text)


def _plain_pip_index(session: Session) -> dict[str, str]:
    """Return a variable that gives pip its mirror without the login, if the mirror in pip.conf is ours and has one.

    That is needed because pip repeats its index on the command line of each build.
    """
    network = session.network
    index = network.own(session).pip_index
    if index is None or index not in network.sites.secrets.values():
        return {}
    return {"PIP_INDEX_URL": without_logins(session, index)}


def _move_proxy_login_to_variables(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """Return pip's command with an empty `--proxy` in the place of one that has a login.

    That proxy is put in `variables`, unless they already name the gateway.
    """
    arguments: list[str] = []
    for argument in command:
        if argument.startswith("--proxy="):
            arguments += ["--proxy", argument.removeprefix("--proxy=")]
        else:
            arguments.append(argument)

    for position in range(1, len(arguments)):
        if arguments[position - 1] == "--proxy" and "@" in arguments[position]:
            variables.setdefault("http_proxy", arguments[position])
            variables.setdefault("https_proxy", arguments[position])
            arguments[position] = ""
    return arguments


def _sort_secrets(session: Session, uses_gateway: bool) -> _SortedSecrets:
    network = session.network
    secrets = _SortedSecrets()
    for plain_url, url in network.secrets(session).items():
        if url.startswith("git+"):
            is_whole_site = urlsplit(url).path == "/"  # `secrets_in` adds those, and they are no repositories
            if not is_whole_site:
                secrets.for_git.append(url.removeprefix("git+"))
        elif uses_gateway and network.can_add_credentials(session, url):
            secrets.for_gateway[plain_url] = url
        else:
            secrets.for_tool.append(url)
    return secrets


def _clean_pip_records(session: Session, program: str) -> None:
    """Take credentials out of what pip has recorded in an env, if `program` is that env's Python."""
    if session.network.secrets(session) and program.endswith("/bin/python"):
        session.call(remote.exposed.clean_pip_records, prefix=program.removesuffix("/bin/python"))
