"""The lock's format, damaged locks, and what `provision lock` reports."""

from dataclasses import replace

import pytest

from provision.lockfile.format import lock_text, parse_lock
from provision.model.errors import InputError
from provision.model.lock import HostLock, LockedCudnn, LockedDriver, LockedEnv, LockedToolkit
from tests.simulated.host import OS_RELEASE, RTX_4090

DIGEST = "ab" * 32
REMEDY = "restore it from version control, or delete it and run `provision lock`"
ENV = LockedEnv(
    "work",
    asked=("pip six",),
    conda={"python": {"url": "https://conda.example/linux-64/python-3.11.9-h0_0.conda", "sha256": DIGEST}},
    pip={"six": {"version": "1.10", "file": "six-1.10-py3-none-any.whl", "sha256": DIGEST}},
    recorded=("conda python", "pip six"),
    without=("idna",),
)
CUDNN = LockedCudnn("9.1.0", "apt", {"libcudnn9-cuda-12": {"version": "9.1.0.70-1"}})
STACK = HostLock(
    "Ubuntu 24.04, x86_64",
    ("RTX 4090",),
    LockedDriver("550.54.15", "open", "nvidia", {"nvidia-open": {"version": "550.54.15-1", "sha256": DIGEST}}),
    (LockedToolkit("12.10", "network", {"cuda-a": {"version": "1"}, "cuda-b": {"version": "1:2"}}, CUDNN),),
    (ENV, replace(ENV, users=("ann",), without=())),
    {"https://files.example/cudnn.tar.xz": DIGEST},
)
HOSTS = {"a": STACK, "实验室": STACK, "cpu": HostLock("Ubuntu 22.04, x86_64")}
TEXT = lock_text(HOSTS)


def problem_with(text):
    with pytest.raises(InputError) as raised:
        parse_lock(text, "lab.lock")
    return raised.value.problems[0]


def test_alike_hosts_share_a_stack_and_are_read_back_the_same(snapshot):
    assert snapshot == TEXT
    assert parse_lock(TEXT, "lab.lock") == HOSTS


def test_format_1_is_still_read():
    lines = [line for line in TEXT.splitlines(keepends=True) if "count:" not in line]
    assert parse_lock("".join(lines).replace("provision_lock: 2", "provision_lock: 1"), "lab.lock") == HOSTS


def test_a_lock_that_only_lacks_its_last_line_break_is_whole():
    assert parse_lock(TEXT.rstrip("\n"), "lab.lock") == HOSTS


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("      cuda-a: {version: '1'}\n", "", "incomplete, with 1 of the 2 packages"),
        ("modules: open", "modules: closed", "cannot be the value of `modules`"),
        ("modules: open", "module: open", "`module` is not one of its keys"),
        ("    modules: open\n", "", "`modules` is missing"),
        ("cuda-a:", "--force:", "cannot be the value of `a package`"),
        ("  - RTX 4090", "    RTX 4090", "`gpus` must be a list"),
        ("python: {url", "pypy: {url", "the env work has no python"),
        ("- cpu", "- a", "a is in two stacks"),
        ("stacks:", "<<<<<<< HEAD\nstacks:", "unfinished merge"),
        ("provision_lock: 2", "provision_lock: 3", "newer provision"),
        ("provision_lock: 2", "other: 2", "not a lock"),
    ],
)
def test_a_damaged_lock_is_refused(old, new, phrase):
    assert old in TEXT
    assert phrase in problem_with(TEXT.replace(old, new)).message


@pytest.mark.parametrize("last_words", ["# Writ", "changes it.\n", "provision_l", "  syst", "sha256: abab", "'12.1"])
def test_a_truncated_lock_is_reported_as_cut_off(last_words):
    problem = problem_with(TEXT[: TEXT.index(last_words) + len(last_words)])
    assert (problem.message, problem.hint) == ("the lock is cut off", REMEDY)


def test_both_ways_out_of_a_truncated_lock_work(lab, snapshot):
    lab.role([{"command": "true"}])
    lock = lab.folder / "inventory.lock"
    lab.run("lock")
    whole = lock.read_text()
    lock.write_text(whole[: whole.index("system") + 3])
    assert lab.error("lock", expect=2) == snapshot

    lock.write_text(whole)
    lab.run("plan", "--locked")

    lock.unlink()
    lab.run("lock")
    assert lock.read_text() == whole


def test_lock_reports_another_system_and_other_gpus(lab):
    lab.role([{"command": "true"}])
    lab.variables(gpu="none")
    assert lab.run("lock", "--json").host()["locked"] == {}
    lab.box.write("/etc/os-release", OS_RELEASE.replace("24.04", "22.04").replace("noble", "jammy"))
    lab.box.cards = [RTX_4090]
    moved = lab.run("lock", "--json").host()["locked"]
    assert moved["system"] == {"before": "Ubuntu 24.04, x86_64", "after": "Ubuntu 22.04, x86_64"}
    assert moved["gpus"]["before"] == "none" and "4090" in moved["gpus"]["after"]
    assert lab.run("lock", "--json").host()["locked"] == {}
