"""Who runs programs from an env, on its host and on those that share its folder."""

import posixpath

from provision.engine.host import Host
from provision.engine.neighbours import Answers, SharedEnv, history_of
from provision.engine.shared_paths import shared_name
from provision.model.change import abridged


def _ask_neighbours(host: Host, folder: str, account: str) -> Answers:
    if not host.facts.network_mounts:
        return Answers()
    situation = host.session().as_account(account).do("env_situation", prefix=folder)
    place = situation["place"]
    name = shared_name(host, place)
    if not name or not situation["exists"]:
        return Answers()
    env = SharedEnv(name, place, account, history_of(host.agent, account, place))
    return host.neighbours.ask(env, host.target.name)


def env_users(host: Host, folder: str, account: str, on_other_hosts: bool = True) -> str | None:
    """Return, in words, the programs that are running from an env."""
    processes = [f"pid {each['pid']} ({each['command']})" for each in host.session().do("processes_in", prefix=folder)]
    if on_other_hosts:
        processes += _ask_neighbours(host, folder, account).processes
    return f"the env {posixpath.basename(folder)} is in use by {abridged(processes)}" if processes else None


def hosts_not_asked(host: Host, folder: str, account: str) -> str | None:
    names = _ask_neighbours(host, folder, account).unasked
    if not names:
        return None
    return f"the env {posixpath.basename(folder)} is shared, and {abridged(names)} could not be asked about it"
