"""Mistakes in exports, virtualenvs and the optional roles' variables are refused with their line, before connecting."""

import subprocess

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
        (f"accounts_users: {{ann: {{revoked_keys: [{KEY[:-8]}]}}}}", "cut short"),
        ("accounts_users: {ann: {revoked_keys: [ann@laptop]}}", "neither a public key nor a file"),
        ("accounts_users: {ann: {home_mode: 0777}}", "only the owner can write"),
        ("account_users: {ann: {}}", "did you mean `accounts_users`"),
        ("gpu_settings_powerlimit: 300", "did you mean `gpu_settings_power_limit`"),
        ("gpu_settings_power_limit: [300, 250]", "{0: 300, 1: 250}"),
        ("packages: [git]", "`packages_apt`"),
        ("packages_apt: [git==2.0]", "NAME=VERSION"),
        ("envs: {a: {venv: true}}", "~/project/.venv"),
        ("gpu_settings_module_options: {nvdia: a=1}", "a module of the driver"),
        ("docker_settings: {data_root: /data}", "`data-root`"),
        ("docker_settings: {data-root: data}", "start it with /"),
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
        "mounts_list: [{path: /data, src: //server/share, opts: 'username=me%hf_s3cretvalue'}]",
        "mounts_list: [{path: /data, src: 'curlftpfs#me:hf_s3cretvalue@server', fstype: fuse}]",
        'accounts_users: {ann: {keys: ["-----BEGIN OPENSSH PRIVATE KEY-----\\nhf_s3cretvalue"]}}',
    ],
)
def test_a_secret_that_everyone_could_read_is_refused_and_not_shown(lab, refusal, line):
    lab.write("inventory.yaml", f"all:\n  hosts: {{box: }}\n  vars:\n    {ROLES}\n    {line}\n")
    assert "s3cretvalue" not in refusal("inventory.yaml:5")


@pytest.mark.parametrize("key_type", ["ed25519", "ecdsa", "rsa"])
def test_a_real_key_and_a_file_of_credentials_are_accepted(lab, tmp_path, key_type):
    subprocess.run(["ssh-keygen", "-q", "-t", key_type, "-N", "", "-f", tmp_path / "key"], check=True)
    lab.inventory(
        "box",
        extra_roles=["mounts", "accounts"],
        accounts_users={"ann": {"keys": [str(tmp_path / "key.pub")]}},
        mounts_list=[{"path": "/data", "src": "//server/share", "opts": "credentials=/root/.smbcred,uid=1000"}],
    )
    assert "no errors" in lab.run("validate").out


def test_init_refuses_one_host_under_two_accounts(lab):
    assert "named twice" in lab.run("init", "guest@box", "-o", "new.yaml", inventory="lab@box", expect=2).err
