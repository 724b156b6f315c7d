"""A channel to a command on a host, made with Fabric and paramiko, through any jump hosts."""

import contextlib
import logging
import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from provision.model.errors import NotLetIn, Unreachable
from provision.model.settings import Login
from provision.transport.client import SILENCE_SECONDS
from provision.transport.ssh.agent_forwarding import AgentForwarding
from provision.transport.ssh.auth import Authenticator, KeyRing
from provision.transport.ssh.config import Hop
from provision.transport.ssh.host_keys import HostKeyPolicy
from provision.transport.ssh.known_hosts import RunKeys

# A busy sshd drops some connections before it has sent its banner.
BANNER_ATTEMPTS = 3
_KEEPALIVE_SECONDS = 30
_READ_BYTES = 1 << 18
_PACKET_BYTES = (1 << 15) - 64  # the most that paramiko puts into one packet for OpenSSH
_MAX_ERROR_BYTES = 1 << 16
_CONNECTION_ERRORS = (OSError, EOFError, paramiko.SSHException)

# Without a handler, paramiko would print its own tracebacks.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class NoCommonAlgorithm(NotLetIn):
    """paramiko has no algorithm that both the host and the config allow. No password has been tried."""


class Trust:
    """What one run's connections share: the keys that were unlocked, and the host keys that were accepted."""

    def __init__(
        self, ask: Callable[[str], bool] | None, ask_secret: Callable[[str], str] | None, host_keys: RunKeys
    ) -> None:
        self.ask = ask
        self.key_ring = KeyRing(ask_secret)
        self.host_keys = host_keys


class _JumpSocket:
    """A channel through a jump host, which serves as the next hop's socket."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def close(self) -> None:
        """Close the channel without an error, although that writes to the jump host, which may be gone.

        paramiko's thread expects no error from a socket's `close`: it would print a traceback and end
        without telling the threads that wait for it.
        """
        with contextlib.suppress(*_CONNECTION_ERRORS):
            self._channel.close()


class _PromptSocket(socket.socket):
    """A socket that acknowledges at once what it receives, where the system can.

    Until a command has started, sshd holds each message back until the one before it is acknowledged. Linux would wait
    40 ms with that, which is a third of a login.
    """

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = super().recv(size, flags)
        if hasattr(socket, "TCP_QUICKACK"):
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return data


def _connect_directly(hop: Hop) -> socket.socket:
    """Connect to the first of the hop's addresses that answers. Only those of its AddressFamily are tried."""
    failure = OSError("the name has no address")
    for *_, socket_address in socket.getaddrinfo(hop.hostname, hop.port, hop.address_family, socket.SOCK_STREAM):
        try:
            address, _port = socket.getnameinfo(socket_address, socket.NI_NUMERICHOST)
            connection = socket.create_connection((address, hop.port), hop.timeout)
        except OSError as error:
            failure = error
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return _PromptSocket(fileno=connection.detach())
    raise failure


def _supported(configured: tuple[str, ...], by_paramiko: Iterable[str]) -> list[str]:
    """Return the configured algorithms that paramiko has, in the config's order."""
    return [name for name in configured if name in by_paramiko]


def _make_transport(hop: Hop, policy: HostKeyPolicy, sock: Any, **options: Any) -> paramiko.Transport:
    """Return a transport that offers only the algorithms which the SSH config allows."""
    transport = paramiko.Transport(sock, **options)
    allowed = hop.algorithms
    security = transport.get_security_options()
    security.ciphers = _supported(allowed.ciphers, security.ciphers)
    security.digests = _supported(allowed.macs, security.digests)
    security.kex = _supported(allowed.key_exchange, security.kex)
    forbidden = [name for name in transport.preferred_pubkeys if name not in allowed.user_keys]
    transport.disabled_algorithms = {"pubkeys": forbidden}
    security.key_types = policy.preferred_algorithms(tuple(security.key_types))
    return transport


def _cannot_reach(hop: Hop, error: Exception) -> Unreachable:
    cause = str(error) or "the connection was closed"
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror
    message = f"cannot reach {hop.alias} at {hop.hostname} port {hop.port}: {cause}"
    hint = f"check that `ssh {hop.user}@{hop.alias}` works"
    if isinstance(error, IncompatiblePeer):
        return NoCommonAlgorithm(message, hint=hint)
    return Unreachable(message, hint=hint)


class SshChannel:
    """A `Channel` to a command on the last hop of a route."""

    def __init__(self, route: list[Hop], login: Login, trust: Trust, command: str) -> None:
        self._host = route[-1]
        self._login = login
        self._trust = trust
        self._cleanup = contextlib.ExitStack()
        transport = None
        try:
            for hop in route:
                transport = self._log_in_with_retries(hop, transport)
            assert transport
            self._channel = self._start_command(transport, command)
        except _CONNECTION_ERRORS as error:
            self.close()
            raise _cannot_reach(hop, error) from error
        except BaseException:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        # `sendall` would copy all that is left of the data after each packet.
        for start in range(0, len(data), _PACKET_BYTES):
            self._channel.sendall(data[start : start + _PACKET_BYTES])

    def receive(self) -> bytes:
        return self._channel.recv(_READ_BYTES)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def errors(self) -> str:
        if not self._channel.recv_stderr_ready():
            return ""
        return self._channel.recv_stderr(_MAX_ERROR_BYTES).decode(errors="replace")

    def close(self) -> None:
        with contextlib.suppress(*_CONNECTION_ERRORS):
            self._cleanup.close()

    def _start_command(self, transport: paramiko.Transport, command: str) -> paramiko.Channel:
        channel = transport.open_session(timeout=self._host.timeout)
        if self._host.forwarded_agent:
            forwarding = AgentForwarding(channel, self._host.forwarded_agent)
            self._cleanup.callback(forwarding.close)
        channel.exec_command(command)
        channel.settimeout(SILENCE_SECONDS + 10)  # or a send to a dead peer would wait for ever
        return channel

    def _log_in_with_retries(self, hop: Hop, jump_host: paramiko.Transport | None) -> paramiko.Transport:
        for _ in range(BANNER_ATTEMPTS - 1):
            try:
                return self._log_in(hop, jump_host)
            except paramiko.SSHException as error:
                if "banner" not in str(error):  # paramiko has no class for this error
                    raise
                time.sleep(random.uniform(0.2, 1))
        return self._log_in(hop, jump_host)

    def _log_in(self, hop: Hop, jump_host: paramiko.Transport | None) -> paramiko.Transport:
        """Connect to one hop, through the one before it if there is one, check its key, and log in."""
        is_the_host = hop is self._host
        inventory_name = self._login.name if is_the_host else None
        # A host's password is not shown to the machines on the way.
        password = self._login.password if is_the_host else None
        policy = HostKeyPolicy(hop, self._trust.ask, self._trust.host_keys, inventory_name)

        sock = self._open_socket(hop, jump_host)
        self._cleanup.callback(sock.close)
        if hop.checks_address:
            policy.address = sock.getpeername()[0]

        connection = fabric.Connection(
            hop.hostname,
            user=hop.user,
            port=hop.port,
            # Each connection gets its own config, since a Connection writes to it.
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_timeout=hop.timeout,
            connect_kwargs={
                "sock": sock,
                "banner_timeout": hop.timeout,
                "transport_factory": partial(_make_transport, hop, policy),
                "auth_strategy": Authenticator(hop, password, self._trust.key_ring),
            },
        )
        connection.client.set_missing_host_key_policy(policy)
        self._cleanup.callback(connection.client.close)
        connection.open()
        transport: paramiko.Transport = connection.transport
        transport.set_keepalive(_KEEPALIVE_SECONDS)
        return transport

    def _open_socket(self, hop: Hop, jump_host: paramiko.Transport | None) -> Any:
        """Return a socket to the hop's sshd, or something that paramiko can use as one."""
        if jump_host:
            channel = jump_host.open_channel("direct-tcpip", (hop.hostname, hop.port), ("", 0), timeout=hop.timeout)
            return _JumpSocket(channel)
        if hop.proxy_command:
            return self._start_proxy_command(hop.proxy_command)
        return _connect_directly(hop)

    def _start_proxy_command(self, command: str) -> socket.socket:
        """Start a ProxyCommand, and return a socket to its standard input and output."""
        our_end, its_end = socket.socketpair()
        with its_end:
            proxy = subprocess.Popen(
                ["sh", "-c", f"exec {command}"],
                stdin=its_end.fileno(),
                stdout=its_end.fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        # These run in reverse order.
        self._cleanup.callback(proxy.wait)
        self._cleanup.callback(proxy.terminate)
        return our_end
