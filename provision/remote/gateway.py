"""An HTTP proxy that answers from a store, so that any apt, conda or pip gets whole files, resumed and checked.

The tools keep their own addresses, so nothing of it reaches their records. For HTTPS it shows a certificate that only
this run's commands trust, and checks the real site's itself.
"""

import contextlib
import email.utils
import hmac
import html
import http.client
import io
import os
import select
import shutil
import ssl
import urllib.error
from typing import Any, Callable, Dict, Optional

from provision.remote.sites import NETWORK_ERRORS, Emit, basic, site_of
from provision.remote.store import Store, decoded
from provision.remote.transfer import PACKAGE, NotFetched, is_fixed
from provision.remote.wire import Failure

IDLE_SECONDS = 180
_OF_ONE_HOP = ("Host", "Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Transfer-Encoding")
_SET_HERE = _OF_ONE_HOP + ("Range", "If-Range", "Content-Length", "Accept-Encoding")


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


def respond(client: Any, status: int, reason: str, headers: Dict[str, str], body: Any = None, size: int = 0) -> None:
    reason = " ".join(reason.split())[:400]
    fields = dict(headers, **{"Content-Length": str(size), "Date": email.utils.formatdate(usegmt=True)})
    lines = ["HTTP/1.1 {} {}".format(status, reason)] + ["{}: {}".format(*pair) for pair in fields.items()]
    client.sendall("\r\n".join(lines + ["", ""]).encode("latin-1", "replace"))
    for block in iter(lambda: body.read(1 << 20), b"") if body else ():
        client.sendall(block)


def join(one: Any, other: Any) -> None:
    while True:
        ready = select.select([one, other], [], [], IDLE_SECONDS)[0]
        data = ready[0].recv(1 << 18) if ready else b""
        if not data:
            return
        (other if ready[0] is one else one).sendall(data)


class Gateway:
    """`context_for` gives a site's certificate. A site with none is passed through, or refused if `closed`."""

    def __init__(
        self, store: Store, token: str, context_for: Callable[[str], Optional[ssl.SSLContext]], closed: bool, emit: Emit
    ) -> None:
        self.store, self.context_for, self.closed, self.emit = store, context_for, closed, emit
        self._login = basic("provision:" + token).encode()

    def _fail(self, client: Any, status: Optional[int], message: str) -> None:
        if status not in (304, 403, 404):  # the tools try names that need not exist
            self.emit({"failure": message})
        # They do not retry a 504, and the store has tried enough.
        respond(client, status or 504, message.rpartition("\n")[2].rpartition(": ")[2], {})

    def _get(self, client: Any, url: str, headers: Dict[str, str], takes_gzip: bool) -> None:
        is_package = bool(PACKAGE.search(url.partition("?")[0]))
        is_page = "text/html" in headers.get("Accept", "") and not is_package
        headers.update({"Accept": "text/html, */*;q=0.1"} if is_page else {})
        headers.update({"Accept-Encoding": "gzip"} if takes_gzip and not is_package else {})
        try:
            file, notes = self.store.open(url, headers, self.emit)
        except (Failure, OSError) as error:
            self._fail(client, error.status if isinstance(error, NotFetched) else None, str(error))
            return
        with file:
            fields = dict(notes["headers"])
            if is_page and "html" in fields.get("Content-Type", ""):
                page = decoded(file, notes).read()
                self.store.learn_from(page.decode(errors="replace"), notes["final"])
                # Its links are relative to where it came from, which may be another mirror.
                page += '<base href="{}">'.format(html.escape(notes["final"])).encode() * (notes["final"] != url)
                fields.pop("Content-Encoding", None)
                respond(client, 200, "OK", fields, io.BytesIO(page), len(page))
                return
            if is_fixed(self.store.sites, url):
                fields["Cache-Control"] = "max-age=365000000, immutable"
            if is_package:
                self.emit({"fetched": url, "sha256": notes["sha256"]})
            respond(client, 200, "OK", fields, file, os.fstat(file.fileno()).st_size)

    def _pass_on(self, client: Any, method: str, url: str, headers: Dict[str, str], body: bytes) -> None:
        """As git's requests are. The answer ends with the connection."""
        try:
            response = self.store.sites.open(url, headers, IDLE_SECONDS, method, body or None)
        except urllib.error.HTTPError as error:
            response = error
        except NETWORK_ERRORS as error:
            self._fail(client, None, "{}: {}".format(url, error))
            return
        with response, client.makefile("wb") as out:
            fields = ["{}: {}".format(*pair) for pair in response.headers.items() if pair[0].title() not in _OF_ONE_HOP]
            lines = ["HTTP/1.1 {} {}".format(response.getcode(), response.reason), "Connection: close"] + fields
            out.write("\r\n".join(lines + ["", ""]).encode("latin-1", "replace"))
            shutil.copyfileobj(response, out)

    def _connect(self, client: Any, target: str) -> None:
        site = site_of("//" + target)
        context = self.context_for(site)
        if context:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with context.wrap_socket(client, server_side=True) as secured:
                self._answer_all(secured, "https://" + site)
            return
        host, _, port = target.rpartition(":")
        try:
            upstream = self.store.sites.connect(host.strip("[]"), int(port), IDLE_SECONDS)
        except NETWORK_ERRORS as error:
            self._fail(client, None, "{}: {}".format(site, error))
            return
        with upstream:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            join(client, upstream)

    def _admits(self, client: Any, url: str, headers: Dict[str, str]) -> bool:
        if not hmac.compare_digest(headers.get("Proxy-Authorization", "").encode(), self._login):
            respond(client, 407, "Proxy Authentication Required", {"Proxy-Authenticate": 'Basic realm="provision"'})
            return False
        if not url.startswith(("http://", "https://")) or (self.closed and not self.context_for(site_of(url))):
            message = "{} is not a configured source; add it to the cache's `allow`".format(site_of(url))
            self.emit({"failure": message})
            respond(client, 403, message, {})
            return False
        return True

    def _answer_all(self, client: Any, origin: str) -> None:
        with client.makefile("rb") as requests:
            for line in iter(lambda: requests.readline(1 << 16), b""):
                method, target, _ = line.decode("latin-1").split()
                given = {name.title(): value for name, value in http.client.parse_headers(requests).items()}
                url = "https://" + target if method == "CONNECT" and not origin else origin + target
                if not (target.startswith("/") if origin else self._admits(client, url, given)):
                    return
                headers = {name: value for name, value in given.items() if name not in _SET_HERE}
                if method == "CONNECT":
                    self._connect(client, target)
                    return
                if method != "GET" or "Git-Protocol" in headers or "service=git-" in url:
                    self._pass_on(client, method, url, headers, requests.read(int(given.get("Content-Length", 0))))
                    return
                self._get(client, url, headers, "gzip" in given.get("Accept-Encoding", ""))
                if given.get("Connection", "").lower() == "close":
                    return

    def serve(self, client: Any) -> None:
        with client, contextlib.suppress(ValueError, *NETWORK_ERRORS):
            self._answer_all(client, "")
