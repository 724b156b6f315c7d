"""Nobody's work is ended without consent."""

import pytest

from tests.simulated.host import RTX_4090, Output

REBOOT = [{"copy": {"dest": "/etc/conf", "content": "a"}, "notify": "reboot"}]
HANDLERS = [{"name": "reboot", "reboot": {"msg": "the module options have changed"}}]


@pytest.fixture
def box(lab):
    lab.role(REBOOT, handlers=HANDLERS)
    return lab.box


def someone_trains(box):
    box.cards, box.gpu_jobs = [RTX_4090], {4242: "python"}


def someone_is_logged_in(box):
    box.logged_in = ["lab", "ann"]


def a_backup_forbids_shutdown(box):
    box.programs["busctl"] = lambda command: 'a(ssssuu) 1 "shutdown" "backup" "copying" "block" 0 77'


@pytest.mark.parametrize("obstacle", [someone_trains, someone_is_logged_in, a_backup_forbids_shutdown])
def test_the_reboot_waits_for_people_until_it_is_forced(lab, box, obstacle, snapshot):
    obstacle(box)
    assert lab.apply("--yes", expect=3).host()["pending"] == snapshot
    assert box.boots == 1 and box.has("/etc/conf")
    lab.apply("--force")
    assert box.boots == 2
    lab.assert_converged()


def test_the_plan_says_whose_work_is_in_the_way(lab, box, snapshot):
    someone_trains(box)
    assert lab.plan() == snapshot


def test_wait_goes_on_once_the_job_has_ended(lab, box, monkeypatch):
    monkeypatch.setattr("provision.engine.guard.POLL_SECONDS", 0)
    someone_trains(box)
    answers = ["4242, python\n"] * 3
    box.programs["nvidia-smi"] = lambda command: answers.pop() if answers else ""
    lab.apply("--yes", "--wait")
    assert box.boots == 2 and not answers


def test_a_host_that_runs_somebodys_work_is_rebooted_only_with_yes(lab, box):
    box.peoples_work = {99: "rsync"}
    assert "rsync" in lab.apply(expect=3).host()["pending"][0]
    lab.apply("--yes")
    assert box.boots == 2


def test_a_reboot_that_was_left_to_the_user_is_owed_until_the_host_has_booted(lab, box):
    lab.apply("--no-reboot", expect=3)
    assert lab.run("plan", "--json").host()["reboot"]
    box.boots += 1
    lab.assert_converged()


def test_a_host_is_not_rebooted_into_a_kernel_without_an_initramfs(lab, box):
    new = "6.8.0-51-generic"
    box.kernels |= {"next": new, "newest": new, "lacks": {new: ["initramfs"]}}
    assert f"kernel {new} lacks an initramfs" in lab.error("apply", "--yes")
    assert box.boots == 1


def test_a_host_is_drained_before_its_reboot_and_resumed_once_it_has_verified(lab, box):
    lab.role([*REBOOT, {"check": {"argv": ["healthy"]}}], handlers=HANDLERS)
    lab.role([{"command": "echo drain"}], name="drain")
    lab.role([{"command": "echo resume"}], name="resume")
    lab.variables(drain_roles=["drain"], resume_roles=["resume"])
    box.programs["healthy"] = lambda command: Output(status=1)
    assert "stays drained" in lab.error("apply", "--yes")
    assert (box.jobs, box.boots) == (["echo drain"], 2)
    box.programs["healthy"] = lambda command: None
    lab.apply("--yes")
    assert (box.jobs, box.boots) == (["echo drain", "echo resume"], 2)
    lab.assert_converged()
