"""`block` and `import_tasks`."""

import pytest


def test_a_blocks_keywords_reach_every_task_inside(lab):
    inner = {"block": [{"command": "echo inner", "environment": {"B": "task"}}], "when": "true", "tags": "deep"}
    outer = {"become_user": "ann", "environment": {"A": "block", "B": "block"}}
    lab.role([{"block": [inner, {"command": "echo outer"}], **outer}, {"block": [{"command": "false"}], "when": False}])
    lab.apply("--tags", "deep")
    [job] = [command for command in lab.box.commands if command.is_job]
    assert (str(job), job.account, job.env) == ("echo inner", "ann", {"A": "block", "B": "task", "SUDO_USER": "lab"})
    lab.apply()
    assert lab.box.jobs[1:] == ["echo inner", "echo outer"]


def test_an_id_is_the_tasks_place_in_the_tree(lab):
    lab.write("roles/mine/tasks/more.yaml", [{"command": "echo a"}, {"command": "echo {{ item }}", "loop": [1, 2]}])
    lab.role([{"command": "true"}, {"import_tasks": "more.yaml"}])
    ids = [change["id"] for change in lab.run("plan", "--json").host()["changes"]]
    assert ids == ["mine/tasks/1.0.0", "mine/tasks/2/1.0.0", "mine/tasks/2/2.0.0", "mine/tasks/2/2.1.0"]


def test_no_log_on_a_block_hides_its_tasks(lab):
    lab.role([{"block": [{"command": "echo hunter2"}], "no_log": True}])
    assert "hunter2" not in lab.plan("-v")


@pytest.mark.parametrize(
    "task",
    [
        {"import_tasks": "main.yaml"},
        {"import_tasks": "missing.yaml"},
        {"include_tasks": "missing.yaml"},
        {"import_tasks": "other.yaml", "loop": [1]},
        {"block": [], "loop": [1]},
        {"block": "true"},
    ],
)
def test_what_is_not_supported_is_refused(lab, task, snapshot):
    lab.role([task])
    assert lab.error("validate", expect=2) == snapshot


def test_tasks_on_one_line_and_a_role_that_is_listed_twice_have_their_own_ids(lab):
    lab.variables(roles=["mine", "other", "mine"])
    lab.role("[{command: touch one}, {command: touch two}]")
    lab.role([{"command": "touch three"}], name="other")
    ids = [change["id"] for change in lab.run("plan", "--json").host()["changes"]]
    assert len(set(ids)) == len(ids) >= 3
