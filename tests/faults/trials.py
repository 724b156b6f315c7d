"""Undisturbed runs, and trials that must end in their states with every file that a user saved meanwhile."""

import json
import random
import re
import subprocess
import sys
from dataclasses import asdict, dataclass

from tests.e2e import readings
from tests.e2e.conftest import Box
from tests.project import CHECKOUT, Project, has_crashed

FAULTS = ("killed", "link cut", "power cut", "disk full")
ENVS = "/home/lab/miniforge3/envs"
CUDNN = "https://developer.download.nvidia.com/compute/cudnn/redist/cudnn/linux-x86_64"
ARCHIVE = f"{CUDNN}/cudnn-linux-x86_64-9.3.0.75_cuda12-archive.tar.xz"
TREES = f"/usr/local /etc/provision /etc/alternatives /boot /lib/modules {ENVS}"

INSTALL = {
    "driver": 570,
    "cuda": 12.8,
    "cudnn": {"version": "9.3.0", "archive": ARCHIVE},
    "envs": {"work": {"python": 3.11, "torch": 2.7, "pip": ["six"]}},
}
# Each but the first starts from a host that has the first.
INVENTORIES = {
    "install": INSTALL,
    "upgrade": INSTALL | {"driver": 580, "cuda": [12.9, {"version": 12.8, "state": "absent"}]},
    "rebuild": INSTALL | {"envs": {"work": {"python": 3.12, "torch": 2.7, "pip": ["six"]}}},
}

# A file is entered in the ledger only once it is whole.
USER = f"""
while sleep 0.4; do
    name=saved-$(date +%s%N).ckpt
    mkdir {ENVS}/work/results 2>/dev/null
    for path in {ENVS}/work/$name {ENVS}/work/results/in-$name; do
        echo weights > $path && basename $path >> ~/ledger
    done 2>/dev/null
done"""
USERS_UNIT = "[Service]\nUser=lab\nExecStart=/bin/sh /home/lab/user.sh\n[Install]\nWantedBy=multi-user.target"


@dataclass(frozen=True)
class Cut:
    """A fault, `delay` seconds into the operation of that kind and number. With no kind, all operations count."""

    fault: str
    kind: str | None
    number: int
    delay: float


@dataclass(frozen=True)
class Trial:
    change: str  # one of INVENTORIES
    command: str  # apply, or the rollback of that change
    cuts: tuple[Cut, ...]

    def __str__(self):
        cuts = "; then ".join(f"{cut.fault} in {cut.kind or 'operation'} {cut.number}" for cut in self.cuts)
        return f"{self.change} {self.command}: {cuts}"


class NeverStruck(AssertionError):
    pass


def state(host):
    # The copies for a rollback depend on how many runs it took, and the user's files have their own check.
    passed_over = "-name __pycache__ -o -name .provision-kept -o -name .provision-saved -o -name results"
    passed_over += " -o -name '*.pyc' -o -name '*.ckpt'"
    # pip notes which packages were named to it, and from a lock all are, whether or not a run was cut.
    passed_over += " -o -name REQUESTED"
    listing = f"find {TREES} \\( {passed_over} \\) -prune -o -printf '%p %l %y %m %u\\n'"
    return {
        "packages": readings.packages(host).items(),
        "held": host.holds,
        "automatic": host.sh("apt-mark showauto").split(),
        "dpkg": host.root("dpkg --audit").splitlines(),
        "contents": readings.files(host).items(),
        "files": host.root(listing).splitlines(),
        "module": host.sh("head -1 /proc/driver/nvidia/version; ls /sys/module").splitlines(),
    }


def run_watched(project, sandbox, host, command, cut=None):
    """Return the exit status, and what the controller noted: its operations, or that the fault struck."""
    record = project.folder / "record"
    record.unlink(missing_ok=True)
    order = {"sandbox": str(sandbox.directory), "host": host, "record": str(record)}
    order |= asdict(cut) if cut else {}
    argv = [sys.executable, "-m", "tests.faults.controller", json.dumps(order), command, "inventory.yaml", "--yes"]
    done = subprocess.run(
        [*argv, "-F", project.ssh_config],
        cwd=project.folder,
        env=project.env | {"PYTHONPATH": str(CHECKOUT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert not has_crashed(done.stderr), done.stderr[-2000:]
    assert cut or done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.returncode, record.read_text() if record.exists() else ""


class Bench:
    """One host. `operations` and `states`, by change, are those of the undisturbed runs."""

    def __init__(self, sandbox, folder, name, operations=None, states=None):
        self.sandbox, self.folder, self.name, self.host = sandbox, folder, name, Box(sandbox, name)
        self.operations = {} if operations is None else operations
        self.states = {} if states is None else states
        self.count = self.files_checked = 0
        self.project = self.has = None  # `has` is the change that the host is known to have

    def _new_project(self, change):
        self.count += 1
        self.project = Project(self.folder / f"{self.name}-{self.count}", self.sandbox.ssh_config)
        self.project.inventory(self.name, **INVENTORIES[change])

    def _wipe(self):
        self.sandbox.add(self.name, small_disk=True)
        self.host.sh(f"touch ledger; cat > user.sh <<'END'{USER}\nEND")
        self.host.root(f"echo '{USERS_UNIT}' > /etc/systemd/system/user.service && systemctl -q enable --now user")

    def _start(self, change):
        """Bring the host to where this change starts, with no record to roll back past that."""
        if change == "install":
            self._wipe()
        elif self.has not in ("install", "install, with no record"):
            self._start("install")
            self.project.apply("--yes")
            self.has = "install"
        if change != "install" and self.has == "install":
            self.project.run("prune", "--yes")
        self.has = None
        self._new_project(change)

    def _watched(self, command, cut=None):
        return run_watched(self.project, self.sandbox, self.name, command, cut)

    def _assert_state(self, change):
        found, expected = state(self.host), self.states[change]
        differing = {key: sorted(set(found[key]) ^ set(expected[key]))[:8] for key in found}
        assert not any(differing.values()), {key: items for key, items in differing.items() if items}

    def _assert_no_file_is_lost(self):
        # A full disk can leave half a line in the ledger.
        ledger = set(re.findall(r"(?:in-)?saved-\d+\.ckpt", self.host.sh("cat ledger")))
        # The copies for a rollback expire, so a file that is only there counts as lost.
        whole = f"find {ENVS} -name .provision-kept -prune -o -name '*.ckpt' -size 8c -printf '%f\\n'"
        lost = ledger - set(self.host.sh(whole).split())
        assert ledger and not lost, f"lost: {sorted(lost)[:5]}"
        self.files_checked += len(ledger)

    def _succeed(self, command):
        result = self.project.run(command, "--yes", "--json", expect=None)
        assert result.code == 0, (
            f"{command}: {result.json.get('errors') or result.host()['error'] or result.host()['pending']}"
        )

    def undisturbed(self, change):
        self._start(change)
        self.operations[change, "apply"] = json.loads(self._watched("apply")[1])
        self.states[change], self.has = state(self.host), change
        if change != "install":
            self.operations[change, "rollback"] = json.loads(self._watched("rollback")[1])
            self._assert_state("install")
            self.has = "install, with no record"

    def run(self, trial):
        """Return the exit status of each run that was cut. Raises AssertionError unless one more apply converges."""
        try:
            return self._run(trial)
        except NeverStruck:
            # Earlier trials have left downloads on the host, so the operation that was drawn had nothing to do.
            # The host's state now counts as unknown, so the second try starts with a wipe.
            return self._run(trial)

    def _run(self, trial):
        if trial.command == "apply" or self.has != trial.change:
            self._start(trial.change)
            if trial.command == "rollback":
                self._succeed("apply")
        self.has, statuses = None, []
        for cut in trial.cuts:
            status, record = self._watched(trial.command, cut)
            if record != "struck" and not statuses:
                raise NeverStruck("the fault never struck")
            if record == "struck":
                statuses.append(status)
            self.sandbox.fill_disk(self.name, False)
            self.sandbox.up(self.name)

        self._succeed("apply")
        self._assert_state(trial.change)
        self.project.run("plan", "--exit-code")
        if trial.command == "rollback":
            self._succeed("rollback")
            self._assert_state("install")
        self._assert_no_file_is_lost()
        self.has = "install, with no record" if trial.command == "rollback" else trial.change
        return statuses


def _cuts(operations, chance):
    """Every kind of operation has its turn before any has a second, and the faults take turns."""
    kinds = sorted({kind for kind, _ in operations})
    # The long ones, such as apt's and conda's, are where a real fault is likely to fall, so they come round twice.
    kinds += sorted({kind for kind, seconds in operations if seconds > 1})
    while True:
        chance.shuffle(kinds)
        faults = chance.sample(FAULTS, len(FAULTS))
        for index, kind in enumerate(kinds):
            seconds = [each for named, each in operations if named == kind]
            # How many downloads are left to do depends on timing.
            number = 0 if kind in ("fetch_ahead", "download") else chance.randrange(len(seconds))
            yield Cut(faults[index % len(faults)], kind, number, round(chance.random() * seconds[number], 3))


def draw(operations, count, seed):
    """Return the trials in groups, each of which runs in order on one host. Every third is cut twice."""
    chance = random.Random(seed)
    cuts = {key: _cuts(found, chance) for key, found in operations.items()}
    turns = ["install", *["upgrade", "rebuild"] * 2]
    groups, drawn = [], 0
    while drawn < count:
        change, group = turns[len(groups) % len(turns)], []
        for command in ("apply",) if change == "install" else ("apply", "rollback")[: count - drawn]:
            own = [next(cuts[change, command])]
            if drawn % 3 == 2:
                own.append(Cut(chance.choice(FAULTS), None, chance.randrange(1, 20), round(chance.random(), 3)))
            group.append(Trial(change, command, tuple(own)))
            drawn += 1
        groups.append(group)
    return groups
