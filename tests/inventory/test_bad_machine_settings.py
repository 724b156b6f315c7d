"""Mistakes in exports, virtualenvs and the optional roles' variables are refused with their line, before connecting."""

import pytest

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKz0w3kqkZ0mJ8m0dS0cXo6b0m1Zx7o2l3t9m7cYQxAn"
ROLES = "extra_roles: [mounts, accounts, packages, docker, gpu_settings]"


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("shell_exports: {PATH: /opt/bin}", "/opt/bin:$PATH"),
        ("shell_exports: {PATH: '/opt/bin::$PATH'}", "stray `:`"),
        ("shell_exports: {A: true}", "quote its value"),
        ("shell_exports: {A: $UNSET/x}", "may not be set"),
        ("shell_exports: {HOME: /data}", "belongs to the shell"),
        ("shell_exports: {A-B: 1}", "cannot be the name"),
        ("shell_exports: [A=1]", "must be a mapping"),
        ("envs: {a: {venv: project/.venv}}", "starting with / or ~/"),
        ("envs: {a: {venv: ~/v, conda: [six]}}", "virtualenv"),
        ("envs: {a: {venv: ~/v, shared: true}}", "cannot be `shared`"),
        ("envs: {a: {venv: ~/v}, b: {venv: ~/v}}", "are both in ~/v"),
        ("envs: {a: {variables: {PATH: '/x:$PATH'}}}", "plain text"),
        ("mounts_list: [{path: /etc, src: /dev/sdb1}]", "the system's own"),
        ("mounts_list: [{path: /data}]", "needs `src`"),
        ("mounts_list: [{path: /a/b, src: 's:/b'}, {path: /a, src: 's:/a'}]", "would hide /a/b"),
        ("accounts_users: {ann: {state: absent}}", "never deletes an account"),
        ("accounts_users: {ann: {uid: 1500}, bob: {uid: 1500}}", "both have the uid 1500"),
        ("accounts_users: {ann: {keys: [ssh-ed25519 short]}}", "not a public key"),
        (f"accounts_users: {{ann: {{keys: [{KEY}], revoked_keys: [{KEY}]}}}}", "also among"),
        ("accounts_users: {-rf: {}}", "the name of an account"),
        ("packages_apt: [nvidia-driver-580]", "`driver` variable"),
        ("packages_apt: ['git; reboot']", "a package"),
        ("gpu_settings_power_limit: 80%", "whole watts"),
        ("gpu_settings_compute_mode: exclusive", "exclusive_process"),
        ("gpu_settings_module_options: {nvidia: fast}", "NAME=VALUE"),
        ("docker_settings: [a]", "must be a mapping"),
    ],
)
def test_a_mistake(lab, refusal, line, phrase):
    lab.write("inventory.yaml", f"all:\n  hosts: {{box: }}\n  vars:\n    {ROLES}\n    {line}\n")
    assert phrase in refusal("inventory.yaml:5")


@pytest.mark.parametrize(
    "line",
    [
        "shell_exports: {HF_TOKEN: hf_s3cretvalue}",
        "envs: {a: {shared: true, variables: {HF_TOKEN: hf_s3cretvalue}}}",
        "mounts_list: [{path: /data, src: //server/share, opts: 'username=me,password=hf_s3cretvalue'}]",
        'accounts_users: {ann: {keys: ["-----BEGIN OPENSSH PRIVATE KEY-----\\nhf_s3cretvalue"]}}',
    ],
)
def test_a_secret_that_everyone_could_read_is_refused_and_not_shown(lab, refusal, line):
    lab.write("inventory.yaml", f"all:\n  hosts: {{box: }}\n  vars:\n    {ROLES}\n    {line}\n")
    assert "s3cretvalue" not in refusal("inventory.yaml:5")
