"""Which accounts an inventory used to manage."""

from provision.model.facts import Facts
from provision.model.settings import Settings


def former_accounts(settings: Settings, facts: Facts) -> list[str]:
    """Return the accounts that this inventory has given the exports, and no longer names.

    Several inventories may each manage some of a host's accounts, and without `gpu_users` several people may apply one
    inventory, each for their own. None of those is let go of by another's run.
    """
    if not any(role.text == "shell" for role in settings.roles):
        return []
    current = settings.accounts(facts.login)
    names = []
    for name, enrolment in facts.enrolments.items():
        is_someone_elses_login = enrolment.is_for_login and settings.gpu_users is None
        if name not in current and enrolment.inventory == settings.inventory_name and not is_someone_elses_login:
            names.append(name)
    return names
