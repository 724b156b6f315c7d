"""Built things, kept outside the checkout under a hash of their inputs."""

import contextlib
import fcntl
import hashlib
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .sources import PACKAGE

CACHE = Path("/var/cache/provision-sandbox")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, build: Callable[[Path], None], sources: list[str], *inputs: object) -> Path:
    """The folder that `build` fills. `sources` are globs in this package; `inputs` is anything else."""
    digest = hashlib.sha256(repr(inputs).encode())
    for path in sorted(path for pattern in sources for path in PACKAGE.glob(pattern)):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.name.encode() + path.read_bytes())
    folder = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    with locked(CACHE / "locks" / folder.name):
        if not folder.exists():
            sys.stderr.write(f"sandbox: building {name} (once)\n")
            partial = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder
