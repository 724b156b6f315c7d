"""`history` and `prune`."""

import pytest

PIP_DOWNLOAD = "/root/.cache/pip/http-v2/file"
PIP_WHEEL = "/root/.cache/pip/wheels/built.whl"


@pytest.fixture
def box(lab):
    """A host with the records of three applies, which made /etc/a, /etc/b and /etc/c."""
    lab.box.programs["apt-get"] = lambda command: None
    for name in "abc":
        lab.role([{"copy": {"dest": f"/etc/{name}", "content": name}}])
        lab.apply()
    return lab.box


def kept(lab, kind):
    return [item for item in lab.run("history", "--json").host()["kept"] if item["kind"] == kind]


def recorded_changes(lab):
    return [item["changes"] for item in kept(lab, "record")]


def test_prune_needs_consent_and_deletes_the_records_that_history_lists(lab, box):
    lab.run("prune", expect=3)
    assert recorded_changes(lab) == [["/etc/c"], ["/etc/b"], ["/etc/a"]]
    lab.run("prune", "--yes")
    assert lab.run("history", "--json").host()["kept"] == []
    assert box.read("/etc/c") == "c"


def test_the_newest_records_can_be_kept_and_rolled_back(lab, box):
    lab.run("prune", "--yes", "--keep", "1")
    assert recorded_changes(lab) == [["/etc/c"]]
    lab.run("rollback", "--yes")
    assert box.has("/etc/b") and not box.has("/etc/c")


def test_the_record_of_an_unfinished_apply_stays(lab, box):
    lab.role([{"copy": {"dest": "/etc/d", "content": "d"}}, {"command": "false"}])
    lab.apply(expect=1)
    lab.run("prune", "--yes")
    assert len(kept(lab, "record")) == 1
    lab.run("rollback", "--yes")
    assert not box.has("/etc/d")


def test_pips_downloads_go_and_the_wheels_that_it_built_stay(lab):
    lab.role([{"command": "true"}])
    lab.box.write(PIP_DOWNLOAD, "x" * 10_000)
    lab.box.write(PIP_WHEEL, "x")
    assert [item["name"] for item in kept(lab, "cache")] == ["pip's downloads (root)"]
    lab.run("prune", "--yes")
    assert lab.box.has(PIP_WHEEL) and not lab.box.has(PIP_DOWNLOAD)
