"""Keeps passwords out of everything that is shown or logged."""

import re

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?:@[^/\s@]+)*@")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")


def redact(text: str) -> str:
    return _CONDA_TOKEN.sub("***", _URL_CREDENTIALS.sub("***@", text))


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@|/t/[\w-]{16,}(?=/)", "", url)
