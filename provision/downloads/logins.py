"""Takes the passwords and tokens in URLs apart.

A login is the `user:password@` of a URL. Credentials are a login, or a token in the path or the query.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from provision.model.secrets import without_credentials

# A URL inside other text, up to its fragment.
URL = re.compile(r"""https?://[^\s#"<>]+""")
_SCHEME_AND_LOGIN = re.compile(r"^(?P<scheme>[\w+]+://)[^/\s]*@")
# A word that a .netrc file can hold without quotes.
_PLAIN_NETRC_WORD = re.compile(r"""[^\s"'\\#][^\s\\]*""")


@dataclass(frozen=True)
class UrlLogin:
    """The user and password in a URL, with their percent escapes decoded."""

    host: str
    user: str
    password: str

    @classmethod
    def of(cls, url: str) -> "UrlLogin | None":
        """Return the login in a URL, or None if it has none."""
        if url == without_login(url):
            return None
        parts = urlsplit(url)
        return cls(parts.hostname or "", unquote(parts.username or ""), unquote(parts.password or ""))

    def netrc_line(self, account: str = "") -> str:
        """Return this login as a line for .netrc. pip and conda ignore the `account` field, so it can carry a mark."""
        words = []
        for field, value in [("machine", self.host), ("login", self.user), ("account", account)]:
            if value:
                words += [field, _netrc_word(value)]
        words += ["password", _netrc_word(self.password)]
        return " ".join(words) + "\n"


def _netrc_word(text: str) -> str:
    if _PLAIN_NETRC_WORD.fullmatch(text):
        return text
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def without_login(url: str) -> str:
    """Return the URL without `user:password@`. A token in its path or query stays."""
    return _SCHEME_AND_LOGIN.sub(r"\g<scheme>", url)


def site_url(url: str) -> str:
    """Return the start of a URL, up to its path: `https://me:pw@example.org` for `https://me:pw@example.org/a/b`."""
    return "/".join(url.split("/")[:3])


def has_credentials(text: str) -> bool:
    """Return whether any URL in the text has a password or a token."""
    return any(url != without_credentials(url) for url in URL.findall(text))


def secrets_in(urls: Iterable[str]) -> dict[str, str]:
    """Return each URL that has credentials, keyed by the same URL without them.

    A login also holds for the rest of its site, since an index keeps its files elsewhere there.
    """
    secrets: dict[str, str] = {}
    for url in urls:
        plain_url = without_credentials(url)
        if plain_url != url:
            secrets[plain_url] = url
        if UrlLogin.of(url):
            site_root = f"{site_url(url)}/"
            secrets.setdefault(without_login(site_root), site_root)
    return secrets
