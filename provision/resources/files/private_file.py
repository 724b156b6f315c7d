"""The files in which apt and conda find a password, so that their settings need only the plain address."""

import re
from dataclasses import dataclass, replace

from provision.downloads.logins import UrlLogin, without_login
from provision.facts.apt_sources import APT_LOGINS
from provision.model.change import Change
from provision.resources.arguments import Origin
from provision.resources.base import Resource
from provision.resources.files.edited_file import EditedFile, split_lines, with_lines_inserted
from provision.resources.files.file_task import File
from provision.resources.state import State

_NETRC_HOST = re.compile(r"\bmachine\s+(\S+)")


@dataclass(frozen=True, kw_only=True)
class PrivateFile(EditedFile):
    """A file that only its owner can read, and whose contents no plan shows."""

    mode: str | None = "0600"

    def change(self, state: State) -> Change | None:
        change = super().change(state)
        if change is None:
            return None
        return replace(change, before=None, after=None)


@dataclass(frozen=True, kw_only=True)
class AptLogin(PrivateFile):
    """The file that gives apt the login for one repository."""

    url: str
    login: UrlLogin

    def edit(self, text: str) -> str:
        address = without_login(self.url).rstrip("/") + "/"
        credentials = f"login {self.login.user} password {self.login.password}"
        lines = []
        # Without a scheme, apt 2 takes an entry to be for HTTPS alone. Older ones match no entry that has one.
        if address.startswith("http://"):
            lines.append(f"machine {address} {credentials}\n")
        _, _, without_scheme = address.partition("://")
        lines.append(f"machine {without_scheme} {credentials}\n")
        return "".join(lines)


def with_apt_login(origin: Origin, name: str, url: str | None, sources: list[Resource]) -> list[Resource]:
    """Return the resources that write some apt sources, together with the one for their URL's login.

    A login is put in place before the sources that need it. If the URL has none, an earlier one is removed afterwards.
    """
    path = f"{APT_LOGINS}/provision-{name}.conf"
    login = UrlLogin.of(url) if url else None
    if not url or not login:
        return [*sources, File(origin=origin, path=path, state="absent")]
    if re.search(r"\s", login.user + login.password):
        message = "the URL's user name or password has a space in it, which apt's file of logins cannot hold"
        raise origin.error(message, "use a login without spaces")
    return [AptLogin(origin=origin, path=path, url=url, login=login), *sources]


@dataclass(frozen=True, kw_only=True)
class NetrcLogins(PrivateFile):
    """Our lines in ~/.netrc. A host for which somebody else has written an entry keeps that entry."""

    logins: tuple[UrlLogin, ...]
    mark: str  # in the `account` field of each line that is ours

    def _has_mark(self, text: str) -> bool:
        return f" account {self.mark} " in text

    def change(self, state: State) -> Change | None:
        if not self.logins and not self._has_mark(state.file(self.file_read).text):
            return None  # there is nothing to add or remove, so the file keeps its mode too
        return super().change(state)

    def edit(self, text: str) -> str:
        lines = split_lines(text)
        their_lines = [line for line in lines if not self._has_mark(line)]
        their_entries = "".join(line for line in their_lines if not line.startswith("#"))
        their_hosts = _NETRC_HOST.findall(their_entries)
        our_lines = [login.netrc_line(self.mark) for login in self.logins if login.host not in their_hosts]
        if sorted(lines) == sorted([*their_lines, *our_lines]):  # only the order would change
            return text
        return "".join(with_lines_inserted(their_lines, len(their_lines), our_lines))
