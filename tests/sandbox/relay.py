"""Fetches from PyPI and conda-forge on the hosts' behalf, through a cache on disk."""

import hashlib
import os
import shutil
import tempfile
import time
import urllib.request
from pathlib import Path

from .cache import CACHE, locked

FOLDER = CACHE / "relay"
PACKAGE_SUFFIXES = (".conda", ".tar.bz2", ".whl", ".tar.gz", ".zip", ".metadata")
INDEX_SECONDS = 3600


def fetch(url: str) -> Path:
    """The file at `url`. Raises urllib's errors."""
    path = FOLDER / hashlib.sha256(url.encode()).hexdigest()
    with locked(FOLDER / "locks" / path.name):
        if path.exists() and (url.endswith(PACKAGE_SUFFIXES) or time.time() - path.stat().st_mtime < INDEX_SECONDS):
            return path
        request = urllib.request.Request(url, headers={"Accept": "text/html, */*;q=0.1"})
        with (
            urllib.request.urlopen(request, timeout=120) as response,
            tempfile.NamedTemporaryFile(dir=FOLDER) as partial,
        ):
            shutil.copyfileobj(response, partial)
            partial.flush()
            # http.client does not complain when a sized read ends early.
            if partial.tell() != int(response.headers.get("Content-Length", partial.tell())):
                raise ConnectionError(f"{url} was cut short")
            path.unlink(missing_ok=True)
            os.link(partial.name, path)
    return path
