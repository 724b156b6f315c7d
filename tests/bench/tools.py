"""provision and its peers, each tuned as its own docs advise, on one role."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.bench.timing import timed
from tests.project import CHECKOUT, Project

HERE, PEERS = Path(__file__).parent, CHECKOUT / ".sandbox/peers"
VERSIONS = ["ansible-core==2.19.15", "mitogen==0.3.54", "pyinfra==3.10.0"]


def install_peers():
    if not (PEERS / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    subprocess.run([PEERS / "bin/pip", "install", "-q", "--disable-pip-version-check", *VERSIONS], check=True)


class Tools:
    """Each method is one run, which starts with no open connection."""

    def __init__(self, folder, ssh_config, hosts):
        self.project, self.hosts = Project(folder, ssh_config), hosts
        shutil.copytree(HERE / "role", folder / "roles/bench")
        shutil.copy(HERE / "deploy.py", folder)
        python = {"ansible_python_interpreter": "/usr/bin/python3"}
        self.project.inventory(*hosts, roles=["bench"], ansible_become=True, **python)
        self.project.write("playbook.yaml", [{"hosts": "all", "gather_facts": False, "roles": ["bench"]}])
        data = {"ssh_config_file": str(ssh_config), "ssh_known_hosts_file": str(ssh_config.with_name("known_hosts"))}
        self.project.write("hosts.py", f"lab = ({hosts!r}, {data!r})\n")

    def floor(self):
        return timed(self.project, *(["ssh", "-F", self.project.ssh_config, host, "true"] for host in self.hosts))

    def provision(self):
        return timed(self.project, self.project.argv("apply"))

    def pyinfra(self):
        return timed(self.project, [PEERS / "bin/pyinfra", "-y", "--sudo", "--parallel=20", "hosts.py", "deploy.py"])

    def ansible(self, **settings):
        folder, config = self.project.folder, self.project.ssh_config
        settings |= {
            "ANSIBLE_HOME": str(folder / "ansible"),
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_FORKS": "20",
            "ANSIBLE_TIMEOUT": "60",
            "ANSIBLE_SSH_ARGS": f"-F {config} -o ControlMaster=auto -o ControlPersist=60s",
            "LC_ALL": "C.UTF-8",
        }
        command = [PEERS / "bin/ansible-playbook", "-i", "inventory.yaml", "playbook.yaml"]
        try:
            return timed(self.project, command, env=settings)
        finally:
            for master in folder.glob("ansible/cp/*"):
                subprocess.run(["ssh", "-F", "none", "-S", master, "-O", "exit", "any"], capture_output=True)

    def mitogen(self):
        plugins = next(PEERS.glob("lib/*/site-packages/ansible_mitogen/plugins/strategy"))
        return self.ansible(ANSIBLE_STRATEGY_PLUGINS=str(plugins), ANSIBLE_STRATEGY="mitogen_linear")


class PlaybookTools(Tools):
    """The same tools, on the playbook in site/."""

    def __init__(self, folder, ssh_config, hosts):
        super().__init__(folder, ssh_config, hosts)
        shutil.copytree(HERE / "site", folder, dirs_exist_ok=True)
        shutil.move(folder / "site.yml", folder / "playbook.yaml")

    def provision(self):
        return timed(self.project, self.project.argv("apply", ["-i", "inventory.yaml"], inventory="playbook.yaml"))
