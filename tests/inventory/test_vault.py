"""Files and values that the real ansible-vault has encrypted."""

import os
import subprocess
import textwrap

import pytest

from tests.project import BIN

PASSWORD = "open sesame"
PLAIN_TEXTS = {
    "variables": "greeting: moonlit-harbour\npin: 90210\nurl: 'inlet-{{ inventory_hostname }}-lantern'\nn: x\n",
    "value": "quiet-meadow",
    "template": "amber-forest {{ inventory_hostname }}\n",
    "inventory": "box greeting=copper-valley\n",
}
SECRETS = ("moonlit", "90210", "lantern", "meadow", "amber", "copper", PASSWORD)
WITH_PASSWORD = ("--vault-password-file", "password")


@pytest.fixture(scope="module")
def encrypted(tmp_path_factory):
    """Each of the plain texts in format 1.1, and `labelled` in format 1.2, under another password."""
    folder = tmp_path_factory.mktemp("vault")
    files = PLAIN_TEXTS | {"labelled": "greeting: silver-river\n", "password": PASSWORD, "other": "second"}
    for name, text in files.items():
        (folder / name).write_text(text)
    environment = os.environ | {"ANSIBLE_HOME": str(folder), "LC_ALL": "C.UTF-8"}
    for arguments in (["--vault-id", "password", *PLAIN_TEXTS], ["--vault-id", "prod@other", "labelled"]):
        command = [BIN / "ansible-vault", "encrypt", *arguments]
        subprocess.run(command, cwd=folder, env=environment, input="", capture_output=True, text=True, check=True)
    return {name: (folder / name).read_text() for name in files}


@pytest.fixture
def lab(lab):
    lab.write("password", f"{PASSWORD}\n")
    lab.role([{"copy": {"content": "{{ greeting }}", "dest": "/etc/motd", "mode": "0644"}}])
    return lab


def as_value(name, ciphertext):
    return f"{name}: !vault |\n{textwrap.indent(ciphertext, '  ')}"


def test_what_is_encrypted_reaches_the_host_and_no_output(lab, encrypted):
    lab.write("group_vars/all/vault.yml", encrypted["variables"])
    lab.write("host_vars/box.yml", as_value("single", encrypted["value"]))
    lab.write("roles/mine/templates/t.j2", encrypted["template"])
    lab.write("roles/mine/files/f", encrypted["value"])
    text = "{{ greeting }} {{ pin }} {{ url }} {{ single }} {{ lookup('file', 'f') }}"
    lab.role(
        [
            {"name": text, "copy": {"content": text, "dest": "/etc/motd", "mode": "0644"}},
            {"template": {"src": "t.j2", "dest": "/etc/issue", "mode": "0644"}},
        ]
    )
    results = [
        lab.run("plan", "--diff", "-v", "--out", "saved.plan", *WITH_PASSWORD),
        lab.run("plan", "--json", *WITH_PASSWORD),
        lab.run("inventory", *WITH_PASSWORD),
        lab.run("inventory", "--json", *WITH_PASSWORD),
        lab.run("apply", "-v", inventory="saved.plan"),
    ]
    assert lab.box.read("/etc/motd") == "moonlit-harbour 90210 inlet-box-lantern quiet-meadow quiet-meadow"
    assert lab.box.read("/etc/issue") == "amber-forest box\n"
    shown = "".join(result.out + result.err for result in results)
    shown += lab.logs() + (lab.folder / "saved.plan").read_text()
    assert [secret for secret in SECRETS if secret in shown] == []
    assert results[3].json["_meta"]["hostvars"]["box"]["n"] == "***"
    assert "quiet-meadow" in lab.run("inventory", "--show-secrets", *WITH_PASSWORD).out


def test_an_inventory_and_extra_variables_may_be_encrypted(lab, encrypted):
    lab.write("hosts", encrypted["inventory"])
    result = lab.apply("-i", "hosts", "-i", "inventory.yaml", "-v", *WITH_PASSWORD, inventory=None)
    assert lab.box.read("/etc/motd") == "copper-valley"
    assert "copper" not in result.out + result.err
    lab.write("extra.yml", encrypted["variables"])
    lab.apply("-e", "@extra.yml", "-J", stdin=f"{PASSWORD}\n")
    assert lab.box.read("/etc/motd") == "moonlit-harbour"


def test_each_vault_id_opens_its_own(lab, encrypted):
    lab.write("group_vars/all.yml", encrypted["variables"])
    lab.write("host_vars/box.yml", encrypted["labelled"])
    lab.write("keys-client.sh", '#!/bin/sh\n[ "$*" = "--vault-id prod" ] && echo second\n').chmod(0o755)
    lab.apply("--vault-id", "dev@password", "--vault-id", "prod@keys-client.sh")
    assert lab.box.read("/etc/motd") == "silver-river"


def test_the_configs_script_is_run_only_if_something_is_encrypted(lab, encrypted):
    lab.write("ansible.cfg", "[defaults]\nvault_password_file = ask.sh\n")
    lab.write("ask.sh", f"#!/bin/sh\necho >> asked\necho '{PASSWORD}'\n").chmod(0o755)
    lab.run("validate", "-e", "greeting=hello")
    assert not (lab.folder / "asked").exists()
    lab.write("group_vars/all.yml", encrypted["variables"])
    lab.write("host_vars/box.yml", as_value("single", encrypted["value"]))
    lab.run("validate")
    assert (lab.folder / "asked").read_text() == "\n"


def test_a_file_that_cannot_be_opened_is_an_error(lab, encrypted, refusal):
    lab.write("group_vars/all.yml", encrypted["variables"])
    assert "no password was given" in refusal("group_vars/all.yml:1")
    lab.write("wrong", "guess")
    assert "does not open this file" in refusal("group_vars/all.yml:1", "--vault-password-file", "wrong")
    assert "cannot read missing" in refusal("missing", "--vault-password-file", "missing")
    lab.write("group_vars/all.yml", encrypted["variables"][:-40] + "z")
    assert "damaged" in refusal("group_vars/all.yml:1", *WITH_PASSWORD)
