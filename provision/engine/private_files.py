"""Keeps the contents of files that not every account may read out of plans."""

import posixpath
import stat
from dataclasses import replace

from provision.engine.host import Host
from provision.model.change import Change
from provision.resources.state import State
from provision.transport.agent import call


def _will_be_closed(state: State, path: str) -> bool:
    """Whether the file, or a folder above it, is closed to others once all the plan's steps have run."""
    needed = stat.S_IROTH
    while path != "/":
        info = state.files.get(path)
        if info and info.kind in ("file", "directory") and info.mode and not info.mode & needed:
            return True
        path, needed = posixpath.dirname(path) or "/", stat.S_IXOTH
    return False


def with_privacy(host: Host, state: State, changes: list[Change]) -> list[Change]:
    if host.shows_private:
        return [replace(change, private=False) for change in changes]
    paths: dict[str, list[str]] = {}
    for change in changes:
        if change.path and (change.before is not None or change.after is not None):
            paths.setdefault(change.account, []).append(change.path)
        if change.copied_from:
            paths.setdefault(change.account, []).append(change.copied_from)
    answers = host.agent.ask_all([call("closed_to_others", account, paths=own) for account, own in paths.items()])
    private = {path for closed in answers for path in closed}
    private |= {path for own in paths.values() for path in own if _will_be_closed(state, path)}
    marked = []
    for change in changes:
        is_private = change.private or change.path in private or change.copied_from in private
        marked.append(replace(change, private=is_private))
    return marked
