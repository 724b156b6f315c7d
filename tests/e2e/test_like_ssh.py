"""Over a table of configs, we get in exactly where the real `ssh` does."""

import os
import socket
import subprocess

import pytest

from provision.model.errors import Unreachable
from provision.model.settings import Login
from provision.transport.connector import Connector
from tests.e2e.conftest import Box

PASSWORD = "pa ss'$(w)\\rd"
# A second sshd, with two host keys, and a cipher and a MAC that `ssh` takes only when it is told to.
SECOND_SSHD = """
ssh-keygen -q -t rsa -b 2048 -N '' -f /root/rsa
printf '%s\\n' 'ListenAddress {address}:{port}' 'HostKey /etc/ssh/ssh_host_ed25519_key' 'HostKey /root/rsa' \\
  'Ciphers aes128-ctr,chacha20-poly1305@openssh.com' 'MACs hmac-sha2-256' 'PasswordAuthentication yes' \\
  'KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org' 'PidFile none' 'UsePAM yes' > /root/second
sed 's/:{port}$/:{weak_port}/; s/^Ciphers.*/Ciphers aes128-cbc/' /root/second > /root/weak
for config in second weak; do /usr/sbin/sshd -f /root/$config; done
"""
BOTH = "{name} {ed25519}\n{name} {rsa}"
WITH_PASSWORD = "PubkeyAuthentication no"
JUMP = "ProxyJump gate\nHost gate\n"
# Whether ssh gets in, the options of the host `box`, and known_hosts.
TABLE = {
    "plain": (True, "", BOTH),
    "revoked in a list": (False, "RevokedHostKeys {folder}/list", BOTH),
    "revoked in a KRL": (False, "RevokedHostKeys {folder}/krl", BOTH),
    "revoked, with a password": (False, f"{WITH_PASSWORD}\nRevokedHostKeys {{folder}}/krl", BOTH),
    "revoked and new": (False, "RevokedHostKeys {folder}/krl\nStrictHostKeyChecking no", ""),
    "another is revoked": (True, "RevokedHostKeys {folder}/rsa.pub", BOTH),
    "another is revoked, with a password": (True, f"{WITH_PASSWORD}\nRevokedHostKeys {{folder}}/rsa.pub", BOTH),
    "no list of revoked keys": (False, "RevokedHostKeys {folder}/gone", BOTH),
    "revoked by a command": (
        False,
        f"{WITH_PASSWORD}\nKnownHostsCommand /bin/echo @revoked * {{ed25519}}",
        "{name} {ed25519}",
    ),
    "no such host key": (False, "HostKeyAlgorithms ecdsa-sha2-nistp256", BOTH),
    "only a certificate": (False, "HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com", BOTH),
    "the known kind is ruled out": (False, "HostKeyAlgorithms -ssh-ed25519*", "{name} {ed25519}"),
    "an unknown kind is first": (False, "HostKeyAlgorithms rsa-sha2-512,ssh-ed25519", "{name} {ed25519}"),
    "only RSA is known": (True, "", "{name} {rsa}"),
    "RSA is too short": (False, "RequiredRSASize 3072", "{name} {rsa}"),
    "no common cipher": (False, "Ciphers aes256-ctr", BOTH),
    "no common exchange": (False, "KexAlgorithms ecdh-sha2-nistp256", BOTH),
    "no common MAC": (False, "Ciphers aes128-ctr\nMACs hmac-sha2-512", BOTH),
    "a weak cipher": (False, "Port {weak_port}", "* {ed25519}"),
    "a weak cipher that is allowed": (True, "Port {weak_port}\nCiphers +aes128-cbc", "* {ed25519}"),
    "a cipher that paramiko lacks": (True, f"{WITH_PASSWORD}\nCiphers chacha20-poly1305@openssh.com", BOTH),
    "known without its port": (True, "", "{address} {ed25519}"),
    "revoked without its port": (False, "", "{address} {ed25519}\n@revoked {address} {ed25519}"),
    "changed at its port": (False, "", "{address} {ed25519}\n{name} {other}"),
    "known at another port": (False, "", "[{address}]:1 {ed25519}"),
    "an alias": (True, "HostKeyAlias Alias", "alias {ed25519}"),
    "an alias hides the address": (False, "HostKeyAlias alias", "{address} {ed25519}\n{name} {ed25519}"),
    "hashed without its port": (True, "HashKnownHosts yes", "{address} {ed25519}"),
    "a negated pattern": (False, "", "*,!{name},!{address} {ed25519}"),
    "no keys": (False, "PreferredAuthentications keyboard-interactive", BOTH),
    "the key's kind is ruled out": (False, "PubkeyAcceptedAlgorithms rsa-sha2-512", BOTH),
    "a password": (True, WITH_PASSWORD, BOTH),
    "no passwords": (False, f"{WITH_PASSWORD}\nPasswordAuthentication no\nKbdInteractiveAuthentication no", BOTH),
    "only IPv6": (False, "AddressFamily inet6", BOTH),
    "a jump host": (True, JUMP, BOTH),
    "a revoked jump host": (False, JUMP + "RevokedHostKeys {folder}/krl", BOTH),
    "a jump host's ciphers": (False, JUMP + "Ciphers aes256-ctr", BOTH),
    "no password for a jump host": (
        False,
        f"{WITH_PASSWORD}\nRevokedHostKeys {{folder}}/rsa.pub\n{JUMP}{WITH_PASSWORD}",
        BOTH,
    ),
}
CONFIG = """Host box
{options}
Host *
HostName {address}
Port {port}
User lab
IdentityFile {key}
IdentitiesOnly yes
UserKnownHostsFile {known}
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
UpdateHostKeys no
"""


def free_port(address):
    with socket.socket() as probe:
        probe.bind((address, 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def server(sandbox, tmp_path_factory):
    """The values that the table's texts name."""
    sandbox.add("sshd", like="cpu-1", password=PASSWORD)
    host, where, folder = Box(sandbox, "sshd"), sandbox.hosts["sshd"], tmp_path_factory.mktemp("keys")
    values = {"address": where["address"], "folder": folder, "key": sandbox.directory / "id_ed25519"}
    values |= {"port": free_port(where["address"]), "weak_port": free_port(where["address"])}
    host.root(SECOND_SSHD.format(**values))
    values |= {"name": f"[{values['address']}]:{values['port']}", "ed25519": where["host_key"]}
    values |= {
        "rsa": host.root("cat /root/rsa.pub"),
        "other": (sandbox.directory / "id_ed25519.pub").read_text().strip(),
    }
    (folder / "list").write_text(f"# revoked\n{values['ed25519']}\n")
    (folder / "rsa.pub").write_text(values["rsa"] + "\n")
    subprocess.run(["ssh-keygen", "-q", "-k", "-f", folder / "krl", folder / "list"], check=True)
    yield values
    sandbox.remove("sshd")


def configure(folder, server, options, known_hosts):
    known = folder / "known_hosts"
    known.write_text(known_hosts.format(**server) + "\n")
    if "HashKnownHosts" in options:
        subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    (folder / "config").write_text(CONFIG.format(options=options.format(**server), known=known, **server))
    return folder / "config"


def ssh_gets_in(config, password):
    askpass = config.with_name("askpass")
    # The jump host's `ssh` is not told the password.
    askpass.write_text('#!/bin/sh\ngrep -q -e -W "/proc/$PPID/cmdline" || printf "%s\\n" "$PASSWORD"\n')
    askpass.chmod(0o700)
    environment = os.environ | {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force", "PASSWORD": password or ""}
    command = ["ssh", "-F", config, "-o", f"BatchMode={'no' if password else 'yes'}", "box", "true"]
    return subprocess.run(command, env=environment, input="", capture_output=True).returncode == 0


def we_get_in(config, password=None, new_keys=()):
    connector, login = Connector(str(config), new_keys=new_keys), Login("box", "box", password=password)
    try:
        connector.connect(login, connector.route(login)).close()
    except Unreachable:
        return False
    return True


@pytest.mark.parametrize("case", TABLE)
def test_we_get_in_where_ssh_does(server, tmp_path, case):
    expected, options, known_hosts = TABLE[case]
    password = PASSWORD if WITH_PASSWORD in options else None
    assert ssh_gets_in(configure(tmp_path, server, options, known_hosts), password) == expected
    assert we_get_in(configure(tmp_path, server, options, known_hosts), password) == expected


@pytest.mark.parametrize(("mode", "expected"), [(0o400, True), (0o640, False), (0o604, False)])
def test_a_key_that_others_can_read_is_not_used(server, tmp_path, mode, expected):
    key = tmp_path / "key"
    key.write_bytes(server["key"].read_bytes())
    key.chmod(mode)
    config = configure(tmp_path, server | {"key": key}, "", BOTH)
    assert ssh_gets_in(config, None) == expected
    assert we_get_in(config) == expected


def test_a_new_host_key_is_taken_through_the_systems_ssh_too(server, tmp_path):
    config = configure(tmp_path, server, "RevokedHostKeys {folder}/rsa.pub", "{name} {other}")
    assert not we_get_in(config)
    assert we_get_in(config, new_keys=["box"])
    assert ssh_gets_in(config, None)


@pytest.mark.parametrize("forward", ["yes", "no"])
def test_commands_can_use_an_agent_that_is_forwarded(project, server, sandbox, tmp_path_factory, forward):
    address = tmp_path_factory.mktemp("a") / "s"
    project.inventory("sshd", roles=["mine"])
    project.role("- command: ssh-add -l")
    project.ssh_options(f"ForwardAgent {forward}")
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            project.env["SSH_AUTH_SOCK"] = str(address)
            subprocess.run(["ssh-add", "-q", server["key"]], env=project.env, check=True)
            project.apply(expect=0 if forward == "yes" else 1)
        finally:
            agent.terminate()
