"""The `initramfs` task."""

import time

import pytest

from tests.simulated.host import KERNEL

IMAGE = f"/boot/initrd.img-{KERNEL}"
BLACKLIST = "/etc/modprobe.d/blacklist.conf"
TASKS = [
    {"copy": {"dest": BLACKLIST, "content": "blacklist nouveau\n"}},
    {"initramfs": {"newer_than": BLACKLIST, "kernel": KERNEL}},
]


@pytest.mark.parametrize("command", ["update-initramfs -u -k all", "dracut -f --regenerate-all"])
def test_a_new_file_has_every_image_rebuilt_with_the_hosts_own_tool(lab, command):
    tool = command.split()[0]
    lab.box.write(f"/usr/sbin/{tool}", "")
    lab.box.programs[tool] = lambda command: lab.box.write(IMAGE, "new")
    lab.box.make_folder("/etc/modprobe.d")
    lab.box.write(IMAGE, "old")
    time.sleep(0.02)  # the times of files move in ticks of up to 10 ms
    lab.role(TASKS)
    assert lab.converge().summaries() == [BLACKLIST, "rebuild the initramfs"]
    assert lab.box.jobs == [command]


def test_a_host_with_no_image_gets_none(lab):
    lab.box.make_folder("/etc/modprobe.d")
    lab.role(TASKS)
    assert lab.converge().summaries() == [BLACKLIST]
