"""Chooses the conda installation that an inventory describes, since it has one `conda` for all accounts."""

import posixpath

from provision.capture.findings import Variables
from provision.model.facts import Account, Conda, Facts
from provision.model.settings import UNMANAGED
from provision.stack.envs.conda_homes import (
    FOLDERS,
    LOCAL_DISK,
)


def has_conda(facts: Facts) -> bool:
    return bool(facts.shared_conda.envs) or any(account.condas for account in facts.accounts.values())


def _distribution_of(conda: Conda) -> str:
    """Return the distribution that its installer has recorded, or else the one that its folder's name suggests."""
    for text in (conda.release, posixpath.basename(conda.prefix).lower()):
        for distribution in FOLDERS:
            if distribution in text:
                return distribution
    return "miniforge"


def _variable_for(conda: Conda, owner: Account, users: int) -> Variables:
    distribution = _distribution_of(conda)
    variable: Variables = {"distribution": distribution}
    # Miniforge's releases differ only in conda itself, while Anaconda's bring the packages that people use.
    if conda.release.startswith(distribution) and distribution != "miniforge":
        variable["version"] = conda.release.split()[1]

    parent, folder = posixpath.split(conda.prefix)
    is_accounts_place = conda.prefix.startswith((owner.home + "/", LOCAL_DISK))
    is_accounts_own = conda.envs_folder.startswith(conda.prefix) and users == 1
    if not is_accounts_place and not is_accounts_own:
        variable["shared"] = True
        is_in_usual_place = parent == "/opt"
    else:
        is_in_usual_place = parent == owner.home or parent.startswith(LOCAL_DISK)
    if not is_in_usual_place or folder != FOLDERS[distribution]:
        variable["prefix"] = owner.abbreviated(conda.prefix)
    return variable


def describe_main_conda(facts: Facts) -> Variables:
    """Return the `conda` variable for the installation with the most envs. An inventory has one for all accounts."""
    if not has_conda(facts):
        return {"conda": UNMANAGED}
    copies = [(conda, account) for account in facts.accounts.values() for conda in account.condas]
    if not copies:
        return {}
    conda, owner = max(copies, key=lambda copy: len(copy[0].envs))
    users = len({account.name for _conda, account in copies})
    variable = _variable_for(conda, owner, users)

    has_only_one_place = "shared" in variable or "prefix" in variable
    if not has_only_one_place and (users > 1 or variable["distribution"] == "miniforge"):
        return {}  # the default finds each account's, whichever distribution that is
    return {"conda": variable if len(variable) > 1 else variable["distribution"]}
