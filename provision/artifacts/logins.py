"""The passwords and tokens in URLs, taken apart."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from provision.model.secrets import without_credentials

URL = re.compile(r"""https?://[^\s#"<>]+""")


@dataclass(frozen=True)
class UrlLogin:
    host: str
    user: str
    password: str

    @classmethod
    def of(cls, url: str) -> "UrlLogin | None":
        if url == without_login(url):
            return None
        parts = urlsplit(url)
        return cls(parts.hostname or "", unquote(parts.username or ""), unquote(parts.password or ""))

    def netrc_line(self, account: str = "") -> str:
        """`account` is a field that pip and conda do not use, and so can carry a mark."""
        fields = {"machine": self.host, "login": self.user, "account": account}
        words = [f"{name} {_netrc_word(value)}" for name, value in fields.items() if value]
        return " ".join([*words, f"password {_netrc_word(self.password)}"]) + "\n"


def _netrc_word(text: str) -> str:
    if re.fullmatch(r"""[^\s"'\\#][^\s\\]*""", text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def without_login(url: str) -> str:
    """Return the URL without `user:password@`. A token in its path or query stays."""
    return re.sub(r"^([\w+]+://)[^/\s]*@", r"\1", url)


def has_credentials(text: str) -> bool:
    return any(url != without_credentials(url) for url in URL.findall(text))


def secrets_in(urls: Iterable[str]) -> dict[str, str]:
    """Return each URL that has a password or token, by how it is written without.

    A login also holds for the rest of its site, since an index keeps its files elsewhere there.
    """
    secrets: dict[str, str] = {}
    for url in urls:
        if url != (plain := without_credentials(url)):
            secrets[plain] = url
        if UrlLogin.of(url):
            root = "/".join(url.split("/")[:3]) + "/"
            secrets.setdefault(without_login(root), root)
    return secrets
