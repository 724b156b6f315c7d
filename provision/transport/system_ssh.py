"""The system's own `ssh`, for the logins that paramiko cannot make."""

import os
import re

from provision.model.errors import Unreachable, Untrusted
from provision.model.settings import Login
from provision.transport.askpass import Askpass
from provision.transport.local import ProcessChannel
from provision.transport.ssh_config import Hop, login_arguments, openssh

_PLAIN_CHANNEL = ("RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "ControlMaster=no")


def is_needed(route: list[Hop], login: Login, config_file: str | None) -> bool:
    if any(hop.needs_openssh for hop in route):
        return True
    for hop in route:
        for file in filter(os.path.isfile, (*hop.known_hosts, *hop.system_known_hosts)):
            with open(file, "rb") as known:
                has_authority = b"@cert-authority" in known.read()
            if has_authority and "@cert-authority" in openssh("ssh-keygen", "-F", hop.key_name, "-f", file).stdout:
                return True
    # A master connection that is up has already passed whatever second factor there is.
    check = ["ssh", *login_arguments(login, config_file), "-O", "check", "--", login.address]
    return route[-1].has_master and not openssh(*check).returncode


class SystemChannel(ProcessChannel):
    def __init__(
        self, route: list[Hop], login: Login, config_file: str | None, command: str, takes_new_key: bool = False
    ) -> None:
        hop = route[-1]
        # A changed key is refused whatever the config says.
        strict = "accept-new" if takes_new_key or hop.strict in ("accept-new", "false") else "yes"
        options = [*_PLAIN_CHANNEL, f"StrictHostKeyChecking={strict}", f"ConnectTimeout={hop.timeout:.0f}"]
        self._askpass = None
        if login.password and hop.methods - {"publickey"}:
            self._askpass = Askpass(login.password)
            options += ["BatchMode=no", "NumberOfPasswordPrompts=1"]
        else:
            options.append("BatchMode=yes")
        words = [word for option in options for word in ("-o", option)]
        ssh = ["ssh", *words, *login_arguments(login, config_file), "--", login.address, command]
        super().__init__(self._askpass.around(ssh) if self._askpass else ssh)
        self._login = login

    def close(self) -> None:
        super().close()
        if self._askpass:
            self._askpass.close()

    def refusal(self) -> Unreachable | None:
        """Once it has ended: why ssh did not get in, if it did not."""
        if self.exit_status() != 255:
            return None
        lines = [line for line in self.errors().splitlines() if line.strip("@ \r")]
        hint = f"check that `ssh {self._login.address}` works with no question asked"
        if re.search("Host key verification failed|REVOKED|revoked", "\n".join(lines)):
            return Untrusted(f"ssh does not trust the host key of {self._login.address}", lines[-8:], hint)
        return Unreachable(f"ssh cannot log in to {self._login.address}", lines[-4:], hint)
