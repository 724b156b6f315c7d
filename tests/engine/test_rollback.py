"""Undoing an apply."""

import pytest

from tests.simulated.apt import SimulatedApt
from tests.simulated.python_envs import CONDA, ENVS, Conda
from tests.simulated.web import Web

TASKS = [
    {"copy": {"dest": "/etc/conf", "content": "new\n", "mode": "0600"}, "notify": "reload"},
    {"file": {"path": "/opt/tool", "state": "directory"}},
    {"copy": {"dest": "/opt/tool/run", "content": "x\n"}},
    {"file": {"path": "/etc/gone", "state": "absent"}},
    {"command": {"cmd": "touch /etc/built", "creates": "/etc/built"}},
]


@pytest.fixture
def box(lab):
    lab.box.write("/etc/conf", "old\n")
    lab.box.write("/etc/gone", "was here\n")
    lab.role(TASKS, handlers=[{"name": "reload", "command": "echo reloaded"}])
    lab.apply()
    return lab.box


def test_a_rollback_restores_files_and_runs_their_handlers_again(lab, box, snapshot):
    assert lab.run("rollback", "--dry-run").out == snapshot
    lab.run("rollback", "--yes")
    assert (box.read("/etc/conf"), box.mode("/etc/conf"), box.read("/etc/gone")) == ("old\n", 0o644, "was here\n")
    assert not box.has("/opt/tool")
    assert box.jobs.count("echo reloaded") == 2
    assert "there is no apply to roll back" in lab.run("rollback", "--yes").out


@pytest.mark.parametrize(("choice", "expected"), [("keep", "edited\n"), ("discard", "old\n")])
def test_an_edit_since_the_apply_needs_a_choice(lab, box, choice, expected):
    box.write("/etc/conf", "edited\n")
    assert "--edits keep" in lab.run("rollback", "--yes", expect=3).out
    assert box.has("/opt/tool")
    lab.run("rollback", "--yes", "--edits", choice)
    assert box.read("/etc/conf") == expected and not box.has("/opt/tool")


def test_a_folder_that_somebody_has_used_since_stays(lab, box):
    box.write("/opt/tool/results.csv", "1,2\n")
    lab.run("rollback", "--yes")
    assert box.has("/opt/tool/results.csv") and not box.has("/opt/tool/run")


def test_one_rollback_undoes_a_failed_apply_with_its_retries(lab):
    lab.box.write("/etc/conf", "0")
    for content in ("1", "2"):
        lab.role([{"copy": {"dest": "/etc/conf", "content": content}}, {"command": "false"}])
        lab.apply(expect=1)
    lab.run("rollback", "--yes")
    assert lab.box.read("/etc/conf") == "0"


def test_the_last_five_applies_can_be_undone_one_by_one(lab):
    for number in range(7):
        lab.role([{"copy": {"dest": "/etc/conf", "content": str(number)}}])
        lab.apply()
    for folder in ("runs", "kept"):
        assert len(list(lab.box.disk.path(f"/var/lib/provision/{folder}").iterdir())) == 5
    seen = []
    for _ in range(6):
        lab.run("rollback", "--yes")
        seen.append(lab.box.read("/etc/conf"))
    assert seen == ["5", "4", "3", "2", "1", "1"]


def test_only_the_hosts_of_the_latest_apply_are_rolled_back(lab):
    other = lab.add_host("other")
    lab.variables()
    lab.role([{"copy": {"dest": "/etc/conf", "content": "first"}}])
    lab.apply()
    lab.role([{"copy": {"dest": "/etc/conf", "content": "second"}}])
    lab.apply("--limit", "box")
    lab.run("rollback", "--yes")
    assert (lab.box.read("/etc/conf"), other.read("/etc/conf")) == ("first", "first")


def test_nothing_is_undone_while_a_host_cannot_say_which_apply_came_last(lab, box):
    lab.add_host("other").is_reachable = False
    lab.variables()
    assert "could not be read" in lab.run("rollback", "--yes", expect=4).out
    assert box.read("/etc/conf") == "new\n"


def test_a_step_that_deletes_says_remove(lab, box):
    changes = lab.run("rollback", "--dry-run", "--json").host()["changes"]
    titles = {change["summary"]: change["task"] for change in changes}
    assert titles["remove /opt/tool/run"] == "remove /opt/tool/run"
    assert titles["/etc/conf"] == "restore /etc/conf"


def test_nothing_is_undone_if_a_file_changes_after_the_plan(lab, box):
    take_lock = box.operations["lock"]

    def edit_and_take_lock(**arguments):
        box.write("/etc/conf", "edited\n")
        return take_lock(**arguments)

    box.operations["lock"] = edit_and_take_lock
    assert "/etc/conf changed after the plan was made" in lab.run("rollback", "--yes", expect=3).out
    assert box.read("/etc/conf") == "edited\n" and box.has("/opt/tool/run")


def test_packages_go_back_with_their_automatic_marks(lab):
    apt = SimulatedApt(lab.box)
    apt.preinstall("tool", "1")
    apt.automatic.add("tool")
    apt.publish("tool", "2")
    apt.publish("extra")
    before = dict(lab.box.packages)
    lab.role([{"apt": {"name": ["tool=2", "extra"]}}])
    lab.apply()
    assert lab.box.packages == before | {"tool": "2", "extra": "1"}
    lab.run("rollback", "--yes")
    assert lab.box.packages == before and apt.automatic == {"tool"}


def test_envs_go_back_one_apply_at_a_time(lab):
    lab.variables(ansible_become=False)
    Conda(lab.box, Web(lab.box))
    env = f"{ENVS}/work"

    def packages():
        return sorted(path.name for path in lab.box.disk.path(f"{env}/conda-meta").glob("*.json"))

    lab.role([{"conda_env": {"prefix": env, "conda": CONDA, "python": "3.11"}}])
    lab.apply()
    at_first = packages()
    lab.role([{"conda_env": {"prefix": env, "conda": CONDA, "python": "3.11", "packages": ["six"]}}])
    lab.apply()
    assert packages() != at_first

    assert lab.run("rollback", "--yes", "--json").summaries() == ["env work, as it was"]
    assert packages() == at_first

    lab.box.write(f"{env}/results.csv", "1,2\n")
    assert "env work (results.csv)" in lab.run("rollback", "--yes", expect=3).out
    assert lab.run("rollback", "--yes", "--json", "--edits", "discard").summaries() == ["remove env work"]
    assert not lab.box.has(env)


def record_file(box):
    (path,) = box.disk.path("/var/lib/provision/runs").iterdir()
    return path


@pytest.mark.parametrize(
    ("line", "phrase"),
    [("not json", "is damaged"), ('{"format": 2, "files": 7}', "is damaged"), ('{"format": 3}', "newer provision")],
)
def test_a_record_that_cannot_be_read_undoes_nothing(lab, box, line, phrase):
    with record_file(box).open("a") as record:
        record.write(line + "\n")
    assert phrase in " ".join(lab.error("rollback", "--yes").split())
    assert box.read("/etc/conf") == "new\n"


def test_a_last_line_that_a_crash_cut_short_is_ignored(lab, box):
    with record_file(box).open("a") as record:
        record.write('{"format": 2, "summ')
    lab.run("rollback", "--yes")
    assert box.read("/etc/conf") == "old\n"


def test_applies_that_only_run_a_command_take_no_record(lab):
    lab.role([{"copy": {"dest": "/etc/made", "content": "x"}}, {"command": "true"}])
    for _ in range(6):
        lab.apply()
    lab.run("rollback", "--yes")
    assert not lab.box.has("/etc/made")


def test_a_rollback_that_cannot_verify_does_not_block_the_earlier_ones(lab):
    for content in "12":
        lab.role([{"copy": {"dest": "/etc/count", "content": content}}])
        lab.apply()
    lab.role([{"check": {"argv": ["test", "-e", "/etc/sound"]}}], name="verify")
    lab.run("rollback", "--yes", expect=1)
    assert "undoes the one before it" in lab.run("rollback", "--yes", expect=1).err
    lab.box.write("/etc/sound", "")
    lab.run("rollback", "--yes")
    assert not lab.box.has("/etc/count")
