"""Keeps the contents of files that not every account may read out of plans."""

import posixpath
import stat
from dataclasses import replace

from provision import remote
from provision.engine.host import Host
from provision.model.change import Change
from provision.resources.state import State
from provision.transport.calls import Call


def _will_be_closed(state: State, path: str) -> bool:
    """Return whether the file, or a folder above it, is closed to others once all the plan's steps have run."""
    needed_bit = stat.S_IROTH
    while path != "/":
        info = state.files.get(path)
        if info and info.kind in ("file", "directory") and info.mode and not info.mode & needed_bit:
            return True
        path = posixpath.dirname(path) or "/"
        needed_bit = stat.S_IXOTH
    return False


def _shown_paths(changes: list[Change]) -> dict[str, list[str]]:
    """Return the files whose contents the changes would show, by the account that reads them."""
    paths: dict[str, list[str]] = {}
    for change in changes:
        for part in change.parts or [change]:
            if part.path and (part.before is not None or part.after is not None):
                paths.setdefault(change.account, []).append(part.path)
        if change.copied_from:
            paths.setdefault(change.account, []).append(change.copied_from)
    return paths


def with_privacy(host: Host, state: State, changes: list[Change]) -> list[Change]:
    """Return the changes, with those marked whose file is private now or will be."""
    if host.target.shows_private:
        return changes

    private: set[str | None] = set()
    calls = []
    for account, paths in _shown_paths(changes).items():
        calls.append(Call(remote.people.closed_to_others, paths=paths).as_account(account))
        private.update(path for path in paths if _will_be_closed(state, path))
    for closed_now in host.agent.ask_all(calls):
        private.update(closed_now)

    marked = []
    for change in changes:
        if change.parts:
            parts = [replace(part, private=True) if part.path in private else part for part in change.parts]
            marked.append(replace(change, parts=tuple(parts)))
        else:
            is_private = change.private or change.path in private or change.copied_from in private
            marked.append(replace(change, private=is_private))
    return marked
