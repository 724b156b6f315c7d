"""The `check` task."""

import pytest

from tests.simulated.host import Output
from tests.simulated.python_envs import ENVS, Conda, Pip
from tests.simulated.web import Web

ENV = f"{ENVS}/work"


def findings(lab, **arguments):
    """Return the status and the text of what a check with these arguments finds."""
    lab.role([{"name": "It works", "check": arguments}])
    checks = lab.run("verify", "--json", expect=None).host()["checks"]
    return [f"{check['status']}: {check['text']}" for check in checks]


@pytest.mark.parametrize(
    ("expect", "finding"), [(r"CUDA 12\.\d", "ok: It works"), ("CUDA 13", "failed: It works: the output is: CUDA 12.8")]
)
def test_a_commands_output_must_match(lab, expect, finding):
    assert findings(lab, argv=["echo", "CUDA 12.8"], expect=expect) == [finding]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (Output("noise\nok: one\nskipped: two\n"), ["ok: one", "skipped: two"]),
        (Output("ok: one\n", "Killed\n", 137), ["ok: one", "failed: It works: exit status 137: ok: one | Killed"]),
        (Output("noise\n"), ["failed: It works: the script reported nothing: noise"]),
    ],
)
def test_a_script_reports_line_by_line(lab, output, expected):
    lab.write("roles/mine/files/probe.py", "print()")
    lab.box.programs["python3"] = lambda command: output
    assert findings(lab, script="probe.py") == expected


def test_an_unproven_check_leaves_the_host_not_verified(lab):
    lab.write("roles/mine/files/probe.py", "print()")
    lab.box.programs["python3"] = lambda command: "unproven: the card is busy\n"
    lab.role([{"check": {"script": "probe.py"}}])
    assert "not verified" in lab.run("verify", expect=3).out


def test_a_shell_that_never_gets_to_the_check_does_not_pass_it(lab, snapshot):
    lab.box.programs["bash"] = lambda command: ""
    assert findings(lab, argv=["nvcc", "-V"], shell="ssh", conda_env="work") == snapshot
    shell_text = lab.box.commands[-1].argv[-1]
    assert "; conda activate work && " in shell_text and shell_text.endswith(" && nvcc -V")


@pytest.fixture
def pip(lab):
    """A pip, and an env that has Python 3.11, six 1.16 from conda and requests from pip, but not its dependency."""
    web = Web(lab.box)
    Conda(lab.box, web).install(ENV, "python=3.11", "six=1.16")
    simulated = Pip(lab.box, web)
    simulated.add(ENV, "requests", "2.32", extras=["socks"])
    return simulated


def package_findings(lab, **wanted):
    nothing = {"conda": [], "pip": [], "frameworks": [], "locked": [], "without": []}
    return findings(lab, packages={"prefix": ENV, **nothing, **wanted})


def test_other_versions_missing_packages_and_lost_dependencies_are_all_named(lab, pip, snapshot):
    assert package_findings(lab, conda=["six=1.17", "tomli"], pip=["requests>=3", "docopt"]) == snapshot


def test_a_dependency_that_the_lock_lacks_fails_unless_the_env_is_known_to_do_without(lab, pip, snapshot):
    assert package_findings(lab, pip=["requests"], locked=["requests"]) == snapshot
    (finding,) = package_findings(lab, pip=["requests"], locked=["requests"], without=["idna"])
    assert finding.startswith("ok: ")


def test_a_dependency_that_has_lost_its_files(lab, pip, snapshot):
    pip.add(ENV, "idna", "3.7")
    lab.box.disk.path(f"{pip.site(ENV)}/idna.py").unlink()
    assert package_findings(lab, pip=["requests"]) == snapshot


def test_an_extra_that_does_not_exist_is_pointed_out(lab, pip, snapshot):
    pip.add(ENV, "idna", "3.7")
    assert package_findings(lab, pip=["requests[socks,sokcs]"]) == snapshot
