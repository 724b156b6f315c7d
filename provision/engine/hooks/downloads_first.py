"""Removes and disturbs nothing until the downloads of all the steps that follow are in hand.

So a failed download leaves the host as it was, and a GPU's time without a driver is not spent on downloads.
"""

from collections.abc import Callable, Mapping

from provision.downloads.staging import stage_for_later
from provision.engine.download_sizes import certain_downloads
from provision.engine.hooks.base import Hook
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.resources.apt.package_files import ARCHIVES, download
from provision.resources.state import State
from provision.tasks.steps import Step


class DownloadsFirst(Hook):
    def __init__(self, host: Host, plan: Plan, to_do: Mapping[str, Step], is_held: Callable[[Step], bool]) -> None:
        """`to_do` shrinks as the run goes on. A step that `is_held` will not run, so it needs nothing."""
        self.host = host
        self.plan = plan
        self.to_do = to_do
        self.is_held = is_held
        self._has_everything = False

    def before_change(self, step: Step, change: Change, state: State) -> bool:
        if not change.takes_something_away:
            return False
        self._fetch_packages(step, change, state)
        if self._has_everything:
            return False
        for later in self.to_do.values():
            planned = self.plan.by_id.get(later.id)
            if planned and not planned.may_run and not self.is_held(later):
                with self.host.blaming(later):
                    self._fetch_for(later, planned, state)
        self._has_everything = True
        return False

    def _fetch_for(self, step: Step, change: Change, state: State) -> None:
        for file in certain_downloads(step, change):
            stage_for_later(self.host.session(step), file.sources, file.checksum, file.headers)
        if not change.files:
            return
        if step.resource.fetches_with != "apt":
            self._fetch_by_address(step, change)
            return
        try:
            self._fetch_packages(step, change, state)
        except Unreachable:
            raise
        except HostError:  # a step in between may have yet to add their repository
            self._fetch_by_address(step, change)

    def _fetch_packages(self, step: Step, change: Change, state: State) -> None:
        if change.incoming_packages:
            download(self.host.session(step), change.incoming_packages, ARCHIVES, state.apt.options)

    def _fetch_by_address(self, step: Step, change: Change) -> None:
        session = self.host.session(step)
        network = self.host.network
        if not network.serves(session, step.resource.fetches_with):
            return
        network.expect(session, change.file_digests)
        for file in change.files:
            network.fetch_ahead(session, file.url, must_have=True)
