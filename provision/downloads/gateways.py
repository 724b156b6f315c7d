"""Starts the proxy through which a host's apt, conda and pip download.

It listens on the host's loopback, and only for those who know its random password. Behind it is either a gateway in
the agent, or a tunnel to a gateway on the controller, which has the cache.
"""

import queue
import secrets
import tempfile
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from provision import remote
from provision.downloads.cache import Tunnel
from provision.model.errors import HostError
from provision.remote.gateway import Gateway, server_context
from provision.remote.store import Store
from provision.remote.wire import in_background
from provision.transport.calls import Call
from provision.transport.client import Agent, OnEvent
from provision.transport.session import AgentSession

if TYPE_CHECKING:
    from ssl import SSLContext

    from provision.downloads.certificates import Authority

_PASSWORD_BYTES = 16


def start_host_gateway(
    session: AgentSession, settings: dict[str, Any], sites: set[str], authority: "Authority", on_event: OnEvent
) -> str:
    """Start a gateway that runs as the session's account and intercepts these sites. Return the proxy's URL."""
    password = secrets.token_hex(_PASSWORD_BYTES)
    identity = authority.issue(sites)
    listen = Call.with_events(
        remote.relay.gateway, network=settings, token=password, identity=identity, sites=list(sites)
    )
    port = _start_listener(session.agent, listen.as_account(session.account), on_event)
    return _proxy_url(password, port)


def start_cache_tunnel(
    agent: Agent, store: Store, is_allowed: Callable[[str], bool], authority: "Authority", on_event: OnEvent
) -> str:
    """Start a gateway here that serves only the allowed sites, and a tunnel to it. Return the proxy's URL."""

    @cache
    def make_tls_context(site: str) -> "SSLContext":
        with tempfile.TemporaryDirectory() as folder:
            return server_context(authority.issue([site]), folder)

    def tls_context_if_allowed(site: str) -> "SSLContext | None":
        return make_tls_context(site) if is_allowed(site) else None

    password = secrets.token_hex(_PASSWORD_BYTES)
    refuses_other_sites = True
    tunnel = Tunnel(agent, Gateway(store, password, tls_context_if_allowed, refuses_other_sites, on_event))

    def on_data(event: dict[str, Any]) -> None:
        tunnel.receive(event["stream"], event["data"])

    port = _start_listener(agent, Call.with_events(remote.relay.tunnel), on_data)
    return _proxy_url(password, port)


def _proxy_url(password: str, port: int) -> str:
    return f"http://provision:{password}@127.0.0.1:{port}"


def _start_listener(agent: Agent, listen: Call[Any], on_event: OnEvent) -> int:
    """Make a call that keeps listening on the host, and return the port as soon as the call reports it."""
    port_or_error: queue.SimpleQueue[int | HostError] = queue.SimpleQueue()

    def handle(event: dict[str, Any]) -> None:
        if "port" in event:
            port_or_error.put(event["port"])
        else:
            on_event(event)

    def keep_listening() -> None:
        try:
            agent.ask(listen, handle)
        except HostError as error:
            port_or_error.put(error)

    in_background(keep_listening)
    outcome = port_or_error.get()
    if isinstance(outcome, HostError):
        raise outcome
    return outcome
