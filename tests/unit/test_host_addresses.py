"""`CheckHostIP`. ssh never applies it to loopback, so no sandbox host can show it; nothing is connected to here."""

import paramiko
import pytest

from provision.model.errors import Untrusted
from provision.model.settings import Login
from provision.transport.ssh.config import route_to
from provision.transport.ssh.host_keys import HostKeyPolicy
from provision.transport.ssh.known_hosts import RunKeys

ADDRESS = "192.0.2.1"


def known_hosts_line(name, key):
    return f"{name} {key.get_name()} {key.get_base64()}\n"


def offer_key(folder, key, check_host_ip):
    """Have the host `box`, at ADDRESS, offer this key. Raises Untrusted if it is refused."""
    config = folder / "config"
    config.write_text(f"UserKnownHostsFile {folder}/known\nCheckHostIP {check_host_ip}\n")
    (hop,) = route_to(Login("box", "box"), str(config))
    policy = HostKeyPolicy(hop, None, RunKeys(frozenset()), "box")
    policy.address = ADDRESS
    policy.missing_host_key(None, "box", key)


def test_a_key_that_is_not_the_one_known_for_the_address_is_refused(tmp_path):
    key_of_name = paramiko.ECDSAKey.generate()
    key_of_address = paramiko.ECDSAKey.generate()
    (tmp_path / "known").write_text(known_hosts_line("box", key_of_name) + known_hosts_line(ADDRESS, key_of_address))

    offer_key(tmp_path, key_of_name, check_host_ip="no")
    with pytest.raises(Untrusted, match=ADDRESS):
        offer_key(tmp_path, key_of_name, check_host_ip="yes")
