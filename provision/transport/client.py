"""The controller's end of the agent: starts it over any channel, and sends it calls.

Both sides send frames, which are JSON objects of one line each. A reply carries the id of its request, so several
threads can make calls at once. One thread reads the channel, and hands each frame to the thread that waits for it.
"""

import json
import math
import queue
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar, cast

from provision.model.errors import HostError, NoPython, Unreachable, WrongSudoPassword
from provision.model.settings import Login
from provision.remote.streams import chunk_frame
from provision.remote.wire import BOOTSTRAP_READY
from provision.transport.bootstrap import agent_sources, parse_login_variables
from provision.transport.calls import Call
from provision.transport.channel import Channel

# The agent sends heartbeats, so a host that is silent for this long is gone.
SILENCE_SECONDS = 90
# How much output that is not the agent's, such as a start-up file's greeting, is put up with.
MAX_NOISE_BYTES = 1 << 20

_MOST_WAITING_OUTPUT = 32  # frames
# The agent's greeting answers no request, and is delivered under this id.
_HELLO_ID = 0
# What a broken channel raises. ValueError comes from a closed file, or from a frame that was cut short.
_CHANNEL_ERRORS = (OSError, EOFError, ValueError)
# As in "env: 'python3': No such file or directory".
_PYTHON_NOT_FOUND = re.compile(r"env: .*python3")

T = TypeVar("T")
Frame = dict[str, Any]
OnEvent = Callable[[dict[str, Any]], None]


def unwrap(result: dict[str, Any]) -> Any:
    """Return the value in one of the results of `Agent.batch`, or raise its error."""
    if "error" in result:
        raise HostError(result["error"])
    return result["value"]


def _encode_frame(frame: Frame) -> bytes:
    return json.dumps(frame).encode() + b"\n"


def _python_did_not_start(login: Login, error_lines: list[str]) -> HostError:
    message = "Python did not start on the host"
    hint = "a host needs Python 3.5 or later as `python3`, or set ansible_python_interpreter"
    if not login.python and _PYTHON_NOT_FOUND.search(error_lines[-1]):
        return NoPython(message, error_lines, hint)
    return HostError(message, error_lines, hint)


class Agent:
    """A running agent on one host."""

    def __init__(self, channel: Channel, login: Login) -> None:
        """Start the agent on a channel that runs `agent_command`, and wait for its greeting."""
        self._channel = channel
        self._request_ids = count(_HELLO_ID + 1)
        self._inboxes: dict[int, queue.SimpleQueue[Frame]] = {_HELLO_ID: queue.SimpleQueue()}
        self._send_lock = threading.Lock()
        self._last_heard = time.monotonic()
        self._python_has_started = False
        self._has_ended = False
        self._heartbeat_arrived = threading.Event()
        # Neither of these threads may start another. If a thread is started just as the program ends, early releases
        # of Python 3.11 crash.
        threading.Thread(target=self._listen, args=(login,), daemon=True).start()
        threading.Thread(target=self._answer_heartbeats, daemon=True).start()

        hello = self._wait_for_hello(login)
        self.login: str = hello["login"]
        self.is_root: bool = hello["root"]
        self.python: str = hello["python"]
        self.working_folder: str = hello["folder"]  # where the login starts
        self.sudo_error: str = hello.get("sudo_error", "")
        if hello.get("wrong_password"):
            self.close()
            raise WrongSudoPassword(self.sudo_error, hint="check ansible_become_password, or what you typed")

    def ask(self, call: Call[T], on_event: OnEvent | None = None) -> T:
        """Make one call, and return its value or raise its error."""
        (result,) = self.batch([call], on_event)
        return cast(T, unwrap(result))

    def ask_all(self, calls: Sequence[Call[Any]]) -> list[Any]:
        """Make the calls in one round trip, and return their values or raise the first error."""
        if not calls:
            return []
        return [unwrap(result) for result in self.batch(calls)]

    def batch(
        self,
        calls: Sequence[Call[Any]],
        on_event: OnEvent | None = None,
        one_by_one: bool = False,
        seconds: float = math.inf,
        in_any_order: bool = False,
    ) -> list[dict[str, Any]]:
        """Make the calls in one round trip, and return a result for each, which holds a `value` or an `error`.

        With `one_by_one`, each result goes to `on_event` as soon as it is ready, and is not returned.
        `seconds` limits the time that all the calls may take together.
        `in_any_order` is for calls that only read, and lets the host run their programs side by side.
        """
        request_id = next(self._request_ids)
        deadline = time.monotonic() + seconds
        stream = calls[0].stream if calls else None
        request = {
            "id": request_id,
            "calls": [call.as_json() for call in calls],
            "one_by_one": one_by_one,
            "in_any_order": in_any_order,
            "has_stream": stream is not None,
        }
        self._inboxes[request_id] = queue.SimpleQueue()
        try:
            self._send(_encode_frame(request))
            if stream is not None:
                self._send_stream(request_id, stream)
            while True:
                frame = self._next_frame(request_id, deadline)
                if "results" in frame:
                    return list(frame["results"])
                if on_event:
                    on_event(frame["event"])
        finally:
            del self._inboxes[request_id]

    def close(self) -> None:
        self._channel.close()

    def _wait_for_hello(self, login: Login) -> Frame:
        try:
            hello: Frame = self._next_frame(_HELLO_ID)["hello"]
        except Unreachable as error:
            error_lines = self._channel.errors().strip().splitlines()[-3:]
            self.close()
            if self._python_has_started or not error_lines:
                raise
            raise _python_did_not_start(login, error_lines) from error
        return hello

    def _send_stream(self, request_id: int, stream: Iterable[bytes]) -> None:
        try:
            for chunk in stream:
                self._send(chunk_frame(request_id, chunk))
                if self._has_ended or not self._inboxes[request_id].empty():  # an early answer is an error
                    break
        finally:
            self._send(chunk_frame(request_id, b""))

    def _send(self, data: bytes) -> None:
        try:
            with self._send_lock:
                self._channel.send(data)
        except _CHANNEL_ERRORS:
            self._has_ended = True  # waiting for the reply will report the lost connection

    def _next_frame(self, request_id: int, deadline: float = math.inf) -> Frame:
        """Wait for the next frame that belongs to a request, and check each second that the host is still there."""
        inbox = self._inboxes[request_id]
        while True:
            try:
                frame = inbox.get(timeout=0 if self._has_ended else 1)
            except queue.Empty:
                frame = {}
            if frame:
                return frame
            if self._has_ended:
                raise Unreachable("the connection was lost", hint="run again; work that had started goes on")
            if time.monotonic() - self._last_heard > SILENCE_SECONDS:
                raise Unreachable(f"the host has not answered for {SILENCE_SECONDS} s", hint="run again")
            if time.monotonic() > deadline:
                hint = "look on the host for a network mount that hangs, such as a home, or a hanging `nvidia-smi`"
                raise HostError("the host is still connected, but reading its state takes too long", hint=hint)

    # The remaining methods run in the background.

    def _listen(self, login: Login) -> None:
        try:
            with suppress(*_CHANNEL_ERRORS):
                self._read_channel(login)
        finally:
            self._has_ended = True
            self._heartbeat_arrived.set()  # wakes the thread that answers heartbeats, so that it ends too
            for inbox in list(self._inboxes.values()):
                inbox.put({})  # wakes the thread that waits on it

    def _read_channel(self, login: Login) -> None:
        """Send the agent's code when Python asks for it, then deliver frames until the channel ends."""
        start_options: Frame = {"sudo": True, "password": login.become_password, "login": login.on_behalf_of}
        noise_bytes = 0
        for line in self._lines():
            if self._python_has_started and line.startswith(b"{"):
                self._deliver(json.loads(line))
            elif self._python_has_started and line.endswith(BOOTSTRAP_READY):
                return  # root's agent has died, and the shell has gone on to start a Python without sudo
            elif line == BOOTSTRAP_READY:
                self._python_has_started = True
                self._channel.send(agent_sources() + _encode_frame(start_options))
            elif (variables := parse_login_variables(line)) is not None:
                start_options |= {"proxies": variables, "by_sudo": True}
            else:
                noise_bytes += len(line) + 1
                if noise_bytes > MAX_NOISE_BYTES:
                    return

    def _lines(self) -> Iterator[bytes]:
        unfinished_line: list[bytes] = []
        while data := self._channel.receive():
            self._last_heard = time.monotonic()
            *line_ends, rest = data.split(b"\n")
            for line_end in line_ends:
                yield b"".join([*unfinished_line, line_end])
                unfinished_line = []
            unfinished_line.append(rest)

    def _deliver(self, frame: Frame) -> None:
        if "beat" in frame:
            self._heartbeat_arrived.set()
            return
        request_id = frame.get("id", _HELLO_ID)
        inbox = self._inboxes.get(request_id)
        if inbox is None:
            return
        inbox.put(frame)
        # A command may print faster than its output can be shown. Not reading on makes the host wait.
        is_output = "lines" in frame.get("event", ())
        while is_output and inbox.qsize() > _MOST_WAITING_OUTPUT and request_id in self._inboxes:
            self._last_heard = time.monotonic()
            time.sleep(0.01)

    def _answer_heartbeats(self) -> None:
        """Answer with empty lines, by which the host tells a live holder of its lock from one whose link is cut.

        This has its own thread because sending may block, and reading must go on meanwhile.
        """
        while True:
            self._heartbeat_arrived.wait()
            self._heartbeat_arrived.clear()
            if self._has_ended:
                return
            with self._send_lock, suppress(*_CHANNEL_ERRORS):
                self._channel.send(b"\n")
