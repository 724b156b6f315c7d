"""An HTTP proxy that answers from a store, so that any apt, conda or pip gets whole files, resumed and checked.

The tools keep their own addresses, so nothing of the gateway reaches their records. For the sites of packages it
intercepts TLS: it shows a certificate that only this run's commands trust, and checks the real site's certificate
itself. All else passes through untouched.

`http.server` parses the requests and keeps connections alive. It has no reader for a chunked body, so that is here.
"""

import contextlib
import hmac
import html
import http.client
import http.server
import io
import os
import shutil
import socket
import ssl
import urllib.parse
from typing import Any, Callable, Dict, Optional

from provision.remote.addresses import site_of
from provision.remote.sites import is_http
from provision.remote.store import ACCEPT_HTML, Store, decoded
from provision.remote.torch_pages import with_links_to_pypi_mirror
from provision.remote.transfer import NotFetched
from provision.remote.upstream import NETWORK_ERRORS, NotAllowed, basic_authorization
from provision.remote.url_kinds import has_package_suffix, is_immutable
from provision.remote.wire import Emit, Failure, in_background

# A server may think for a long time before it answers, as git's does while it packs a large repository.
SILENCE_SECONDS = 3600
_STREAM_BLOCK_BYTES = 1 << 18
_FILE_BLOCK_BYTES = 1 << 20
_LONGEST_CHUNK_LINE = 1024
_LONGEST_REASON = 400

# Headers that are about one connection, and so are not passed on in either direction.
_HOP_HEADERS = ("Host", "Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Transfer-Encoding")
# A request's body is read whole before it is passed on, so those about its sending go too.
_DROPPED_REQUEST_HEADERS = _HOP_HEADERS + ("Content-Length", "Expect")
_HEADERS_SET_BY_THE_STORE = ("Range", "If-Range", "Accept-Encoding")
# These are not reported as failures. Among other things, the tools try names that need not exist.
_ORDINARY_STATUSES = (302, 304, 403, 404)
# For a file that no source gave. The tools do not retry this status, and the store has tried enough.
_GATEWAY_TIMEOUT = 504


def server_context(identity: str, folder: str) -> ssl.SSLContext:
    """Return a TLS context that shows `identity`, which is a key and its certificate as PEM text.

    `ssl` takes those only from a file, so one is made in `folder` for a moment.
    """
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    path = os.path.join(folder, "identity.pem")
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(identity)
    try:
        context.load_cert_chain(path)
    finally:
        os.remove(path)
    return context


def _copy_stream(source: socket.socket, destination: socket.socket) -> None:
    """Pass on all that one socket receives to another, and then the end of it."""
    with contextlib.suppress(OSError):
        while True:
            data = source.recv(_STREAM_BLOCK_BYTES)
            if not data:
                break
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


def _read_chunked(stream: Any) -> bytes:
    """Return a body that is sent in chunks. Each has a line with its size in hexadecimal, and the last has size 0."""
    chunks = []
    while True:
        size_line = stream.readline(_LONGEST_CHUNK_LINE)
        size = int(size_line.partition(b";")[0], 16)
        if size == 0:
            break
        chunks.append(stream.read(size))
        stream.readline(_LONGEST_CHUNK_LINE)  # the line break after the chunk
    http.client.parse_headers(stream)  # the trailer
    return b"".join(chunks)


def _as_reason_phrase(text: str) -> str:
    """Return a text as a status line can have it: short, in ASCII, and on one line."""
    one_line = " ".join(text.split())
    return one_line[:_LONGEST_REASON].encode("ascii", "replace").decode()


def _headers_for_store(tools_headers: Dict[str, str], is_package: bool, is_page: bool) -> Dict[str, str]:
    headers = {name: value for name, value in tools_headers.items() if name not in _HEADERS_SET_BY_THE_STORE}
    if is_page:
        headers["Accept"] = ACCEPT_HTML
    if "gzip" in tools_headers.get("Accept-Encoding", "") and not is_package:
        headers["Accept-Encoding"] = "gzip"
    return headers


class Gateway:
    """The proxy's settings. A client must log in as `provision`, with `token` as its password.

    `context_for` returns the TLS context for a site of packages, and None for any other site. Requests to other sites
    are passed through, unless the gateway is `closed`. Then they are refused, as is every request that does not read.
    """

    def __init__(
        self, store: Store, token: str, context_for: Callable[[str], Optional[ssl.SSLContext]], closed: bool, emit: Emit
    ) -> None:
        self.store = store
        self.authorization = basic_authorization("provision:" + token).encode()
        self.context_for = context_for
        self.closed = closed
        self.emit = emit

    def serve(self, client: Any) -> None:
        """Answer all requests on one socket, and then close it."""
        with client, contextlib.suppress(ValueError, *NETWORK_ERRORS):
            _Handler(client, self, origin="")


class _Handler(http.server.BaseHTTPRequestHandler):
    """Answers the requests of one connection. As with all of http.server's handlers, making one runs it.

    Inside an intercepted connection, `origin` is what that was opened for, such as "https://pypi.org". Otherwise it is
    "", and each request names a whole URL.
    """

    protocol_version = "HTTP/1.1"

    def __init__(self, client: Any, gateway: Gateway, origin: str) -> None:
        self.gateway = gateway
        self.store = gateway.store
        self.origin = origin
        super().__init__(client, client_address=("", 0), server=None)  # type: ignore[arg-type]

    def setup(self) -> None:
        super().setup()
        self.wfile = self.connection.makefile("wb")  # Python 3.5's own may write only a part of what it is given

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: addresses may hold secrets."""

    def handle_expect_100(self) -> bool:
        self._send_head(100, "Continue")
        return True

    # Answers

    def _send_head(self, status: int, reason: str, headers: Any = ()) -> None:
        """Send the status line and the headers, which are pairs of a name and a value."""
        self.send_response_only(status, _as_reason_phrase(reason))
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.flush()

    def _respond(self, status: int, reason: str, headers: Dict[str, str], body: Any = None, size: int = 0) -> None:
        headers = dict(headers)
        headers["Date"] = self.date_time_string()
        headers["Content-Length"] = str(size)
        self._send_head(status, reason, headers.items())
        if body:
            shutil.copyfileobj(body, self.wfile, _FILE_BLOCK_BYTES)

    def _refuse(self, message: str) -> None:
        """Answer a request that the gateway does not allow."""
        self.gateway.emit({"failure": message})
        self._respond(403, message, {"Connection": "close"})

    def _fail(self, message: str, status: Optional[int] = None, headers: Optional[Dict[str, str]] = None) -> None:
        """Answer a request that the real site has refused with `status`, or has not answered."""
        if status not in _ORDINARY_STATUSES:
            self.gateway.emit({"failure": message})
        # The message has a line "URL: cause" for each mirror. The tool gets the last cause.
        last_line = message.rpartition("\n")[2]
        cause = last_line.rpartition(": ")[2]
        self._respond(status or _GATEWAY_TIMEOUT, cause, headers or {})

    # What is allowed

    def _has_token(self) -> bool:
        given = self.headers.get("Proxy-Authorization", "").encode()
        return hmac.compare_digest(given, self.gateway.authorization)

    def _is_package_site(self, url: str) -> bool:
        return self.gateway.context_for(site_of(url)) is not None

    def _admit(self, url: str) -> bool:
        """Return whether the request may go on. If it may not, it has been answered."""
        if self.origin:
            # The token and the site were checked when the connection was opened.
            if not self.path.startswith("/") or self.command == "CONNECT":
                self._refuse("this connection is only for requests to {}".format(self.origin))
                return False
            return True
        if not self._has_token():
            # git asks without its login first, and must be told that it needs a new connection for the second try.
            challenge = {"Proxy-Authenticate": 'Basic realm="provision"', "Connection": "close"}
            self._respond(407, "Proxy Authentication Required", challenge)
            return False
        is_allowed_site = not self.gateway.closed or self._is_package_site(url)
        if not is_http(url) or not is_allowed_site:
            self._refuse("{} is not a configured source; add it to the cache's `allow`".format(site_of(url)))
            return False
        return True

    def _is_from_git(self) -> bool:
        return self.headers.get("User-Agent", "").startswith("git/") or "service=git-" in self.path

    def _only_reads(self, url: str) -> bool:
        if self.command == "POST":
            return urllib.parse.urlsplit(url).path.endswith("/git-upload-pack")  # that is how git fetches
        return self.command in ("GET", "HEAD")

    # CONNECT

    def do_CONNECT(self) -> None:
        self.close_connection = True
        url = "https://" + self.path
        if not self._admit(url):
            return
        site = site_of(url)
        context = self.gateway.context_for(site)
        # Nothing of git's can be stored, so it is intercepted only where it must be seen to be a read.
        if context and (self.gateway.closed or not self._is_from_git()):
            self._intercept(site, context)
        else:
            self._tunnel(site)

    def _intercept(self, site: str, context: ssl.SSLContext) -> None:
        """Stand in for the site, and answer the requests that come inside the TLS connection."""
        self._send_head(200, "OK")
        with context.wrap_socket(self.connection, server_side=True) as secured:
            _Handler(secured, self.gateway, origin="https://" + site)

    def _tunnel(self, site: str) -> None:
        """Pass bytes both ways between the tool and the real site."""
        try:
            upstream = self.store.sites.upstream.tunnel(self.path)
        except NETWORK_ERRORS as error:
            self._fail("{}: {}".format(site, error))
            return
        with upstream:
            upstream.settimeout(SILENCE_SECONDS)
            self._send_head(200, "OK")
            in_background(_copy_stream, self.connection, upstream)
            _copy_stream(upstream, self.connection)

    # All other methods

    def _end_to_end_headers(self) -> Dict[str, str]:
        headers = {}
        for name, value in self.headers.items():
            if name.title() not in _DROPPED_REQUEST_HEADERS:
                headers[name.title()] = value
        return headers

    def _handle_request(self) -> None:
        url = self.origin + self.path
        if not self._admit(url):
            return
        if self.gateway.closed and not self._only_reads(url):
            self._refuse("the cache only reads, so it does not pass on a {} to {}".format(self.command, site_of(url)))
        elif self.command == "GET" and not self._is_from_git() and self._is_package_site(url):
            self._answer_from_store(url)
        else:
            self._pass_on(url)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _handle_request

    def _answer_from_store(self, url: str) -> None:
        tools_headers = self._end_to_end_headers()
        is_package = has_package_suffix(url.partition("?")[0])
        is_page = "text/html" in tools_headers.get("Accept", "") and not is_package
        headers = _headers_for_store(tools_headers, is_package, is_page)
        try:
            file, notes = self.store.open(url, headers, self.gateway.emit)
        except NotFetched as error:
            self._fail(str(error), error.status, error.headers)
            return
        except (Failure, OSError) as error:
            self._fail(str(error))
            return
        with file:
            if is_page and "html" in notes["headers"].get("Content-Type", ""):
                self._send_page(url, file, notes)
                return
            if is_package:
                self.gateway.emit({"fetched": url, "sha256": notes["sha256"]})
            self._send_file(url, file, notes)

    def _send_file(self, url: str, file: Any, notes: Dict[str, Any]) -> None:
        headers = dict(notes["headers"])
        if is_immutable(self.store.sites, url):
            headers["Cache-Control"] = "max-age=365000000, immutable"
        self._respond(200, "OK", headers, file, os.fstat(file.fileno()).st_size)

    def _send_page(self, url: str, file: Any, notes: Dict[str, Any]) -> None:
        """Send a page of pip's index, uncompressed, once the store has learnt its files' digests from it."""
        page = decoded(file, notes).read().decode(errors="surrogateescape")
        page = with_links_to_pypi_mirror(self.store, url, page)
        final_url = notes["final"]
        self.store.learn_from(page, final_url)
        if final_url != url:  # its links are relative to where it came from, which may be another mirror
            page += '<base href="{}">'.format(html.escape(final_url))
        content = page.encode(errors="surrogateescape")
        headers = dict(notes["headers"])
        headers.pop("Content-Encoding", None)
        self._respond(200, "OK", headers, io.BytesIO(content), len(content))

    def _request_body(self) -> Optional[bytes]:
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            return _read_chunked(self.rfile)
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        return None

    def _pass_on(self, url: str) -> None:
        """Send the request on as it is, and the answer back as it comes. A redirect is the tool's to follow."""
        body = self._request_body()
        try:
            response = self.store.sites.request(self.command, url, self._end_to_end_headers(), body, SILENCE_SECONDS)
        except NotAllowed as error:
            self._refuse(str(error))
            return
        except NETWORK_ERRORS as error:
            self._fail("{}: {}".format(url, error))
            return
        with response:
            headers = [(name, value) for name, value in response.headers.items() if name.title() not in _HOP_HEADERS]
            headers.append(("Connection", "close"))  # the answer's length may be unknown, so closing marks its end
            self._send_head(response.status, response.reason, headers)
            while True:
                block = response.read1(_STREAM_BLOCK_BYTES)
                if not block:
                    break
                self.wfile.write(block)
                self.wfile.flush()
