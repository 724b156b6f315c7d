"""Which of an env's files are ours, and that no interruption of a move loses one that is not."""

import hashlib
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from provision.remote import env_moves, kept, saved
from provision.remote.env_files import peoples_files
from provision.remote.env_places import is_ours, set_aside
from provision.remote.envs import processes_in

SITE = "lib/python3.11/site-packages"
PEOPLES_FILES = {
    "p.ckpt",
    "src/op/op.cu",
    "conda-meta/pinned",
    "conda-meta/results.json",
    "etc/conda/activate.d/mine.sh",
    f"{SITE}/helper.py",
}
PATCHED_FILE = f"{SITE}/six.py"
PATCH = "a patch"
ALL_WORK = PEOPLES_FILES | {PATCH}
# Each piece of people's work starts with this, so that it can be found wherever it ends up.
WORK_PREFIX = "work: "


@pytest.fixture(autouse=True)
def own_index(monkeypatch, tmp_path):
    """Keep the list of saved folders out of the real home."""
    monkeypatch.setattr(saved, "_index", lambda: str(tmp_path / "index"))


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def make_env(root, python="3.11"):
    """Make a conda env with one package of two files, and some bytecode."""
    site = f"lib/python{python}/site-packages"
    names = ["bin/python", f"{site}/six.py"]
    for name in names:
        write(root, name, python)
    digest = hashlib.sha256(python.encode()).hexdigest()
    paths = [{"_path": name, "sha256": digest} for name in names]
    record = {"name": "python", "files": names, "paths_data": {"paths": paths}}
    write(root, f"conda-meta/python-{python}.0-0.json", json.dumps(record))
    write(root, "conda-meta/history", "==> then <==\n+python\n")
    write(root, f"{site}/__pycache__/six.cpython-311.pyc", "")


def work_in(root):
    """Leave people's own files in an env, and edit one of the package's."""
    for name in PEOPLES_FILES:
        write(root, name, WORK_PREFIX + name)
    write(root, PATCHED_FILE, WORK_PREFIX + PATCH)


def work_left_in(folder):
    """Return the pieces of work that are anywhere below a folder. Kept copies do not count, since they expire."""
    work = set()
    for path in folder.rglob("*"):
        if not path.is_file() or ".provision-kept" in path.parts:
            continue
        text = path.read_text()
        if text.startswith(WORK_PREFIX):
            work.add(text.removeprefix(WORK_PREFIX))
    return work


def copy_of(env):
    return Path(env).parent / ".provision-kept/record/work"


def test_files_are_told_apart_by_the_records_whatever_their_age(tmp_path):
    make_env(tmp_path)
    work_in(tmp_path)
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    os.utime(tmp_path / "bin/python")

    found = peoples_files(str(tmp_path))

    # A folder in which no package has a file is named as a whole.
    assert set(found["foreign"]) == (PEOPLES_FILES - {"src/op/op.cu"}) | {"src/"}
    assert found["edited"] == [PATCHED_FILE]


def test_an_env_that_holds_nobodys_work_leaves_nothing(tmp_path):
    make_env(tmp_path / "envs/work")

    saved_folders = env_moves.remove_env(str(tmp_path / "envs/work"))

    assert saved_folders == []
    assert list((tmp_path / "envs").iterdir()) == []


def test_an_expiring_copy_gives_up_what_only_it_has(tmp_path):
    env = tmp_path / "envs/work"
    record_folder = copy_of(env).parent
    make_env(env)
    work_in(env)
    kept.keep_env(str(env), str(copy_of(env)))
    (env / PATCHED_FILE).unlink()  # as an upgrade of its package does

    (saved_folder,) = kept.forget(str(record_folder))

    assert not record_folder.exists()
    assert work_left_in(Path(saved_folder)) == {PATCH}


def rebuild(env):
    env_moves.begin_env(env, is_rebuild=os.path.exists(env) or os.path.exists(set_aside(env)))
    make_env(Path(env), "3.12")
    env_moves.mark_env(env)
    env_moves.carry_into_env(env)


def rebuild_and_keep(env):
    rebuild(env)
    env_moves.drop_predecessor(env)


def rebuild_and_undo(env):
    rebuild(env)
    env_moves.put_env_back(env)


def roll_back(env):
    if copy_of(env).exists():
        env_moves.restore_env(env, str(copy_of(env)), was_interrupted=False)
    env_moves.put_env_back(env)
    env_moves.clear_leftover(env)


@pytest.mark.parametrize("move", [rebuild_and_keep, rebuild_and_undo, roll_back])
@pytest.mark.parametrize("folder", [".", "etc", "etc/conda/activate.d", "conda-meta", "src"])
@pytest.mark.parametrize("mode", [0o700, 0o750])
def test_a_file_that_is_private_through_its_folder_stays_private(tmp_path, move, folder, mode):
    env = tmp_path / "envs/work"
    make_env(env)
    kept.keep_env(str(env), str(copy_of(env)))
    work_in(env)
    (env / folder).chmod(mode)

    move(str(env))

    assert (env / folder).stat().st_mode & 0o777 == mode
    assert (env / "bin").stat().st_mode & 0o055 == 0o055  # other folders stay open


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("conda create -y -p /envs/work --override-channels -c conda-forge python=3.11", True),
        ("conda create -n mine --clone work", False),
        ("conda create --clo=work -n mine", False),
    ],
)
def test_a_clone_of_our_env_is_not_ours(tmp_path, command, expected):
    write(tmp_path, ".provision", "{}")
    write(tmp_path, "conda-meta/history", f"==> then <==\n# cmd: {command}\n+python\n")
    assert is_ours(str(tmp_path)) == expected


def test_a_job_in_a_virtualenv_uses_the_env_that_it_was_made_from(tmp_path):
    write(tmp_path, "venv/pyvenv.cfg", f"home = {tmp_path}/envs/work/bin\n")
    (tmp_path / "venv/bin").mkdir()
    program = shutil.copy(shutil.which("cat"), tmp_path / "venv/bin/python")
    with subprocess.Popen([program], stdin=subprocess.PIPE) as job:
        assert [process["pid"] for process in processes_in(str(tmp_path / "envs/work"))] == [job.pid]
        assert processes_in(str(tmp_path / "envs/wor")) == []


class PowerCut(BaseException):
    """It is not an Exception, so that the code under test cannot catch it."""


@contextmanager
def power_cut_after(steps, monkeypatch):
    """Let this many renames and removals happen in the block, and raise PowerCut at every later one."""
    steps_left = steps

    def counted(real_function):
        def step(*arguments, **options):
            nonlocal steps_left
            if steps_left == 0:
                raise PowerCut
            steps_left -= 1
            return real_function(*arguments, **options)

        return step

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", counted(os.rename))
        patch.setattr(os, "remove", counted(os.remove))
        patch.setattr(os, "rmdir", counted(os.rmdir))
        yield


@pytest.mark.parametrize("move", [rebuild_and_keep, rebuild_and_undo, roll_back, env_moves.remove_env])
def test_a_move_that_is_cut_off_at_any_point_loses_nothing_and_can_be_finished(tmp_path, monkeypatch, move):
    envs = tmp_path / "envs"
    env = envs / "work"
    for steps in range(200):
        shutil.rmtree(envs, ignore_errors=True)
        make_env(env)
        kept.keep_env(str(env), str(copy_of(env)))
        (env / PATCHED_FILE).unlink()  # so that the patch does not reach the copy through a hard link
        work_in(env)

        try:
            with power_cut_after(steps, monkeypatch):
                move(str(env))
        except PowerCut:
            pass
        else:
            break
        assert work_left_in(envs) == ALL_WORK

        move(str(env))
        assert work_left_in(envs) == ALL_WORK
        assert list(envs.glob(".work.*")) == []
        if move is not env_moves.remove_env:
            assert (env / "src/op/op.cu").exists()
    assert 5 < steps < 199  # it was really cut off, and in the end it ran through
