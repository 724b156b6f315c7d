"""The files in which apt and conda find a password, so that their settings need only the plain address."""

import re
from dataclasses import dataclass, replace

from provision.artifacts.logins import UrlLogin, without_login
from provision.model.change import Change
from provision.resources.arguments import Origin
from provision.resources.base import Resource
from provision.resources.edited_file import EditedFile, inserted, split_lines
from provision.resources.file import File
from provision.resources.state import State

APT_LOGINS = "/etc/apt/auth.conf.d"


@dataclass(frozen=True, kw_only=True)
class PrivateFile(EditedFile):
    """Only its owner can read it, and no plan shows its contents."""

    mode: str | None = "0600"

    def change(self, state: State) -> Change | None:
        change = super().change(state)
        return change and replace(change, before=None, after=None)


@dataclass(frozen=True, kw_only=True)
class AptLogin(PrivateFile):
    url: str
    login: UrlLogin

    def edit(self, text: str) -> str:
        address = without_login(self.url).rstrip("/") + "/"
        # Without a scheme, apt 2 takes an entry to be for HTTPS alone. Older ones match no entry that has one.
        machines = [address] if address.startswith("http://") else []
        machines.append(address.partition("://")[2])
        return "".join(f"machine {each} login {self.login.user} password {self.login.password}\n" for each in machines)


def with_apt_login(origin: Origin, name: str, url: str | None, sources: list[Resource]) -> list[Resource]:
    """Put the URL's login in place before the sources that need it; or, if it has none, remove an earlier one after."""
    path = f"{APT_LOGINS}/provision-{name}.conf"
    if not url or not (login := UrlLogin.of(url)):
        return [*sources, File(origin=origin, path=path, state="absent")]
    if re.search(r"\s", login.user + login.password):
        raise origin.error("apt cannot keep a login that has a space in a private file", "use one without spaces")
    return [AptLogin(origin=origin, path=path, url=url, login=login), *sources]


@dataclass(frozen=True, kw_only=True)
class NetrcLogins(PrivateFile):
    """Lines in ~/.netrc, known as ours by `mark`. A host that has an entry of another's keeps that one."""

    logins: tuple[UrlLogin, ...]
    mark: str

    def change(self, state: State) -> Change | None:
        if not self.logins and f" account {self.mark} " not in state.file(self.reads()[0]).text:
            return None
        return super().change(state)

    def edit(self, text: str) -> str:
        others = [line for line in split_lines(text) if f" account {self.mark} " not in line]
        hosts = re.findall(r"\bmachine\s+(\S+)", "".join(line for line in others if not line.startswith("#")))
        ours = [login.netrc_line(self.mark) for login in self.logins if login.host not in hosts]
        if sorted(split_lines(text)) == sorted([*others, *ours]):
            return text
        return "".join(inserted(others, len(others), ours))
