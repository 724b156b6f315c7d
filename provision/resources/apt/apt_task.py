"""The `apt` task: installs, upgrades and removes Debian packages."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, ClassVar

from provision import remote
from provision.downloads.session import Session
from provision.model.change import Change, abridged
from provision.model.driver_names import matches_any
from provision.model.errors import HostError, Unreachable
from provision.model.facts import Package
from provision.resources.apt.base import AptTask
from provision.resources.apt.cleaning import AptCleaning
from provision.resources.apt.deb import AptDeb
from provision.resources.apt.locked import checked_records, locked_dependencies
from provision.resources.apt.request import Request, held_among, solve, with_whole_driver
from provision.resources.apt.run import LOCK_TIMEOUT_SECONDS, values_of_run
from provision.resources.apt.specs import (
    is_installed,
    is_pattern,
    is_removal,
    literal_start,
    package_in,
    without_native_architecture,
    without_removals,
)
from provision.resources.apt.transaction import Transaction
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import PACKAGES, State
from provision.transport.calls import Call

# Matches `tree`, `libc6:i386`, `nvidia-*`, `git>=1:2.40` and `cuda-drivers=580.*|580-*`.
_VALID_SPEC = re.compile(r"[a-z0-9*][a-z0-9+.*?\[\]_-]*(:\w+)?(=[\w.+:~*?|\[\]-]+|>=[\w.+:~-]+)?")
_OTHER_NAMES_OF_STATES = {"installed": "present", "removed": "absent"}
_RETRIED = "Has no effect, since downloads are retried anyway"
# Lists the packages whose names start with its argument. apt must not write its cache, since a plan changes nothing.
_NAMES_SCRIPT = (
    'apt-cache --no-generate pkgnames "$0" ||'
    ' apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= pkgnames "$0"'
)
# apt-get's verb for each value of `upgrade`.
_UPGRADE_VERBS = {
    "yes": "upgrade",
    "true": "upgrade",
    "safe": "upgrade",
    "full": "dist-upgrade",
    "dist": "dist-upgrade",
}
_NO_UPGRADE = ("none", "no", "false")
# These are modified when the lists are refreshed.
_REFRESH_STAMPS = Call(remote.files.find, patterns=["/var/lib/apt/lists", "/var/lib/apt/periodic/update-success-stamp"])
# Unlike `state.packages`, this includes the removed packages whose configuration files are left.
_ALL_STATUSES = Call(
    remote.commands.run, argv=["dpkg-query", "-W", "-f", "${db:Status-Abbrev} ${binary:Package} ${Version}\n"]
)
# Matches `rc  tree 2.1-1` in that listing.
_ONLY_CONFIGURATION_LEFT = re.compile(r"(?m)^.c. (\S+) (\S+)$")


def _names_read(spec: str) -> Call[Any]:
    return Call(remote.commands.run, argv=["sh", "-c", _NAMES_SCRIPT, literal_start(spec)])


def _for_each_name(spec: str, names: Iterable[str]) -> list[str]:
    """Return the spec once for each of the names that match its own, with that name in its place."""
    pattern = package_in(spec)
    return [name + spec.removeprefix(pattern) for name in names if fnmatchcase(name, pattern)]


def _among_installed(specs: Iterable[str], state: State) -> list[str]:
    installed = []
    for spec in specs:
        installed += _for_each_name(without_native_architecture(spec), state.packages)
    return installed


def _is_all_installed(spec: str, state: State) -> bool:
    """A pattern stands for every package that it matches in the host's lists."""
    if not is_pattern(spec):
        return is_installed(spec, state.packages)
    specs = _for_each_name(spec, state.value(_names_read(spec))["stdout"].split())
    return bool(specs) and all(is_installed(each, state.packages) for each in specs)


def _check_minimum_versions(specs: Iterable[str], after: Mapping[str, Package]) -> None:
    for spec in specs:
        if ">=" not in spec:
            continue
        for each in _for_each_name(spec, after):
            if not is_installed(each, after):
                causes = [f"apt would install {after[package_in(each)].version}"]
                raise HostError(f"apt has no {each}", causes, "add a repository that has a newer version")


@dataclass(frozen=True, kw_only=True)
class Apt(AptTask):
    """Installs, upgrades or removes Debian packages. It refreshes the lists first, and removes nothing unplanned."""

    is_in_ansible: ClassVar[bool] = True
    name: tuple[str, ...] = arg(
        "names", "Packages, each `name`, `name=version` or `name>=version`. `*` is allowed", (), ("package", "pkg")
    )
    state: str = arg(
        "name",
        "The state to bring them to. `build-dep` installs what builds them, and `fixed` mends dependencies too",
        "present",
        choices=("present", "absent", "latest", "build-dep", "fixed", *_OTHER_NAMES_OF_STATES),
    )
    deb: str | None = arg("text", "A .deb on the host, or its URL, in place of `name`", None)
    upgrade: str | None = arg("text", "Upgrade all packages: safe, full or dist", None)
    update_cache: bool = arg(
        "bool", "Refresh the lists; matters only in a task that names no package", False, ("update-cache",)
    )
    cache_valid_time: int = arg("number", "With `update_cache` alone: seconds for which the lists count as fresh", 0)
    update_cache_retries: int = arg("number", _RETRIED, 5)
    update_cache_retry_max_delay: int = arg("number", _RETRIED, 12)
    only_upgrade: bool = arg("bool", "Pass over the packages that are not installed", False)
    clean: bool = arg("bool", "Afterwards, delete the package files that apt has downloaded", False)
    autoclean: bool = arg("bool", "The same, but only those that no repository has any more", False)
    dpkg_options: tuple[str, ...] = arg("names", "Options for dpkg, such as `force-confnew`", ())
    policy_rc_d: int | None = arg("number", "101 keeps the packages from starting their services", None)
    fail_on_autoremove: bool = arg("bool", "Fail if apt would remove any package", False)
    allow_unauthenticated: bool = arg("bool", "Allow packages with no signature", False, ("allow-unauthenticated",))
    force: bool = arg("bool", "`allow_downgrade` and `allow_unauthenticated`. It never overrides a hold", False)
    auto_install_module_deps: bool = arg("bool", "Has no effect, since python3-apt is not needed", True)
    purge: bool = arg("bool", "Remove configuration files too", False)
    autoremove: bool = arg("bool", "Remove packages that nothing needs", False)
    install_recommends: bool | None = arg(
        "bool", "Install recommended packages too. By default the host's setting applies", None, ("install-recommends",)
    )
    default_release: str | None = arg("name", "The release to prefer, as with apt's -t", None, ("default-release",))
    allow_downgrade: bool = arg(
        "bool", "Allow an older version", False, ("allow_downgrades", "allow-downgrade", "allow-downgrades")
    )
    allow_change_held_packages: bool = arg("bool", "Allow changes to held packages, which stay held", False)
    lock_timeout: int = arg("number", "Seconds to wait for another apt", LOCK_TIMEOUT_SECONDS)
    force_apt_get: bool = arg("bool", "Has no effect, since apt-get is always used", False)
    replaces: tuple[str, ...] = arg(
        "names", "Ours: packages to remove in the same run. Any that the new ones need are upgraded instead", ()
    )
    may_remove: tuple[str, ...] | None = arg(
        "names", "Ours: fail if apt would remove a package that matches none of these patterns", None
    )
    keep_outgoing: bool = arg("bool", "Ours: keep the packages that are replaced or removed, for a rollback", False)
    whole_driver: bool = arg(
        "bool", "Ours: also install the parts of the driver that an interrupted install missed", False
    )
    protect: tuple[str, ...] = arg("names", "Ours: fail if apt would touch a package that matches these patterns", ())
    locked: Mapping[str, Any] | None = arg("mapping", "Ours: a lock's packages, each with `version` and `sha256`", None)

    def expand(self) -> Iterable[Resource]:
        task = replace(
            self,
            name=tuple(spec.strip() for spec in self.name),
            upgrade=self._checked_upgrade(),
            state=_OTHER_NAMES_OF_STATES.get(self.state, self.state),
            allow_downgrade=self.allow_downgrade or self.force or bool(self.locked),
            allow_unauthenticated=self.allow_unauthenticated or self.force,
            may_remove=() if self.fail_on_autoremove else self.may_remove,
        )
        steps = [task._main_step()]
        if self.clean or self.autoclean:
            verb = "clean" if self.clean else "autoclean"
            steps.append(AptCleaning(origin=self.origin, verb=verb, lock_timeout=self.lock_timeout))
        return steps

    def _main_step(self) -> Resource:
        self.exclusive("name", "deb", "upgrade")
        if self.deb:
            return self._deb_task(self.deb)
        if self.name == ("*",) and self.state == "latest":
            return replace(self, name=(), upgrade="safe")
        for spec in (*self.name, *self.replaces):
            self._check_spec(spec)
        return self

    def _checked_upgrade(self) -> str | None:
        """Return `upgrade` in lower case, or None where it asks for no upgrade."""
        if self.upgrade is None:
            return None
        upgrade = str(self.upgrade).lower()
        if upgrade in _NO_UPGRADE:
            return None
        if upgrade and upgrade not in _UPGRADE_VERBS:
            raise self.origin.error(f"`upgrade` cannot be `{upgrade}`", "use safe, full or dist")
        return upgrade

    def _deb_task(self, deb: str) -> AptDeb:
        if self.state != "present":
            raise self.origin.error("`deb` can only be installed", "remove the package by `name`")
        source = deb if "://" in deb else self.origin.expanded(deb)
        return AptDeb(
            origin=self.origin,
            source=source,
            options=self._options("install"),
            lock_timeout=self.lock_timeout,
            policy_rc_d=self.policy_rc_d,
        )

    def _check_spec(self, spec: str) -> None:
        installs_everything = not package_in(spec).strip("*") and self.state != "absent"
        if not _VALID_SPEC.fullmatch(spec) or installs_everything or is_removal(spec):
            raise self.origin.error(f"`{spec}` is not a package", "write `name` or `name=version`")

    @property
    def _names(self) -> tuple[str, ...]:
        """The packages in `name`, without their versions."""
        return tuple(package_in(spec) for spec in self.name)

    @property
    def _specs(self) -> list[str]:
        """The named packages and the locked ones. For a package that is both, the lock gives the version."""
        locked = self.locked or {}
        specs = [spec for spec in self.name if package_in(spec) not in locked]
        specs += [f"{name}={entry['version']}" for name, entry in locked.items()]
        return specs

    @property
    def _purges_by_name(self) -> bool:
        return self.state == "absent" and self.purge

    @property
    def subject(self) -> str:
        return ", ".join(self._specs)

    @property
    def keeps_outgoing(self) -> bool:
        return self.keep_outgoing

    def _options(self, verb: str) -> tuple[str, ...]:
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
        if self.allow_unauthenticated:
            options.append("--allow-unauthenticated")
        if self.state == "fixed":
            options.append("--fix-broken")
        for option in self.dpkg_options:
            options += ["-o", f"Dpkg::Options::=--{option}"]
        return tuple(options)

    def _request(self, verb: str, specs: Iterable[str] = ()) -> Request:
        return Request(
            verb,
            tuple(specs),
            self._options(verb),
            may_release=("*",) if self.allow_change_held_packages else (),
            manual=self._names,
            lock_timeout=self.lock_timeout,
            policy_rc_d=self.policy_rc_d,
        )

    def _summarise(self, names: Sequence[str]) -> str:
        # A lock names every dependency too, which would bury the packages that matter.
        return abridged(names, 3 if self.locked else 100)

    def reads(self) -> list[Call[Any]]:
        if not self._specs:
            return [_REFRESH_STAMPS]
        if self._purges_by_name:
            return [PACKAGES, _ALL_STATUSES]
        if self.state == "absent":
            return [PACKAGES]
        return [PACKAGES, *(_names_read(spec) for spec in self._specs if is_pattern(spec))]

    def change(self, state: State) -> Change | None:
        if self._specs and self.state == "build-dep":  # only apt can tell what they need
            summary = f"what it takes to build {self.subject}"
            return Change(
                "+", summary, actions=("build-dep", *self._specs), work=self._request("build-dep", self._specs)
            )
        if self.state == "fixed" and not self._specs:
            return Change("~", "mend broken dependencies", actions=("fix-broken",), work=self._request("install"))
        if self._specs and self.state == "absent":
            return self._change_to_remove(state)
        if self._specs:
            return self._change_to_install(state)
        if self.upgrade or self.autoremove:
            verb = _UPGRADE_VERBS[self.upgrade] if self.upgrade else "autoremove"
            return Change("~", f"apt {verb}", actions=(verb,), work=self._request(verb))
        if self._is_refresh_due(state):
            return Change("~", "refresh apt's lists", actions=("update",), work=self._request("update"))
        return None

    def _removable_versions(self, state: State) -> dict[str, str]:
        """Return each package's version. For a purge, one that has left only its configuration files counts too."""
        versions = {name: package.version for name, package in state.packages.items()}
        if self._purges_by_name:
            for name, version in _ONLY_CONFIGURATION_LEFT.findall(state.value(_ALL_STATUSES)["stdout"]):
                versions.setdefault(without_native_architecture(name), version)
        return versions

    def _change_to_remove(self, state: State) -> Change | None:
        patterns = self._names
        names = [name for name in self._removable_versions(state) if matches_any(name, patterns)]
        if not names:
            return None
        return Change("-", ", ".join(names), actions=("remove", *names), work=self._request("remove", names))

    def _change_to_install(self, state: State) -> Change | None:
        specs = _among_installed(self._specs, state) if self.only_upgrade else self._specs
        if self.state == "present":  # otherwise only apt can tell whether there is something to do
            specs = [spec for spec in specs if not _is_all_installed(spec, state)]
        if not specs:
            return None
        removals = [f"{name}-" for name in self.replaces if name in state.packages]
        request = self._request("install", [*specs, *removals])
        return Change("+", self._summarise(specs), actions=("install", *specs), work=request)

    def _is_refresh_due(self, state: State) -> bool:
        if not self.update_cache and not self.cache_valid_time:
            return False
        last_refresh = max((stamp.modified for stamp in state.matches(_REFRESH_STAMPS)), default=0)
        return time.time() - last_refresh >= self.cache_valid_time

    def preview(self, session: Session, state: State, change: Change) -> Change | None:
        asked = change.work_as(Request)
        state.load([PACKAGES])
        if asked.verb == "update":
            return change
        try:
            request = self._solve(session, state, asked)
        except Unreachable:
            raise
        except HostError:
            # An earlier step whose effects are not known may yet bring what apt is missing.
            if state.opaque or state.sources_unknown:
                return replace(change, provisional=True, unknown="the packages")
            raise

        if not request.transaction.touched:
            # Packages that are unpacked but not configured are still to be finished.
            return replace(change, work=request) if self._has_unfinished_packages(state) else None
        self._check_allowed(request.transaction, state)
        change = replace(change, disruptive=self._removes_unasked(request))
        names = [package_in(spec) for spec in without_removals(asked.specs)]
        if names and asked.verb != "build-dep":
            # The versions are left to `packages`, which now has the exact ones.
            change = replace(change, summary=self._summarise(names), actions=(asked.verb, *names))
        return self.describe_request(session, state, change, request)

    def _solve(self, session: Session, state: State, asked: Request) -> Request:
        """Return the request with exact versions, with all that has to come along, and with its transaction."""
        if asked.verb == "remove":
            state.apt.without_refresh(session)
        else:
            state.apt.refresh(session, state.files)
        locked = self.locked or {}
        locked_records = checked_records(session, state, locked, asked.specs)
        specs = self._exact_specs(session, state, asked)
        request = replace(asked, specs=specs, automatic=locked_dependencies(state, locked, locked_records, self._names))
        if self.whole_driver:
            request = with_whole_driver(session, state, request)
        request = solve(session, state, request)
        _check_minimum_versions(asked.specs, request.transaction.applied_to(state.packages))

        if asked.verb == "remove":
            # apt cannot simulate removing what an earlier task has yet to install.
            versions = self._removable_versions(state)
            for name in specs:
                request.transaction.removals[name] = versions[name]
        return request

    def _exact_specs(self, session: Session, state: State, asked: Request) -> tuple[str, ...]:
        """Return the specs with no pattern left in a name or a version, and with no minimum, which apt-get lacks."""
        specs = []
        for spec in asked.specs:
            matching = [spec]
            if is_pattern(spec):
                matching = _for_each_name(spec, state.apt.names_matching(session, package_in(spec)))
                if self.state == "present":
                    matching = [each for each in matching if not is_installed(each, state.packages)]
            for each in matching:
                without_minimum = each.partition(">=")[0]
                specs.append(state.apt.with_exact_version(session, without_minimum, self.allow_downgrade))
        return tuple(specs)

    def _has_unfinished_packages(self, state: State) -> bool:
        if self.state in ("absent", "build-dep"):
            return False
        specs = _among_installed(self._specs, state) if self.only_upgrade else self._specs
        return not all(is_pattern(spec) or is_installed(spec, state.packages) for spec in specs)

    def _check_allowed(self, transaction: Transaction, state: State) -> None:
        """Fail if the transaction goes against `protect`, `may_remove` or a hold."""
        protected = [name for name in transaction.touched if matches_any(name, self.protect)]
        if protected:
            raise HostError(f"apt would also change {', '.join(protected[:6])}, which this step must not touch")

        if self.may_remove is not None:
            forbidden = [name for name in transaction.removals if not matches_any(name, self.may_remove)]
            if forbidden:
                hint = "if you can do without that, remove it with apt; then run this again"
                raise HostError(f"apt would also remove {', '.join(forbidden[:6])}", hint=hint)

        held = held_among(transaction.touched, state)
        if held and not self.allow_change_held_packages:
            hint = "`provision update` moves the driver and the kernel; release another hold with `apt-mark unhold`"
            raise HostError(f"{', '.join(held[:6])} is held", hint=hint)

    def _removes_unasked(self, request: Request) -> bool:
        """Return whether apt would remove a package that the task does not ask to have removed."""
        if request.verb not in ("install", "remove") or self.autoremove:
            return False
        asked_removals = set(self.replaces)
        if request.verb == "remove":
            asked_removals.update(request.specs)
        return any(name not in asked_removals for name in request.transaction.removals)

    def remaining(self, session: Session, state: State) -> Change | None:
        if not self._specs or self.state == "build-dep":
            return None
        if self.state == "absent":
            return self.change(state)
        # A pattern may also match names that apt knows and cannot install.
        by_name = tuple(spec for spec in self.name if not is_pattern(spec))
        return replace(self, name=by_name, state="present")._change_to_install(state)

    def returned(self, state: State) -> Mapping[str, Any]:
        return values_of_run([])


TASK = Apt
