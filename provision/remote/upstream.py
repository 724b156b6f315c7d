"""Single HTTP requests to the real sites: through the proxy if there is one, and on connections that are used again.

urllib would open a new connection for each request.
"""

import base64
import contextlib
import functools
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
from typing import Any, Callable, Dict, List, NamedTuple, Optional

from provision.remote.addresses import site_of

NETWORK_ERRORS = (OSError, http.client.HTTPException)
CONNECT_SECONDS = 30
# Routers forget a quiet connection without a word, so one that has been idle for longer is not worth the wait.
IDLE_SECONDS = 20
# A body of no interest is read if it is no larger than this, so that its connection can be used again.
_SMALL_BODY_BYTES = 64 << 10
# Proxies that answer DNS themselves give every public site an address from this range.
_PROXY_PLACEHOLDERS = ipaddress.ip_network("198.18.0.0/15")

# A proxy's host and port, and the headers that log in to it.
_Proxy = NamedTuple("_Proxy", [("address", str), ("headers", Dict[str, str])])


class NotAllowed(OSError):
    """The address is one that this run must not fetch from. Another try would not help."""


def basic_authorization(login: str) -> str:
    """Return the value of an Authorization header for a login as a URL has it: "user:password", or just "user"."""
    if ":" not in login:
        login += ":"
    return "Basic " + base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])  # a link-local address ends in %INTERFACE
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if address.version == 4 and address in _PROXY_PLACEHOLDERS:
        return True
    return address.is_global


class Response:
    """One answer. Closing it hands its connection back for reuse, if the answer was read to its end."""

    def __init__(self, url: str, answer: Any, connection: Any, hand_back: Callable[[Any], None]) -> None:
        self.url = url
        self.status = answer.status
        self.reason = answer.reason
        self.headers = answer.headers
        self.read = answer.read
        self.read1 = answer.read1
        self._answer = answer
        self._connection = connection
        self._hand_back = hand_back

    def info(self) -> Any:
        """Return the headers, under the name that http.cookiejar asks for."""
        return self.headers

    def __enter__(self) -> "Response":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        answer = self._answer
        was_read_to_end = answer.length == 0 or (answer.chunked and answer.isclosed())
        answer.close()
        if was_read_to_end and not answer.will_close:
            self._hand_back(self._connection)
        else:
            self._connection.close()

    def skip(self) -> None:
        """Close an answer whose body is of no interest, such as a redirect's."""
        if not self._answer.will_close:
            with contextlib.suppress(*NETWORK_ERRORS):
                self.read(_SMALL_BODY_BYTES)
        self.close()


class _IdleConnections:
    """Open connections that are waiting for another request, by origin, such as "https://pypi.org"."""

    def __init__(self) -> None:
        self._by_origin = {}  # type: dict[str, list[tuple[float, Any]]]  # each with the time when it fell idle
        self._lock = threading.Lock()

    def add(self, origin: str, connection: Any) -> None:
        with self._lock:
            self._by_origin.setdefault(origin, []).append((time.monotonic(), connection))

    def take(self, origin: str) -> Any:
        """Return the connection that was used last, or None if none is recent enough."""
        with self._lock:
            while self._by_origin.get(origin):
                idle_since, connection = self._by_origin[origin].pop()
                if time.monotonic() - idle_since < IDLE_SECONDS:
                    return connection
                connection.close()
        return None


class Upstream:
    """The way out to the real sites.

    `settings` may have a `proxy`, and certificates to trust besides the system's: as text in `ca`, or in `ca_files`.
    """

    def __init__(self, settings: Dict[str, Any]) -> None:
        self.settings = settings
        # The only sites that may have a private address; None allows all. The controller's cache sets it.
        self.private_sites = None  # type: Optional[set[str]]
        if settings.get("proxy"):
            self._proxies = {"http": settings["proxy"], "https": settings["proxy"]}
        else:
            self._proxies = urllib.request.getproxies()
        self._idle = _IdleConnections()
        self._context = None  # type: Optional[ssl.SSLContext]
        self._context_lock = threading.Lock()

    def _new_tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13; many a private CA fails it
        for path in self.settings.get("ca_files", ()):
            with contextlib.suppress(OSError):  # the tool whose settings name the file will report it
                context.load_verify_locations(os.path.expanduser(path))
        if self.settings.get("ca"):
            context.load_verify_locations(cadata=self.settings["ca"])
        return context

    def _tls_context(self) -> ssl.SSLContext:
        """Return the TLS context. It is made on first use, since loading the system's certificates is slow."""
        with self._context_lock:
            if self._context is None:
                self._context = self._new_tls_context()
            return self._context

    def _proxy_for(self, scheme: str, site: str) -> Optional[_Proxy]:
        url = self._proxies.get(scheme)
        if not url or urllib.request.proxy_bypass(site):
            return None
        netloc = url.rpartition("://")[2].strip("/")
        login, _, address = netloc.rpartition("@")
        headers = {"Proxy-Authorization": basic_authorization(login)} if login else {}
        return _Proxy(address, headers)

    def _allowed_addresses(self, site: str, host: str, port: int, has_proxy: bool) -> List[str]:
        """Return what to connect to for a host, or raise NotAllowed if it is private and may not be.

        Where the host's name had to be checked, its addresses are returned: a second lookup could give others.
        """
        if self.private_sites is None or site in self.private_sites:
            return [host]
        try:
            results = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if has_proxy:  # often only the proxy can look names up
                return [host]
            raise
        addresses = [str(socket_address[0]) for _, _, _, _, socket_address in results]
        if not all(_is_public(address) for address in addresses):
            raise NotAllowed("{} is a private address; to fetch from it, add it to the cache's `allow`".format(site))
        return addresses

    def _connect(self, scheme: str, netloc: str, timeout: float) -> socket.socket:
        """Return a plain socket that leads to a site. For http through a proxy, it leads only to the proxy."""
        parts = urllib.parse.urlsplit("//" + netloc)
        site = site_of("//" + netloc)
        host = parts.hostname or ""
        default_port = 443 if scheme == "https" else 80
        port = parts.port or default_port
        timeout = min(timeout, CONNECT_SECONDS)
        proxy = self._proxy_for(scheme, site)
        addresses = self._allowed_addresses(site, host, port, has_proxy=proxy is not None)
        if proxy:
            connection = http.client.HTTPConnection(proxy.address, timeout=timeout)
            if scheme == "https":
                connection.set_tunnel(host, port, proxy.headers)
            try:
                connection.connect()
            except (ConnectionError, socket.gaierror, socket.timeout) as error:
                # Without this, the site would get the blame. The class stays, since it decides whether to try again.
                raise type(error)("{}, through the proxy {}".format(error, proxy.address)) from None
            return connection.sock
        # Each address is tried in turn, and only the last one's error is raised.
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
        if scheme == "https":
            stream = self._tls_context().wrap_socket(stream, server_hostname=connection.host)
        connection.sock = stream
        return connection

    def request(
        self, method: str, url: str, headers: Dict[str, str], body: Optional[bytes], timeout: float
    ) -> Response:
        """Send one request, and return its answer whatever the status. The URL must have no login in it."""
        parts = urllib.parse.urlsplit(url)
        origin = parts.scheme + "://" + parts.netloc
        path_and_query = urllib.parse.urlunsplit(("", "", parts.path or "/", parts.query, ""))
        target = urllib.parse.quote(path_and_query, safe=string.punctuation)
        headers = dict(headers, Host=parts.netloc)
        if parts.scheme == "http":
            proxy = self._proxy_for("http", site_of(url))
            if proxy:
                target = origin + target
                headers.update(proxy.headers)
        hand_back = functools.partial(self._idle.add, origin)

        def send_on(connection: Any) -> Response:
            try:
                connection.sock.settimeout(timeout)
                connection.request(method, target, body, headers)
                return Response(url, connection.getresponse(), connection, hand_back)
            except BaseException:
                connection.close()
                raise

        # The server may have closed an idle connection. Only a request that just reads can safely be sent again.
        if method in ("GET", "HEAD"):
            idle_connection = self._idle.take(origin)
            if idle_connection:
                with contextlib.suppress(ConnectionError, ssl.SSLError, http.client.BadStatusLine):
                    return send_on(idle_connection)
        return send_on(self._new_connection(parts.scheme, parts.netloc, timeout))
