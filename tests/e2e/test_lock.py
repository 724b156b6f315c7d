"""Locks that the inventory, the sources or the hardware have left behind. The tests run in order."""

import re
from types import SimpleNamespace

import pytest

from tests.e2e import ballast, readings
from tests.e2e.conftest import Box
from tests.project import Project

ENV = {"python": 3.11, "torch": 2.5, "conda": ["six"], "pip": ["ballast"]}


@pytest.fixture(scope="module")
def lab(sandbox, tmp_path_factory):
    sandbox.add("box")
    project = Project(tmp_path_factory.mktemp("lock"), sandbox.ssh_config)
    ballast.publish(sandbox, {"1.0": 1})
    project.inventory("box", envs={"work": ENV})
    project.run("lock")
    lock = project.folder / "inventory.lock"
    yield SimpleNamespace(host=Box(sandbox, "box"), project=project, lock=lock, text=lock.read_text())
    sandbox.remove("box")


@pytest.fixture(autouse=True)
def as_first_locked(lab, sandbox):
    yield
    lab.lock.write_text(lab.text)
    lab.project.inventory("box", envs={"work": ENV})
    ballast.publish(sandbox, {"1.0": 1})


def test_a_bare_host_is_locked_without_being_set_up_and_its_plan_is_then_exact(lab):
    assert not lab.host.has("/home/lab/miniforge3") and "cuda-keyring" not in readings.packages(lab.host)
    plan = lab.project.run("plan", "--locked", "--json").host()
    assert [change["summary"] for change in plan["changes"] if change["unknown"]] == []
    assert {each["why"].split(";")[0] for each in plan["stack"]} == {"as locked"}
    lab.project.run("lock")
    assert lab.lock.read_text() == lab.text


def test_a_vanished_version_is_reported_with_the_nearest(lab, sandbox):
    ballast.publish(sandbox, {"0.9": 1, "1.0.1": 1, "2.0": 1})
    assert "ballast 1.0; the nearest is 1.0.1" in lab.project.apply(expect=1).err
    lab.lock.write_text(re.sub(r"/six-1\.17\.0-", "/six-1.16.9-", lab.text))
    assert re.search(r"six 1\.16\.9 \S+; the nearest is 1\.16\.0", lab.project.apply(expect=1).err)
    lab.lock.write_text(lab.text.replace("580.178.04", "580.105.08"))
    assert re.search(r"580\.105\.08\S+; the nearest is 580\.178\.04", lab.project.apply(expect=1).err)
    assert "cuda-keyring" not in readings.packages(lab.host)


@pytest.mark.parametrize("package", ["ballast", "cuda-nvcc-12-4"])
def test_a_file_that_was_published_again_is_refused(lab, package):
    lab.lock.write_text(re.sub(rf"(?m)(^ +{package}: .*sha256: '?)\w{{8}}", r"\1abcdef00", lab.text))
    assert "is not the file that was locked" in lab.project.apply(expect=1).err


@pytest.mark.real
def test_other_hardware_and_a_newer_ubuntu_get_an_account_of_what_cannot_stay(lab, sandbox, new_host):
    lab.lock.write_text(lab.text.replace("[box]", "[box, newer]").replace("- box\n", "- box\n  - newer\n"))
    new_host("newer", like="ws-2")
    lab.project.inventory("newer", envs={"work": ENV | {"torch": "latest"}})
    error = lab.project.apply(expect=2).err
    assert "they are for Ubuntu 22.04, x86_64, and this is Ubuntu 24.04" in error
    assert "torch 2.5.1 cannot run on" in error and "CUDA 12.4" in error and "`provision lock`" in error
    lab.project.run("lock")
    stack = lab.project.run("plan", "--locked", "--json").host()["stack"]
    assert stack[0]["after"].startswith("580.178.04") and "2.5.1" not in str(stack)
    assert lab.text.partition("  system:")[2] in lab.lock.read_text()


@pytest.mark.real
def test_a_lost_card_is_an_error(lab, sandbox, new_host):
    lab.lock.write_text(lab.text.replace("- box\n", "- box\n  - empty\n"))
    new_host("empty", gpus=[])
    lab.project.inventory("empty", envs={"work": ENV})
    assert "the lock has a driver" in lab.project.apply(expect=2).err


@pytest.mark.real
def test_an_edit_is_refused_under_locked_and_otherwise_keeps_the_rest_and_is_recorded(lab, sandbox):
    ballast.publish(sandbox, {"1.0": 1, "2.0": 1})
    lab.project.inventory(
        "box", mirror="tuna", envs={"work": ENV | {"conda": ["six", "tqdm"], "pip": ["ballast", "tomli"]}}
    )
    assert "env work differs in conda tqdm, pip tomli" in lab.project.apply("--locked", expect=2).err
    assert lab.project.apply().passed("torch 2.5.1+cu124 on cuda:0")
    assert "ballast==1.0" in lab.host.sh("miniforge3/envs/work/bin/pip freeze")
    lines = set(lab.lock.read_text().splitlines())
    assert set(lab.text.splitlines()) < lines and "tuna" not in "".join(lines)
    assert "tuna" in lab.host.sh("miniforge3/bin/conda list -n work --explicit")
    lab.project.assert_converged("--locked")


@pytest.mark.real
def test_capture_groups_alike_hosts_and_gives_a_bare_one_a_starter(lab, new_host):
    new_host("one"), new_host("two")
    lab.project.run("capture", "one", "two", "-o", "new.yaml", inventory="box")
    groups = lab.project.run("inventory", "--json", inventory="new.yaml").json
    assert [groups[name]["hosts"] for name in ("captured_1", "captured_2")] == [["box"], ["one", "two"]]
    plans = lab.project.run("plan", "--json", inventory="new.yaml").json["hosts"]
    assert any("torch" in each["after"] for each in plans["one"]["stack"])
    assert [change["summary"] for change in plans["box"]["changes"]] == []
