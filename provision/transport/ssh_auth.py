"""Logging in: the agent's keys and key files in OpenSSH's order, then the password."""

import base64
import contextlib
import os
import shlex
import socket
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH

from provision.model.errors import NotLetIn
from provision.transport.ssh_config import Hop

# sshd hangs up after six tries by default, and the password needs one.
MAX_KEYS_BEFORE_PASSWORD = 4


def _why_not_private(path: str) -> str:
    """Apply ssh's rule, which passes over a key of the user's own that other accounts have any access to."""
    status = os.stat(path)
    if status.st_uid == os.getuid() and status.st_mode & 0o077:
        return f"other accounts have access to it; run `chmod 600 {shlex.quote(path)}`"
    return ""


class KeyRing:
    """Key files, each read once and its passphrase asked for once."""

    def __init__(self, ask_secret: Callable[[str], str] | None) -> None:
        self._ask_secret = ask_secret
        self._keys: dict[str, paramiko.PKey | str] = {}
        self._lock = threading.Lock()

    def load(self, path: str) -> paramiko.PKey | str:
        """The key, or why it cannot be used."""
        with self._lock:
            if path not in self._keys:
                self._keys[path] = _why_not_private(path) or self._read(path, None)
            return self._keys[path]

    def _read(self, path: str, passphrase: bytes | None) -> paramiko.PKey | str:
        try:
            return paramiko.PKey.from_path(path, passphrase)  # type: ignore[arg-type]
        except (TypeError, paramiko.PasswordRequiredException):
            if passphrase is None and self._ask_secret:
                return self._read(path, self._ask_secret(f"Passphrase for {path}: ").encode())
            return "it is encrypted; add it to your agent with ssh-add"
        except Exception as error:  # the parsers raise many kinds
            return str(error) or type(error).__name__


class _Agent(AgentSSH):
    """paramiko's own class knows only SSH_AUTH_SOCK, not IdentityAgent."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self.socket = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError, paramiko.SSHException):
            self.socket.connect(path or "")
            self._connect(self.socket)  # type: ignore[attr-defined]


def _public_half(path: str) -> bytes | None:
    try:
        return base64.b64decode(Path(path.removesuffix(".pub") + ".pub").read_text().split()[1])
    except (OSError, ValueError, IndexError):
        return None


class Authenticator:
    def __init__(self, hop: Hop, password: str | None, ring: KeyRing) -> None:
        self.hop = hop
        self.password = password
        self.ring = ring
        self.tried: list[str] = []

    def _keys(self, agent: _Agent) -> Iterator[tuple[str, paramiko.PKey]]:
        in_agent = {key.asbytes(): key for key in agent.get_keys()}
        on_disk = []
        for path in filter(os.path.isfile, self.hop.identity_files):
            if key := in_agent.pop(_public_half(path) or b"", None):
                yield f"{path}, from the agent", key
            else:
                on_disk.append(path)
        # A key that the user named goes before a full agent uses up the tries.
        named = [path for path in on_disk if not os.path.basename(path).startswith("id_")]
        yield from self._files(named)
        if not self.hop.identities_only:
            yield from ((f"the agent's key {key.fingerprint}", key) for key in in_agent.values())
        yield from self._files([path for path in on_disk if path not in named])

    def _files(self, paths: list[str]) -> Iterator[tuple[str, paramiko.PKey]]:
        for path in paths:
            key = self.ring.load(path)
            if isinstance(key, str):
                self.tried.append(f"could not use {path}: {key}")
            else:
                yield path, key

    def _attempt(self, transport: paramiko.Transport, what: str, log_in: Callable[[], object]) -> bool:
        try:
            log_in()
        except paramiko.SSHException as error:
            if not isinstance(error, paramiko.AuthenticationException) and transport.is_active():
                raise
            self.tried.append(f"refused: {what}")
        return transport.is_authenticated()

    def _objection_to(self, key: paramiko.PKey) -> str:
        """Return why the SSH config rules this key out, or ""."""
        allowed, kind = self.hop.algorithms, key.get_name()
        is_rsa = kind.startswith("ssh-rsa")
        # A certificate that lies beside a key file is loaded with it.
        plain_kind = kind.removesuffix("-cert-v01@openssh.com")
        if not {*allowed.user_keys} & ({"rsa-sha2-256", "rsa-sha2-512"} if is_rsa else {kind, plain_kind}):
            return "PubkeyAcceptedAlgorithms leaves out its kind"
        bits = getattr(key, "inner_key", None) or key
        if is_rsa and 0 < bits.get_bits() < allowed.least_rsa_bits:
            return "it is shorter than RequiredRSASize"
        return ""

    def _send_password(self, transport: paramiko.Transport, password: str) -> None:
        user, methods = self.hop.user, self.hop.methods
        if "password" in methods:
            transport.auth_password(user, password, fallback="keyboard-interactive" in methods)
        else:
            transport.auth_interactive(user, lambda _title, _text, prompts: [password] if len(prompts) == 1 else [])

    def authenticate(self, transport: paramiko.Transport) -> None:
        user, agent = self.hop.user, _Agent(self.hop.agent_socket)
        with agent.socket:
            keys = self._keys(agent) if "publickey" in self.hop.methods else iter(())
            for number, (what, key) in enumerate(keys, 1):
                if objection := self._objection_to(key):
                    self.tried.append(f"did not use {what}: {objection}")
                    continue
                if self._attempt(transport, what, partial(transport.auth_publickey, user, key)):
                    return
                if not transport.is_active() or (self.password and number >= MAX_KEYS_BEFORE_PASSWORD):
                    break
        if self.password and self.hop.methods <= {"publickey"}:
            self.tried.append("did not use the password: the SSH config does not allow one")
        elif self.password and transport.is_active():
            by_password = partial(self._send_password, transport, self.password)
            if self._attempt(transport, "the password", by_password):
                return
        hint = f"check that `ssh {self.hop.alias}` works; for a password, use -k or ansible_password"
        raise NotLetIn(f"cannot log in to {self.hop.alias} as {user}", self.tried or ["no key was found"], hint)
