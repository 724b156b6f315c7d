"""What the next boot brings, who it would interrupt, and whether it has happened."""

import re
import subprocess
import time

import pytest

from tests.e2e import readings
from tests.e2e.by_hand import DRIVER_ROLES, assert_broken, doctor, mend, set_up

NEWEST = "6.8.0-90-generic"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def ask_for_a_reboot(project):
    project.inventory("box", roles=["mine"])
    project.role([{"reboot": None, "become": True}])


def test_an_inhibitor_is_in_the_plan_and_holds_the_reboot_back(project, new_host):
    host = new_host(release="26.04", gpus=[])
    host.root("systemd-run systemd-inhibit --what=shutdown --mode=block --who=lab --why='session inhibited' sleep 600")
    wait_until(lambda: "session inhibited" in host.root("systemd-inhibit --list"))
    boot = host.boot_id
    ask_for_a_reboot(project)
    assert "shutdown is inhibited by lab" in project.run("plan", "--json").host()["interrupts"][0]
    assert "session inhibited" in project.apply("--yes", expect=3).host()["pending"][0]
    assert host.boot_id == boot
    project.apply("--yes", "--force")
    assert host.boot_id != boot


def test_a_login_that_who_does_not_show_holds_the_reboot_back(project, new_host, sandbox):
    host = new_host(release="26.04", gpus=[])
    ask_for_a_reboot(project)
    login = ["ssh", "-F", sandbox.ssh_config, "-tt", "guest@box", "sleep 600"]
    with subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as guest:
        try:
            wait_until(lambda: "guest" in host.root("loginctl list-sessions"))
            assert host.root("who") == ""
            assert "guest is logged in" in project.apply("--yes", expect=3).host()["pending"][0]
        finally:
            guest.terminate()


@pytest.mark.real
def test_an_idle_desktops_programs_are_no_jobs(project, new_host, sandbox):
    host = new_host()
    set_up(project, driver=570)
    sandbox.fault("box", "desktop-session")
    assert "nautilus" in host.sh("nvidia-smi --query-compute-apps=pid,process_name --format=csv")
    assert project.run("status", "--json").host()["busy"] == []
    project.apply("-e", "driver=580", "--yes")


@pytest.mark.real
def test_a_branch_that_compiles_cures_a_kernel_whose_build_failed(project, new_host, sandbox, publish):
    host = new_host(release="24.04", kernel="6.8.0-90")
    set_up(project, driver=580)
    sandbox.fault("box", "new-kernels-fail")
    kernel = publish("24.04", kernel=True).kernel
    host.apt("dist-upgrade", may_fail=True)
    assert kernel in host.root("dpkg --audit")
    plan = project.run("plan", "--json", "-e", "driver=595").summaries()
    assert f"nvidia module for kernel {kernel}" in plan
    mend(project, driver=595)
    assert (host.kernel, host.driver, host.root("dpkg --audit")) == (kernel, "595.91.07", "")


@pytest.mark.real
def test_a_full_boot_is_named_with_its_old_kernels_and_update_makes_room(project, new_host, publish):
    host = new_host(release="24.04", small_boot=True)
    set_up(project)
    host.apt("dist-upgrade")
    for _ in range(2):
        kernel = publish("24.04", kernel=True).kernel
        host.apt("dist-upgrade", may_fail=True)
    assert not host.has(f"/boot/initrd.img-{kernel}")
    boot = host.boot_id
    assert_broken(project, "next boot", f"{kernel} has no initramfs in /boot", NEWEST)
    for command in ("plan", "apply"):
        error = project.run(command, "--json", expect=1).host()["error"]
        assert "/boot needs" in error and NEWEST in error
    assert host.boot_id == boot
    project.run("update", "--yes")
    assert host.kernel == kernel and doctor(project, expect=0)["broken"] is None


@pytest.mark.real
def test_nova_is_named_and_blocked(project, new_host):
    host = new_host(release="26.04", nova=True)
    host.root("echo 'blacklist nouveau' > /etc/modprobe.d/mine.conf; dracut -f --regenerate-all")
    host.reboot()
    assert_broken(project, "bound driver", "nova_core holds the card", "provision apply")
    mend(project)
    assert not host.has("/sys/module/nova_core")


@pytest.mark.real
def test_a_kernel_that_a_role_installs_has_one_answer_everywhere(project, new_host):
    host = new_host(release="24.04")
    set_up(project)
    project.inventory("box", roles=["nouveau", "driver", "mine", "verify"])
    project.role([{"become": True, "apt": {"name": f"linux-image-{NEWEST}"}}])
    assert project.run("plan", "--json").summaries()[-1] == f"reboot to start kernel {NEWEST}"
    project.apply("--no-reboot", expect=3)
    assert project.run("plan", "--json").host()["reboot"] and project.run("status", "--json").host()["reboot_due"]
    assert project.apply("--yes").passed(f"next boot, into {NEWEST}")
    assert host.kernel == NEWEST and host.has("/sys/module/igc")


@pytest.mark.real
def test_a_kernel_that_others_installed_is_mentioned_and_causes_no_reboot(project, new_host):
    host = new_host(release="24.04")
    set_up(project)
    host.apt("dist-upgrade")
    boot = host.boot_id
    result = project.apply("--yes")
    assert f"a reboot is due, to start kernel {NEWEST}" in result.host()["warnings"][0]
    assert result.passed(f"next boot, into {NEWEST}") and host.boot_id == boot


@pytest.mark.real
def test_the_next_kernel_is_the_one_in_grubs_menu(project, new_host):
    host = new_host(release="24.04")
    set_up(project)
    running = host.kernel
    host.apt("dist-upgrade")
    # Without update-grub, this edit changes nothing.
    host.root("sed -i 's/^GRUB_DEFAULT=.*/GRUB_DEFAULT=\"1>2\"/' /etc/default/grub")
    assert project.run("verify", "--json").passed(f"next boot, into {NEWEST}")
    host.root("update-grub")
    assert project.apply().passed(f"next boot, into {running}")
    host.reboot()
    assert host.kernel == running


@pytest.mark.parametrize("series", [None, "6.14"])
def test_no_reboot_goes_into_a_kernel_that_lacks_a_module_in_use(project, new_host, publish, series):
    host = new_host(release="24.04", gpus=[])
    kernel = publish("24.04", kernel=True, series=series).kernel
    host.apt(f"install linux-image-{kernel}")
    boot = host.boot_id
    ask_for_a_reboot(project)
    assert f"kernel {kernel} lacks the igc module" in project.apply("--yes", expect=1).host()["error"]
    assert host.boot_id == boot


@pytest.mark.real
def test_the_rollback_that_a_failed_upgrade_advises_works(project, new_host, sandbox, publish):
    host = new_host(release="24.04", kernel="6.8.0-90")
    set_up(project)
    sandbox.fault("box", "new-kernels-fail")
    publish("24.04", kernel=True)
    project.inventory("box", roles=["nouveau", "driver", "mine", "verify"])
    project.role([{"copy": {"dest": "~/note", "content": "x"}}, {"become": True, "apt": {"upgrade": "dist"}}])
    assert "rollback --limit box --partial" in project.apply("--yes", expect=1).host()["error"]
    assert "--partial" in project.run("rollback", "--yes", expect=1).err
    result = project.run("rollback", "--yes", "--partial", "--json")
    assert "linux-image-generic" in " ".join(result.host()["warnings"]) and not host.has("/home/lab/note")
    # The apply before it is within reach again.
    assert "580.178.04 open" in project.run("rollback", "--dry-run", "--partial", "--edits", "keep").out


@pytest.mark.real
def test_one_apply_finishes_a_driver_that_was_built_and_never_configured(project, new_host):
    host = new_host(release="24.04")
    stack = {"cuda": 12.8, "cudnn": "unmanaged", "roles": ["nouveau", "driver", "cuda", "verify"]}
    set_up(project, **stack)
    (project.folder / "inventory.lock").unlink()
    before = readings.packages(host)
    host.root("apt-mark unhold $(apt-mark showhold); dpkg --purge nvidia-settings")
    for package, state in [("nvidia-dkms-580-open", "half-configured"), ("nvidia-.*open-580", "unpacked")]:
        host.root(f"sed -i '/^Package: {package}$/,/^$/s/ok installed/ok {state}/' /var/lib/dpkg/status")
    host.reboot()
    assert host.driver == "580.178.04" and "nvidia-dkms-580-open" in host.root("dpkg --audit")
    mend(project, **stack)
    assert "nvidia-dkms-580-open" in host.holds and readings.packages(host) == before
    assert "Pin-Priority: -1" not in host.sh("cat /etc/apt/preferences.d/00-provision-cuda.pref")


@pytest.mark.real
def test_whether_a_boot_has_happened_does_not_depend_on_clocks(project, new_host):
    host = new_host()
    set_up(project, driver="580.95.05")
    project.inventory("box", driver="580.178.04", roles=DRIVER_ROLES)
    project.apply("--yes", "--no-reboot", expect=3)
    # A sandbox host cannot set the clock. A clock that jumps on makes the boot seem that much later, as this does.
    host.root("echo '1.0 1.0' > /run/uptime && mount --bind /run/uptime /proc/uptime")
    boot = host.boot_id
    project.apply("--yes")
    assert host.boot_id != boot and host.driver == "580.178.04"


def remove_the_initramfs(host, publish):
    host.root(f"rm /boot/initrd.img-{host.kernel}")


def fill_boot_with_kernels(host, publish):
    host.apt("dist-upgrade")
    for _ in range(2):
        publish("24.04", kernel=True)
        host.apt("dist-upgrade", may_fail=True)


def fill_boot_with_a_file(host, publish):
    host.root(f"rm /boot/initrd.img-{host.kernel}; cat /dev/zero > /boot/old.iso; true")


def install_a_kernel_alone(host, publish):
    host.apt(f"install linux-image-{NEWEST} linux-headers-{NEWEST}")


def install_a_kernel_alone_with_no_guard(host, publish):
    host.root("grep -rl provision /etc/grub.d /etc/default/grub.d /etc/kernel | xargs -r rm")
    install_a_kernel_alone(host, publish)


def run_its_command(host, project, remedy):
    host.sh(f"yes | ({re.search('`(.*)`', remedy)[1]})")


def remove_the_file_and_ask_again(host, project, remedy):
    host.root("rm /boot/old.iso")
    run_its_command(host, project, doctor(project)["broken"]["remedy"])


def install_its_package(host, project, remedy):
    host.apt(re.search(r"install linux-modules-extra-[^,]+", remedy)[0])


def run_provision(host, project, remedy):
    project.run(re.search(r"`provision (\w+)`", remedy)[1], "--yes")


@pytest.mark.real
@pytest.mark.parametrize(
    ("build", "words", "follow"),
    [
        (remove_the_initramfs, "update-initramfs -c", run_its_command),
        (fill_boot_with_kernels, "apt-get purge", run_its_command),
        (fill_boot_with_a_file, "look for large files", remove_the_file_and_ask_again),
        (install_a_kernel_alone, "provision update", run_provision),
        (install_a_kernel_alone_with_no_guard, "provision apply", run_provision),
        (install_a_kernel_alone_with_no_guard, "install linux-modules-extra", install_its_package),
    ],
)
def test_each_remedy_for_the_next_boot_works(project, new_host, publish, build, words, follow):
    host = new_host(release="24.04", small_boot=True)
    set_up(project)
    build(host, publish)
    links = doctor(project, expect=None)["links"]
    remedy, *_ = [link["remedy"] for link in links if link["name"] == "next boot" and link["status"] != "ok"]
    assert words in remedy
    follow(host, project, remedy)
    assert [link for link in doctor(project, expect=0)["links"] if link["status"] != "ok"] == []
    host.reboot()
    assert host.driver and host.has("/sys/module/igc")


def test_a_host_that_has_lost_its_only_initramfs_is_not_called_healthy(project, new_host):
    host = new_host(release="24.04")
    set_up(project)
    host.root("rm /boot/initrd.img-*")
    assert_broken(project, "next boot", "has no initramfs", "update-initramfs")
    assert "has no initramfs" in project.run("verify", "--json", expect=1).host()["error"]
    mend(project)
    assert host.has(f"/boot/initrd.img-{host.kernel}")
