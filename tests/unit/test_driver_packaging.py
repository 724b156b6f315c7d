"""What apt, dpkg and logind report of a driver and its users, and what is made of that."""

import pytest

from provision.facts import activity, nvidia
from provision.facts.origins import Offer, parse_offers
from provision.model.driver_names import kernel_metapackages, kernel_of_image
from provision.model.facts import InstalledDriver, Kernel, Package
from provision.resources.apt import kernel_companions
from provision.resources.apt.checks import NotAsAsked, check_against_request
from provision.resources.apt.transaction import Transaction

POLICY = """Package files:
 100 /var/lib/dpkg/status
     release a=now
 600 https://mirror.test/cuda  Packages
     release o=NVIDIA,l=NVIDIA CUDA,c=
     origin mirror.test
 500 http://mirror.test/ubuntu noble-updates/restricted amd64 Packages
     release v=24.04,o=Ubuntu,a=noble-updates,n=noble,l=Ubuntu,c=restricted,b=amd64
     origin mirror.test
Pinned packages:
     libnvidia-gl-580 -> 580.1-2ubuntu1 with priority -1
libnvidia-gl-580:i386:
  Installed: 580.0-1
  Candidate: 580.2-0ubuntu1
  Version table:
     580.2-0ubuntu1 500 (phased 30%)
        500 http://mirror.test/ubuntu noble-updates/restricted amd64 Packages
     580.1-2ubuntu1 -1
        600 https://mirror.test/cuda  Packages
 *** 580.0-1 100
        100 /var/lib/dpkg/status
"""


def installed(versions):
    return {name: Package(version) for name, version in versions.items()}


def test_each_version_has_its_origin_and_its_phase():
    assert parse_offers(POLICY) == {
        "libnvidia-gl-580:i386": [
            Offer("580.2-0ubuntu1", 500, frozenset({"distro"}), is_candidate=True, is_phased=True),
            Offer("580.1-2ubuntu1", -1, frozenset({"nvidia"})),
            Offer("580.0-1", 100, frozenset()),
        ]
    }


@pytest.mark.parametrize(
    ("version", "beside", "origin"),
    [
        ("580.1-2ubuntu1", {}, "nvidia"),
        ("580.2-0ubuntu1", {"cuda-drivers-580": "580.2-1"}, "distro"),
        ("580.0-1", {}, "distro"),
        ("580.0-1", {"nvidia-open-580": "580.0-1"}, "nvidia"),
    ],
)
def test_an_origin_is_never_read_from_a_versions_spelling(version, beside, origin):
    packages = installed({"libnvidia-gl-580:i386": version, **beside})
    assert nvidia.package_origins(packages, parse_offers(POLICY))["libnvidia-gl-580:i386"] == origin


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"nvidia-dkms-580-open": "580.95.05-1"}, InstalledDriver("580.95.05", "open", "distro")),
        ({"nvidia-dkms": "595.91.07-1"}, InstalledDriver("595.91.07", "proprietary", "distro")),
        (
            {"nvidia-dkms-535": "580.1-1", "nvidia-dkms-470": "470.2-1", "nvidia-dkms-580": "580.1-1"},
            InstalledDriver("580.1", "proprietary", "distro"),
        ),
        (
            {
                "linux-modules-nvidia-580-server-open-generic": "6.8.0-87.88",
                "nvidia-kernel-common-580-server": "580.2-1",
            },
            InstalledDriver("580.2", "open", "distro", server=True, signed=True),
        ),
        (
            {
                "linux-modules-nvidia-580-generic": "6",
                "nvidia-kernel-common-580": "580.2-1",
                "nvidia-dkms-580": "580.2-1",
            },
            InstalledDriver("580.2", "proprietary", "distro"),
        ),
        ({"nvidia-utils-580": "580.95.05-1"}, None),
    ],
)
def test_installed_driver(versions, expected):
    packages = installed({**versions, "libnvidia-compute": "1"})
    assert nvidia.installed_driver(packages, nvidia.package_origins(packages, {}), None, False, False) == expected


@pytest.mark.parametrize(
    ("specs", "installs", "refusal"),
    [
        (["nvidia-driver-580"], {"nvidia-driver-580": "580.1-1", "libnvidia-compute-580": "580.1-1"}, None),
        (["nvidia-utils-470"], {"nvidia-utils-470": "470.2-1", "libnvidia-compute-580": "580.1-1"}, "driver 580"),
        (["nvidia-open=595.1-1"], {"nvidia-open": "595.1-1", "libnvidia-compute": "620.1-1"}, "driver 620"),
        (["nvidia-container-toolkit"], {"nvidia-container-toolkit": "1.20.0-1"}, None),
        (["tree=1:2"], {"tree": "1:3"}, "leave tree at 1:3"),
        (["tree=2"], {"tree": "1:2"}, None),
        (["linux-modules-nvidia-580-generic"], {"nvidia-dkms-580": "580.1-1"}, "unsigned module"),
    ],
)
def test_a_transaction_is_held_against_its_request(specs, installs, refusal):
    arguments = specs, Transaction(installs), installed(installs)
    if refusal:
        with pytest.raises(NotAsAsked, match=refusal):
            check_against_request(*arguments)
    else:
        assert check_against_request(*arguments) is None


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("linux-image-6.8.0-90-generic", "6.8.0-90-generic"),
        ("linux-image-unsigned-6.8.0-90-generic", "6.8.0-90-generic"),
        ("linux-image-6.1.0-59-amd64-unsigned", "6.1.0-59-amd64"),
        ("linux-image-6.1.0-59-amd64-dbg", None),
        ("linux-image-generic-hwe-22.04", None),
        ("linux-image-extra-4.4.0-210-generic", None),
    ],
)
def test_kernel_images(name, kernel):
    assert kernel_of_image(name) == kernel


def test_a_kernels_metapackages_and_companions():
    metapackages = [f"linux-{part}virtual-hwe-22.04" for part in ("", "image-", "headers-")]
    metapackages.append("linux-modules-nvidia-580-open-generic-hwe-22.04")
    stems = ("image", "modules", "modules-extra", "modules-iwlwifi", "modules-nvidia-580-open")
    packages = [*metapackages, *(f"linux-{stem}-6.8.0-9-generic" for stem in stems), "linux-libc-dev", "linux-firmware"]
    packages += ["nvidia-kernel-common-580"]
    assert kernel_metapackages(packages) == metapackages
    assert kernel_companions.extra_modules("K", packages) == ["linux-modules-extra-K", "linux-modules-iwlwifi-K"]
    assert kernel_companions.signed_module("K", packages) == ["linux-modules-nvidia-580-open-K"]
    assert kernel_companions.signed_module("K", [*packages, "nvidia-dkms-580-open"]) == []


@pytest.mark.parametrize(
    ("program", "is_job"),
    [
        ("/usr/lib/xorg/Xorg", False),
        ("nvidia-cuda-mps-server", False),
        ("/usr/libexec/gnome-remote-desktop-daemon", False),
        ("/snap/snapd-desktop-integration/315/usr/bin/snapd-desktop-integration", False),
        ("/usr/bin/ptyxis --gapplication-service", False),
        ("python", True),
        ("/usr/bin/blender", True),
        ("/home/me/papers", True),
        ("/home/me/gnome-study/bin/python", True),
    ],
)
def test_only_peoples_own_programs_are_jobs(program, is_job):
    assert activity.compute_processes(f"12, {program}\n12, {program}\n") == ([f"pid 12 ({program})"] if is_job else [])


def test_who_is_logged_in():
    sessions = [("ann", "user", "active"), ("gdm", "greeter", "online"), ("bob", "manager", "active")]
    sessions += [("cy", "user", "closing"), ("di", "background", "active")]
    shown = "".join(f"Name={name}\nClass={kind}\nState={state}\n\n" for name, kind, state in sessions)
    assert activity.logged_in(shown, "eve pts/0 2026-01-01 10:00\n") == {"ann", "eve"}


def test_only_inhibitors_that_block_a_shutdown_count():
    reply = (
        'a(ssssuu) 3 "shutdown" "Unattended Upgrades Shutdown" "Stop ongoing upgrades" "delay" 0 9'
        ' "handle-power-key" "ann" "GNOME handling keypresses" "block" 1000 10'
        ' "shutdown:sleep" "ann" "user \\"ann\\"\\\'s session" "block-weak" 1000 11\n'
    )
    assert [text.partition(":")[0] for text in activity.shutdown_inhibitors(reply)] == ["ann (pid 11"]
    assert activity.shutdown_inhibitors("") == []


@pytest.mark.parametrize(
    ("installs", "boots"),
    [
        (["linux-modules-extra-6.8.0-91-generic"], "6.8.0-90-generic"),
        (["linux-modules-nvidia-580-6.8.0-91-generic"], "6.8.0-90-generic"),
        (["linux-modules-extra-6.8.0-91-generic", "linux-modules-nvidia-580-6.8.0-91-generic"], "6.8.0-91-generic"),
        (["linux-image-6.8.0-100-generic"], "6.8.0-100-generic"),
        (["linux-image-5.15.0-1-generic"], "6.8.0-90-generic"),
    ],
)
def test_a_kernel_that_is_passed_over_is_only_expected_to_boot_once_it_is_whole(installs, boots):
    old, new = "6.8.0-90-generic", "6.8.0-91-generic"
    kernel = Kernel(old, next=old, newest=new, best=old, installed=(new, old), lacks={new: ("nvidia", "igc")})
    assert kernel_companions.kernels_after(kernel, Transaction(dict.fromkeys(installs, "1"))).next == boots
