"""`copy` of a folder on the controller. It is one step, and is planned, shown and undone file by file."""

import os
import signal
import threading
import time

import pytest

from provision.model.change import DIFF_LIMIT
from provision.remote import uploads
from provision.resources.files import folder_copy

COPY = {"name": "Copy", "copy": {"src": "site/", "dest": "/opt/site"}}


@pytest.fixture
def site(lab):
    """A folder of which the host has an older copy."""
    for name, content in {"same": "same\n", "edited": "one\n2\n", "sub/new": "new\n", "empty": ""}.items():
        lab.write(f"roles/mine/files/site/{name}", content)
    for name, content in {"same": "same\n", "edited": "one\ntwo\n", "theirs": "theirs\n"}.items():
        lab.box.write(f"/opt/site/{name}", content)
    lab.role([COPY])


def with_arguments(**arguments):
    return [{**COPY, "copy": COPY["copy"] | arguments}]


def when_the_lock_is_taken(lab, action):
    take_lock = lab.box.operations["lock"]

    def act_then_lock(**arguments):
        action()
        take_lock(**arguments)

    lab.box.operations["lock"] = act_then_lock


def test_each_file_is_a_change_of_its_own(lab, site, snapshot):
    assert lab.plan() == snapshot
    assert lab.run("status", "--json", expect=None).host()["drift"] == 4
    changes = lab.converge().host()["changes"]
    assert [change["path"] for change in changes] == [f"/opt/site/{x}" for x in ("edited", "empty", "sub", "sub/new")]
    assert "-two\n+2\n" in changes[0]["diff"]
    contents = [lab.box.read(f"/opt/site/{name}") for name in ("edited", "empty", "sub/new", "theirs")]
    assert contents == ["one\n2\n", "", "new\n", "theirs\n"]


def test_a_rollback_puts_every_file_back(lab, site):
    lab.apply()
    lab.run("rollback", "--yes")
    assert sorted(os.listdir(lab.box.disk.path("/opt/site"))) == ["edited", "same", "theirs"]
    assert lab.box.read("/opt/site/edited") == "one\ntwo\n"


def test_ten_times_the_files_and_folders_cost_no_more_round_trips(lab):
    counts = []
    for times in (1, 10):
        for number in range(10 * times):
            lab.write(f"roles/mine/files/site/{number % (2 * times)}/{number}", f"{number} of {times}")
        lab.box.write(f"/opt/site-{times}/0/0", "old")
        lab.role(with_arguments(dest=f"/opt/site-{times}"))
        lab.apply()
        first = len(lab.box.round_trips)
        lab.assert_converged()
        counts.append((first, len(lab.box.round_trips)))
    assert counts[0] == counts[1] and counts[0][1] == 2


def test_owner_and_mode_reach_files_that_have_the_right_contents_too(lab, site):
    lab.role(with_arguments(owner="ann", mode="0640", directory_mode="0750"))
    lab.converge()
    for name in ("same", "edited", "sub/new"):
        assert (lab.box.mode(f"/opt/site/{name}"), lab.box.disk.owner_of(f"/opt/site/{name}")[0]) == (0o640, "ann")
    assert [lab.box.mode(path) for path in ("/opt/site", "/opt/site/sub")] == [0o755, 0o750]


def test_without_force_only_missing_files_are_written(lab, site):
    lab.role(with_arguments(force=False))
    lab.converge()
    assert (lab.box.read("/opt/site/edited"), lab.box.read("/opt/site/sub/new")) == ("one\ntwo\n", "new\n")


def test_backup_keeps_each_file_that_is_replaced(lab, site):
    lab.role(with_arguments(backup=True))
    lab.converge()
    assert [path.read_text() for path in lab.box.disk.path("/opt/site").rglob("*~")] == ["one\ntwo\n"]


@pytest.mark.parametrize("follow", [False, True])
def test_a_link_on_the_host_is_replaced_unless_it_is_to_be_followed(lab, site, follow):
    lab.box.write("/opt/target", "target")
    lab.box.disk.path("/opt/site/empty").symlink_to("../target")
    lab.role(with_arguments(follow=follow))
    lab.converge()
    assert lab.box.disk.path("/opt/site/empty").is_symlink() == follow
    assert lab.box.read("/opt/target") == ("" if follow else "target")


@pytest.mark.parametrize("command", ["plan", "apply"])
@pytest.mark.parametrize("reason", ["mode", "no_log", "diff"])
def test_private_contents_are_never_shown(lab, site, command, reason):
    lab.box.write("/opt/site/edited", "old-secret\n", mode=0o600 if reason == "mode" else 0o644)
    lab.role([COPY | {"mode": {}, "no_log": {"no_log": True}, "diff": {"diff": False}}[reason]])
    result = lab.run(command, "--json", "-v")
    assert len(result.host()["changes"]) == 4
    assert "old-secret" not in result.out + result.err + lab.logs()


def test_tasks_before_and_after_it_are_planned_exactly(lab, site):
    removal = {"file": {"path": "/opt/site", "state": "absent"}}
    edit = {"lineinfile": {"path": "/opt/site/sub/new", "line": "added"}}
    lab.role([removal, COPY, edit])
    changes = lab.run("plan", "--json").host()["changes"]
    assert "/opt/site/same" in [change["path"] for change in changes]
    assert changes[-1]["diff"].endswith(" new\n+added\n") and not any(change["provisional"] for change in changes)
    lab.apply()
    assert lab.box.read("/opt/site/sub/new") == "new\nadded\n"


@pytest.mark.parametrize("name", ["edited", "same"])
def test_a_file_that_is_edited_while_the_plan_is_on_the_screen_is_not_overwritten(lab, site, name):
    when_the_lock_is_taken(lab, lambda: lab.box.write(f"/opt/site/{name}", "somebody's edit"))
    assert f"/opt/site/{name} changed after the plan was made" in lab.apply(expect=3).host()["pending"][0]
    assert lab.box.read(f"/opt/site/{name}") == "somebody's edit" and not lab.box.has("/opt/site/sub")


def test_a_file_that_the_plan_did_not_show_is_not_written(lab, site):
    when_the_lock_is_taken(lab, lab.box.disk.path("/opt/site/same").unlink)
    assert "would now make a change (/opt/site/same)" in lab.apply(expect=3).host()["pending"][0]
    assert not lab.box.has("/opt/site/same")


@pytest.mark.parametrize("content", [b"other\n", b"x" * (DIFF_LIMIT + 2)], ids=["small", "large"])
def test_a_saved_plan_holds_each_file_to_its_contents(lab, site, content):
    lab.write("roles/mine/files/site/sub/new", content[1:])
    lab.plan("--out", "saved.json")
    lab.write("roles/mine/files/site/sub/new", content)
    assert "would now do something else: /opt/site/sub/new" in lab.run("apply", inventory="saved.json", expect=2).err
    lab.write("roles/mine/files/site/sub/new", content[1:])
    assert len(lab.apply(inventory="saved.json").host()["changes"]) == 4


def test_past_a_limit_files_go_by_checksum_and_are_not_held_in_memory(lab, site, monkeypatch):
    monkeypatch.setattr(folder_copy, "_MOST_BYTES_READ", 1)
    changes = lab.run("plan", "--json").host()["changes"]
    assert [change["path"] for change in changes if change["diff"]] == ["/opt/site/edited"]
    lab.converge()
    assert lab.box.read("/opt/site/sub/new") == "new\n"


def test_a_source_that_changes_while_it_is_sent_replaces_nothing(lab, site):
    source = lab.write("roles/mine/files/site/edited", b"x" * (DIFF_LIMIT + 1))

    def edit_the_source(patterns, folder, whole_folders):
        source.write_bytes(b"y" * (DIFF_LIMIT + 1))
        return {}

    lab.box.operations["keep_files"] = edit_the_source
    assert "/opt/site/edited was left as it was, since its source changed" in lab.error("apply")
    assert lab.box.read("/opt/site/edited") == "one\ntwo\n"
    assert list(lab.box.disk.path("/opt/site").rglob(".provision-*")) == []


def test_what_is_in_the_way_or_cannot_be_copied_is_named(lab, site):
    lab.box.make_folder("/opt/site/empty")
    assert "/opt/site/empty is a directory, and PROJECT/roles/mine/files/site/empty is a file" in lab.error()
    lab.box.write("/opt/site/sub", "")
    assert "/opt/site/sub is a file, not a directory" in lab.error()
    os.mkfifo(lab.folder / "roles/mine/files/site/pipe")
    assert "site/pipe is neither a file nor a folder" in lab.error(expect=2)


def test_two_sources_that_a_link_on_the_host_leads_to_one_file(lab, site):
    lab.write("roles/mine/files/site/lib/a", "first")
    lab.write("roles/mine/files/site/lib64/a", "second")
    lab.box.make_folder("/opt/site/lib")
    lab.box.disk.path("/opt/site/lib64").symlink_to("lib")
    lab.converge()
    assert lab.box.read("/opt/site/lib/a") == "second"


def test_large_files_are_replaced_one_by_one_and_ctrl_c_stops_between_them(lab):
    for name in "abc":
        lab.write(f"roles/mine/files/site/{name}", name.encode() * (9 << 20))
    lab.role([COPY])

    def write_then_interrupt(**arguments):
        lab.box.disk.run(uploads.write_all, arguments, "root")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # until the main thread has seen it
            time.sleep(0.01)
        time.sleep(0.05)

    lab.box.operations["write_all"] = write_then_interrupt
    host = lab.apply(expect=130).host()
    assert "stopped before the rest of `Copy`, with 2 of 4 changes made" in host["pending"][0]
    assert os.listdir(lab.box.disk.path("/opt/site")) == ["a"]
    del lab.box.operations["write_all"]
    assert len(lab.converge().host()["changes"]) == 2


@pytest.mark.parametrize(("names", "dest"), [("a", "/opt/site/a"), ("ab", "/opt/site/")])
def test_the_result_names_the_folder_or_its_only_file(lab, names, dest):
    for name in names:
        lab.write(f"roles/mine/files/site/{name}", name)
    lab.role([COPY | {"register": "copied"}, {"copy": {"dest": "/opt/result", "content": "{{ copied.dest }}"}}])
    lab.converge()
    assert lab.box.read("/opt/result") == dest
