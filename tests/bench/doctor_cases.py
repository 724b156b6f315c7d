"""`doctor` on a healthy host with two cards."""

from functools import partial

from tests.bench.timing import median, timed
from tests.project import Project

ENV = {"python": 3.11, "torch": 2.7}


def _time_doctor(project, label):
    cells = []
    for given in ("box", "inventory.yaml"):
        command = project.argv("doctor", inventory=given)
        assert "Healthy" in timed(project, command).output
        cells.append(f"doctor {given} {median(partial(timed, project, command)):.2f} s")
    print(f"{label}: {', '.join(cells)}", flush=True)


def doctor(sandbox, folder, _):
    sandbox.add("box", gpus=["rtx-3090", "rtx-3090"])
    project = Project(folder, sandbox.ssh_config)
    project.inventory("box", driver=570, cuda=12.8, envs={"one": ENV})
    project.apply()
    _time_doctor(project, "one env")

    project.inventory("box", driver=570, cuda=12.8, envs={"one": ENV, "two": ENV, "three": ENV})
    project.apply()
    assert sandbox.run("box", "conda init -q bash").returncode == 0
    _time_doctor(project, "three envs and conda init")
