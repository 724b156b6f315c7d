"""The facts that a simulated host gives to roles."""

import json

from provision.facts.parsers import shell_assignments
from tests.simulated.disk import IDS, home_of

ADDRESS = {"address": "192.0.2.10", "netmask": "255.255.255.0", "network": "192.0.2.0", "prefix": "24"}


def _host(host):
    release = shell_assignments(host.read("/etc/os-release"))
    machine = host.operations["machine"]()
    return {
        "system": "Linux",
        "architecture": machine["arch"],
        "machine": machine["arch"],
        "distribution": release["ID"].title(),
        "distribution_version": release["VERSION_ID"],
        "distribution_major_version": release["VERSION_ID"].split(".")[0],
        "distribution_release": release.get("VERSION_CODENAME", ""),
        "os_family": "Debian",
        "pkg_mgr": "apt",
        "service_mgr": "systemd",
        "hostname": machine["name"].split(".")[0],
        "nodename": machine["name"],
        "kernel": host.kernels["running"],
        "processor_vcpus": machine["cpus"],
        "memtotal_mb": 64000,
        "interfaces": ["eth0"],
        "each_interface": {"eth0": {"device": "eth0", "ipv4": ADDRESS}},
        "default_ipv4": {**ADDRESS, "interface": "eth0"},
    }


def _account(name):
    home = home_of(name)
    environment = {"HOME": home, "USER": name, "PATH": "/usr/bin:/bin"}
    return {"user_id": name, "user_dir": home, "user_uid": IDS[name], "user_gid": IDS[name], "env": environment}


def fact_operations(host):
    """Return the agent's operations that read facts, by name."""

    def quick_facts(accounts):
        return {"host": _host(host), "accounts": {name: _account(name) for name in accounts}}

    def local_facts(folder):
        return {path.stem: json.loads(path.read_text()) for path in host.disk.path(folder).glob("*.fact")}

    return {
        "quick_facts": quick_facts,
        "local_facts": local_facts,
        "full_name": lambda seconds: f"{host.name}.lab.test",
        "mounts_with_sizes": lambda seconds: [{"mount": "/", "device": "/dev/sda1", "fstype": "ext4"}],
    }
