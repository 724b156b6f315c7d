"""Host keys against known_hosts. `ssh-keygen` does the lookup, so hashed names and wildcards work."""

import ipaddress
import os
import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import paramiko

from provision.model.errors import Untrusted
from provision.transport.known_hosts import RunKeys, forget
from provision.transport.ssh_config import Hop, openssh

# One question at a time, and one writer. Many hosts may be waiting on the same jump host's key.
_deciding = threading.Lock()


@dataclass(frozen=True)
class KnownKey:
    marker: str
    kind: str
    key: str
    file: str

    def describe(self) -> str:
        entry = paramiko.hostkeys.HostKeyEntry.from_line(f"host {self.kind} {self.key}")
        return f"{self.kind} {entry.key.fingerprint if entry and entry.key else ''} in {self.file}"


def known_keys(hop: Hop, name: str) -> list[KnownKey]:
    found = []
    for file in filter(os.path.isfile, (*hop.known_hosts, *hop.system_known_hosts)):
        for line in openssh("ssh-keygen", "-F", name, "-f", file).stdout.splitlines():
            words = line.split() if line.startswith("@") else ["", *line.split()]
            if not line.startswith("#") and len(words) >= 4:
                found.append(KnownKey(words[0], words[2], words[3], file))
    return found


def _vouches_for(known: list[KnownKey], offered: str) -> bool:
    markers = {entry.marker for entry in known if entry.key == offered}
    return "" in markers and "@revoked" not in markers


def _remember(hop: Hop, key: paramiko.PKey) -> None:
    if not hop.known_hosts:
        return
    name = paramiko.HostKeys.hash_host(hop.key_name) if hop.hash_known_hosts else hop.key_name
    os.makedirs(os.path.dirname(os.path.abspath(hop.known_hosts[0])), 0o700, exist_ok=True)
    with open(hop.known_hosts[0], "a+b") as file:
        file.seek(0)
        unfinished = file.read()[-1:] not in (b"", b"\n")
        file.write(b"\n" * unfinished + f"{name} {key.get_name()} {key.get_base64()}\n".encode())


class HostKeyPolicy(paramiko.MissingHostKeyPolicy):
    """Paramiko is given no keys, so every host's key comes here."""

    def __init__(self, hop: Hop, ask: Callable[[str], bool] | None, keys: RunKeys, name: str | None) -> None:
        """`name` is the inventory's, unless this hop is a jump host."""
        self.address: str | None = None  # of the socket's other end, once it is connected
        self.hop = hop
        self.ask = ask
        self.name, self.keys, self.accepted = name, keys, keys.accepted
        self.known = known_keys(hop, hop.key_name)

    def preferred(self, algorithms: tuple[str, ...]) -> list[str]:
        """Return those of paramiko's algorithms that the config allows, in the order in which ssh would ask."""
        allowed = self.hop.algorithms.host_keys
        plain = [name for name in allowed if name in algorithms and "-cert-" not in name]
        # ssh's own list starts with certificates. A list that the user wrote keeps its order.
        if "-cert-" not in allowed[0]:
            return plain
        # Known kinds of key come first, or a host with several would look changed.
        kinds = {key.kind for key in self.known if not key.marker}
        return sorted(plain, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in kinds)

    def _check_address(self, key: paramiko.PKey, shown: str) -> None:
        """With `CheckHostIP`, what is known of the host's address must not speak against the key."""
        hop = self.hop
        if not hop.checks_address or not self.address or ipaddress.ip_address(self.address).is_loopback:
            return
        name = self.address if hop.port == 22 else f"[{self.address}]:{hop.port}"
        known = [] if name == hop.key_name else known_keys(hop, name)
        is_revoked = any(entry.marker == "@revoked" and entry.key == key.get_base64() for entry in known)
        others = [entry for entry in known if not entry.marker]
        differs = others and not _vouches_for(known, key.get_base64()) and hop.strict in ("true", "ask")
        if is_revoked or differs:
            hint = f"if the address has passed to this host, run `{shlex.join(['ssh-keygen', '-R', name])}`"
            raise Untrusted(f"the host key of {hop.alias} is not the one known for {name}", [shown], hint)

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        hop, offered = self.hop, key.get_base64()
        shown = f"{key.get_name()} {key.fingerprint}"
        if any(known.marker == "@revoked" and known.key == offered for known in self.known):
            raise Untrusted(f"the host key of {hop.alias} is revoked", [shown], "give the host a new key")
        if key.get_name() == "ssh-rsa" and key.get_bits() < hop.algorithms.least_rsa_bits:
            message = f"the host key of {hop.alias} has {key.get_bits()} bits, fewer than RequiredRSASize asks for"
            raise Untrusted(message, [shown], "give the host a new key")
        if self.name not in self.keys.renewed:
            self._check_address(key, shown)
        trusted = [known for known in self.known if not known.marker]
        is_known = _vouches_for(trusted, offered)
        if not trusted and hop.portless_key_name:
            is_known = _vouches_for(known_keys(hop, hop.portless_key_name), offered)
        if is_known:
            self.accepted.setdefault(hop.key_name, offered)
            return
        if self.name in self.keys.renewed and hop.key_name not in self.accepted:
            self._renew(trusted, key, shown)
        elif trusted:
            causes = [*(f"known:   {known.describe()}" for known in trusted), f"offered: {shown}"]
            by_hand = shlex.join(["ssh-keygen", "-f", trusted[0].file, "-R", hop.key_name])
            remedy = f"add `--new-host-key {self.name}`" if self.name else f"run `{by_hand}`"
            hint = f"if the machine was reinstalled, {remedy}; if not, someone may be in between"
            raise Untrusted(f"the host key of {hop.alias} has changed", causes, hint)
        with _deciding:
            if hop.key_name not in self.accepted:
                self.accepted[hop.key_name] = offered if self._accepts(shown) else ""
                if self.accepted[hop.key_name]:
                    _remember(hop, key)
            if self.accepted[hop.key_name] != offered:
                hint = "check the fingerprint and accept it on a terminal, or set `StrictHostKeyChecking accept-new`"
                raise Untrusted(f"the host key of {hop.alias} is not known", [shown], hint)

    def _renew(self, trusted: list[KnownKey], key: paramiko.PKey, shown: str) -> None:
        with _deciding:
            for file in {known.file for known in trusted} & set(self.hop.known_hosts):
                forget(self.hop.key_name, file)
            _remember(self.hop, key)
            self.accepted[self.hop.key_name] = key.get_base64()
        old = "".join(f", in place of {known.describe()}" for known in trusted[:1])
        self.keys.replaced[str(self.name)] = [f"its key is now {shown}{old}"]

    def _accepts(self, shown: str) -> bool:
        if self.hop.strict == "ask" and self.ask and self.hop.may_ask:
            return self.ask(
                f"{self.hop.alias} ({self.hop.key_name}) has a key that is not known:\n  {shown}\nTrust it?"
            )
        return self.hop.strict in ("accept-new", "false")
