"""A lab's own variables that have the name of one of our settings, or that do the job of one."""

import pytest

from provision.inventory.ansible.load import load_inventory
from provision.inventory.settings.read import read_settings
from provision.inventory.yaml_file import parse_yaml
from provision.model.errors import Citation
from provision.model.values import NOWHERE

DRIVER_ROLE = (Citation(NOWHERE, "driver"),)


def test_switches_called_gpu_and_cuda_are_the_labs_own(lab):
    lab.add_host("login")
    lab.write("hosts", "box gpu=True cuda=true\nlogin gpu=False cuda=false\n[all:vars]\nroles=mine\nansible_become=1\n")
    lab.role([{"copy": {"content": "{{ gpu }} {{ cuda }}", "dest": "/etc/out"}}])
    lab.apply(inventory="hosts")
    assert [host.read("/etc/out") for host in lab.hosts.values()] == ["True true", "False false"]


def test_a_host_with_cuda_switched_off_gets_no_toolkit(lab):
    inventory = load_inventory(lab.write("hosts", "box cuda=true\nlogin cuda=false\n"))
    assert [read_settings(inventory, host).toolkits[0].version for host in inventory.hosts] == ["auto", "unmanaged"]


def test_roles_may_say_what_a_host_is_for(lab, refusal):
    lab.write("hosts", "box roles=compute\n")
    assert "taken as your own variable" in lab.run("validate", inventory="hosts").err
    # It may also be a role whose folder is missing, and nothing else says that the stack is wanted.
    assert "the whole GPU stack would be installed" in refusal("hosts:1", inventory="hosts")
    lab.write("hosts", "box roles=drivers\n")
    assert "did you mean `driver`?" in refusal("hosts:1", inventory="hosts")


def test_a_driver_version_under_another_name_is_not_passed_over(lab, refusal):
    lab.inventory("box", nvidia_driver_version="570")
    assert 'add the line `driver: "570"`' in refusal("inventory.yaml:5")
    lab.inventory("box", nvidia_driver_version="570", driver="auto")
    lab.run("validate")


@pytest.mark.parametrize("mirror", ["http://mirror.example.org", "campus", "{host: a}"])
def test_plays_without_our_roles_have_no_stack_settings(lab, mirror):
    lab.write("group_vars/all.yml", f"{{gpu: a100, cuda: [x], drivr: 570, envs: 3, reboot: never, mirror: {mirror}}}")
    settings = read_settings(load_inventory(lab.folder / "inventory.yaml"), "box", roles=())
    assert (settings.roles, settings.reboot, settings.mirror.cite) == ((), "never", None)


def test_a_plays_variables_lie_between_the_inventorys_and_the_command_lines(lab):
    lab.variables(driver=535, roles=3, branch=550)
    play_vars = parse_yaml("{driver: '{{ branch }}', branch: 570}", "site.yml")
    for extra_vars, wanted in [([], "570"), (["branch=580"], "580")]:
        inventory = load_inventory(lab.folder / "inventory.yaml", extra_vars)
        assert read_settings(inventory, "box", DRIVER_ROLE, play_vars).driver.version == wanted
