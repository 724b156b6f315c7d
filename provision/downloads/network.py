"""One host's downloads for the length of a run.

Files are fetched either by the agent on the host or, with `mirror: {cache: ...}`, by the controller's cache. Most
methods here choose between those two.

The code that speaks HTTP is slow to import, and most runs fetch nothing. So it is imported where it is first needed.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from provision import remote
from provision.downloads.known_sites import KnownSites
from provision.downloads.logins import secrets_in
from provision.downloads.own_settings import OwnSettings, read_own_settings
from provision.model.errors import HostError
from provision.model.facts import Facts
from provision.model.secrets import without_credentials
from provision.model.settings import MirrorSpec
from provision.remote.addresses import NO_MIRROR, site_of
from provision.remote.wire import Failure
from provision.transport.calls import Call
from provision.transport.client import Agent
from provision.transport.session import AgentSession

if TYPE_CHECKING:
    from provision.downloads.certificates import Authority
    from provision.remote.sites import Sites
    from provision.remote.store import Store

# The timeout for a gateway's clients. It answers only once it has the whole file, and times its sources itself.
PATIENCE_SECONDS = 1_000_000
NOT_PROXIED = ("localhost", "127.0.0.1")

# The agent replaces @FOLDER@ with the folder in which it writes this file.
_APT_CONFIG = """\
Acquire::http::Proxy "{proxy}";
Acquire::https::Proxy "{proxy}";
Acquire::https::CaInfo "@FOLDER@/ca.pem";
Acquire::http::Timeout "{timeout}";
Acquire::https::Timeout "{timeout}";
Acquire::Retries "0";
"""


@dataclass(frozen=True)
class ProxySettings:
    """What one account's commands need in order to use the gateway."""

    proxy: str
    folder: str  # holds ca.pem and apt.conf


def cache_folder(facts: Facts, account: str) -> str:
    """Return the folder on the host in which an account's downloads wait until they are used."""
    if account == "root":
        return "/var/cache/provision"
    home = facts.accounts[account].home if account in facts.accounts else ""
    is_shared_home = f"{home}/".startswith(tuple(facts.network_mounts))
    if is_shared_home:  # another host may be fetching the same file
        return f"~/.cache/provision/on-{facts.hostname}"
    return "~/.cache/provision"


def site_settings(mirror: MirrorSpec, routes: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings for `Sites`. `routes` come from `routes_for`."""
    mirror_urls = []
    for route in routes:
        mirror_urls += route["order"]
    return {
        "sources": routes,
        "measure": mirror.measure,
        "proxy": mirror.proxy,
        "ca": mirror.ca,
        "secrets": secrets_in(mirror_urls),
    }


class Network:
    """Fetches files for one host, gives its tools a gateway, and keeps a record of what was fetched."""

    def __init__(self, mirror: MirrorSpec, facts: Facts, routes: list[dict[str, Any]]) -> None:
        """`routes` come from `routes_for`."""
        self.mirror = mirror
        self._facts = facts
        self.known_sites = KnownSites(routes, facts.apt_sources, mirror.cache)
        self._settings = site_settings(mirror, routes)

        # What is known about the run's files.
        self.expected: dict[str, str] = {}  # the lock's SHA-256 digests, by official address
        self.fetched: dict[str, str] = {}  # the SHA-256 of each file that came, by official address
        self.failures: list[str] = []  # what went wrong at the sources, to explain a tool's error
        self.fastest: dict[str, str] = {}  # the mirror that `mirror: auto` chose for each source
        self.taken_from_publisher: set[str] = set()  # for want of a digest to check the mirror's copy by
        self.started_downloads: set[str] = set()  # the URLs that a task has begun to fetch
        self._sizes: dict[str, int | None] = {}
        self._search_results: dict[tuple[str, str], dict[str, Any]] = {}

        # By account.
        self._own_settings: dict[str, OwnSettings] = {}
        self._secrets: dict[str, dict[str, str]] = {}

        # What `close` ends. The keys include the agent, since a reboot brings a new one.
        self._proxy_lock = threading.RLock()
        self._authority: Authority | None = None
        self._proxies: dict[tuple[Agent, str], ProxySettings] = {}
        self._tunnel_urls: dict[Agent, str] = {}
        self._accounts_in_use: dict[Agent, set[str]] = {}

    @cached_property
    def sites(self) -> "Sites":
        """Where each file can be had."""
        from provision.remote.sites import Sites

        return Sites(self._settings)

    def cache_folder(self, account: str) -> str:
        return cache_folder(self._facts, account)

    def official(self, url: str) -> str:
        """Return a file's address as a lock has it: at its official source, and without credentials."""
        return self.sites.official(without_credentials(url))

    def known_digest(self, url: str) -> str | None:
        """Return the SHA-256 that the inventory or the lock gives for a file."""
        official = self.official(url)
        # The inventory names a file by how its address ends, and the longest match wins.
        endings = [ending for ending in self.mirror.sha256 if unquote(official).endswith(f"/{ending}")]
        if endings:
            return self.mirror.sha256[max(endings, key=len)]
        return self.expected.get(official)

    def own(self, session: AgentSession) -> OwnSettings:
        """Return the settings in the config files of the account's tools. They are read once in a run."""
        if session.account not in self._own_settings:
            self._own_settings[session.account] = read_own_settings(session)
        return self._own_settings[session.account]

    # Our own downloads

    def download(
        self,
        session: AgentSession,
        url: str,
        checksum: tuple[str, str] | None,
        path: str,
        headers: dict[str, str],
        timeout: float,
    ) -> None:
        """Fetch a file to `path` on the host. Without a checksum, it is checked against its known digest, if any."""
        settings = self._agent_settings(session)
        known_digest = self.known_digest(url)
        if known_digest and not checksum:
            checksum = ("sha256", known_digest)
        if not checksum and session.account == "root":
            headers = headers | {NO_MIRROR: "1"}  # nothing would show that a mirror's copy differs

        if self._cache:
            algorithm, digest = checksum or ("", "")
            if algorithm == "sha256":
                self._cache.expect({url: digest})
            # The cache chooses the mirror, so the agent just asks it.
            proxy = self.proxy_settings(session).proxy
            settings = {"sources": [], "measure": False, "proxy": proxy, "ca": self._authority_for(session).certificate}
            timeout = PATIENCE_SECONDS

        call = Call.with_events(
            remote.download.download,
            network=settings,
            url=url,
            checksum=checksum,
            path=path,
            headers=headers,
            timeout=timeout,
        )
        sha256 = session.agent.ask(call.as_account(session.account), partial(self._record_event, session))
        self.fetched[self.official(url)] = sha256

    def sizes(self, session: AgentSession, urls: Sequence[str]) -> list[int | None]:
        """Return each file's size: `GONE` where the sources lack it, and None where they do not say."""
        new_urls = [url for url in urls if url not in self._sizes and self._is_allowed(site_of(url))]
        if new_urls:
            if self._cache:
                sizes = remote.download.sizes_in(self._cache, new_urls)
            else:
                sizes = session.call(remote.relay.sizes, network=self._agent_settings(session), urls=new_urls)
            self._sizes.update(zip(new_urls, sizes, strict=True))
        return [self._sizes.get(url) for url in urls]

    def search(self, session: AgentSession, searches: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
        """Search pages, each given as its URL and a pattern.

        Each result has what was `found`, the page's final `address`, and any `error`.
        """
        new_searches = []
        for url, pattern in dict.fromkeys(searches):
            if (url, pattern) not in self._search_results and self._is_allowed(site_of(url)):
                new_searches.append((url, pattern))
        if new_searches:
            as_lists = [list(search) for search in new_searches]
            if self._cache:
                results = remote.download.search_in(self._cache, as_lists)
            else:
                results = session.call(remote.relay.search, network=self._agent_settings(session), searches=as_lists)
            self._search_results.update(zip(new_searches, results, strict=True))
        return [self._search_result(url, pattern) for url, pattern in searches]

    def _search_result(self, url: str, pattern: str) -> dict[str, Any]:
        if (url, pattern) in self._search_results:
            return self._search_results[url, pattern]
        error = f"{site_of(url)} is not a configured source; add it to the cache's `allow`"
        return {"found": [], "address": url, "error": error}

    def peek(self, session: AgentSession, url: str, headers: dict[str, str], limit: int) -> dict[str, Any]:
        """Return a part of a file. `remote.download.peek_in` describes the result."""
        if not self._cache:
            settings = self._agent_settings(session)
            return session.call(remote.relay.peek, network=settings, url=url, headers=headers, limit=limit)
        if not self._is_allowed(site_of(url)):
            raise HostError(f"{site_of(url)} is not a configured source", hint="add it to the cache's `allow`")
        return remote.download.peek_in(self._cache, url, headers, limit)

    def has_cached(self, url: str) -> bool:
        """Return whether the controller's cache is in use and has the file."""
        return bool(self._cache and self._cache.size(url))

    def unlike_wheels(self, session: AgentSession, prefix: str, urls: list[str]) -> list[str | None]:
        """Return, for each wheel, a file in which the env's installed copy differs from it, or None.

        Nothing is compared when the controller's cache is in use.
        """
        if self._cache or not urls:
            return [None] * len(urls)
        settings = self._agent_settings(session)
        return list(session.call(remote.wheel_check.unlike_wheels, network=settings, prefix=prefix, urls=urls))

    # The gateway for apt, conda and pip

    def serves(self, session: AgentSession, tool: str) -> bool:
        """Return whether a tool is to download through the gateway.

        It does not if the task sets a proxy. Nor does it if its own config has a proxy or the like, unless the
        inventory asks for something that only the gateway can do.
        """
        if any(name.lower() in ("http_proxy", "https_proxy") for name in session.environment):
            return False
        mirror = self.mirror
        if mirror.proxy or mirror.ca or mirror.cache or mirror.measure or mirror.others:
            return True
        return tool not in self.own(session).self_configured_tools

    def proxy_settings(self, session: AgentSession) -> ProxySettings:
        """Return how the account's tools reach the gateway, which is started at first use."""
        with self._proxy_lock:
            if self._authority and self._authority.is_due_for_renewal:  # as after days of waiting for a job
                self.close(session.agent)
            key = (session.agent, session.account)
            if key not in self._proxies:
                proxy = self._start_proxy(session)
                folder = session.call(
                    remote.relay.tool_files,
                    certificates=self._authority_for(session).certificate + (self.mirror.ca or ""),
                    ca_files=self._agent_settings(session)["ca_files"],
                    apt_config=_APT_CONFIG.format(proxy=proxy, timeout=PATIENCE_SECONDS),
                )
                self._proxies[key] = ProxySettings(proxy, folder)
            return self._proxies[key]

    def expect(self, session: AgentSession, digests: Mapping[str, str]) -> None:
        """Tell the gateway the SHA-256 of files, by URL, so that it passes over a mirror whose copy differs."""
        if self._cache:
            self._cache.expect(dict(digests))
        elif digests:
            session.call(remote.relay.expect, network=self._agent_settings(session), digests=dict(digests))

    def fetch_ahead(self, session: AgentSession, url: str, must_have: bool = False) -> None:
        """Have the gateway fetch a file before a tool asks for it.

        With `must_have`, wait for a transfer that is under way, and fail if the file cannot be had.
        """
        if not self._cache:
            session.call(remote.relay.fetch_ahead, network=self._agent_settings(session), url=url, must_have=must_have)
        elif self._is_allowed(site_of(url)):
            try:
                self._cache.fetch_ahead(url, must_have)
            except Failure as error:
                raise HostError(str(error)) from None

    def evict(self, session: AgentSession, complaint: str) -> bool:
        """Have the gateway drop the files that a tool's error names. Return whether there were any."""
        if self._cache:
            return self._cache.evict(complaint)
        return bool(session.call(remote.relay.evict, network=self._agent_settings(session), complaint=complaint))

    def close(self, agent: Agent, discard_parts: bool = False) -> None:
        """Stop the gateways. Unless they are to be discarded, partial downloads stay for the next run to resume."""
        accounts = sorted(self._accounts_in_use.get(agent, ()))
        calls = []
        for account in accounts:
            end = Call(remote.relay.end_downloads, discard_parts=discard_parts, is_asked_for=True)
            calls.append(end.as_account(account))
        if accounts:
            # The tunnel to the cache is in the first agent, whichever account used it.
            calls.append(Call(remote.relay.end_downloads, is_asked_for=True))
        with suppress(HostError):
            for fastest in agent.ask_all(calls):
                self.fastest |= fastest

        self._accounts_in_use.clear()
        self._proxies.clear()
        self._tunnel_urls.clear()
        self._authority = None
        if accounts and self._cache:
            self.fastest |= self._cache.sites.chosen
            self._cache.trim()

    # Credentials

    def secrets(self, session: AgentSession) -> dict[str, str]:
        """Return the URLs with credentials that the account's commands have used, by plain URL, the latest last."""
        return self._secrets.get(session.account, {})

    def remember_secrets(self, session: AgentSession, secrets: dict[str, str]) -> None:
        earlier = {plain_url: url for plain_url, url in self.secrets(session).items() if plain_url not in secrets}
        self._secrets[session.account] = earlier | secrets

    def can_add_credentials(self, session: AgentSession, url: str) -> bool:
        """Return whether the gateway, if a tool uses it, intercepts the requests for this URL."""
        if urlsplit(url).hostname in NOT_PROXIED:
            return False
        return site_of(url) in self._intercepted_sites(session)

    def add_credentials(self, session: AgentSession, secrets: dict[str, str]) -> None:
        """Have the gateway add these credentials to the requests that it intercepts."""
        if self._cache:
            self._cache.sites.secrets.update(secrets)
        elif secrets:
            session.call(remote.relay.add_credentials, network=self._agent_settings(session), secrets=secrets)

    def private_folder(self, session: AgentSession) -> str:
        """Make a folder on the host for one command's credentials. `close` removes it at the latest."""
        self._mark_in_use(session)
        return str(session.call(remote.relay.private_folder))

    # Internals

    @property
    def _cache(self) -> "Store | None":
        if not self.mirror.cache:
            return None
        from provision.downloads.cache import cache_store

        return cache_store(self.mirror.cache, self._settings)

    def _intercepted_sites(self, session: AgentSession) -> set[str]:
        return self.known_sites.to_intercept(self.own(session).pip_urls)

    def _is_allowed(self, site: str) -> bool:
        """Return whether a site may be fetched from. A host may use any, and the cache only the known ones."""
        store = self._cache
        if store is None:
            return True
        # A site that the inventory names may be on the controller's private network. One that a host names may not.
        assert store.sites.upstream.private_sites is not None
        store.sites.upstream.private_sites.update(self.known_sites.in_inventory)
        return site in self.known_sites.configured or site in store.linked_sites

    def _mark_in_use(self, session: AgentSession) -> None:
        """Note that `close` has to clean up after this account."""
        self._accounts_in_use.setdefault(session.agent, set()).add(session.account)

    def _agent_settings(self, session: AgentSession) -> dict[str, Any]:
        """Return the settings with which the account's agent downloads."""
        self._mark_in_use(session)
        return self._settings | {
            "ca_files": self.own(session).ca_files,
            "folder": f"{self.cache_folder(session.account)}/parts",
        }

    def _authority_for(self, session: AgentSession) -> "Authority":
        from provision.downloads.certificates import Authority

        if self._authority is None:
            self._authority = Authority(session.call(remote.relay.clock))
        return self._authority

    def _start_proxy(self, session: AgentSession) -> str:
        """Return the URL of a proxy for the account. With the cache, a host's accounts all share one."""
        from provision.downloads.gateways import start_cache_tunnel, start_host_gateway

        on_event = partial(self._record_event, session)
        authority = self._authority_for(session)
        store = self._cache
        if store is None:
            sites = self._intercepted_sites(session)
            return start_host_gateway(session, self._agent_settings(session), sites, authority, on_event)
        agent = session.agent
        if agent not in self._tunnel_urls:
            self._tunnel_urls[agent] = start_cache_tunnel(agent, store, self._is_allowed, authority, on_event)
        return self._tunnel_urls[agent]

    def _record_event(self, session: AgentSession, event: dict[str, Any]) -> None:
        """Handle an event from a download or a gateway."""
        if "fetched" in event:
            self.fetched[self.official(event["fetched"])] = event["sha256"]
        elif "failure" in event:
            self.failures += event["failure"].splitlines()
        else:
            session.relay(event)
