"""The role of 24 steps and the playbook of 100 tasks: against the peers, and on many hosts."""

from functools import partial

from tests.bench.latency import far_away
from tests.bench.timing import at_least, at_most, medians, row, timed
from tests.bench.tools import PlaybookTools, Tools
from tests.e2e.conftest import Box

EDITED = "/etc/bash.bashrc /etc/profile /etc/skel/.bashrc /etc/skel/.profile"
STATE = f"""dpkg-query -W; find /opt/lab /usr/local/bin {EDITED} -printf '%p %y %m %u:%g %l\\n' | sort
find /opt/lab {EDITED} -type f | sort | xargs sha256sum"""
# Else Ansible would take the image's empty lists for fresh ones.
AGE_LISTS = "touch -d '2 days ago' /var/lib/apt/lists"


def _start(sandbox, count):
    names = [f"node-{number}" for number in range(count)]
    sandbox.add(*names, like="cpu-1", systemd=False)
    return names


def _states(sandbox, names):
    return {Box(sandbox, name).root(STATE) for name in names}


def first(sandbox, folder, peers):
    tools, ends = Tools(folder, sandbox.ssh_config, _start(sandbox, 1)), set()

    def on_a_bare_host(tool):
        Box(sandbox, *_start(sandbox, 1)).root(AGE_LISTS)
        run = getattr(tools, tool)()
        ends.update(_states(sandbox, tools.hosts))
        assert len(ends) == 1, (
            f"{tool} leaves another state: {set.symmetric_difference(*(set(x.splitlines()) for x in ends))}"
        )
        return run

    row("first apply, 1 host", medians({tool: partial(on_a_bare_host, tool) for tool in ("provision", *peers)}))


def _converged(label, sandbox, tools, peers, most_times_floor=None, least_times_pyinfra=None):
    tools.provision()
    before = _states(sandbox, tools.hosts)
    runs = medians({tool: getattr(tools, tool) for tool in ("floor", "provision", *peers)})
    assert _states(sandbox, tools.hosts) == before, "a run changed a converged host"
    row(f"converged, {label}", runs)
    ours = runs["provision"].seconds
    if most_times_floor:
        at_most(f"{label}, times the floor", ours / runs["floor"].seconds, most_times_floor)
    if least_times_pyinfra and "pyinfra" in runs:
        at_least(f"{label}, times faster than pyinfra", runs["pyinfra"].seconds / ours, least_times_pyinfra)


def one(sandbox, folder, peers):
    tools = Tools(folder, sandbox.ssh_config, _start(sandbox, 1))
    _converged("1 host", sandbox, tools, peers, most_times_floor=1.7, least_times_pyinfra=6)


def far(sandbox, folder, peers):
    names = _start(sandbox, 1)
    with far_away(sandbox, names[0], 0.05, folder / "ssh") as ssh_config:
        tools = Tools(folder, ssh_config, names)
        _converged("1 host, 50 ms round trip", sandbox, tools, peers, most_times_floor=1.7, least_times_pyinfra=6)


def playbook(sandbox, folder, peers):
    tools = PlaybookTools(folder, sandbox.ssh_config, _start(sandbox, 1))
    _converged("a playbook of 100 tasks", sandbox, tools, [peer for peer in peers if peer != "pyinfra"])


def twenty(sandbox, folder, peers):
    tools = Tools(folder, sandbox.ssh_config, _start(sandbox, 20))
    _converged("20 hosts", sandbox, tools, peers, most_times_floor=1.15)


def hundreds(sandbox, folder, _):
    names = _start(sandbox, 200)
    sandbox.add("gate", like="cpu-1", systemd=False)
    project = Tools(folder, sandbox.ssh_config, names).project
    runs = {"200 hosts, first apply": timed(project, project.argv("apply"))}
    for count in (20, 50, 100, 200):
        runs[f"{count} hosts, converged"] = timed(project, project.argv("apply", ["-l", ",".join(names[:count])]))
    project.ssh_options("Host node-*\nProxyJump gate")
    runs["200 hosts behind one jump host, --forks 200"] = timed(project, project.argv("apply", ["-f", "200"]))
    assert len(_states(sandbox, names[::20])) == 1
    for label, run in runs.items():
        print(f"{label}: {run.seconds:.1f} s, {run.megabytes:.0f} MB, {len(run.output.splitlines())} lines", flush=True)
    growth = runs["200 hosts, converged"].seconds / runs["20 hosts, converged"].seconds
    at_most("200 converged hosts, times 20", growth, 12)
    at_most("200 hosts, MB on the controller", max(run.megabytes for run in runs.values()), 200)
