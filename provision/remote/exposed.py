"""Passwords and tokens that conda and pip have copied from an address into files that other accounts can read."""

import contextlib
import glob
import os
import re
import stat
from typing import List

from provision.remote.files import write
from provision.remote.wire import encode

# In each of these, the first group is the part of the address that stays.
# https://me:password@example.org
_LOGIN = re.compile(rb"""(https?://)[^/\s@"']+(?:@[^/\s@"']+)*@""")
# https://conda.anaconda.org/t/TOKEN/channel
_CONDA_TOKEN = re.compile(rb"""(https?://[^\s"']+?)/t/[\w-]{16,}(?=/)""")
# https://example.org/six.whl?access_token=TOKEN
_SECRET_QUERY = re.compile(
    rb"""(?i)(https?://[^\s?"']+)\?(?=[^\s#"']*?(?:token|key|sig|secret|password|credential|auth)[\w-]*=)[^\s#"']*"""
)
_PIP_RECORDS = "/lib/python*/site-packages/*.dist-info/direct_url.json"
_WHOLE_FILE = -1
# An index names its own address at its start. The rest may be hundreds of megabytes.
_START_OF_AN_INDEX = 4096


def _without_credentials(text: bytes) -> bytes:
    for pattern in (_LOGIN, _CONDA_TOKEN, _SECRET_QUERY):
        text = pattern.sub(rb"\1", text)
    return text


def _matching(folders: List[str], *patterns: str) -> List[str]:
    """Return the paths in these folders that match the glob patterns, each of which starts with "/"."""
    paths = []
    for folder in folders:
        for pattern in patterns:
            paths += sorted(glob.glob(glob.escape(folder) + pattern))
    return paths


def _exposed(paths: List[str], bytes_to_read: int = _WHOLE_FILE) -> List[str]:
    """Return those of the paths that are this account's own, that others can read, and that hold credentials."""
    exposed = []
    for path in paths:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid != os.getuid() or not status.st_mode & (stat.S_IRGRP | stat.S_IROTH):
                continue
            text = file.read(bytes_to_read)
            if _without_credentials(text) != text:
                exposed.append(path)
    return exposed


def _clean(paths: List[str]) -> None:
    for path in _exposed(paths):
        with open(path, "rb") as file:
            write(path, encode(_without_credentials(file.read())))


def _conda_folders(prefix: str) -> List[str]:
    """Return the two folders in which a conda keeps this account's envs and packages."""
    return [os.path.expanduser(prefix), os.path.expanduser("~/.conda")]


def _env_folders(prefix: str) -> List[str]:
    """Return a conda's base env, its other envs, and those that a rebuild has set aside."""
    return [os.path.expanduser(prefix)] + _matching(_conda_folders(prefix), "/envs/*", "/envs/.*.provision-old")


def _address_logs(prefix: str) -> List[str]:
    """Return the few small files in which any address that conda or pip has used shows up."""
    download_logs = _matching(_conda_folders(prefix), "/pkgs/urls*")
    return download_logs + _matching(_env_folders(prefix), "/conda-meta/history", _PIP_RECORDS)


def _exposed_indexes(prefix: str) -> List[str]:
    return _exposed(_matching(_conda_folders(prefix), "/pkgs/cache/*.json"), _START_OF_AN_INDEX)


def exposed_credentials(prefix: str) -> List[str]:
    """Return the paths of files which show that the conda at `prefix` has left credentials for others to read.

    This runs in every plan, so it reads only enough to tell. Other files may be affected too.
    """
    return _exposed(_address_logs(prefix)) + _exposed_indexes(prefix)


def clean_conda_records(prefix: str) -> None:
    """Take the credentials out of a conda's records, which others may need to read, and make its indexes private."""
    cached_records = _matching(_conda_folders(prefix), "/pkgs/*/info/repodata_record.json")
    installed_records = _matching(_env_folders(prefix), "/conda-meta/*.json")
    _clean(cached_records + installed_records)
    # The files of one index share a name, and not all of them say at their start where they came from.
    for index in _exposed_indexes(prefix):
        folder, name = os.path.split(index)
        stem = name.partition(".")[0]
        for path in _matching([folder], "/" + glob.escape(stem) + ".*"):
            os.chmod(path, 0o600)
    _clean(_address_logs(prefix))  # last, so that an interrupted run is seen to be unfinished


def clean_pip_records(prefix: str) -> None:
    """Take the credentials out of pip's records in the env at `prefix`, and in this account's cache of wheels."""
    cached_records = _matching([os.path.expanduser("~/.cache/pip/wheels")], "/*/*/*/*/origin.json")
    _clean(_matching([prefix], _PIP_RECORDS) + cached_records)
