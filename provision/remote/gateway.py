"""An HTTP proxy that answers from a store, so that any apt, conda or pip gets whole files, resumed and checked.

The tools keep their own addresses, so nothing of it reaches their records. For the sites of packages it shows a
certificate that only this run's commands trust, and checks the real site's itself. All else passes through untouched.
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

from provision.remote.sites import Emit
from provision.remote.store import Store, decoded
from provision.remote.torch_pages import with_links_to_pypi_mirror
from provision.remote.transfer import PACKAGE, NotFetched, is_fixed
from provision.remote.upstream import NETWORK_ERRORS, NotAllowed, basic, site_of
from provision.remote.wire import Failure, in_background

# A server may think for a long time before it answers, as git's does while it packs a large repository.
SILENCE_SECONDS = 3600
_BLOCK = 1 << 18
_OF_ONE_HOP = ("Host", "Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Transfer-Encoding")
_OF_ONE_REQUEST = _OF_ONE_HOP + ("Content-Length", "Expect")
_SET_BY_THE_STORE = ("Range", "If-Range", "Accept-Encoding")


def server_context(identity: str, folder: str) -> ssl.SSLContext:
    """`identity` is a key and its certificate, which `ssl` takes only from a file."""
    path, context = os.path.join(folder, "identity.pem"), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(identity)
    try:
        context.load_cert_chain(path)
    finally:
        os.remove(path)
    return context


def _copy_stream(source: socket.socket, destination: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for data in iter(lambda: source.recv(_BLOCK), b""):
            destination.sendall(data)
    with contextlib.suppress(OSError):
        destination.shutdown(socket.SHUT_WR)


class Gateway:
    """`context_for` gives the certificate of a site to intercept.

    Any other site is passed through, unless the gateway is `closed`. Then it is refused, as is all but reading.
    """

    def __init__(
        self, store: Store, token: str, context_for: Callable[[str], Optional[ssl.SSLContext]], closed: bool, emit: Emit
    ) -> None:
        self.store, self.context_for, self.closed, self.emit = store, context_for, closed, emit
        self.login = basic("provision:" + token).encode()

    def serve(self, client: Any) -> None:
        with client, contextlib.suppress(ValueError, *NETWORK_ERRORS):
            _Connection(client, self, "")


class _Connection(http.server.BaseHTTPRequestHandler):
    """The requests of one connection. Inside an intercepted one, `origin` is the site that it was opened for."""

    protocol_version = "HTTP/1.1"

    def __init__(self, client: Any, gateway: Gateway, origin: str) -> None:
        self.gateway, self.store, self.origin = gateway, gateway.store, origin
        super().__init__(client, ("", 0), None)  # type: ignore[arg-type]

    def setup(self) -> None:
        super().setup()
        self.wfile = self.connection.makefile("wb")  # Python 3.5's own may write only a part of what it is given

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _begin(self, status: int, reason: str, headers: Any) -> None:
        self.send_response_only(status, " ".join(reason.split())[:400].encode("ascii", "replace").decode())
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.flush()

    def _respond(self, status: int, reason: str, headers: Dict[str, str], body: Any = None, size: int = 0) -> None:
        fields = dict(headers, Date=self.date_time_string())
        fields["Content-Length"] = str(size)
        self._begin(status, reason, fields.items())
        if body:
            shutil.copyfileobj(body, self.wfile, 1 << 20)

    def _refuse(self, message: str) -> None:
        self.gateway.emit({"failure": message})
        self._respond(403, message, {"Connection": "close"})

    def _fail(self, message: str, status: Optional[int] = None, headers: Optional[Dict[str, str]] = None) -> None:
        if status not in (302, 304, 403, 404):  # the tools try names that need not exist
            self.gateway.emit({"failure": message})
        # They do not retry a 504, and the store has tried enough.
        self._respond(status or 504, message.rpartition("\n")[2].rpartition(": ")[2], headers or {})

    def _is_admitted(self, url: str) -> bool:
        """Answer a request that may not go on."""
        if self.origin:
            if not self.path.startswith("/") or self.command == "CONNECT":
                self._refuse("only {} can be asked on this connection".format(self.origin))
                return False
            return True
        if not hmac.compare_digest(self.headers.get("Proxy-Authorization", "").encode(), self.gateway.login):
            # git asks without its login first, and must be told that it needs a new connection for the second try.
            challenge = {"Proxy-Authenticate": 'Basic realm="provision"', "Connection": "close"}
            self._respond(407, "Proxy Authentication Required", challenge)
            return False
        is_listed = not self.gateway.closed or self.gateway.context_for(site_of(url))
        if not url.startswith(("http://", "https://")) or not is_listed:
            self._refuse("{} is not a configured source; add it to the cache's `allow`".format(site_of(url)))
            return False
        return True

    def _is_from_git(self) -> bool:
        return self.headers.get("User-Agent", "").startswith("git/") or "service=git-" in self.path

    def do_CONNECT(self) -> None:
        self.close_connection = True
        url = "https://" + self.path
        if not self._is_admitted(url):
            return
        context = self.gateway.context_for(site_of(url))
        # Nothing of git's can be stored, so it is opened only where it must be seen to be a read.
        if context and (self.gateway.closed or not self._is_from_git()):
            self._begin(200, "OK", ())
            with context.wrap_socket(self.connection, server_side=True) as secured:
                _Connection(secured, self.gateway, "https://" + site_of(url))
            return
        try:
            upstream = self.store.sites.upstream.tunnel(self.path)
        except NETWORK_ERRORS as error:
            self._fail("{}: {}".format(site_of(url), error))
            return
        with upstream:
            upstream.settimeout(SILENCE_SECONDS)
            self._begin(200, "OK", ())
            in_background(_copy_stream, self.connection, upstream)
            _copy_stream(upstream, self.connection)

    def do_GET(self) -> None:
        url = self.origin + self.path
        if not self._is_admitted(url):
            return
        headers = {name.title(): value for name, value in self.headers.items() if name.title() not in _OF_ONE_REQUEST}
        is_fetch = self.command == "POST" and urllib.parse.urlsplit(url).path.endswith("/git-upload-pack")
        if self.gateway.closed and self.command not in ("GET", "HEAD") and not is_fetch:
            self._refuse("the cache only reads, so it does not pass on a {} to {}".format(self.command, site_of(url)))
        elif self.command == "GET" and not self._is_from_git() and self.gateway.context_for(site_of(url)):
            self._answer_from_store(url, headers)
        else:
            self._pass_on(url, headers)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def _answer_from_store(self, url: str, given: Dict[str, str]) -> None:
        is_package = bool(PACKAGE.search(url.partition("?")[0]))
        is_page = "text/html" in given.get("Accept", "") and not is_package
        headers = {name: value for name, value in given.items() if name not in _SET_BY_THE_STORE}
        if is_page:
            headers["Accept"] = "text/html, */*;q=0.1"
        if "gzip" in given.get("Accept-Encoding", "") and not is_package:
            headers["Accept-Encoding"] = "gzip"
        try:
            file, notes = self.store.open(url, headers, self.gateway.emit)
        except NotFetched as error:
            self._fail(str(error), error.status, error.headers)
            return
        except (Failure, OSError) as error:
            self._fail(str(error))
            return
        with file:
            fields = dict(notes["headers"])
            if is_page and "html" in fields.get("Content-Type", ""):
                page = self._page(url, decoded(file, notes).read(), notes["final"])
                fields.pop("Content-Encoding", None)
                self._respond(200, "OK", fields, io.BytesIO(page), len(page))
                return
            if is_fixed(self.store.sites, url):
                fields["Cache-Control"] = "max-age=365000000, immutable"
            if is_package:
                self.gateway.emit({"fetched": url, "sha256": notes["sha256"]})
            self._respond(200, "OK", fields, file, os.fstat(file.fileno()).st_size)

    def _page(self, url: str, content: bytes, final: str) -> bytes:
        page = with_links_to_pypi_mirror(self.store, url, content.decode(errors="surrogateescape"))
        self.store.learn_from(page, final)
        if final != url:  # its links are relative to where it came from, which may be another mirror
            page += '<base href="{}">'.format(html.escape(final))
        return page.encode(errors="surrogateescape")

    def _request_body(self) -> Optional[bytes]:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers["Content-Length"])) if "Content-Length" in self.headers else None
        chunks = []
        while True:
            size = int(self.rfile.readline(1024).partition(b";")[0], 16)
            if not size:
                break
            chunks.append(self.rfile.read(size))
            self.rfile.readline(1024)
        http.client.parse_headers(self.rfile)  # the trailer
        return b"".join(chunks)

    def handle_expect_100(self) -> bool:
        self._begin(100, "Continue", ())
        return True

    def _pass_on(self, url: str, headers: Dict[str, str]) -> None:
        """Send the request on as it is, and the answer back as it comes. A redirect is the tool's to follow."""
        body = self._request_body()
        try:
            response = self.store.sites.request(self.command, url, headers, body, SILENCE_SECONDS)
        except NotAllowed as error:
            self._refuse(str(error))
            return
        except NETWORK_ERRORS as error:
            self._fail("{}: {}".format(url, error))
            return
        with response:
            fields = [pair for pair in response.headers.items() if pair[0].title() not in _OF_ONE_HOP]
            self._begin(response.status, response.reason, fields + [("Connection", "close")])
            for block in iter(lambda: response.read1(_BLOCK), b""):
                self.wfile.write(block)
                self.wfile.flush()
