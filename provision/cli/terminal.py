"""The two consoles, and questions. Text from users and hosts is only ever printed as plain text."""

import getpass
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from rich.console import Console
from rich.live import Live
from rich.text import Text

from provision.model.errors import Problem, bad_input
from provision.model.secrets import mask, remember

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    text = text.encode(errors="replace").decode()
    return mask(_CONTROLS.sub("", _ESCAPES.sub("", text)))


def styled(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*((harmless(p), "") if isinstance(p, str) else (harmless(p[0]), p[1]) for p in parts))


class _Optional:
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


class Terminal:
    def __init__(self, json_output: bool) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
        self.err = Console(
            file=cast(IO[str], _Optional(sys.stderr)), markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        # With --json, stdout holds the document and nothing else.
        self.out = self.err if json_output else Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.interactive = bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
        self.live: Live | None = None
        self._asking = threading.Lock()

    def problem(self, problem: Problem, label: str = "error") -> None:
        first, *rest = str(problem).split("\n")
        self.err.print(styled((f"{label}: ", "bold red" if label == "error" else "bold yellow"), (first, "bold")))
        for line in rest:
            self.err.print(styled(("hint: ", "cyan"), line[6:]) if line.startswith("hint: ") else styled(line))

    @contextmanager
    def _question(self) -> Iterator[None]:
        with self._asking:
            if live := self.live:
                live.stop()
            try:
                yield
            finally:
                if live and live is self.live:
                    live.start()

    def confirm(self, question: str) -> bool:
        with self._question():
            self.err.print(styled(question, " [y/N] "), end="")
            return sys.stdin.readline().strip().lower() in ("y", "yes")

    def secret(self, prompt: str) -> str:
        answer = self._read_secret(prompt)
        remember(answer)
        return answer

    def _read_secret(self, prompt: str) -> str:
        with self._question():
            if self.interactive:
                return getpass.getpass(harmless(prompt))
            if not (line := sys.stdin.readline() if sys.stdin else ""):
                hint = "pipe it in, or set ansible_password or ansible_become_password"
                raise bad_input(f"there is no terminal to ask for the {prompt.rstrip(': ')}", None, hint)
            return line.rstrip("\r\n")
