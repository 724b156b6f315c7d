"""`CheckHostIP`. ssh never applies it to loopback, so no sandbox host can show it; nothing is connected to here."""

import paramiko
import pytest

from provision.model.errors import Untrusted
from provision.model.settings import Login
from provision.transport.host_keys import HostKeyPolicy
from provision.transport.known_hosts import RunKeys
from provision.transport.ssh_config import route_to


def test_a_key_that_is_not_the_one_known_for_the_address_is_refused(tmp_path):
    offered, other = (paramiko.ECDSAKey.generate() for _ in range(2))
    lines = [f"{name} {key.get_name()} {key.get_base64()}\n" for name, key in (("box", offered), ("192.0.2.1", other))]
    (tmp_path / "known").write_text("".join(lines))

    def check(setting):
        (tmp_path / "config").write_text(f"UserKnownHostsFile {tmp_path}/known\nCheckHostIP {setting}\n")
        (hop,) = route_to(Login("box", "box"), str(tmp_path / "config"))
        policy = HostKeyPolicy(hop, None, RunKeys(frozenset()), "box")
        policy.address = "192.0.2.1"
        policy.missing_host_key(None, "box", offered)

    check("no")
    with pytest.raises(Untrusted, match=r"192\.0\.2\.1"):
        check("yes")
