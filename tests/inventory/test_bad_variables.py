"""A bad variable exits 2 with a place, a cause and a hint, before any connection."""

import pytest

from tests.inventory.samples import VAULT, write_variables
from tests.project import CHECKOUT


@pytest.mark.parametrize(
    "line",
    [
        "cudda: 12.8",
        "MIRROR: tuna",
        "cuDNN: 9.1",
        "gpu_user: [a]",
        "env: {work: {torch: 2.7}}",
        "ansible_usre: me",
        "cuda: {verison: 12.8}",
        "envs: {x: {pytorch: 2.7}}",
    ],
)
def test_a_misspelt_name(lab, refusal, line, snapshot):
    write_variables(lab, line)
    error = refusal("inventory.yaml:5")
    assert "did you mean" in error
    assert error == snapshot


@pytest.mark.parametrize(
    "line",
    [
        "roles:",
        "reboot: no",
        "cuda: 12.8.1",
        "cuda: 12,8",
        "cuda: {state: absent}",
        "cuda: {version: 9.0, local_repo: gone.deb}",
        "cudnn: {archive: gone.tgz}",
        "mirror: \uff54una",
        "mirror: {channels: {nvidia: 'https://x/cloud'}}",
        "mirror: {pypi: 'https://x/ --pre'}",
        "envs: {x: }\n    gpu_users: []",
        "envs: {torch: 2.7}",
        "envs: {'a; reboot': {}}",
        "envs: {x: {pip: ['--index-url=x']}}",
        "envs: {x: {pip: [torch==2.7]}}",
        "envs: {x: {pip: ['jax[cuda12]']}}",
        "envs: {x: {conda: ['pip install six']}}",
        "envs: {x: {caffe: {source: pip}}}",
        "envs: {x: {torch: 2.7+gpu}}",
        "envs: {x: {torch: 'https://x/torch.whl'}}",
        "envs: {x: {file: gone.txt}}",
        "envs: {x: {file: {installer: conda}}}",
        "envs: {x: {channels: [defaults]}}",
    ],
)
def test_a_bad_setting(lab, refusal, line, snapshot):
    write_variables(lab, line)
    assert refusal("inventory.yaml:5") == snapshot


@pytest.mark.parametrize(
    "line",
    [
        "ansible_port: ssh",
        "ansible_host: -oProxyCommand=x",
        "ansible_connection: winrm",
        "ansible_ssh_private_key_file: gone",
    ],
)
def test_a_bad_connection_variable(lab, refusal, line, snapshot):
    write_variables(lab, line)
    assert refusal("inventory.yaml:5") == snapshot


@pytest.mark.parametrize(
    "line",
    [
        "envs: {x: {python:3.11}}",
        "cuda: {{ wanted }}",
        "cuda: \u201c12.8\u201d",
        "x: !!python/object/apply:os.system [id]",
    ],
)
def test_a_value_that_yaml_would_misread(lab, refusal, line, snapshot):
    write_variables(lab, line)
    assert refusal("inventory.yaml:5") == snapshot


@pytest.mark.parametrize("name", ["cuda", "ansible_become_password"])
def test_an_encrypted_value_that_is_needed(lab, refusal, name, snapshot):
    write_variables(lab, f"{name}: {VAULT}")
    assert refusal("inventory.yaml:5") == snapshot


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("envs: {x: {caffe: latest}}", ["Terms of Service", "accept_tos"]),
        ("envs: {x: {torch: 1.10.2+cu116}}", ["its builds are cu102, cu111, cu113", "`torch: 1.10.2`"]),
        ("envs: {x: {torch: 9.9}}", ["not a known release", "2.16.0"]),
        ("envs: {x: {python: 3.6, torch: 2.7}}", ["no build for Python 3.6", "3.9 to 3.13"]),
        ("envs: {x: {python: 3.1, torch: 2.7}}", ["no build for Python 3.1"]),
        ("cuda: 12.7", ["set `cuda: 12.6`"]),
        ("cudnn: 6.6", ["no cuDNN 6.6"]),
        ("driver: {version: 620, modules: proprietary}", ["has no proprietary modules"]),
        ("driver: 581", ["not known to have driver 581"]),
        ("mirror: tunna", ["did you mean `tuna`"]),
        ("drain_roles: [x]", ["no role"]),
        ("roles: [drivr]", ["did you mean `driver`"]),
    ],
)
def test_a_setting_that_asks_for_what_does_not_exist(lab, refusal, line, phrases):
    write_variables(lab, line)
    error = refusal("inventory.yaml:5")
    for phrase in phrases:
        assert phrase in error


@pytest.mark.parametrize(
    ("template", "phrase"),
    [
        ("{{ wanted }}", "`wanted` is undefined"),
        ("{{ cuda }}", "defined by itself"),
        ("{{ 1 | nope }}", "filter `nope`"),
        ("{{ oops", "template syntax"),
    ],
)
def test_a_bad_template_in_a_setting(lab, refusal, template, phrase):
    write_variables(lab, f"cuda: '{template}'")
    assert phrase in refusal("inventory.yaml:5")


def test_a_conflict_cites_both_lines(lab, refusal):
    write_variables(lab, "cuda: 9.1", "envs:", "  tf: {tensorflow: 1.8.0}")
    error = refusal("inventory.yaml:5   cuda: 9.1")
    assert "inventory.yaml:7   tensorflow: 1.8.0" in error
    assert "[9.1, 9.0]" in error


def test_validate_gives_every_error_once_for_all_hosts(lab):
    lab.inventory("n[1:50]", cudda=12.8, reboot="maybe", envs={"x": {"pyton": 3.11}})
    errors = lab.run("validate", "--json", expect=2).json["errors"]
    assert [len(error["hosts"]) for error in errors] == [50, 50, 50]


def test_users_own_variables_and_unused_secrets_are_left_alone(lab):
    write_variables(
        lab,
        "env: prod",
        "role: web",
        "gpus: 4",
        "cuda_home: /x",
        "rules: [a]",
        "later: '{{ nope }}'",
        f"token: {VAULT}",
    )
    assert "no errors" in lab.run("validate").out


def test_validate_says_when_an_env_is_hidden(lab):
    lab.inventory("box", envs={"shared_one": {}})
    lab.write("host_vars/box.yaml", {"envs": {"own": {}}})
    assert "the env `shared_one` is hidden" in lab.run("validate").err


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("inventories/*.yaml")), ids=lambda path: path.name)
def test_shipped_inventories_are_valid(lab, path):
    assert "no errors" in lab.run("validate", inventory=path).out


def test_settings_that_no_role_would_carry_out_are_an_error_that_names_extra_roles(lab):
    lab.role("- command: echo cuda envs", "tools")
    lab.inventory("box", roles=["tools"], cuda=12.8, envs={"work": {"python": 3.12}})
    errors = lab.run("validate", "--json", expect=2).json["errors"]
    assert len(errors) == 2
    assert all("`extra_roles`" in error["hint"] for error in errors)


@pytest.mark.parametrize("arguments", [[], ["-e", "roles=tools"]])
def test_settings_are_accepted_beside_extra_roles_or_roles_from_the_command_line(lab, arguments):
    lab.role("- command: echo cuda envs", "tools")
    lab.inventory("box", extra_roles=["tools"], cuda=12.8, envs={"work": {"python": 3.12}})
    assert "no errors" in lab.run("validate", *arguments).out


def test_a_setting_that_the_users_own_role_reads_is_accepted(lab):
    lab.role("- command: install-cuda {{ cuda }}", "own")
    lab.inventory("box", roles=["own"], cuda=12.8)
    assert "no errors" in lab.run("validate").out


@pytest.mark.parametrize(
    ("setting_in", "roles_in", "status"),
    [
        ("group_vars/all", "host_vars/box", 0),
        ("group_vars/all", "group_vars/small", 0),
        ("group_vars/small", "group_vars/small", 2),
        ("host_vars/box", "group_vars/all", 2),
        ("group_vars/small", "group_vars/all", 2),
    ],
)
def test_a_setting_from_a_wider_group_may_go_unused(lab, setting_in, roles_in, status):
    lab.write("inventory.yaml", {"small": {"hosts": {"box": None}}, "others": {"hosts": {"other": None}}})
    lab.write(f"{setting_in}/setting.yaml", {"driver": 580})
    lab.write(f"{roles_in}/roles.yaml", {"roles": ["shell"]})
    assert lab.run("validate", expect=None).code == status


def test_a_wheel_of_something_else_is_no_framework(lab):
    lab.variables(roles=["conda", "frameworks"], envs={"x": {"torch": "https://x/six-1-py3-none-any.whl"}})
    error = lab.error("validate", expect=2)
    # The hint lists every framework that comes as a wheel.
    assert "hint: give a wheel of torch or" in error and "other wheels go in the env's `file`" in error
