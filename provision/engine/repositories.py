"""Reads the repositories of a host's envs, each at the commit that the host is to have."""

from dataclasses import dataclass, replace
from typing import Any

from provision import remote
from provision.engine.host import Host
from provision.model.errors import InputError, Problem
from provision.model.lock import HostLock, repo_line
from provision.model.secrets import redact, remember_secrets_in
from provision.model.settings import EnvSpec
from provision.resources.files.checkout_task import is_same_repository, why_it_cannot_move
from provision.solver.git import ControllerGit, Git, HostGit
from provision.solver.repositories import Repositories, read_repo


@dataclass(frozen=True)
class _Checkout:
    account: str
    state: dict[str, Any]  # see remote.checkouts.describe


def owners_of(host: Host, spec: EnvSpec) -> list[str]:
    """Return the accounts that own a copy of the env, as far as they exist and this run can act for them."""
    facts = host.facts
    names = ["root"] if spec.shared else host.target.settings.users_of(spec, facts.login)
    existing = [name for name in names if spec.shared or (name in facts.accounts and facts.accounts[name].home_exists)]
    owners = [name for name in existing if host.agent.is_root or name == host.agent.login]
    return [name for name in owners if spec.shared or not facts.accounts[name].is_foreseen]


def account_to_ask_as(host: Host, spec: EnvSpec) -> str | None:
    """Return the account whose settings reach the env's sources. The login stands in for owners to come."""
    if owners := owners_of(host, spec):
        return owners[0]
    names = host.target.settings.users_of(spec, host.facts.login)
    is_awaited = any(account.is_foreseen for account in host.facts.accounts.values() if account.name in names)
    return host.facts.login if is_awaited else None


def repositories_for(host: Host, account: str | None) -> Repositories:
    """The host's git goes first, since it has the account's keys and the host's route. A bare host has none."""
    gits: list[Git] = [ControllerGit(host.target.settings.mirror)]
    if account and host.facts.version_of("git"):
        gits.insert(0, HostGit(host.session().as_account(account)))
    return Repositories(gits)


def _locked_commit(spec: EnvSpec, entry: HostLock | None) -> str:
    locked = (entry.env(spec.name) or entry.env(spec.renamed_from or "")) if entry else None
    assert spec.repo
    return locked.commit if locked and repo_line(spec.repo) in locked.asked else ""


def _checkouts(host: Host, spec: EnvSpec, commit: str) -> list[_Checkout]:
    assert spec.repo
    checkouts = []
    for account in owners_of(host, spec):
        state = host.session().as_account(account).call(remote.checkouts.describe, path=spec.checkout, wanted=commit)
        if "head" in state and is_same_repository(state["url"], spec.repo.url):
            checkouts.append(_Checkout(account, state))
        elif state["is_taken"] and host.facts.version_of("git"):
            message = f"{state['path']} exists, and is not a checkout of {redact(spec.repo.url)}"
            hint = "move it away, or choose another folder with `repo: {url: ..., path: ...}`"
            raise InputError(Problem(message, (spec.repo.cite,) if spec.repo.cite else (), hint=hint))
    return checkouts


def _read(host: Host, spec: EnvSpec, entry: HostLock | None, is_updating: bool) -> EnvSpec:
    assert spec.repo
    commit = spec.repo.commit or ("" if is_updating else _locked_commit(spec, entry))
    checkouts = _checkouts(host, spec, commit)
    for checkout in checkouts:
        is_at_ref = checkout.state["ref"] == (spec.repo.ref or "")
        if is_at_ref and not commit and not is_updating:
            commit = checkout.state["commit"]

    repositories = repositories_for(host, checkouts[0].account if checkouts else account_to_ask_as(host, spec))
    folder = checkouts[0].state["path"] if checkouts and commit else None
    read = read_repo(repositories, spec, commit or None, folder)
    assert read.repo
    if is_updating:
        return read

    # Where local work keeps a checkout from moving, the env stays with the code that it runs.
    if read.repo.commit != commit:
        checkouts = _checkouts(host, spec, read.repo.commit)
    for checkout in checkouts:
        if obstacle := why_it_cannot_move(checkout.state, read.repo.commit):
            if obstacle not in host.report.pending:
                host.report.pending.append(obstacle)
            repositories = repositories_for(host, checkout.account)
            return read_repo(repositories, spec, checkout.state["commit"], checkout.state["path"])
    return read


def with_repositories_read(host: Host, entry: HostLock | None, updating: list[str]) -> Host:
    """Return the host with what each env's repository asks for in its settings.

    A repository is read at the lock's commit, or else at the one that the host's checkout was made at. With neither,
    or if its env is among `updating`, it is read at its `ref` as that is now.
    """
    settings = host.target.settings
    for spec in settings.present_envs:
        if spec.repo and not spec.has_file:
            host.network.known_sites.add([spec.repo.url])
            read = _read(host, spec, entry, spec.name in updating)
            remember_secrets_in([read.variables, read.pip, read.pip_options, read.channels])
            settings = settings.with_env(read)
    host.end_downloads()  # a gateway that git has started does not know the sites that the files name
    return replace(host, target=replace(host.target, settings=settings))
