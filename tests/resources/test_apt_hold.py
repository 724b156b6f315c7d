"""The `apt_hold` task."""


def test_only_packages_whose_name_and_version_match_are_held(lab, apt, snapshot):
    lab.box.packages |= {"libfoo": "1:580.1", "libbar": "570.1", "tool": "580.1"}
    lab.role([{"apt_hold": {"name": "lib*", "version": "580.*"}}])
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert apt.held == {"libfoo"}


def test_holds_are_released(lab, apt):
    lab.box.packages |= {"libfoo": "1", "libbar": "1", "tool": "1"}
    apt.held |= {"libfoo", "libbar", "tool"}
    lab.role([{"apt_hold": {"name": "lib*", "state": "released"}}])
    assert lab.converge().summaries() == ["release the hold on 2 packages"]
    assert apt.held == {"tool"}
