"""The `boot_guard` task. The guard's own choice of a kernel is tested in tests/unit/test_boot_menu.py."""

from tests.simulated.host import KERNEL

NEW = "6.8.0-60-generic"


def test_the_program_and_its_hooks_are_installed(lab, snapshot):
    for folder in ("/usr/local/sbin", "/etc/default", "/etc/apt/apt.conf.d"):
        lab.box.make_folder(folder)
    lab.role([{"boot_guard": {"state": "installed"}}])
    assert lab.converge().summaries() == snapshot
    assert lab.box.mode("/usr/local/sbin/provision-boot-guard") == 0o755


def test_the_menu_is_written_again_when_it_would_start_a_kernel_that_is_not_whole(lab, snapshot):
    lab.box.kernels |= {"next": NEW, "newest": NEW, "installed": [NEW, KERNEL], "lacks": {NEW: ["initramfs", "nvidia"]}}
    lab.box.programs["update-grub"] = lambda command: lab.box.kernels.update(next=KERNEL)
    lab.role([{"boot_guard": {"state": "in_effect"}}])
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.jobs == ["update-grub"]
