"""The `apt_repair` task."""

from tests.simulated.apt import deb_file


def test_an_unpacked_package_is_finished_with_what_it_needs_and_planned_once(lab, apt, snapshot):
    apt.publish("library")
    apt.preinstall("tool", depends=["library"])
    apt.unconfigured.add("tool")
    lab.role([{"apt_repair": None}, {"apt_repair": None}])
    assert lab.plan("-v") == snapshot
    lab.converge()
    assert apt.unconfigured == set() and "library" in lab.box.packages


def test_a_half_unpacked_package_is_unpacked_again_and_stays_held(lab, apt):
    apt.preinstall("tool", "1")
    apt.publish("tool", "2")
    apt.half_unpacked.add("tool")
    apt.held.add("tool")
    lab.role([{"apt_repair": None}])
    lab.converge()
    assert apt.runs == ["install", "install tool=1"] and apt.held == {"tool"}


def test_a_package_that_cannot_be_finished_is_an_error_unless_it_may_stay(lab, apt):
    apt.preinstall("nvidia-dkms")
    apt.unconfigured.add("nvidia-dkms")
    apt.failing_scripts.add("nvidia-dkms")
    lab.role([{"apt_repair": None}])
    assert "Errors were encountered" in lab.apply(expect=1).host()["error"]
    lab.role([{"apt_repair": {"may_stay": ["nvidia-*"]}}])
    assert lab.apply().summaries() == ["finish an interrupted dpkg: nvidia-dkms"]


def test_the_warning_that_a_file_is_needed_stands_until_that_very_package_is_installed(lab, apt, snapshot):
    lab.box.packages["lone"] = "1"
    apt.half_unpacked.add("lone")
    lab.box.write("/opt/lone.deb", deb_file("lone", "1"))
    lab.role([{"apt_repair": None}])
    assert lab.apply().host()["warnings"] == snapshot
    lab.role([{"apt_repair": None}, {"apt_repair": None}, {"apt": {"deb": "/opt/lone.deb"}}])
    assert lab.converge().host()["warnings"] == []
