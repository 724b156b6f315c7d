"""Finds every Python in which an account may run a framework."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provision import remote
from provision.facts.envs import installed_env
from provision.facts.files import FileInfo
from provision.model.facts import Account, Conda, Facts, InstalledEnv
from provision.transport.session import AgentSession


@dataclass(frozen=True)
class Python:
    """A conda env, a virtualenv, or the Python of the login shell."""

    label: str
    prefix: str
    installed: InstalledEnv
    conda: str | None  # the prefix of the installation that activates it


def _read_env(session: AgentSession, prefix: str) -> InstalledEnv | None:
    listing = session.call(remote.envs.environment, prefix=prefix)
    return installed_env(listing) if listing else None


def _find(session: AgentSession, patterns: list[str]) -> list[str]:
    return [file.path for file in FileInfo.all_of(session.call(remote.files.find, patterns=patterns))]


def _envs_of(session: AgentSession, conda: Conda) -> list[Python]:
    envs = [Python(name, f"{conda.envs_folder}/{name}", env, conda.prefix) for name, env in conda.envs.items()]
    if base := _read_env(session, conda.prefix):
        envs.append(Python("base", conda.prefix, base, conda.prefix))
    return envs


def _python_of_shell(session: AgentSession, shell: Mapping[str, str], arch: str) -> Python:
    """Return the shell's `python3`, with the packages on its import path."""
    patterns = [f"{folder}/*.*-info" for folder in shell["path"].split(":") if folder]
    packages = [posixpath.basename(path) for path in _find(session, patterns)]
    listing = {"conda": [], "pip": packages, "urls": {}, "lib": [], "ours": False, "arch": arch}
    return Python("python3", shell["prefix"], installed_env(listing), None)


def pythons_of(
    session: AgentSession, facts: Facts, account: Account, registered: Sequence[str], shell: Mapping[str, str]
) -> list[Python]:
    """Return the account's Pythons. `registered` are the envs that conda lists, and `shell` is what its shell has."""
    pythons: list[Python] = []

    def is_new(prefix: str) -> bool:
        return all(python.prefix != prefix for python in pythons)

    condas = (*account.condas, facts.shared_conda)
    for conda in condas:
        pythons += _envs_of(session, conda)

    in_home = [posixpath.dirname(path) for path in _find(session, ["~/.conda/envs/*/conda-meta"])]
    for prefix in (*registered, *in_home):
        installed = _read_env(session, prefix) if is_new(prefix) else None
        if installed:
            folder, _, name = prefix.rpartition("/")
            label = name if folder.endswith("/envs") else prefix
            pythons.append(Python(label, prefix, installed, condas[0].prefix))

    if "prefix" in shell and is_new(shell["prefix"]):
        pythons.append(_python_of_shell(session, shell, facts.arch))
    return pythons


def virtualenvs_in(session: AgentSession, labels: Mapping[str, str]) -> list[Python]:
    """Return the virtualenvs that are there, of the folders that are the keys of `labels`."""
    pythons = []
    for folder, label in labels.items():
        if installed := _read_env(session, folder):
            pythons.append(Python(label, folder, installed, None))
    return pythons
