"""Keeps passwords and tokens off the command lines of pip, conda and git, and out of what those write down.

The tools are given plain addresses. The gateway adds the credentials to the requests that it opens. For any other
request they are in private files, in the form that the tool reads by itself, which last as long as the command.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import quote_plus, urlsplit

from provision.artifacts.logins import URL, UrlLogin, secrets_in, without_login
from provision.artifacts.network import Network
from provision.model.errors import Unreachable
from provision.model.secrets import without_credentials
from provision.remote.wire import encode
from provision.transport.session import Session

_URL_OF_ANY_TOOL = re.compile(rf"(git\+)?{URL.pattern}")
_PIP_SOURCE_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-e", "--editable")


def _remember(session: Session, text: str) -> None:
    Network.of(session).remember(session, secrets_in(found[0] for found in _URL_OF_ANY_TOOL.finditer(text)))


def without_secrets(session: Session, texts: Sequence[str]) -> list[str]:
    """Return the texts with plain addresses, and keep their passwords and tokens for `hiding_credentials`."""
    _remember(session, "\n".join(texts))
    return [URL.sub(lambda url: without_credentials(url[0]), text) for text in texts]


def without_logins(session: Session, text: str) -> str:
    """Do the same for a private file that pip will read. A token stays, since pip has no other place for it."""
    _remember(session, text)
    return URL.sub(lambda url: without_login(url[0]), text)


class _PrivateFiles:
    """One command's files, in a folder that is made only if there are any."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.folder: str | None = None

    def write(self, name: str, text: str) -> str:
        self.folder = self.folder or Network.of(self.session).private_folder(self.session)
        path = f"{self.folder}/{name}"
        self.session.do("make_directory", path=path.rpartition("/")[0], mode=0o700)
        self.session.do(
            "write", path=path, content=encode(text.encode(errors="surrogateescape")), attributes={"mode": 0o600}
        )
        return path


def _netrc(files: _PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    logins = {login.host: login for login in map(UrlLogin.of, urls) if login}
    if not logins:
        return {}
    # It takes the place of the account's own. Python reads the last entry for a host.
    own = files.session.do("find", patterns=["~/.netrc"], content=1 << 20, follow=True)
    text = base64.b64decode(own[0].get("content", "")).decode(errors="surrogateescape") + "\n\n" if own else ""
    return {"NETRC": files.write("netrc", text + "".join(login.netrc_line() for login in logins.values()))}


def _git_settings(files: _PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    """Give git a credential store for each repository, and the first of a site for its submodules there."""
    by_site: dict[str, list[str]] = {}
    for url in urls:
        if UrlLogin.of(url):
            by_site.setdefault("/".join(without_login(url).split("/")[:3]), []).append(url)
    settings: list[str] = []
    for site, repositories in by_site.items():
        if any(urlsplit(url).password for url in repositories):  # a bare name may count on the account's own helper
            settings.append(f"credential.{site}.helper=")
        settings.append(f"credential.{site}.useHttpPath=false")
        stores = []
        for url in repositories:
            parts = urlsplit(url)
            entry = f"{parts.scheme}://{parts.username}:{parts.password or ''}@{site.partition('://')[2]}\n"
            stores.append(files.write(f"git-{len(settings)}", entry))
            settings.append(f"credential.{site}{parts.path.partition('@')[0]}.helper=store --file={stores[-1]}")
        settings.append(f"credential.{site}.helper=store --file={stores[0]}")
    # This is how git hands `-c` to its children. Its newer GIT_CONFIG_COUNT came only with Ubuntu 22.04.
    quoted = ["'" + setting.replace("'", r"'\''") + "'" for setting in settings]
    return {"GIT_CONFIG_PARAMETERS": " ".join(quoted)} if settings else {}


def _conda_tokens(files: _PrivateFiles, urls: Sequence[str]) -> dict[str, str]:
    """Write each channel's token where `anaconda login` would."""
    variables = {}
    for url in urls:
        if token := re.search(r"/t/([\w-]+)/", url):
            path = files.write(f"data/{quote_plus(without_credentials(url))}.token", token[1])
            variables = {"BINSTAR_CONFIG_DIR": path.rpartition("/data/")[0], "CONDA_ADD_ANACONDA_TOKEN": "true"}
    return variables


def _without_proxy_login(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """Move a proxy that has a password from pip's arguments into `variables`, unless the gateway is in them."""
    words = [part for word in command for part in (word.split("=", 1) if word.startswith("--proxy=") else [word])]
    for index, word in enumerate(words[1:], 1):
        if words[index - 1] == "--proxy" and "@" in word:
            for name in ("http_proxy", "https_proxy"):
                variables.setdefault(name, word)
            words[index] = ""
    return words


def _with_tokens_in_a_file(files: _PrivateFiles, command: Sequence[str], direct: Sequence[str]) -> list[str]:
    """Move the arguments that have a token which no gateway will add into a requirements file."""
    tokens = [without_login(url) for url in direct if without_login(url) != without_credentials(url)]
    kept: list[str] = []
    lines = []
    for word in command:
        if not any(url in word for url in tokens):
            kept.append(word)
        elif kept[-1] in _PIP_SOURCE_OPTIONS:
            lines.append(f"{kept.pop()} {word}\n")
        else:
            lines.append(f"{word}\n")
    return [*kept, "-r", files.write("requirements.txt", "".join(lines))] if lines else kept


def _mirror_in_pip_conf(session: Session) -> dict[str, str]:
    """pip repeats its index on the command line of each build, so our own line in pip.conf is given to it plain."""
    network = Network.of(session)
    index = network.own(session).pip_index
    if index is None or index not in network.sites.secrets.values():
        return {}
    return {"PIP_INDEX_URL": without_logins(session, index)}


@contextmanager
def hiding_credentials(
    session: Session, tool: str, command: Sequence[str], variables: Mapping[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Give the command and the variables to run pip or conda with. `variables` has the gateway's, if it is used."""
    network, files, variables = Network.of(session), _PrivateFiles(session), dict(variables)
    has_gateway = "https_proxy" in variables
    if tool == "pip":
        variables |= _mirror_in_pip_conf(session)
        command = _without_proxy_login(command, variables)
    command = [without_logins(session, word) for word in command]
    for_git, for_gateway, direct = [], {}, []
    for plain, url in network.secrets(session).items():
        if url.startswith("git+"):
            for_git += [url.removeprefix("git+")] if urlsplit(url).path != "/" else []
        elif has_gateway and network.can_add_credentials(session, url):
            for_gateway[plain] = url
        else:
            direct.append(url)
    try:
        if has_gateway:
            network.confide(session, for_gateway)
        variables |= _netrc(files, direct)
        if tool == "conda":
            variables |= _conda_tokens(files, direct)
        else:
            variables |= _git_settings(files, for_git)
            command = _with_tokens_in_a_file(files, command, direct)
        yield [URL.sub(lambda url: without_credentials(url[0]), word) for word in command], variables
    finally:
        with suppress(Unreachable):
            if files.folder:
                session.do("remove", path=files.folder)
            if tool == "pip" and network.secrets(session) and command[0].endswith("/bin/python"):
                session.do("clean_pip_records", prefix=command[0].removesuffix("/bin/python"))
