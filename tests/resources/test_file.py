"""The `file` task."""

import pytest


def test_folders_links_attributes_and_removals(lab, snapshot):
    for path in ("/opt/data/a", "/opt/data/b", "/opt/old/c"):
        lab.box.write(path, "text")
    lab.role(
        [
            {"file": {"path": "/opt/new", "state": "directory", "owner": "ann", "mode": "0750"}},
            {"file": {"path": "/opt/data", "recurse": True, "mode": "g+w"}},
            {"file": {"path": "/opt/new/soft", "src": "../data/a", "state": "link"}},
            {"file": {"path": "/opt/new/hard", "src": "/opt/data/b", "state": "hard"}},
            {"file": {"path": "/opt/old", "state": "absent"}},
        ]
    )
    assert lab.plan() == snapshot
    lab.converge()
    disk = lab.box.disk
    assert disk.owner_of("/opt/new") == ("ann", "root")
    assert [lab.box.mode(path) for path in ("/opt/new", "/opt/data", "/opt/data/a")] == [0o750, 0o775, 0o664]
    assert str(disk.path("/opt/new/soft").readlink()) == "../data/a"
    assert disk.path("/opt/new/hard").samefile(disk.path("/opt/data/b"))
    assert not lab.box.has("/opt/old")


def test_touch_makes_the_file_and_always_counts_as_a_change(lab):
    lab.role([{"file": {"path": "/opt/stamp", "state": "touch", "mode": "0600"}}])
    assert lab.apply().summaries() == lab.apply().summaries() == ["touch /opt/stamp"]
    assert lab.box.mode("/opt/stamp") == 0o600


def test_a_file_that_an_earlier_command_will_make_is_planned_provisionally(lab):
    lab.role([{"command": "touch /opt/made creates=/opt/made"}, {"file": {"path": "/opt/other", "mode": "0600"}}])
    assert [change["provisional"] for change in lab.run("plan", "--json").host()["changes"]] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        pytest.param({"path": "/opt/missing", "mode": "0600"}, 1, id="missing"),
        pytest.param({"path": "/etc/os-release", "state": "directory"}, 1, id="wrong kind"),
        pytest.param({"path": "/etc/os-release", "src": "/opt", "state": "link"}, 1, id="file in the way"),
        pytest.param({"path": "/opt/link", "src": "/opt/missing", "state": "link"}, 1, id="dangling"),
        pytest.param({"path": "/", "state": "absent"}, 2, id="root"),
    ],
)
def test_errors(lab, snapshot, arguments, status):
    lab.role([{"file": arguments}])
    assert lab.error(expect=status) == snapshot
