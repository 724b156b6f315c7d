"""What each host is doing: a live table on a terminal, plain lines elsewhere, and always the log."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.table import Table
from rich.text import Text

from provision.cli.terminal import Terminal, harmless, styled
from provision.model.events import Event

KEPT_LOGS = 100
PLAIN_PROGRESS_SECONDS = 15


def _new_log(command: str) -> tuple[int, str]:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "provision/logs"
    prefix = time.strftime(f"%Y%m%d-%H%M%S-{command}-")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
            old.unlink(missing_ok=True)
        return tempfile.mkstemp(".log", prefix, folder)
    except OSError:  # a home that is read-only or full
        return tempfile.mkstemp(".log", "provision-" + prefix)


class RunLog:
    """A run goes on without its log, and `problem` then says why."""

    def __init__(self, command: str) -> None:
        self.path, self.problem = "", ""
        self._lock = threading.Lock()
        try:
            self._descriptor, self.path = _new_log(command)
        except OSError as error:
            self.problem = f"This run has no log: {error.strerror}"

    @property
    def whereabouts(self) -> str:
        return self.problem or f"The full log is {self.path}"

    def write(self, host: str, text: str) -> None:
        stamp = time.strftime("%H:%M:%S")
        unwritten = "".join(f"{stamp} {host} {line}\n" for line in harmless(text).splitlines()).encode()
        with self._lock:
            try:
                while unwritten and not self.problem:
                    unwritten = unwritten[os.write(self._descriptor, unwritten) :]
            except OSError as error:
                self.problem = f"The log {self.path} is incomplete: {error.strerror}"


@dataclass
class _Row:
    step: str = ""
    line: str = ""
    progress: str = ""
    started: float = field(default_factory=time.monotonic)
    printed: float = field(default_factory=time.monotonic)


def _amount(event: Event) -> str:
    if event.total == 100:  # apt gives only a percentage
        return f"{event.received}%"
    if event.total:
        return f"{event.received * 100 // event.total}% of {decimal(event.total)}"
    return decimal(event.received) if event.received else ""


class Progress:
    def __init__(self, terminal: Terminal, log: RunLog, verbose: bool) -> None:
        self.terminal, self.log, self.verbose = terminal, log, verbose
        self.is_live = terminal.err.is_terminal and not terminal.err.is_dumb_terminal
        self._rows: dict[str, _Row] = {}
        self._finished = self._total = 0
        self._lists_steps = False

    def _print(self, host: str, text: str) -> None:
        self.terminal.err.print(styled((host, "bold"), "  ", text))

    def __call__(self, event: Event) -> None:
        if event.kind != "progress":
            self.log.write(event.host, {"step": "== ", "done": "== result: "}.get(event.kind, "") + event.text)
        if event.kind == "done":
            self._rows.pop(event.host, None)
            self._finished += 1
        elif event.kind != "log":
            self._update(event, self._rows.setdefault(event.host, _Row()))

    def _update(self, event: Event, row: _Row) -> None:
        now = time.monotonic()
        if event.kind == "step":
            if not self.is_live and self._lists_steps and event.text != row.step:
                self._print(event.host, event.text)
            row.step, row.line, row.progress, row.printed = event.text, "", "", now
            return
        row.line = event.text.strip() or row.line
        row.progress = _amount(event) if event.kind == "progress" else ""
        if self.verbose and event.kind == "output":
            self._print(event.host, "  " + event.text)
        elif not self.is_live and now - row.printed > PLAIN_PROGRESS_SECONDS:
            row.printed = now
            self._print(event.host, harmless(f"  {row.progress} {row.line}").rstrip()[:200])

    def _table(self) -> RenderableType:
        rows = list(self._rows.items())
        room = max((self.terminal.err.height - 2) // 2, 1)
        width = max((len(name) for name, _ in rows), default=0)
        table = Table.grid()
        table.add_column(no_wrap=True, overflow="ellipsis")
        for name, row in rows[:room]:
            minutes, seconds = divmod(int(time.monotonic() - row.started), 60)
            table.add_row(styled((name.ljust(width), "bold"), (f"  {minutes}:{seconds:02}  ", "dim"), row.step))
            table.add_row(
                styled(" " * (width + 8), (row.progress + "  " * bool(row.progress), "cyan"), (row.line, "dim"))
            )
        table.add_row(Text(f"{self._finished} of {self._total} hosts done", "dim"))
        return table

    @contextmanager
    def stage(self, hosts: int, lists_steps: bool) -> Iterator[None]:
        self._finished, self._total, self._lists_steps = 0, hosts, lists_steps or self.verbose
        if not self.is_live:
            yield
            return
        live = Live(console=self.terminal.err, get_renderable=self._table, transient=True, redirect_stdout=False)
        self.terminal.live = live
        try:
            with live:
                yield
        finally:
            self.terminal.live = None
