"""Decides whether to trust the key that a host shows to paramiko, by the rules of OpenSSH."""

import ipaddress
import shlex
import threading
from collections.abc import Callable
from typing import Any

import paramiko

from provision.model.errors import Untrusted
from provision.transport.ssh.config import Hop, known_hosts_name
from provision.transport.ssh.known_hosts import KnownKey, RunKeys, add_line, known_keys, remove_host

# One question at a time, and one writer. Many hosts may be waiting on the same jump host's key.
_decision_lock = threading.Lock()


def _describe_offered(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.fingerprint}"


def _describe_known(known: KnownKey) -> str:
    entry = paramiko.hostkeys.HostKeyEntry.from_line(f"host {known.kind} {known.key}")
    fingerprint = entry.key.fingerprint if entry and entry.key else ""
    return f"{known.kind} {fingerprint} in {known.file}"


def _is_revoked(key: paramiko.PKey, entries: list[KnownKey]) -> bool:
    return any(entry.is_revoked and entry.key == key.get_base64() for entry in entries)


def _is_trusted(key: paramiko.PKey, entries: list[KnownKey]) -> bool:
    """Return whether the entries list this key, and none of them revokes it."""
    is_listed = any(entry.is_ordinary and entry.key == key.get_base64() for entry in entries)
    return is_listed and not _is_revoked(key, entries)


def _key_kind(algorithm: str) -> str:
    """Return the kind of key that a host key algorithm uses. An RSA key has several algorithms."""
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm


def _is_certificate(algorithm: str) -> bool:
    return "-cert-" in algorithm


class HostKeyPolicy(paramiko.MissingHostKeyPolicy):
    """Checks the key of one hop. paramiko is given no known keys, so it takes every key for missing and asks us."""

    def __init__(
        self, hop: Hop, ask: Callable[[str], bool] | None, run_keys: RunKeys, inventory_name: str | None
    ) -> None:
        """`inventory_name` is None for a jump host."""
        self.address: str | None = None  # of the socket's other end, once it is connected
        self._hop = hop
        self._ask = ask
        self._run_keys = run_keys
        self._inventory_name = inventory_name
        self._entries = known_keys(hop, hop.key_name)
        self._ordinary_entries = [entry for entry in self._entries if entry.is_ordinary]

    def preferred_algorithms(self, supported: tuple[str, ...]) -> list[str]:
        """Return those of paramiko's algorithms that the config allows, in the order in which ssh would ask."""
        allowed = self._hop.algorithms.host_keys
        usable = [name for name in allowed if name in supported and not _is_certificate(name)]
        # ssh's own list starts with certificates. A list that the user wrote keeps its order.
        if not _is_certificate(allowed[0]):
            return usable
        # Known kinds of key come first, or a host with several would look changed.
        known_kinds = {entry.kind for entry in self._ordinary_entries}
        known = [name for name in usable if _key_kind(name) in known_kinds]
        unknown = [name for name in usable if _key_kind(name) not in known_kinds]
        return known + unknown

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        """Return if the key is to be trusted, and raise Untrusted if it is not."""
        key_name = self._hop.key_name
        self._refuse_if_revoked_or_short(key)
        if self._inventory_name not in self._run_keys.replaceable:
            self._check_host_ip(key)

        if self._is_known(key):
            self._run_keys.accepted.setdefault(key_name, key.get_base64())
            return
        self._run_keys.may_decide.wait()
        if self._run_keys.may_replace(self._inventory_name, key_name):
            self._replace_known_key(key)
        elif self._ordinary_entries:
            raise self._key_has_changed(key)
        self._accept_new_key_or_refuse(key)

    def _refuse_if_revoked_or_short(self, key: paramiko.PKey) -> None:
        hop = self._hop
        hint = "give the host a new key"
        if _is_revoked(key, self._entries):
            raise Untrusted(f"the host key of {hop.alias} is revoked", [_describe_offered(key)], hint)
        if key.get_name() == "ssh-rsa" and key.get_bits() < hop.algorithms.min_rsa_bits:
            message = f"the host key of {hop.alias} has {key.get_bits()} bits, fewer than RequiredRSASize asks for"
            raise Untrusted(message, [_describe_offered(key)], hint)

    def _check_host_ip(self, key: paramiko.PKey) -> None:
        """Apply `CheckHostIP`: refuse a key that conflicts with what known_hosts has for the host's IP address."""
        hop = self._hop
        if not hop.checks_address or not self.address:
            return
        if ipaddress.ip_address(self.address).is_loopback:
            return
        name = known_hosts_name(self.address, hop.port)
        if name == hop.key_name:
            return

        entries = known_keys(hop, name)
        has_another_key = any(entry.is_ordinary for entry in entries) and not _is_trusted(key, entries)
        is_strict = hop.strict_checking in ("true", "ask")
        if _is_revoked(key, entries) or (has_another_key and is_strict):
            message = f"the host key of {hop.alias} is not the one known for {name}"
            command = shlex.join(["ssh-keygen", "-R", name])
            raise Untrusted(
                message, [_describe_offered(key)], f"if the address has passed to this host, run `{command}`"
            )

    def _is_known(self, key: paramiko.PKey) -> bool:
        if self._ordinary_entries:
            return _is_trusted(key, self._ordinary_entries)
        if self._hop.portless_key_name:
            return _is_trusted(key, known_keys(self._hop, self._hop.portless_key_name))
        return False

    def _key_has_changed(self, key: paramiko.PKey) -> Untrusted:
        causes = [f"known:   {_describe_known(entry)}" for entry in self._ordinary_entries]
        causes.append(f"offered: {_describe_offered(key)}")
        if self._inventory_name:
            remedy = f"add `--new-host-key {self._inventory_name}`"
        else:
            command = shlex.join(["ssh-keygen", "-f", self._ordinary_entries[0].file, "-R", self._hop.key_name])
            remedy = f"run `{command}`"
        hint = f"if the machine was reinstalled, {remedy}; if not, someone may be in between"
        return Untrusted(f"the host key of {self._hop.alias} has changed", causes, hint)

    def _replace_known_key(self, key: paramiko.PKey) -> None:
        """Put this key in the place of the host's old ones, in the user's own files. This is `--new-host-key`."""
        hop = self._hop
        files_with_old_keys = {entry.file for entry in self._ordinary_entries}
        with _decision_lock:
            for file in files_with_old_keys.intersection(hop.known_hosts):
                remove_host(hop.key_name, file)
            self._save(key)
            self._run_keys.accepted[hop.key_name] = key.get_base64()

        note = f"its key is now {_describe_offered(key)}"
        if self._ordinary_entries:
            note += f", in place of {_describe_known(self._ordinary_entries[0])}"
        self._run_keys.replacement_notes[str(self._inventory_name)] = [note]

    def _accept_new_key_or_refuse(self, key: paramiko.PKey) -> None:
        """Decide on a key that known_hosts lacks. The first decision about a hop holds for the whole run."""
        hop = self._hop
        accepted = self._run_keys.accepted
        with _decision_lock:
            if hop.key_name not in accepted:
                if self._may_accept(key):
                    accepted[hop.key_name] = key.get_base64()
                    self._save(key)
                else:
                    accepted[hop.key_name] = ""
            if accepted[hop.key_name] != key.get_base64():
                hint = "check the fingerprint and accept it on a terminal, or set `StrictHostKeyChecking accept-new`"
                raise Untrusted(f"the host key of {hop.alias} is not known", [_describe_offered(key)], hint)

    def _may_accept(self, key: paramiko.PKey) -> bool:
        """Follow StrictHostKeyChecking for an unknown key, which may mean asking the user."""
        hop = self._hop
        if hop.strict_checking == "ask" and self._ask and hop.may_ask:
            question = (
                f"{hop.alias} ({hop.key_name}) has a key that is not known:\n  {_describe_offered(key)}\nTrust it?"
            )
            return self._ask(question)
        return hop.accepts_unknown_keys

    def _save(self, key: paramiko.PKey) -> None:
        hop = self._hop
        if not hop.known_hosts:
            return
        name = paramiko.HostKeys.hash_host(hop.key_name) if hop.hash_known_hosts else hop.key_name
        add_line(f"{name} {key.get_name()} {key.get_base64()}", hop.known_hosts[0])
