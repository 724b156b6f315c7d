"""Where a file can be had: its address on each mirror, the best first, and the way out to them."""

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl
import threading
import time
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict, List, Optional, Tuple

SAMPLE_BYTES = 256 << 10
SAMPLE_SECONDS = 8
NETWORK_ERRORS = (OSError, http.client.HTTPException)
Emit = Callable[[Any], None]


def site_of(url: str) -> str:
    site = urllib.parse.urlsplit(url).netloc.rpartition("@")[2].lower()
    return site[:-4] if site.endswith(":443") else site[:-3] if site.endswith(":80") else site


def bare(url: str) -> str:
    """Without scheme, credentials and fragment, however it was escaped."""
    parts = urllib.parse.urlsplit(url)
    return site_of(url) + urllib.parse.unquote(parts.path) + ("?" + parts.query if parts.query else "")


def basic(credentials: str) -> str:
    return "Basic " + base64.b64encode(urllib.parse.unquote(credentials).encode()).decode()


class Sites:
    """`settings` has `sources` (each with all its `names`, and the `order` to try), `measure` and `proxy`.

    `ca` and `ca_files` are certificates to trust besides the system's. `secrets` has, for the start of an address
    that a tool was given without its password or token, the same with it.
    """

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        named = [(bare(name) + "/", source) for source in settings["sources"] for name in source["names"]]
        self._named = sorted(named, key=lambda pair: -len(pair[0]))
        self._failed = {}  # type: dict[str, float]
        self._ranked = {}  # type: dict[tuple[str, bool], list[str]]
        self._opener = None  # type: Any
        self._starting, self._measuring = threading.Lock(), threading.Lock()
        self.chosen = {}  # type: dict[str, str]
        self.secrets = {}  # type: dict[str, str]
        self.given_up = {}  # type: dict[str, float]
        proxy = settings.get("proxy")
        self._proxies = {"http": proxy, "https": proxy} if proxy else urllib.request.getproxies()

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

    def candidates(self, url: str, is_package: bool) -> List[str]:
        found = self.locate(url)
        if not found:
            return [url]
        source, path = found
        measures = self.settings["measure"] and len(source["order"]) > 1
        others = [base + path for base in (self._by_speed(source, path, is_package) if measures else source["order"])]
        urls = others if measures else [url] + [other for other in others if bare(other) != bare(url)]
        return sorted(urls, key=lambda each: self._failed.get(site_of(each), 0))

    def _build_opener(self) -> Any:
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13; many a private CA fails it
        for path in self.settings.get("ca_files", ()):
            with contextlib.suppress(OSError):  # the tool that names it will say so
                context.load_verify_locations(os.path.expanduser(path))
        if self.settings.get("ca"):
            context.load_verify_locations(cadata=self.settings["ca"])
        handlers = [urllib.request.ProxyHandler(self._proxies), urllib.request.HTTPSHandler(context=context)]
        return urllib.request.build_opener(*handlers)

    def open(self, url: str, headers: Dict[str, str], timeout: float, method: str = "GET", body: Any = None) -> Any:
        with self._starting:
            self._opener = self._opener or self._build_opener()
        known = max((start for start in list(self.secrets) if url.startswith(start)), key=len, default=None)
        parts = urllib.parse.urlsplit(self.secrets[known] + url[len(known) :] if known else url)
        credentials, _, site = parts.netloc.rpartition("@")
        address = urllib.parse.urlunsplit(parts._replace(netloc=site, fragment=""))
        headers = dict({"User-Agent": "provision"}, **headers)
        secret = headers.pop("Authorization", credentials and basic(credentials))
        request = urllib.request.Request(address, body, headers, method=method)
        if secret:
            request.add_unredirected_header("Authorization", secret)
        return self._opener.open(request, timeout=timeout)

    def connect(self, host: str, port: int, timeout: float) -> socket.socket:
        proxy = self._proxies.get("https")
        if not proxy or urllib.request.proxy_bypass(host):
            return socket.create_connection((host, port), timeout)
        credentials, _, site = proxy.rpartition("://")[2].strip("/").rpartition("@")
        connection = http.client.HTTPConnection(site, timeout=timeout)
        connection.set_tunnel(host, port, {"Proxy-Authorization": basic(credentials)} if credentials else {})
        connection.connect()
        return connection.sock


_made = {}  # type: dict[str, Sites]


def sites_for(settings: Dict[str, Any]) -> Sites:
    """One for each process, so that what it has learnt of the mirrors lasts for the run."""
    name = json.dumps(settings, sort_keys=True)
    return _made.get(name) or _made.setdefault(name, Sites(settings))
