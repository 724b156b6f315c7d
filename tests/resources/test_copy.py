"""The `copy` task."""

import pytest

from provision.model.change import DIFF_LIMIT


def test_new_text_and_a_replaced_file(lab, snapshot):
    lab.box.write("/etc/old", "one\ntwo\n")
    lab.role(
        [
            {"copy": {"dest": "/etc/new", "content": "hello\n", "owner": "ann", "mode": "0664"}},
            {"copy": {"dest": "/etc/old", "content": "one\n2\n", "mode": "g+w", "backup": True}},
        ]
    )
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read("/etc/new") == "hello\n"
    assert lab.box.disk.owner_of("/etc/new") == ("ann", "root")
    assert lab.box.mode("/etc/old") == 0o664
    assert [path.read_text() for path in lab.box.disk.path("/etc").glob("old.*~")] == ["one\ntwo\n"]


def test_a_folder_is_copied_whole_or_with_a_closing_slash_only_its_contents(lab):
    lab.write("roles/mine/files/tool/bin/run", "run").chmod(0o750)
    lab.role(
        [
            {"copy": {"src": "tool", "dest": "/opt", "mode": "preserve", "directory_mode": "0700"}},
            {"copy": {"src": "tool/", "dest": "/opt/flat"}},
        ]
    )
    lab.converge()
    assert [lab.box.mode(path) for path in ("/opt", "/opt/tool", "/opt/tool/bin/run")] == [0o755, 0o700, 0o750]
    assert lab.box.read("/opt/flat/bin/run") == "run"


def test_files_too_large_for_a_diff_are_compared_by_checksum(lab):
    large = b"x" * (DIFF_LIMIT + 1)
    lab.write("roles/mine/files/large", large)
    lab.box.write("/opt/on-host", large, mode=0o700)
    lab.role(
        [
            {"copy": {"src": "/opt/on-host", "dest": "/opt/copies/", "remote_src": True, "mode": "preserve"}},
            {"copy": {"src": "large", "dest": "/opt"}},
        ]
    )
    lab.converge()
    assert lab.box.read("/opt/large") == lab.box.read("/opt/copies/on-host") == large.decode()
    assert lab.box.mode("/opt/copies/on-host") == 0o700


def test_without_force_an_existing_file_is_left_alone(lab):
    lab.box.write("/etc/conf", "theirs")
    lab.role([{"copy": {"dest": "/etc/conf", "content": "ours", "force": False, "mode": "0600"}}])
    lab.assert_converged()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        pytest.param({"dest": "/missing/file", "content": "a"}, 1, id="no folder"),
        pytest.param({"dest": "/opt", "content": "a"}, 1, id="no name"),
        pytest.param({"dest": "/opt/a", "src": "/gone", "remote_src": True}, 1, id="no source"),
        pytest.param({"dest": "/opt/a", "content": "a", "validate": "true"}, 2, id="validate"),
    ],
)
def test_errors(lab, snapshot, arguments, status):
    lab.role([{"copy": arguments}])
    assert lab.error(expect=status) == snapshot
