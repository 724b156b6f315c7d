"""`doctor` on faults that each need a host of their own, and on healthy hosts of every kind."""

import pytest

from provision.doctor.judging import advice
from tests.e2e.by_hand import DRIVER_ROLES, add_keyring, apt_install, doctor, install_driver, set_up
from tests.e2e.remedies import Case, check_case
from tests.e2e.test_failures_apt import install_runfile

ONLY_THE_DRIVER = {"roles": DRIVER_ROLES}
TORCH = {"envs": {"work": {"python": 3.11, "torch": 2.7}}}
FROM_DKMS = {"driver": {"version": 580, "source": "nvidia"}}
NO_MODULE = "find /lib/modules -name nvidia.ko -delete"


def after_set_up(command, **settings):
    """Return a step that installs the driver, runs a command as root, and reboots."""

    def build(host, project):
        set_up(project, **settings)
        host.root(command)
        host.reboot()

    return build


def applying(**settings):
    return lambda host, project: set_up(project, **settings)


def starting_anew(**host_settings):
    return lambda host, project: host.sandbox.add(host.name, **host_settings)


def upgrade_under_the_module(host, project):
    add_keyring(host)
    host.root("printf 'Package: /nvidia/\\nPin: version 570.124*\\nPin-Priority: 1001' > /etc/apt/preferences")
    install_driver(host, "nvidia-open-570")
    host.root("rm /etc/apt/preferences; apt-get -qq upgrade")


def blacklist_outside_the_initramfs(host, project):
    apt_install(host, "nvidia-driver-580-open")
    host.root("mv /lib/modprobe.d /root/ && update-initramfs -u -k all && sleep 1 && cp -r /root/modprobe.d /lib")
    host.reboot()


def dkms_under_secure_boot_on_debian(host, project):
    add_keyring(host)
    install_driver(host, "nvidia-open-580")
    host.root("sed -i s/^ID=.*/ID=debian/ /usr/lib/os-release")


def turn_secure_boot_off(host, project):
    host.root("""sed -i 's/"secure_boot": true/"secure_boot": false/' /usr/lib/sandbox/hardware.json""")
    host.reboot()


def install_the_vgpu_driver_again(host, project):
    host.root("cd /var/lib/dpkg/info; ./nvidia-linux-grid-570.prerm remove; ./nvidia-linux-grid-570.postinst configure")
    host.reboot()


def runfile_without_its_module(host, project):
    install_runfile(host)
    host.root(f"rm -r /usr/local/cuda-12.4; {NO_MODULE}")
    host.reboot()


def an_older_default_gcc(host, project):
    """The stand-in DKMS takes the kernel's own gcc. Ubuntu's 5.15 kernels build with whatever `gcc` is."""
    set_up(project, **FROM_DKMS)
    host.apt("install gcc-9")
    refusal = (
        "if os.popen('gcc -dumpversion').read().strip() == '9': return 'gcc: error: unrecognized command line option'"
    )
    host.root(f'sed -i "/^def compile_error/a\\    {refusal}" $(readlink -f $(which dkms))')
    host.root("ln -sf gcc-9 /usr/bin/gcc; dkms unbuild nvidia/580.178.04 --all; dkms install nvidia/580.178.04; true")
    host.reboot()


def use_the_kernels_gcc(host, project):
    host.sh(doctor(project)["broken"]["remedy"].split("`")[1])
    project.apply("--yes")


def toolkit_too_new_for_the_driver(host, project):
    set_up(project, driver=570)
    add_keyring(host)
    apt_install(host, "cuda-nvcc-13-0 cuda-cudart-13-0")


def linux_driver_under_wsl(host, project):
    host.apt("install libnvidia-compute-580")
    host.root("echo /usr/lib/wsl/lib > /etc/ld.so.conf.d/zz-wsl.conf; rm /etc/ld.so.conf.d/ld.wsl.conf; ldconfig")


RIVAFB = "printf 'license=GPL\\n' > /lib/modules/$(uname -r)/kernel/rivafb.ko"
NO_SPACE_LOG = "cd /var/lib/dkms/nvidia/580*/ && mkdir -p build && echo 'ld: No space left on device' > build/make.log"
CONTAINER = {"container": True, "gpus": ["a100"]}
WSL = {"wsl": True, "gpus": ["rtx-4090"]}

# Each with the settings of its host.
CASES_ON_HOSTS = [
    ({}, Case("an upgrade", upgrade_under_the_module, "libraries", "570.124.06 is loaded", advice.REBOOT)),
    (
        {},
        Case(
            "a stale initramfs",
            blacklist_outside_the_initramfs,
            "bound driver",
            "the initramfs is older than the blacklist",
            advice.REBUILD_INITRAMFS,
        ),
    ),
    ({}, Case("another rival", after_set_up(RIVAFB), "bound driver", "rivafb holds the card", advice.BLACKLIST)),
    (
        {"secure_boot": True},
        Case(
            "Secure Boot where no signed module is on offer",
            dkms_under_secure_boot_on_debian,
            "loaded module",
            "does not trust the module's key",
            advice.TRUST_THE_MODULE,
            by_hand=turn_secure_boot_off,
            fails_verify=False,
        ),
    ),
    (
        {"vgpu": True, "gpus": ["a100"]},
        Case(
            "a vGPU guest without its module",
            after_set_up(NO_MODULE),
            "module on disk",
            "this is a vGPU guest",
            advice.REINSTALL_VGPU_DRIVER,
            by_hand=install_the_vgpu_driver_again,
        ),
    ),
    (
        {"release": "20.04"},
        Case(
            "a runfile's driver without its module",
            runfile_without_its_module,
            "module on disk",
            "the runfile built it for another kernel",
            advice.REPLACE_RUNFILE,
            by_hand=applying(driver={"replace_runfile": True}),
            fails_verify=False,
        ),
    ),
    (
        {},
        Case(
            "a build that found the disk full",
            after_set_up(f"{NO_MODULE}; {NO_SPACE_LOG}", driver={"version": 580, "source": "nvidia"}),
            "module on disk",
            "No space left on device",
            advice.FREE_SPACE,
            by_hand=lambda host, project: project.apply("--yes"),
        ),
    ),
    (
        {"kernel": "5.15.0-164"},
        Case(
            "a default gcc that is older than the kernel's",
            an_older_default_gcc,
            "module on disk",
            "`gcc` leads to gcc 9, but the kernel was built by gcc 11",
            advice.USE_THE_KERNELS_GCC,
            by_hand=use_the_kernels_gcc,
        ),
    ),
    (
        {},
        Case(
            "a toolkit that is too new for the driver",
            toolkit_too_new_for_the_driver,
            "toolkit",
            "CUDA 13.0 in /usr/local/cuda-13.0 builds need driver 580",
            advice.CHOOSE_ANOTHER_DRIVER,
            "note",
            by_hand=applying(driver=580),
        ),
    ),
    (
        CONTAINER | {"given_gpus": []},
        Case(
            "a container without its GPU",
            "",
            "card",
            "this container has no working GPU",
            advice.GIVE_THE_CONTAINER_ITS_GPUS,
            by_hand=starting_anew(**CONTAINER),
            fails_verify=False,
        ),
    ),
    (
        WSL | {"gpus": []},
        Case(
            "WSL without a driver in Windows",
            "",
            "card",
            "Windows gives WSL no NVIDIA GPU",
            advice.INSTALL_WINDOWS_DRIVER,
            "note",
            by_hand=starting_anew(**WSL),
        ),
    ),
    (
        WSL,
        Case(
            "a Linux driver under WSL",
            linux_driver_under_wsl,
            "card",
            "a Linux driver's, in place of the one that Windows gives",
            advice.PURGE,
            fails_verify=False,  # no stack can be resolved without the cards
        ),
    ),
]
CASES = [case for _, case in CASES_ON_HOSTS]


@pytest.mark.real
@pytest.mark.parametrize(("settings", "case"), CASES_ON_HOSTS, ids=[case.name for case in CASES])
def test_the_cause_is_named_and_its_remedy_works(settings, case, new_host, project):
    check_case(case, new_host(**settings), project, ONLY_THE_DRIVER)


HEALTHY_HOSTS = {
    "22.04 with two cards": ({}, TORCH),
    "24.04 with open modules": ({"like": "ws-2"}, TORCH),
    "26.04": ({"release": "26.04", "gpus": ["h100"]}, {"envs": {"work": {"jax": "latest"}}}),
    "20.04": (
        {"like": "rtx-3090"},
        {"cuda": 11.6, "cudnn": {"version": "8.3.1", "method": "apt"}, "envs": {"work": {"torch": "1.10.2"}}},
    ),
    "16.04": ({"like": "gtx-1080ti"}, {"cudnn": "7.0.5", "envs": {"work": {"tensorflow": "1.8.0"}}}),
    "a desktop with Secure Boot": ({"like": "desktop"}, {"envs": {"work": {"python": 3.11, "tensorflow": "2.19.1"}}}),
    "NVSwitch": ({"gpus": ["h100"] * 8, "nvswitch": True}, TORCH | {"gpu_users": ["lab", "guest"]}),
    "a B200 board": ({"release": "24.04", "gpus": ["b200"] * 2, "nvswitch": "infiniband"}, TORCH),
    "a vGPU guest": ({"gpus": ["a100"], "vgpu": True}, TORCH),
    "a virtualenv": ({"like": "ws-2"}, {"envs": {"work": {"torch": 2.7, "venv": "~/venv"}}}),
    "WSL": (WSL, TORCH | {"cudnn": "unmanaged"}),
    "a container": (CONTAINER | {"gpus": ["a100"] * 2, "given_gpus": [1]}, TORCH),
}


# The oldest system has the oldest Python that doctor's scripts must run on, so it is always tried.
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[] if kind == "16.04" else [pytest.mark.real]) for kind in HEALTHY_HOSTS]
)
def test_a_healthy_host_gets_no_alarm(kind, new_host, project):
    host_settings, settings = HEALTHY_HOSTS[kind]
    new_host(**host_settings)
    project.inventory("box", **settings)
    assert project.apply("--yes").host()["status"] == "changed"
    for given in ("box", "inventory.yaml"):
        found = doctor(project, host=given, expect=0)
        assert [link for link in found["links"] if link["status"] != "ok"] == []
        assert found["verdict"] == "healthy"


@pytest.mark.real
def test_a_host_without_a_gpu_is_told_only_that(box, project):
    project.inventory("box", **TORCH)
    project.apply()
    links = doctor(project, expect=0)["links"]
    assert [link["name"] for link in links if link["status"] != "ok"] == ["card"]
    assert any("torch 2.7.1+cpu on cpu" in link["evidence"] for link in links)
