"""Writes credentials to private files on a host, in the forms that pip, conda and git read by themselves."""

import posixpath
import re
from collections.abc import Sequence
from urllib.parse import quote_plus, urlsplit

from provision import remote
from provision.downloads.logins import UrlLogin, site_url, without_login
from provision.downloads.session import Session
from provision.facts.files import FileInfo
from provision.model.secrets import without_credentials
from provision.remote.wire import encode

_MAX_NETRC_BYTES = 1 << 20
# As in https://conda.anaconda.org/t/TOKEN/channel.
_CONDA_TOKEN = re.compile(r"/t/([\w-]+)/")
# pip's options that take a URL as their value.
_PIP_URL_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-e", "--editable")


class PrivateFiles:
    """The files for one command. Their folder is made when the first of them is written."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.folder: str | None = None

    def write(self, name: str, text: str) -> str:
        """Write a file that only the account can read, and return its path."""
        if self.folder is None:
            self.folder = self.session.network.private_folder(self.session)
        path = f"{self.folder}/{name}"
        content = encode(text.encode(errors="surrogateescape"))
        self.session.call(remote.files.make_directory, path=posixpath.dirname(path), mode=0o700)
        self.session.call(remote.files.write, path=path, content=content, attributes={"mode": 0o600})
        return path

    def remove(self) -> None:
        if self.folder:
            self.session.call(remote.files.remove, path=self.folder)


def write_netrc(files: PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    """Write the logins of these URLs to a .netrc file, and return the variables that make a tool read it."""
    logins_by_host = {}
    for url in urls:
        login = UrlLogin.of(url)
        if login:
            logins_by_host[login.host] = login
    if not logins_by_host:
        return {}

    # This file takes the place of the account's own, so it starts with a copy. Python reads the last entry for a host.
    text = ""
    found = files.session.call(remote.files.find, patterns=["~/.netrc"], content=_MAX_NETRC_BYTES, follow=True)
    if found:
        text = FileInfo.of(found[0]).text + "\n\n"
    for login in logins_by_host.values():
        text += login.netrc_line()
    return {"NETRC": files.write("netrc", text)}


def write_git_credentials(files: PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    """Write a credential store for each repository with a login, and return the variables that make git use them."""
    repositories_by_site: dict[str, list[str]] = {}
    for url in urls:
        if UrlLogin.of(url):
            repositories_by_site.setdefault(site_url(without_login(url)), []).append(url)

    settings: list[str] = []
    for site, repositories in repositories_by_site.items():
        # An empty value switches off the account's own helpers. A login with no password may count on those.
        if any(urlsplit(url).password for url in repositories):
            settings.append(f"credential.{site}.helper=")
        settings.append(f"credential.{site}.useHttpPath=false")
        stores = []
        for url in repositories:
            store = files.write(f"git-{len(settings)}", _git_store_line(url, site))
            stores.append(store)
            path, _, _revision = urlsplit(url).path.partition("@")
            settings.append(f"credential.{site}{path}.helper=store --file={store}")
        # The first login also serves the rest of the site, where the repositories may have submodules.
        settings.append(f"credential.{site}.helper=store --file={stores[0]}")
    if not settings:
        return {}
    # This is how git hands `-c` to its children. Its newer GIT_CONFIG_COUNT came only with Ubuntu 22.04.
    return {"GIT_CONFIG_PARAMETERS": " ".join(_quote_for_git(setting) for setting in settings)}


def _git_store_line(url: str, site: str) -> str:
    parts = urlsplit(url)
    _scheme, _, host_and_port = site.partition("://")
    return f"{parts.scheme}://{parts.username}:{parts.password or ''}@{host_and_port}\n"


def _quote_for_git(setting: str) -> str:
    """Quote a setting for GIT_CONFIG_PARAMETERS, where single quotes are always required."""
    escaped = setting.replace("'", r"'\''")
    return f"'{escaped}'"


def write_conda_tokens(files: PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    """Write each channel's token as `anaconda login` would, and return the variables that make conda use them."""
    has_tokens = False
    for url in urls:
        token = _CONDA_TOKEN.search(url)
        if token:
            files.write(f"data/{quote_plus(without_credentials(url))}.token", token[1])
            has_tokens = True
    if not has_tokens:
        return {}
    return {"BINSTAR_CONFIG_DIR": str(files.folder), "CONDA_ADD_ANACONDA_TOKEN": "true"}


def move_tokens_to_requirements_file(files: PrivateFiles, command: Sequence[str], urls: Sequence[str]) -> list[str]:
    """Return pip's command with the arguments that hold a token of these URLs moved into a requirements file.

    The command must have lost its logins already.
    """
    urls_with_tokens = [without_login(url) for url in urls if without_login(url) != without_credentials(url)]
    arguments: list[str] = []
    requirements = ""
    for argument in command:
        if not any(url in argument for url in urls_with_tokens):
            arguments.append(argument)
        elif arguments[-1] in _PIP_URL_OPTIONS:
            option = arguments.pop()
            requirements += f"{option} {argument}\n"
        else:
            requirements += f"{argument}\n"
    if requirements:
        arguments += ["-r", files.write("requirements.txt", requirements)]
    return arguments
