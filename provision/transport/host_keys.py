"""Host keys against known_hosts. `ssh-keygen` does the lookup, so hashed names and wildcards work."""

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


def known_keys(hop: Hop) -> list[KnownKey]:
    found = []
    for file in filter(os.path.isfile, (*hop.known_hosts, *hop.system_known_hosts)):
        for line in openssh("ssh-keygen", "-F", hop.key_name, "-f", file).stdout.splitlines():
            words = line.split() if line.startswith("@") else ["", *line.split()]
            if not line.startswith("#") and len(words) >= 4:
                found.append(KnownKey(words[0], words[2], words[3], file))
    return found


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
        self.hop = hop
        self.ask = ask
        self.name, self.keys, self.accepted = name, keys, keys.accepted
        self.known = known_keys(hop)

    def preferred(self, algorithms: tuple[str, ...]) -> list[str]:
        """Known kinds of key first, or a host with several would look changed."""
        kinds = {key.kind for key in self.known if not key.marker}
        plain = [name for name in algorithms if "-cert-" not in name]
        return sorted(plain, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in kinds)

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        hop, offered = self.hop, key.get_base64()
        shown = f"{key.get_name()} {key.fingerprint}"
        if any(known.marker == "@revoked" and known.key == offered for known in self.known):
            raise Untrusted(f"the host key of {hop.alias} is revoked", [shown], "give the host a new key")
        trusted = [known for known in self.known if not known.marker]
        if any(known.key == offered for known in trusted):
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
        if self.hop.strict == "ask" and self.ask:
            return self.ask(
                f"{self.hop.alias} ({self.hop.key_name}) has a key that is not known:\n  {shown}\nTrust it?"
            )
        return self.hop.strict in ("accept-new", "false")
