"""Paths that several hosts reach over the network, as in a shared home."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from provision import remote
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.model.change import abridged
from provision.model.errors import Problem, Unreachable
from provision.tasks.steps import Step
from provision.transport.calls import Call

_turns: defaultdict[tuple[str, str], threading.Lock] = defaultdict(threading.Lock)  # by file server and account


def _mount_of(host: Host, path: str | None) -> str | None:
    """Return the innermost network mount that has this path. A mount's name ends in a slash."""
    mounts = [mount for mount in host.facts.network_mounts if f"{path}/".startswith(mount)]
    return max(mounts, key=len, default=None)


def shared_name(host: Host, path: str | None) -> str | None:
    """Return the file server's name for a path, or None if the path is on a disk of the host's own."""
    mount = _mount_of(host, path)
    if not mount:
        return None
    export = host.facts.network_mounts[mount].rstrip("/")
    inside = f"{path}/".removeprefix(mount)
    return f"{export}/{inside}".rstrip("/")


@contextmanager
def turn_at(host: Host, account: str, path: str | None) -> Iterator[None]:
    """One host writes a shared path, and the next finds it written, whichever controller runs each."""
    mount = _mount_of(host, path)
    if not path or not mount:
        yield
        return
    # This run's own hosts wait here, which is quicker than watching the file system.
    with _turns[host.facts.network_mounts[mount], account]:
        take_turn = Call.with_events(remote.turns.take_turn, user=account, mount=mount, path=path)
        host.agent.ask(take_turn, host.session().relay)
        try:
            yield
        finally:
            with suppress(Unreachable):
                host.agent.ask(Call.with_events(remote.turns.end_turn))


def _targets_of(host: Host, step: Step) -> list[str]:
    account = host.facts.accounts.get(step.resource.account)
    paths = step.resource.target_paths
    if account is None:
        return paths
    return [account.expanded(path) for path in paths]


def _intentions(host: Host, plan: Plan) -> dict[str, list[object]]:
    """Return what the host would do to each shared path that its steps are about. That may be nothing."""
    intentions: dict[str, list[object]] = {}
    for step in plan.steps:
        planned = plan.by_id.get(step.id)
        # Leaving a path as it is counts too. A folder's change has no part for the files that are already right.
        if planned is None or planned.parts:
            for path in _targets_of(host, step):
                if name := shared_name(host, path):
                    intentions.setdefault(name, [])
        if planned is None:
            continue
        for change in planned.parts or [planned]:
            if name := shared_name(host, change.path):
                # Hosts may mount one folder at different places.
                summary = change.summary.replace(str(change.path), "")
                intentions.setdefault(name, []).append((change.after, change.details, summary))
    return intentions


def clashes(planned: Iterable[tuple[Host, Plan]]) -> list[Problem]:
    """Return a problem for each shared path that hosts disagree on, even if one would only leave it as it is."""
    by_path: dict[str, dict[str, list[object]]] = defaultdict(dict)
    for host, plan in planned:
        if host.facts.network_mounts:
            for name, intention in _intentions(host, plan).items():
                by_path[name][host.name] = intention

    problems = []
    for name, by_host in by_path.items():
        first, *others = by_host.values()
        if any(other != first for other in others):
            message = f"{abridged(list(by_host))} share {name}, and would write different things there"
            problems.append(
                Problem(message, hint="give those hosts the same settings, or keep what differs on a local disk")
            )
    return problems
