"""nouveau, the driver and the reboot."""

import pytest

ROLES = ["nouveau", "driver"]


def loaded(host):
    return host.sh("head -1 /proc/driver/nvidia/version")


@pytest.mark.real
@pytest.mark.parametrize(
    ("release", "gpu", "driver", "expected"),
    [
        ("18.04", "k80", "auto", "x86_64 Kernel Module  470."),
        ("20.04", "v100", "auto", "x86_64 Kernel Module  575."),
        ("26.04", "rtx-5090", "auto", "Open Kernel Module for x86_64  620."),
        ("22.04", "a100", "570", "Open Kernel Module for x86_64  570.195.03"),
        ("22.04", "a100", {"version": 550, "modules": "open"}, "Open Kernel Module for x86_64  550."),
        ("24.04", "rtx-3090", "580.95.05", "Open Kernel Module for x86_64  580.95.05"),
        ("24.04", "rtx-3090", {"version": 595, "modules": "proprietary"}, "x86_64 Kernel Module  595.91.07"),
        ("24.04", "v100", {"source": "distro"}, "x86_64 Kernel Module  580."),
    ],
)
def test_each_release_gets_a_driver_that_works(project, new_host, release, gpu, driver, expected):
    host = new_host(release=release, gpus=[gpu])
    project.inventory("box", driver=driver, roles=[*ROLES, "cuda", "cudnn", "verify"], **_toolkit(release))
    assert project.apply().checks("failed") == []
    assert expected in loaded(host)
    assert ("ubuntu0." in host.sh("dpkg -l 'nvidia-dkms*'")) == (driver == {"source": "distro"})
    project.assert_converged()


def _toolkit(release):
    """The tables hold the real archives' digests, which the stand-ins cannot have."""
    return {"cudnn": {"version": 8, "method": "apt"}} if release == "18.04" else {}


def test_secure_boot_gets_ubuntus_signed_modules(project, new_host):
    host = new_host(like="ws-2", secure_boot=True)
    project.inventory("box", roles=[*ROLES, "verify"])
    project.apply()
    assert host.version_of("linux-modules-nvidia-580-open-generic")
    project.assert_converged()


@pytest.mark.real
def test_no_reboot_does_all_else_and_the_next_run_finishes(project, new_host):
    host = new_host()
    boot = host.boot_id
    project.inventory("box", cuda=12.8, roles=[*ROLES, "cuda", "verify"])
    assert project.apply("--no-reboot", expect=3).host()["status"] == "pending"
    assert project.apply("-e", "reboot=never", expect=3).summaries() == []
    assert host.boot_id == boot and host.has("/usr/local/cuda/bin/nvcc")
    assert "not loaded" in project.run("verify", expect=1).err
    assert project.apply().summaries() == ["reboot to unload nouveau", "reboot to load nvidia"]
    assert host.boot_id != boot


@pytest.mark.real
def test_the_module_is_built_for_the_kernel_that_boots_next(project, new_host):
    host = new_host()
    host.root("apt-get -qq update && apt-get -qq install linux-image-6.8.0-90-generic")
    project.inventory("box", roles=[*ROLES, "verify"])
    project.apply()
    assert host.sh("uname -r") == "6.8.0-90-generic"


def test_a_module_that_did_not_build_is_a_failure_and_no_reboot(project, new_host, sandbox):
    host = new_host()
    boot = host.boot_id
    sandbox.fault("box", "build-fails")
    project.inventory("box", roles=ROLES)
    result = project.apply(expect=1)
    assert "make.log" in result.host()["error"]
    assert "make.log:2: nvidia/os-mlock.c:42:12: error: implicit declaration" in result.err
    assert "another branch" in result.err
    assert result.json["log"] in result.err
    assert host.boot_id == boot
    sandbox.clear_faults("box")
    project.apply()
    assert "580." in loaded(host)


@pytest.mark.real
def test_a_module_that_did_not_load_is_no_reason_to_reboot_again(project, new_host):
    host = new_host(gpus=["v100"])
    project.inventory("box", roles=ROLES, driver={"version": 580, "modules": "open"}, compatibility="warn")
    assert "did not load at boot" in project.apply(expect=1).host()["error"]
    boot = host.boot_id
    assert "did not load at boot" in project.apply(expect=1).host()["error"]
    assert host.boot_id == boot


@pytest.mark.real
def test_a_working_driver_is_replaced_only_with_consent_and_never_under_a_job(project, new_host, sandbox):
    host = new_host()
    project.inventory("box", driver=570, roles=[*ROLES, "verify"])
    project.apply()
    assert "--yes" in project.apply("-e", "driver=580", expect=3).host()["pending"][0]
    sandbox.fault("box", "busy")
    assert "in use by pid" in project.apply("-e", "driver=580", "--yes", expect=3).host()["pending"][0]
    assert "GPU 0" in host.sh("nvidia-smi -L") and "570." in loaded(host)
    for driver, expected in [
        ("595", "Open Kernel Module for x86_64  595."),
        ("{version: 595, modules: proprietary}", "x86_64 Kernel Module  595."),
        ("{version: 580, modules: proprietary}", "x86_64 Kernel Module  580."),
        ("{version: 580, modules: open}", "Open Kernel Module for x86_64  580."),
    ]:
        project.apply("-e", f"driver={driver}", "--yes", "--force")
        assert expected in loaded(host)
    project.assert_converged("-e", "driver=auto", "--lock", "other.lock")


@pytest.mark.real
def test_libraries_newer_than_the_loaded_module_need_only_a_reboot(project, new_host):
    host = new_host()
    project.inventory("box", driver="580.95.05", roles=[*ROLES, "verify"])
    project.apply()
    project.apply("-e", "driver=580.178.04", "--yes", "--no-reboot", expect=3)
    assert "but libcuda is 580.178.04" in project.run("verify", "-e", "driver=auto", expect=1).err
    assert project.apply("-e", "driver=580.178.04", "--yes").summaries() == [
        "reboot to reload nvidia: 580.95.05 is loaded, not 580.178.04"
    ]
    assert "580.178.04" in loaded(host)


@pytest.mark.real
def test_a_kernel_that_a_later_role_installs_must_have_the_module_too(project, new_host):
    host = new_host()
    boot = host.boot_id
    project.inventory("box", roles=[*ROLES, "mine"])
    project.role("""
        - {become: true, apt: {name: linux-image-6.8.0-90-generic}}
        - {become: true, shell: rm -rf /lib/modules/*-90-*/updates /lib/modules/*-90-*/build /usr/src/*-90*}
    """)
    assert "6.8.0-90-generic" in project.apply(expect=1).host()["error"]
    assert host.boot_id == boot


def test_a_mirror_that_apt_cannot_read_is_never_written(project, new_host):
    host = new_host()
    project.inventory("box", roles=ROLES, mirror={"apt": "https://files.test/no-ubuntu"})
    assert "apt cannot read" in project.apply(expect=1).host()["error"]
    assert host.sh("grep -rc files.test /etc/apt/sources.list; ls /etc/modprobe.d | grep provision || true") == "0"
