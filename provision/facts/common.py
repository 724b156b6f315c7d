"""Reads the facts that roles see under Ansible's names."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from provision import remote
from provision.model.common_facts import CommonFacts
from provision.transport.calls import Call
from provision.transport.client import Agent

LOCAL_FACTS_FOLDER = "/etc/ansible/facts.d"
GATHER_SECONDS = 10
# The one fact that keeps its prefix inside `ansible_facts`.
LOCAL = "ansible_local"
# As a fact, an interface of such a name would replace a variable like `ansible_host`.
_CONNECTION_VARIABLE = re.compile(r"host|port|user|password|connection|facts|managed|(ssh|become|python).*")


def quick_call(*accounts: str) -> Call[Any]:
    return Call(remote.system_facts.quick_facts, accounts=list(dict.fromkeys(accounts)))


def slow_calls(
    account: str | None, folder: str = LOCAL_FACTS_FOLDER, seconds: int = GATHER_SECONDS
) -> dict[str, Call[Any]]:
    """Return the call for each fact that may wait for a server, or run a program as the account."""
    full_name = Call(remote.system_facts.full_name, seconds=seconds)
    return {
        "fqdn": full_name,
        "domain": full_name,
        "mounts": Call(remote.system_facts.mounts_with_sizes, seconds=seconds),
        LOCAL: Call(remote.system_facts.local_facts, folder=folder).as_account(account),
    }


def _slow_fact(name: str, call: Call[Any], answer_to: Callable[[Call[Any]], Any]) -> Any:
    answer = answer_to(call)
    return answer.partition(".")[2] if name == "domain" else answer


def common_facts(
    quick: dict[str, Any], account: str, slow: dict[str, Call[Any]], answer_to: Callable[[Call[Any]], Any]
) -> CommonFacts:
    """Return the facts as an account sees them. `quick` is the result of `quick_call`."""
    known = {**quick["host"], **quick["accounts"][account]}
    for interface, details in known.pop("each_interface", {}).items():
        name = interface.replace("-", "_")
        if name not in slow and not _CONNECTION_VARIABLE.fullmatch(name):
            known.setdefault(name, details)
    return CommonFacts(known, {name: partial(_slow_fact, name, call, answer_to) for name, call in slow.items()})


def facts_by_account(quick: dict[str, Any], agent: Callable[[], Agent]) -> dict[str, CommonFacts]:
    """Return the facts for each account in `quick`. `agent` returns the current agent, since a reboot replaces it."""

    @cache
    def answer_to(call: Call[Any]) -> Any:
        return agent().ask(call)

    by_account = {}
    for account in quick["accounts"]:
        slow = slow_calls(account if agent().is_root else None)
        by_account[account] = common_facts(quick, account, slow, answer_to)
    return by_account


def variable_name(fact: str) -> str:
    return fact if fact == LOCAL else f"ansible_{fact}"
