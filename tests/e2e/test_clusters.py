"""Hosts that provision themselves. The launchers run the examples of docs/clusters.md as they stand."""

import json
import re
import shlex
import time

import pytest

from tests.e2e.by_hand import fetch
from tests.project import CHECKOUT

pytestmark = pytest.mark.real

INSTALL = "python3 -m venv /shared/provision && /shared/provision/bin/pip install -q --no-compile /shared/*.whl"
APT = "apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends"
# With this source alone, cloud-init asks no metadata service. The rest leaves the network, disks and logins be.
CLOUD = """{datasource_list: [NoCloud], network: {config: disabled}, growpart: {mode: "off"}, resize_rootfs: false,
ssh_deletekeys: false, disable_root: false, apt_preserve_sources_list: true}"""
SLURM = """ClusterName=lab
SlurmctldHost=box
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName=gpu001 NodeHostname=box
PartitionName=all Nodes=ALL Default=YES"""


def example(heading):
    return re.search(rf"## {heading}\n\n```\w+\n(.*?)```", (CHECKOUT / "docs/clusters.md").read_text(), re.S)[1]


def put(host, path, text):
    host.root(f"mkdir -p $(dirname {path}) && echo {shlex.quote(text)} > {path}")


def share(host, project, wheel):
    host.root("mkdir /shared")
    files = {wheel.name: wheel, **{f"lab{path.suffix}": path for path in project.folder.glob("inventory.*")}}
    for name, path in files.items():
        host.sandbox.publish(f"https://files.test/{name}", path.read_bytes())
        fetch(host, f"https://files.test/{name}", f"/shared/{name}")


def locked_for(project, name):
    settings = {"ansible_host": "box", "ansible_user": "lab", "envs": {"work": {"python": 3.11, "pip": ["six"]}}}
    project.inventory(name, **settings)
    project.apply()


def test_a_host_picks_itself_from_a_shared_inventory_and_lock(project, new_host, sandbox, wheel):
    host = new_host("node-2", like="cpu-1")
    settings = {"ansible_user": "lab", "envs": {"work": {"python": 3.11, "pip": ["six"]}}}
    project.inventory("node-1", "node-2", **settings)
    project.apply("-l", "node-2")
    sandbox.wipe("node-2")
    share(host, project, wheel)
    host.root(INSTALL)
    command = "/shared/provision/bin/provision {} /shared/lab.yaml --local"
    # As cloud-init runs it: root in a service, with no terminal and no HOME.
    assert "node-2  changed" in host.root(f"systemd-run -q --wait --pipe {command.format('apply')} --locked --yes")
    assert host.in_env("work", "import six; print(six.__file__)").startswith("/home/lab/miniforge3/envs/work/")
    project.assert_converged("-l", "node-2", "--locked")
    # As srun runs it: an account with sudo, and the scheduler's name for the node.
    assert "node-2  ok" in host.sh(f"{command.format('apply')} --locked")
    assert list(json.loads(host.sh(f"SLURMD_NODENAME=node-1 {command.format('status')} --json"))["hosts"]) == ["node-1"]
    host.root("sed -i s/node-2/other/ /shared/lab.yaml")
    refused = sandbox.run("node-2", command.format("apply"))
    assert refused.returncode == 2 and "no host has this machine's name, node-2" in refused.stderr
    assert "other" in host.sh(f"{command.format('verify')} --as other")


def test_under_srun(project, new_host, wheel):
    host = new_host(release="debian-12", gpus=[])
    locked_for(project, "gpu001")
    host.sh("rm -r miniforge3/envs/work")
    share(host, project, wheel)
    put(host, "/etc/hosts", host.sh("sed s/127.0.1.1/127.0.0.1/ /etc/hosts"))  # slurmd answers srun there
    put(host, "/etc/slurm/slurm.conf", SLURM)
    put(host, "/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1")
    host.root(f"{APT} python3-venv munge slurmd slurmctld slurm-client && {INSTALL}")
    command = example("Slurm").partition("\nscontrol")[0].replace("001-400", "001")
    assert "0: gpu001  changed" in host.sh(f"timeout 300 {command}")
    project.assert_converged("--locked")


def test_under_cloud_init_with_a_reboot(project, new_host, sandbox, wheel):
    host = new_host(release="debian-12", gpus=[])
    locked_for(project, "gpu-worker")
    sandbox.wipe("box")
    share(host, project, wheel)
    put(host, "/shared/group_vars/all.yaml", "roles: [conda, frameworks, mine, verify]")
    put(host, "/shared/roles/mine/tasks/main.yaml", "- {copy: {dest: ~/made, content: x}, notify: Reboot}")
    put(host, "/shared/roles/mine/handlers/main.yaml", "- {name: Reboot, reboot: {}}")
    put(host, "/etc/cloud/cloud.cfg.d/99-sandbox.cfg", CLOUD)
    put(host, "/var/lib/cloud/seed/nocloud/meta-data", "instance-id: one")
    put(host, "/var/lib/cloud/seed/nocloud/user-data", example("cloud-init"))
    host.root(f"{APT} cloud-init")
    sandbox.reboot("box")
    deadline = time.monotonic() + 420
    while not host.has("/var/lib/provisioned"):
        assert time.monotonic() < deadline, host.root("tail -40 /var/log/cloud-init-output.log")
        time.sleep(2)
    assert host.has("/var/lib/provision-rebooted") and host.has("/home/lab/made")
    assert host.sh("miniforge3/envs/work/bin/python -c 'import six; print(six.__name__)'") == "six"
