"""Ubuntu's signed modules, each of which suits one kernel and one release of the driver."""

import pytest

from tests.e2e.by_hand import DRIVER_ROLES, doctor, install_driver, mend, notes, set_up

NEWEST = "6.8.0-90-generic"


def signed_host(new_host, **settings):
    return new_host(**{"release": "24.04", "gpus": ["rtx-3090"], "secure_boot": True, **settings})


def hold_only_the_driver(host):
    """Leaves the host with nothing that keeps its kernel and its module together."""
    host.root("apt-mark unhold $(apt-mark showhold | grep ^linux-) || true")
    host.root("rm -f /etc/default/grub.d/*provision* /etc/apt/apt.conf.d/*provision* /usr/local/sbin/provision*")


@pytest.mark.real
@pytest.mark.parametrize(("kernel", "driver"), [("6.8.0-79", 580), ("6.8.0-87", 595), ("6.8.0-87", 580)])
def test_a_kernel_that_is_behind_moves_whole_with_the_driver(project, new_host, kernel, driver):
    host = signed_host(new_host, kernel=kernel, headers=True)
    project.inventory("box", driver=driver, roles=DRIVER_ROLES)
    plan = project.run("plan", "--json")
    planned = plan.details()
    assert any(f"with kernel {NEWEST}" in summary for summary in plan.summaries())
    for package in ("linux-image-generic", "linux-headers-generic", "linux-generic"):
        assert any(line.startswith(f"~ {package} {kernel}") for line in planned)
    mend(project, driver=driver)
    assert host.kernel == NEWEST and host.has("/sys/module/igc")
    assert host.driver.startswith(str(driver)) and not host.version_of("dkms")


@pytest.mark.real
def test_the_virtual_flavour_takes_generics_modules(project, new_host):
    host = signed_host(new_host, flavour="virtual")
    mend(project)
    assert host.version_of("linux-modules-nvidia-580-open-generic") and not host.version_of("linux-image-generic")


@pytest.mark.real
def test_nvswitch_gets_the_server_driver_with_ubuntus_fabric_manager(project, new_host):
    host = signed_host(new_host, gpus=["h100", "h100"], nvswitch=True)
    result = mend(project)
    assert host.version_of("nvidia-fabricmanager-580") == host.version_of("nvidia-driver-580-server-open")
    assert not any("Fabric Manager" in warning for warning in result.host()["warnings"])


@pytest.mark.real
def test_a_plain_driver_on_nvswitch_is_replaced_by_the_server_one(project, new_host):
    host = signed_host(new_host, gpus=["h100", "h100"], nvswitch=True, kernel="6.8.0-90", preinstalled="580-open")
    mend(project)
    assert host.version_of("nvidia-driver-580-server-open") and not host.version_of("nvidia-driver-580-open")


def test_no_upgrade_by_others_parts_the_kernel_from_its_module(project, new_host, publish):
    host = signed_host(new_host, kernel="6.8.0-90")
    set_up(project)
    driver = host.driver
    publish("24.04", kernel=True, drivers=True)
    host.apt("upgrade --with-new-pkgs")
    host.apt("dist-upgrade")
    host.root("unattended-upgrade")
    assert host.sh("ls /boot/vmlinuz-*") == f"/boot/vmlinuz-{NEWEST}"
    host.reboot()
    assert host.driver == driver


@pytest.mark.real
def test_a_kernel_that_a_person_installs_alone_is_passed_over_until_it_is_whole(project, new_host, publish):
    host = signed_host(new_host, kernel="6.8.0-90")
    set_up(project)
    kernel = publish("24.04", kernel=True).kernel
    host.apt(f"install linux-image-{kernel}")
    host.reboot()
    assert (host.kernel, host.driver) == (NEWEST, "580.178.04")
    assert f"{kernel} lacks the nvidia module and the igc module" in notes(doctor(project, expect=0))
    project.apply("--yes")
    assert (host.kernel, host.driver) == (kernel, "580.178.04") and host.has("/sys/module/igc")


@pytest.mark.real
@pytest.mark.parametrize("has_rebooted", [False, True])
def test_one_apply_mends_a_kernel_that_moved_without_its_module(project, new_host, publish, has_rebooted):
    host = signed_host(new_host, kernel="6.8.0-90")
    set_up(project)
    hold_only_the_driver(host)
    update = publish("24.04", kernel=True, drivers=True)
    host.apt("upgrade --with-new-pkgs")
    if has_rebooted:
        host.reboot()
        assert host.driver is None
    mend(project)
    assert (host.kernel, host.driver) == (update.kernel, update.drivers["580"])
    assert "linux-image-generic" in host.holds
    project.run("plan", "--locked", "--exit-code")


@pytest.mark.real
def test_an_exact_driver_is_mended_by_booting_the_kernel_that_it_serves(project, new_host, publish):
    host = signed_host(new_host, kernel="6.8.0-90")
    set_up(project, driver="580.178.04")
    hold_only_the_driver(host)
    kernel = publish("24.04", kernel=True, drivers=True).kernel
    host.apt("upgrade --with-new-pkgs")
    host.reboot()
    result = mend(project, driver="580.178.04")
    assert (host.kernel, host.driver) == (NEWEST, "580.178.04")
    assert f"kernel {kernel} lacks the nvidia module, so {NEWEST} boots in its place" in result.host()["warnings"]


@pytest.mark.real
def test_a_driver_that_the_archive_has_dropped_still_rolls_back(project, new_host):
    host = new_host(like="desktop")
    set_up(project, driver=580)
    project.run("rollback", "--yes")
    assert (host.kernel, host.driver, host.holds) == ("6.8.0-79-generic", "535.288.01", [])
    assert host.version_of("libnvidia-gl-535:i386") and host.root("dpkg --audit; dpkg --verify nvidia-utils-535") == ""


@pytest.mark.real
def test_the_kernel_moves_again_after_an_interrupted_change_to_dkms(project, new_host):
    host = signed_host(new_host, secure_boot=False, kernel=NEWEST)
    install_driver(host, "linux-modules-nvidia-580-open-generic nvidia-driver-580-open", headers=False)
    set_up(project, driver=580)
    assert "linux-image-generic" in host.holds

    # apt fails just after it has swapped the driver.
    hook = 'DPkg::Post-Invoke {"! dpkg -l | grep -q ^ii..nvidia-dkms";};'
    host.root(f"echo '{hook}' > /etc/apt/apt.conf.d/fail")
    project.inventory("box", roles=DRIVER_ROLES, driver={"version": 580, "source": "nvidia"})
    project.apply("--yes", expect=1)
    assert not host.version_of(f"linux-modules-nvidia-580-open-{NEWEST}") and "linux-image-generic" in host.holds
    host.root("rm /etc/apt/apt.conf.d/fail")
    mend(project, driver={"version": 580, "source": "nvidia"})
    assert [name for name in host.holds if name.startswith("linux-")] == []
