"""Finds out who runs programs from an env, on its host and on those that share its folder."""

import posixpath

from provision import remote
from provision.engine.host import Host
from provision.engine.neighbours import Answers, SharedEnv, history_of
from provision.engine.shared_paths import shared_name
from provision.facts.activity import describe_process
from provision.model.change import abridged


def _ask_neighbours(host: Host, folder: str, account: str) -> Answers:
    if not host.facts.network_mounts:
        return Answers()
    found = host.session().as_account(account).call(remote.env_moves.env_status, prefix=folder)
    real_folder = found["place"]
    name_on_server = shared_name(host, real_folder)
    if not name_on_server or not found["exists"]:
        return Answers()
    env = SharedEnv(name_on_server, real_folder, account, history_of(host.agent, account, real_folder))
    return host.neighbours.ask(env, host.name)


def env_users(host: Host, folder: str, account: str, on_other_hosts: bool = True) -> str | None:
    """Return, in words, the programs that are running from an env."""
    found = host.session().call(remote.envs.processes_in, prefix=folder)
    processes = [describe_process(process) for process in found]
    if on_other_hosts:
        processes += _ask_neighbours(host, folder, account).processes
    if not processes:
        return None
    return f"the env {posixpath.basename(folder)} is in use by {abridged(processes)}"


def hosts_not_asked(host: Host, folder: str, account: str) -> str | None:
    """Return, in words, the hosts that may share an env and could not be reached."""
    names = _ask_neighbours(host, folder, account).unasked
    if not names:
        return None
    return f"the env {posixpath.basename(folder)} is shared, and {abridged(names)} could not be asked about it"
