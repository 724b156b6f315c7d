"""Where a file can be had: its address on each mirror, the best first, and the way out to them."""

import http.cookiejar
import json
import string
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict, List, Optional, Tuple

from provision.remote.upstream import NETWORK_ERRORS, NotAllowed, Response, Upstream, basic
from provision.remote.upstream import site_of as site_of

SAMPLE_BYTES = 256 << 10
SAMPLE_SECONDS = 8
MOST_REDIRECTS = 30
# A request with this header is for a file that must come from its own address, never from a mirror's copy.
NO_MIRROR = "Provision-No-Mirror"
_REDIRECTS = (301, 302, 303, 307, 308)
Emit = Callable[[Any], None]


def bare(url: str) -> str:
    """Without scheme, credentials and fragment, however it was escaped."""
    parts = urllib.parse.urlsplit(url)
    return site_of(url) + urllib.parse.unquote(parts.path) + ("?" + parts.query if parts.query else "")


def _split_login(url: str) -> Tuple[str, str]:
    """Return the URL without its login and fragment, and the login."""
    parts = urllib.parse.urlsplit(url)
    login, _, site = parts.netloc.rpartition("@")
    return urllib.parse.urlunsplit(parts._replace(netloc=site, fragment="")), login


class Sites:
    """`settings` has `sources` (each with all its `names`, and the `order` to try), `measure`, and what Upstream takes.

    `secrets` has, for the start of an address that a tool was given without its password or token, the same with it.
    """

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        self.upstream = Upstream(settings)
        named = [(bare(name) + "/", source) for source in settings["sources"] for name in source["names"]]
        self._named = sorted(named, key=lambda pair: -len(pair[0]))
        self._failed = {}  # type: dict[str, float]
        self._ranked = {}  # type: dict[tuple[str, bool], list[str]]
        self._measuring = threading.Lock()
        self.chosen = {}  # type: dict[str, str]
        self.secrets = dict(settings.get("secrets", {}))  # type: dict[str, str]
        self.given_up = {}  # type: dict[str, float]
        self.silent = set()  # type: set[str]

    def locate(self, url: str) -> Optional[Tuple[Dict[str, Any], str]]:
        """Its source, and its path there."""
        plain = bare(url)
        for prefix, source in self._named:
            if plain.startswith(prefix):
                return source, "/" + url.partition("#")[0].split("/", prefix.count("/") + 2)[-1]
        return None

    def official(self, url: str) -> str:
        """The same whichever mirror it names."""
        found = self.locate(url)
        scheme, _, rest = url.partition("#")[0].partition("://")
        site, slash, path = rest.partition("/")
        return found[0]["names"][0] + found[1] if found else scheme + "://" + site.rpartition("@")[2] + slash + path

    def key(self, url: str) -> str:
        return bare(self.official(url))

    def preferred(self, url: str) -> str:
        found = self.locate(url)
        return found[0]["order"][0] + found[1] if found else url

    def is_makers(self, url: str) -> bool:
        """Whether the address is a source's official one, or another of the same publisher."""
        found = self.locate(url)
        return bool(found and any(url.startswith(base + "/") for base in found[0].get("makers", ())))

    def failed(self, url: str) -> None:
        self._failed[site_of(url)] = time.monotonic()

    def _speed(self, url: str) -> float:
        start, received = time.monotonic(), 0
        try:
            with self.open(url, {"Range": "bytes=0-{}".format(SAMPLE_BYTES - 1)}, SAMPLE_SECONDS) as response:
                while received < SAMPLE_BYTES and time.monotonic() - start < SAMPLE_SECONDS:
                    block = response.read1(1 << 16)
                    if not block:
                        break
                    received += len(block)
        except NETWORK_ERRORS:
            pass
        return received / (time.monotonic() - start)

    def _by_speed(self, source: Dict[str, Any], path: str, is_package: bool) -> List[str]:
        """A small index shows only the delay, so the first package is measured too."""
        name, speeds = (source["names"][0], is_package), {}  # type: tuple[tuple[str, bool], dict[str, float]]
        with self._measuring:
            if name not in self._ranked:
                for_each = [
                    threading.Thread(target=lambda base=base: speeds.update({base: self._speed(base + path)}))
                    for base in source["order"]
                ]
                for thread in for_each:
                    thread.daemon = True
                    thread.start()
                deadline = time.monotonic() + SAMPLE_SECONDS
                for thread in for_each:
                    thread.join(max(deadline - time.monotonic(), 0))
                order = sorted(source["order"], key=lambda base: -speeds.get(base, 0))
                if not speeds.get(order[0]):
                    return order
                self._ranked[name] = order
                if is_package:
                    self.chosen[name[0]] = order[0]
            return self._ranked[name]

    def candidates(self, url: str, is_package: bool, is_checked: bool = False) -> List[str]:
        """Return the addresses to try. `is_checked` says that the file's digest is known."""
        found = self.locate(url)
        if not found:
            return [url]
        source, path = found
        if self.settings["measure"] and len(source["order"]) > 1:
            urls = [base + path for base in self._by_speed(source, path, is_package)]
        else:
            listed = [base + path for base in source["order"]]
            others = [other for other in listed if bare(other) != bare(url)]
            # Some mirrors' index pages link to the publisher's files, though the mirror has them too.
            is_past_the_mirrors = is_checked and self.is_makers(url) and others == listed
            urls = others + [url] if is_past_the_mirrors else [url] + others
        return sorted(urls, key=lambda each: self._failed.get(site_of(each), 0))

    def request(self, method: str, url: str, headers: Dict[str, str], body: Any, timeout: float) -> Response:
        """Send one request, with the password or token that is known for its address."""
        starts = [start for start in list(self.secrets) if url.startswith(start) and site_of(start) == site_of(url)]
        # An address with a token in its query is one file's, and nothing may be put after it.
        known = max((start for start in starts if start == url or "?" not in self.secrets[start]), key=len, default="")
        has_own_login = "Authorization" in headers or _split_login(url)[1]
        # A login that is only known for the site as a whole gives way to the request's own.
        if known and not (has_own_login and urllib.parse.urlsplit(known).path in ("", "/")):
            url = self.secrets[known] + url[len(known) :]
        address, login = _split_login(url)
        headers = dict({"User-Agent": "provision"}, **headers)
        headers.pop(NO_MIRROR, None)
        if login:
            headers["Authorization"] = basic(login)
        return self.upstream.request(method, address, headers, body, timeout)

    def open(self, url: str, headers: Dict[str, str], timeout: float) -> Any:
        """Get a file, following redirects as pip and conda do. Any answer but success raises HTTPError."""
        if not url.startswith(("http://", "https://")):
            return urllib.request.urlopen(url, timeout=timeout)
        headers, cookies = {name.title(): value for name, value in headers.items()}, http.cookiejar.CookieJar()
        url, login = _split_login(url)
        if login:
            headers.setdefault("Authorization", basic(login))
        for _ in range(MOST_REDIRECTS):
            asked = urllib.request.Request(url, headers=headers)
            cookies.add_cookie_header(asked)
            sent = {name.title(): value for name, value in asked.header_items()}
            response = self.request("GET", url, sent, None, timeout)
            if response.status < 300:
                return response
            response.skip()
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                raise urllib.error.HTTPError(url, response.status, response.reason, response.headers, None)
            cookies.extract_cookies(response, asked)  # type: ignore[arg-type]
            location = urllib.parse.quote(response.headers["Location"], string.punctuation, "latin-1")
            following = urllib.parse.urljoin(url, location)
            loses_tls = url.startswith("https://") and not following.startswith("https://")
            if not following.startswith(("http://", "https://")) or (loses_tls and NO_MIRROR in headers):
                raise NotAllowed("it redirects to {}, which is not HTTPS".format(following))
            if loses_tls or site_of(following) != site_of(url):
                headers = {name: value for name, value in headers.items() if name not in ("Authorization", "Cookie")}
            url = following
        raise NotAllowed("it redirects without end")


_made = {}  # type: dict[str, Sites]


def sites_for(settings: Dict[str, Any]) -> Sites:
    """One for each process, so that what it has learnt of the mirrors lasts for the run."""
    name = json.dumps(settings, sort_keys=True)
    return _made.get(name) or _made.setdefault(name, Sites(settings))
