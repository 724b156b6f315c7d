"""Paths that several hosts reach over the network, as in a shared home."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change, abridged
from provision.model.errors import Problem

_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def _shared_name(host: Host, path: str | None) -> str | None:
    mounts = host.facts.network_mounts
    point = max((point for point in mounts if f"{path}/".startswith(point)), key=len, default=None)
    return f"{mounts[point].rstrip('/')}/{f'{path}/'.removeprefix(point)}".rstrip("/") if point else None


def _path_of(host: Host, step: Step) -> str:
    given = (getattr(step.resource, name, None) for name in ("dest", "virtualenv", "prefix", "path"))
    path, account = str(next(filter(None, given), "")), host.facts.accounts.get(step.resource.account)
    return account.home + path[1:] if account and path.startswith("~/") else path


def turn_at(host: Host, change: Change | None) -> AbstractContextManager[object]:
    """One host writes it, and the next finds it written."""
    name = _shared_name(host, change.path) if change else None
    return _turns[name] if name else nullcontext()


def clashes(hosts: Iterable[Host]) -> list[Problem]:
    """A host that would leave a path as it is disagrees with one that would change it."""
    wishes: dict[str, dict[str, list[object]]] = defaultdict(dict)
    for host in (host for host in hosts if host.facts.network_mounts):
        changes = {change.id: change for change in host.report.changes}
        for step in host.steps.changes:
            change = changes.get(step.id)
            if name := _shared_name(host, change.path if change else _path_of(host, step)):
                own = wishes[name].setdefault(host.target.name, [])
                own += [(change.after, change.details, change.summary.replace(str(change.path), ""))] if change else []
    hint = "give those hosts the same settings, or keep what differs on a local disk"
    return [
        Problem(f"{abridged(list(by_host))} share {name}, and would write different things there", hint=hint)
        for name, by_host in wishes.items()
        if len({repr(each) for each in by_host.values()}) > 1
    ]
