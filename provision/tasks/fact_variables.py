"""The facts that roles see, under Ansible's names."""

from functools import partial
from typing import Any

from provision.facts.common import variable_name
from provision.inventory.templating.scope import Lazy
from provision.model.facts import Facts


def fact_variables(facts: Facts, as_root: bool = False) -> dict[str, Any]:
    """Return each fact both as `ansible_facts.NAME` and as `ansible_NAME`.

    With `as_root`, as in a play that has `become`, `env` and the `user_*` facts are root's and not the login's.
    `ansible_facts` is a mapping that fetches the slow facts when they are used. Add to it with `with_new_facts`.
    """
    common = facts.common["root" if as_root else facts.login]
    variables = {variable_name(name): value for name, value in common.known.items()}
    for name in common.slow:
        variables[variable_name(name)] = Lazy(partial(common.get, name))
    variables["ansible_facts"] = common
    return variables
