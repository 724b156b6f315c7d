"""The agent: answers batches of requests, and hands each account's work to a copy running as that account."""

import json
import os
import pwd
import subprocess
import sys
import threading
import time
from typing import Any, Callable, Dict

from provision.remote import archives, commands, download, envs, files, jobs, kept, libraries, probes, sudo
from provision.remote.wire import BOOTSTRAP, Failure, Frames

HEARTBEAT_SECONDS = 5
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INHERITED = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "requests_ca_bundle")
OPERATIONS = {}  # type: dict[str, Callable[..., Any]]
# These take a function that sends events, as their first argument.
STREAMING = {"download": download.download, "job": jobs.run, "lock": jobs.lock}  # type: dict[str, Any]
for module in (archives, commands, download, envs, files, kept, libraries, probes):
    OPERATIONS.update((function.__name__, function) for function in module.OPERATIONS)


def attempt(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Dict[str, Any]:
    try:
        return {"value": function(*arguments, **keywords)}
    except Failure as error:
        return {"error": str(error)}
    except OSError as error:
        return {"error": "{}: {}".format(error.filename, error.strerror) if error.filename else str(error)}
    except Exception as error:
        return {"error": "{}: {}".format(type(error).__name__, error)}


def in_background(function: Callable[..., Any], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


class Deputy:
    """A copy of the agent that has given up root for one account."""

    def __init__(self, account: str, source: bytes) -> None:
        commands.account_entry(account)
        command = [sys.executable, "-I", "-c", BOOTSTRAP]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # type: Any
        self.frames = Frames(self.process.stdin)
        self.busy = threading.Lock()
        self.frames.send_line(source)
        self.frames.send({"account": account})

    def ask(self, call: Dict[str, Any], emit: Callable[[Any], None]) -> Dict[str, Any]:
        with self.busy:
            self.frames.send({"id": 0, "calls": [call]})
            for line in self.process.stdout:
                frame = json.loads(line.decode()) if line.startswith(b"{") else {}
                if "results" in frame:
                    return dict(frame["results"][0])
                if "event" in frame:
                    emit(frame["event"])
        return {"error": "the agent of {} has ended".format(call["account"])}


class Server:
    def __init__(self, frames: Frames, source: bytes) -> None:
        self.frames = frames
        self.source = source
        self.account = pwd.getpwuid(os.getuid()).pw_name
        self.deputies = {}  # type: dict[str, Deputy]
        self.starting = threading.Lock()

    def delegate(self, call: Dict[str, Any], emit: Callable[[Any], None]) -> Dict[str, Any]:
        if os.getuid():
            raise Failure("only root can act as {}".format(call["account"]))
        with self.starting:
            if call["account"] not in self.deputies:
                self.deputies[call["account"]] = Deputy(call["account"], self.source)
        return self.deputies[call["account"]].ask(call, emit)

    def answer(self, call: Dict[str, Any], emit: Callable[[Any], None]) -> Dict[str, Any]:
        if call["account"] not in (None, self.account):
            outcome = attempt(self.delegate, call, emit)
            return dict(outcome.get("value", outcome))
        if call["op"] in STREAMING:
            return attempt(STREAMING[call["op"]], emit, **call["args"])
        return attempt(OPERATIONS[call["op"]], **call["args"])

    def handle(self, request: Dict[str, Any]) -> None:
        def emit(event: Any) -> None:
            self.frames.send({"id": request["id"], "event": event})

        results = [self.answer(call, emit) for call in request["calls"]]  # type: list[Any]
        self.frames.send({"id": request["id"], "results": results})

    def beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self.frames.send({"beat": True})


def relay(source: Any, frames: Frames) -> None:
    for line in source:
        frames.send_line(line)


def serve_through(root: Any, frames: Frames) -> None:
    def pass_requests() -> None:
        attempt(relay, sys.stdin.buffer, Frames(root.stdin))
        attempt(root.stdin.close)

    in_background(pass_requests)
    in_background(root.stderr.read)
    attempt(relay, root.stdout, frames)


def settle_environment() -> None:
    """The same small environment whatever the login shell and sudo passed on."""
    kept = {name: value for name, value in os.environ.items() if name.lower() in INHERITED}
    os.environ.clear()
    os.environ.update(kept, **commands.identity(pwd.getpwuid(os.getuid())))
    os.environ.update(PATH=SYSTEM_PATH, LC_ALL="C.UTF-8")
    os.umask(0o022)
    os.chdir("/")


def main(source: bytes) -> None:
    frames = Frames(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # so that nothing stray lands among the frames
    start = json.loads(sys.stdin.buffer.readline().decode())
    if "account" in start:
        commands.become(start["account"])
    hello = {"login": start.get("login") or pwd.getpwuid(os.getuid()).pw_name, "root": not os.getuid()}
    hello["python"] = sys.executable
    if start.get("sudo") and os.getuid():
        try:
            root = sudo.start_root_agent(start["password"])
        except Failure as error:
            hello.update(sudo_error=str(error), wrong_password=isinstance(error, sudo.WrongPassword))
        else:
            Frames(root.stdin).send_line(source + json.dumps({"login": hello["login"]}).encode() + b"\n")
            serve_through(root, frames)
            os._exit(0)
    settle_environment()
    server = Server(frames, source)
    frames.send({"hello": hello})
    if "account" not in start:
        in_background(attempt, server.beat)
    for line in sys.stdin.buffer:
        in_background(attempt, server.handle, json.loads(line.decode()))
    os._exit(0)
