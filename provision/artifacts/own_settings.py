"""How apt, conda, pip and git have been told to reach the network, in their own files on the host."""

import base64
import re
from dataclasses import dataclass

from provision.transport.agent import call
from provision.transport.session import Session

_FILES = {
    "conda": ["/etc/conda/*condarc", "/etc/conda/.condarc", "/etc/conda/condarc.d/*", "~/*/.condarc", "~/.condarc"],
    "pip": ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"],
    "git": ["/etc/gitconfig", "~/.config/git/config", "~/.gitconfig"],
}
_OWN_WAY = {
    "apt": r'(?mi)^Acquire::https?::(\S+::)?(Proxy\S*|Ssl\w+|Verify-\w+|CaInfo|Dl-Limit) "[^"]',
    "conda": r"(?mi)^(proxy_servers|client_ssl_cert)\s*:|^ssl_verify\s*:\s*\W?(false|no)\b",
    "pip": r"(?mi)^(proxy|client[-_]cert|trusted[-_]host)\s*[=:]",
}


@dataclass(frozen=True)
class OwnSettings:
    with_own_way: frozenset[str]  # the tools that have a proxy, a client certificate or the like
    ca_files: list[str]
    pip_index: str | None
    pip_extra_indexes: list[str]
    pip_urls: list[str]


def parse_own_settings(texts: dict[str, str]) -> OwnSettings:
    ca_files = re.findall(
        r"""(?mi)^(?:ssl_verify|cert|\s*sslCAInfo)\s*[=:]\s*["']?([/~][^"'\n]*?)["']?\s*$""", "\n".join(texts.values())
    )
    pip = re.sub(r"(?m)^\s*[#;].*", "", texts["pip"])
    return OwnSettings(
        frozenset(tool for tool, pattern in _OWN_WAY.items() if re.search(pattern, texts[tool])),
        list(dict.fromkeys(ca_files)),
        next(reversed(re.findall(r"(?m)^index[-_]url\s*[=:]\s*(\S+)", pip)), None),
        " ".join(re.findall(r"(?m)^extra[-_]index[-_]url\s*[=:](.*(?:\n[ \t].*)*)", pip)).split(),
        re.findall(r"https?://\S+", re.sub(r"(?m)^proxy.*", "", pip)),
    )


def read_own_settings(session: Session) -> OwnSettings:
    reads = [call("find", session.account, patterns=paths, content=1 << 20, follow=True) for paths in _FILES.values()]
    apt, *found = session.agent.ask_all([call("run", argv=["apt-config", "dump"]), *reads])
    texts = {
        tool: "\n".join(base64.b64decode(file.get("content", "")).decode(errors="replace") for file in files)
        for tool, files in zip(_FILES, found, strict=True)
    }
    return parse_own_settings(texts | {"apt": apt["stdout"]})
