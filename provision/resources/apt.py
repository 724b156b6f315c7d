import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision.model.change import Change, abridged
from provision.model.driver_names import matches_any
from provision.model.errors import HostError, Unreachable
from provision.model.facts import Package
from provision.resources.apt_deb import AptDeb
from provision.resources.apt_files import Listed, listed
from provision.resources.apt_index import package_in
from provision.resources.apt_request import Request, held_among, solved, with_whole_driver
from provision.resources.apt_task import AptTask
from provision.resources.apt_transaction import Transaction
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import PACKAGES, State
from provision.resources.vanished import REPUBLISHED_HINT, vanished
from provision.transport.agent import Call, call
from provision.transport.session import Session

_SPEC = re.compile(r"[a-z0-9*][a-z0-9+.*-]*(:\w+)?(=[\w.+:~*?|\[\]-]+)?")
_UPGRADES = {
    "yes": "upgrade",
    "true": "upgrade",
    "safe": "upgrade",
    "full": "dist-upgrade",
    "dist": "dist-upgrade",
}
_LISTS = call("find", patterns=["/var/lib/apt/lists", "/var/lib/apt/periodic/update-success-stamp"])
_STATUSES = call("run", argv=["dpkg-query", "-W", "-f", "${db:Status-Abbrev} ${binary:Package} ${Version}\n"])


def is_installed(spec: str, packages: dict[str, Package]) -> bool:
    name, _, version = re.sub(":(amd64|arm64)", "", spec).partition("=")
    if found := packages.get(name):
        spellings = (found.version, found.version.split(":")[-1])
        patterns = (version or "*").split("|")
        return found.installed and any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns)
    return not version and any(name in package.provides and package.installed for package in packages.values())


@dataclass(frozen=True, kw_only=True)
class Apt(AptTask):
    """Debian packages. The lists are refreshed before any install, and nothing unplanned is removed."""

    name: tuple[str, ...] = arg(
        "names", "Packages, each `name` or `name=version`; `*` is allowed in versions", (), ("package", "pkg")
    )
    state: str = arg("name", "How they should be", "present", choices=("present", "absent", "latest"))
    deb: str | None = arg("text", "A .deb on the host, or its URL, in place of `name`", None)
    upgrade: str | None = arg("text", "Upgrade all packages: safe, full or dist", None)
    update_cache: bool = arg(
        "bool", "Refresh the lists; matters only in a task that names no package", False, ("update-cache",)
    )
    cache_valid_time: int = arg("number", "With `update_cache` alone: seconds for which the lists count as fresh", 0)
    purge: bool = arg("bool", "Remove configuration files too", False)
    autoremove: bool = arg("bool", "Remove packages that nothing needs", False)
    install_recommends: bool | None = arg(
        "bool", "By default, as the host is configured", None, ("install-recommends",)
    )
    default_release: str | None = arg("name", "As apt's -t", None)
    allow_downgrade: bool = arg("bool", "Allow an older version", False, ("allow_downgrades",))
    allow_change_held_packages: bool = arg("bool", "Allow changes to held packages, which stay held", False)
    lock_timeout: int = arg("number", "Seconds to wait for another apt", 600)
    force_apt_get: bool = arg("bool", "Accepted; apt-get is always used", False)
    replaces: tuple[str, ...] = arg(
        "names", "Ours: packages to remove with it, or to take afresh where it needs them", ()
    )
    may_remove: tuple[str, ...] | None = arg(
        "names", "Ours: fail if apt would remove anything but these patterns", None
    )
    keep_outgoing: bool = arg("bool", "Ours: keep what is replaced or removed, for a rollback", False)
    whole_driver: bool = arg(
        "bool", "Ours: also bring the parts of the driver that an interrupted install missed", False
    )
    protect: tuple[str, ...] = arg("names", "Ours: fail if apt would touch a package that matches these patterns", ())
    locked: Mapping[str, Any] | None = arg("mapping", "Ours: a lock's packages, each with `version` and `sha256`", None)

    def expand(self) -> Iterable[Resource]:
        upgrade = None if str(self.upgrade).lower() in ("none", "no", "false") else str(self.upgrade).lower()
        if upgrade and upgrade not in _UPGRADES:
            raise self.origin.error(f"`upgrade` cannot be `{upgrade}`", "use safe, full or dist")
        replace(self, upgrade=upgrade).exclusive("name", "deb", "upgrade")
        if self.deb:
            if self.state != "present":
                raise self.origin.error("`deb` can only be installed", "remove the package by `name`")
            source = self.deb if "://" in self.deb else self.origin.expanded(self.deb)
            return [AptDeb(origin=self.origin, source=source, options=self._request("install").options)]
        if self.name == ("*",) and self.state == "latest":
            return [replace(self, name=(), upgrade="safe")]
        for spec in (*self.name, *self.replaces):
            if (
                not _SPEC.fullmatch(spec)
                or ("*" in spec.partition("=")[0] and self.state != "absent")
                or spec.endswith("-")
            ):
                raise self.origin.error(f"`{spec}` is not a package", "write `name` or `name=version`")
        return [replace(self, upgrade=upgrade, allow_downgrade=self.allow_downgrade or bool(self.locked))]

    @property
    def _wanted(self) -> list[str]:
        """The named packages and the locked ones. For a package that is both, the lock gives the version."""
        locked = self.locked or {}
        names = [spec for spec in self.name if package_in(spec) not in locked]
        return names + [f"{name}={entry['version']}" for name, entry in locked.items()]

    @property
    def subject(self) -> str:
        return ", ".join(self._wanted)

    def reads(self) -> list[Call]:
        if not self._wanted:
            return [_LISTS]
        return [PACKAGES, _STATUSES] if self._purges_by_name else [PACKAGES]

    @property
    def _purges_by_name(self) -> bool:
        return self.state == "absent" and self.purge

    def _removable(self, state: State) -> dict[str, str]:
        """Return each package's version. For a purge, one that has left only its configuration files counts too."""
        versions = {name: package.version for name, package in state.packages.items()}
        if self._purges_by_name:
            for name, version in re.findall(r"(?m)^.c. (\S+) (\S+)$", state.value(_STATUSES)["stdout"]):
                versions.setdefault(re.sub(":(amd64|arm64)$", "", name), version)
        return versions

    @property
    def keeps_outgoing(self) -> bool:
        return self.keep_outgoing

    def _request(self, verb: str, specs: Iterable[str] = ()) -> Request:
        options = []
        if self.install_recommends is not None:
            options += ["-o", f"APT::Install-Recommends={str(self.install_recommends).lower()}"]
        if self.default_release:
            options += ["-t", self.default_release]
        if verb == "upgrade":
            options.append("--with-new-pkgs")
        if self.purge:
            options.append("--purge")
        if self.autoremove:
            options.append("--auto-remove")
        if self.allow_downgrade:
            options.append("--allow-downgrades")
        may_release = ("*",) if self.allow_change_held_packages else ()
        manual = tuple(map(package_in, self.name))
        return Request(verb, tuple(specs), tuple(options), may_release, manual=manual, lock_timeout=self.lock_timeout)

    def _change_to_named(self, state: State) -> Change | None:
        packages = state.packages
        if self.state == "absent":
            found = [name for name in self._removable(state) if matches_any(name, map(package_in, self.name))]
            return Change("-", ", ".join(found), work=self._request("remove", found)) if found else None
        missing = [spec for spec in self._wanted if self.state == "latest" or not is_installed(spec, packages)]
        if not missing:
            return None
        outgoing = [f"{name}-" for name in self.replaces if name in packages]
        return Change("+", self._abridged(missing), work=self._request("install", [*missing, *outgoing]))

    def _abridged(self, names: list[str]) -> str:
        return abridged(names, 3 if self.locked else 100)

    def change(self, state: State) -> Change | None:
        if self._wanted:
            return self._change_to_named(state)
        if self.upgrade or self.autoremove:
            verb = _UPGRADES[self.upgrade] if self.upgrade else "autoremove"
            return Change("~", f"apt {verb}", work=self._request(verb))
        age = time.time() - max((found.modified for found in state.matches(_LISTS)), default=0)
        if (self.update_cache or self.cache_valid_time) and age >= self.cache_valid_time:
            return Change("~", "refresh apt's lists", work=self._request("update"))
        return None

    def _guard(self, transaction: Transaction, state: State) -> None:
        touched = [*transaction.installs, *transaction.removals]
        if protected := [name for name in touched if matches_any(name, self.protect)]:
            raise HostError(f"apt would also change {', '.join(protected[:6])}, which this step must not touch")
        if self.may_remove is not None:
            extra = [name for name in transaction.removals if not matches_any(name, self.may_remove)]
            if extra:
                hint = "remove it yourself if that is right"
                raise HostError(f"apt would also remove {', '.join(extra[:6])}", hint=hint)
        held = held_among(transaction, state)
        if held and not self.allow_change_held_packages:
            hint = "`provision update` moves the driver and the kernel; release another hold with `apt-mark unhold`"
            raise HostError(f"{', '.join(held[:6])} is held", hint=hint)

    def _locked_versions(self, specs: Iterable[str]) -> list[tuple[str, str]]:
        """Return the name and version of each locked package among these."""
        pairs = []
        for spec in specs:
            name, _, version = spec.partition("=")
            if name in (self.locked or {}):
                pairs.append((name, version))
        return pairs

    def _check_lock(
        self, session: Session, state: State, wanted: list[tuple[str, str]], shown: dict[tuple[str, str], Listed]
    ) -> None:
        """Fail unless the repositories still have the very files that were locked."""
        locked = self.locked or {}
        if (gone := [pair for pair in wanted if pair not in shown]) and not state.apt.refresh_errors:
            offers = state.apt.offers(session, [name for name, _ in gone])
            others = [(name, version, [offer.version for offer in offers.get(name, ())]) for name, version in gone]
            raise vanished(others, "run `provision lock --update --only driver`, or `cuda` or `cudnn`")
        for (name, version), entry in shown.items():
            if entry.sha256 not in (None, locked[name].get("sha256", entry.sha256)):
                raise HostError(f"{name} {version} is not the file that was locked", hint=REPUBLISHED_HINT)

    def _locked_dependencies(self, incoming: Iterable[Listed], state: State) -> tuple[str, ...]:
        """Return the new packages that are named only for their version. With no lock, apt would bring them itself."""
        needed = {name for entry in incoming for name in entry.needs}
        named = set(map(package_in, self.name))
        new = [name for name in self.locked or {} if name not in state.packages]
        return tuple(name for name in new if name in needed and name not in named)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        asked: Request = change.work
        state.load([PACKAGES])
        if asked.verb == "update":
            return change
        try:
            if asked.verb == "remove":
                state.apt.without_refresh(session)
            else:
                state.apt.refresh(session, state.files)
            locked_versions = self._locked_versions(asked.specs)
            shown = listed(session, state.apt.options, locked_versions)
            self._check_lock(session, state, locked_versions, shown)
            specs = tuple(state.apt.exact(session, spec, self.allow_downgrade) for spec in asked.specs)
            request = replace(asked, specs=specs, automatic=self._locked_dependencies(shown.values(), state))
            if self.whole_driver:
                request = with_whole_driver(session, state, request)
            request = solved(session, state, request)
        except HostError as error:
            if (state.opaque or state.sources_unknown) and not isinstance(error, Unreachable):
                return replace(change, provisional=True, unknown="the packages")
            raise
        transaction = request.transaction
        if asked.verb == "remove":  # apt cannot simulate removing what an earlier task has yet to install
            versions = self._removable(state)
            transaction.removals.update({name: versions[name] for name in specs})
        if not transaction.installs and not transaction.removals:
            # Packages that are unpacked but not configured are still to be finished.
            unfinished = self.state != "absent" and not all(is_installed(spec, state.packages) for spec in self._wanted)
            return replace(change, work=request) if unfinished else None
        self._guard(transaction, state)
        if asked.verb in ("install", "remove") and not self.autoremove:
            meant = {*self.replaces, *(specs if asked.verb == "remove" else ())}
            change = replace(change, disruptive=bool(transaction.removals.keys() - meant))
        if names := [package_in(spec) for spec in specs if not spec.endswith("-")]:
            change = replace(change, summary=self._abridged(names))
        return self.described(session, state, change, request)

    def remaining(self, session: Session, state: State) -> Change | None:
        settled = replace(self, state="present") if self.state == "latest" else self
        return settled.change(state) if self._wanted else None
