"""Two hosts whose account `guest` has one home, on a third, through sshfs."""

import pytest

from tests.e2e.conftest import Box
from tests.e2e.test_bad_network import wait_for

SSHFS = "-f -F /dev/null -o IdentityFile=/key,StrictHostKeyChecking=no,UserKnownHostsFile=/dev/null"
SSHFS += " -o allow_other,dir_cache=no,entry_timeout=0,attr_timeout=0"


@pytest.fixture(scope="module")
def lab(sandbox):
    sandbox.add("a", "b", release="debian-12", gpus=[], fuse=True)
    sandbox.add("files", gpus=[])
    where, key = sandbox.hosts["files"], (sandbox.directory / "id_ed25519").read_text()
    hosts = [Box(sandbox, name) for name in ("a", "b", "files")]
    for host in hosts[:2]:
        host.apt("install --no-install-recommends sshfs")
        host.root(f"echo '{key}' > /key && chmod 600 /key && rm -r /home/guest/.??*")
        share = f"-p {where['port']} guest@{where['address']}:/home/guest /home/guest"
        host.root(f"systemd-run -q sshfs {SSHFS} {share}")
        wait_for(lambda host=host: host.has("/home/guest/.ssh"))
    yield hosts
    for host in hosts:
        sandbox.remove(host.name)


def test_hosts_without_sudo_have_their_own_records(project, lab):
    project.inventory("a", "b", roles=["mine"], ansible_user="guest")
    project.role([{"copy": {"dest": "/var/tmp/{{ inventory_hostname }}", "content": "x"}}])
    project.apply("-l", "a")
    project.apply("-l", "b")
    project.run("rollback", "-l", "a")
    assert (lab[0].has("/var/tmp/a"), lab[1].has("/var/tmp/b")) == (False, True)
    project.run("rollback", "-l", "b")
    assert not lab[1].has("/var/tmp/b")


def test_two_controllers_take_turns_at_a_shared_file(project, lab):
    project.inventory("a", "b", roles=["mine"])
    # While one host validates its new file, the other would read the old one.
    slow = "sh -c 'touch /home/guest/began; sleep 4' %s"
    line = {"path": "~/notes", "line": "{{ inventory_hostname }}", "create": True, "validate": slow}
    project.role([{"become": True, "become_user": "guest", "lineinfile": line}])
    first = project.start("apply", "-l", "a")
    wait_for(lambda: lab[2].has("/home/guest/began"))
    project.apply("-l", "b")
    assert first.wait() == 0 and lab[2].root("cat /home/guest/notes").split() == ["a", "b"]
    assert not lab[2].has("/home/guest/.provision-turn")


def test_an_env_is_not_changed_under_a_program_on_another_host(project, lab):
    lab[2].root("runuser -u guest -- python3 -m venv --copies --without-pip /home/guest/venv")
    lab[1].root("systemd-run -q --uid=guest --unit=job /home/guest/venv/bin/python -c 'import time; time.sleep(600)'")
    wait_for(lambda: "venv" in lab[1].root("cat /proc/$(systemctl show -P MainPID job)/maps"))
    project.inventory("a", "b", roles=["mine"])
    project.role([{"become": True, "become_user": "guest", "pip": {"name": "six", "virtualenv": "/home/guest/venv"}}])
    assert "(python -c) on b, so it was not changed" in project.apply("-l", "a", expect=3).host()["pending"][0]

    down = {"ansible_host": "127.0.0.1", "ansible_port": 1}
    project.write("inventory.yaml", {"all": {"hosts": {"a": {}, "down": down}, "vars": {"roles": ["mine"]}}})
    assert "down could not be asked" in project.apply("-l", "a", expect=3).host()["pending"][0]
