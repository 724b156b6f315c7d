"""The session that a task works through."""

from dataclasses import dataclass

from provision.downloads.network import Network
from provision.transport.session import AgentSession


@dataclass(frozen=True, kw_only=True)
class Session(AgentSession):
    """One account on one host, together with that host's downloads."""

    network: Network
