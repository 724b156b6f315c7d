"""The sudo passwords that are asked for on a terminal, once a run finds that it needs one."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from provision.model.settings import Login

_MOST_TRIES = 3  # on one host, as sudo itself allows


class SudoPasswords:
    """Asks once, and again only for a host that refuses the answer."""

    def __init__(self, ask_secret: Callable[[str], str] | None, has_several_hosts: bool = False) -> None:
        self._ask_secret = ask_secret
        self._has_several_hosts = has_several_hosts
        self._lock = threading.Lock()
        self._latest: str | None = None
        self._by_host: dict[str, str] = {}
        self._tries = Counter[str]()

    def added_to(self, login: Login) -> Login:
        """Return the login with the password that has been typed for its host, if there is one."""
        if login.name not in self._by_host:
            return login
        return replace(login, become_password=self._by_host[login.name])

    def was_typed_for(self, login: Login) -> bool:
        return login.name in self._by_host

    def find_one_for(self, login: Login) -> bool:
        """Get a password that this host has not been given yet. Return False if there is none to be had."""
        with self._lock:
            if login.become_password is not None or self._tries[login.name] >= _MOST_TRIES:
                return False
            if self._latest is None or self._latest == self._by_host.get(login.name):
                self._latest = self._typed_for(login)
            if self._latest is None:
                return False
            self._by_host[login.name] = self._latest
            self._tries[login.name] += 1
            return True

    def _typed_for(self, login: Login) -> str | None:
        if self._ask_secret is None:
            return None
        prompt = f"sudo password on {login.name}"
        if self._has_several_hosts:
            prompt += " and on the other hosts that want one"
        if self.was_typed_for(login):
            prompt = f"That was not accepted. {prompt}"
        answer = self._ask_secret(f"{prompt} (Enter for none): ")
        if not answer:
            self._ask_secret = None  # or each further host would ask again
        return answer or None
