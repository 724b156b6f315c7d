"""Everything that needs root: one order as JSON on stdin, its result as JSON on stdout."""

import dataclasses
import itertools
import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path
from typing import Any

from . import content, processes
from .cache import locked
from .content.updates import Updates
from .errors import SandboxError, run_tool
from .sources import write
from .ssh_files import generate_key

STATE = Path("/var/lib/provision-sandbox")
FIRST_PORT = 2201
START_SECONDS = 90
MEMORY_FOR_DISKS = 12 << 30
# Three kernels fit, with room to make one initramfs again. A fourth kernel unpacks, but gets no initramfs.
SMALL_BOOT_BYTES = 5300 << 10
# The server searches the sites by name, so this one hides the others.
UPDATES_SITE = "0-updates"


def _free_memory() -> int:
    rows = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(rows["MemAvailable"].split()[0]) << 10


class Instance:
    """One sandbox's disks and processes. Its number gives it a loopback address."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.address = f"127.77.{folder.name}.1"

    @classmethod
    def of(cls, directory: str) -> "Instance":
        with locked(STATE / "lock"):
            for owner in STATE.glob("*/owner"):
                if owner.read_text() == directory:
                    return cls(owner.parent)
            for number in range(1, 255):
                if not (STATE / str(number)).exists():
                    write(STATE / str(number) / "owner", directory)
                    # The disks hold setuid programs and passwords that others here must not reach.
                    (STATE / str(number)).chmod(0o700)
                    return cls(STATE / str(number))
        raise SandboxError(f"too many sandboxes are up; their directories are in {STATE}/*/owner")

    def hosts(self) -> dict[str, dict[str, Any]]:
        described = (json.loads(path.read_text()) for path in self.folder.glob("hosts/*/host.json"))
        return {host["name"]: host for host in sorted(described, key=lambda host: host["port"])}

    def up(self, order: dict[str, Any]) -> None:
        built = content.build(order["hosts"])
        self._start_server(order, built)
        for host in order["hosts"]:
            name, folder = host["name"], self.folder / "hosts" / host["name"]
            existing = self.hosts().get(name)
            # A disk made for keys that the caller no longer has is of no use.
            if order["action"] == "wipe" or not existing or existing["keys"] != order["keys"]:
                self.remove(name)
                port = existing["port"] if existing else self._free_port()
                in_memory = host["small_disk"] or (not order["real_wheels"] and _free_memory() > MEMORY_FOR_DISKS)
                self._create(folder, {**host, "port": port, "keys": order["keys"]}, built, in_memory)
            if not processes.members(self._group(name)):
                processes.stop(self._group(name))
                processes.start(self._group(name), "machine", folder, folder / "console.log")
        for host in order["hosts"]:
            name = host["name"]
            self._await(self._group(name), self.hosts()[name]["port"], f"hosts/{name}/console.log")

    def remove(self, name: str) -> None:
        processes.stop(self._group(name))
        folder = self.folder / "hosts" / name
        if (folder / "boot").is_mount():
            run_tool("umount", "--lazy", folder / "boot")
        shutil.rmtree(folder, ignore_errors=True)
        if folder.is_mount():
            run_tool("umount", "--lazy", folder)
            folder.rmdir()

    def discard(self, name: str) -> None:
        """Remove a host for good, with the second disk that a wipe would leave."""
        self.remove(name)
        shutil.rmtree(self._data_disk(name), ignore_errors=True)

    def cut_power(self, name: str) -> None:
        processes.stop(self._group(name))

    def resize(self, name: str, is_full: bool) -> None:
        folder = self.folder / "hosts" / name
        while True:
            size = shutil.disk_usage(folder).used if is_full else "50%"
            try:
                run_tool("mount", "-o", f"remount,size={size}", folder)
                return
            except SandboxError:
                if not is_full or not folder.is_mount() or shutil.disk_usage(folder).used == size:
                    raise

    def is_running(self, name: str) -> bool:
        return bool(processes.members(self._group(name)))

    def console(self, name: str) -> str:
        return (self.folder / "hosts" / name / "console.log").read_text(errors="replace")

    def updates(self) -> Updates:
        own = self.folder / "sites" / UPDATES_SITE
        own.mkdir(parents=True, exist_ok=True)
        return Updates(own, [site for site in own.parent.iterdir() if site != own])

    def down(self) -> None:
        for folder in list(self.folder.glob("hosts/*")):
            self.remove(folder.name)
        processes.stop(self._group())
        with locked(STATE / "lock"):
            shutil.rmtree(self.folder)

    def _group(self, host: str = "") -> str:
        return f"provision-sandbox-{self.folder.name}-{f'host-{host}' if host else 'server'}"

    def _data_disk(self, name: str) -> Path:
        return self.folder / "data-disks" / name

    def _free_port(self) -> int:
        taken = {host["port"] for host in self.hosts().values()}
        return next(port for port in itertools.count(FIRST_PORT) if port not in taken)

    def _create(self, folder: Path, host: dict[str, Any], built: content.Content, in_memory: bool) -> None:
        folder.mkdir(parents=True)
        if in_memory:  # envs are tens of thousands of small files
            run_tool("mount", "-t", "tmpfs", "-o", "size=50%,mode=700", "sandbox-disk", folder)
        if host["small_boot"]:
            (folder / "boot").mkdir()
            run_tool("mount", "-t", "tmpfs", "-o", f"size={SMALL_BOOT_BYTES},mode=755", "boot", folder / "boot")
        if host["data_disk"]:
            host["data_disk_folder"] = str(self._data_disk(host["name"]))
            self._data_disk(host["name"]).mkdir(parents=True, exist_ok=True)
        host["address"] = self.address
        host["host_key"] = generate_key(folder / "host_key")
        host["layers"] = [str(layer) for layer in built.layers[host["name"]]]
        write(folder / "host.json", json.dumps(host))

    def _link_sites(self, sites: list[Path]) -> None:
        """Offer these sites, in place of any earlier builds of them."""
        (self.folder / "sites").mkdir(exist_ok=True)
        for site in sites:
            link = self.folder / "sites" / site.name.rpartition("-")[0]
            if link.is_symlink() and link.readlink() != site:
                # Published indexes have the hashes of the earlier build's files.
                shutil.rmtree(self.folder / "sites" / UPDATES_SITE, ignore_errors=True)
            new_link = self.folder / "new-site"
            new_link.unlink(missing_ok=True)
            new_link.symlink_to(site)
            new_link.replace(link)

    def _start_server(self, order: dict[str, Any], built: content.Content) -> None:
        self._link_sites(built.sites)
        path = self.folder / "server.json"
        settings = json.dumps(
            {
                "address": self.address,
                "directory": order["directory"],
                "real_wheels": order["real_wheels"],
                "certificate": str(built.certificate),
                "sites": str(self.folder / "sites"),
            }
        )
        if not (processes.members(self._group()) and path.exists() and path.read_text() == settings):
            processes.stop(self._group())
            write(path, settings)
            processes.start(self._group(), "server", path, self.folder / "server.log")
        self._await(self._group(), 443, "server.log")

    def _await(self, group: str, port: int, log: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and processes.members(group):
            try:
                socket.create_connection((self.address, port), timeout=5).close()
                return
            except OSError:
                time.sleep(0.1)
        ending = (self.folder / log).read_text(errors="replace")[-2000:]
        raise SandboxError(f"nothing came up on {self.address}:{port}; {self.folder / log} ends:\n{ending}")


def carry_out(order: dict[str, Any]) -> dict[str, Any]:
    """Return the answer to an order that asks something, and otherwise the hosts that there now are."""
    instance = Instance.of(order["directory"])
    with locked(instance.folder / "lock"):
        if order["action"] == "publish update":
            return dataclasses.asdict(instance.updates().publish(order["release"], order["step"]))
        if order["action"] == "look":
            return {"running": instance.is_running(order["host"]), "console": instance.console(order["host"])[-2000:]}

        if order["action"] == "down":
            instance.down()
        elif order["action"] == "clear updates":
            instance.updates().clear()
        elif order["action"] == "remove":
            instance.discard(order["hosts"][0]["name"])
        elif order["action"] == "power cut":
            instance.cut_power(order["host"])
        elif order["action"] == "resize":
            instance.resize(order["host"], order["full"])
        else:
            instance.up(order)
        return instance.hosts()


if __name__ == "__main__":
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        print(json.dumps(carry_out(json.load(sys.stdin))))
    except SandboxError as error:
        print(error)
        sys.exit(1)
