"""The `alternative` task."""

import pytest

LINK = "/usr/local/cuda"
OLD = "/usr/local/cuda-11.8"
NEW = "/usr/local/cuda-12.8"
GROUP = "/var/lib/dpkg/alternatives/cuda"


@pytest.fixture(autouse=True)
def two_toolkits(lab):
    lab.box.make_folder(OLD)
    lab.box.make_folder(NEW)
    lab.role([{"alternative": {"name": "cuda", "link": LINK, "path": NEW}}])


def link(host, path, target):
    host.disk.path(path).unlink(missing_ok=True)
    host.disk.path(path).symlink_to(host.disk.path(target))


def target_of(host, path):
    return host.disk.as_on_host(str(host.disk.path(path).readlink()))


def add_group_in_auto_mode(host, choice):
    def update_alternatives(command):
        if "--set" in command.argv:
            link(host, "/etc/alternatives/cuda", command.argv[-1])
            host.write(GROUP, host.read(GROUP).replace("auto", "manual"))

    host.write(GROUP, f"auto\n{LINK}\n\n{choice}\n100\n")
    host.make_folder("/etc/alternatives")
    link(host, "/etc/alternatives/cuda", choice)
    link(host, LINK, "/etc/alternatives/cuda")
    host.programs["update-alternatives"] = update_alternatives


def test_without_a_group_it_is_a_plain_link_that_a_rollback_points_back(lab, snapshot):
    link(lab.box, LINK, OLD)
    assert lab.plan() == snapshot
    lab.converge()
    assert target_of(lab.box, LINK) == NEW
    lab.run("rollback", "--yes")
    assert target_of(lab.box, LINK) == OLD


def test_a_choice_that_the_group_lacks_is_added_to_it(lab):
    add_group_in_auto_mode(lab.box, OLD)
    lab.converge()
    assert lab.box.jobs == [
        f"update-alternatives --install {LINK} cuda {NEW} 0",
        f"update-alternatives --force --set cuda {NEW}",
    ]


def test_a_link_that_is_right_is_still_taken_out_of_auto_mode(lab):
    add_group_in_auto_mode(lab.box, NEW)
    assert lab.converge().summaries() == [f"{LINK} -> {NEW}, whatever is installed beside it"]


def test_a_folder_in_the_links_place_is_not_replaced(lab, snapshot):
    lab.box.make_folder(LINK)
    assert lab.error() == snapshot
