"""Downloads. A file gets its final name only when it is whole and its hash is right."""

import base64
import http.client
import os
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Callable, Dict, List, Optional

from provision.remote.files import digest
from provision.remote.wire import Failure

ATTEMPTS = 4


def open_url(url: str, headers: Dict[str, str], timeout: float) -> Any:
    parts = urllib.parse.urlsplit(url)
    credentials, _, site = parts.netloc.rpartition("@")
    address = urllib.parse.urlunsplit(parts._replace(netloc=site))
    request = urllib.request.Request(address, headers=dict({"User-Agent": "provision"}, **headers))
    if credentials:
        secret = base64.b64encode(urllib.parse.unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", "Basic " + secret)
    return urllib.request.urlopen(request, timeout=timeout)


def fetch_rest(emit: Callable[[Any], None], url: str, part: str, headers: Dict[str, str], timeout: float) -> None:
    have = os.path.getsize(part) if os.path.exists(part) else 0
    wanted = dict(headers, Range="bytes={}-".format(have)) if have else headers
    with open_url(url, wanted, timeout) as response:
        if not re.match(r"bytes {}-".format(have), response.headers.get("Content-Range", "")):
            have = 0
        length = response.headers.get("Content-Length")
        total, reported = have + int(length) if length else 0, 0.0
        with open(part, "ab" if have else "wb") as file:
            for block in iter(lambda: response.read(1 << 16), b""):
                have += file.write(block)
                if time.monotonic() - reported > 0.2 or have == total:
                    reported = time.monotonic()
                    emit({"received": have, "total": total})
    if have < total:
        raise ConnectionError("the connection closed after {} of {} bytes".format(have, total))


def fetch(emit: Callable[[Any], None], url: str, part: str, headers: Dict[str, str], timeout: float) -> None:
    failures = 0
    while True:
        before = os.path.getsize(part) if os.path.exists(part) else 0
        try:
            fetch_rest(emit, url, part, headers, timeout)
            return
        except urllib.error.HTTPError as error:
            cause = "HTTP {} {}".format(error.code, error.reason)
            if error.code == 416 and before:
                os.remove(part)
            elif error.code < 500 and error.code != 429:
                raise Failure("{}: {}".format(url, cause)) from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            cause = str(reason)
            if isinstance(reason, ssl.SSLError) and "CERTIFICATE" in cause:
                raise Failure("{}: {}".format(url, cause)) from None
        progressed = os.path.exists(part) and os.path.getsize(part) > before
        failures = 1 if progressed else failures + 1
        if failures >= ATTEMPTS:
            raise Failure("{}: {}".format(url, cause))
        emit({"line": "{}; trying again".format(cause)})
        time.sleep(2 ** (failures - 1))


def download(
    emit: Callable[[Any], None],
    url: str,
    path: str,
    checksum: Optional[List[str]],
    headers: Dict[str, str],
    timeout: float,
) -> None:
    part = path + ".part"
    if checksum and os.path.exists(path) and digest(path, checksum[0]) == checksum[1]:
        return
    if not checksum and os.path.exists(part):
        os.remove(part)  # nothing could show that an earlier run's half belongs to the same file
    resumed = os.path.exists(part)
    fetch(emit, url, part, headers, timeout)
    found = digest(part, checksum[0]) if checksum else None
    if checksum and found != checksum[1]:
        os.remove(part)
        if not resumed:
            raise Failure("{} has the {} digest {}, not {}".format(url, checksum[0], found, checksum[1]))
        download(emit, url, path, checksum, headers, timeout)
        return
    os.rename(part, path)


def download_size(url: str) -> Optional[int]:
    """None where the server does not say. It asks for one byte, since some servers refuse HEAD."""
    try:
        with open_url(url, {"Range": "bytes=0-0"}, 10) as response:
            whole = response.headers.get("Content-Range", "").rpartition("/")[2]
            return int(whole or response.headers.get("Content-Length", ""))
    except (OSError, ValueError, http.client.HTTPException):
        return None


OPERATIONS = [download_size]  # type: list[Any]
