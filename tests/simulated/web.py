"""The web as a simulated host sees it: files by URL, which the agent downloads, measures and searches."""

import hashlib
import re

from provision.remote.addresses import GONE
from provision.remote.wire import Failure


class Web:
    def __init__(self, host):
        self.host = host
        self.files = {}  # contents by URL
        self.downloaded = []  # URLs, in order
        self.headers = {}  # those last sent, by URL
        host.operations |= {
            "download": self._download,
            "sizes": self._sizes,
            "search": self._search,
            "expect": lambda **arguments: None,
            "fetch_ahead": lambda **arguments: None,
        }

    def publish(self, url, content):
        """Serve a file, and return its SHA-256."""
        self.files[url] = content if isinstance(content, bytes) else content.encode()
        return hashlib.sha256(self.files[url]).hexdigest()

    def _download(self, network, url, path, checksum, headers, timeout):
        if url not in self.files:
            raise Failure(f"{url}: HTTP 404")
        content = self.files[url]
        if checksum:
            algorithm, expected = checksum
            found = hashlib.new(algorithm, content).hexdigest()
            if found != expected:
                raise Failure(f"{url}: it has the {algorithm} digest {found}, not {expected}")
        self.downloaded.append(url)
        self.headers[url] = headers
        self.host.write(path, content)
        return hashlib.sha256(content).hexdigest()

    def _sizes(self, network, urls):
        return [len(self.files[url]) if url in self.files else GONE for url in urls]

    def _search(self, network, searches):
        answers = []
        for url, pattern in searches:
            page = self.files.get(url, b"").decode()
            found = [match[0] for match in re.finditer(pattern, page)]
            answers.append({"found": found, "address": url, "error": None})
        return answers
