"""The `lineinfile` task."""

import pytest

from provision.resources.files.lineinfile_task import LineInFile


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"line": "b=2"}, "a=1\nb=2\na=3"),
        ({"line": "c=4"}, "a=1\nb=2\na=3\nc=4\n"),
        ({"line": "a=9", "regexp": "^a="}, "a=1\nb=2\na=9\n"),
        ({"line": "a=9", "regexp": "^a=", "firstmatch": True}, "a=9\nb=2\na=3"),
        ({"line": "b=9", "search_string": "b="}, "a=1\nb=9\na=3"),
        ({"line": r"b=\1\1", "regexp": "^b=(.)", "backrefs": True}, "a=1\nb=22\na=3"),
        ({"line": r"c=\1", "regexp": "^c=(.)", "backrefs": True}, "a=1\nb=2\na=3"),
        ({"line": "c", "insertbefore": "BOF"}, "c\na=1\nb=2\na=3"),
        ({"line": "c", "insertbefore": "^a"}, "a=1\nb=2\nc\na=3"),
        ({"line": "c", "insertafter": "^a", "firstmatch": True}, "a=1\nc\nb=2\na=3"),
        ({"line": "c", "insertafter": "^z"}, "a=1\nb=2\na=3\nc\n"),
        ({"line": "b=2", "state": "absent"}, "a=1\na=3"),
        ({"regexp": "^a", "state": "absent"}, "b=2\n"),
    ],
)
def test_edits(arguments, expected):
    assert LineInFile(origin=None, path="/etc/conf", **arguments).edit("a=1\nb=2\na=3") == expected


def test_a_line_is_replaced_and_a_file_is_made(lab, snapshot):
    lab.box.write("/etc/conf", "Port 22\nDebug no\n")
    lab.role(
        [
            {"lineinfile": {"path": "/etc/conf", "regexp": "^Port", "line": "Port 2222"}},
            {"lineinfile": {"path": "/etc/new/conf", "line": "first", "create": True}},
            {"lineinfile": {"path": "/etc/missing", "line": "gone", "state": "absent"}},
        ]
    )
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read("/etc/conf") == "Port 2222\nDebug no\n"
    assert lab.box.read("/etc/new/conf") == "first\n"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        pytest.param({"path": "/etc/missing", "line": "a"}, 1, id="missing"),
        pytest.param({"path": "/etc", "line": "a"}, 1, id="folder"),
        pytest.param({"path": "/etc/os-release", "line": "a\nb"}, 2, id="several lines"),
    ],
)
def test_errors(lab, snapshot, arguments, status):
    lab.role([{"lineinfile": arguments}])
    assert lab.error(expect=status) == snapshot
