"""Nothing is removed or disturbed until the downloads of all the steps that follow are in hand."""

from provision.artifacts.staging import stage_for_later
from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change
from provision.model.errors import HostError, Unreachable
from provision.resources.apt_files import ARCHIVES, download
from provision.resources.base import Download
from provision.resources.state import State


def takes_something_away(change: Change) -> bool:
    return change.disruptive or change.kind == "-" or bool(change.removals)


def certain_downloads(step: Step, change: Change) -> list[Download]:
    """Leave out files on the controller, and an address of the user's that an earlier command may yet bring up."""
    if change.provisional and not step.resource.fetches_ahead:
        return []
    return [each for each in step.resource.downloads(change) if all("://" in source for source in each.sources)]


def _fetch_by_address(host: Host, step: Step, change: Change) -> None:
    session = host.session(step)
    if host.network.serves(session, step.resource.fetches_with):
        host.network.expect(session, {file.url: file.sha256 for file in change.files if file.sha256})
        for file in change.files:
            host.network.fetch_ahead(session, file.url, must_have=True)


def fetch_packages(host: Host, state: State, step: Step, change: Change) -> None:
    if incoming := {move.name: move.after for move in change.packages if move.after}:
        download(host.session(step), incoming, ARCHIVES, state.apt.options)


def fetch_for(host: Host, state: State, step: Step, change: Change) -> None:
    """Fetch what a later step's planned change needs."""
    for each in certain_downloads(step, change):
        stage_for_later(host.session(step), each.sources, each.checksum, each.headers)
    if not change.files:
        return
    if step.resource.fetches_with != "apt":
        _fetch_by_address(host, step, change)
        return
    try:
        fetch_packages(host, state, step, change)
    except Unreachable:
        raise
    except HostError:  # a step in between may have yet to add their repository
        _fetch_by_address(host, step, change)
