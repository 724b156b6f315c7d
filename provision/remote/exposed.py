"""Passwords and tokens that conda and pip have copied from an address into files that other accounts can read."""

import contextlib
import glob
import os
import re
from typing import List

from provision.remote.files import write
from provision.remote.wire import encode

_LOGIN = re.compile(rb"""(https?://)[^/\s@"']+(?:@[^/\s@"']+)*@""")
_CONDA_TOKEN = re.compile(rb"""(https?://[^\s"']+?)/t/[\w-]{16,}(?=/)""")
_SECRET_QUERY = re.compile(
    rb"""(?i)(https?://[^\s?"']+)\?(?=[^\s#"']*?(?:token|key|sig|secret|password|credential|auth)[\w-]*=)[^\s#"']*"""
)
_PIP_RECORDS = "/lib/python*/site-packages/*.dist-info/direct_url.json"
# An index names its own address at its start. The rest may be hundreds of megabytes.
_START_OF_AN_INDEX = 4096


def _cleaned(text: bytes) -> bytes:
    for pattern in (_LOGIN, _CONDA_TOKEN, _SECRET_QUERY):
        text = pattern.sub(rb"\1", text)
    return text


def _matching(folders: List[str], patterns: List[str]) -> List[str]:
    return [
        path for folder in folders for pattern in patterns for path in sorted(glob.glob(glob.escape(folder) + pattern))
    ]


def _exposed(paths: List[str], size: int = -1) -> List[str]:
    """Return those of the account's own files that others can read, and that hold credentials."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid == os.getuid() and status.st_mode & 0o044:
                text = file.read(size)
                if _cleaned(text) != text:
                    found.append(path)
    return found


def _clean(paths: List[str]) -> None:
    for path in _exposed(paths):
        with open(path, "rb") as file:
            write(path, encode(_cleaned(file.read())))


def _roots(prefix: str) -> List[str]:
    return [os.path.expanduser(prefix), os.path.expanduser("~/.conda")]


def _envs(prefix: str) -> List[str]:
    return _roots(prefix)[:1] + _matching(_roots(prefix), ["/envs/*", "/envs/.*.provision-old"])


def _logs(prefix: str) -> List[str]:
    """Return the few small files in which any address that conda or pip has used shows up."""
    return _matching(_roots(prefix), ["/pkgs/urls*"]) + _matching(_envs(prefix), ["/conda-meta/history", _PIP_RECORDS])


def exposed_credentials(prefix: str) -> List[str]:
    """Return the files that show that a conda has leaked. It runs in every plan, so it does not read them all."""
    return _exposed(_logs(prefix)) + _exposed(_matching(_roots(prefix), ["/pkgs/cache/*.json"]), _START_OF_AN_INDEX)


def clean_conda_records(prefix: str) -> None:
    """Edit the records, which others may need to read, and make the indexes private."""
    roots = _roots(prefix)
    _clean(_matching(roots, ["/pkgs/*/info/repodata_record.json"]) + _matching(_envs(prefix), ["/conda-meta/*.json"]))
    # The files of one index share a name, and not each of them says where it came from at its start.
    for path in _exposed(_matching(roots, ["/pkgs/cache/*.json"]), _START_OF_AN_INDEX):
        folder, name = os.path.split(path)
        for sibling in _matching([folder], ["/" + glob.escape(name.partition(".")[0]) + ".*"]):
            os.chmod(sibling, 0o600)
    _clean(_logs(prefix))  # last, so that an interrupted run is seen to be unfinished


def clean_pip_records(prefix: str) -> None:
    wheel_cache = _matching([os.path.expanduser("~/.cache/pip/wheels")], ["/*/*/*/*/origin.json"])
    _clean(_matching([prefix], [_PIP_RECORDS]) + wheel_cache)


OPERATIONS = [exposed_credentials, clean_conda_records, clean_pip_records]
