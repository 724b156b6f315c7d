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
from urllib.parse import unquote, urlsplit

from provision.artifacts.cache import Tunnel, cache_store
from provision.artifacts.logins import secrets_in
from provision.artifacts.own_settings import OwnSettings, read_own_settings
from provision.model.errors import HostError
from provision.model.facts import Facts
from provision.model.secrets import without_credentials
from provision.model.settings import MirrorWish
from provision.remote import download
from provision.remote.gateway import Gateway, server_context
from provision.remote.sites import NO_MIRROR, Sites, site_of
from provision.remote.store import Store
from provision.remote.wire import Failure, in_background
from provision.transport.agent import Agent, Call, OnEvent
from provision.transport.session import Session

if TYPE_CHECKING:
    from ssl import SSLContext

    from provision.artifacts.certificates import Authority

# A gateway answers only once it has the whole file, and times its sources itself.
PATIENCE_SECONDS = 1_000_000
NOT_PROXIED = ("localhost", "127.0.0.1")
_APT_CONFIG = """\
Acquire::http::Proxy "{proxy}";
Acquire::https::Proxy "{proxy}";
Acquire::https::CaInfo "@FOLDER@/ca.pem";
Acquire::http::Timeout "{patience}";
Acquire::https::Timeout "{patience}";
Acquire::Retries "0";
"""
_URL = re.compile(r"https?://(?:[^\s/'\"]*@)?(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?")


def _sites_in(texts: Iterable[str]) -> set[str]:
    return set(map(site_of, _URL.findall(" ".join(texts))))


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
        """`named` gives the URLs that the host's tasks fetch from."""
        self.wish, self._named, self._apt_sources = wish, named, facts.apt_sources
        self._mirrors = [url for source in sources for url in source["order"]]
        self.cache_folder = partial(cache_folder, facts)
        self._settings = {"sources": sources, "measure": wish.measure, "proxy": wish.proxy, "ca": wish.ca}
        self._settings["secrets"] = secrets_in(self._mirrors)
        self.sites = Sites(self._settings)
        self._confided: dict[str, dict[str, str]] = {}  # by account
        self._authority: Authority | None = None
        self.expected: dict[str, str] = {}  # SHA-256 by official address
        self.fetched: dict[str, str] = {}
        self.failures: list[str] = []
        self.fastest: dict[str, str] = {}
        self.taken_from_maker: set[str] = set()  # for want of a digest to check the mirror's copy by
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

    def _authority_for(self, session: Session) -> "Authority":
        from provision.artifacts.certificates import Authority  # slow to import, and most runs fetch nothing

        if self._authority is None:
            self._authority = Authority(session.do("clock"))
        return self._authority

    @cached_property
    def _in_inventory(self) -> set[str]:
        """The sites that the inventory, its roles and its lock name, and those of the sources' publishers."""
        makers = [url for source in self.sites.settings["sources"] for url in source["makers"]]
        allowed = self.wish.cache.allow if self.wish.cache else ()
        return _sites_in([*self._mirrors, *makers, *self._named(), *allowed])

    @cached_property
    def _configured(self) -> set[str]:
        return self._in_inventory | _sites_in(self._apt_sources)

    @property
    def _cache(self) -> Store | None:
        return cache_store(self.wish.cache, self._settings) if self.wish.cache else None

    def _allows(self, site: str) -> bool:
        if (store := self._cache) is None:
            return True
        assert store.sites.upstream.private_sites is not None
        store.sites.upstream.private_sites.update(self._in_inventory)
        return site in self._configured or site in store.linked_sites

    def _intercepted(self, session: Session) -> set[str]:
        names = [name for source in self.sites.settings["sources"] for name in source["names"]]
        return self._configured | _sites_in([*names, *self.own(session).pip_urls])

    def can_add_credentials(self, session: Session, url: str) -> bool:
        """Whether a tool's requests for this address are opened by the gateway, if the tool uses it."""
        is_local = urlsplit(url).hostname in NOT_PROXIED
        return not is_local and site_of(url) in self._intercepted(session)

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
            token, authority = secrets.token_hex(16), self._authority_for(session)
            gateway = Gateway(
                store, token, lambda s: context(s) if self._allows(s) else None, True, self.hearing(session)
            )
            tunnel = Tunnel(session.agent, gateway)
            self._tunnels[session.agent] = self._listen(
                session, Call("tunnel"), token, lambda event: tunnel.receive(event["stream"], event["data"])
            )
        return self._tunnels[session.agent]

    def _gateway(self, session: Session) -> str:
        sites, token = self._intercepted(session), secrets.token_hex(16)
        identity = self._authority_for(session).identity(sites)
        start = {"network": self._on_host(session), "token": token, "identity": identity, "sites": list(sites)}
        return self._listen(session, Call("gateway", start, session.account), token, self.hearing(session))

    def way(self, session: Session) -> Way:
        with self._opening:
            if self._authority and self._authority.is_due_for_renewal:  # as after days of waiting for a job
                self.close(session.agent)
            if (key := (session.agent, session.account)) not in self._ways:
                proxy = self._tunnel(session, self._cache) if self._cache else self._gateway(session)
                folder = session.do(
                    "tool_files",
                    certificates=self._authority_for(session).certificate + (self.wish.ca or ""),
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

    def secrets(self, session: Session) -> dict[str, str]:
        """Return the addresses with a password or token that the account's commands have used, the latest last."""
        return self._confided.get(session.account, {})

    def remember(self, session: Session, secrets: dict[str, str]) -> None:
        earlier = {plain: url for plain, url in self.secrets(session).items() if plain not in secrets}
        self._confided[session.account] = earlier | secrets

    def confide(self, session: Session, secrets: dict[str, str]) -> None:
        """Have the gateway add these to the requests that it opens."""
        if self._cache:
            self._cache.sites.secrets.update(secrets)
        elif secrets:
            session.do("confide", network=self._on_host(session), secrets=secrets)

    def private_folder(self, session: Session) -> str:
        self._on_host(session)
        return str(session.do("private_folder"))

    def known_digest(self, url: str) -> str | None:
        """Return the SHA-256 that the inventory or the lock gives for a file."""
        official = self.official(url)
        endings = [ending for ending in self.wish.sha256 if unquote(official).endswith(f"/{ending}")]
        return self.wish.sha256[max(endings, key=len)] if endings else self.expected.get(official)

    def download(self, session: Session, url: str, checksum: tuple[str, str] | None, **rest: Any) -> None:
        official, network = self.official(url), self._on_host(session)
        if not checksum and (digest := self.known_digest(url)):
            checksum = ("sha256", digest)
        if not checksum and session.account == "root":
            rest["headers"] = rest["headers"] | {NO_MIRROR: "1"}  # nothing would show that a mirror's copy differs
        if self._cache:
            self._cache.expect({url: checksum[1]} if checksum and checksum[0] == "sha256" else {})
            through = {"proxy": self.way(session).proxy, "ca": self._authority_for(session).certificate}
            network, rest["timeout"] = {"sources": [], "measure": False, **through}, PATIENCE_SECONDS
        start = Call("download", {"network": network, "url": url, "checksum": checksum, **rest}, session.account)
        self.fetched[official] = session.agent.ask(start, self.hearing(session))

    def fetch_ahead(self, session: Session, url: str, must_have: bool = False) -> None:
        """With `must_have` it waits for a transfer that is under way, and fails if the file cannot be had."""
        if not self._cache:
            session.do("fetch_ahead", network=self._on_host(session), url=url, must_have=must_have)
        elif self._allows(site_of(url)):
            try:
                self._cache.fetch_ahead(url, must_have)
            except Failure as error:
                raise HostError(str(error)) from None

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
        ends = [
            Call("end_downloads", {"discard_parts": discard_parts, "is_asked_for": True}, account)
            for account in accounts
        ]
        if ends:  # the tunnel to the cache is in the first agent, whichever account used it
            ends.append(Call("end_downloads", {"is_asked_for": True}))
        with suppress(HostError):
            for chosen in agent.ask_all(ends):
                self.fastest |= chosen
        for opened in (self._users, self._ways, self._tunnels):
            opened.clear()
        self._authority = None
        if ends and self._cache:
            self.fastest |= self._cache.sites.chosen
            self._cache.trim()
