"""The `sysctl` task, on a kernel whose parameters can be changed."""

import pytest

from tests.simulated.host import Output


@pytest.fixture
def kernel(lab):
    """The running values. The kernel takes only numbers."""
    values = {"vm.swappiness": "60", "net.ipv4.tcp_rmem": "1\t2\t3"}

    def sysctl(command):
        option, argument = command.argv[-2:]
        name, _, value = argument.partition("=")
        if option == "-n":
            return values[name] if name in values else Output(stderr=f"sysctl: cannot stat {name}", status=255)
        if option == "-w" and not value.isdigit():
            return Output(stderr=f'sysctl: setting key "{name}": Invalid argument')
        if option == "-w":
            values[name] = value
        return None

    def has_value(command):  # the test of a rollback's step
        name, value = command.argv[-2:]
        return Output(status=int(values.get(name) != value))

    lab.box.programs.update(sysctl=sysctl, sh=has_value)
    lab.box.write("/etc/sysctl.conf", "# Mine.\nnet.ipv4.tcp_rmem = 1 2 3")
    return values


def test_it_is_set_now_and_for_each_boot_and_rolled_back(lab, kernel, snapshot):
    lab.role([{"sysctl": {"name": "vm.swappiness", "value": 10}}])
    assert lab.plan() == snapshot
    assert kernel["vm.swappiness"] == "60"
    lab.converge()
    assert lab.box.jobs == ["sysctl -w vm.swappiness=10", "sysctl -p /etc/sysctl.conf"]
    assert lab.box.read("/etc/sysctl.conf") == "# Mine.\nnet.ipv4.tcp_rmem = 1 2 3\nvm.swappiness=10\n"
    lab.run("rollback", "--yes")
    assert kernel["vm.swappiness"] == "60"
    assert "swappiness" not in lab.box.read("/etc/sysctl.conf")


def test_the_kernels_tabs_are_no_difference(lab, kernel):
    lab.role([{"sysctl": {"name": "net.ipv4.tcp_rmem", "value": "1 2 3"}}])
    lab.assert_converged()


def test_a_refused_value_is_an_error_and_stays_out_of_the_file(lab, kernel):
    lab.role([{"sysctl": {"name": "vm.swappiness", "value": "low"}}])
    assert "Invalid argument" in lab.error("apply")
    assert "swappiness" not in lab.box.read("/etc/sysctl.conf")


def test_a_parameter_that_the_kernel_lacks_is_an_error_unless_that_is_allowed(lab, kernel):
    task = {"name": "net.bridge.bridge-nf-call-iptables", "value": 1}
    lab.role([{"sysctl": task}])
    assert "load its module first" in lab.error()
    lab.role([{"sysctl": {**task, "ignoreerrors": True}}])
    lab.converge()
    assert "bridge-nf-call-iptables=1" in lab.box.read("/etc/sysctl.conf")
