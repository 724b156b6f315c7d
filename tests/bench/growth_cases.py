"""What ten times the hosts, lines, loop items or output cost."""

from functools import partial

from tests.bench.timing import at_most, medians, row, timed
from tests.e2e.conftest import Box
from tests.project import Project

STACK = {"cuda": 12.8, "envs": {"research": {"python": 3.11, "torch": 2.7, "pip": ["numpy"]}}}
HOSTS_FILE = "{% for name in groups.all %}{{ hostvars[name].ansible_host }} {{ name }}\n{% endfor %}"


def _lab(folder, host_count, **variables):
    project = Project(folder / str(host_count))
    hosts = {f"n{number}": {"ansible_host": f"10.0.{number >> 8}.{number & 255}"} for number in range(host_count)}
    project.write("inventory.yaml", {"all": {"hosts": hosts, "vars": variables}})
    return project


def _grows(label, runner_for, sizes, most_times=12):
    runs = medians({f"{size:,}": runner_for(size) for size in sizes})
    small, large = runs.values()
    row(label, runs)
    at_most(f"{label}, times the smaller", large.seconds / small.seconds, most_times)
    return large


def alike_hosts(_, folder, __):
    def validate(host_count):
        project = _lab(folder, host_count, **STACK)
        return partial(timed, project, project.argv("validate"))

    _grows("validate of alike hosts", validate, (1, 2000), most_times=4)


def hostvars(_, folder, __):
    def validate(host_count):
        project = _lab(folder, host_count, roles=["mine"])
        project.role([{"template": {"src": "hosts.j2", "dest": "/etc/lab-hosts"}}])
        project.write("roles/mine/templates/hosts.j2", HOSTS_FILE)
        return partial(timed, project, project.argv("validate"))

    _grows("validate of a template that lists all hosts", validate, (200, 2000))


def _apply_grows(label, sandbox, folder, task_for, sizes, reset_for=lambda size: "true"):
    """Time an apply of one task. `reset_for` gives the command that undoes it."""
    sandbox.add("box", like="cpu-1", systemd=False)
    host = Box(sandbox, "box")

    def runner_for(size):
        project = Project(folder / str(size), sandbox.ssh_config)
        project.inventory("box", roles=["mine"], ansible_become=True)
        project.role([task_for(size)])

        def run():
            host.root(f"rm -rf /var/lib/provision; {reset_for(size)}")
            return timed(project, project.argv("apply"))

        return run

    return _grows(label, runner_for, sizes)


def lines(sandbox, folder, _):
    def task_for(size):
        return {"lineinfile": {"path": "/etc/lab.conf", "regexp": "^#", "state": "absent"}}

    def reset_for(size):
        return f"seq {size // 2} | sed 's/.*/# about &\\nvalue &/' > /etc/lab.conf"

    _apply_grows("lineinfile on alternating comments, by lines", sandbox, folder, task_for, (1200, 12000), reset_for)


def loop_items(sandbox, folder, _):
    def task_for(size):
        arguments = {"path": "/etc/lab.conf", "line": "value {{ item }}", "create": True}
        return {"lineinfile": arguments, "loop": list(range(size))}

    label = "a lineinfile loop on one file, by items"
    _apply_grows(label, sandbox, folder, task_for, (300, 3000), lambda size: "rm -f /etc/lab.conf")


def output(sandbox, folder, _):
    def task_for(megabytes):
        return {"shell": f"seq -f '%.0f {'x' * 70}' 9999999 | head -c {megabytes * 10**6}"}

    large = _apply_grows("a command's output, by MB", sandbox, folder, task_for, (10, 100))
    at_most("100 MB of output, MB on the controller", large.megabytes, 150)
    largest_log = max(log.stat().st_size for log in folder.glob("100/state/provision/logs/*"))
    Project(folder / "100", sandbox.ssh_config).apply()
    on_host = Box(sandbox, "box").root("du -b /var/lib/provision/jobs/* | sort -n | tail -1").split()[0]
    print(f"  kept of 100 MB: {largest_log / 1e6:.1f} MB in the log, {int(on_host) / 1e6:.1f} MB on the host")
