"""The agent: answers batches of requests, and hands each account's work to a copy running as that account."""

import itertools
import json
import os
import pwd
import queue
import subprocess
import sys
import threading
import time
from typing import Any, Callable, Dict

from provision.remote import (
    archives,
    commands,
    download,
    env_files,
    envs,
    files,
    jobs,
    kept,
    libraries,
    probes,
    relay,
    sudo,
    wheel_check,
)
from provision.remote.wire import BOOTSTRAP, Failure, Frames, in_background

HEARTBEAT_SECONDS = 3
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PROXY_SETTINGS = ("http_proxy", "https_proxy", "no_proxy")
INHERITED = PROXY_SETTINGS + ("ssl_cert_file", "requests_ca_bundle")
OPERATIONS = {}  # type: dict[str, Callable[..., Any]]
# These take a function that sends events, as their first argument.
STREAMING = {"download": download.download, "job": jobs.run, "lock": jobs.lock}  # type: dict[str, Any]
STREAMING.update(gateway=relay.gateway, tunnel=relay.tunnel)
for module in (archives, commands, env_files, envs, files, kept, libraries, probes, relay, wheel_check):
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


def guarded(op: str, args: Dict[str, Any]) -> Any:
    for name in ("path", "source", "folder"):
        if isinstance(args.get(name), str) and op != "describe":
            is_entered = (
                name == "folder" or op in ("make_directory", "touch", "tree") or (op, name) == ("write", "source")
            )
            files.refuse_others_links(args[name] if is_entered else os.path.dirname(args[name]))
    return OPERATIONS[op](**args)


class Deputy:
    """A copy of the agent that has given up root for one account."""

    def __init__(self, account: str, source: bytes) -> None:
        commands.account_entry(account)
        command = [sys.executable, "-I", "-c", BOOTSTRAP]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # type: Any
        self.frames = Frames(self.process.stdin)
        self.ids = itertools.count()
        self.waiting = {}  # type: dict[int, Any]
        self.has_ended = False
        self.frames.send_line(source)
        self.frames.send({"account": account})
        in_background(self.listen)

    def listen(self) -> None:
        for line in self.process.stdout:
            frame = json.loads(line.decode()) if line.startswith(b"{") and line.endswith(b"\n") else {}
            if frame.get("id") in self.waiting:
                self.waiting[frame["id"]].put(frame)
        self.has_ended = True
        for waiting in list(self.waiting.values()):
            waiting.put({})

    def ask(self, call: Dict[str, Any], emit: Callable[[Any], None]) -> Dict[str, Any]:
        request = next(self.ids)
        answers = self.waiting[request] = queue.Queue()
        try:
            if not self.has_ended:
                self.frames.send({"id": request, "calls": [call]})
                for frame in iter(answers.get, {}):
                    if "results" in frame:
                        return dict(frame["results"][0])
                    emit(frame["event"])
            return {"error": "the agent of {} has ended".format(call["account"])}
        finally:
            del self.waiting[request]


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
        return attempt(guarded, call["op"], call["args"])

    def handle(self, request: Dict[str, Any]) -> None:
        def emit(event: Any) -> None:
            self.frames.send({"id": request["id"], "event": event})

        results = [self.answer(call, emit) for call in request["calls"]]  # type: list[Any]
        self.frames.send({"id": request["id"], "results": results})

    def beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self.frames.send({"beat": True})


def copy_lines(source: Any, frames: Frames) -> None:
    for line in source:
        frames.send_line(line)


def serve_through(root: Any, frames: Frames) -> None:
    def pass_requests() -> None:
        attempt(copy_lines, sys.stdin.buffer, Frames(root.stdin))
        attempt(root.stdin.close)

    in_background(pass_requests)
    in_background(root.stderr.read)
    attempt(copy_lines, root.stdout, frames)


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
            # sudo drops the login's proxy settings.
            proxies = {name: value for name, value in os.environ.items() if name.lower() in PROXY_SETTINGS}
            order = json.dumps({"login": hello["login"], "proxies": proxies})
            Frames(root.stdin).send_line(source + order.encode() + b"\n")
            serve_through(root, frames)
            os._exit(0)
    os.environ.update(start.get("proxies", {}))
    settle_environment()
    server = Server(frames, source)
    frames.send({"hello": hello})
    if "account" not in start:
        in_background(attempt, server.beat)
    for line in sys.stdin.buffer:
        attempt(jobs.still_here)
        if line.strip() and line.endswith(b"\n"):
            in_background(attempt, server.handle, json.loads(line.decode()))
    relay.end_downloads()
    os._exit(0)
