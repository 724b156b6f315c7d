"""`provision update`."""

import pytest

from tests.e2e import readings
from tests.e2e.by_hand import DRIVER_ROLES, install_driver, mend, set_up
from tests.sandbox.content.debs import Package

RELEASE = "24.04"
CURRENT = {"release": RELEASE, "kernel": "6.8.0-90"}


def update(project, *arguments, expect=0):
    return project.run("update", "--json", *arguments, expect=expect)


@pytest.mark.real
def test_it_is_planned_guarded_drained_and_verified(project, new_host, sandbox, publish):
    host = new_host(**CURRENT)
    publish(RELEASE, packages=[Package("tool", "1"), Package("library", "1"), Package("frozen", "1")])
    host.apt("install tool library frozen && apt-mark auto library && apt-mark hold frozen")
    for name in ("drain", "resume"):
        project.role([{"shell": f"echo {name} $(uname -r) >> ~/order"}], name)
    roles = ["nouveau", "driver", "cuda", "verify"]
    mend(project, cuda=12.8, cudnn="unmanaged", roles=roles, drain_roles=["drain"], resume_roles=["resume"])
    host.sh("rm order")
    newer = [Package("tool", "2", ["library"]), Package("library", "2"), Package("frozen", "2")]
    published = publish(RELEASE, kernel=True, drivers=True, packages=newer)

    disk, before = readings.whole_disk(host), readings.packages(host)
    plan = update(project, "--dry-run")
    assert readings.whole_disk(host) ^ disk == set()
    assert f"reboot to start kernel {published.kernel}" in plan.summaries()
    assert "--yes" in update(project, expect=3).host()["pending"][0]
    sandbox.fault("box", "busy")
    assert "in use by pid" in update(project, "--yes", expect=3).host()["pending"][0]
    assert readings.packages(host) == before
    sandbox.clear_faults("box")

    assert update(project, "--yes").passed("kernel result is right")
    assert readings.changed(before, readings.packages(host)) == readings.planned_moves(plan.host()["changes"])
    assert (host.kernel, host.driver) == (published.kernel, published.nvidia_drivers["580"])
    assert [host.version_of(name) for name in ("tool", "library", "frozen")] == ["2", "2", "1"]
    assert "library" in host.sh("apt-mark showauto").split()
    assert host.sh("tail -2 order").splitlines() == ["drain 6.8.0-90-generic", f"resume {published.kernel}"]
    assert update(project).summaries() == []
    project.run("plan", "--locked", "--exit-code")


@pytest.mark.real
def test_a_kernel_that_the_driver_does_not_build_for_is_left_out(project, new_host, sandbox, publish):
    host = new_host(**CURRENT)
    set_up(project)
    sandbox.fault("box", "new-kernels-fail")
    published = publish(RELEASE, kernel=True, drivers=True)
    result = update(project, "--yes", expect=3)
    said = result.host()["pending"][0]
    assert f"does not build for {published.kernel}" in said and "follow_pfn" in said
    assert result.passed("kernel result is right")
    assert (host.kernel, host.driver) == ("6.8.0-90-generic", published.nvidia_drivers["580"])
    assert host.root("dpkg --audit") == "" and not host.has(f"/boot/vmlinuz-{published.kernel}")
    # The way out that it names.
    project.inventory("box", driver=595, roles=DRIVER_ROLES)
    update(project, "--yes")
    assert (host.kernel, host.driver) == (published.kernel, published.nvidia_drivers["595"])
    project.run("plan", "--locked", "--exit-code")


@pytest.mark.real
def test_an_ended_branch_keeps_its_kernel_and_says_what_to_do(project, new_host):
    host = new_host(like="desktop")
    set_up(project)
    said = " ".join(update(project, "--dry-run").host()["pending"])
    assert "set `driver: 580`" in said and "kernel 6.8.0-79-generic stays" in said
    assert update(project, "--yes", expect=3).passed("kernel result is right")
    assert (host.kernel, host.driver) == ("6.8.0-79-generic", "535.288.01")
    project.inventory("box", driver=580, roles=DRIVER_ROLES)
    update(project, "--yes")
    assert (host.kernel, host.driver) == ("6.8.0-90-generic", "580.178.04")


@pytest.mark.real
def test_a_new_series_gets_its_compiler_and_the_update_rolls_back(project, new_host, publish):
    host = new_host(**CURRENT)
    set_up(project)
    before = readings.packages(host)
    kernel = publish(RELEASE, series="6.14").kernel
    assert any(line.startswith("+ gcc-14") for line in update(project, "--dry-run").details())
    update(project, "--yes")
    assert (host.kernel, host.driver) == (kernel, "580.178.04")
    project.run("rollback", "--yes")
    assert (host.kernel, host.driver) == ("6.8.0-90-generic", "580.178.04") and readings.packages(host) == before


@pytest.mark.real
def test_month_after_month_boot_does_not_fill(project, new_host, publish):
    host = new_host(**CURRENT, secure_boot=True, small_boot=True)
    set_up(project)
    for month in range(3):
        kernel = publish(RELEASE, kernel=True, drivers=month % 2 == 0).kernel
        update(project, "--yes")
        assert host.kernel == kernel and host.driver
    assert "linux-image-generic" in host.holds


def test_an_update_that_waits_for_its_reboot_is_not_undone_by_apply(project, new_host, publish):
    host = new_host(**CURRENT)
    set_up(project)
    version = publish(RELEASE, drivers=True).nvidia_drivers["580"]
    update(project, "--yes", "--no-reboot", expect=3)
    project.apply("--yes")
    assert host.driver == version


def test_a_host_with_no_gpu_gets_its_kernel_and_none_of_the_labs_own_tasks(project, box):
    project.role([{"copy": {"dest": "~/ran", "content": "x"}}], "update")
    project.inventory("box", roles=["update"])
    update(project, "--yes")
    assert not box.has("/home/lab/ran")
    assert box.kernel == "6.8.0-90-generic" and box.has("/sys/module/igc")


@pytest.mark.real
def test_a_saved_grub_default_follows_the_newest_and_a_chosen_kernel_is_named(project, new_host, publish):
    host = new_host(**CURRENT, secure_boot=True)
    host.root("sed -i 's/^GRUB_DEFAULT=.*/GRUB_DEFAULT=saved/' /etc/default/grub; update-grub; grub-set-default '1>0'")
    set_up(project)
    published = publish(RELEASE, kernel=True, drivers=True)
    assert "GRUB is set to start 6.8.0-90-generic" in " ".join(update(project, "--dry-run").host()["pending"])
    host.root("grub-set-default 0")
    update(project, "--yes")
    assert (host.kernel, host.driver) == (published.kernel, published.drivers["580"])
    host.apt(f"install linux-image-{publish(RELEASE, kernel=True).kernel}")
    host.reboot()
    assert host.kernel == published.kernel


def test_a_kernel_that_others_left_unbuilt_is_never_booted(project, new_host, sandbox, publish):
    host = new_host(**CURRENT, headers=True)
    install_driver(host, "nvidia-driver-580-open")
    sandbox.fault("box", "new-kernels-fail")
    version = publish(RELEASE, kernel=True, drivers=True).drivers["580"]
    host.root("apt-mark hold $(dpkg-query -W -f '${db:Status-Abbrev}${Package}\\n' '*nvidia*' | sed -n 's/^ii //p')")
    host.apt("upgrade --with-new-pkgs", may_fail=True)
    project.inventory("box", roles=DRIVER_ROLES)
    assert "another branch" in update(project, "--yes", expect=1).host()["error"]
    assert host.version_of("libnvidia-compute-580").startswith(version)
    host.root("update-grub")
    host.reboot()
    assert (host.kernel, host.driver) == ("6.8.0-90-generic", version)


def test_a_default_that_names_a_position_causes_no_reboot_into_another_kernel(project, box, publish):
    box.apt("dist-upgrade")
    box.root("sed -i 's/^GRUB_DEFAULT=.*/GRUB_DEFAULT=\"1>2\"/' /etc/default/grub; update-grub")
    publish(RELEASE, kernel=True)
    boot = box.boot_id
    project.inventory("box", roles=["shell"])
    assert "default entry is now kernel 6.8.0-90-generic" in update(project, "--yes", expect=3).host()["pending"][-1]
    assert box.boot_id == boot
