"""Finds conda wherever people have put it."""

from collections.abc import Iterable

from provision import remote
from provision.engine.host import Host
from provision.facts.files import joined_text
from provision.facts.gather import Places, gather
from provision.model.facts import SHARED_CONDA, Facts
from provision.transport.calls import Call

_USUAL_PLACES = ["~/*/bin/conda", "/opt/*/bin/conda", "/opt/conda-users/{}/*/bin/conda", "/usr/local/*/bin/conda"]


def _registered_folders(host: Host, account: str) -> list[str] | None:
    """Return the folders that conda has listed for an account, or None if there is no such account."""
    call = Call(remote.files.find, patterns=["~/.conda/environments.txt"], content=1 << 20, follow=True)
    [answer] = host.agent.batch([call.as_account(account)])
    if "error" in answer:
        return None
    return [line for line in joined_text(answer["value"]).splitlines() if line.startswith("/")]


def _prefix_of(path: str) -> str:
    """Return the installation or env that has a file such as `bin/conda` or `conda-meta/history`."""
    return path.rsplit("/", 2)[0]


def survey(host: Host, accounts: Iterable[str]) -> tuple[Facts, dict[str, list[str]]]:
    """Return the facts with every conda that each account has, and the envs that each account has registered."""
    installations = {}
    registered = {}
    for account in accounts:
        folders = _registered_folders(host, account)
        if folders is None:
            continue
        programs = [pattern.format(account) for pattern in _USUAL_PLACES]
        programs += [f"{folder}/condabin/conda" for folder in folders]
        histories = [f"{folder}/conda-meta/history" for folder in folders]
        calls = [Call(remote.files.find, patterns=patterns).as_account(account) for patterns in (programs, histories)]
        found_programs, found_histories = host.agent.ask_all(calls)

        prefixes = dict.fromkeys(_prefix_of(file["path"]) for file in found_programs)
        installations[account] = Places([prefix for prefix in prefixes if prefix != SHARED_CONDA.prefix])
        registered[account] = [_prefix_of(file["path"]) for file in found_histories]
    return gather(host.agent, installations), registered
