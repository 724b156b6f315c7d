"""The `apt_intact` task."""


def test_a_damaged_package_is_reinstalled_at_its_version_and_stays_held(lab, apt, snapshot):
    apt.preinstall("libfoo", "580.1")
    apt.publish("libfoo", "580.2")
    apt.held.add("libfoo")
    lab.box.operations["lost_package_files"] = lambda patterns: {} if apt.runs else {"libfoo": "/usr/lib/libfoo.so.1"}
    lab.role([{"apt_intact": {"name": "lib*"}}])
    assert lab.plan() == snapshot
    lab.converge()
    assert apt.runs == ["install libfoo=580.1"] and apt.held == {"libfoo"}


def test_a_damaged_package_of_another_version_is_left(lab, apt):
    apt.preinstall("libfoo", "570.1")
    lab.box.operations["lost_package_files"] = lambda patterns: {"libfoo": "/usr/lib/libfoo.so.1"}
    lab.role([{"apt_intact": {"name": "lib*", "version": "580.*"}}])
    assert lab.apply().summaries() == []
