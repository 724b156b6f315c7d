"""The `unarchive` task."""

import io
import os
import tarfile

import pytest

from tests.simulated.web import Web


def archive(*names):
    """Return a tar archive in which each file holds its own name."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            member.uid = os.getuid()
            member.gid = os.getgid()
            tar.addfile(member, io.BytesIO(name.encode()))
    return content.getvalue()


def test_chosen_members_are_unpacked_and_a_file_in_their_way_is_saved(lab, snapshot):
    lab.write("roles/mine/files/tool.tar", archive("tool/run", "tool/conf", "tool/docs/index"))
    lab.box.write("/opt/conf", "theirs")
    options = {"exclude": ["tool/docs"], "extra_opts": ["--strip-components=1"], "mode": "g+w"}
    lab.role([{"unarchive": {"src": "tool.tar", "dest": "/opt", **options}}])
    assert lab.plan("-v") == snapshot
    (warning,) = lab.converge().host()["warnings"]
    saved_in = warning.split()[-1]
    assert lab.box.read(f"{saved_in}/conf") == "theirs"
    assert lab.box.read("/opt/conf") == "tool/conf"
    assert lab.box.mode("/opt/run") == 0o664
    assert not lab.box.has("/opt/docs")


def test_with_creates_a_url_is_downloaded_once(lab):
    web = Web(lab.box)
    url = "https://files.test/tool.tar"
    web.publish(url, archive("run", "other"))
    lab.role(
        [{"unarchive": {"src": url, "remote_src": True, "dest": "/opt", "include": ["r*"], "creates": "/opt/run"}}]
    )
    lab.converge()
    assert web.downloaded == [url]
    assert not lab.box.has("/opt/other")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        pytest.param({"dest": "/missing"}, 1, id="no folder"),
        pytest.param({"dest": "/opt"}, 1, id="no archive"),
        pytest.param({"dest": "/opt", "extra_opts": ["--touch"], "remote_src": False}, 2, id="option"),
    ],
)
def test_errors(lab, snapshot, arguments, status):
    lab.role([{"unarchive": {"src": "/tmp/tool.tar", "remote_src": True, **arguments}}])
    assert lab.error(expect=status) == snapshot


def test_keep_newer_leaves_a_file_that_was_edited_since(lab):
    lab.write("roles/mine/files/tool.tar", archive("conf", "run"))
    lab.box.write("/opt/conf", "edited")
    lab.role([{"unarchive": {"src": "tool.tar", "dest": "/opt", "keep_newer": True}}])
    lab.converge()
    assert [lab.box.read("/opt/conf"), lab.box.read("/opt/run")] == ["edited", "run"]
