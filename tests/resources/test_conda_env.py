"""The `conda_env` task."""

import pytest

from tests.simulated.host import Output
from tests.simulated.python_envs import CONDA, CONDA_TIPS, ENVS, Conda, Pip
from tests.simulated.web import Web

ENV = f"{ENVS}/work"
SET_ASIDE = f"{ENVS}/.work.provision-old"
BUILDING_MARK = f"{ENVS}/.work.provision-building"


@pytest.fixture
def conda(lab):
    lab.variables(ansible_become=False)
    return Conda(lab.box, Web(lab.box))


def declare(lab, *later_tasks, **arguments):
    task = {"prefix": ENV, "conda": CONDA, "python": "3.11", **arguments}
    lab.role([{"conda_env": task}, *later_tasks])


@pytest.fixture
def env(lab, conda):
    """An env that provision has made, with Python 3.11 and six 1.16."""
    conda.install(ENV, "python=3.11", "pip", "six=1.16")
    lab.box.write(f"{ENV}/.provision", "")


def saved_files(lab):
    return sorted(path.name for path in lab.box.disk.path(f"{ENVS}/.provision-saved").rglob("*") if path.is_file())


def test_an_env_is_made_in_one_solve_with_only_the_tasks_channels(lab, conda, snapshot):
    declare(lab, packages=["six=1.16"], cuda="12.8")
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.jobs == [f"{CONDA} create -y -p {ENV} --override-channels -c conda-forge python=3.11 pip six=1.16"]
    assert [command.env["CONDA_OVERRIDE_CUDA"] for command in lab.box.commands if command.is_job] == ["12.8"]


def test_condas_tips_go_to_the_log_and_are_not_shown(lab, conda):
    declare(lab)
    shown = lab.run("apply", "-v").err
    assert "Solving environment" in shown
    for tip in CONDA_TIPS.splitlines():
        assert tip.strip() not in shown
        assert tip in lab.logs()


def test_an_upgrade_holds_python_and_saves_an_edited_file(lab, conda, env, snapshot):
    lab.box.write(f"{ENV}/bin/six", "patched")
    declare(lab, packages=["six=1.17", "tomli"])
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert lab.box.jobs[-1].endswith("conda-forge python=3.11.9 six=1.17 tomli")
    assert saved_files(lab) == ["six"]


def test_optional_packages_that_conda_lacks_are_left_for_pip(lab, conda):
    declare(lab, optional=["tomli", "docopt", "jax[cuda12]"])
    assert "left for pip: docopt" in lab.run("apply", "-v").err
    assert set(conda.installed(ENV)) == {"python", "pip", "tomli"}


def test_every_missing_package_is_named_and_no_half_made_env_is_left(lab, conda, snapshot):
    declare(lab, packages=["nothing", "six=1.16.0=gone_0"])
    assert lab.error("apply") == snapshot
    assert not lab.box.has(ENV) and not lab.box.has(BUILDING_MARK)


def test_a_conflict_is_reported_in_the_solvers_words(lab, conda, snapshot):
    complaint = "LibMambaUnsatisfiableError: Encountered problems while solving:\n  - nothing provides __cuda\n"
    lab.box.programs["conda"] = lambda command: Output("Collecting package metadata\n", complaint, 1)
    declare(lab)
    assert lab.error("apply") == snapshot


def test_a_rebuild_carries_over_peoples_packages_and_files(lab, conda, env, snapshot):
    pip = Pip(lab.box, conda.web)
    pip.add(ENV, "idna", "3.6")
    pip.add(ENV, "private", "1.0")
    lab.box.write(f"{ENV}/model.ckpt", "weights")
    lab.box.write(f"{pip.site(ENV)}/helper.py", "code")
    declare(lab, python="3.12")
    assert lab.plan() == snapshot

    warnings = lab.converge("--yes").host()["warnings"]
    assert conda.installed(ENV) == {"python": "3.12.4", "pip": "25.0", "six": "1.16.0"}
    assert pip.installed(ENV) == {"idna": "3.6"}
    assert "these do not fit the rebuilt env work, and were left out: private 1.0 (pip)" in warnings
    assert lab.box.read(f"{ENV}/model.ckpt") == "weights"
    assert saved_files(lab) == ["helper.py"]
    assert not lab.box.has(SET_ASIDE)


def test_the_old_env_is_put_back_when_the_rebuilt_one_fails_its_check(lab, conda, env):
    lab.box.write(f"{ENV}/model.ckpt", "weights")
    declare(lab, {"check": {"argv": ["false", ENV]}}, python="3.12")
    assert "the env work was put back as it was" in lab.error("apply", "--yes")
    assert conda.installed(ENV)["python"] == "3.11.9"
    assert lab.box.read(f"{ENV}/model.ckpt") == "weights"


def test_removing_an_env_names_what_is_lost_and_saves_peoples_files(lab, env, snapshot):
    lab.box.write(f"{ENV}/model.ckpt", "weights")
    declare(lab, state="absent")
    assert lab.plan() == snapshot
    lab.converge("--yes")
    assert not lab.box.has(ENV)
    assert saved_files(lab) == ["model.ckpt"]


@pytest.mark.parametrize(
    ("python", "is_new_env_whole", "summary"),
    [
        ("3.11", False, "env work: put back the env that an unfinished rebuild set aside"),
        ("3.11", True, "env work: put back the env that an unfinished rebuild set aside"),
        ("3.12", False, "env work: rebuild (Python 3.11 -> 3.12): python=3.12, pip"),
        ("3.12", True, "env work: finish an interrupted rebuild"),
    ],
)
def test_an_interrupted_rebuild_is_finished_or_called_off(lab, conda, env, python, is_new_env_whole, summary):
    lab.box.write(f"{ENV}/model.ckpt", "weights")
    lab.box.disk.path(ENV).rename(lab.box.disk.path(SET_ASIDE))
    lab.box.write(BUILDING_MARK, "")
    lab.box.make_folder(ENV)
    if is_new_env_whole:
        conda.install(ENV, "python=3.12", "pip", command=f"{CONDA} create -y -p {ENV} --override-channels")
    declare(lab, python=python)
    assert lab.converge("--yes").summaries() == [summary]
    installed = conda.installed(ENV)
    assert installed["python"].startswith(python) and installed["six"] == "1.16.0"
    assert lab.box.read(f"{ENV}/model.ckpt") == "weights"


def test_an_env_made_by_hand_during_an_unfinished_rebuild_is_not_touched(lab, conda, env, snapshot):
    lab.box.disk.path(ENV).rename(lab.box.disk.path(SET_ASIDE))
    conda.install(ENV, "python=3.12")
    declare(lab)
    assert lab.error() == snapshot


def test_a_folder_that_is_not_an_env_is_not_touched(lab, conda, snapshot):
    lab.box.write(f"{ENV}/thesis.tex", "")
    declare(lab)
    assert lab.error() == snapshot


def test_a_lock_is_installed_with_no_solver_and_a_package_that_was_moved_goes_back(lab, conda, snapshot):
    declare(lab, locked=conda.lock(six="1.16.0", pip="25.0", python="3.11.9"), declared=["six"])
    lab.converge()
    assert "--file" in lab.box.jobs[0] and len(lab.box.jobs) == 1
    assert lab.box.read(f"{ENV}/conda-meta/history").endswith("# update specs: ['python=3.11', 'six']\n")

    conda.install(ENV, "six=1.17")
    assert lab.plan() == snapshot
    lab.converge("--yes")
    assert conda.installed(ENV)["six"] == "1.16.0"


@pytest.mark.parametrize("fault", ["vanished", "republished", "incomplete", "terms of service"])
def test_a_lock_that_cannot_be_followed(lab, conda, snapshot, fault):
    locked = conda.lock(python="3.11.9", six="1.16.0")
    if fault == "vanished":
        del conda.web.files[locked["six"]["url"]]
    elif fault == "republished":
        locked["six"]["sha256"] = "0" * 8
    elif fault == "incomplete":
        conda.depends["python"] = ["openssl >=3"]
    else:
        locked["six"]["url"] = "https://repo.anaconda.com/pkgs/main/noarch/six-1.16.0-0.conda"
    declare(lab, locked=locked)
    assert lab.error("apply") == snapshot
    assert not lab.box.has(ENV)


def test_a_saved_plan_does_not_cover_a_file_that_was_added_to_the_env_since(lab, env):
    declare(lab, python="3.12")
    lab.plan("--out", "saved")
    lab.box.write(f"{ENV}/model.ckpt", "weights")
    assert "would now do something else" in lab.run("apply", "--yes", inventory="saved", expect=2).err
    assert lab.box.jobs == []
