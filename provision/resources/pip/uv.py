"""Using uv in place of pip where it leaves the same files sooner: for locked wheels that replace nothing."""

from provision import remote
from provision.downloads.network import PATIENCE_SECONDS
from provision.model.lock import Entries
from provision.model.versions import Version
from provision.remote.wire import encode
from provision.resources.pip.run import PipRun, network_variables

_OLDEST_PYTHON = "3.8"  # that uv can install for
_FLAGS = ("--no-config", "--no-cache", "--no-deps", "--no-index", "--compile-bytecode", "--require-hashes")


def _can_use_uv(pip: PipRun, wheels: Entries) -> bool:
    env = pip.env
    if env is None or Version(env.python or "0") < Version(_OLDEST_PYTHON):
        return False
    if any(name in env.pip for name in wheels):
        return False
    if not all("sha256" in entry for entry in wheels.values()):
        return False
    # uv does not read pip's settings for a proxy or a CA, so it needs the gateway.
    return bool(network_variables(pip.session, ()))


def find_uv(pip: PipRun, wheels: Entries) -> str | None:
    """Return the path of the account's own uv, if it has one and these wheels suit it.

    uv is never downloaded, which on a slow link would cost more than it saves.
    """
    if not _can_use_uv(pip, wheels):
        return None
    prefix = pip.program[0].removesuffix("/bin/python")
    conda_folder = prefix.rsplit("/", 2)[0]  # the env is CONDA/envs/NAME
    places = [f"{conda_folder}/bin/uv", "~/.local/bin/uv", "/usr/local/bin/uv"]
    found = pip.session.call(remote.files.find, patterns=places)
    return str(found[0]["path"]) if found else None


def install_with_uv(uv: str, pip: PipRun, wheels: Entries, links: str) -> None:
    """Install the wheels into pip's env, from the page of links at `links`."""
    requirements_file = f"{links}.txt"
    lines = [f"{name}=={entry['version']} --hash=sha256:{entry['sha256']}\n" for name, entry in wheels.items()]
    pip.session.call(remote.files.write, path=requirements_file, content=encode("".join(lines).encode()))

    python = pip.program[0]
    command = [uv, "pip", "install", "--python", python, *_FLAGS, "--find-links", links, "-r", requirements_file]
    variables = {**pip.variables, **network_variables(pip.session, ()), "UV_HTTP_TIMEOUT": str(PATIENCE_SECONDS)}
    pip.session.run_job(command, variables)
