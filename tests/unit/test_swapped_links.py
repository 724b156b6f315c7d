"""Root works in a folder whose account swaps things for links at the worst moment. Root's files stay untouched."""

import base64
import os
import shutil
import stat
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.project import CHECKOUT

ACCOUNT = 54321
# Runs as root. An audit hook makes the account's move just before the Nth call on the file system, for every N.
TRIALS = "from tests.unit.test_swapped_links import run_trials; import sys; run_trials(sys.argv[1])"
CONTENT = base64.b64encode(b"new").decode()
WIDE = {"mode": 0o666, "owner": str(ACCOUNT)}
OPERATIONS = {
    "write": lambda own: ("write", {"path": f"{own}/file", "content": CONTENT, "attributes": WIDE}),
    "backup": lambda own: ("write", {"path": f"{own}/file", "content": CONTENT, "backup": f"{own}/file~"}),
    "copy": lambda own: ("write", {"path": f"{own}/../copy", "source": f"{own}/file"}),
    "attributes": lambda own: ("set_attributes", {"path": f"{own}/file", **WIDE}),
    "folder": lambda own: ("make_directory", {"path": f"{own}/new/deeper", **WIDE}),
    "touch": lambda own: ("touch", {"path": f"{own}/new"}),
    "link": lambda own: ("link", {"path": f"{own}/file", "target": "x"}),
    "remove": lambda own: ("remove", {"path": f"{own}/file"}),
    "read": lambda own: ("describe", {"path": f"{own}/file", "follow": True, "content": 100}),
    "unpack": lambda own: ("unpack", {"path": f"{own}/../../bundle.tar", "folder": str(own), "keep_owners": True}),
}


def lay_out(top):
    for folder in ("roots", "home", "home/own"):
        (top / folder).mkdir()
    (top / "roots/file").write_text("secret")
    (top / "roots/file").chmod(0o600)
    (top / "home/own/file").write_text("old")
    for path in ("home", "home/own", "home/own/file"):
        os.chown(top / path, ACCOUNT, ACCOUNT)
    with tarfile.open(top / "bundle.tar", "w") as archive:
        archive.add(top / "home/own/file", "file")


def plant(link, target):
    link.symlink_to(target)
    os.lchown(link, ACCOUNT, ACCOUNT)


def swap_the_folder(top):
    (top / "home/own").rename(top / "home/aside")
    plant(top / "home/own", top / "roots")


def swap_every_name(top):
    for path in {*(top / "home/own").iterdir(), top / "home/own/file~"}:
        if os.path.lexists(path):
            path.rename(top / "home" / f"aside-{path.name}")
        plant(path, top / "roots/file")


def roots_files(top):
    paths = [top / "roots", *sorted((top / "roots").iterdir())]
    return [(path, path.lstat().st_mode, path.lstat().st_uid, path.lstat().st_ctime_ns) for path in paths]


def run_trials(name):
    from provision.remote import agent

    due = {"calls": -1}

    def before_a_call(event, arguments):
        if event == "open" or event.startswith(("os.", "shutil.")):
            due["calls"] -= 1
            if due["calls"] == 0:
                due["move"]()

    agent.operation("unpack")
    sys.addaudithook(before_a_call)
    for move in (swap_the_folder, swap_every_name):
        for moment in range(1, 500):
            top = Path(tempfile.mkdtemp())
            try:
                lay_out(top)
                before = roots_files(top)
                operation, arguments = OPERATIONS[name](top / "home/own")
                due.update(move=lambda move=move, top=top: move(top), calls=moment)
                outcome = agent.attempt(agent.guarded, operation, arguments)
                was_disturbed, due["calls"] = due["calls"] <= 0, -1
                where = f"{move.__name__} before call {moment}"
                assert roots_files(top) == before, f"root's files were changed: {where}"
                assert base64.b64encode(b"secret").decode() not in str(outcome), f"root's file was read: {where}"
                for path in (top / "home").rglob("*"):
                    if stat.S_ISREG(path.lstat().st_mode):
                        assert path.read_text() != "secret", f"root's file was copied: {where}"
            finally:
                shutil.rmtree(top)
            if not was_disturbed:
                assert moment > 1 and "error" not in outcome, outcome
                break


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_account_cannot_redirect_root_by_swapping_a_link(operation):
    search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(CHECKOUT)]))
    as_root = ["sudo"] if os.getuid() else []
    command = [*as_root, "env", f"PYTHONPATH={search}", sys.executable, "-B", "-c", TRIALS, operation]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-600:]
