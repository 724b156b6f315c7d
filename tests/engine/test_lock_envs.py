"""What `lock` and `capture` record of envs."""

import json

import pytest
import yaml

from provision.lockfile.format import parse_lock
from tests.simulated.apt import SimulatedApt
from tests.simulated.python_envs import Conda, Pip
from tests.simulated.web import Web

MINIFORGE = "/home/lab/miniforge3"
ENV = f"{MINIFORGE}/envs/work"


@pytest.fixture
def pip(lab):
    """A host whose account has made the env `work` by hand, with six from conda."""
    web = Web(lab.box)
    conda = Conda(lab.box, web)
    for program in ("bin/conda", "condabin/conda"):
        lab.box.write(f"{MINIFORGE}/{program}", "", mode=0o755)
    conda.install(MINIFORGE, "python=3.12")
    conda.install(ENV, "python=3.11", "pip", "six=1.16")
    return Pip(lab.box, web)


def declare(lab, **envs):
    lab.variables(roles=["conda", "frameworks"], envs=envs)


def locked_env(lab, name, file="inventory.lock"):
    return parse_lock((lab.folder / file).read_text(), file)["box"].env(name)


def test_an_env_that_the_host_lacks_is_built_on_trial_and_thrown_away(lab, pip):
    declare(lab, new={"python": "3.11", "pip": ["docopt"]})
    progress = lab.run("lock", "-v").err
    assert "building a trial copy of the env new" in progress and "Install" not in progress
    assert locked_env(lab, "new").pip == pip.lock(docopt="0.6")
    assert not list(lab.box.disk.path("/home/lab").rglob("new"))


def test_packages_that_cannot_be_installed_again_are_left_out_with_the_reason(lab, pip):
    for name, version in (("idna", "3.6"), ("unpublished", "1.0"), ("mine", "1.0")):
        pip.add(ENV, name, version)
    origin = {"url": "file:///home/lab/mine", "dir_info": {"editable": True}}
    lab.box.write(f"{pip.site(ENV)}/mine-1.0.dist-info/direct_url.json", json.dumps(origin))
    declare(lab, work={"python": "3.11"})
    output = lab.run("lock").out
    assert "mine, since it is an editable install" in output
    assert "unpublished, since no index has its version 1.0" in output
    assert locked_env(lab, "work").pip == pip.lock(idna="3.6")


def test_capture_names_what_was_asked_for_and_locks_the_versions(lab, pip):
    SimulatedApt(lab.box)
    lab.box.programs["apt-mark"] = lambda command: ""
    lab.box.programs["dpkg-query"] = lambda command: ""
    lab.run("capture", "-o", "captured.yaml", inventory="box")
    inventory = yaml.safe_load((lab.folder / "captured.yaml").read_text())
    assert inventory["captured"]["vars"]["envs"] == {"work": {"python": 3.11, "conda": ["six"], "adopt": True}}
    assert locked_env(lab, "work", "captured.lock").installed.conda["six"] == ("1.16.0", "0")
