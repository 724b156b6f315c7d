"""uv in place of pip, where it leaves the same files sooner: locked wheels that replace nothing."""

from provision.artifacts.network import PATIENCE_SECONDS
from provision.model.lock import Entries
from provision.model.versions import at_least
from provision.remote.wire import encode
from provision.resources.pip_run import PipRun, network_variables

_FLAGS = ("--no-config", "--no-cache", "--no-deps", "--no-index", "--compile-bytecode", "--require-hashes")


def uv_for(pip: PipRun, wheels: Entries) -> str | None:
    """The account's own, if it suits. It is never downloaded, which on a slow link would cost more than it saves."""
    env, prefix = pip.env, pip.program[0].removesuffix("/bin/python")
    if not env or not at_least(env.python or "0", "3.8") or wheels.keys() & env.pip.keys():
        return None
    # uv does not read pip's settings for a proxy or a CA, so it needs the gateway.
    if not all("sha256" in entry for entry in wheels.values()) or not network_variables(pip.session, ()):
        return None
    places = [f"{prefix.rsplit('/', 2)[0]}/bin/uv", "~/.local/bin/uv", "/usr/local/bin/uv"]
    return next((str(found["path"]) for found in pip.session.do("find", patterns=places)), None)


def install_with(uv: str, pip: PipRun, wheels: Entries, links: str) -> None:
    listing = f"{links}.txt"
    lines = "".join(f"{name}=={x['version']} --hash=sha256:{x['sha256']}\n" for name, x in wheels.items())
    pip.session.do("write", path=listing, content=encode(lines.encode()))
    variables = {**pip.settings, **network_variables(pip.session, ()), "UV_HTTP_TIMEOUT": str(PATIENCE_SECONDS)}
    command = [uv, "pip", "install", "--python", pip.program[0], *_FLAGS, "--find-links", links, "-r", listing]
    pip.session.change(command, variables)
