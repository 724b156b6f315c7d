"""Debian's own NVIDIA packages and a real DKMS build. Only the card's entry on the PCI bus is made up."""

import pytest

from tests.e2e.by_hand import doctor

pytestmark = pytest.mark.real
CARD = """mkdir -p /run/pci/devices/0000:01:00.0 && cd /run/pci/devices/0* && echo 0x10de > vendor
echo 0x2204 > device && echo 0x030000 > class && mount --bind /run/pci /sys/bus/pci"""


def with_a_card(host):
    host.root("apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install linux-image-amd64")
    host.root(CARD)


def test_debian_12_gets_the_real_driver(project, new_host):
    with_a_card(host := new_host(release="debian-12", gpus=[]))
    project.inventory("box", driver={"source": "distro"}, reboot="never", roles=["nouveau", "driver", "verify"])
    assert "a reboot is due" in project.apply(expect=3).host()["pending"][0]
    kernel = host.sh("ls /lib/modules")
    assert host.root(f"modinfo -k {kernel} -F version nvidia-current").startswith("535.")
    assert int(host.root(f"stat -c %s $(modinfo -k {kernel} -n nvidia-current)")) > 10e6
    assert project.apply(expect=3).summaries() == []
    assert [change["reboot"] for change in project.run("plan", "--json").host()["changes"]] == [True]

    failed = project.run("verify", "--json", expect=1).checks("failed")
    assert "the nvidia kernel module is not loaded" in failed and any("CUDA_ERROR_NO_DEVICE" in text for text in failed)
    # The sandbox runs on this machine's kernel, and not on the one that was installed.
    found = doctor(project)["broken"]
    assert (found["evidence"], found["remedy"]) == (f"the module is built for kernel {kernel} alone", "reboot")
    host.root(f"cp -al /lib/modules/{kernel} /lib/modules/$(uname -r)")
    found = doctor(project)["broken"]
    assert found["name"] == "loaded module" and 'nvidia-smi exits 9: "NVIDIA-SMI has failed' in found["evidence"]
