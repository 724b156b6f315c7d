"""The cards and the driver that are found under WSL and in containers."""

import pytest

from provision.facts.gather import gather
from tests.simulated.host import RTX_4090, SimulatedAgent
from tests.simulated.platforms import WSL1_KERNEL, make_container, make_wsl


def facts_of(host):
    return gather(SimulatedAgent(host), {})


def addresses(facts):
    return [gpu.address for gpu in facts.gpus]


def test_an_ordinary_host_has_the_cards_on_its_bus_and_is_read_in_one_round_trip(lab):
    lab.box.cards = [RTX_4090]
    facts = facts_of(lab.box)
    assert (facts.wsl, facts.container, addresses(facts)) == (False, False, ["0000:01:00.0"])
    assert len(lab.box.round_trips) == 1


@pytest.mark.parametrize(("driver", "capability"), [("581.80", "8.9"), ("497.29", None)])
@pytest.mark.parametrize("kernel", ["5.15.167.4-microsoft-standard-WSL2", "6.12.0-my-own"])
def test_under_wsl2_the_card_and_the_driver_are_those_of_windows(lab, kernel, driver, capability):
    make_wsl(lab.box, driver, kernel=kernel)
    facts = facts_of(lab.box)
    assert (facts.wsl, facts.wsl1, facts.loaded_driver, facts.driver.source) == (True, False, driver, "windows")
    assert [(gpu.device_id, gpu.capability) for gpu in facts.gpus] == [("2684", capability)]


def test_wsl1_is_told_apart(lab):
    make_wsl(lab.box, driver=None, kernel=WSL1_KERNEL)
    facts = facts_of(lab.box)
    assert (facts.wsl, facts.wsl1, facts.gpus, facts.driver) == (True, True, (), None)


@pytest.mark.parametrize(
    ("mark", "text"),
    [
        ("/.dockerenv", ""),
        ("/run/.containerenv", ""),
        ("/.singularity.d/runscript", ""),
        ("/dev/termination-log", ""),
        ("/dev/.lxc-boot-id", ""),
        ("/run/systemd/container", "lxc\n"),
        ("/proc/mounts", "/dev/sda1 /usr/lib/x86_64-linux-gnu/libcuda.so.580.95.05 ext4 ro 0 0\n"),
        ("/proc/mounts", "overlay / overlay rw,lowerdir=/var/lib/docker/overlay2/l/A,upperdir=/u 0 0\n"),
    ],
)
def test_a_container_has_only_the_cards_that_it_was_given(lab, mark, text):
    make_container(lab.box, [2], mark, text)
    facts = facts_of(lab.box)
    assert (facts.container, addresses(facts), facts.gpus_withheld) == (True, ["0000:02:00.0"], 1)
    assert (facts.driver.version, facts.driver.source) == ("580.95.05", "foreign")


@pytest.mark.parametrize(
    "mounts",
    [
        "/cow / overlay rw,lowerdir=/filesystem.squashfs,upperdir=/cow/upper 0 0\n",  # a live system
        "overlay /var/lib/docker/overlay2/A/merged overlay rw,lowerdir=/var/lib/docker/overlay2/l/B 0 0\n",
    ],
)
def test_other_overlays_do_not_make_a_host_a_container(lab, mounts):
    lab.box.write("/proc/mounts", mounts)
    assert not facts_of(lab.box).container


def test_a_container_without_nvidia_smi_has_the_cards_whose_device_nodes_it_was_given(lab):
    make_container(lab.box, [2])
    del lab.box.programs["nvidia-smi"]
    facts = facts_of(lab.box)
    assert (addresses(facts), facts.loaded_driver) == (["0000:02:00.0"], "580.95.05")


def test_a_container_that_was_given_no_card_has_no_driver(lab):
    make_container(lab.box, [])
    facts = facts_of(lab.box)
    assert (facts.gpus, facts.driver, facts.gpus_withheld) == ((), None, 2)
