"""Taking turns at a folder that several hosts share over the network.

Not every network file system passes flock on, but all make a folder atomically. So whoever makes `.provision-turn` has
the turn. A keeper process holds that folder, and keeps renaming a file in it to show that it is alive. That way no two
hosts' clocks are ever compared.
"""

import json
import os
import subprocess
import sys
from typing import Any, List

from provision.remote import jobs
from provision.remote.commands import account_entry
from provision.remote.wire import Emit, Failure

# The keeper's program. It prints "waiting" if another host has the turn, and "taken" once it has the turn itself.
# It ends when its input closes, which is when both the agent and every job that it started meanwhile have let go.
KEEPER = """
import json, os, select, shutil, sys, time

SILENT_SECONDS = 120  # longer than NFS and sshfs cache a folder's listing
POLL_SECONDS = 0.5
HEARTBEAT_SECONDS = 3

def input_closes_within(seconds):
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    return bool(readable)

def say(word):
    os.write(1, word.encode() + b"\\n")

def wait_for(turn):
    last_heartbeats = None
    last_change = time.monotonic()
    while True:
        try:
            os.mkdir(turn)
            return
        except FileExistsError:
            pass
        try:
            heartbeats = os.listdir(turn)
            if last_heartbeats is None:
                say("waiting")
            if heartbeats != last_heartbeats:
                last_heartbeats = heartbeats
                last_change = time.monotonic()
            elif time.monotonic() - last_change > SILENT_SECONDS:
                # The holder is dead. Only one of the hosts that wait can remove this very file.
                for name in heartbeats:
                    os.remove(os.path.join(turn, name))
                os.rmdir(turn)
        except FileNotFoundError:
            pass
        if input_closes_within(POLL_SECONDS):
            sys.exit()

def hold(turn):
    heartbeat = os.path.join(turn, "{}-{}-".format(os.uname().nodename, os.getpid()))
    count = 0
    open(heartbeat + str(count), "w").close()
    say("taken")
    while not input_closes_within(HEARTBEAT_SECONDS):
        os.rename(heartbeat + str(count), heartbeat + str(count + 1))
        count += 1

options = json.loads(sys.stdin.readline())
if options["uid"] != os.getuid():
    os.initgroups(options["account"], options["gid"])
    os.setgid(options["gid"])
    os.setuid(options["uid"])

writable = [folder for folder in options["folders"] if os.path.isdir(folder) and os.access(folder, os.W_OK)]
if not writable:
    say("taken")
    sys.exit()

turn = os.path.join(writable[0], ".provision-turn")
wait_for(turn)
try:
    hold(turn)
finally:
    shutil.rmtree(turn, ignore_errors=True)
"""

_keepers = []  # type: list[Any]


def _folders_above(path: str, mount: str) -> List[str]:
    """Return the folders from a mount point down to the one that has this path. `mount` ends in a slash."""
    folders = []  # type: list[str]
    while path.startswith(mount):
        path = os.path.dirname(path)
        folders.insert(0, path)
        if path == "/":
            break
    return folders


def _start_keeper(user: str, folders: List[str]) -> Any:
    entry = account_entry(user)
    options = {"account": user, "uid": entry.pw_uid, "gid": entry.pw_gid, "folders": folders}
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", KEEPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )  # type: Any
    keeper.stdin.write(json.dumps(options).encode() + b"\n")
    keeper.stdin.flush()
    return keeper


def take_turn(emit: Emit, user: str, mount: str, path: str) -> None:
    """Wait until no other host works at this path of a shared mount, and keep them out until `end_turn`.

    The turn is taken in the highest folder, from the mount down to the path, that the account may write to.
    """
    keeper = _start_keeper(user, _folders_above(path, mount))
    line = b""
    for line in keeper.stdout:
        if line == b"waiting\n":
            emit({"line": "waiting for another host that is working in " + mount})
        elif line == b"taken\n":
            _keepers.append(keeper)
            jobs.turns.append(keeper.stdin.fileno())
            return
    # The keeper has failed, and the last line of its traceback says why.
    reason = line.decode(errors="replace").strip()
    raise Failure("cannot lock {} against the other hosts that share it: {}".format(mount, reason))


def end_turn(emit: Emit) -> None:
    """Give up the turn that was taken last, and wait until it is free."""
    keeper = _keepers.pop()
    jobs.turns.remove(keeper.stdin.fileno())
    keeper.stdin.close()
    keeper.wait()
