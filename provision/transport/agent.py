"""The controller's end of the agent: starts it over any byte channel and makes calls."""

import base64
import json
import queue
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any, Protocol

from provision.model.errors import HostError, NoPython, Unreachable
from provision.model.settings import Login
from provision.remote.wire import BOOTSTRAP, BOOTSTRAP_READY

SILENCE_SECONDS = 90
MAX_NOISE_BYTES = 1 << 20

OnEvent = Callable[[dict[str, Any]], None]


class Channel(Protocol):
    def send(self, data: bytes) -> None: ...
    def receive(self) -> bytes: ...
    def end_input(self) -> None: ...
    def errors(self) -> str: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Call:
    """One operation. With no account it runs as the agent does: as root, where sudo works."""

    op: str
    args: dict[str, Any] = field(default_factory=dict)
    account: str | None = None

    def __hash__(self) -> int:
        return hash((self.op, self.account, json.dumps(self.args, sort_keys=True)))


def call(op: str, account: str | None = None, **args: Any) -> Call:
    return Call(op, args, account)


def unwrap(result: dict[str, Any]) -> Any:
    if "error" in result:
        raise HostError(result["error"])
    return result["value"]


def agent_command(python: str) -> list[str]:
    # Old Pythons take the encoding of file names from the locale.
    return ["env", "LC_ALL=C.UTF-8", python, "-I", "-c", BOOTSTRAP]


@cache
def _payload() -> bytes:
    modules = [entry for entry in files("provision.remote").iterdir() if entry.name.endswith(".py")]
    sources = {entry.name.removesuffix(".py"): entry.read_text("utf-8") for entry in modules}
    return base64.b64encode(zlib.compress(json.dumps(sources).encode())) + b"\n"


class Agent:
    def __init__(self, channel: Channel, login: Login) -> None:
        self._channel = channel
        self._ids = count(1)
        self._waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {0: queue.SimpleQueue()}
        self._sending = threading.Lock()
        self._heard = time.monotonic()
        self._ended = False
        self._started = False
        start = {"sudo": True, "password": login.become_password}
        threading.Thread(target=self._listen, args=(json.dumps(start).encode(),), daemon=True).start()
        try:
            hello = self._next(0)["hello"]
        except Unreachable as error:
            said = channel.errors().strip().splitlines()[-3:]
            self.close()
            if self._started or not said:
                raise
            hint = "a host needs Python 3.5 or later as `python3`, or set ansible_python_interpreter"
            is_missing = not login.python and re.search(r"env: .*python3", said[-1])
            raise (NoPython if is_missing else HostError)("Python did not start on the host", said, hint) from error
        self.login: str = hello["login"]
        self.is_root: bool = hello["root"]
        self.python: str = hello["python"]
        self.sudo_error: str = hello.get("sudo_error", "")
        if hello.get("wrong_password"):
            self.close()
            raise HostError(self.sudo_error, hint="check ansible_become_password, or what you typed for -K")

    def _lines(self) -> Iterator[bytes]:
        pieces: list[bytes] = []
        while data := self._channel.receive():
            self._heard = time.monotonic()
            *whole, rest = data.split(b"\n")
            for line in whole:
                yield b"".join([*pieces, line])
                pieces = []
            pieces.append(rest)

    def _listen(self, start: bytes) -> None:
        noise = 0
        try:
            for line in self._lines():
                if self._started and line.startswith(b"{"):
                    frame = json.loads(line)
                    if "beat" in frame:
                        threading.Thread(target=self._answer_beat, daemon=True).start()
                    elif waiting := self._waiting.get(frame.get("id", 0)):
                        waiting.put(frame)
                elif line == BOOTSTRAP_READY:  # what came before it was a start-up file talking
                    self._started = True
                    self._channel.send(_payload() + start + b"\n")
                elif (noise := noise + len(line) + 1) > MAX_NOISE_BYTES:
                    break
        except (OSError, EOFError, ValueError):
            pass
        finally:
            self._ended = True
            for waiting in list(self._waiting.values()):
                waiting.put({})

    def _answer_beat(self) -> None:
        """So that the host can tell a live holder of its lock from one whose link is cut."""
        if self._sending.acquire(timeout=1):
            with suppress(OSError, EOFError, ValueError):
                self._channel.send(b"\n")
            self._sending.release()

    def _next(self, request: int) -> dict[str, Any]:
        while True:
            try:
                frame = self._waiting[request].get(timeout=0 if self._ended else 1)
            except queue.Empty:
                frame = {}
            if frame:
                return frame
            if self._ended:
                raise Unreachable("the connection was lost", hint="run again; work that had started goes on")
            if time.monotonic() - self._heard > SILENCE_SECONDS:
                raise Unreachable(f"the host has not answered for {SILENCE_SECONDS} s", hint="run again")

    def batch(self, calls: Sequence[Call], on_event: OnEvent | None = None) -> list[dict[str, Any]]:
        """All the calls in one round trip. Each result holds a `value` or an `error`."""
        request = next(self._ids)
        self._waiting[request] = queue.SimpleQueue()
        body = [{"op": each.op, "args": each.args, "account": each.account} for each in calls]
        try:
            with self._sending:
                self._channel.send(json.dumps({"id": request, "calls": body}).encode() + b"\n")
        except (OSError, EOFError, ValueError):
            self._ended = True
        try:
            while "results" not in (frame := self._next(request)):
                if on_event:
                    on_event(frame["event"])
            return list(frame["results"])
        finally:
            del self._waiting[request]

    def ask(self, one: Call, on_event: OnEvent | None = None) -> Any:
        return unwrap(self.batch([one], on_event)[0])

    def ask_all(self, calls: Sequence[Call]) -> list[Any]:
        """Their values, in one round trip. Raises the first error."""
        return [unwrap(result) for result in self.batch(calls)] if calls else []

    def close(self) -> None:
        self._channel.close()
