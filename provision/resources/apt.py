import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from provision.model.change import Change, RemoteFile, abridged
from provision.model.errors import HostError, Unreachable
from provision.model.facts import Package
from provision.resources.apt_deb import AptDeb
from provision.resources.apt_files import ARCHIVES, Listed, addresses, already_fetched, listed, space_for
from provision.resources.apt_run import apt_get
from provision.resources.apt_transaction import Transaction
from provision.resources.arguments import arg
from provision.resources.base import Footprint, Resource
from provision.resources.state import PACKAGES, State
from provision.resources.vanished import REPUBLISHED_HINT, vanished
from provision.transport.agent import Call, call
from provision.transport.session import Session

_SPEC = re.compile(r"[a-z0-9*][a-z0-9+.*-]*(:\w+)?(=[\w.+:~*?\[\]-]+)?")
_UPGRADES = {
    "yes": "upgrade",
    "true": "upgrade",
    "safe": "upgrade",
    "full": "dist-upgrade",
    "dist": "dist-upgrade",
}
# Replacing any of these under a loaded module stops CUDA until a reboot.
_LIVE_DRIVER = re.compile(r"libnvidia-compute.*|libcuda1.*|nvidia-(dkms|kernel|utils).*|nvidia-\d+")
_LISTS = call("find", patterns=["/var/lib/apt/lists", "/var/lib/apt/periodic/update-success-stamp"])


def _named(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.partition(":")[0], pattern) for pattern in patterns)


def _disturbs_driver(transaction: Transaction) -> bool:
    return any(map(_LIVE_DRIVER.fullmatch, [*transaction.replaced, *transaction.removals]))


def disturbs(transaction: Transaction) -> bool:
    """Whether programs that use the GPU would notice."""
    return _disturbs_driver(transaction) or any(
        name.startswith(("cuda-cudart-", "libcudnn")) for name in transaction.removals
    )


def is_installed(spec: str, packages: dict[str, Package]) -> bool:
    name, _, version = re.sub(":(amd64|arm64)", "", spec).partition("=")
    if found := packages.get(name):
        spellings = (found.version, found.version.split(":")[-1])
        return found.installed and any(fnmatchcase(spelling, version or "*") for spelling in spellings)
    return not version and any(name in package.provides and package.installed for package in packages.values())


@dataclass(frozen=True)
class _Work:
    verb: str
    specs: tuple[str, ...]
    transaction: Transaction | None = None
    gone: frozenset[str] = frozenset()  # outgoing packages whose files cannot be had


@dataclass(frozen=True, kw_only=True)
class Apt(Resource):
    """Debian packages. The lists are refreshed before any install, and nothing unplanned is removed."""

    fetches_with = "apt"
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
    allow_change_held_packages: bool = arg("bool", "Allow changes to held packages", False)
    lock_timeout: int = arg("number", "Seconds to wait for another apt", 600)
    force_apt_get: bool = arg("bool", "Accepted; apt-get is always used", False)
    replaces: tuple[str, ...] = arg("names", "Ours: packages to remove in the same transaction", ())
    may_remove: tuple[str, ...] | None = arg(
        "names", "Ours: fail if apt would remove anything but these patterns", None
    )
    keep_outgoing: bool = arg("bool", "Ours: first download what is replaced or removed, for a rollback", False)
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
            return [AptDeb(origin=self.origin, source=self.deb)]
        if self.name == ("*",) and self.state == "latest":
            return [replace(self, name=(), upgrade="safe")]
        for spec in (*self.name, *self.replaces):
            if (
                not _SPEC.fullmatch(spec)
                or ("*" in spec.partition("=")[0] and self.state != "absent")
                or spec.endswith("-")
            ):
                raise self.origin.error(f"`{spec}` is not a package", "write `name` or `name=version`")
        if locked := self.locked:
            names = [spec for spec in self.name if spec.partition("=")[0] not in locked]
            exact = [f"{name}={entry['version']}" for name, entry in locked.items()]
            return [replace(self, name=(*names, *exact), allow_downgrade=True)]
        return [replace(self, upgrade=upgrade)]

    def reads(self) -> list[Call]:
        return [PACKAGES] if self.name else [_LISTS]

    def _change_to_named(self, packages: dict[str, Package]) -> Change | None:
        if self.state == "absent":
            found = [name for name in packages if _named(name, (spec.partition("=")[0] for spec in self.name))]
            return Change("-", ", ".join(found), work=_Work("remove", tuple(found))) if found else None
        missing = [spec for spec in self.name if self.state == "latest" or not is_installed(spec, packages)]
        outgoing = [f"{name}-" for name in self.replaces if name in packages]
        return (
            Change("+", abridged(missing, 3 if self.locked else 100), work=_Work("install", (*missing, *outgoing)))
            if missing
            else None
        )

    def change(self, state: State) -> Change | None:
        if self.name:
            return self._change_to_named(state.packages)
        if self.upgrade or self.autoremove:
            verb = _UPGRADES[self.upgrade] if self.upgrade else "autoremove"
            return Change("~", f"apt {verb}", work=_Work(verb, ()))
        age = time.time() - max((found.modified for found in state.matches(_LISTS)), default=0)
        wanted = self.update_cache or self.cache_valid_time
        return (
            Change("~", "refresh apt's lists", work=_Work("update", ()))
            if wanted and age >= self.cache_valid_time
            else None
        )

    @property
    def _options(self) -> list[str]:
        recommends = f"APT::Install-Recommends={str(self.install_recommends).lower()}"
        return [
            *(["-o", recommends] if self.install_recommends is not None else []),
            *(["-t", self.default_release] if self.default_release else []),
            *["--with-new-pkgs"] * (_UPGRADES.get(self.upgrade or "") == "upgrade"),
            *["--purge"] * self.purge,
            *["--auto-remove"] * self.autoremove,
            *["--allow-downgrades"] * self.allow_downgrade,
            *["--allow-change-held-packages", "--ignore-hold"] * self.allow_change_held_packages,
        ]

    def _guard(self, transaction: Transaction, state: State) -> None:
        touched = [*transaction.installs, *transaction.removals]
        if protected := [name for name in touched if _named(name, self.protect)]:
            raise HostError(f"apt would also change {', '.join(protected[:6])}, which this step must not touch")
        if extra := [n for n in transaction.removals if self.may_remove is not None and not _named(n, self.may_remove)]:
            raise HostError(f"apt would also remove {', '.join(extra[:6])}", hint="remove it yourself if that is right")
        held = [name for name in touched if name in state.packages and state.packages[name].held]
        if held and not self.allow_change_held_packages:
            raise HostError(f"{', '.join(held[:6])} is held", hint="release it with `apt-mark unhold`")

    def _check_lock(self, session: Session, state: State, specs: Iterable[str]) -> None:
        locked = self.locked or {}
        wanted = [(name, version) for name, _, version in (spec.partition("=") for spec in specs) if name in locked]
        shown = listed(session, state.apt.options, wanted)
        if (gone := [pair for pair in wanted if pair not in shown]) and not state.apt.refresh_errors:
            others = [(*pair, [version for version, _ in state.apt.versions(session, pair[0])]) for pair in gone]
            raise vanished(others, "run `provision lock --update --only driver`, or `cuda` or `cudnn`")
        for (name, version), entry in shown.items():
            if entry.sha256 not in (None, locked[name].get("sha256", entry.sha256)):
                raise HostError(f"{name} {version} is not the file that was locked", hint=REPUBLISHED_HINT)

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        work: _Work = change.work
        if work.verb == "update":
            return change
        state.load([PACKAGES])
        try:
            state.apt.without_refresh(session) if work.verb == "remove" else state.apt.refresh(session, state.files)
            self._check_lock(session, state, work.specs)
            specs = tuple(state.apt.exact(session, spec) for spec in work.specs)
            whole = state.apt.simulate(session, self._options, work.verb, specs)
        except HostError as error:
            if (state.opaque or state.sources_unknown) and not isinstance(error, Unreachable):
                return replace(change, provisional=True, unknown="the packages")
            raise
        transaction = whole.beyond(state.packages)
        if work.verb == "remove":  # apt cannot simulate removing what an earlier task has yet to install
            transaction.removals.update({name: state.packages[name].version for name in specs})
        if not transaction.installs and not transaction.removals:
            # Packages that are unpacked but not configured are still to be finished.
            unfinished = self.state != "absent" and not all(is_installed(spec, state.packages) for spec in self.name)
            return replace(change, work=_Work(work.verb, specs)) if unfinished else None
        self._guard(transaction, state)
        asked = {*self.replaces, *(work.specs if work.verb == "remove" else ())}
        unasked = work.verb in ("install", "remove") and not self.autoremove and transaction.removals.keys() - asked
        names = [re.sub("=.*", "", spec) for spec in specs if not spec.endswith("-")]
        change = replace(
            change,
            kind="~" if transaction.replaced or (transaction.removals and transaction.installs) else change.kind,
            summary=f"{abridged(names, 3 if self.locked else 100) or change.summary} ({transaction.counts()})",
            details=transaction.lines(),
            provisional=state.sources_unknown,
            removals=tuple(transaction.removals),
            disruptive=bool(unasked) or disturbs(transaction),
            packages=transaction.moves(),
            work=_Work(work.verb, specs, transaction),
        )
        return self._with_sizes(session, state, change)

    def _with_sizes(self, session: Session, state: State, change: Change) -> Change:
        incoming = {move.name: move.after for move in change.packages if move.after}
        outgoing = {move.name: move.before for move in change.packages if move.before}
        sizes = listed(session, state.apt.options, [*incoming.items(), *outgoing.items()])
        outgoing = outgoing if self.keep_outgoing else {}
        downloads, gone, files = 0, set(), list[RemoteFile]()
        for versions in (incoming, outgoing):
            cached = already_fetched(session, ARCHIVES, versions) if versions else {}
            amounts = {
                name: sizes.get((name, version), Listed(None, 0)).download
                for name, version in versions.items()
                if name not in cached
            }
            downloads += sum(filter(None, amounts.values()))
            files += addresses(session, state.apt.options, {n: versions[n] for n, size in amounts.items() if size})
            gone = {name for name, amount in amounts.items() if amount is None}
        lost = f"; no rollback, as no repository has {abridged(sorted(gone))} at the old version" * bool(gone)
        return replace(
            change,
            summary=change.summary + lost,
            files=() if state.sources_unknown else tuple(files),  # a local repository may bring them
            fetch_bytes=downloads,
            space={**space_for(change.packages, sizes), **({ARCHIVES: downloads} if downloads else {})},
            work=replace(change.work, gone=frozenset(gone)),
        )

    def footprint(self, change: Change) -> Footprint | None:
        going = {
            move.name: move.before for move in change.packages if move.before and move.name not in change.work.gone
        }
        return Footprint(packages=True, outgoing=going if self.keep_outgoing else {})

    def predict(self, state: State, change: Change) -> None:
        work: _Work = change.work
        if work.transaction:
            state.apt.plan([f"{spec}-" for spec in work.specs] if work.verb == "remove" else work.specs)
            for name in work.transaction.removals:
                state.packages.pop(name, None)
            state.packages.update({name: Package(version) for name, version in work.transaction.installs.items()})
            state.driver_will_change |= _disturbs_driver(work.transaction)
        state.packages_will_change |= work.verb != "update"

    def apply(self, session: Session, state: State, change: Change) -> None:
        work: _Work = change.work
        no_surprises = ["--no-remove"] * (not change.removals and work.verb != "update")
        apt_get(session, [*state.apt.options, *self._options, *no_surprises, work.verb, *work.specs], self.lock_timeout)

    def remaining(self, session: Session, state: State) -> Change | None:
        settled = replace(self, state="present") if self.state == "latest" else self
        return settled.change(state) if self.name else None
