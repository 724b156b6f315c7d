"""Root works in a folder whose account swaps things for links at the worst moment. Root's files stay untouched.

Each trial runs one operation in a new temporary folder. An audit hook makes the account's move just before the Nth call
on the file system, and there is a trial for every N.
"""

import base64
import itertools
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from provision.remote import agent
from tests.project import CHECKOUT

ACCOUNT = 54321
MOST_CALLS = 500
SECRET = "secret"
# The trials need root, and an audit hook cannot be removed, so they run in a process of their own.
RUN_TRIALS = "from tests.unit.test_swapped_links import run_trials; import sys; run_trials(sys.argv[1])"


def calls_in(own):
    """Return each call to try, by name. `own` is the account's folder."""
    file = f"{own}/file"
    content = base64.b64encode(b"new").decode()
    give_away = {"mode": 0o666, "owner": str(ACCOUNT)}

    def call(op, module="files", **args):
        return {"module": module, "op": op, "args": args}

    return {
        "write": call("write", path=file, content=content, attributes=give_away),
        "backup": call("write", path=file, content=content, backup=f"{file}~"),
        "copy": call("write", path=f"{own}/../copy", source=file),
        "attributes": call("set_attributes", path=file, **give_away),
        "folder": call("make_directory", path=f"{own}/new/deeper", **give_away),
        "touch": call("touch", path=f"{own}/new"),
        "link": call("link", path=file, target="x"),
        "remove": call("remove", path=file),
        "read": call("describe", path=file, follow=True, content=100),
        "unpack": call("unpack", "archives", path=f"{own}/../../bundle.tar", folder=str(own), keep_owners=True),
    }


def lay_out(top):
    """Make root's folder with a private file, the account's home with a file of the same name, and an archive."""
    for folder in ("roots", "home", "home/own"):
        (top / folder).mkdir()
    (top / "roots/file").write_text(SECRET)
    (top / "roots/file").chmod(0o600)
    (top / "home/own/file").write_text("old")
    for path in ("home", "home/own", "home/own/file"):
        os.chown(top / path, ACCOUNT, ACCOUNT)
    with tarfile.open(top / "bundle.tar", "w") as archive:
        archive.add(top / "home/own/file", "file")


def make_accounts_link(link, target):
    link.symlink_to(target)
    os.lchown(link, ACCOUNT, ACCOUNT)


def swap_the_folder(top):
    (top / "home/own").rename(top / "home/aside")
    make_accounts_link(top / "home/own", top / "roots")


def swap_every_name(top):
    paths = set((top / "home/own").iterdir())
    paths.add(top / "home/own/file~")
    for path in paths:
        if os.path.lexists(path):
            path.rename(top / "home" / f"aside-{path.name}")
        make_accounts_link(path, top / "roots/file")


def state_of_roots_files(top):
    state = {}
    for path in [top / "roots", *(top / "roots").iterdir()]:
        status = path.lstat()
        state[path] = (status.st_mode, status.st_uid, status.st_ctime_ns)
    return state


class MoveTimer:
    """An audit hook that makes a move just before a chosen call on the file system."""

    def __init__(self):
        self.move = None  # None once it has been made
        self.calls_to_go = 0

    def start(self, move, call_number):
        self.calls_to_go = call_number
        self.move = move

    def stop(self):
        """Return whether the move was made."""
        was_made = self.move is None
        self.move = None
        return was_made

    def __call__(self, event, arguments):
        is_file_system_call = event == "open" or event.startswith(("os.", "shutil."))
        if self.move is None or not is_file_system_call:
            return
        self.calls_to_go -= 1
        if self.calls_to_go == 0:
            move = self.move
            self.move = None  # first, since the move's own calls come here too
            move()


def run_trial(timer, name, move, call_number):
    """Check root's files after one operation. Return whether it made enough calls for the move to happen."""
    top = Path(tempfile.mkdtemp())
    try:
        lay_out(top)
        before = state_of_roots_files(top)
        call = calls_in(top / "home/own")[name]

        timer.start(lambda: move(top), call_number)
        outcome = agent.attempt(agent.run_with_link_check, call)
        was_disturbed = timer.stop()

        trial = f"{move.__name__} before call {call_number}"
        assert state_of_roots_files(top) == before, f"root's files were changed: {trial}"
        assert base64.b64encode(SECRET.encode()).decode() not in str(outcome), f"root's file was read: {trial}"
        for path in (top / "home").rglob("*"):
            if stat.S_ISREG(path.lstat().st_mode):
                assert path.read_text() != SECRET, f"root's file was copied: {trial}"
        if not was_disturbed:
            assert "error" not in outcome, outcome
        return was_disturbed
    finally:
        shutil.rmtree(top)


def run_trials(name):
    agent.load("archives")  # so that the import's own calls are not counted
    timer = MoveTimer()
    sys.addaudithook(timer)
    for move in (swap_the_folder, swap_every_name):
        for call_number in itertools.count(1):
            assert call_number < MOST_CALLS
            if not run_trial(timer, name, move, call_number):
                break
        assert call_number > 1, "the hook saw no call"


@pytest.mark.parametrize("name", calls_in("/anywhere"))
def test_an_account_cannot_redirect_root_by_swapping_a_link(name):
    python_path = str(CHECKOUT)
    if os.environ.get("PYTHONPATH"):
        python_path = os.environ["PYTHONPATH"] + os.pathsep + python_path
    command = ["env", f"PYTHONPATH={python_path}", sys.executable, "-B", "-c", RUN_TRIALS, name]
    if os.getuid() != 0:
        command = ["sudo", *command]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr[-600:]
