"""What the tasks that run an apt transaction share: its description, its prediction and its footprint."""

from dataclasses import dataclass, replace

from provision.model.change import Change, RemoteFile
from provision.resources.apt_files import ARCHIVES, Listed, addresses, already_fetched, listed, space_for
from provision.resources.apt_request import Request, carry_out, held_among
from provision.resources.base import Footprint, Resource
from provision.resources.kernel_companions import kernels_after, room_in_boot
from provision.resources.state import State
from provision.transport.session import Session


@dataclass(frozen=True, kw_only=True)
class AptTask(Resource):
    """Its change's `work` is a Request."""

    fetches_with = "apt"

    @property
    def keeps_outgoing(self) -> bool:
        """Whether what is replaced or removed is kept, for a rollback."""
        return False

    def described(self, session: Session, state: State, change: Change, request: Request) -> Change:
        """Fill in a change from its simulated request."""
        transaction = request.transaction
        is_mixed = transaction.replaced or (transaction.removals and transaction.installs)
        summary = change.summary
        for kernel in transaction.new_kernels:
            if kernel not in summary:
                summary += f", with kernel {kernel}"
        change = replace(
            change,
            kind="~" if is_mixed else change.kind,
            summary=f"{summary} ({transaction.counts()})",
            details=transaction.lines(),
            provisional=state.sources_unknown,
            removals=tuple(transaction.removals),
            disruptive=change.disruptive or transaction.is_disruptive,
            packages=transaction.moves(),
            work=request,
        )
        return self._with_sizes(session, state, change)

    def _with_sizes(self, session: Session, state: State, change: Change) -> Change:
        incoming = {move.name: move.after for move in change.packages if move.after}
        outgoing = {move.name: move.before for move in change.packages if move.before}
        sizes = listed(session, state.apt.options, [*incoming.items(), *outgoing.items()])
        downloads, gone, files = 0, set(), list[RemoteFile]()
        for versions in (incoming, outgoing) if self.keeps_outgoing else (incoming,):
            cached = already_fetched(session, ARCHIVES, versions) if versions else {}
            to_fetch = {}
            for name in versions.keys() - cached.keys():
                amount = sizes.get((name, versions[name]), Listed(None, 0)).download
                if amount is None:
                    gone.add(name)
                elif amount:
                    downloads += amount
                    to_fetch[name] = versions[name]
            files += addresses(session, state.apt.options, dict(sorted(to_fetch.items())))
        space = space_for(change.packages, sizes)
        if downloads:
            space[ARCHIVES] = downloads
        if self.keeps_outgoing and (copied := [sizes.get(pair) for pair in outgoing.items() if pair[0] in gone]):
            space["/var/lib/provision"] = sum(entry.installed for entry in copied if entry)
        if in_boot := room_in_boot(state.kernel, change.work.transaction):
            space["/boot"] = in_boot
        return replace(
            change,
            files=() if state.sources_unknown else tuple(files),  # a local repository may bring them
            fetch_bytes=downloads,
            space=space,
            work=replace(change.work, gone=frozenset(gone)),
        )

    def footprint(self, change: Change) -> Footprint | None:
        if not self.keeps_outgoing:
            return Footprint(packages=True)
        outgoing = {move.name: move.before for move in change.packages if move.before}
        return Footprint(packages=True, outgoing=outgoing, only_installed=change.work.gone)

    def predict(self, state: State, change: Change) -> None:
        request: Request = change.work
        transaction = request.transaction
        if transaction.installs or transaction.removals:
            specs = [f"{spec}-" for spec in request.specs] if request.verb == "remove" else request.specs
            state.apt.plan(specs, held_among(transaction, state))
            state.will_have_packages(transaction.applied_to(state.packages))
            state.will_have_kernel(kernels_after(state.kernel, transaction))
            state.driver_will_change |= transaction.replaces_driver
        state.packages_will_change |= request.verb != "update"

    def apply(self, session: Session, state: State, change: Change) -> None:
        carry_out(session, state, change.work)
        state.driver_will_change |= change.work.transaction.replaces_driver
