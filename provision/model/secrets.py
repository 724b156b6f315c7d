"""Keeps passwords out of everything that is shown or logged."""

import re

# The second form is a password with a bare `/`, which shows as a port that is no number.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s@]+(?:@[^/\s@]+)*|[\w.%+-]*:(?!\d+/)[^\s@'\"]+)@")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")
_QUERY = re.compile(
    r"(://[^\s?'\"]*)\?(?=[^\s#'\"]*?(?:token|key|sig|secret|password|credential|auth)[\w-]*=)[^\s#'\"]*", re.I
)


def redact(text: str) -> str:
    return _QUERY.sub(r"\1?***", _CONDA_TOKEN.sub("***", _URL_CREDENTIALS.sub("***@", text)))


def without_credentials(url: str) -> str:
    return _QUERY.sub(r"\1", re.sub(r"(?<=://)[^/\s]*@|/t/[\w-]{16,}(?=/)", "", url))
