"""The tasks for packages, accounts, services and mounts, and the facts, against the real Ansible on twin hosts.

The tests share the two hosts, and run in order. The hosts are Debian's, since only its archive has the programs that
Ansible's modules need.
"""

import difflib
import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from provision.model.fact_names import FACT_NAMES
from tests.e2e.conftest import Box
from tests.project import Project
from tests.real_ansible import collections_folder, run_playbook
from tests.sandbox.content import debs, signing

KEYS = dict(zip(("one", "two", "three", "four", "five"), signing.NAMES, strict=True))
PASSWORD = "$6$saltsalt$" + "x" * 86
ASKS_POLICY = "#!/bin/sh\n/usr/sbin/policy-rc.d daemon start; echo $? > /srv/policy\n"
REPOSITORIES = {
    "one": [debs.Package(name, "1") for name in ("libdemo1", "libdemo-dev", "unwanted")],
    "two": [debs.Package("from-two", "1.10"), debs.Package("daemon", "1", scripts={"postinst": ASKS_POLICY})],
    "three": [
        debs.Package("from-three", "1"),
        debs.Package("configured", "2", files={"etc/configured.conf": "new\n"}),
    ],
    "gone": [debs.Package("forgotten", "1")],
    "old": [debs.Package("configured", "1", files={"etc/configured.conf": "old\n"})],
}
TOOLS = """
apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
    gnupg python3-apt python3-debian python3-packaging procps iproute2 lsb-release
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*; apt-get clean
"""
BEFORE = r"""
set -e
cat > /etc/apt/trusted.gpg.d/old.asc <<END
{old_key}END
printf '# Ours.\ndeb [trusted=yes] https://files.test/old ./\n' > /etc/apt/sources.list.d/old.list
echo 'deb [trusted=yes] https://files.test/gone ./ # to go' >> /etc/apt/sources.list.d/old.list
printf 'Types: deb\nURIs: https://files.test/x\nSuites: ./\nEnabled: no\n' > /etc/apt/sources.list.d/retired.sources
apt-get -qq update; apt-get -qq install configured; echo edited > /etc/configured.conf
groupadd -g 3000 disbanded; gpasswd -a guest disbanded; useradd -m -u 3001 mover; useradd -m -u 3002 -G adm leaver
echo thesis > /home/leaver/thesis; echo notes > /home/mover/notes
for unit in veteran retiring; do
    printf '[Service]\nExecStart=/bin/sleep 1000\n[Install]\nWantedBy=multi-user.target\n' \
        > /etc/systemd/system/$unit.service
done
systemctl enable --now retiring; systemctl start veteran
printf '# Ours.\nkernel.panic=5\nvm.swappiness = 60\n' > /etc/sysctl.d/lab.conf
printf 'tmpfs /mnt/%s tmpfs defaults 0 0\n' resting forgotten >> /etc/fstab
printf '/swap.%s none swap sw,noauto 0 0\n' one two >> /etc/fstab
mkdir /mnt/resting; mount /mnt/resting; systemctl daemon-reload
mkdir -p /etc/ansible/facts.d; cd /etc/ansible/facts.d
printf '[rack]\nRow = 4\n' > place.fact; printf '#!/bin/sh\necho \\"$(id -un)\\"\n' > who.fact; chmod +x who.fact
"""
# What a rollback puts back.
UNDONE = r"""
show() { find "$@" -printf '%p %y %m %u %g %l\n' | sort; find "$@" -type f | sort | xargs -r tail -v -n 99; }
show /etc/apt/sources.list.d /etc/sysctl.d/lab.conf /etc/fstab /etc/systemd/system/*.service /home/guest/.ssh
ls /etc/systemd/system/multi-user.target.wants /usr/sbin/policy-rc.d*
for ring in /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*[!~] /etc/apt/keyrings/* /usr/share/keyrings/two.gpg; do
    [ ! -s $ring ] || { stat -c '%n %a' $ring; gpg -q --show-keys --with-colons $ring | grep ^fpr; }
done
dpkg-query -W -f '${db:Status-Abbrev} ${Package} ${Version}\n'
getent passwd guest mover leaver; getent group disbanded; id -Gn guest leaver; ls /home/leaver /home/mover
for unit in fresh veteran retiring never-again; do systemctl is-enabled $unit; systemctl is-active $unit; done
ps -C sleep -o args= | sort; findmnt -rn -o TARGET,FSTYPE | grep /mnt/
"""
ALL = rf"""{UNDONE}
show /srv/results /srv/policy /srv/keys /srv/robot.keys /srv/mover/notes /etc/configured.conf /etc/sysctl.d/same.conf
show /home/ann/.ssh/authorized_keys; stat -c '%n %a %U %G' /home/ann /home/ann/.ssh /home/ann/.ssh/id*
getent passwd; getent group; getent shadow ann robot guest mover
"""


def _fingerprint(name, folder):
    listing = subprocess.check_output(
        ["gpg", "-q", "--homedir", folder, "--show-keys", "--with-colons", _key_file(name, "gpg")]
    )
    return next(line.split(":")[9] for line in listing.decode().splitlines() if line.startswith("fpr"))


def _key_file(name, ending):
    return signing.keys() / f"{KEYS[name]}.{ending}"


def _publish_repositories(sandbox, folder):
    for name, packages in REPOSITORIES.items():
        root = folder / name
        signer = name if name in KEYS else "one"
        release = debs.write_indexes(root, {"Origin": name}, {"Packages": debs.add_packages(root, ".", packages)})
        signing.sign([release], KEYS[signer])
        shutil.copy(_key_file(signer, "pub"), root / "key.asc")
        shutil.copy(_key_file(signer, "gpg"), root / "key.gpg")
        for file in root.iterdir():
            sandbox.publish(f"https://files.test/{name}/{file.name}", file.read_bytes())


def _new_ssh_key(comment):
    key = Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return f"{key.decode()} {comment}"


def state_of(host, script):
    return host.root(f"{{ {script}\n}} 2>&1; true")


def assert_same(expected, found):
    shown = "\n".join(difflib.unified_diff(expected.splitlines(), found.splitlines(), n=1))
    assert not shown, shown


@pytest.fixture(scope="module")
def twins(sandbox, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("twins"), sandbox.ssh_config)
    _publish_repositories(sandbox, project.folder / "published")
    ssh_keys = [_new_ssh_key(f"key-{number}") for number in range(3)]
    sandbox.publish("https://files.test/guest.keys", f"{ssh_keys[2]}\n".encode())
    shutil.copytree(Path(__file__).parent / "system_role", project.folder / "roles/system")
    project.inventory(
        "box",
        roles=["system"],
        ansible_host="our-twin",
        ansible_become=True,
        password=PASSWORD,
        ssh_keys=ssh_keys,
        fingerprints={name: _fingerprint(name, project.folder) for name in KEYS},
        armoured={name: _key_file(name, "pub").read_text() for name in KEYS},
    )
    names = ("our-twin", "their-twin")
    sandbox.add(*names, like="cpu-1", release="debian-12")
    hosts = [Box(sandbox, name) for name in names]
    for host in hosts:
        host.root(TOOLS)
        host.root(BEFORE.replace("{old_key}", _key_file("five", "pub").read_text()))
    yield SimpleNamespace(project=project, ours=hosts[0], theirs=hosts[1], before=state_of(hosts[0], UNDONE))
    for name in names:
        sandbox.remove(name)


def _steady(facts):
    """Leave out what changes from one moment to the next."""
    for name in ("uptime_seconds", "loadavg", "memfree_mb", "swapfree_mb"):
        assert facts.pop(name) is not None
    facts["memory_mb"] = facts["memory_mb"]["real"]["total"]
    facts["date_time"] = {key: len(value) for key, value in facts["date_time"].items()}
    facts["env"] = {name: facts["env"].get(name) for name in ("HOME", "USER", "PATH", "SUDO_USER")}
    facts["interfaces"].sort()
    if facts["virtualization_type"] == "container":  # Ansible names the kind only when it is not root
        facts["virtualization_type"] = "systemd-nspawn"
    del facts["python"]["executable"]  # Ansible prefers a name such as python3.11
    for mount in facts["mounts"]:
        mount["options"] = mount["options"].removesuffix(",bind")
        for key in ("size_available", "block_available", "block_used", "inode_available", "inode_used"):
            assert mount.pop(key) is not None
    return facts


def _only_keys_of(ours, theirs):
    """Return Ansible's value without the details that we do not give."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours:
        return {key: _only_keys_of(value, theirs.get(key)) for key, value in ours.items()}
    return theirs


@pytest.mark.parametrize("become", [False, True])
def test_the_facts_are_ansibles(twins, become):
    project = twins.project
    write_them = {"copy": {"dest": "/tmp/facts", "content": "{{ ansible_facts | to_json }}"}, "become": True}
    project.write("facts.yaml", [{"hosts": "all", "become": become, "tasks": [write_them]}])
    project.write("hosts", "our-twin\n")
    run_playbook(project, playbook="facts.yaml", inventory="hosts")
    theirs = _steady(json.loads(twins.ours.root("cat /tmp/facts")))
    project.apply("-i", "hosts", inventory="facts.yaml")
    ours = json.loads(twins.ours.root("cat /tmp/facts"))

    assert set(FACT_NAMES) - set(ours) == {"local"}
    assert ours["ansible_local"] == {"place": {"rack": {"row": "4"}}, "who": "root" if become else "lab"}
    assert ours["lo"]["ipv4"]["address"] == "127.0.0.1"
    assert _steady(ours) == _only_keys_of(ours, theirs)


def test_the_plan_sees_packages_in_repositories_that_are_still_to_come_and_changes_nothing(twins):
    before = state_of(twins.ours, ALL)
    plan = twins.project.run("plan", "-v").out
    assert_same(before, state_of(twins.ours, ALL))
    for line in ("+ libdemo-dev 1", "+ from-two 1.10", "+ from-three 1", "~ configured 1 -> 2"):
        assert line in plan
    assert "enable and start fresh" in plan
    assert PASSWORD not in plan


def test_the_role_leaves_both_hosts_alike(twins):
    project = twins.project
    project.write("playbook.yaml", [{"hosts": "all", "gather_facts": False, "roles": ["system"]}])
    run_playbook(project, "-e", "ansible_host=their-twin", ANSIBLE_COLLECTIONS_PATH=str(collections_folder()))
    project.apply("--yes")
    assert_same(state_of(twins.theirs, ALL), state_of(twins.ours, ALL))
    assert twins.ours.root("cat /home/.provision-removed-homes/leaver/thesis") == "thesis"
    assert PASSWORD not in project.logs() + twins.ours.root("cat /var/lib/provision/runs/*; true")


def test_a_second_apply_finds_nothing_to_do(twins):
    twins.project.assert_converged()


def test_a_rollback_puts_it_all_back(twins):
    twins.project.run("rollback", "--yes")
    assert_same(twins.before, state_of(twins.ours, UNDONE))
