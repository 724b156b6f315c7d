"""Downloads for later steps, while earlier ones build and install. It only fetches, so it never touches dpkg."""

import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from provision.downloads.staging import stage_ahead
from provision.engine.host import Host
from provision.engine.plan import Plan
from provision.model.change import Change
from provision.model.errors import HostError
from provision.remote.wire import in_background
from provision.tasks.steps import Step

AT_ONCE = 3


def _fetches_for(host: Host, step: Step, change: Change) -> list[Callable[[], None]]:
    """Return a function for each file that the step is going to download."""
    session = replace(host.session(step), emit=lambda event: None)  # the live line belongs to the running step
    fetches: list[Callable[[], None]] = []
    if step.resource.fetches_ahead and change.fetch and "://" in change.fetch[0]:
        fetches.append(partial(stage_ahead, session, change.fetch[0]))

    tool = step.resource.fetches_with
    account = host.facts.accounts.get(step.resource.account)
    # A conda that is there has caches, which may hold these files already.
    is_uncached = tool == "apt" or (account is not None and not account.condas)
    if change.files and is_uncached and host.network.serves(session, tool):
        host.network.expect(session, change.file_digests)
        for file in change.files:
            fetches.append(partial(host.network.fetch_ahead, session, file.url))
    return fetches


@contextmanager
def fetching_ahead(host: Host, plan: Plan, to_do: Mapping[str, Step]) -> Iterator[None]:
    """Fetch in the background while the work inside goes on. `to_do` shrinks as steps are done."""
    waiting: queue.SimpleQueue[tuple[Step, Callable[[], None]]] = queue.SimpleQueue()
    for step in to_do.values():
        change = plan.by_id.get(step.id)
        if change and not change.may_run:
            for fetch in _fetches_for(host, step, change):
                waiting.put((step, fetch))
    has_ended = threading.Event()

    def fetch_all() -> None:
        with suppress(queue.Empty):
            while not has_ended.is_set():
                step, fetch = waiting.get_nowait()
                if step.id in to_do:
                    with suppress(HostError, OSError):  # the step itself tries again, and reports the error
                        fetch()

    for _ in range(min(AT_ONCE, waiting.qsize())):
        in_background(fetch_all)
    try:
        yield
    finally:
        has_ended.set()
