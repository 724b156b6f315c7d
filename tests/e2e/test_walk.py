"""A host's life by chance: upgrades by people and by the system, new kernels, updates, new drivers and reboots.

No boot may lack the GPU or a module that the boot before had, and each run must do just what its plan said.
"""

import random

import pytest

from tests.e2e import readings
from tests.e2e.by_hand import DRIVER_ROLES

pytestmark = pytest.mark.real

RELEASE = "24.04"
STEPS = ("apt upgrade", "unattended-upgrades", "publish", "publish", "update", "change driver", "reboot", "reboot")


class Life:
    def __init__(self, project, host, publish, chance):
        self.project, self.host, self.publish, self.chance = project, host, publish, chance
        self.sources = ["distro"] if host.sandbox.hosts[host.name]["secure_boot"] else ["distro", "nvidia"]
        self.driver = None
        self.change_driver()
        self.boot, self.modules = host.boot_id, self.loaded_modules()

    def loaded_modules(self):
        return set(self.host.sh("ls /sys/module").split())

    def run_as_planned(self, command):
        plan = self.project.run(command, "--dry-run", "--json").host()["changes"]
        before, boot = readings.packages(self.host), self.host.boot_id
        done = self.project.run(command, "--yes", "--json").host()["changes"]
        assert readings.changed(before, readings.packages(self.host)) == readings.planned_moves(plan)
        assert {change["id"] for change in done} <= {change["id"] for change in plan}
        certain = [change for change in plan if not change["provisional"]]
        assert {change["id"] for change in certain} <= {change["id"] for change in done}
        assert (self.host.boot_id != boot) == any(change["reboot"] for change in done)

    def change_driver(self):
        choices = [
            {"version": branch, "source": source, "modules": modules}
            for branch in (580, 595)
            for source in self.sources
            for modules in ("open", "proprietary")
        ]
        self.driver = self.chance.choice([choice for choice in choices if choice != self.driver])
        self.project.inventory("box", driver=self.driver, roles=DRIVER_ROLES)
        self.run_as_planned("apply")
        assert self.host.driver.startswith(str(self.driver["version"]))

    def take(self, step):
        if step == "apt upgrade":
            self.host.apt(self.chance.choice(["upgrade --with-new-pkgs", "dist-upgrade", "dist-upgrade --auto-remove"]))
        elif step == "unattended-upgrades":
            self.host.root("apt-get -qq update && unattended-upgrade")
        elif step == "publish":
            self.publish(RELEASE, kernel=True, drivers=self.chance.random() < 0.5)
        elif step == "update":
            self.run_as_planned("update")
            assert "Inst linux-image" not in self.host.root("apt-get -s --ignore-hold dist-upgrade")
        elif step == "change driver":
            self.change_driver()
        else:
            self.host.reboot()

    def check(self):
        assert self.host.driver is not None
        if self.host.boot_id != self.boot:
            modules = self.loaded_modules()
            assert self.modules <= modules
            self.boot, self.modules = self.host.boot_id, modules


@pytest.mark.parametrize("secure_boot", [True, False], ids=["signed", "dkms"])
@pytest.mark.parametrize("length", [len(STEPS), 100])
def test_no_boot_loses_the_gpu_and_every_plan_matches(project, new_host, publish, secure_boot, length):
    chance = random.Random(f"{secure_boot} {length}")
    host = new_host(release=RELEASE, gpus=["rtx-3090"], secure_boot=secure_boot, headers=True, i386=True)
    life = Life(project, host, publish, chance)
    # A short walk has each kind of step, after something to upgrade.
    steps = chance.sample(STEPS, len(STEPS)) + chance.choices(STEPS, k=length - len(STEPS))
    for number, step in enumerate(["publish", *steps, "reboot"]):
        print(number, step, life.driver, flush=True)
        life.take(step)
        life.check()
    project.run("verify")
