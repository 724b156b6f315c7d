"""The sites that one host's downloads may involve. A site is a host name, with its port unless that is 80 or 443."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from provision.model.settings import CacheSpec
from provision.remote.addresses import site_of

# A URL up to its path: the scheme, perhaps a login, a name or an IPv6 address, and perhaps a port.
_START_OF_URL = re.compile(r"https?://(?:[^\s/'\"]*@)?(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?")


def _sites_in(texts: Iterable[str]) -> set[str]:
    return {site_of(url) for url in _START_OF_URL.findall(" ".join(texts))}


class KnownSites:
    """Three sets of sites, each of which contains the one before: `in_inventory`, `configured` and `to_intercept`."""

    def __init__(
        self,
        routes: list[dict[str, Any]],
        apt_sources: list[str],
        cache: CacheSpec | None,
    ) -> None:
        self._task_sites: set[str] = set()
        self._apt_sources = apt_sources
        self._allowed_urls = cache.allow if cache else ()
        self.mirror_urls: list[str] = []
        self._publisher_urls: list[str] = []
        self._all_source_urls: list[str] = []
        for route in routes:
            self.mirror_urls += route["order"]
            self._publisher_urls += route["makers"]
            self._all_source_urls += route["names"]

    def add(self, texts: Iterable[str]) -> None:
        """Count the sites that these arguments of tasks, or requirements of envs, name as the inventory's own."""
        self._task_sites = self._task_sites | _sites_in(texts)

    @cached_property
    def _of_settings(self) -> set[str]:
        return _sites_in([*self.mirror_urls, *self._publisher_urls, *self._allowed_urls])

    @property
    def in_inventory(self) -> set[str]:
        """The sites that the inventory, its roles and its lock name, and those of the sources' publishers."""
        return self._of_settings | self._task_sites

    @property
    def configured(self) -> set[str]:
        """The inventory's sites, and those in the host's apt sources. The controller's cache serves these."""
        return self.in_inventory | _sites_in(self._apt_sources)

    def to_intercept(self, pip_urls: list[str]) -> set[str]:
        """Return the sites that a gateway on the host intercepts, given the URLs in the account's pip config."""
        return self.configured | _sites_in([*self._all_source_urls, *pip_urls])
