"""One emulated machine: its firmware variables, its own copy of a disk, its power switch and its SSH login."""

import shutil
import socket
import subprocess
import time
from pathlib import Path

from tests.sandbox.errors import SandboxError, run_tool
from tests.sandbox.ssh_files import generate_key

NAME = "box"
FIRMWARE = Path("/usr/share/OVMF/OVMF_CODE_4M.secboot.fd")
VARIABLES_WITHOUT_KEYS = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
VARIABLES_WITH_MICROSOFTS_KEYS = Path("/usr/share/OVMF/OVMF_VARS_4M.ms.fd")
BOOT_SECONDS = 600
COMMAND_SECONDS = 1800


class Machine:
    """Writes go to an overlay in `folder`, so the disk that it starts from is never changed."""

    def __init__(self, folder: Path, starts_from: Path, host_key: str, secure_boot: bool) -> None:
        self.folder = folder
        self.image = folder / "disk.qcow2"
        self.console_log = folder / "console.log"
        self.console_socket = folder / "console"
        self.ssh_config = folder / "ssh_config"
        self._host_key = host_key
        self._qemu: subprocess.Popen | None = None

        base_format = starts_from.suffix.removeprefix(".")
        run_tool("qemu-img", "create", "-f", "qcow2", "-b", starts_from, "-F", base_format, self.image)
        run_tool("qemu-img", "create", "-f", "raw", folder / "data.raw", "64M")  # a second disk, which is blank
        generate_key(folder / "key")
        if secure_boot:
            shutil.copyfile(VARIABLES_WITH_MICROSOFTS_KEYS, folder / "variables.fd")
        else:
            shutil.copyfile(VARIABLES_WITHOUT_KEYS, folder / "variables.fd")

    def power_on(self) -> None:
        """Start the machine, and return once it has finished booting."""
        port = _free_port()
        self._write_ssh_config(port)
        command = [
            *("nice", "-n", "5", "qemu-system-x86_64", "-nodefaults", "-display", "none"),
            *("-machine", "q35,smm=on", "-accel", "tcg", "-smp", "1", "-m", "2048"),
            *("-global", "driver=cfi.pflash01,property=secure,value=on"),
            *("-drive", f"if=pflash,format=raw,readonly=on,file={FIRMWARE}"),
            *("-drive", "if=pflash,format=raw,file=variables.fd"),
            *("-drive", f"if=none,id=disk,format=qcow2,cache=unsafe,file={self.image.name}"),
            *("-device", "virtio-blk-pci,drive=disk,bootindex=1"),
            *("-drive", "if=none,id=data,format=raw,cache=unsafe,file=data.raw"),
            *("-device", "virtio-blk-pci,drive=data"),
            *("-netdev", f"user,id=wire,ipv6=off,hostfwd=tcp:127.0.0.1:{port}-:22"),
            *("-device", "virtio-net-pci,netdev=wire,romfile="),
            *("-device", "virtio-rng-pci"),
            *("-fw_cfg", "name=opt/lab/authorized_keys,file=key.pub"),
            *("-chardev", "socket,id=console,path=console,server=on,wait=off,logfile=console.log,logappend=on"),
            *("-serial", "chardev:console"),
        ]
        with (self.folder / "qemu.log").open("w") as log:
            self._qemu = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.wait_for_boot(other_than=None)

    def shut_down(self) -> None:
        """Stop the system cleanly, so that other machines can start from its disk."""
        self.attempt("systemctl poweroff")
        self._qemu.wait(BOOT_SECONDS)

    def pull_the_plug(self) -> None:
        if self._qemu is not None:
            self._qemu.kill()
            self._qemu.wait()

    def reboot(self) -> None:
        old_boot = self.boot_id()
        self.attempt("systemctl reboot")
        self.wait_for_boot(other_than=old_boot)

    def wait_for_boot(self, other_than: str | None) -> None:
        deadline = time.monotonic() + BOOT_SECONDS
        while time.monotonic() < deadline:
            if self._qemu.poll() is not None:
                raise SandboxError(f"qemu has stopped: {(self.folder / 'qemu.log').read_text()}")
            answer = self.attempt("cat /proc/sys/kernel/random/boot_id")
            if answer.returncode == 0 and answer.stdout.strip() != other_than:
                self.attempt("systemctl is-system-running --wait")
                return
            time.sleep(3)
        console = self.console_log.read_text(errors="replace")[-3000:]
        raise SandboxError(f"the machine did not boot in {BOOT_SECONDS} s. Its console ends:\n{console}")

    def add_card(self) -> None:
        """List an NVIDIA card in sysfs, now and after each boot, and load nouveau unless it is blacklisted."""
        self.run("systemctl enable --now made-up-card.service")

    def attempt(self, script: str) -> subprocess.CompletedProcess:
        """Run a shell script as root, whatever its exit status."""
        command = ["ssh", "-F", str(self.ssh_config), "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", NAME]
        command.append('sudo DEBIAN_FRONTEND=noninteractive sh -ec "$(cat)"')
        return subprocess.run(command, input=script, capture_output=True, text=True, timeout=COMMAND_SECONDS)

    def run(self, script: str) -> str:
        """Run a shell script as root, and return what it prints. It must succeed."""
        done = self.attempt(script)
        if done.returncode != 0:
            raise SandboxError(f"`{script}` exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
        return done.stdout.strip()

    def boot_id(self) -> str:
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def boot_count(self) -> int:
        """Return how often GRUB has started a kernel, going by the serial console."""
        return self.console_log.read_text(errors="replace").count("Loading Linux ")

    def running_kernel(self) -> str:
        return self.run("uname -r")

    def _write_ssh_config(self, port: int) -> None:
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {self._host_key}\n")
        self.ssh_config.write_text(
            f"Host {NAME}\n"
            "    HostName 127.0.0.1\n"
            f"    Port {port}\n"
            "    User lab\n"
            f'    IdentityFile "{self.folder}/key"\n'
            "    IdentitiesOnly yes\n"
            f'    UserKnownHostsFile "{self.folder}/known_hosts"\n'
            "    StrictHostKeyChecking yes\n"
        )


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
