"""What a plan shows, and that making one changes nothing."""

import pytest

from tests.simulated.host import Output


def test_a_plan_shows_each_change_and_makes_none(lab, snapshot):
    lab.box.write("/etc/motd", "Welcome\nNo jobs on the login node\n")
    lab.box.write("/etc/old.conf", "x")
    lab.role(
        [
            {"name": "Make the folder", "file": {"path": "/opt/lab", "state": "directory"}},
            {"copy": {"dest": "/opt/lab/notes", "content": "new\n"}},
            {"lineinfile": {"path": "/etc/motd", "regexp": "^Welcome", "line": "Welcome to the lab"}},
            {"file": {"path": "/etc/old.conf", "state": "absent"}},
        ]
    )
    assert lab.plan() == snapshot
    assert not lab.box.has("/opt/lab") and lab.box.has("/etc/old.conf") and lab.box.jobs == []


def test_each_task_is_planned_against_what_the_earlier_ones_will_have_done(lab):
    lab.role(
        [
            {"copy": {"dest": "/etc/conf", "content": "a\n"}},
            {"lineinfile": {"path": "/etc/conf", "line": "a"}},
            {"lineinfile": {"path": "/etc/conf", "line": "b"}},
            {"command": {"cmd": "false", "creates": "/etc/conf"}},
        ]
    )
    changes = lab.run("plan", "--json").host()["changes"]
    assert [change["task"] for change in changes] == ["copy", "lineinfile"]
    assert changes[1]["diff"].endswith(" a\n+b\n")


def test_what_follows_a_command_is_provisional_or_may_run(lab, snapshot):
    lab.box.write("/etc/done", "")
    lab.box.write("/etc/same", "same")
    lab.role(
        [
            {"name": "Build", "command": "make install"},
            {"name": "Configure", "lineinfile": {"path": "/opt/tool/conf", "line": "fast"}},
            {"name": "Finish", "command": {"cmd": "make finish", "creates": "/etc/done"}},
            {"name": "Keep", "copy": {"dest": "/etc/same", "content": "same"}},
        ]
    )
    assert lab.plan("-v") == snapshot


def test_a_file_that_nothing_will_bring_is_an_error_with_its_task(lab, snapshot):
    lab.role([{"name": "Configure", "lineinfile": {"path": "/opt/tool/conf", "line": "fast"}}])
    assert lab.error() == snapshot


def test_a_handler_is_planned_only_if_a_change_notifies_it(lab):
    handlers = [{"name": "reload", "command": "echo reloaded"}, {"name": "unused", "command": "false"}]
    lab.role([{"copy": {"dest": "/etc/conf", "content": "a"}, "notify": "reload"}], handlers=handlers)
    assert lab.run("plan", "--json").summaries()[1:] == ["run echo reloaded"]
    lab.box.write("/etc/conf", "a")
    assert lab.run("plan", "--json").summaries() == []


def test_a_false_assertion_stops_the_host_before_any_change(lab, snapshot):
    tasks = [
        {"copy": {"dest": "/etc/conf", "content": "a"}},
        {"assert": {"that": "ansible_distribution == 'Fedora'", "fail_msg": "this role is for Fedora"}},
    ]
    lab.role(tasks)
    assert lab.error("apply") == snapshot
    assert not lab.box.has("/etc/conf")


def test_a_task_that_needs_sudo_is_refused_before_any_change(lab, snapshot):
    lab.box.has_sudo = False
    lab.role([{"become": False, "copy": {"dest": "~/mine", "content": "a"}}, {"command": "true"}])
    assert lab.error("apply") == snapshot
    assert not lab.box.has("~/mine")


def test_the_contents_of_a_private_file_are_shown_only_with_diff(lab):
    lab.box.write("/etc/private", "old words\n", mode=0o600)
    lab.role([{"copy": {"dest": "/etc/private", "content": "new words\n"}}])
    assert "words" not in lab.plan("-v") + lab.run("plan", "--json").out
    assert "+new words" in lab.plan("--diff")


def test_no_log_hides_a_change_and_its_failure(lab):
    lab.box.programs["register-licence"] = lambda command: Output(stderr="refused: XYZZY", status=1)
    lab.role([{"command": "register-licence XYZZY", "no_log": True}])
    result = lab.run("apply", "-v", expect=1)
    assert "hidden by no_log" in result.out
    assert "XYZZY" not in result.out + result.err + lab.logs()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["plain", "tagged", "always"]),
        (["--tags", "extra"], ["tagged", "always"]),
        (["--tags", "rare"], ["always", "never"]),
        (["-t", "extra,rare"], ["tagged", "always", "never"]),
        (["--tags", "mine"], ["plain", "tagged", "always"]),
        (["--skip-tags", "extra"], ["plain", "always"]),
    ],
)
def test_tags_select_tasks(lab, flags, expected):
    tags = {"plain": [], "tagged": ["extra"], "always": ["always"], "never": ["never", "rare"]}
    lab.role([{"name": name, "command": "true", "tags": own} for name, own in tags.items()])
    assert [change["task"] for change in lab.run("plan", "--json", *flags).host()["changes"]] == expected


def test_exit_code_tells_whether_there_are_changes(lab):
    lab.role([{"copy": {"dest": "/etc/conf", "content": "a"}}])
    lab.run("plan", "--exit-code", expect=3)
    lab.apply()
    lab.run("plan", "--exit-code", expect=0)


def test_a_plan_as_markdown(lab, snapshot):
    lab.box.write("/etc/conf", "a\n")
    lab.role([{"copy": {"dest": "/etc/conf", "content": "@everyone *b*\n"}}])
    assert lab.plan("--markdown") == snapshot


@pytest.mark.parametrize(("written", "edited"), [("current", "1.0"), ("1.0", "current")])
def test_a_file_behind_a_linked_folder_is_the_same_under_both_its_paths(lab, written, edited):
    lab.box.make_folder("/opt/1.0")
    lab.box.disk.path("/opt/current").symlink_to("1.0")
    first = {"copy": {"dest": f"/opt/{written}/conf", "content": "a\n", "force": False}}
    lab.role([first, {"lineinfile": {"path": f"/opt/{edited}/conf", "line": "b"}}])
    lab.converge()
    assert lab.box.read("/opt/1.0/conf") == "a\nb\n"
