"""The `stat`, `find`, `slurp`, `fetch` and `tempfile` tasks."""

import os

import pytest


def writing(text):
    return {"copy": {"content": text, "dest": "/opt/answer"}}


def test_a_probe_decides_the_plan_and_shares_its_round_trip(lab):
    lab.box.write("/etc/flag", "on")
    probes = [{"stat": {"path": "/etc/flag"}, "register": "seen"}, {"slurp": {"src": "/etc/flag"}, "register": "read"}]
    lab.role([*probes, writing("{{ seen.stat.size }} {{ read.content | b64decode }}")])
    assert "may run" not in lab.plan()
    [trip] = [{call.op for call in calls} for calls in lab.box.round_trips if "listings" in repr(calls)]
    assert {"path_status", "part_of_file"} <= trip
    lab.converge()
    assert lab.box.read("/opt/answer") == "2 on"


@pytest.mark.parametrize(
    ("earlier", "probe", "is_known"),
    [
        ({"copy": {"content": "", "dest": "/etc/other"}}, {"stat": {"path": "/srv/data/a"}}, True),
        ({"copy": {"content": "", "dest": "/srv/data/a"}}, {"stat": {"path": "/srv/data/a"}}, False),
        ({"file": {"path": "/srv/data", "state": "absent"}}, {"stat": {"path": "/srv/data/a"}}, False),
        ({"file": {"path": "/srv/new", "state": "directory"}}, {"stat": {"path": "/srv/new/a"}}, True),
        ({"file": {"path": "/srv/new/a/b", "state": "directory"}}, {"stat": {"path": "/srv/new"}}, False),
        ({"file": {"path": "/srv/new", "src": "data", "state": "link"}}, {"stat": {"path": "/srv/new/a"}}, False),
        ({"copy": {"content": "", "dest": "/etc/other"}}, {"find": {"paths": "/srv/data"}}, True),
        ({"copy": {"content": "", "dest": "/srv/data/b"}}, {"find": {"paths": "/srv/data"}}, False),
        ({"copy": {"content": "", "dest": "/etc/other"}}, {"slurp": {"src": "/srv/data/a"}}, True),
        ({"copy": {"content": "", "dest": "/srv/data/a"}}, {"slurp": {"src": "/srv/data/a"}}, False),
    ],
)
def test_an_answer_is_used_only_if_no_earlier_change_touches_it(lab, earlier, probe, is_known):
    lab.box.write("/srv/data/a", "text")
    lab.role([earlier, {**probe, "register": "answer"}, writing("{{ answer.values() | list | length }}")])
    last = lab.run("plan", "--json").host()["changes"][-1]
    assert last["may_run"] is not is_known
    lab.apply()


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({}, "big.log old.txt"),
        ({"patterns": "*.log", "recurse": True}, "big.log a.log b.log"),
        ({"recurse": True, "depth": 2}, "big.log old.txt a.log"),
        ({"file_type": "directory"}, "one"),
        ({"hidden": True, "excludes": ["*.log", "*.txt"]}, ".hidden"),
        ({"patterns": r"o.d\.", "use_regex": True}, "old.txt"),
        ({"age": "2w"}, "old.txt"),
        ({"age": "-1h"}, "big.log"),
        ({"size": "1k"}, "big.log"),
        ({"contains": "second"}, "old.txt"),
        ({"contains": "econd"}, ""),
        ({"contains": "t\ns", "read_whole_file": True}, "old.txt"),
        ({"mode": "0600"}, "old.txt"),
        ({"mode": "o=rw", "exact_mode": False}, "big.log"),
        ({"recurse": True, "limit": 1}, "big.log"),
    ],
)
def test_what_find_lists(lab, arguments, names):
    for name in (".hidden", "one/a.log", "one/two/b.log"):
        lab.box.write(f"/srv/{name}", "")
    lab.box.write("/srv/big.log", "x" * 1024)
    lab.box.write("/srv/old.txt", "first\nsecond\n", 0o600)
    os.utime(lab.box.disk.path("/srv/old.txt"), (0, 0))
    listing = "{{ found.files | map(attribute='path') | map('basename') | join(' ') }}"
    lab.role([{"find": {"paths": "/srv", **arguments}, "register": "found"}, writing(listing)])
    lab.apply()
    assert lab.box.read("/opt/answer") == names


def test_a_relative_path_starts_where_the_login_does(lab):
    lab.role([{"copy": {"content": "a", "dest": "notes"}}, {"command": {"cmd": "false", "creates": "notes"}}])
    lab.converge()
    assert lab.box.read("/home/lab/notes") == "a"


def test_fetch_copies_once_and_keeps_a_private_file_private(lab):
    lab.box.write("/etc/key", "k" * 3_000_000, 0o600)
    lab.role(
        [
            {"fetch": {"src": "/etc/key", "dest": "backup"}},
            {"fetch": {"src": "/etc/os-release", "dest": "flat/", "flat": True}},
            {"fetch": {"src": "/etc/gone", "dest": "backup", "fail_on_missing": False}},
        ]
    )
    assert "fetch /etc/key to PROJECT/backup/box/etc/key" in " ".join(lab.plan().split()).replace("- ", "-")
    assert not (lab.folder / "backup").exists()
    lab.converge()
    key = lab.folder / "backup/box/etc/key"
    assert (key.read_text(), key.stat().st_mode & 0o777) == (lab.box.read("/etc/key"), 0o600)
    assert (lab.folder / "flat/os-release").stat().st_mode & 0o777 == 0o644


def test_fetch_goes_by_the_playbooks_folder(lab):
    lab.write("plays/site.yml", [{"hosts": "all", "tasks": [{"fetch": {"src": "/etc/os-release", "dest": "out"}}]}])
    lab.inventory("box")
    lab.run("apply", "-i", "inventory.yaml", "--yes", inventory="plays/site.yml")
    assert (lab.folder / "plays/out/box/etc/os-release").exists()


def test_a_temporary_file_is_made_only_by_apply_and_a_rollback_removes_it(lab):
    lab.role([{"tempfile": {"suffix": ".tgz"}, "register": "made"}, writing("{{ made.path }}")])
    lab.plan()
    assert list(lab.box.disk.path("/tmp").iterdir()) == []
    lab.apply()
    path = lab.box.read("/opt/answer")
    assert path.startswith("/tmp/ansible.") and path.endswith(".tgz") and lab.box.mode(path) == 0o600
    lab.run("rollback", "--yes")
    assert not lab.box.has(path)


@pytest.mark.parametrize(
    ("task", "status", "words"),
    [
        ({"slurp": {"src": "/etc/gone"}}, 1, "/etc/gone does not exist"),
        ({"slurp": {"src": "/etc"}}, 1, "not a regular file"),
        ({"fetch": {"src": "/etc", "dest": "out"}}, 1, "/etc is not a file"),
        ({"fetch": {"src": "/etc/os-release", "dest": "roles", "flat": True}}, 1, "end `dest` with a slash"),
        ({"find": {"paths": "/srv", "age": "2 years"}}, 2, "`age` of `find` cannot be"),
        ({"find": {"paths": "/srv", "patterns": "*.log", "use_regex": True}}, 2, "not a regular expression"),
        ({"tempfile": {"prefix": "a/b"}}, 2, "with no /"),
        ({"stat": {"path": ""}}, 2, "a path that is not empty"),
        ({"file": {"path": "./", "state": "absent"}}, 2, "refusing to remove"),
    ],
)
def test_errors(lab, task, status, words):
    lab.role([task])
    assert words in lab.error(expect=status)
