"""Which of an env's files are ours, and that no interruption of a move loses one that is not."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from provision.remote import env_moves, kept, saved
from provision.remote.env_files import peoples_files
from provision.remote.env_places import is_ours
from provision.remote.envs import processes_in

SITE = "lib/python3.11/site-packages"
PEOPLES = {"p.ckpt", "src/op/op.cu", "conda-meta/pinned", "etc/conda/activate.d/mine.sh", f"{SITE}/helper.py"}
PEOPLES.add("conda-meta/results.json")


@pytest.fixture(autouse=True)
def own_index(monkeypatch, tmp_path):
    monkeypatch.setattr(saved, "_index", lambda: str(tmp_path / "index"))


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def make_env(root, python="3.11"):
    site = f"lib/python{python}/site-packages"
    paths = []
    for name in ("bin/python", f"{site}/six.py"):
        write(root, name, python)
        paths.append({"_path": name, "sha256": hashlib.sha256(python.encode()).hexdigest()})
    record = {"name": "python", "files": [each["_path"] for each in paths], "paths_data": {"paths": paths}}
    write(root, f"conda-meta/python-{python}.0-0.json", json.dumps(record))
    write(root, "conda-meta/history", "==> then <==\n+python\n")
    write(root, f"{site}/__pycache__/six.cpython-311.pyc", "")


def work_in(root):
    for name in PEOPLES:
        write(root, name, f"work: {name}")
    write(root, f"{SITE}/six.py", "work: a patch")


def work_left_in(folder):
    texts = {path.read_text() for path in folder.rglob("*") if path.is_file() and ".provision-kept" not in path.parts}
    return {text.removeprefix("work: ") for text in texts if text.startswith("work: ")}


def test_files_are_told_apart_by_the_records_whatever_their_age(tmp_path):
    make_env(tmp_path)
    work_in(tmp_path)
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    os.utime(tmp_path / "bin/python")
    found = peoples_files(str(tmp_path))
    assert set(found["foreign"]) == PEOPLES - {"src/op/op.cu"} | {"src/"} and found["edited"] == [f"{SITE}/six.py"]


def test_an_env_that_holds_nobodys_work_leaves_nothing(tmp_path):
    make_env(tmp_path / "envs/work")
    assert env_moves.remove_env(str(tmp_path / "envs/work")) == [] and list((tmp_path / "envs").iterdir()) == []


def test_an_expiring_copy_gives_up_what_only_it_has(tmp_path):
    env, folder = tmp_path / "envs/work", tmp_path / "envs/.provision-kept/record"
    make_env(env)
    work_in(env)
    kept.keep_env(str(env), str(folder / "work"))
    (env / f"{SITE}/six.py").unlink()  # as an upgrade of its package does
    (only,) = kept.forget(str(folder))
    assert not folder.exists() and work_left_in(tmp_path / only) == {"a patch"}


def rebuild(env):
    env_moves.begin_env(env, is_rebuild=os.path.exists(env) or os.path.exists(env_moves.set_aside(env)))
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
    copy = f"{os.path.dirname(env)}/.provision-kept/record/work"
    if os.path.exists(copy):
        env_moves.restore_env(env, copy, was_interrupted=False)
    env_moves.put_env_back(env)
    env_moves.clear_leftover(env)


@pytest.mark.parametrize("move", [rebuild_and_keep, rebuild_and_undo, roll_back])
@pytest.mark.parametrize("folder", [".", "etc", "etc/conda/activate.d", "conda-meta", "src"])
@pytest.mark.parametrize("mode", [0o700, 0o750])
def test_a_file_that_is_private_through_its_folder_stays_private(tmp_path, move, folder, mode):
    env = tmp_path / "envs/work"
    make_env(env)
    kept.keep_env(str(env), str(tmp_path / "envs/.provision-kept/record/work"))
    work_in(env)
    (env / folder).chmod(mode)
    move(str(env))
    assert (env / folder).stat().st_mode & 0o777 == mode and (env / "bin").stat().st_mode & 0o055 == 0o055


@pytest.mark.parametrize(
    "command, expected",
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
        assert [each["pid"] for each in processes_in(str(tmp_path / "envs/work"))] == [job.pid]
        assert processes_in(str(tmp_path / "envs/wor")) == []


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("move", [rebuild_and_keep, rebuild_and_undo, roll_back, env_moves.remove_env])
def test_a_move_that_is_cut_off_at_any_point_loses_nothing_and_can_be_finished(tmp_path, monkeypatch, move):
    def cutting(real):
        def cut_or_do(*arguments, **options):
            budget[0] -= 1
            if budget[0] < 0:
                raise PowerCut
            return real(*arguments, **options)

        return cut_or_do

    envs, budget = tmp_path / "envs", [0]
    for steps in range(200):
        shutil.rmtree(envs, ignore_errors=True)
        make_env(envs / "work")
        kept.keep_env(str(envs / "work"), str(envs / ".provision-kept/record/work"))
        (envs / "work" / SITE / "six.py").unlink()
        work_in(envs / "work")
        budget[0] = steps
        with monkeypatch.context() as patch:
            for name in ("rename", "remove", "rmdir"):
                patch.setattr(os, name, cutting(getattr(os, name)))
            try:
                move(str(envs / "work"))
                break
            except PowerCut:
                pass
        assert work_left_in(envs) == PEOPLES | {"a patch"}
        move(str(envs / "work"))
        assert work_left_in(envs) == PEOPLES | {"a patch"}
        assert not [path for path in envs.iterdir() if path.name.startswith(".work.")]
        assert move is env_moves.remove_env or (envs / "work/src/op/op.cu").exists()
    assert 5 < steps < 199
