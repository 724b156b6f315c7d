"""The system's tasks where Ansible cannot be the judge: on the oldest and the newest Ubuntu, and for rare arguments."""

import pytest

from tests.sandbox.content import debs, signing

pytestmark = pytest.mark.real


def publish_repository(sandbox, folder, packages):
    release = debs.write_indexes(folder, {"Origin": "lab"}, {"Packages": debs.add_packages(folder, ".", packages)})
    signing.sign([release], "local")
    for file in folder.iterdir():
        sandbox.publish(f"https://files.test/lab/{file.name}", file.read_bytes())
    sandbox.publish("https://files.test/lab/key.asc", (signing.keys() / "local.pub").read_bytes())


@pytest.mark.parametrize("release", ["16.04", "26.04"])
def test_a_key_a_repository_an_account_and_the_facts(project, new_host, sandbox, tmp_path, release):
    host = new_host(like="cpu-1", release=release)
    publish_repository(sandbox, tmp_path / "published", [debs.Package("lab-tool", "1")])
    project.inventory("box", roles=["mine"], ansible_become=True)
    facts = "{{ ansible_fqdn }} {{ ansible_lo.ipv4.address }} {{ ansible_local }} {{ ansible_memtotal_mb > 0 }}"
    project.role(
        [
            {"apt_key": {"url": "https://files.test/lab/key.asc"}},
            {"apt_repository": {"repo": "deb https://files.test/lab ./"}},
            {"package": {"name": "lab-*", "clean": True}},
            {"user": {"name": "ann", "password": "!", "home": "/dev/null", "create_home": False}},
            {"systemd": {"daemon_reload": True}},
            {"service_facts": None},
            {"copy": {"dest": "/tmp/facts", "content": facts}},
        ]
    )
    assert "+ lab-tool 1" in project.run("plan", "-v").out
    project.apply()
    assert host.version_of("lab-tool") == "1"
    assert host.sh("cat /tmp/facts") == "box 127.0.0.1 {} True"
    assert not project.run("plan", "--json").host()["changes"]


def test_an_accounts_own_service(project, box):
    # Sandbox hosts come without accounts' own managers, for quicker logins.
    box.root("systemctl unmask user@.service; loginctl enable-linger guest; systemctl start user@$(id -u guest)")
    unit = "[Service]\nExecStart=/bin/sleep 1000\n[Install]\nWantedBy=default.target\n"
    project.inventory("box", roles=["mine"], ansible_become=True, ansible_become_user="guest")
    started = {"name": "nap", "scope": "user", "state": "started", "enabled": True, "daemon_reload": True}
    project.role(
        [
            {"file": {"path": "~/.config/systemd/user", "state": "directory"}},
            {"copy": {"dest": "~/.config/systemd/user/nap.service", "content": unit}},
            {"systemd": started},
        ]
    )
    is_running = "grep -qs nap.service /proc/[0-9]*/cgroup && echo yes; true"
    project.apply()
    assert box.root(is_running) == "yes"
    assert not project.run("plan", "--json").host()["changes"]
    project.run("rollback", "--yes")
    assert box.root(is_running) == ""


def test_a_module_a_remount_and_broken_dependencies(project, box, sandbox, tmp_path):
    sandbox.publish("https://files.test/needy.deb", debs.Package("needy", "1", depends=["tree"]).deb())
    box.root(
        "python3 -c \"import urllib.request as r; r.urlretrieve('https://files.test/needy.deb', '/tmp/needy.deb')\";"
        " dpkg -i /tmp/needy.deb; mkdir /mnt/m; mount -t tmpfs tmpfs /mnt/m"
    )
    project.inventory("box", roles=["mine"], ansible_become=True)
    project.role(
        [
            {"apt": {"state": "fixed"}},
            {"modprobe": {"name": "ib_umad", "persistent": "present"}},
            {"mount": {"path": "/mnt/m", "state": "remounted", "opts": "size=4m"}},
        ]
    )
    project.apply()
    assert box.version_of("needy") and box.version_of("tree")
    assert box.has("/sys/module/ib_umad") and box.sh("cat /etc/modules-load.d/ib_umad.conf") == "ib_umad"
    assert "size=4096k" in box.sh("findmnt -no OPTIONS /mnt/m")


def test_what_builds_a_package(project, new_host):
    host = new_host(like="cpu-1", release="debian-12")
    host.root("sed -i 'p; s/^deb /deb-src /' /etc/apt/sources.list")
    project.inventory("box", roles=["mine"], ansible_become=True)
    project.role([{"apt": {"name": "hello", "state": "build-dep"}}])
    plan = project.run("plan", "-v").out
    assert "what it takes to build hello" in plan and "+ debhelper" in plan
