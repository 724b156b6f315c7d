"""The agent's main loop. It answers batches of calls, and hands each account's calls to a copy running as that account.

A request is one line of JSON with an `id` and a list of `calls`. A call names a `module` of this package, a function in
it (`op`), the `args`, and the `account` to run as. The answer has the same `id`, and `results`: for each call, either a
`value` or an `error`. Frames with an `event` may come before the answer. A request with `has_stream` has one call,
and is followed by the bytes for it, as streams.py describes.
"""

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
from typing import Any, Callable, Dict, List, Sequence

from provision.remote import commands, files, streams
from provision.remote.wire import BOOTSTRAP, Emit, Failure, Frames, in_background

HEARTBEAT_SECONDS = 3
PROGRAMS_AT_ONCE = 4
SECONDS_TO_TIDY_UP = 30
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A system that is given its driver has the files in folders that only its first shell knows of: WSL's, that of
# Kubernetes on Google's cloud, and Apptainer's.
GIVEN_PROGRAM_FOLDERS = ("/usr/lib/wsl/lib", "/usr/local/nvidia/bin")
GIVEN_LIBRARY_FOLDERS = ("/usr/local/nvidia/lib64", "/.singularity.d/libs")
# Environment variables, in either case. sudo drops the login's proxy settings and its forwarded SSH agent, so these
# are handed on to root's agent.
LOGIN_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "ssh_auth_sock")
INHERITED_VARIABLES = LOGIN_VARIABLES + ("ssl_cert_file", "requests_ca_bundle")
# The modules whose functions may be called as an account. If the account may be unable to read this Python's standard
# library, its copy of the agent loads them, and so everything that they import, before it gives up root.
ACCOUNT_MODULES = [
    "archives",
    "cached_wheels",
    "checkouts",
    "commands",
    "conda_removal",
    "disks_to_wipe",
    "env_files",
    "env_inspection",
    "env_moves",
    "env_needs",
    "envs",
    "exposed",
    "files",
    "gpu_devices",
    "indexes",
    "kept",
    "kernels",
    "leftovers",
    "libraries",
    "listings",
    "packages",
    "people",
    "probes",
    "relay",
    "saved",
    "space",
    "system_facts",
    "task_commands",
    "trials",
    "uploads",
    "variables",
    "venv_search",
    "wheel_check",
]

_loaded = {}  # type: dict[str, Any]
_loading = threading.Lock()


def load(name: str) -> Any:
    """Return a module of this package. It is compiled when it is first needed."""
    with _loading:
        if name not in _loaded:
            _loaded[name] = importlib.import_module("provision.remote." + name)
    return _loaded[name]


def attempt(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Dict[str, Any]:
    """Call a function. Return its result as {"value": ...}, or the exception's message as {"error": ...}."""
    try:
        return {"value": function(*arguments, **keywords)}
    except Failure as error:
        return {"error": str(error)}
    except OSError as error:
        if error.filename:
            return {"error": "{}: {}".format(error.filename, error.strerror)}
        return {"error": str(error)}
    except Exception as error:
        return {"error": "{}: {}".format(type(error).__name__, error)}


def _function_for(call: Dict[str, Any]) -> Any:
    return getattr(load(call["module"]), call["op"])


def _follows_last_link(op: str, argument: str) -> bool:
    """Return whether an operation goes through a link at the end of this path argument, and does not act on it."""
    if argument == "folder":
        return True
    if op == "write":
        return argument == "source"
    return op in ("make_directory", "touch", "tree")


def run_with_link_check(call: Dict[str, Any]) -> Any:
    """Run a call, unless one of its paths leads through an account's link to what the account does not own."""
    op = call["op"]
    args = call["args"]
    for name in ("path", "source", "folder"):
        path = args.get(name)
        # `describe` makes the same check as it walks its path, and is called too often to walk that twice.
        if not isinstance(path, str) or op == "describe":
            continue
        if _follows_last_link(op, name):
            files.refuse_others_links(path)
        else:
            files.refuse_others_links(os.path.dirname(path))
    if "stream" in call:
        return _function_for(call)(call["stream"], **args)
    return _function_for(call)(**args)


def _run_with_events(call: Dict[str, Any], emit: Emit) -> Any:
    return _function_for(call)(emit, **call["args"])


def _accounts_changed_at() -> Any:
    return [os.stat(path).st_ctime_ns for path in ("/etc/passwd", "/etc/group")]


def _ids_of(account: str) -> Any:
    entry = commands.account_entry(account)
    return entry.pw_uid, entry.pw_gid, sorted(os.getgrouplist(account, entry.pw_gid))


class AccountAgent:
    """Root's connection to a copy of the agent that runs as one account."""

    def __init__(self, account: str, payload: bytes) -> None:
        self.account = account
        self.checked_at = _accounts_changed_at()
        self.ids = _ids_of(account)  # fails with a clear message if there is no such account
        command = [sys.executable, "-I", "-S", "-c", BOOTSTRAP]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # type: Any
        self.frames = Frames(self.process.stdin)
        self.request_ids = itertools.count()
        self.inboxes = {}  # type: dict[int, Any]  # a queue of frames for each request that awaits its answer
        self.has_ended = False
        self.frames.send_bytes(payload)
        self.frames.send({"account": account})
        in_background(self._listen)

    def is_outdated(self) -> bool:
        """Return whether the account's ids have changed. A directory server is asked only after a local change."""
        changed_at = _accounts_changed_at()
        if changed_at == self.checked_at:
            return False
        if _ids_of(self.account) != self.ids:
            return True
        self.checked_at = changed_at
        return False

    def _listen(self) -> None:
        """Hand each frame to the request that it belongs to. An empty frame tells a request that the copy has ended."""
        for line in self.process.stdout:
            if not line.startswith(b"{") or not line.endswith(b"\n"):
                continue
            frame = json.loads(line.decode())
            if frame.get("id") in self.inboxes:
                self.inboxes[frame["id"]].put(frame)
        self.has_ended = True
        for inbox in list(self.inboxes.values()):
            inbox.put({})

    def _send(self, request_id: int, call: Dict[str, Any]) -> None:
        stream = call.pop("stream", None)
        self.frames.send({"id": request_id, "calls": [call], "has_stream": stream is not None})
        if stream is None:
            return
        for chunk in stream:
            self.frames.send_bytes(streams.chunk_frame(request_id, chunk))
            if not self.inboxes[request_id].empty():  # it has failed
                break
        self.frames.send_bytes(streams.chunk_frame(request_id, b""))

    def ask(self, call: Dict[str, Any], emit: Emit) -> Dict[str, Any]:
        """Have the copy run a call, pass its events on, and return its result."""
        request_id = next(self.request_ids)
        inbox = queue.Queue()  # type: Any
        self.inboxes[request_id] = inbox
        try:
            if not self.has_ended:
                self._send(request_id, call)
                for frame in iter(inbox.get, {}):
                    if "results" in frame:
                        return dict(frame["results"][0])
                    emit(frame["event"])
            return {"error": "the agent that works as {} has ended unexpectedly; run again".format(call["account"])}
        finally:
            del self.inboxes[request_id]


class Server:
    """Answers requests. `payload` is the line of compressed sources, from which copies of the agent are started."""

    def __init__(self, frames: Frames, payload: bytes) -> None:
        self.frames = frames
        self.payload = payload
        self.account = pwd.getpwuid(os.getuid()).pw_name
        self.account_agents = {}  # type: dict[str, AccountAgent]
        self.starting = threading.Lock()
        self.streams = {}  # type: dict[int, streams.Incoming]  # those that have not ended, by their request's id
        self.writers = []  # type: list[threading.Thread]  # the threads that use them

    def _delegate(self, call: Dict[str, Any], emit: Emit) -> Dict[str, Any]:
        """Return the result of a call from its account's agent, which is started on first use."""
        account = call["account"]
        if os.getuid() != 0:
            raise Failure("only root can act as {}".format(account))
        with self.starting:
            # One that was started before the account got another id or group lacks those rights.
            if account not in self.account_agents or self.account_agents[account].is_outdated():
                self.account_agents[account] = AccountAgent(account, self.payload)
        return self.account_agents[account].ask(call, emit)

    def _answer(self, call: Dict[str, Any], emit: Emit) -> Dict[str, Any]:
        # Most accounts have no conda. Seeing that from here saves starting an agent for each of them.
        if call["op"] == "conda_installations" and load("envs").has_no_conda(call["account"], **call["args"]):
            return {"value": []}
        if call["account"] not in (None, self.account):
            outcome = attempt(self._delegate, call, emit)
            if "error" in outcome:
                return outcome
            return dict(outcome["value"])
        if call["sends_events"]:
            return attempt(_run_with_events, call, emit)
        return attempt(run_with_link_check, call)

    def _begin_programs(self, calls: List[Dict[str, Any]], emit: Emit) -> Dict[int, Any]:
        """Start those calls that wait for a program, a few at a time. Return a queue for each result, by position."""
        begun = {}  # type: dict[int, Any]
        waiting = queue.Queue()  # type: Any
        for position, call in enumerate(calls):
            if (call["module"], call["op"]) == ("commands", "run"):
                begun[position] = queue.Queue()
                waiting.put(position)

        def run_waiting_calls() -> None:
            for position in iter(waiting.get, None):
                begun[position].put(self._answer(calls[position], emit))

        for _ in range(min(PROGRAMS_AT_ONCE, len(begun))):
            waiting.put(None)
            in_background(run_waiting_calls)
        return begun

    def handle(self, request: Dict[str, Any]) -> None:
        """Run a request's calls in order. With `one_by_one`, each result is sent as an event as soon as it is known."""

        def emit(event: Any) -> None:
            self.frames.send({"id": request["id"], "event": event})

        begun = self._begin_programs(request["calls"], emit) if request.get("in_any_order") else {}
        results = []
        for position, call in enumerate(request["calls"]):
            result = begun[position].get() if position in begun else self._answer(call, emit)
            if request.get("one_by_one"):
                emit({"result": result})
            else:
                results.append(result)
        self.frames.send({"id": request["id"], "results": results})

    def send_heartbeats(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self.frames.send({"beat": True})

    def _handle_with_stream(self, request: Dict[str, Any], stream: streams.Incoming) -> None:
        request["calls"][0]["stream"] = stream
        attempt(self.handle, request)
        stream.discard_the_rest()

    def _take(self, frame: Dict[str, Any]) -> None:
        """Start on a request, or read a chunk of a stream and pass it on."""
        if "chunk" in frame:
            chunk = sys.stdin.buffer.read(frame["chunk"])
            if chunk:
                self.streams[frame["id"]].add(chunk)
            elif frame["chunk"] == 0:
                self.streams.pop(frame["id"]).add(b"")
        elif frame.get("has_stream"):
            self.streams[frame["id"]] = streams.Incoming()
            writer = in_background(self._handle_with_stream, frame, self.streams[frame["id"]])
            self.writers = [other for other in self.writers if other.is_alive()] + [writer]
        else:
            in_background(attempt, self.handle, frame)

    def serve(self) -> None:
        """Answer each request in a thread of its own, until the input ends."""
        for line in sys.stdin.buffer:
            if "jobs" in _loaded:
                attempt(_loaded["jobs"].still_here)
            # An empty line is the controller's reply to a heartbeat. One with no end was cut off with the connection.
            if line.strip() and line.endswith(b"\n"):
                self._take(json.loads(line.decode()))
        for stream in self.streams.values():
            stream.add(b"")
        for writer in self.writers:
            writer.join(SECONDS_TO_TIDY_UP)  # so that no temporary file is left behind
        if "relay" in _loaded:
            _loaded["relay"].end_downloads()


def _variables_named(names: Sequence[str]) -> Dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower() in names}


def _copy_bytes(source: Any, frames: Frames) -> None:
    for data in iter(lambda: source.read1(1 << 20), b""):
        frames.send_bytes(data)


def _hand_over_to_root(root_agent: Any, payload: bytes, login: str, frames: Frames) -> None:
    """Start the agent in the Python that sudo has started, and pass everything on, both ways, until it ends."""

    def pass_requests() -> None:
        attempt(_copy_bytes, sys.stdin.buffer, Frames(root_agent.stdin))
        attempt(root_agent.stdin.close)

    options = {"login": login, "proxies": _variables_named(LOGIN_VARIABLES)}
    Frames(root_agent.stdin).send_bytes(payload + json.dumps(options).encode() + b"\n")
    in_background(pass_requests)
    in_background(root_agent.stderr.read)  # a full pipe would block it
    attempt(_copy_bytes, root_agent.stdout, frames)


def _folders_with(name: str, folders: Sequence[str]) -> List[str]:
    return [folder for folder in folders if os.path.exists(os.path.join(folder, name))]


def _search_paths() -> Dict[str, str]:
    """Return PATH, and LD_LIBRARY_PATH if it is needed. A given nvidia-smi comes first, since no other can work."""
    paths = {"PATH": ":".join(_folders_with("nvidia-smi", GIVEN_PROGRAM_FOLDERS) + [SYSTEM_PATH])}
    library_folders = _folders_with("libcuda.so.1", GIVEN_LIBRARY_FOLDERS)
    if library_folders:
        paths["LD_LIBRARY_PATH"] = ":".join(library_folders)
    return paths


def _reset_environment() -> None:
    """Give the agent the same small environment, whatever the login shell and sudo passed on."""
    inherited = _variables_named(INHERITED_VARIABLES)
    os.environ.clear()
    os.environ.update(inherited)
    os.environ.update(commands.identity(pwd.getpwuid(os.getuid())))
    os.environ.update(_search_paths(), LC_ALL="C.UTF-8")
    os.umask(0o022)
    os.chdir("/")


def _become_account(account: str) -> None:
    # A Python outside /usr may lie in somebody's home, from which the account cannot import.
    if not os.__file__.startswith("/usr/"):
        for name in ACCOUNT_MODULES:
            load(name)
    commands.become(account)


def _login_name(options: Dict[str, Any]) -> str:
    """Return the account on whose behalf the agent works."""
    own_name = pwd.getpwuid(os.getuid()).pw_name
    if os.getuid() != 0:
        return own_name
    if options.get("login"):
        return str(options["login"])
    if options.get("by_sudo"):
        return os.environ.get("SUDO_USER", own_name)
    return own_name


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return "/"


def main(payload: bytes) -> None:
    """Run the agent until its input ends. The first line of input has these options, all of them optional.

    account: give up root and work as this account.
    sudo, password: become root through sudo, if this is not root already.
    by_sudo: the login's shell may have started this Python through sudo.
    login: the account on whose behalf root works.
    proxies: the login's variables that sudo has dropped.
    """
    frames = Frames(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # so that no stray output lands among the frames
    options = json.loads(sys.stdin.buffer.readline().decode())
    if "account" in options:
        _become_account(options["account"])

    is_root = os.getuid() == 0
    login = _login_name(options)
    hello = {"login": login, "root": is_root, "python": sys.executable, "folder": _working_folder()}
    if options.get("sudo") and not is_root:
        sudo = load("sudo")
        try:
            root_agent = sudo.start_root_agent(options["password"])
        except Failure as error:
            hello["sudo_error"] = str(error)
            hello["wrong_password"] = isinstance(error, sudo.WrongPassword)
        else:
            _hand_over_to_root(root_agent, payload, options.get("login") or login, frames)
            os._exit(0)

    os.environ.update(options.get("proxies", {}))
    _reset_environment()
    server = Server(frames, payload)
    frames.send({"hello": hello})
    if "account" not in options:
        in_background(attempt, server.send_heartbeats)
    server.serve()
    os._exit(0)
