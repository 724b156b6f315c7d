"""Standard output and standard error as two consoles, and the questions that are put to the user."""

import getpass
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, cast

from rich.console import Console

from provision.cli.render.problems import Severity, problem_lines
from provision.cli.render.text import harmless, styled
from provision.cli.render.wrapping import sentence, show
from provision.model.errors import Problem, bad_input
from provision.model.secrets import remember

if TYPE_CHECKING:
    from rich.live import Live


class _ExpendableStream:
    """A stream for progress. A full disk or a closed pipe there must not stop a host half-way."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


def _plain_console(stream: IO[str] | None) -> Console:
    """Return a console that neither interprets nor wraps what it is given. None stands for standard output."""
    return Console(file=stream, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Terminal:
    def __init__(self, json_output: bool) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
        self.err = _plain_console(cast(IO[str], _ExpendableStream(sys.stderr)))
        # With --json, stdout holds the document and nothing else.
        self.out = self.err if json_output else _plain_console(None)
        self.interactive = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        self.live: Live | None = None  # the live table of progress, while one is shown
        self._question_lock = threading.Lock()

    def tell(self, text: str) -> None:
        """Print a sentence on standard error."""
        show(self.err, [sentence([], text)])

    def show_problem(self, problem: Problem, severity: Severity = "error") -> None:
        show(self.err, problem_lines(problem, severity))

    def confirm(self, question: str) -> bool:
        with self._asking():
            self.err.print(styled(question, " [y/N] "), end="")
            answer = sys.stdin.readline()
        return answer.strip().lower() in ("y", "yes")

    def ask(self, question: str, default: str) -> str:
        """Ask for a line of text. An empty one stands for the default."""
        with self._asking():
            self.err.print(styled(question, f" [{default}] "), end="")
            answer = sys.stdin.readline()
        return answer.strip() or default

    def ask_secret(self, prompt: str) -> str:
        """Ask for a password, which is masked in all output from then on."""
        with self._asking():
            answer = self._read_secret(prompt)
        remember(answer)
        return answer

    def _read_secret(self, prompt: str) -> str:
        if self.interactive:
            return getpass.getpass(harmless(prompt))
        line = sys.stdin.readline() if sys.stdin else ""
        if not line:
            hint = "pipe it in, or set ansible_password or ansible_become_password"
            raise bad_input(f"there is no terminal to ask for the {prompt.rstrip(': ')}", None, hint)
        return line.rstrip("\r\n")

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Let one thread ask at a time, with the live table out of the way."""
        with self._question_lock:
            live = self.live
            if live:
                live.stop()
            try:
                yield
            finally:
                if live and live is self.live:  # its stage may have ended meanwhile
                    live.start()
