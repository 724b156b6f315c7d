"""One host's way to its sources for the length of a run: from the host, or through the controller's cache."""

import queue
import re
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from provision.artifacts.cache import Tunnel, cache_store
from provision.artifacts.own_settings import OwnSettings, read_own_settings
from provision.model.errors import HostError
from provision.model.facts import Facts
from provision.model.secrets import without_credentials
from provision.model.settings import MirrorWish
from provision.remote import download
from provision.remote.gateway import Gateway, server_context
from provision.remote.sites import Sites, site_of
from provision.remote.store import Store
from provision.remote.wire import in_background
from provision.transport.agent import Agent, Call, OnEvent
from provision.transport.session import Session

if TYPE_CHECKING:
    from ssl import SSLContext

    from provision.artifacts.certificates import Authority

# A gateway answers only once it has the whole file, and times its sources itself.
PATIENCE_SECONDS = 1_000_000
_APT_CONFIG = """\
Acquire::http::Proxy "{proxy}";
Acquire::https::Proxy "{proxy}";
Acquire::https::CaInfo "@FOLDER@/ca.pem";
Acquire::http::Timeout "{patience}";
Acquire::https::Timeout "{patience}";
Acquire::Retries "0";
"""
_URL = re.compile(r"https?://(?:[^\s/'\"]*@)?(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?")


def cache_folder(facts: Facts, account: str) -> str:
    if account == "root":
        return "/var/cache/provision"
    home = facts.accounts[account].home if account in facts.accounts else ""
    is_shared = f"{home}/".startswith(tuple(facts.network_mounts))  # another host may be fetching the same file
    return "~/.cache/provision" + f"/on-{facts.hostname}" * is_shared


@dataclass(frozen=True)
class Way:
    """What one account's commands are given."""

    proxy: str
    folder: str  # holds ca.pem and apt.conf


class Network:
    def __init__(
        self, wish: MirrorWish, facts: Facts, sources: list[dict[str, Any]], named: Callable[[], Iterable[str]]
    ) -> None:
        """`named` gives the texts that name the host's other sources."""
        self.wish, self._named = wish, named
        self.cache_folder = partial(cache_folder, facts)
        self._settings = {"sources": sources, "measure": wish.measure, "proxy": wish.proxy, "ca": wish.ca}
        self.sites = Sites(self._settings)
        self.expected: dict[str, str] = {}  # SHA-256 by official address
        self.fetched: dict[str, str] = {}
        self.failures: list[str] = []
        self.fastest: dict[str, str] = {}
        self.begun: set[str] = set()  # our own downloads
        self._own: dict[str, OwnSettings] = {}
        self._ways: dict[tuple[Agent, str], Way] = {}
        self._tunnels: dict[Agent, str] = {}
        self._users: dict[tuple[Agent, str], Session] = {}
        self._answers: dict[object, Any] = {}
        self._opening = threading.RLock()

    @staticmethod
    def of(session: Session) -> "Network":
        assert isinstance(session.network, Network)
        return session.network

    @cached_property
    def _authority(self) -> "Authority":
        from provision.artifacts.certificates import Authority  # slow to import, and most runs fetch nothing

        return Authority()

    @cached_property
    def _configured(self) -> set[str]:
        ordered = [url for source in self.sites.settings["sources"] for url in source["order"]]
        texts = [*ordered, *self._named(), *(self.wish.cache.allow if self.wish.cache else ())]
        return set(map(site_of, _URL.findall(" ".join(texts))))

    @property
    def _cache(self) -> Store | None:
        return cache_store(self.wish.cache, self._settings) if self.wish.cache else None

    def _allows(self, site: str) -> bool:
        return self._cache is None or site in self._configured or site in self._cache.linked_sites

    def official(self, url: str) -> str:
        """As a lock has it."""
        return self.sites.official(without_credentials(url))

    def own(self, session: Session) -> OwnSettings:
        if session.account not in self._own:
            self._own[session.account] = read_own_settings(session)
        return self._own[session.account]

    def _on_host(self, session: Session) -> dict[str, Any]:
        self._users.setdefault((session.agent, session.account), session)
        return self._settings | {
            "ca_files": self.own(session).ca_files,
            "folder": f"{self.cache_folder(session.account)}/parts",
        }

    def hearing(self, session: Session) -> OnEvent:
        def hear(event: dict[str, Any]) -> None:
            if "fetched" in event:
                self.fetched[self.official(event["fetched"])] = event["sha256"]
            elif "failure" in event:
                self.failures += event["failure"].splitlines()
            else:
                session.relay(event)

        return hear

    def _listen(self, session: Session, start: Call, token: str, on_event: OnEvent) -> str:
        """Starts a listener on the host's loopback, and gives its address as a proxy."""
        outcome: queue.SimpleQueue[int | HostError] = queue.SimpleQueue()

        def stay() -> None:
            try:
                session.agent.ask(start, lambda e: outcome.put(e["port"]) if "port" in e else on_event(e))
            except HostError as error:
                outcome.put(error)

        in_background(stay)
        if isinstance(port := outcome.get(), HostError):
            raise port
        return f"http://provision:{token}@127.0.0.1:{port}"

    def _tunnel(self, session: Session, store: Store) -> str:
        @cache
        def context(site: str) -> "SSLContext":
            with tempfile.TemporaryDirectory() as folder:
                return server_context(authority.identity([site]), folder)

        if session.agent not in self._tunnels:
            token, authority = secrets.token_hex(16), self._authority
            gateway = Gateway(
                store, token, lambda s: context(s) if self._allows(s) else None, True, self.hearing(session)
            )
            tunnel = Tunnel(session.agent, gateway)
            self._tunnels[session.agent] = self._listen(
                session, Call("tunnel"), token, lambda event: tunnel.receive(event["stream"], event["data"])
            )
        return self._tunnels[session.agent]

    def _gateway(self, session: Session) -> str:
        names = [name for source in self.sites.settings["sources"] for name in source["names"]]
        sites = self._configured | set(map(site_of, _URL.findall(" ".join([*names, *self.own(session).pip_urls]))))
        token, network = secrets.token_hex(16), self._on_host(session)
        start = {"network": network, "token": token, "identity": self._authority.identity(sites), "sites": list(sites)}
        return self._listen(session, Call("gateway", start, session.account), token, self.hearing(session))

    def way(self, session: Session) -> Way:
        with self._opening:
            if (key := (session.agent, session.account)) not in self._ways:
                proxy = self._tunnel(session, self._cache) if self._cache else self._gateway(session)
                folder = session.do(
                    "tool_files",
                    certificates=self._authority.certificate + (self.wish.ca or ""),
                    ca_files=self._on_host(session)["ca_files"],
                    apt_config=_APT_CONFIG.format(proxy=proxy, patience=PATIENCE_SECONDS),
                )
                self._ways[key] = Way(proxy, folder)
            return self._ways[key]

    def serves(self, session: Session, tool: str) -> bool:
        """A tool with a way of its own is left to it, unless the inventory asks for what only ours can do."""
        wish = self.wish
        if any(name.lower() in ("http_proxy", "https_proxy") for name in session.environment):
            return False
        insists = wish.proxy or wish.ca or wish.cache or wish.measure or wish.others
        return bool(insists) or tool not in self.own(session).with_own_way

    def expect(self, session: Session, digests: Mapping[str, str]) -> None:
        if self._cache:
            self._cache.expect(dict(digests))
        elif digests:
            session.do("expect", network=self._on_host(session), digests=dict(digests))

    def confide(self, session: Session, secrets: dict[str, str]) -> None:
        if self._cache:
            self._cache.sites.secrets.update(secrets)
        elif secrets:
            session.do("confide", network=self._on_host(session), secrets=secrets)

    def download(self, session: Session, url: str, checksum: tuple[str, str] | None, **rest: Any) -> None:
        official, network = self.official(url), self._on_host(session)
        checksum = checksum or (("sha256", self.expected[official]) if official in self.expected else None)
        if self._cache:
            self._cache.expect({url: checksum[1]} if checksum and checksum[0] == "sha256" else {})
            through = {"proxy": self.way(session).proxy, "ca": self._authority.certificate}
            network, rest["timeout"] = {"sources": [], "measure": False, **through}, PATIENCE_SECONDS
        start = Call("download", {"network": network, "url": url, "checksum": checksum, **rest}, session.account)
        self.fetched[official] = session.agent.ask(start, self.hearing(session))

    def fetch_ahead(self, session: Session, url: str) -> None:
        if not self._cache:
            session.do("fetch_ahead", network=self._on_host(session), url=url)
        elif self._allows(site_of(url)):
            self._cache.fetch_ahead(url)

    def distrust(self, session: Session, complaint: str) -> bool:
        if self._cache:
            return self._cache.distrust(complaint)
        return bool(session.do("distrust", network=self._on_host(session), complaint=complaint))

    def has_cached(self, url: str) -> bool:
        return bool(self._cache and self._cache.size(url))

    def sizes(self, session: Session, urls: Sequence[str]) -> list[int | None]:
        """`download.GONE` where the sources lack it, and None where they do not say."""
        if new := [url for url in urls if url not in self._answers and self._allows(site_of(url))]:
            store = self._cache
            found = (
                download.sizes_in(store, new)
                if store
                else session.do("sizes", network=self._on_host(session), urls=new)
            )
            self._answers.update(zip(new, found, strict=True))
        return [self._answers.get(url) for url in urls]

    def search(self, session: Session, searches: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
        """For each page and pattern: what was `found`, the page's final `address`, and any `error`."""
        if new := [
            each for each in dict.fromkeys(searches) if each not in self._answers and self._allows(site_of(each[0]))
        ]:
            store, listed = self._cache, [list(each) for each in new]
            found = (
                download.search_in(store, listed)
                if store
                else session.do("search", network=self._on_host(session), searches=listed)
            )
            self._answers.update(zip(new, found, strict=True))
        refused = "is not a configured source; add it to the cache's `allow`"
        return [
            self._answers.get(each) or {"found": [], "address": each[0], "error": f"{site_of(each[0])} {refused}"}
            for each in searches
        ]

    def unlike_wheels(self, session: Session, prefix: str, urls: list[str]) -> list[str | None]:
        if self._cache or not urls:
            return [None] * len(urls)
        return list(session.do("unlike_wheels", network=self._on_host(session), prefix=prefix, urls=urls))

    def close(self, agent: Agent, discard_parts: bool = False) -> None:
        """After a failure the parts stay, for the next run to resume."""
        accounts = [account for owner, account in self._users if owner is agent]
        ends = [Call("end_downloads", {"discard_parts": discard_parts}, account) for account in accounts]
        with suppress(HostError):
            for chosen in agent.ask_all(ends + [Call("end_downloads")] * bool(ends)):
                self.fastest |= chosen
        for opened in (self._users, self._ways, self._tunnels):
            opened.clear()
        if ends and self._cache:
            self.fastest |= self._cache.sites.chosen
            self._cache.trim()
