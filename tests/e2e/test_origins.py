"""Where a driver's packages come from, and what apt really makes of a request."""

import json
import re

import pytest

from tests.e2e import readings
from tests.e2e.by_hand import DRIVER_ROLES, add_keyring, doctor, install_driver, mend, set_up
from tests.sandbox.content.debs import Package

WITH_CUDA = ["nouveau", "driver", "cuda", "verify"]
CUDA_PIN = "/etc/apt/preferences.d/00-provision-cuda.pref"


def test_nvidias_revision_is_not_taken_for_ubuntus(project, new_host):
    host = new_host(release="24.04", gpus=["h100", "h100"], nvswitch=True)
    mend(project, driver=615, cuda=13.0, cudnn="unmanaged", roles=WITH_CUDA)
    assert host.version_of("nvidia-open") == "615.71.09-2ubuntu1"
    assert "Pin-Priority: -1" not in host.sh(f"cat {CUDA_PIN}") and "nvidia-fabricmanager" in host.holds

    # As a run that took it for Ubuntu's would have left the host and the lock.
    wrong_pin = "Package: *nvidia* cuda-drivers*\\nPin: release l=NVIDIA CUDA\\nPin-Priority: -1\\n"
    host.root(f"printf '{wrong_pin}' | tee {CUDA_PIN} > /etc/apt/preferences.d/00-provision-driver.pref")
    lock = project.folder / "inventory.lock"
    lock.write_text(lock.read_text().replace("source: nvidia", "source: distro"))
    before = readings.packages(host)
    mend(project, driver=615, cuda=13.0, cudnn="unmanaged", roles=WITH_CUDA)
    assert readings.packages(host) == before and "source: nvidia" in lock.read_text()
    assert re.search(r"\*\*\* 615\S+ 1001", host.sh("apt-cache policy nvidia-open"))


@pytest.mark.real
def test_a_change_of_origin_leaves_nothing_of_the_old_one(project, new_host):
    host = new_host(release="24.04", i386=True)
    stack = {"cuda": 12.8, "cudnn": "unmanaged", "roles": WITH_CUDA}
    set_up(project, driver=580, **stack)
    host.apt("install libnvidia-gl-580:i386")
    assert host.version_of("libnvidia-egl-xcb1:amd64")

    mend(project, driver={"version": 580, "source": "distro"}, **stack)
    listing = host.sh("dpkg-query -W -f '${db:Status-Abbrev} ${binary:Package} ${Version}\\n' '*nvidia*'")
    assert [line for line in listing.splitlines() if line[1] == "i" and line.endswith("-1ubuntu1")] == []
    assert host.version_of("libnvidia-gl-580:i386") == "580.178.04-0ubuntu0.24.04.1"

    mend(project, driver={"version": 580, "source": "nvidia"}, **stack)
    assert host.version_of("libnvidia-gl-580:amd64") == "580.178.04-1ubuntu1" and host.root("dpkg --audit") == ""


def test_a_file_clash_stops_it_before_the_old_driver_is_removed(project, new_host, publish):
    host = new_host(release="24.04")
    set_up(project, driver=570)
    library = "usr/lib/x86_64-linux-gnu/libcuda.so.580.178.04"
    publish("24.04", packages=[Package("own-build", "1", files={library: "mine"})])
    host.apt("install own-build")
    before = readings.packages(host)
    error = project.apply("-e", "driver=580", "--yes", expect=1).host()["error"]
    assert f"libnvidia-compute-580 and own-build both have /{library}" in error
    assert readings.packages(host) == before and host.driver == "570.195.03"


@pytest.mark.real
def test_held_packages_move_under_apts_new_solver_and_stay_held(project, new_host):
    host = new_host(release="26.04")
    set_up(project, driver="595.45.04")
    holds = host.holds
    mend(project, driver="595.91.07")
    assert host.driver == "595.91.07" and host.holds == holds


@pytest.mark.real
def test_b200s_get_the_fabric_manager_that_the_index_has(project, new_host):
    host = new_host(release="24.04", gpus=["b200", "b200"], nvswitch="infiniband")
    mend(project, driver=620)
    assert host.version_of("nvidia-fabricmanager") == "620-1" and "nvidia-fabricmanager" in host.holds
    assert host.has("/sys/module/ib_umad")


@pytest.mark.real
def test_a_k80_gets_the_470_that_is_not_transitional(project, new_host):
    host = new_host(release="24.04", gpus=["k80"])
    mend(project, driver={"version": 470, "source": "distro"})
    assert host.driver == "470.256.02"


@pytest.mark.real
def test_a_transaction_that_gives_another_branch_is_refused(project, new_host, publish):
    host = new_host(release="24.04")
    publish("24.04", ended={"580": "595"})
    before = readings.packages(host)
    project.inventory("box", driver={"version": 580, "source": "distro"}, roles=DRIVER_ROLES)
    assert "apt would install driver 595, and 580 was asked for" in project.apply(expect=1).host()["error"]
    project.inventory("box", roles=["mine"])
    project.role([{"become": True, "apt": {"name": "nvidia-driver-470"}}])
    assert "and 470 was asked for" in project.apply(expect=1).host()["error"]
    assert readings.packages(host) == before


@pytest.mark.real
def test_a_phased_version_can_be_installed(project, new_host, publish):
    host = new_host(release="24.04")
    version = publish("24.04", drivers=True, phased=30).drivers["580"]
    assert "(phased 30%)" in host.root("apt-get -qq update; apt-cache policy nvidia-driver-580-open")
    mend(project, driver={"version": 580, "source": "distro"})
    assert host.driver == version


@pytest.mark.real
def test_cuda_10_1_gets_its_own_cublas_and_keeps_it(project, new_host):
    host = new_host(release="18.04", gpus=[])
    project.inventory("box", cuda=10.1, cudnn="unmanaged", roles=["cuda", "verify"])
    assert project.apply().passed("cublas")
    host.apt("dist-upgrade")
    assert host.version_of("libcublas10") == "10.2.1.243-1" and not host.has("/usr/local/cuda-10.2")
    project.assert_converged()


@pytest.mark.real
def test_ubuntu_pros_archive_is_kept_from_nvidias_driver(project, new_host):
    host = new_host(release="20.04", gpus=["rtx-3090"], esm=True)
    mend(project, driver=535)
    assert host.driver == "535.247.01"
    assert "Candidate: 535.247.01" in host.sh("apt-cache policy libnvidia-compute-535")


@pytest.mark.real
def test_a_vgpu_guest_keeps_its_driver_even_while_that_is_not_loaded(project, new_host):
    host = new_host(gpus=["a100"], vgpu=True)
    mend(project)
    host.root("rm /lib/modules/*/updates/dkms/nvidia.ko")
    host.reboot()
    before = readings.packages(host)
    assert "vGPU guest" in json.dumps(doctor(project)["broken"])
    project.apply("--yes", expect=1)
    assert "vGPU" in project.apply("-e", "driver=580", "--yes", expect=2).err
    assert readings.packages(host) == before


@pytest.mark.real
def test_a_rejected_driver_of_nvidias_gives_way_with_its_32_bit_libraries(project, new_host):
    host = new_host(release="24.04", secure_boot=True, i386=True)
    add_keyring(host)
    install_driver(host, "nvidia-open-580 libnvidia-gl-580:i386")
    mend(project)
    assert [name for name in readings.packages(host) if re.search("egl-(xcb|xlib|wayland2)|gpucomp", name)] == []
