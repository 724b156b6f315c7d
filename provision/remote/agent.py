"""The agent: answers batches of requests, and hands each account's work to a copy running as that account."""

import importlib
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

from provision.remote import commands, files
from provision.remote.wire import BOOTSTRAP, Failure, Frames, in_background

HEARTBEAT_SECONDS = 3
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
FROM_LOGIN = ("http_proxy", "https_proxy", "no_proxy", "ssh_auth_sock")
INHERITED = FROM_LOGIN + ("ssl_cert_file", "requests_ca_bundle")
# The other modules are compiled only when one of their operations is asked for.
MODULES = ["files", "commands", "probes", "envs", "exposed", "kernels", "env_moves", "kept", "env_files", "libraries"]
MODULES += ["archives", "relay", "variables", "env_needs", "saved", "space", "people", "wheel_check", "packages"]
# These take a function that sends events, as their first argument.
STREAMING = {"download": "download.download", "job": "jobs.run", "lock": "jobs.lock"}
STREAMING.update(take_turn="turns.take_turn", end_turn="turns.end_turn")
STREAMING.update(gateway="relay.gateway", tunnel="relay.tunnel")
_operations = {}  # type: dict[str, Callable[..., Any]]
_loaded = {}  # type: dict[str, Any]
_loading = threading.Lock()


def load(name: str) -> Any:
    with _loading:
        if name not in _loaded:
            _loaded[name] = importlib.import_module("provision.remote." + name)
            _operations.update((each.__name__, each) for each in getattr(_loaded[name], "OPERATIONS", ()))
    return _loaded[name]


def operation(op: str) -> Callable[..., Any]:
    for name in MODULES:
        if op not in _operations:
            load(name)
    return _operations[op]


def streamed(op: str, emit: Callable[[Any], None], args: Dict[str, Any]) -> Any:
    module, name = STREAMING[op].split(".")
    return getattr(load(module), name)(emit, **args)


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
    return operation(op)(**args)


class Deputy:
    """A copy of the agent that has given up root for one account."""

    def __init__(self, account: str, source: bytes) -> None:
        commands.account_entry(account)
        command = [sys.executable, "-I", "-S", "-c", BOOTSTRAP]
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
        if call["op"] == "conda_installations" and load("envs").has_no_conda(call["account"], **call["args"]):
            return {"value": []}
        if call["account"] not in (None, self.account):
            outcome = attempt(self.delegate, call, emit)
            return dict(outcome.get("value", outcome))
        if call["op"] in STREAMING:
            return attempt(streamed, call["op"], emit, call["args"])
        return attempt(guarded, call["op"], call["args"])

    def handle(self, request: Dict[str, Any]) -> None:
        def emit(event: Any) -> None:
            self.frames.send({"id": request["id"], "event": event})

        results = []  # type: list[Any]
        for call in request["calls"]:
            results.append(self.answer(call, emit))
            if request.get("one_by_one"):
                emit({"result": results.pop()})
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
        for name in () if os.__file__.startswith("/usr/") else MODULES:  # the account may not reach this Python
            load(name)
        commands.become(start["account"])
    login = pwd.getpwuid(os.getuid()).pw_name
    if start.get("by_sudo") and not os.getuid():
        login = os.environ.get("SUDO_USER", login)
    hello = {"login": login if os.getuid() else start.get("login") or login, "root": not os.getuid()}
    hello["python"] = sys.executable
    if start.get("sudo") and os.getuid():
        sudo = load("sudo")
        try:
            root = sudo.start_root_agent(start["password"])
        except Failure as error:
            hello.update(sudo_error=str(error), wrong_password=isinstance(error, sudo.WrongPassword))
        else:
            # sudo drops the login's proxy settings and its forwarded SSH agent.
            proxies = {name: value for name, value in os.environ.items() if name.lower() in FROM_LOGIN}
            order = json.dumps({"login": start.get("login") or login, "proxies": proxies})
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
        if "jobs" in _loaded:
            attempt(_loaded["jobs"].still_here)
        if line.strip() and line.endswith(b"\n"):
            in_background(attempt, server.handle, json.loads(line.decode()))
    if "relay" in _loaded:
        _loaded["relay"].end_downloads()
    os._exit(0)
