"""Fabric connections, hop by hop, and one raw channel to the agent."""

import contextlib
import logging
import random
import socket
import subprocess
import time
from collections.abc import Callable
from typing import Any

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from provision.model.errors import NotLetIn, Unreachable
from provision.model.settings import Login
from provision.transport.agent import SILENCE_SECONDS
from provision.transport.agent_forwarding import forward_agent
from provision.transport.host_keys import HostKeyPolicy
from provision.transport.known_hosts import RunKeys
from provision.transport.ssh_auth import Authenticator, KeyRing
from provision.transport.ssh_config import Hop

BANNER_ATTEMPTS = 3
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class NoCommonAlgorithm(NotLetIn):
    """paramiko has none that both the host and the config allow. No password has been tried."""


def _allowed(configured: tuple[str, ...], supported: Any) -> list[str]:
    return [name for name in configured if name in supported]


def _connect(hop: Hop) -> socket.socket:
    failure = OSError("the name has no address")
    for *_, address in socket.getaddrinfo(hop.hostname, hop.port, hop.family, socket.SOCK_STREAM):
        try:
            return socket.create_connection(
                (socket.getnameinfo(address, socket.NI_NUMERICHOST)[0], hop.port), hop.timeout
            )
        except OSError as error:
            failure = error
    raise failure


class _Tunnel:
    """A channel through a jump host, which serves as the next hop's socket."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def close(self) -> None:
        """Closing a channel writes to the jump host, which may be gone.

        paramiko's thread expects no error from a socket's `close`: it would print a traceback and end
        without telling the threads that wait for it.
        """
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            self._channel.close()


class Trust:
    """What one run's connections share: keys that were unlocked, and host keys that were accepted."""

    def __init__(
        self, ask: Callable[[str], bool] | None, ask_secret: Callable[[str], str] | None, keys: RunKeys
    ) -> None:
        self.ask = ask
        self.ring = KeyRing(ask_secret)
        self.keys = keys


class SshChannel:
    def __init__(self, route: list[Hop], login: Login, trust: Trust, command: str) -> None:
        self._target = (route[-1], login.name)
        self._opened = contextlib.ExitStack()
        transport = None
        try:
            for hop in route:
                # A host's password is not shown to the machines on the way.
                transport = self._reach(hop, transport, login.password if hop is route[-1] else None, trust)
            assert transport
            self._channel = transport.open_session(timeout=hop.timeout)
            if hop.forwarded_agent:
                forward_agent(self._channel, hop.forwarded_agent)
            self._channel.exec_command(command)
            self._channel.settimeout(SILENCE_SECONDS + 10)  # or a send to a dead peer would wait for ever
        except (OSError, EOFError, paramiko.SSHException) as error:
            self.close()
            cause = getattr(error, "strerror", None) or str(error) or "the connection was closed"
            message = f"cannot reach {hop.alias} at {hop.hostname} port {hop.port}: {cause}"
            kind = NoCommonAlgorithm if isinstance(error, IncompatiblePeer) else Unreachable
            raise kind(message, hint=f"check that `ssh {hop.user}@{hop.alias}` works") from error
        except BaseException:
            self.close()
            raise

    def _socket(self, hop: Hop, through: paramiko.Transport | None) -> Any:
        if through:
            channel = through.open_channel("direct-tcpip", (hop.hostname, hop.port), ("", 0), timeout=hop.timeout)
            return _Tunnel(channel)
        if hop.proxy_command:
            ours, theirs = socket.socketpair()
            with theirs:
                command = ["sh", "-c", "exec " + hop.proxy_command]
                proxy = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self._opened.callback(proxy.wait)
            self._opened.callback(proxy.terminate)
            return ours
        direct = _connect(hop)
        direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return direct

    def _reach(
        self, hop: Hop, through: paramiko.Transport | None, password: str | None, trust: Trust
    ) -> paramiko.Transport:
        for _ in range(BANNER_ATTEMPTS - 1):
            try:
                return self._log_in(hop, through, password, trust)
            except paramiko.SSHException as error:
                if "banner" not in str(error):
                    raise
                time.sleep(random.uniform(0.2, 1))
        return self._log_in(hop, through, password, trust)

    def _log_in(
        self, hop: Hop, through: paramiko.Transport | None, password: str | None, trust: Trust
    ) -> paramiko.Transport:
        policy = HostKeyPolicy(hop, trust.ask, trust.keys, self._target[1] if hop is self._target[0] else None)

        def make_transport(sock: Any, **options: Any) -> paramiko.Transport:
            transport = paramiko.Transport(sock, **options)
            security, algorithms = transport.get_security_options(), hop.algorithms
            security.ciphers = _allowed(algorithms.ciphers, security.ciphers)
            security.digests = _allowed(algorithms.macs, security.digests)
            security.kex = _allowed(algorithms.key_exchange, security.kex)
            refused = [name for name in transport.preferred_pubkeys if name not in algorithms.user_keys]
            transport.disabled_algorithms = {"pubkeys": refused}
            security.key_types = policy.preferred(tuple(security.key_types))
            return transport

        sock = self._socket(hop, through)
        self._opened.callback(sock.close)
        if hop.checks_address:
            policy.address = sock.getpeername()[0]
        connection = fabric.Connection(
            hop.hostname,
            user=hop.user,
            port=hop.port,
            # Each has its own, since a Connection writes to it.
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_timeout=hop.timeout,
            connect_kwargs={
                "sock": sock,
                "banner_timeout": hop.timeout,
                "transport_factory": make_transport,
                "auth_strategy": Authenticator(hop, password, trust.ring),
            },
        )
        connection.client.set_missing_host_key_policy(policy)
        self._opened.callback(connection.client.close)
        connection.open()
        opened: paramiko.Transport = connection.transport
        opened.set_keepalive(30)
        return opened

    def send(self, data: bytes) -> None:
        self._channel.sendall(data)

    def receive(self) -> bytes:
        return self._channel.recv(1 << 18)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def errors(self) -> str:
        return self._channel.recv_stderr(1 << 16).decode(errors="replace") if self._channel.recv_stderr_ready() else ""

    def close(self) -> None:
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            self._opened.close()
