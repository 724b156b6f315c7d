"""The `get_url` task."""

import pytest

from tests.simulated.web import Web

URL = "https://files.test/tool.bin"


@pytest.fixture
def web(lab):
    return Web(lab.box)


def test_a_file_is_downloaded_into_a_folder_once(lab, web, snapshot):
    digest = web.publish(URL, "new")
    task = {"url": URL, "dest": "/opt", "checksum": f"sha256:{digest}", "mode": "0755", "headers": {"Team": "a"}}
    lab.role([{"get_url": task}])
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.read("/opt/tool.bin") == "new"
    assert lab.box.mode("/opt/tool.bin") == 0o755
    assert web.headers == {URL: {"Team": "a"}}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({}, "old"), ({"force": True}, "new"), ({"checksum": "sha256:https://files.test/SUMS"}, "new")],
)
def test_an_existing_file_is_replaced_only_with_force_or_another_checksum(lab, web, arguments, expected):
    web.publish("https://files.test/SUMS", web.publish(URL, "new") + "  tool.bin\n")
    lab.box.write("/opt/tool", "old")
    lab.role([{"get_url": {"url": URL, "dest": "/opt/tool", **arguments}}])
    lab.converge()
    assert lab.box.read("/opt/tool") == expected


def test_a_download_with_another_digest_does_not_replace_the_file(lab, web):
    web.publish(URL, "tampered")
    lab.box.write("/opt/tool", "old")
    lab.role([{"get_url": {"url": URL, "dest": "/opt/tool", "checksum": "sha256:" + "0" * 64}}])
    assert "cannot download tool.bin" in lab.error("apply")
    assert lab.box.read("/opt/tool") == "old"


@pytest.mark.parametrize(
    ("arguments", "status"), [pytest.param({}, 1, id="gone"), pytest.param({"checksum": "abc"}, 2, id="checksum")]
)
def test_errors(lab, web, snapshot, arguments, status):
    lab.role([{"get_url": {"url": URL, "dest": "/opt/tool", **arguments}}])
    assert lab.error(expect=status) == snapshot


@pytest.mark.parametrize("content", ["new", ""])
def test_an_empty_file_is_not_taken_for_the_download(lab, web, content):
    web.publish(URL, content)
    lab.box.write("/tmp/made-by-tempfile", "")
    lab.role([{"get_url": {"url": URL, "dest": "/tmp/made-by-tempfile"}}])
    lab.converge()
    assert lab.box.read("/tmp/made-by-tempfile") == content
