"""What each host is doing: a live table on a terminal, plain lines elsewhere, and always the log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from provision.cli.render.text import count, harmless, styled
from provision.cli.run_log import RunLog
from provision.cli.terminal import Terminal
from provision.model.events import Event

# Without a terminal, a long step prints its latest line this often, to show that it is alive.
_HEARTBEAT_SECONDS = 15
_LONGEST_HEARTBEAT = 200  # characters
_CLOCK_WIDTH = len("  0:00  ")
_LOG_PREFIXES = {"step": "== ", "done": "== result: "}


@dataclass
class _Activity:
    """What one host is doing now."""

    step: str = ""
    last_line: str = ""
    amount: str = ""  # how far a download has got
    started_at: float = field(default_factory=time.monotonic)
    printed_at: float = field(default_factory=time.monotonic)


def _amount_received(event: Event) -> str:
    if event.total == 100:  # apt gives only a percentage
        return f"{event.received}%"
    if event.total:
        return f"{event.received * 100 // event.total}% of {decimal(event.total)}"
    if event.received:
        return decimal(event.received)
    return ""


def _live_rows(host: str, activity: _Activity, name_width: int) -> Iterator[Text]:
    """Yield the host's two rows of the live table: its step, and that step's latest output."""
    minutes, seconds = divmod(int(time.monotonic() - activity.started_at), 60)
    yield styled((host.ljust(name_width), "bold"), (f"  {minutes}:{seconds:02}  ", "dim"), activity.step)
    indent = " " * (name_width + _CLOCK_WIDTH)
    amount = f"{activity.amount}  " if activity.amount else ""
    yield styled(indent, (amount, "cyan"), (activity.last_line, "dim"))


class Progress:
    """Shows the engine's events, which come from many threads."""

    def __init__(self, terminal: Terminal, log: RunLog, verbose: bool) -> None:
        self._terminal = terminal
        self._log = log
        self._verbose = verbose
        self._is_live = terminal.err.is_terminal and not terminal.err.is_dumb_terminal
        self._activities: dict[str, _Activity] = {}
        # By name, since a host may be done more than once in a stage: a rollback reads it, and then plans it.
        self._finished_hosts: set[str] = set()
        self._host_count = 0
        self._lists_steps = False

    @contextmanager
    def stage(self, host_count: int, lists_steps: bool) -> Iterator[None]:
        """Show progress during the work inside. `lists_steps` prints each step where there is no live table."""
        self._finished_hosts = set()
        self._host_count = host_count
        self._lists_steps = lists_steps or self._verbose
        if not self._is_live:
            yield
            return
        from rich.live import Live  # slow to import, and only a terminal needs it

        live = Live(console=self._terminal.err, get_renderable=self.live_table, transient=True, redirect_stdout=False)
        self._terminal.live = live
        try:
            with live:
                yield
        finally:
            self._terminal.live = None

    def on_event(self, event: Event) -> None:
        if event.kind == "output":
            self._log.write_output(event.host, event.text)
        elif event.kind != "progress":
            self._log.write(event.host, _LOG_PREFIXES.get(event.kind, "") + event.text)
        if event.kind == "log":
            return
        if event.kind == "done":
            self._activities.pop(event.host, None)
            self._finished_hosts.add(event.host)
            return
        activity = self._activities.setdefault(event.host, _Activity())
        if event.kind == "step":
            self._on_step(event, activity)
        else:
            self._on_output(event, activity)

    def _on_step(self, event: Event, activity: _Activity) -> None:
        self._finished_hosts.discard(event.host)
        if not self._is_live and self._lists_steps and event.text != activity.step:
            self._print(event.host, event.text)
        activity.step = event.text
        activity.last_line = ""
        activity.amount = ""
        activity.printed_at = time.monotonic()

    def _on_output(self, event: Event, activity: _Activity) -> None:
        activity.last_line = event.text.rpartition("\n")[2].strip() or activity.last_line
        activity.amount = _amount_received(event) if event.kind == "progress" else ""
        now = time.monotonic()
        if self._verbose and event.kind == "output":
            self._print(event.host, *("  " + line for line in event.text.split("\n")))
        elif not self._is_live and now - activity.printed_at > _HEARTBEAT_SECONDS:
            activity.printed_at = now
            # Secrets are masked before the line is cut, since half of one would not be recognised.
            heartbeat = harmless(f"  {activity.amount} {activity.last_line}").rstrip()
            self._print(event.host, heartbeat[:_LONGEST_HEARTBEAT])

    def _print(self, host: str, *lines: str) -> None:
        self._terminal.err.print(Text("\n").join(styled((host, "bold"), "  ", line) for line in lines))

    def live_table(self) -> RenderableType:
        activities = dict(self._activities)  # a copy, since other threads change it
        name_width = max(map(len, activities), default=0)
        # Each host takes two rows, and two are left for the count and the cursor.
        hosts_that_fit = max((self._terminal.err.height - 2) // 2, 1)

        from rich.table import Table  # slow to import, and only a terminal needs it

        table = Table.grid()
        table.add_column(no_wrap=True, overflow="ellipsis")
        for host in list(activities)[:hosts_that_fit]:
            for row in _live_rows(host, activities[host], name_width):
                table.add_row(row)
        table.add_row(Text(f"{len(self._finished_hosts)} of {count(self._host_count, 'host')} done", "dim"))
        return table
