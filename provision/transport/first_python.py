"""Installing Python on a host that has none, with the shell alone."""

import shlex

from provision.model.errors import HostError
from provision.transport.agent import Channel

_DONE = b"provision-has-python"
_AS_ROOT = (
    'export DEBIAN_FRONTEND=noninteractive; exec </dev/null 2>&1; apt-get -c "$1" -q update; '
    'apt-get -c "$1" -qy -o DPkg::Lock::Timeout=600 --no-remove --no-install-recommends install python3'
)
# The proxy and the password come on standard input, which keeps them out of the process list.
_SCRIPT = (
    'read -r settings; file=$(mktemp); printf %s "$settings" >"$file"; '
    'if [ "$(id -u)" = 0 ]; then sh -c "$0" sh "$file"; else sudo -S -p "" sh -c "$0" sh "$file" 2>&1; fi '
    f'&& echo {_DONE.decode()}; rm "$file"'
)
COMMAND = shlex.join(["sh", "-c", _SCRIPT, _AS_ROOT])


def install_python(channel: Channel, proxy: str | None, password: str | None) -> None:
    """The channel runs COMMAND."""
    settings = f'Acquire::http::Proxy "{proxy}"; Acquire::https::Proxy "{proxy}";' if proxy else ""
    channel.send(f"{settings}\n".encode() + (b"" if password is None else f"{password}\n".encode()))
    channel.end_input()
    output = b"".join(iter(channel.receive, b""))
    if _DONE not in output:
        hint = "it needs sudo (-K) and the host's own apt sources; or install python3 by hand"
        raise HostError("python3 could not be installed", output.decode(errors="replace").splitlines()[-6:], hint)
