"""Downloads for later steps, while earlier ones build and install. It only fetches, so it never touches dpkg."""

import queue
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from provision.artifacts.staging import stage_ahead
from provision.engine.host import Host
from provision.engine.steps import Step
from provision.model.change import Change
from provision.model.errors import HostError
from provision.remote.wire import in_background

AT_ONCE = 3


class FetchAhead:
    def __init__(self, host: Host, planned: Mapping[str, Change], not_done: list[Step]) -> None:
        """`not_done` shrinks as the run goes on."""
        self._host, self._not_done, self._stopped = host, not_done, False
        self._work: queue.SimpleQueue[tuple[Step, Callable[[], None]]] = queue.SimpleQueue()
        for step in not_done:
            for fetch in self._fetches(step, planned[step.id]) if step.id in planned else ():
                self._work.put((step, fetch))
        for _ in range(min(AT_ONCE, self._work.qsize())):
            in_background(self._fetch_all)

    def _fetches(self, step: Step, change: Change) -> Iterator[Callable[[], None]]:
        host, tool = self._host, step.resource.fetches_with
        session, account = (
            replace(host.session(step), emit=lambda _: None),
            host.facts.accounts.get(step.resource.account),
        )
        if step.resource.fetches_ahead:
            yield from (partial(stage_ahead, session, source) for source in change.fetch[:1] if "://" in source)
        # A conda that is there has caches, which may hold these already.
        if change.files and (tool == "apt" or (account and not account.condas)) and host.network.serves(session, tool):
            host.network.expect(session, {file.url: file.sha256 for file in change.files if file.sha256})
            yield from (partial(host.network.fetch_ahead, session, file.url) for file in change.files)

    def _fetch_all(self) -> None:
        with suppress(queue.Empty):
            while not self._stopped:
                step, fetch = self._work.get_nowait()
                with suppress(HostError, OSError):  # the step itself tries again, and reports it
                    if any(step is each for each in list(self._not_done)):
                        fetch()

    def stop(self) -> None:
        self._stopped = True
