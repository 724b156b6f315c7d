"""One undisturbed apply, and trials that must end in its state."""

import json
import random
import subprocess
import sys
from dataclasses import dataclass

from tests.e2e import readings
from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project

FAULTS = ("killed", "link cut", "power cut", "disk full")
ENVS = {"work": {"python": 3.11, "torch": 2.7, "pip": ["six"]}}
CUDNN = "https://developer.download.nvidia.com/compute/cudnn/redist/cudnn/linux-x86_64"
ARCHIVE = f"{CUDNN}/cudnn-linux-x86_64-9.3.0.75_cuda12-archive.tar.xz"
TREES = "/usr/local /etc/provision /etc/alternatives /boot /lib/modules /home/lab/miniforge3/envs"


@dataclass(frozen=True)
class Trial:
    fault: str
    kind: str
    number: int
    delay: float


def state(host):
    listing = f"find {TREES} -name __pycache__ -prune -o ! -name '*.pyc' -printf '%p %y %m %u %l\\n'"
    return {
        "packages": readings.packages(host).items(),
        "held": host.sh("apt-mark showhold").split(),
        "dpkg": host.root("dpkg --audit").splitlines(),
        "contents": readings.files(host).items(),
        # The copies for a rollback depend on how many runs it took.
        "files": [line for line in host.root(listing).splitlines() if ".provision-kept" not in line],
        "module": host.sh("head -1 /proc/driver/nvidia/version; ls /sys/module").splitlines(),
    }


class Bench:
    def __init__(self, sandbox, folder, name):
        self.sandbox, self.folder, self.name = sandbox, folder, name
        self.count = 0

    def _start(self):
        self.count += 1
        self.sandbox.add(self.name, small_disk=True)
        project = Project(self.folder / f"{self.name}-{self.count}", self.sandbox.ssh_config)
        project.inventory(self.name, cuda=12.8, cudnn={"version": "9.3.0", "archive": ARCHIVE}, envs=ENVS)
        return project

    def _watched(self, project, **order):
        record = project.folder / "record"
        order |= {"sandbox": str(self.sandbox.directory), "host": self.name, "record": str(record)}
        command = [sys.executable, "-m", "tests.faults.controller", json.dumps(order), "apply", "inventory.yaml"]
        environment = project.env | {"PYTHONPATH": str(CHECKOUT)}
        done = subprocess.run(
            [*command, "-F", project.ssh_config], cwd=project.folder, env=environment, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr and "fault in provision" not in done.stderr, done.stderr[-2000:]
        return done.returncode, record.read_text() if record.exists() else ""

    def undisturbed(self):
        """Its changing operations, each with its seconds, and the state that it leaves."""
        status, record = self._watched(self._start())
        assert status == 0
        return json.loads(record), state(Box(self.sandbox, self.name))

    def run(self, trial, expected):
        """The first run's exit status. Raises AssertionError unless one more apply converges."""
        project = self._start()
        status, record = self._watched(project, **vars(trial))
        assert record == "struck", "the fault never struck"
        self.sandbox.fill_disk(self.name, False)
        self.sandbox.up(self.name)
        result = project.apply(expect=None)
        assert result.code == 0, result.host()["error"] or result.host()["pending"]
        found = state(Box(self.sandbox, self.name))
        differing = {key: sorted(set(found[key]) ^ set(expected[key]))[:8] for key in found}
        assert not any(differing.values()), differing
        project.run("plan", "--exit-code")
        return status


def draw(operations, count, seed):
    """Every kind of operation has its turn before any has a second, and each meets the faults in turn."""
    chance = random.Random(seed)
    kinds = sorted({kind for kind, _ in operations})
    chance.shuffle(kinds)
    for index in range(count):
        turn, position = divmod(index, len(kinds))
        seconds = [each for kind, each in operations if kind == kinds[position]]
        # How many downloads are left to do depends on timing.
        number = 0 if kinds[position] in ("fetch_ahead", "download") else chance.randrange(len(seconds))
        yield Trial(
            FAULTS[(position + turn) % len(FAULTS)],
            kinds[position],
            number,
            round(chance.random() * seconds[number], 3),
        )
