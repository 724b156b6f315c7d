"""Asks a change's sources whether they have its files, and how large those are."""

from dataclasses import replace

from provision.downloads.network import cache_folder
from provision.downloads.staging import download_size, file_name, is_gone
from provision.engine.host import Host
from provision.model.change import Change
from provision.model.errors import HostError
from provision.resources.base import Download
from provision.tasks.steps import Step


def certain_downloads(step: Step, change: Change) -> list[Download]:
    """Return the downloads that must be there now.

    Those are not files on the controller, nor addresses of the user's that an earlier command may yet bring up.
    """
    if change.may_run or (change.provisional and not step.resource.fetches_ahead):
        return []
    downloads = step.resource.downloads(change)
    return [download for download in downloads if all("://" in source for source in download.sources)]


def _require_sources(host: Host, step: Step, change: Change) -> None:
    session = host.session(step)
    for download in certain_downloads(step, change):
        if download.headers:
            continue  # such a site may well deny having the file to those who ask without them
        if all(is_gone(session, source) for source in download.sources):
            causes = [f"{source}: not found" for source in download.sources]
            raise HostError(f"cannot download {file_name(download.sources[0])}", causes, "check its address")


def _with_home(host: Host, account: str, path: str) -> str:
    """Fill in `~`, which is the account's home, since the disks are looked at by root."""
    if path.startswith("~") and account in host.facts.accounts:
        return host.facts.accounts[account].home + path[1:]
    return path


def with_download_sizes(host: Host, step: Step, change: Change) -> Change:
    """Return the change with the bytes that it fetches, and the space that they take."""
    if not change.fetch:
        return change
    _require_sources(host, step, change)
    sizes = [download_size(host.session(step), source) for source in change.fetch]
    total = sum(size or 0 for size in sizes)

    account = step.resource.account
    space = dict(change.space)
    space[cache_folder(host.facts, account)] = total
    landing = step.resource.lands_in(change)
    if landing:
        folder, growth = landing
        space[folder] = space.get(folder, 0) + int(total * growth)
    space = {_with_home(host, account, path): amount for path, amount in space.items()}

    unknown = change.unknown
    if not unknown and None in sizes:
        unknown = "its size"
    return replace(change, fetch_bytes=change.fetch_bytes + total, space=space, unknown=unknown)
