"""Paths that several hosts reach over the network, as in a shared home."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change, abridged
from provision.model.errors import Problem, Unreachable
from provision.transport.agent import call

_turns: defaultdict[tuple[str, str], threading.Lock] = defaultdict(threading.Lock)


def _mount_of(host: Host, path: str | None) -> str | None:
    """Return the network mount that has this path, with a last slash."""
    return max((point for point in host.facts.network_mounts if f"{path}/".startswith(point)), key=len, default=None)


def shared_name(host: Host, path: str | None) -> str | None:
    """Return the file server's name for a path, or None if the path is on a disk of the host's own."""
    mount = _mount_of(host, path)
    if not mount:
        return None
    source = host.facts.network_mounts[mount].rstrip("/")
    return f"{source}/{f'{path}/'.removeprefix(mount)}".rstrip("/")


def _path_of(host: Host, step: Step) -> str:
    given = (getattr(step.resource, name, None) for name in ("dest", "virtualenv", "prefix", "path"))
    path, account = str(next(filter(None, given), "")), host.facts.accounts.get(step.resource.account)
    return account.home + path[1:] if account and path.startswith("~/") else path


@contextmanager
def turn_at(host: Host, step: Step, change: Change | None) -> Iterator[None]:
    """One host writes a shared path, and the next finds it written, whichever controller runs each."""
    path = change.path if change else None
    mount = _mount_of(host, path)
    if not mount:
        yield
        return
    account, session = step.resource.account, host.session()
    # This run's own hosts wait here, which is quicker than watching the file system.
    with _turns[host.facts.network_mounts[mount], account]:
        host.agent.ask(call("take_turn", user=account, mount=mount, path=path), session.relay)
        try:
            yield
        finally:
            with suppress(Unreachable):
                host.agent.ask(call("end_turn"))


def clashes(hosts: Iterable[Host]) -> list[Problem]:
    """A host that would leave a path as it is disagrees with one that would change it."""
    wishes: dict[str, dict[str, list[object]]] = defaultdict(dict)
    for host in (host for host in hosts if host.facts.network_mounts):
        changes = {change.id: change for change in host.report.changes}
        for step in host.steps.changes:
            change = changes.get(step.id)
            if name := shared_name(host, change.path if change else _path_of(host, step)):
                own = wishes[name].setdefault(host.target.name, [])
                own += [(change.after, change.details, change.summary.replace(str(change.path), ""))] if change else []
    hint = "give those hosts the same settings, or keep what differs on a local disk"
    return [
        Problem(f"{abridged(list(by_host))} share {name}, and would write different things there", hint=hint)
        for name, by_host in wishes.items()
        if len({repr(each) for each in by_host.values()}) > 1
    ]
