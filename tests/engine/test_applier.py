"""Carrying a plan out: order, handlers, failures, and keeping to the plan."""

import pytest

from tests.simulated.host import Output


def test_changes_then_handlers_then_the_reboot_then_the_checks(lab):
    tasks = [
        {"check": {"argv": ["echo", "check"]}},
        {"reboot": None},
        {"command": "echo first", "notify": "restart"},
        {"command": "echo second", "notify": "restart"},
    ]
    lab.role(tasks, handlers=[{"name": "restart", "command": "echo handler"}])
    lab.apply()
    ran = [str(command) for command in lab.box.commands if command.argv[0] == "echo" or "reboot" in command.argv]
    assert ran == ["echo first", "echo second", "echo handler", "systemctl reboot", "echo check"]


@pytest.mark.parametrize("items", [1, 40])
def test_a_converged_host_takes_three_round_trips_however_many_tasks_it_has(lab, items):
    tasks = [
        {"copy": {"dest": "/opt/{{ item }}", "content": "x"}},
        {"lineinfile": {"path": "/opt/lines", "line": "{{ item }}", "create": True}},
        {"command": {"cmd": "false", "creates": "/opt/{{ item }}"}},
        {"check": {"argv": ["test", "-f", "/opt/{{ item }}"]}},
    ]
    lab.role([task | {"loop": list(range(items))} for task in tasks])
    lab.converge()
    assert len(lab.box.round_trips) == 3


def test_a_failed_command_names_its_task_its_output_and_the_way_back(lab, snapshot):
    lab.box.programs["make"] = lambda command: Output("cc -o tool tool.c\n", "tool.c:3: error\n", 2)
    lab.role(
        [
            {"copy": {"dest": "/etc/before", "content": "a"}},
            {"name": "Build the tool", "command": "make"},
            {"copy": {"dest": "/etc/after", "content": "a"}},
        ]
    )
    result = lab.run("apply", expect=1)
    assert result.err == snapshot
    assert lab.box.has("/etc/before") and not lab.box.has("/etc/after")


def test_a_handler_that_did_not_get_to_run_is_run_by_the_next_apply(lab):
    handlers = [{"name": "restart", "command": "echo restarted"}]
    change = {"copy": {"dest": "/etc/conf", "content": "a"}, "notify": "restart"}
    lab.role([change, {"command": "false"}], handlers=handlers)
    lab.apply(expect=1)
    lab.role([change], handlers=handlers)
    assert lab.converge().summaries() == ["run echo restarted"]


def test_a_step_that_an_earlier_command_makes_necessary_runs_since_the_plan_listed_it(lab):
    lab.box.write("/etc/conf", "ours")
    lab.box.programs["reset"] = lambda command: lab.box.write("/etc/conf", "theirs")
    lab.role([{"command": "reset"}, {"name": "Configure", "copy": {"dest": "/etc/conf", "content": "ours"}}])
    assert [each["task"] for each in lab.run("plan", "--json").host()["may_run"]] == ["Configure"]
    lab.apply()
    assert lab.box.read("/etc/conf") == "ours"


def test_a_file_that_is_edited_while_the_plan_is_on_the_screen_is_not_overwritten(lab):
    lab.box.write("/etc/conf", "old")
    lab.role([{"copy": {"dest": "/etc/first", "content": "a"}}, {"copy": {"dest": "/etc/conf", "content": "new"}}])
    take_lock = lab.box.operations["lock"]

    def edit_then_lock(**arguments):
        lab.box.write("/etc/conf", "somebody's edit")
        take_lock(**arguments)

    lab.box.operations["lock"] = edit_then_lock
    assert "/etc/conf changed after the plan was made" in lab.apply(expect=3).host()["pending"][0]
    assert lab.box.read("/etc/conf") == "somebody's edit" and not lab.box.has("/etc/first")


def test_a_change_that_the_plan_did_not_show_is_held_back(lab):
    lab.box.write("/etc/done", "")
    lab.role([{"copy": {"dest": "/etc/a", "content": "a"}}, {"command": {"cmd": "echo x", "creates": "/etc/done"}}])
    take_lock = lab.box.operations["lock"]

    def remove_then_lock(**arguments):
        lab.box.disk.path("/etc/done").unlink()
        take_lock(**arguments)

    lab.box.operations["lock"] = remove_then_lock
    assert "which the plan did not show" in lab.apply(expect=3).host()["pending"][0]
    assert lab.box.jobs == []


def test_a_change_that_does_not_take_is_a_failure(lab):
    lab.box.write("/etc/conf", "a")
    lab.box.operations["set_attributes"] = lambda **arguments: None
    lab.role([{"file": {"path": "/etc/conf", "mode": "0600"}}])
    assert "the change did not take" in lab.error("apply")


def test_a_failed_check_fails_the_host(lab, snapshot):
    lab.role([{"name": "It is up", "check": {"argv": ["true"]}}, {"name": "It works", "check": {"argv": ["false"]}}])
    result = lab.run("verify", expect=1)
    assert result.out + result.err == snapshot


def test_a_check_that_needs_sudo_is_not_counted_as_verified(lab):
    lab.box.has_sudo = False
    lab.role([{"check": {"argv": ["true"]}}])
    assert "not verified" in lab.run("verify", "--json", expect=3).host()["pending"][0]


def test_tasks_run_as_their_account_with_their_environment(lab):
    lab.role(
        [
            {"command": "echo a", "become": False},
            {"command": "echo b", "become": True, "become_user": "ann", "environment": {"LEVEL": 3}},
            {"command": "echo c"},
        ]
    )
    lab.apply()
    jobs = [(command.account, command.env) for command in lab.box.commands if command.is_job]
    assert jobs == [("lab", {}), ("ann", {"LEVEL": "3", "SUDO_USER": "lab"}), ("root", {"SUDO_USER": "lab"})]


def test_a_good_apply_of_some_tags_has_finished_but_not_verified(lab):
    check = {"check": {"argv": ["true"]}}
    lab.role([{"copy": {"dest": "/etc/made", "content": "x"}, "tags": "x"}, {**check, "tags": "x"}, check])
    assert "0 verified" in lab.run("apply", "-t", "x").out
    assert lab.run("plan", "--json").host()["warnings"] == []
