"""Where a file can be had: its address on each mirror, the best first, and how to ask a mirror for it.

A source is something that has mirrors, such as PyPI or Ubuntu's archive. The controller describes each as a dict:

names: every base URL that stands for it. The first is the official one.
order: the base URLs to try, in order.
makers: the base URLs that belong to its publisher.
also_on, own_projects: for PyTorch's index only. See torch_pages.py.
"""

import http.cookiejar
import json
import string
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from provision.remote.addresses import NO_MIRROR, site_of
from provision.remote.upstream import NETWORK_ERRORS, NotAllowed, Response, Upstream, basic_authorization

# A mirror's speed is measured on the start of a file.
SAMPLE_BYTES = 256 << 10
SAMPLE_SECONDS = 8
MOST_REDIRECTS = 30
_REDIRECTS = (301, 302, 303, 307, 308)
_BLOCK_BYTES = 1 << 16

# A file's source, and its path below that source's base URLs. The path starts with "/".
Location = NamedTuple("Location", [("source", Dict[str, Any]), ("path", str)])


def bare(url: str) -> str:
    """Return a URL without scheme, login and fragment, and with its path unescaped, so that it can be compared."""
    parts = urllib.parse.urlsplit(url)
    text = site_of(url) + urllib.parse.unquote(parts.path)
    if parts.query:
        text += "?" + parts.query
    return text


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _split_login(url: str) -> Tuple[str, str]:
    """Return the URL without its login and fragment, and the login."""
    parts = urllib.parse.urlsplit(url)
    login, _, site = parts.netloc.rpartition("@")
    return urllib.parse.urlunsplit(parts._replace(netloc=site, fragment="")), login


def _loses_tls(url: str, next_url: str) -> bool:
    return url.startswith("https://") and not next_url.startswith("https://")


def _redirect_target(url: str, response: Response, must_keep_tls: bool) -> str:
    """Return where a redirect leads, or raise NotAllowed if it may not be followed."""
    # http.client has decoded the header as latin-1, so this escapes the bytes that the server sent.
    location = urllib.parse.quote(response.headers["Location"], safe=string.punctuation, encoding="latin-1")
    next_url = urllib.parse.urljoin(url, location)
    if not is_http(next_url) or (must_keep_tls and _loses_tls(url, next_url)):
        raise NotAllowed("it redirects to {}, which is not HTTPS".format(next_url))
    return next_url


class Sites:
    """The sources of one run, and what the run has learnt about their mirrors.

    `settings` has the `sources`, whether to `measure` the mirrors' speed, perhaps `secrets`, and what Upstream takes.
    """

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        self.upstream = Upstream(settings)
        # For the start of an address that a tool was given without its password or token, the same start with it.
        self.secrets = dict(settings.get("secrets", {}))  # type: dict[str, str]
        self.chosen = {}  # type: dict[str, str]  # the fastest mirror, by each measured source's official URL
        self.given_up_at = {}  # type: dict[str, float]  # when a transfer last ran out of tries, by site
        self.silent = set()  # type: set[str]  # the sites whose last request timed out with no answer
        self._failed_at = {}  # type: dict[str, float]  # by site
        self._rankings = {}  # type: dict[tuple[str, bool], list[str]]
        self._measuring = threading.Lock()

        self._sources_by_prefix = {}  # type: dict[str, dict[str, Any]]
        for source in settings["sources"]:
            for name in source["names"]:
                self._sources_by_prefix.setdefault(bare(name) + "/", source)
        self._prefixes = sorted(self._sources_by_prefix, key=len, reverse=True)  # so that the longest match wins

    def locate(self, url: str) -> Optional[Location]:
        """Return the source that an address belongs to and its path there, or None if it belongs to none."""
        bare_url = bare(url)
        for prefix in self._prefixes:
            if bare_url.startswith(prefix):
                # The path is cut from the URL itself, which keeps its escapes. That has the two slashes of "://" too.
                slashes_to_skip = prefix.count("/") + 2
                path = url.partition("#")[0].split("/", slashes_to_skip)[-1]
                return Location(self._sources_by_prefix[prefix], "/" + path)
        return None

    def official(self, url: str) -> str:
        """Return a file's official address, which is the same whichever mirror `url` names. It has no login."""
        location = self.locate(url)
        if location:
            return str(location.source["names"][0] + location.path)
        scheme, _, rest = url.partition("#")[0].partition("://")
        netloc, slash, path = rest.partition("/")
        return scheme + "://" + netloc.rpartition("@")[2] + slash + path

    def key(self, url: str) -> str:
        """Return a text that is the same for all addresses of one file."""
        return bare(self.official(url))

    def preferred(self, url: str) -> str:
        """Return a file's address on the first of its source's mirrors."""
        location = self.locate(url)
        if location:
            return str(location.source["order"][0] + location.path)
        return url

    def is_makers(self, url: str) -> bool:
        """Return whether the address is a source's official one, or another of the same publisher."""
        location = self.locate(url)
        if not location:
            return False
        return any(url.startswith(base + "/") for base in location.source.get("makers", ()))

    def note_failure(self, url: str) -> None:
        """Have this address's site tried last from now on."""
        self._failed_at[site_of(url)] = time.monotonic()

    def _speed(self, url: str) -> float:
        """Return the bytes per second at which the start of a file arrives, or 0 if it does not."""
        start = time.monotonic()
        received = 0
        try:
            with self.open(url, {"Range": "bytes=0-{}".format(SAMPLE_BYTES - 1)}, SAMPLE_SECONDS) as response:
                while received < SAMPLE_BYTES and time.monotonic() - start < SAMPLE_SECONDS:
                    block = response.read1(_BLOCK_BYTES)
                    if not block:
                        break
                    received += len(block)
        except NETWORK_ERRORS:
            pass
        return received / (time.monotonic() - start)

    def _measure(self, mirrors: List[str], path: str) -> Dict[str, float]:
        """Ask all mirrors for the same file at once, and return the speed of each that finishes in time."""
        speeds = {}

        def measure_one(mirror: str) -> None:
            speeds[mirror] = self._speed(mirror + path)

        threads = [threading.Thread(target=measure_one, args=(mirror,), daemon=True) for mirror in mirrors]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + SAMPLE_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return speeds

    def _mirrors_by_speed(self, location: Location, is_package: bool) -> List[str]:
        """Return a source's mirrors, the fastest first.

        A source is measured twice, because its first small index shows only the delay: once more on its first package.
        """
        official = location.source["names"][0]
        mirrors = location.source["order"]
        with self._measuring:
            if (official, is_package) in self._rankings:
                return self._rankings[official, is_package]
            speeds = self._measure(mirrors, location.path)
            ranking = sorted(mirrors, key=lambda mirror: -speeds.get(mirror, 0))
            fastest = ranking[0]
            if speeds.get(fastest):  # otherwise none has this file, and the next file is measured
                self._rankings[official, is_package] = ranking
                if is_package:
                    self.chosen[official] = fastest
            return ranking

    def _in_configured_order(self, url: str, location: Location, is_checked: bool) -> List[str]:
        listed = [mirror + location.path for mirror in location.source["order"]]
        others = [other for other in listed if bare(other) != bare(url)]
        # Some mirrors' index pages link to the publisher's files, though the mirror has them too.
        if is_checked and self.is_makers(url) and others == listed:
            return others + [url]
        return [url] + others

    def candidates(self, url: str, is_package: bool, is_checked: bool = False) -> List[str]:
        """Return the addresses to try for a file, in order. `is_checked` says that the file's digest is known."""
        location = self.locate(url)
        if not location:
            return [url]
        if self.settings["measure"] and len(location.source["order"]) > 1:
            urls = [mirror + location.path for mirror in self._mirrors_by_speed(location, is_package)]
        else:
            urls = self._in_configured_order(url, location, is_checked)
        return sorted(urls, key=lambda candidate: self._failed_at.get(site_of(candidate), 0))

    def _with_secret(self, url: str, has_own_login: bool) -> str:
        """Return a URL with the password or token that is known for it, if any."""
        best_start = ""
        for start, start_with_secret in list(self.secrets.items()):
            if not url.startswith(start) or site_of(start) != site_of(url):
                continue
            # An address with a token in its query is one file's, and nothing may be put after it.
            if "?" in start_with_secret and start != url:
                continue
            if len(start) > len(best_start):
                best_start = start
        if not best_start:
            return url
        # A login that is only known for the site as a whole gives way to the request's own.
        if has_own_login and urllib.parse.urlsplit(best_start).path in ("", "/"):
            return url
        return self.secrets[best_start] + url[len(best_start) :]

    def request(self, method: str, url: str, headers: Dict[str, str], body: Any, timeout: float) -> Response:
        """Send one request, with the password or token that is known for its address."""
        _, own_login = _split_login(url)
        has_own_login = "Authorization" in headers or bool(own_login)
        address, login = _split_login(self._with_secret(url, has_own_login))
        headers = dict({"User-Agent": "provision"}, **headers)
        headers.pop(NO_MIRROR, None)
        if login:
            headers["Authorization"] = basic_authorization(login)
        return self.upstream.request(method, address, headers, body, timeout)

    def open(self, url: str, headers: Dict[str, str], timeout: float) -> Any:
        """Return the response for a file, following redirects as pip and conda do. A refusal raises HTTPError."""
        if not is_http(url):
            return urllib.request.urlopen(url, timeout=timeout)
        headers = {name.title(): value for name, value in headers.items()}
        cookies = http.cookiejar.CookieJar()
        url, login = _split_login(url)
        if login:
            headers.setdefault("Authorization", basic_authorization(login))

        for _ in range(MOST_REDIRECTS):
            request = urllib.request.Request(url, headers=headers)  # only the cookie jar needs this
            cookies.add_cookie_header(request)
            headers_with_cookies = {name.title(): value for name, value in request.header_items()}
            response = self.request("GET", url, headers_with_cookies, None, timeout)
            if response.status < 300:
                return response
            response.skip()
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                raise urllib.error.HTTPError(url, response.status, response.reason, response.headers, None)
            cookies.extract_cookies(response, request)  # type: ignore[arg-type]
            next_url = _redirect_target(url, response, must_keep_tls=NO_MIRROR in headers)
            if _loses_tls(url, next_url) or site_of(next_url) != site_of(url):
                headers.pop("Authorization", None)
                headers.pop("Cookie", None)
            url = next_url
        raise NotAllowed("it still redirects after {} redirects".format(MOST_REDIRECTS))


_sites_by_settings = {}  # type: dict[str, Sites]


def sites_for(settings: Dict[str, Any]) -> Sites:
    """Return this process's one Sites for these settings, so that what it learns of the mirrors lasts for the run."""
    key = json.dumps(settings, sort_keys=True)
    if key not in _sites_by_settings:
        _sites_by_settings.setdefault(key, Sites(settings))  # another thread may have been quicker
    return _sites_by_settings[key]
