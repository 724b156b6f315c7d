"""Tasks that fail in a known way, and a user who does what the error then advises."""

import hashlib
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from tests.e2e.by_hand import add_keyring, fetch, install_driver, repository_of
from tests.e2e.test_doctor_hosts import turn_secure_boot_off
from tests.e2e.test_trust import fetched
from tests.sandbox.content.debs import Package

INSTALL_TREE = {"become": True, "apt": {"name": "tree", "update_cache": True}}
INSTALL_FROM_NVIDIA = {"become": True, "apt": {"name": "cuda-cudart-11-8", "update_cache": True}}
APT_MIRROR = {"become": True, "apt_mirror": {"url": "{{ provision.mirror.apt }}"}}
TOOL = "https://files.test/remedies/tool"
GET_TOOL = {"get_url": {"url": TOOL, "dest": "~/tool", "checksum": f"sha256:{hashlib.sha256(b'tool').hexdigest()}"}}
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
MINICONDA = "Miniconda3-py311_23.10.0-1-Linux-x86_64.sh"
WITH_CONDA = {"roles": ["conda"]}
# The sandbox's conda lacks Anaconda's plugin, which refuses a solve in this way.
TERMS_PLUGIN = (
    "import os, sys; is_refused = 'create' in sys.orig_argv and not os.environ.get('CONDA_PLUGINS_AUTO_ACCEPT_TOS'); "
    "is_refused and (os.write(2, b'CondaToSNonInteractiveError: Terms of Service have not been accepted'), os._exit(1))"
)


@dataclass
class Case:
    """`build` and `follow` get the host and the project. Each may return the settings that the inventory is to have."""

    hint: str
    build: Callable
    follow: Callable
    tasks: list = field(default_factory=list)
    host: dict = field(default_factory=dict)


def as_root(command):
    def step(host, project):
        host.root(command)

    return step


def settings(**values):
    return lambda host, project: values


def publish_the_tool(host, project):
    host.sandbox.publish(TOOL, b"tool")


def block_the_publisher(host, project):
    installer = fetched(host, f"https://repo.anaconda.com/miniconda/{MINICONDA}")
    host.sandbox.publish(f"https://files.test/mini/{MINICONDA}", installer)
    host.sandbox.shape("repo.anaconda.com/", status=403)


def give_the_digest(host, project):
    digest = hashlib.sha256(fetched(host, f"https://files.test/mini/{MINICONDA}")).hexdigest()
    return {"mirror": {"sha256": {MINICONDA: digest}}}


def refusing_mirror(host, project):
    host.sandbox.shape("mirrors.aliyun.com/", status=403)
    return {"mirror": "aliyun"}


def list_nvidia_twice(host, project):
    add_keyring(host)
    host.root(f"echo 'deb {repository_of(host)}/ /' > /etc/apt/sources.list.d/old.list")


def list_nvidia_with_its_retired_key(host, project):
    fetch(host, f"{repository_of(host)}/7fa2af80.pub", "/etc/apt/trusted.gpg.d/cuda.asc")
    host.root(f"echo 'deb {repository_of(host)} /' > /etc/apt/sources.list.d/old.list")


def list_nvidia_with_its_keyring(host, project):
    host.root("rm /etc/apt/sources.list.d/old.list")
    add_keyring(host)


def apt_without_https(host, project):
    """As on 16.04, where a package of its own has that method."""
    script = "#!/bin/sh\nln -s http /usr/lib/apt/methods/https\n"
    host.sandbox.publish_update("22.04", packages=[Package("apt-transport-https", "9", scripts={"postinst": script})])
    host.root("apt-get -qq update")
    add_keyring(host)
    host.root("rm /usr/lib/apt/methods/https")


def fill_the_disk(host, project):
    host.root("mkdir /data && mount -t tmpfs -o size=64k none /data && (cat /dev/zero > /data/old; true)")


def dkms_under_secure_boot(host, project):
    add_keyring(host)
    install_driver(host, "nvidia-open-580")


def a_module_that_does_not_compile(host, project):
    add_keyring(host)
    install_driver(host, "nvidia-open-580")
    host.sandbox.fault(host.name, "build-fails")


def read_the_log_and_mend_it(host, project):
    assert "error" in host.root("find /var/lib/dkms -name make.log -exec cat {} +")
    host.sandbox.clear_faults(host.name)


def conda_that_asks_for_the_terms(host, project):
    project.inventory("box", **WITH_CONDA)
    project.apply()
    host.sh(f"cd miniforge3/lib/python3.??/site-packages && echo {shlex.quote(TERMS_PLUGIN)} > terms.pth")
    return {**WITH_CONDA, "envs": {"work": {"python": 3.11}}}


def forget_the_sites_ca(host, project):
    publish_the_tool(host, project)
    last = "-----BEGIN" + host.sh(f"cat {BUNDLE}").rpartition("-----BEGIN")[2]
    project.write("ca.crt", last)
    host.root(f"rm /etc/ssl/certs/*.0; head -n -{len(last.splitlines())} {BUNDLE} > /root/rest; mv /root/rest {BUNDLE}")


def use_the_proxy(host, project):
    return {"mirror": {"proxy": host.sandbox.proxy}}


def damage_the_tool(host, project):
    host.sandbox.publish(TOOL, b"t00l")


def take_the_tool_from_elsewhere(host, project):
    host.sandbox.publish(f"{TOOL}-elsewhere", b"tool")
    project.role([{"get_url": {**GET_TOOL["get_url"], "url": f"{TOOL}-elsewhere"}}])


def with_channel(channel):
    return settings(**WITH_CONDA, envs={"work": {"python": 3.11, "channels": [channel]}})


INSTALL_MINICONDA = {
    "prefix": "~/c",
    "urls": [f"https://files.test/mini/{MINICONDA}"],
    "checksums": "https://repo.anaconda.com/miniconda/",
}
REBUILD_THE_MODULE = "dkms unbuild nvidia/580.178.04 --all; dkms install nvidia/580.178.04"
CASES = [
    Case("get the SHA-256", block_the_publisher, give_the_digest, [{"conda_install": INSTALL_MINICONDA}]),
    Case("name another mirror", refusing_mirror, settings(mirror=["tuna", "nju"]), [APT_MIRROR, INSTALL_TREE]),
    Case("is listed twice", list_nvidia_twice, as_root("rm /etc/apt/sources.list.d/old.list"), [INSTALL_TREE]),
    Case(
        "signing key is missing",
        list_nvidia_with_its_retired_key,
        list_nvidia_with_its_keyring,
        [INSTALL_FROM_NVIDIA],
        {"release": "20.04"},
    ),
    Case(
        "install apt-transport-https",
        apt_without_https,
        as_root("apt-get -qq install apt-transport-https"),
        [INSTALL_FROM_NVIDIA],
    ),
    Case(
        "free some space",
        fill_the_disk,
        as_root("rm /data/old"),
        [{"become": True, "copy": {"dest": "/data/new", "content": "new"}}],
    ),
    Case(
        "Secure Boot rejects",
        dkms_under_secure_boot,
        turn_secure_boot_off,
        [{"become": True, "command": "modprobe nvidia"}],
        {"secure_boot": True, "gpus": ["rtx-3090"]},
    ),
    Case(
        "its make.log",
        a_module_that_does_not_compile,
        read_the_log_and_mend_it,
        [{"become": True, "shell": REBUILD_THE_MODULE}],
        {"gpus": ["rtx-3090"]},
    ),
    Case(
        "accept_tos: true",
        conda_that_asks_for_the_terms,
        settings(**WITH_CONDA, conda={"accept_tos": True}, envs={"work": {"python": 3.11}}),
    ),
    Case("does not trust the site", forget_the_sites_ca, settings(mirror={"ca": "ca.crt"}), [GET_TOOL]),
    Case("cannot reach that site", publish_the_tool, use_the_proxy, [GET_TOOL], {"internet": False}),
    Case("the file is damaged", damage_the_tool, take_the_tool_from_elsewhere, [GET_TOOL]),
    Case("not at that address", with_channel("conda-froge"), with_channel("conda-forge")),
]


def hint_of(result):
    return result.host()["error"].partition("\nhint: ")[2]


@pytest.mark.real
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.hint)
def test_the_failure_goes_when_its_hint_is_followed(case, project, new_host, shape, publish):
    host = new_host(**{"gpus": [], **case.host})
    project.role(case.tasks)
    project.inventory("box", **{"roles": ["mine"], **(case.build(host, project) or {})})
    failed = project.apply("--yes", expect=1)
    assert case.hint in hint_of(failed), failed.host()["error"]
    project.inventory("box", **{"roles": ["mine"], **(case.follow(host, project) or {})})
    project.apply("--yes")


@pytest.mark.parametrize("message", ["the job has timed out", "Could not resolve host", "CERTIFICATE_VERIFY_FAILED"])
def test_a_users_command_is_not_advised_to_set_a_mirror_that_it_would_not_use(project, box, message):
    project.role([{"shell": f"echo {message}; exit 1"}])
    project.inventory("box", roles=["mine"])
    failed = project.apply(expect=1)
    assert message in failed.host()["error"] and "mirror" not in hint_of(failed)
