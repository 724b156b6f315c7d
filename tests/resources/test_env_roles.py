"""The bundled `conda` and `frameworks` roles together, on an account that has conda already."""

import pytest

from tests.simulated.python_envs import Conda, Pip
from tests.simulated.web import Web

MINIFORGE = "/home/lab/miniforge3"
HOOK = f"{MINIFORGE}/envs/work/etc/conda/activate.d/provision.sh"


@pytest.fixture
def pip(lab):
    web = Web(lab.box)
    Conda(lab.box, web)
    lab.box.write(f"{MINIFORGE}/bin/conda", "", mode=0o755)
    return Pip(lab.box, web)


def declare(lab, **env):
    lab.variables(roles=["conda", "frameworks"], ansible_become=False, envs={"work": {"python": "3.12", **env}})


def test_only_a_hook_with_a_secret_is_private_and_one_that_is_not_needed_is_removed(lab, pip):
    declare(lab, file="environment.yml")
    for name, mode in (("GREETING", 0o644), ("HF_TOKEN", 0o600)):
        lab.write("environment.yml", {"dependencies": ["pip"], "variables": {name: "hf_abcdefgh"}})
        lab.apply()
        assert lab.box.mode(HOOK) == mode
    declare(lab)
    lab.converge()
    assert not lab.box.has(HOOK)
