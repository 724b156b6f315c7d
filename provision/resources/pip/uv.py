"""Installing large locked wheels with uv, which unpacks and compiles on every core and leaves the same files as pip.

pip still does the downloading. So there is one cache, and neither tool fetches again what the other already has.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from provision import remote
from provision.downloads.session import Session
from provision.model.errors import HostError, Unreachable
from provision.model.versions import Version
from provision.resources.pip.hashes import run_with_hashes
from provision.resources.pip.run import PipRun
from provision.transport.session import CommandFailed

UV_VERSION = "0.13.17"
# The hashes of uv's wheels for x86-64 and ARM. They are pinned here because no lock lists uv.
_UV_SHA256 = (
    "e7e1c02b0855c86a7c13c35eaf41392b81d94de407e325d34a3e1ab733edfc32",
    "478d36339b19e62d829293b4fd46d3b8668108e0bc2316a34ab1f00da186750a",
    "666691dc25adb3a4de09b66f4e49eedaed38c1eea954f6814f7e3ac953b576c1",
)
# For fewer bytes than this, fetching uv's own 20 MB over a slow link could take longer than uv saves.
WORTH_UV_BYTES = 500_000_000
_OLDEST_PYTHON = "3.8"  # that uv can install for
_OLDEST_PIP = "23.3"  # whose cache holds each download as a file of its own
_FLAGS = ("--no-config", "--no-cache", "--no-deps", "--no-index", "--compile-bytecode")
_DOWNLOADS_AT_ONCE = 3


class LockedWheel(NamedTuple):
    requirement: str  # such as torch==2.7.1
    file_name: str
    url: str
    sha256: str
    size: int


def suits_uv(pip: PipRun) -> bool:
    if pip.env is None or Version(pip.env.python or "0") < Version(_OLDEST_PYTHON):
        return False
    return Version(pip.env.pip.get("pip", "0")) >= Version(_OLDEST_PIP)


def fetch_uv(pip: PipRun, options: Sequence[str]) -> str | None:
    """Put uv in pip's temporary folder and return its path. Return None if the indexes do not have it."""
    folder = f"{pip.variables['TMPDIR']}/uv"
    hashes = " ".join(f"--hash=sha256:{digest}" for digest in _UV_SHA256)
    # This copy of uv is not part of the env. So the env's version constraints do not apply to it, and a failure is
    # not explained as a problem with the env.
    variables = {name: value for name, value in pip.variables.items() if name != "PIP_CONSTRAINT"}
    plain_pip = replace(pip, variables=variables, env=None)
    try:
        run_with_hashes(
            plain_pip, ["install", "--no-deps", "--target", folder, *options], [f"uv=={UV_VERSION} {hashes}"]
        )
    except Unreachable:
        raise
    except HostError:
        pip.session.say("output", "uv could not be fetched, so pip installs the wheels")
        return None
    return f"{folder}/bin/uv"


@contextmanager
def _fetching_side_by_side(session: Session, urls: list[str]) -> Iterator[None]:
    """Have the gateway fetch these files while pip, which takes one at a time, works through them."""
    if not session.network.serves(session, "pip"):
        yield
        return
    quiet_session = replace(session, emit=lambda event: None)
    pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
    for url in urls:
        pool.submit(session.network.fetch_ahead, quiet_session, url)  # if it fails, pip tries again and says why
    try:
        yield
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def gather_wheels(pip: PipRun, wheels: Sequence[LockedWheel], page: str) -> str:
    """Return a folder that has all the wheels, each checked against its hash. `page` has links to them."""
    folder = pip.downloads_folder
    answer = pip.session.run_readonly([*pip.program, "cache", "dir"], pip.variables)
    cache = answer["stdout"].strip() if answer["status"] == 0 else ""  # it fails if the cache is switched off
    wanted = [{"name": wheel.file_name, "size": wheel.size, "sha256": wheel.sha256} for wheel in wheels]
    missing_names = pip.session.call(remote.cached_wheels.link_cached_wheels, cache=cache, wheels=wanted, folder=folder)

    missing = [wheel for wheel in wheels if wheel.file_name in missing_names]
    if missing:
        requirements = [wheel.requirement for wheel in missing]
        with _fetching_side_by_side(pip.session, [wheel.url for wheel in missing]):
            pip("download", "--no-deps", "--no-index", "--find-links", page, "-d", folder, *requirements)
    return folder


def install_with_uv(uv: str, pip: PipRun, wheels: Sequence[LockedWheel], folder: str) -> None:
    """Install the wheels that are in a folder. If uv fails, pip starts again, over whatever uv has left."""
    arguments = ["--find-links", folder, *(wheel.requirement for wheel in wheels)]
    try:
        pip.session.run_job([uv, "pip", "install", "--python", pip.program[0], *_FLAGS, *arguments], pip.variables)
    except CommandFailed:
        pip("install", "--ignore-installed", "--no-deps", "--no-index", *arguments)
