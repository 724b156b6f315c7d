"""What the tasks that run an apt transaction share: its description, its prediction and its footprint."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from provision.downloads.session import Session
from provision.model.change import Change, Outcome, RemoteFile
from provision.resources.apt.kernel_companions import kernels_after, room_in_boot
from provision.resources.apt.package_files import (
    ARCHIVES,
    PackageRecord,
    already_fetched,
    download_urls,
    package_records,
    space_for,
)
from provision.resources.apt.request import Request, carry_out, held_among
from provision.resources.apt.run import values_of_run
from provision.resources.base import Footprint, Resource
from provision.resources.state import State

_Records = Mapping[tuple[str, str], PackageRecord]  # by name and version


@dataclass
class _Downloads:
    """The package files that a change needs, and that apt's cache does not have."""

    files: list[RemoteFile] = field(default_factory=list)
    total_bytes: int = 0
    unavailable: set[str] = field(default_factory=set)  # the packages that no repository has

    def add(self, session: Session, state: State, versions: Mapping[str, str], records: _Records) -> None:
        cached = already_fetched(session, ARCHIVES, versions)
        to_fetch = {}
        for name, version in sorted(versions.items()):
            if name in cached:
                continue
            record = records.get((name, version))
            if record is None or record.download is None:
                self.unavailable.add(name)
            elif record.download > 0:
                self.total_bytes += record.download
                to_fetch[name] = version
        self.files += download_urls(session, state.apt.options, to_fetch)


def _outgoing_versions(change: Change) -> dict[str, str]:
    """Return the installed version of each package that the change replaces or removes."""
    return {move.name: move.before for move in change.packages if move.before}


def _installed_bytes(versions: Mapping[str, str], records: _Records) -> int:
    total = 0
    for name, version in versions.items():
        if (name, version) in records:
            total += records[name, version].installed
    return total


@dataclass(frozen=True, kw_only=True)
class AptTask(Resource):
    """A task whose `preview` simulates a Request and passes it to `describe_request`, which makes it the `work`."""

    fetches_with = "apt"

    @property
    def keeps_outgoing(self) -> bool:
        """Whether the files of the packages that are replaced or removed are kept, for a rollback."""
        return False

    def describe_request(self, session: Session, state: State, change: Change, request: Request) -> Change:
        """Return the change with all that its simulated request tells: the packages, the downloads and the space."""
        transaction = request.transaction
        summary = change.summary
        for kernel in transaction.new_kernels:
            if kernel not in summary:
                summary += f", with kernel {kernel}"
        kind = change.kind
        if transaction.replaced or (transaction.removals and transaction.installs):
            kind = "~"
        change = replace(
            change,
            kind=kind,
            summary=f"{summary} ({transaction.counts()})",
            details=transaction.lines(),
            provisional=state.sources_unknown,
            removals=tuple(transaction.removals),
            disruptive=change.disruptive or transaction.is_disruptive,
            packages=transaction.moves(),
        )
        return self._with_downloads_and_space(session, state, change, request)

    def _with_downloads_and_space(self, session: Session, state: State, change: Change, request: Request) -> Change:
        incoming = {move.name: move.after for move in change.packages if move.after}
        outgoing = _outgoing_versions(change)
        records = package_records(session, state.apt.options, [*incoming.items(), *outgoing.items()])

        downloads = _Downloads()
        downloads.add(session, state, incoming, records)
        if self.keeps_outgoing:
            downloads.add(session, state, outgoing, records)

        space = space_for(change.packages, records)
        if downloads.total_bytes:
            space[ARCHIVES] = downloads.total_bytes
        # An outgoing package that cannot be downloaded is packed up again from its installed files.
        to_repack = {name: version for name, version in outgoing.items() if name in downloads.unavailable}
        if self.keeps_outgoing and to_repack:
            space["/var/lib/provision"] = _installed_bytes(to_repack, records)
        if bytes_in_boot := room_in_boot(state.kernel, request.transaction):
            space["/boot"] = bytes_in_boot

        return replace(
            change,
            files=() if state.sources_unknown else tuple(downloads.files),  # a local repository may bring them
            fetch_bytes=downloads.total_bytes,
            space=space,
            work=replace(request, unavailable=frozenset(downloads.unavailable)),
        )

    def footprint(self, change: Change) -> Footprint | None:
        if not self.keeps_outgoing:
            return Footprint(packages=True)
        request = change.work_as(Request)
        return Footprint(packages=True, outgoing=_outgoing_versions(change), only_installed=request.unavailable)

    def predict(self, state: State, change: Change) -> None:
        request = change.work_as(Request)
        transaction = request.transaction
        if request.verb != "update":
            state.packages_will_change = True
        if not transaction.touched:
            return
        specs = list(request.specs)
        if request.verb == "remove":
            # Later simulations repeat this request as part of an install, where a removal is written `name-`.
            specs = [f"{name}-" for name in specs]
        if request.verb == "build-dep":
            specs = list(transaction.installs)
        state.apt.plan(specs, held_among(transaction.touched, state))
        state.will_have_packages(transaction.applied_to(state.packages))
        state.will_have_kernel(kernels_after(state.kernel, transaction))
        if transaction.replaces_driver:
            state.driver_will_change = True

    def apply(self, session: Session, state: State, change: Change) -> Outcome | None:
        request = change.work_as(Request)
        lines = carry_out(session, state, request)
        if request.transaction.replaces_driver:
            state.driver_will_change = True
        return Outcome(values_of_run(lines, has_refreshed=request.verb != "remove"))
