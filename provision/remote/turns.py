"""Taking turns at a folder that several hosts share over the network.

Not every network file system passes flock on, but all make a folder atomically. A keeper process holds that folder,
and renames a file in it to show that it is alive, so no two hosts' clocks are ever compared.
"""

import json
import os
import subprocess
import sys
from typing import Any, Callable

from provision.remote import jobs
from provision.remote.commands import account_entry
from provision.remote.wire import Failure

# It ends when its input closes, which is when both the agent and every job that it started meanwhile have let go.
KEEPER = """
import json, os, select, shutil, sys, time
SILENT_SECONDS = 120  # longer than NFS and sshfs cache a folder's listing
order = json.loads(sys.stdin.readline())
if order["uid"] != os.getuid():
    os.initgroups(order["account"], order["gid"])
    os.setgid(order["gid"])
    os.setuid(order["uid"])

def has_been_let_go(seconds):
    return bool(select.select([sys.stdin], [], [], seconds)[0])

def say(word):
    os.write(1, word.encode() + b"\\n")

writable = [folder for folder in order["folders"] if os.path.isdir(folder) and os.access(folder, os.W_OK)]
if not writable:
    say("taken")
    sys.exit()
turn = os.path.join(writable[0], ".provision-turn")
heard, since = None, time.monotonic()
while True:
    try:
        os.mkdir(turn)
        break
    except FileExistsError:
        pass
    try:
        beats = os.listdir(turn)
        if heard is None:
            say("waiting")
        if beats != heard:
            heard, since = beats, time.monotonic()
        elif time.monotonic() - since > SILENT_SECONDS:
            # Only one of those that wait can remove this very file.
            for name in beats:
                os.remove(os.path.join(turn, name))
            os.rmdir(turn)
    except FileNotFoundError:
        pass
    if has_been_let_go(0.5):
        sys.exit()

try:
    count = 0
    beat = os.path.join(turn, "{}-{}-".format(os.uname().nodename, os.getpid()))
    open(beat + "0", "w").close()
    say("taken")
    while not has_been_let_go(3):
        os.rename(beat + str(count), beat + str(count + 1))
        count += 1
finally:
    shutil.rmtree(turn, ignore_errors=True)
"""

_keepers = []  # type: list[Any]


def take_turn(emit: Callable[[Any], None], user: str, mount: str, path: str) -> None:
    """The turn is taken in the highest folder, from the mount down to the path, that the account may write to."""
    folders = []  # type: list[str]
    while path.startswith(mount):
        path = os.path.dirname(path)
        folders.insert(0, path)
        if path == "/":
            break
    entry = account_entry(user)
    order = {"account": user, "uid": entry.pw_uid, "gid": entry.pw_gid, "folders": folders}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}  # type: Any
    keeper = subprocess.Popen([sys.executable, "-I", "-S", "-c", KEEPER], start_new_session=True, **pipes)  # type: Any
    keeper.stdin.write(json.dumps(order).encode() + b"\n")
    keeper.stdin.flush()
    said = b""
    for said in keeper.stdout:
        if said == b"waiting\n":
            emit({"line": "waiting for another host that is working in " + mount})
        elif said == b"taken\n":
            _keepers.append(keeper)
            jobs.turns.append(keeper.stdin.fileno())
            return
    raise Failure("cannot take a turn at {}: {}".format(mount, said.decode(errors="replace").strip()))


def end_turn(emit: Callable[[Any], None]) -> None:
    keeper = _keepers.pop()
    jobs.turns.remove(keeper.stdin.fileno())
    keeper.stdin.close()
    keeper.wait()
