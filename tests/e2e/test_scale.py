"""What the benchmark's figures rest on, as counts."""

import shutil

from tests.e2e.counted import round_trips
from tests.project import CHECKOUT


def test_ten_times_the_tasks_cost_no_more_round_trips(project, box):
    shutil.copytree(CHECKOUT / "tests/bench/role", project.folder / "roles/bench")
    counts = []
    for times in (1, 10):
        tasks = [
            {"copy": {"dest": "/opt/lab/data/{{ item }}", "content": "x"}},
            {"lineinfile": {"path": "/opt/lab/data/lines", "line": "{{ item }}", "create": True}},
            {"command": {"cmd": "false", "creates": "/opt/lab/data/{{ item }}"}},
            {"check": {"argv": ["test", "-f", "/opt/lab/data/{{ item }}"]}},
        ]
        project.role([task | {"loop": list(range(8 * times))} for task in tasks])
        project.inventory("box", roles=["bench", "mine"], ansible_become=True)
        assert len(project.apply().checks("ok")) == 8 * times
        counts.append(len(round_trips(project, "apply")))
    assert counts == [3, 3]


def test_no_login_is_lost_to_max_startups_behind_one_jump_host(project, box, new_host, sandbox):
    new_host("gate", like="cpu-1")
    names = [f"n{number}" for number in range(40)]
    project.inventory(*names, roles=["mine"], ansible_host="box", ansible_ssh_common_args="-J gate")
    project.role([{"check": {"argv": ["true"]}}])
    for options in ("", "Host box\nBindAddress 127.0.0.1"):  # with the second, the system's ssh connects
        project.ssh_options(options)
        assert {host["status"] for host in project.apply("-f", "40").json["hosts"].values()} == {"ok"}
    assert "MaxStartups" not in sandbox.run("gate", "journalctl -u ssh", root=True).stdout
