"""The `pip` task."""

import pytest

from tests.simulated.host import Output
from tests.simulated.python_envs import SYSTEM_PREFIX, Conda, Pip
from tests.simulated.web import Web

ENV = "/home/lab/work"


@pytest.fixture
def pip(lab):
    """A pip, and an empty env for it."""
    lab.variables(ansible_become=False)
    simulated = Pip(lab.box, Web(lab.box))
    simulated.make_env(ENV)
    return simulated


def declare(lab, **arguments):
    lab.role([{"pip": {"virtualenv": ENV, **arguments}}])


def pip_runs(lab):
    """Return the arguments of each run of pip that changed something."""
    return [job.partition(" -m pip ")[2] for job in lab.box.jobs]


def test_a_missing_virtualenv_is_made(lab, pip, snapshot):
    declare(lab, virtualenv="/home/lab/new", name="idna", version="3.6")
    assert lab.plan() == snapshot
    lab.converge()
    assert pip.installed("/home/lab/new") == {"idna": "3.6"}


def test_an_upgrade_names_the_old_version_and_an_edited_file(lab, pip, snapshot):
    pip.add(ENV, "idna", "3.6")
    pip.add(ENV, "docopt", "0.6")
    lab.box.write(f"{pip.site(ENV)}/idna.py", "patched")
    declare(lab, name=["idna>=3.7", "docopt", "requests"])
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert pip_runs(lab) == ["install 'idna>=3.7' docopt requests"]


def test_a_lost_dependency_is_installed_again(lab, pip):
    pip.add(ENV, "requests", "2.32")
    declare(lab, name="requests")
    lab.converge()
    assert "idna" in pip.installed(ENV)


def test_upgrade_among_the_extra_args_counts_as_latest(lab, pip):
    pip.add(ENV, "idna", "3.6")
    declare(lab, name="idna", extra_args="--upgrade")
    lab.converge()
    assert pip.installed(ENV)["idna"] != "3.6"


def test_a_pip_with_no_dry_run_reports_a_change_only_if_it_made_one(lab, pip):
    def old_pip(command):
        if "--dry-run" in command.argv:
            return Output(stderr="no such option: --dry-run\n", status=2)
        return "Requirement already satisfied: idna\n"

    pip.add(ENV, "idna", "3.6")
    lab.box.programs[f"{ENV}/bin/python"] = old_pip
    declare(lab, name="idna", state="latest")
    assert lab.apply().summaries() == []
    assert pip_runs(lab) == ["install -U idna"]


def test_latest_asks_pip_whether_there_is_anything_newer(lab, pip):
    pip.add(ENV, "idna", "3.6")
    declare(lab, name="idna", state="latest")
    lab.converge()
    assert pip_runs(lab) == ["install -U idna"]


def test_absent_removes_only_what_is_there(lab, pip):
    pip.add(ENV, "idna", "3.6")
    declare(lab, name=["idna", "docopt"], state="absent")
    lab.converge("--yes")
    assert pip_runs(lab) == ["uninstall -y idna"]


def test_a_requirements_file_with_the_systems_pip(lab, pip):
    lab.box.write("/opt/requirements.txt", "# tools\ndocopt  # for the command line\n")
    lab.role([{"pip": {"requirements": "/opt/requirements.txt"}}])
    assert lab.converge().summaries() == ["pip docopt"]
    assert pip.installed(SYSTEM_PREFIX) == {"docopt": "0.6"}


def test_an_interrupted_run_is_finished(lab, pip):
    pip.add(ENV, "idna", "3.6")
    lab.box.make_folder(f"{ENV}/.provision-tmp")
    declare(lab, name="idna")
    assert lab.converge().summaries() == ["env work: finish an interrupted pip"]


def test_constraints_wheels_and_condas_versions_all_hold(lab, pip):
    conda = Conda(lab.box, pip.web)
    conda.install(ENV, "python=3.12")
    declare(lab, name="requests", constraints=["idna<3.7"], wheels=[pip.url("docopt", "0.6")], from_conda=["python"])
    lab.converge()
    assert pip.constraints == ["idna<3.7", "docopt==0.6"]
    assert pip.installed(ENV) == {"requests": "2.32", "idna": "3.6", "docopt": "0.6"}


def test_what_is_replaced_is_uninstalled_only_after_its_successor_has_been_downloaded(lab, pip):
    pip.add(ENV, "docopt", "0.6")
    declare(lab, first=["idna==9"], replaces=["docopt"])
    lab.apply("--yes", expect=1)
    assert pip.installed(ENV) == {"docopt": "0.6"}

    declare(lab, first=["idna==3.7"], replaces=["docopt"])
    lab.converge("--yes")
    assert pip.installed(ENV) == {"idna": "3.7"}


def test_every_requirement_that_cannot_be_met_is_explained(lab, pip, snapshot):
    pip.publish("modern", ["1.0"], requires_python=">=3.13,<3.15")
    declare(lab, name=["idna==9", "nothing", "modern", "docopt"])
    assert lab.error("apply") == snapshot


def test_with_no_index_a_package_that_pypi_has_is_reported_in_pips_own_words(lab, pip):
    del pip.versions["docopt"]
    declare(lab, name="docopt", extra_args="--no-index --find-links /opt/wheels")
    assert "Could not find a version that satisfies the requirement docopt" in lab.error("apply")


def test_a_lock_is_installed_with_no_solver_and_a_package_that_was_moved_goes_back(lab, pip, snapshot):
    declare(lab, locked=pip.lock(requests="2.32", idna="3.6"))
    lab.converge()
    (run,) = pip_runs(lab)
    assert run.startswith("install --no-deps --no-index") and run.endswith("requests==2.32 idna==3.6")

    pip.add(ENV, "idna", "3.7")
    assert lab.plan() == snapshot
    lab.converge("--yes")
    assert pip.installed(ENV)["idna"] == "3.6"


@pytest.mark.parametrize("fault", ["vanished", "republished", "other hash"])
def test_a_lock_that_cannot_be_followed(lab, pip, snapshot, fault):
    locked = pip.lock(idna="3.6")
    constraints = []
    if fault == "vanished":
        pip.publish("idna", ["2.0", "3.7", "3.8"])
    elif fault == "republished":
        locked["idna"]["sha256"] = "0" * 64
    else:
        constraints = ["idna --hash=sha256:" + "0" * 64]
    declare(lab, locked=locked, constraints=constraints)
    assert lab.error() == snapshot


def test_packages_with_hashes_are_installed_in_a_run_of_their_own(lab, pip):
    declare(lab, name=["idna==3.6", "docopt"], constraints=["idna --hash=sha256:abc"])
    lab.converge()
    with_hashes, the_rest = pip_runs(lab)
    assert with_hashes.startswith("install --no-deps --require-hashes -r ")
    assert the_rest == "install idna==3.6 docopt"


def test_a_download_with_another_hash(lab, pip, snapshot):
    complaint = "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.\n"
    complaint += "    idna==3.6:\n        Expected sha256 abc\n             Got        def\n"
    lab.box.programs["python"] = lambda command: Output(stderr=complaint, status=1)
    lab.box.operations["evict"] = lambda **arguments: False
    declare(lab, name="idna==3.6", constraints=["idna --hash=sha256:abc"])
    assert lab.error("apply") == snapshot


def test_an_env_that_the_task_may_not_make(lab, pip, snapshot):
    declare(lab, virtualenv="/home/lab/missing", virtualenv_command=[], name="idna")
    assert lab.error() == snapshot
