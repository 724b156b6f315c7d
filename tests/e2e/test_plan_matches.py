"""Over a seeded walk of stacks, each apply does what its plan said, as dpkg, the files and the envs show."""

import hashlib
import json
import random
import re

import pytest

from tests.e2e import readings

pytestmark = pytest.mark.real

DRIVERS = {"550": ["12.4", "12.6"], "595": ["12.6", "13.0"], "580": ["12.4", "13.0"]}
DRIFT = [
    "echo '# by hand' >> /etc/provision/env.sh",
    "apt-mark unhold $(apt-mark showhold)",
    "apt-get -qq remove $(dpkg-query -W -f '${Package}\\n' 'cuda-nvcc-*')",
    "rm /etc/apt/preferences.d/00-provision-cuda.pref",
]


def walk(chance):
    """Up across the renaming at 590 and down again, with the rest by chance."""
    previous = None
    for driver in [*DRIVERS, "580"]:
        cuda = chance.choice([version for version in DRIVERS[driver] if version != previous])
        going = [{"version": previous, "state": "absent"}] if previous and chance.random() < 0.6 else []
        env = {"torch": chance.choice(["2.5", "2.7"]), "pip": chance.sample(["six", "tomli==2.0.1", "tqdm"], 2)}
        yield {"driver": driver, "cuda": [cuda, *going], "envs": {"work": env}}, previous and chance.choice(DRIFT)
        previous = cuda


def patched(host_text, diff):
    """The file as the plan's diff says that it will be."""
    old, new, at = host_text.splitlines(), [], 0
    for line in diff.splitlines()[2:]:
        if hunk := re.match(r"@@ -(\d+)", line):
            start = max(int(hunk[1]) - 1, 0)
            new, at = new + old[at:start], start
        else:
            new += [line[1:]] * (line[0] != "-")
            at += line[0] != "+"
    return "".join(f"{line}\n" for line in new + old[at:])


def test_each_apply_does_what_its_plan_said(project, new_host):
    host = new_host()
    for settings, drift in walk(random.Random(4)):
        if drift:
            host.root(drift)
        project.inventory("box", **settings)
        plan = project.run("plan", "--json").host()["changes"]
        packages, files, envs, boot = (
            readings.packages(host),
            readings.files(host),
            readings.env_packages(host),
            host.boot_id,
        )
        written = {
            c["path"]: patched(host.sandbox.run("box", f"cat {c['path']}").stdout, c["diff"]) for c in plan if c["diff"]
        }
        project.apply("--yes")

        moves = readings.planned_moves(plan)
        assert readings.changed(packages, readings.packages(host)) == moves, json.dumps(settings)

        now = readings.files(host)
        assert {path: now[path] for path in written} == {
            p: hashlib.sha256(t.encode()).hexdigest() for p, t in written.items()
        }
        for path in readings.changed(files, now).keys() - {change["path"] for change in plan}:
            assert "cuda" in path or "nvidia" in path, path  # only a package's own files
            assert "provision" not in path, path

        named = {re.split(r"[= ]", line[2:])[0] for c in plan if "/envs/" in str(c["path"]) for line in c["details"]}
        touched = {re.split(r"-\d", path.rpartition("/")[2])[0] for path in envs ^ readings.env_packages(host)}
        assert named - {"numpy<2"} <= touched | {name.replace("_", "-") for name in touched}
        assert bool(named) == bool(touched) and ({"torch", "six", "tomli", "tqdm"} & touched) <= named
        assert (host.boot_id != boot) == any(change["reboot"] for change in plan)
    project.assert_converged()
