"""The network settings that apt, conda, pip and git have in their own config files on a host."""

import re
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.facts.files import joined_text
from provision.transport.calls import Call
from provision.transport.session import AgentSession

_CONDA_FILES = ["/etc/conda/*condarc", "/etc/conda/.condarc", "/etc/conda/condarc.d/*", "~/*/.condarc", "~/.condarc"]
_PIP_FILES = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf"]
_GIT_FILES = ["/etc/gitconfig", "~/.config/git/config", "~/.gitconfig"]
_MAX_FILE_BYTES = 1 << 20

# Settings that would stop working behind our gateway: a proxy, a client certificate, relaxed checks, a rate limit.
_APT_CONNECTION_SETTING = re.compile(
    r'(?mi)^Acquire::https?::(\S+::)?(Proxy\S*|Ssl\w+|Verify-\w+|CaInfo|Dl-Limit) "[^"]'
)
_CONDA_CONNECTION_SETTING = re.compile(r"(?mi)^(proxy_servers|client_ssl_cert)\s*:|^ssl_verify\s*:\s*\W?(false|no)\b")
_PIP_CONNECTION_SETTING = re.compile(r"(?mi)^(proxy|client[-_]cert|trusted[-_]host)\s*[=:]")

# The path in conda's `ssl_verify: /ca.pem`, pip's `cert = /ca.pem` or git's `sslCAInfo = /ca.pem`.
_CA_FILE = re.compile(r"""(?mi)^(?:ssl_verify|cert|\s*sslCAInfo)\s*[=:]\s*["']?([/~][^"'\n]*?)["']?\s*$""")

_PIP_COMMENT = re.compile(r"(?m)^\s*[#;].*")
_PIP_PROXY_LINE = re.compile(r"(?m)^proxy.*")
_PIP_INDEX = re.compile(r"(?m)^index[-_]url\s*[=:]\s*(\S+)")
# The value may go on over indented lines.
_PIP_EXTRA_INDEXES = re.compile(r"(?m)^extra[-_]index[-_]url\s*[=:](.*(?:\n[ \t].*)*)")
_PIP_OTHER_SOURCES = re.compile(r"(?m)^(find[-_]links|no[-_]index)\s*[=:]")
_URL = re.compile(r"https?://\S+")


@dataclass(frozen=True)
class OwnSettings:
    """What one account's tools have been told, by the account or by the host's administrator."""

    self_configured_tools: frozenset[str]  # those that have a proxy, a client certificate or the like
    ca_files: list[str]
    pip_index: str | None
    pip_extra_indexes: list[str]
    pip_urls: list[str]  # every URL in pip's files, except that of its proxy
    pip_looks_elsewhere: bool = False  # it has `find-links` or `no-index`


def read_own_settings(session: AgentSession) -> OwnSettings:
    """Read the settings of the session's account, in one round trip."""

    def read(patterns: list[str]) -> Call[Any]:
        call = Call(remote.files.find, patterns=patterns, content=_MAX_FILE_BYTES, follow=True)
        return call.as_account(session.account)

    apt_dump = Call(remote.commands.run, argv=["apt-config", "dump"])
    apt, conda, pip, git = session.agent.ask_all([apt_dump, read(_CONDA_FILES), read(_PIP_FILES), read(_GIT_FILES)])
    return parse_own_settings(apt=apt["stdout"], conda=joined_text(conda), pip=joined_text(pip), git=joined_text(git))


def parse_own_settings(apt: str, conda: str, pip: str, git: str) -> OwnSettings:
    """Parse the output of `apt-config dump`, and the text of each other tool's files, the least important first."""
    self_configured = set()
    if _APT_CONNECTION_SETTING.search(apt):
        self_configured.add("apt")
    if _CONDA_CONNECTION_SETTING.search(conda):
        self_configured.add("conda")
    if _PIP_CONNECTION_SETTING.search(pip):
        self_configured.add("pip")

    ca_files = _CA_FILE.findall("\n".join([conda, pip, git, apt]))
    pip_settings = _PIP_COMMENT.sub("", pip)
    indexes = _PIP_INDEX.findall(pip_settings)
    extra_indexes = " ".join(_PIP_EXTRA_INDEXES.findall(pip_settings)).split()
    return OwnSettings(
        self_configured_tools=frozenset(self_configured),
        ca_files=list(dict.fromkeys(ca_files)),
        pip_index=indexes[-1] if indexes else None,
        pip_extra_indexes=extra_indexes,
        pip_urls=_URL.findall(_PIP_PROXY_LINE.sub("", pip_settings)),
        pip_looks_elsewhere=bool(_PIP_OTHER_SOURCES.search(pip_settings)),
    )
