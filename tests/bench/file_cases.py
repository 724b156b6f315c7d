"""`copy` of many small files and of one large file, beside `tar | ssh`."""

import random
import shlex

from tests.bench.timing import at_most, medians, row, timed
from tests.e2e.conftest import Box
from tests.project import Project

DIGESTS = "cd /opt/data && find . -type f | sort | xargs sha256sum"


def _compare_with_tar(label, sandbox, project, most_times_tar):
    sandbox.add("box", like="cpu-1", systemd=False)
    host = Box(sandbox, "box")
    project.inventory("box", roles=["mine"], ansible_become=True)
    project.role([{"copy": {"src": "data", "dest": "/opt"}}])
    ssh = shlex.join(["ssh", "-F", str(sandbox.ssh_config), "box"])
    tar = ["sh", "-c", f"tar -C roles/mine/files -c data | {ssh} sudo tar -C /opt -x"]
    ends = set()

    def on_a_bare_host(command):
        host.root("rm -rf /opt/data /var/lib/provision; sync")
        run = timed(project, command)
        ends.add(host.root(DIGESTS))
        return run

    apply = project.argv("apply")
    runs = medians({"tar | ssh": lambda: on_a_bare_host(tar), "provision": lambda: on_a_bare_host(apply)})
    assert len(ends) == 1, "tar and provision leave different files"
    runs |= medians({"converged": lambda: timed(project, apply)})
    assert "nothing to change" in runs["converged"].output

    row(label, runs)
    at_most(f"{label}, times tar", runs["provision"].seconds / runs["tar | ssh"].seconds, most_times_tar)
    at_most(f"{label}, MB on the controller", runs["provision"].megabytes, 150)
    at_most(f"{label}, seconds when converged", runs["converged"].seconds, 2)


def small_files(sandbox, folder, _):
    project = Project(folder, sandbox.ssh_config)
    generator = random.Random(0)
    for number in range(2000):
        lines = [generator.randbytes(25).hex() for _ in range(40)]
        project.write(f"roles/mine/files/data/{number % 20}/{number}.txt", "\n".join(lines))
    _compare_with_tar("copy of 2,000 files of 2 kB", sandbox, project, 5)


def large_file(sandbox, folder, _):
    project = Project(folder, sandbox.ssh_config)
    generator = random.Random(0)
    with project.write("roles/mine/files/data/weights.bin", b"").open("wb") as file:
        for _ in range(400):
            file.write(generator.randbytes(10**6))
    _compare_with_tar("copy of one file of 400 MB", sandbox, project, 3)
