"""The `apt` task."""

import pytest

from tests.simulated.apt import deb_file, serve_files
from tests.simulated.host import Output


def test_a_package_comes_with_its_dependencies(lab, apt, snapshot):
    apt.publish("libtree")
    apt.publish("tree", "2.1", depends=["libtree"])
    lab.role([{"apt": {"name": "tree"}}])
    assert lab.plan("-v") == snapshot
    assert lab.box.jobs == []
    lab.converge()
    assert apt.runs == ["install tree"] and lab.box.packages["libtree"] == "1"


@pytest.mark.parametrize(("spec", "version"), [("tool=1.*", "1.9"), ("tool=3.*|2.*", "2.0"), ("tool=1.2", "1.2")])
def test_a_pattern_gets_the_newest_version_that_matches(lab, apt, spec, version):
    for published in ("1.2", "1.9", "2.0"):
        apt.publish("tool", published)
    lab.role([{"apt": {"name": spec}}])
    lab.converge()
    assert apt.runs == [f"install tool={version}"]


def test_only_latest_upgrades_an_installed_package(lab, apt):
    apt.preinstall("tool", "1")
    apt.publish("tool", "2")
    lab.role([{"apt": {"name": "tool"}}])
    lab.assert_converged()
    lab.role([{"apt": {"name": "tool", "state": "latest"}}])
    assert lab.converge().details() == ["~ tool 1 -> 2"]


@pytest.mark.parametrize("arguments", [{"upgrade": "safe"}, {"upgrade": "dist"}, {"name": "*", "state": "latest"}])
def test_an_upgrade_moves_all_that_is_not_held(lab, apt, arguments):
    for name in ("tool", "frozen"):
        apt.preinstall(name, "1")
        apt.publish(name, "2")
    apt.held.add("frozen")
    lab.role([{"apt": arguments}])
    assert lab.converge().details() == ["~ tool 1 -> 2"]


def test_a_later_task_is_planned_on_top_of_an_earlier_one(lab, apt):
    apt.publish("library")
    apt.publish("first", depends=["library"])
    apt.publish("second", depends=["library"])
    lab.role([{"apt": {"name": "first"}}, {"apt": {"name": "second"}}, {"apt": {"name": "first", "state": "absent"}}])
    assert lab.run("plan", "--json").details() == ["+ first 1", "+ library 1", "+ second 1", "- first 1"]


def test_a_removal_that_takes_another_package_along_needs_consent(lab, apt, snapshot):
    apt.preinstall("library")
    apt.preinstall("tool", depends=["library"])
    lab.role([{"apt": {"name": "lib*", "state": "absent"}}])
    assert lab.plan("-v") == snapshot
    lab.apply(expect=3)
    assert apt.runs == []
    lab.converge("--yes")
    assert "tool" not in lab.box.packages


def test_only_a_purge_takes_what_a_removed_package_left(lab, apt):
    apt.only_configuration["left"] = "1"
    lab.role([{"apt": {"name": "left", "state": "absent"}}])
    lab.assert_converged()
    lab.role([{"apt": {"name": "left", "state": "absent", "purge": True}}])
    assert lab.converge().details() == ["- left 1"]


def test_a_replaced_package_goes_unless_the_new_one_needs_it(lab, apt):
    apt.preinstall("old")
    apt.preinstall("shared", "1")
    apt.publish("shared", "2")
    apt.publish("new", depends=["shared"])
    apt.automatic |= {"old", "shared"}
    lab.role([{"apt": {"name": "new", "replaces": ["old", "shared", "never-installed"]}}])
    lab.converge()
    assert apt.runs == ["install new old- shared=2"]
    assert apt.automatic == {"shared"}


def test_a_held_package_changes_only_if_that_is_allowed_and_stays_held(lab, apt, snapshot):
    apt.preinstall("tool", "1")
    apt.publish("tool", "2")
    apt.held.add("tool")
    lab.role([{"apt": {"name": "tool=2"}}])
    assert lab.error() == snapshot
    lab.role([{"apt": {"name": "tool=2", "allow_change_held_packages": True}}])
    lab.converge()
    assert lab.box.packages["tool"] == "2" and apt.held == {"tool"}


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "unknown"},
        {"name": "new=9.*"},
        {"name": "new", "protect": ["ol*"]},
        {"name": "new", "may_remove": ["other"]},
        {"locked": {"new": {"version": "0.9"}}},
        {"locked": {"new": {"version": "1", "sha256": "f" * 64}}},
        {"deb": "/opt/missing.deb"},
        {"deb": "/etc/os-release"},
        {"deb": "http://files.test/tool.deb"},
    ],
    ids=["unknown", "no version", "protect", "may_remove", "lock gone", "lock differs", "no file", "no deb", "http"],
)
def test_what_the_plan_refuses(lab, apt, snapshot, arguments):
    apt.preinstall("old")
    apt.publish("new", conflicts=["old"])
    lab.role([{"apt": arguments}])
    assert lab.error() == snapshot


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "tool-"}, "`tool-` is not a package"),
        ({"name": "*"}, "`*` is not a package"),
        ({"upgrade": "always"}, "`upgrade` cannot be `always`"),
        ({"name": "tool", "upgrade": "safe"}, "do not go together"),
        ({"deb": "/opt/tool.deb", "state": "absent"}, "`deb` can only be installed"),
    ],
)
def test_bad_arguments(lab, arguments, message):
    lab.role([{"apt": arguments}])
    assert message in lab.error(expect=2)


def test_a_package_that_a_command_may_bring_makes_the_plan_provisional(lab, apt):
    lab.role([{"command": "add-apt-repository ppa:lab"}, {"apt": {"name": "unknown"}}])
    assert lab.run("plan", "--json").host()["changes"][1]["provisional"]


def test_a_dependency_that_only_the_lock_names_is_marked_automatic(lab, apt):
    apt.publish("library", "1")
    apt.publish("library", "2")
    apt.publish("tool", depends=["library"])
    lab.role([{"apt": {"name": "tool", "locked": {"tool": {"version": "1"}, "library": {"version": "1"}}}}])
    lab.converge()
    assert lab.box.packages["library"] == "1" and apt.automatic == {"library"}


def test_packages_that_ship_the_same_file_stop_it_before_anything_is_removed(lab, apt, snapshot):
    apt.preinstall("old")
    apt.publish("new")
    apt.file_clashes = [{"path": "/usr/bin/x", "package": "new", "owner": "own-build", "owner_is": "installed"}]
    lab.role([{"apt": {"name": "new", "replaces": ["old"]}}])
    assert lab.apply(expect=1).host()["error"] == snapshot
    assert apt.runs == []


def test_fresh_lists_are_not_refreshed_again(lab, apt):
    lab.role([{"apt": {"update_cache": True, "cache_valid_time": 3600}}])
    assert lab.apply().summaries() == ["refresh apt's lists"]
    lab.box.make_folder("/var/lib/apt/lists")
    lab.assert_converged()


def test_a_lock_that_stays_taken_is_reported_with_its_holder(lab, apt, snapshot):
    apt.publish("tool")
    working_apt_get = lab.box.programs["apt-get"]

    def locked_apt_get(command):
        if command.is_job and "install" in command.argv:
            return Output(stderr="E: Could not get lock /var/lib/dpkg/lock-frontend\n", status=100)
        return working_apt_get(command)

    lab.box.programs["apt-get"] = locked_apt_get
    lab.box.operations["holders"] = lambda paths: [{"pid": 77, "command": "unattended-upgrade"}]
    lab.role([{"apt": {"name": "tool", "lock_timeout": 0}}])
    assert lab.apply(expect=1).host()["error"] == snapshot


@pytest.mark.parametrize("source", ["/opt/tool.deb", "https://files.test/tool.deb"])
def test_a_deb_is_installed_once(lab, apt, source):
    lab.box.write("/opt/tool.deb", deb_file("tool", "3"))
    serve_files(lab.box, {"https://files.test/tool.deb": deb_file("tool", "3")})
    lab.role([{"apt": {"deb": source}}])
    assert lab.converge().summaries() == ["tool 3"]


def test_a_saved_plan_is_applied_as_it_was_made(lab, apt):
    apt.publish("tool", "1.2")
    lab.role([{"apt": {"name": "tool=1.*"}}, {"apt_hold": {"name": "tool"}}])
    lab.plan("--out", "saved.json")
    lab.apply(inventory="saved.json")
    assert lab.box.packages["tool"] == "1.2" and apt.held == {"tool"}
