"""A locked env with PyPI's real PyTorch, beside conda and pip run by hand. It takes about 20 GB of disk."""

from tests.bench.timing import at_least, medians, row, timed
from tests.e2e.conftest import Box
from tests.project import Project
from tests.sandbox import Sandbox

ENV = "miniforge3/envs/work"
PACKAGES = "torch==2.7.1 torchvision==0.22.1 torchaudio==2.7.1 numpy"
BY_HAND = f"miniforge3/bin/conda create -q -y -n work python=3.11 pip && {ENV}/bin/pip install -q {PACKAGES}"
STATE = f"{ENV}/bin/python -c 'import torch; print(torch.ones(2).sum())' && {ENV}/bin/pip list --format=freeze"


def locked_env(_, folder, __):
    with Sandbox(folder / "real", real_wheels=True) as sandbox:
        sandbox.up("rtx-3090")
        host = Box(sandbox, "rtx-3090")
        project = Project(folder, sandbox.ssh_config)
        envs = {"work": {"python": 3.11, "torch": "2.7.1", "pip": ["numpy"]}}
        project.inventory("rtx-3090", roles=["conda", "frameworks"], envs=envs)
        project.apply()
        project.run("lock")
        ends = set()

        def without_the_env(command):
            host.sh(f"rm -rf {ENV}; sync")
            run = timed(project, command)
            ends.add(host.sh(STATE))
            return run

        runners = {
            "by hand": lambda: without_the_env(["ssh", "-F", sandbox.ssh_config, "rtx-3090", BY_HAND]),
            "provision": lambda: without_the_env(project.argv("apply", ["--locked"])),
        }
        for warm_its_cache in runners.values():
            warm_its_cache()
        runs = medians(runners, enough_seconds=100)
    assert len(ends) == 1, ends
    row("a locked env with PyTorch, from a warm cache", runs)
    at_least("the locked env, times faster than by hand", runs["by hand"].seconds / runs["provision"].seconds, 2)
