"""The real Ansible, which tests compare provision with."""

import subprocess
import sys
import zipfile

from tests.project import BIN
from tests.sandbox.cache import cached

# The release of the `ansible` package, which holds the collections, that goes with ansible-core 2.19.
ANSIBLE_PACKAGE = "ansible==12.3.0"
COLLECTIONS = ("ansible/posix", "community/general")


def run_playbook(project, *arguments, playbook="playbook.yaml", inventory="inventory.yaml", expect=0, **environment):
    """Run ansible-playbook in the project's folder, through its sandbox if it has one, and return the output."""
    defaults = {"ANSIBLE_HOME": str(project.folder / "ansible"), "ANSIBLE_PIPELINING": "1", "LC_ALL": "C.UTF-8"}
    if project.ssh_config:
        defaults["ANSIBLE_SSH_ARGS"] = f"-F {project.ssh_config} -o ControlMaster=auto -o ControlPersist=5s"
    command = [BIN / "ansible-playbook", "-i", inventory, *arguments, playbook]
    env = project.env | defaults | environment
    done = subprocess.run(command, cwd=project.folder, env=env, input="", capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout


def collections_folder():
    """Return a folder for ANSIBLE_COLLECTIONS_PATH that has ansible.posix and community.general."""

    def build(folder):
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--dest", folder, ANSIBLE_PACKAGE]
        subprocess.run(download, check=True, capture_output=True)
        [wheel] = folder.glob("*.whl")
        wanted = tuple(f"ansible_collections/{name}/" for name in COLLECTIONS)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name.startswith(wanted)])
        wheel.unlink()

    return cached("ansible-collections", build, [], ANSIBLE_PACKAGE, COLLECTIONS)
