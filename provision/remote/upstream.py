"""Single HTTP requests to the real sites: through the proxy, and on connections that are used again.

urllib would open a new connection for each.
"""

import base64
import contextlib
import http.client
import ipaddress
import os
import socket
import ssl
import string
import threading
import time
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict, Optional, Tuple

NETWORK_ERRORS = (OSError, http.client.HTTPException)
CONNECT_SECONDS = 30
# Routers forget a quiet connection without a word, so an older one is not worth the wait.
IDLE_SECONDS = 20
_SMALL_BODY = 64 << 10
# Proxies that answer DNS themselves give every public site an address from this range.
_PROXY_PLACEHOLDERS = ipaddress.ip_network("198.18.0.0/15")


class NotAllowed(OSError):
    """The address is one that this run must not fetch from. Another try would not help."""


def site_of(url: str) -> str:
    """Return the host, with its port unless that is a usual one."""
    site = urllib.parse.urlsplit(url).netloc.rpartition("@")[2].lower()
    host, _, port = site.rpartition(":")
    return host if port in ("80", "443") else site


def basic(login: str) -> str:
    return "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(login if ":" in login else login + ":")).decode()


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global or (address.version == 4 and address in _PROXY_PLACEHOLDERS)


class Response:
    """One answer. Closing it hands the connection back, if the answer was read to its end."""

    def __init__(self, url: str, answer: Any, connection: Any, hand_back: Callable[[Any], None]) -> None:
        self.url, self.status, self.reason, self.headers = url, answer.status, answer.reason, answer.headers
        self.read, self.read1 = answer.read, answer.read1
        self._answer, self._connection, self._hand_back = answer, connection, hand_back

    def info(self) -> Any:
        """Return the headers, under the name that http.cookiejar asks for."""
        return self.headers

    def __enter__(self) -> "Response":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        answer = self._answer
        is_whole = answer.length == 0 or (answer.chunked and answer.isclosed())
        answer.close()
        if is_whole and not answer.will_close:
            self._hand_back(self._connection)
        else:
            self._connection.close()

    def skip(self) -> None:
        """Close an answer whose body is of no interest, such as a redirect's."""
        if not self._answer.will_close:
            with contextlib.suppress(*NETWORK_ERRORS):
                self.read(_SMALL_BODY)
        self.close()


class Upstream:
    """`settings` may have a `proxy`, and in `ca` and `ca_files` certificates to trust besides the system's."""

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        # The only sites that may have a private address; None allows all. The controller's cache sets it.
        self.private_sites = None  # type: Optional[set[str]]
        proxy = settings.get("proxy")
        self._proxies = {"http": proxy, "https": proxy} if proxy else urllib.request.getproxies()
        self._context = None  # type: Optional[ssl.SSLContext]
        self._idle = {}  # type: dict[tuple[str, str], list[tuple[float, Any]]]
        self._lock = threading.Lock()

    def _tls(self) -> ssl.SSLContext:
        with self._lock:
            if self._context is None:
                context = ssl.create_default_context()
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13; many a private CA fails it
                for path in self.settings.get("ca_files", ()):
                    with contextlib.suppress(OSError):  # the tool that names it will say so
                        context.load_verify_locations(os.path.expanduser(path))
                if self.settings.get("ca"):
                    context.load_verify_locations(cadata=self.settings["ca"])
                self._context = context
            return self._context

    def _proxy_for(self, scheme: str, site: str) -> Optional[Tuple[str, Dict[str, str]]]:
        """Return the proxy's host and port, and the headers that log in to it."""
        proxy = self._proxies.get(scheme)
        if not proxy or urllib.request.proxy_bypass(site):
            return None
        login, _, address = proxy.rpartition("://")[2].strip("/").rpartition("@")
        return address, {"Proxy-Authorization": basic(login)} if login else {}

    def _allowed_addresses(self, site: str, host: str, port: int, has_proxy: bool) -> Any:
        """Return what to connect to. A name that was checked is not looked up again, since it could have moved."""
        if self.private_sites is None or site in self.private_sites:
            return [host]
        try:
            addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        except socket.gaierror:
            if has_proxy:  # often only the proxy can look names up
                return [host]
            raise
        if not all(map(_is_public, addresses)):
            raise NotAllowed("{} is a private address; to fetch from it, add it to the cache's `allow`".format(site))
        return addresses

    def _connect(self, scheme: str, netloc: str, timeout: float) -> socket.socket:
        parts, site = urllib.parse.urlsplit("//" + netloc), site_of("//" + netloc)
        host, port = parts.hostname or "", parts.port or (443 if scheme == "https" else 80)
        proxy, timeout = self._proxy_for(scheme, site), min(timeout, CONNECT_SECONDS)
        addresses = self._allowed_addresses(site, host, port, proxy is not None)
        if proxy:
            connection = http.client.HTTPConnection(proxy[0], timeout=timeout)
            if scheme == "https":
                connection.set_tunnel(host, port, proxy[1])
            connection.connect()
            return connection.sock
        for address in addresses[:-1]:
            with contextlib.suppress(OSError):
                return socket.create_connection((address, port), timeout)
        return socket.create_connection((addresses[-1], port), timeout)

    def tunnel(self, netloc: str) -> socket.socket:
        """Return a plain stream to the site, for a tool that speaks TLS to it by itself."""
        return self._connect("https", netloc, CONNECT_SECONDS)

    def _new_connection(self, scheme: str, netloc: str, timeout: float) -> Any:
        stream = self._connect(scheme, netloc, timeout)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = http.client.HTTPConnection(netloc)
        connection.sock = (
            self._tls().wrap_socket(stream, server_hostname=connection.host) if scheme == "https" else stream
        )
        return connection

    def _idle_connection(self, origin: Tuple[str, str]) -> Any:
        with self._lock:
            while self._idle.get(origin):
                since, connection = self._idle[origin].pop()
                if time.monotonic() - since < IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def request(
        self, method: str, url: str, headers: Dict[str, str], body: Optional[bytes], timeout: float
    ) -> Response:
        """Send one request, and return its answer whatever the status. The URL has no login."""
        parts = urllib.parse.urlsplit(url)
        origin = (parts.scheme, parts.netloc)
        target = urllib.parse.quote(
            urllib.parse.urlunsplit(("", "", parts.path or "/", parts.query, "")), string.punctuation
        )
        headers = dict(headers, Host=parts.netloc)
        proxy = self._proxy_for("http", site_of(url)) if parts.scheme == "http" else None
        if proxy:
            target = "http://" + parts.netloc + target
            headers.update(proxy[1])

        def hand_back(connection: Any) -> None:
            with self._lock:
                self._idle.setdefault(origin, []).append((time.monotonic(), connection))

        def ask(connection: Any) -> Response:
            try:
                connection.sock.settimeout(timeout)
                connection.request(method, target, body, headers)
                return Response(url, connection.getresponse(), connection, hand_back)
            except BaseException:
                connection.close()
                raise

        # The server may have closed an idle connection. Only a request that just reads can safely be sent again.
        idle = self._idle_connection(origin) if method in ("GET", "HEAD") else None
        if idle:
            with contextlib.suppress(ConnectionError, ssl.SSLError, http.client.BadStatusLine):
                return ask(idle)
        return ask(self._new_connection(parts.scheme, parts.netloc, timeout))
