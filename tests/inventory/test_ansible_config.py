"""`ansible.cfg`, the ANSIBLE_* variables and Ansible's flags."""

import json
import os

import pytest

from provision.transport.connector import Connector
from tests.simulated.host import SimulatedAgent


@pytest.fixture
def logins(lab, monkeypatch):
    """The logins that runs have connected with. The lab's role writes one file."""
    seen = []

    def connect(_, login, route):
        seen.append(login)
        return SimulatedAgent(lab.hosts[login.name])

    monkeypatch.setattr(Connector, "connect", connect)
    lab.role([{"copy": {"content": "{{ word | default('plain') }}", "dest": "/etc/word"}}])
    return seen


def hosts_listed(lab, *arguments):
    return [line.split()[0] for line in lab.run("inventory", *arguments, inventory=None).out.splitlines()]


def test_the_config_is_found_in_ansibles_order(lab, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.folder / "home"))
    for folder, name, host in [("home", ".ansible.cfg", "a"), (".", "ansible.cfg", "b"), ("named", "ansible.cfg", "c")]:
        lab.write(f"{folder}/{name}", "[defaults]\ninventory = hosts ; beside this file\n")
        lab.write(f"{folder}/hosts", host)
        if folder == "named":
            monkeypatch.setenv("ANSIBLE_CONFIG", folder)
        assert hosts_listed(lab) == [host]
    monkeypatch.setenv("ANSIBLE_INVENTORY", "home/hosts,hosts")
    assert hosts_listed(lab) == ["a", "b"]
    assert hosts_listed(lab, "-i", "x,y:2222,", "-l", "x") == ["x"]


def test_a_config_that_anyone_could_have_written_is_not_read(lab):
    lab.write("ansible.cfg", "[defaults]\ninventory = inventory.yaml\n")
    lab.folder.chmod(0o777)
    error = lab.run("inventory", inventory=None, expect=2).err
    assert "everyone may write to its folder" in error
    assert "no inventory is named" in error


def test_flags_win_over_the_config_and_variables_over_both(lab, logins):
    for name in ("config_key", "flag_key"):
        lab.write(name, "key")
    lab.write("ansible.cfg", "[defaults]\nremote_user = deploy\nremote_port = 2200\nprivate_key_file = config_key\n")
    flags = ["-u", "ann", "--private-key", "flag_key"]
    lab.plan("-i", "inventory.yaml", inventory=None)
    lab.plan(*flags)
    lab.variables(ansible_user="bob", ansible_port=22)
    lab.plan(*flags)
    assert [(login.user, login.port, os.path.basename(login.key_file)) for login in logins] == [
        ("deploy", 2200, "config_key"),
        ("ann", 2200, "flag_key"),
        ("bob", 22, "flag_key"),
    ]


def test_host_keys_are_still_checked(lab, logins):
    arguments = "-C -o StrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -o 'ProxyJump gate'"
    lab.write("ansible.cfg", f"[defaults]\nhost_key_checking = False\n[ssh_connection]\nssh_args = {arguments}\n")
    warning = lab.run("plan").err
    assert logins[0].ssh_args == ("-C", "-o", "ProxyJump gate")
    assert "host keys are checked, although Ansible is told not to\n  ansible.cfg:2\n  ansible.cfg:4" in warning


@pytest.mark.parametrize(
    "text",
    [
        "[defaults]\nprivate_role_vars = yes",
        "[defaults]\nerror_on_undefined_vars = False",
        "[defaults]\njinja2_extensions = jinja2.ext.do,mine.Extension",
        "[privilege_escalation]\nbecome_method = su",
        "[inventory]\nenable_plugins = with_jumphost, yaml",
    ],
)
def test_a_setting_that_cannot_be_followed_is_an_error(lab, logins, refusal, text):
    lab.write("ansible.cfg", text)
    refusal("ansible.cfg:2", "-i", "inventory.yaml", inventory=None)
    # A command with only an inventory never followed it, and goes on working.
    assert "ansible.cfg:2" in lab.apply().err


def test_settings_for_ansibles_output_and_speed_pass(lab, logins):
    lab.write(
        "ansible.cfg",
        """
        [defaults]
        stdout_callback = yaml
        strategy = mitogen_linear
        hash_behaviour = replace
        fact_caching = jsonfile
        [ssh_connection]
        control_path = ~/.ssh/%%r@%h
        """,
    )
    assert lab.run("validate", "-i", "inventory.yaml", inventory=None).err == ""


@pytest.mark.parametrize(
    ("text", "line"), [("forks = 5\n", 1), ("[defaults]\nforks = many\n", 2), ("[defaults]\nforks = 1\nforks = 2", 3)]
)
def test_a_broken_config_is_an_error(lab, refusal, text, line):
    lab.write("ansible.cfg", text)
    refusal(f"ansible.cfg:{line}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ansible.cfg", "[defaults]\nremote_user = root\n"),
        ("ansible.cfg", "[privilege_escalation]\nbecome = true\n"),
        ("ansible.cfg", "[defaults]\ntransport = local\n"),
        ("group_vars/all.yml", "word: nearby\n"),
    ],
)
def test_files_that_lie_nearby_change_no_host_until_the_command_has_dash_i(lab, logins, refusal, name, text):
    lab.write("lab/hosts.yaml", {"all": {"hosts": {"box": {"roles": ["mine"]}}}})
    lab.write("lab/roles/mine/tasks/main.yaml", [{"copy": {"content": "x", "dest": "/etc/word"}, "become": True}])
    lab.write(name, text)
    assert "write `-i lab/hosts.yaml`" in refusal(name, inventory="lab/hosts.yaml")
    assert "write `-i lab/hosts.yaml`" in lab.run("plan", inventory="lab/hosts.yaml").err
    lab.apply("-i", "lab/hosts.yaml", inventory=None)
    assert lab.box.read("/etc/word") == "x"


def test_a_host_in_the_place_of_the_inventory_is_pointed_to_init(lab):
    assert "`provision init mybox`" in lab.run("apply", inventory="mybox", expect=2).err


def test_a_saved_plan_remembers_its_sources_flags_and_config(lab, logins, monkeypatch):
    lab.write("more/hosts", "[gpus]\nbox\n")
    lab.write("group_vars/gpus.yml", "word: saved\n")
    lab.write("ansible.cfg", "[defaults]\nremote_port = 2200\n")
    monkeypatch.setenv("ANSIBLE_PYTHON_INTERPRETER", "/opt/python")
    lab.plan("-i", "more", "-i", "inventory.yaml", "-u", "ann", "--out", "more/saved.plan", inventory=None)
    assert json.loads((lab.folder / "more/saved.plan").read_text())["provision_plan"] == 3

    monkeypatch.delenv("ANSIBLE_PYTHON_INTERPRETER")
    monkeypatch.chdir(lab.folder / "more")
    assert "keeps the flags" in lab.run("apply", "-u", "bob", inventory="saved.plan", expect=2).err
    lab.apply(inventory="saved.plan")
    assert lab.box.read("/etc/word") == "saved"
    assert (logins[-1].user, logins[-1].port, logins[-1].python) == ("ann", 2200, "/opt/python")


def test_a_plan_that_was_saved_without_a_config_takes_none_up(lab, logins):
    lab.plan("--out", "saved.plan")
    lab.write("ansible.cfg", "[defaults]\nremote_user = root\n")
    lab.apply(inventory="saved.plan")
    assert logins[-1].user is None


def test_a_repeated_key_in_an_ansible_project_is_a_warning_outside_the_inventory(lab, logins, refusal):
    lab.write("group_vars/all.yml", "word: first\nword: last\n")
    refusal("group_vars/all.yml:2")
    assert "warning: `word` is given twice" in lab.apply("-i", "inventory.yaml", inventory=None).err
    assert lab.box.read("/etc/word") == "last"
    lab.write("inventory.yaml", "all:\n  hosts: {box: }\n  hosts: {other: }\n")
    assert "error: `hosts` is given twice" in lab.run("validate", "-i", "inventory.yaml", inventory=None, expect=2).err


def test_a_playbook_takes_the_configs_inventory_and_brings_its_own_variables(lab):
    lab.write("ansible.cfg", "[defaults]\ninventory = inventory.yaml\n")
    lab.write("plays/site.yml", "---\n# The whole lab\n- hosts: all\n")
    lab.write("group_vars/all.yml", "a: inventory\nb: inventory\n")
    lab.write("plays/group_vars/all.yml", "b: playbook\n")
    lab.write("plays/host_vars/localhost.yml", "a: controller\n")
    for limit, host, wanted in [("all", "box", "inventory"), ("localhost", "localhost", "controller")]:
        listing = lab.run("inventory", "--json", "--limit", limit, inventory="plays/site.yml").json
        [(name, variables)] = listing["_meta"]["hostvars"].items()
        assert (name, variables["a"], variables["b"]) == (host, wanted, "playbook")
