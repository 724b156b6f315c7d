"""The controller's end of the agent: starts it over any byte channel and makes calls."""

import base64
import json
import math
import queue
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from provision.model.errors import HostError, NoPython, Unreachable
from provision.model.settings import Login
from provision.remote import wire
from provision.remote.wire import BOOTSTRAP, BOOTSTRAP_READY

SILENCE_SECONDS = 90
MAX_NOISE_BYTES = 1 << 20

_LOGIN_VARIABLES = [case(f"{name}_proxy") for name in ("http", "https", "no") for case in (str.lower, str.upper)]
_LOGIN_VARIABLES.append("SSH_AUTH_SOCK")
_FROM_LOGIN = "provision-login"
# Where sudo asks nothing, one Python does in place of two. sudo drops the login's proxies, so they are sent back.
_SAY_LOGIN = f"echo; echo {_FROM_LOGIN} " + " ".join(f'"{name}=${name}"' for name in _LOGIN_VARIABLES)
_SUDO_FIRST = f'if [ -O / ]; then exec "$@"; fi; {_SAY_LOGIN}; sudo -n -- "$@" 2>/dev/null || exec "$@"'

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
        return hash((self.op, self.account, self.args.get("path") or repr(sorted(self.args.items()))))


def call(op: str, account: str | None = None, **args: Any) -> Call:
    return Call(op, args, account)


def unwrap(result: dict[str, Any]) -> Any:
    if "error" in result:
        raise HostError(result["error"])
    return result["value"]


def agent_command(python: str, login: Login) -> list[str]:
    # Old Pythons take the encoding of file names from the locale.
    command = ["env", "LC_ALL=C.UTF-8", python, "-I", "-S", "-c", BOOTSTRAP]
    return command if login.become_password is not None else ["sh", "-c", _SUDO_FIRST, "sh", *command]


@cache
def _payload() -> bytes:
    sources = {path.stem: path.read_text("utf-8") for path in Path(wire.__file__).parent.glob("*.py")}
    return base64.b64encode(zlib.compress(json.dumps(sources).encode(), 3)) + b"\n"


class Agent:
    def __init__(self, channel: Channel, login: Login) -> None:
        self._channel = channel
        self._ids = count(1)
        self._waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {0: queue.SimpleQueue()}
        self._sending = threading.Lock()
        self._heard = time.monotonic()
        self._ended = False
        self._started = False
        start = {"sudo": True, "password": login.become_password, "login": login.on_behalf_of}
        threading.Thread(target=self._listen, args=(start,), daemon=True).start()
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

    def _listen(self, start: dict[str, Any]) -> None:
        noise = 0
        try:
            for line in self._lines():
                if self._started and line.startswith(b"{"):
                    frame = json.loads(line)
                    if "beat" in frame:
                        threading.Thread(target=self._answer_beat, daemon=True).start()
                    elif waiting := self._waiting.get(frame.get("id", 0)):
                        waiting.put(frame)
                elif line.endswith(BOOTSTRAP_READY) and self._started:  # root's agent has died
                    break
                elif line == BOOTSTRAP_READY:  # what came before it was a start-up file talking
                    self._started = True
                    self._channel.send(_payload() + json.dumps(start).encode() + b"\n")
                elif (words := line.decode(errors="replace").rstrip()).startswith(_FROM_LOGIN):
                    _, *pairs = re.split(f" ({'|'.join(_LOGIN_VARIABLES)})=", words)
                    proxies = {name: value for name, value in zip(pairs[::2], pairs[1::2], strict=True) if value}
                    start |= {"proxies": proxies, "by_sudo": True}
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

    def _next(self, request: int, deadline: float = math.inf) -> dict[str, Any]:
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
            if time.monotonic() > deadline:
                hint = "look for a network mount that hangs, such as a home, or for an `nvidia-smi` that does"
                raise HostError("the host answers, but reading it does not end", hint=hint)

    def batch(
        self,
        calls: Sequence[Call],
        on_event: OnEvent | None = None,
        one_by_one: bool = False,
        seconds: float = math.inf,
    ) -> list[dict[str, Any]]:
        """All the calls in one round trip. Each result holds a `value` or an `error`; `one_by_one`, they are events."""
        request, deadline = next(self._ids), time.monotonic() + seconds
        self._waiting[request] = queue.SimpleQueue()
        body = [{"op": each.op, "args": each.args, "account": each.account} for each in calls]
        try:
            with self._sending:
                self._channel.send(
                    json.dumps({"id": request, "calls": body, "one_by_one": one_by_one}).encode() + b"\n"
                )
        except (OSError, EOFError, ValueError):
            self._ended = True
        try:
            while "results" not in (frame := self._next(request, deadline)):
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
