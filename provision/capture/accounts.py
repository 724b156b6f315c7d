"""Describes people's accounts for the `accounts` role. A password's hash never leaves the host."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from provision import remote
from provision.capture.findings import Findings, Variables
from provision.engine.host import Host
from provision.facts.files import joined_text
from provision.inventory.settings.accounts import NAME
from provision.model.secrets import mask
from provision.model.ssh_keys import HOME_MODE, has_whole_key, key_lines
from provision.model.summary import Loss
from provision.transport.calls import Call

_IDS_OF_PEOPLE = range(1000, 60000)
_LAST_FIXED_GID = 100  # every Ubuntu has the groups up to this one
_SECONDS_IN_A_DAY = 24 * 3600

Person = dict[str, Any]  # as the agent's `local_accounts` describes an account


class People:
    """The local accounts that belong to people, and the host's groups."""

    def __init__(self, host: Host) -> None:
        found = host.agent.ask(Call(remote.accounts.local_accounts))
        self.all: list[Person] = [user for user in found["users"] if user["uid"] in _IDS_OF_PEOPLE]
        self.of_services: list[Person] = [user for user in found["users"] if 0 < user["uid"] < _IDS_OF_PEOPLE.start]
        self.groups: dict[str, int] = found["groups"]
        self.usual_home_mode: str = found["usual_home_mode"]

    @property
    def with_a_shell(self) -> list[str]:
        return [person["name"] for person in self.all if not person["shell"].endswith(("nologin", "false"))]

    @property
    def homes(self) -> dict[str, str]:
        return {person["name"]: person["home"] for person in self.all if person["home"] != "/"}


def _is_locked(person: Person) -> bool:
    return person["expires"].isdecimal() and int(person["expires"]) <= time.time() / _SECONDS_IN_A_DAY


def _keys_of(host: Host, name: str, findings: Findings) -> list[str]:
    read = Call(remote.files.find, patterns=["~/.ssh/authorized_keys"], content=1 << 20, follow=True)
    [answer] = host.agent.batch([read.as_account(name)])
    keys = []
    for line in key_lines(joined_text(answer.get("value", []))):
        if has_whole_key(line) and mask(line) == line and line.isprintable():
            keys.append(line)
        else:
            findings.notes.append(f"a line of {name}'s authorized_keys is left out, since it is no key or has a secret")
    return keys


def _home_mode(person: Person, usual: str, findings: Findings) -> Variables:
    """Return `home_mode` unless the home has the usual mode. Without it, a rebuild could open a private home."""
    mode = person["home_mode"]
    if mode in (None, usual):
        return {}
    if not re.fullmatch(HOME_MODE, mode):
        findings.notes.append(f"{person['name']}'s home has the mode {mode}, and a rebuilt one has the usual mode")
        return {}
    return {"home_mode": mode}


def _describe_person(person: Person, keys: Sequence[str], local_groups: Mapping[str, int]) -> Variables:
    name = person["name"]
    entry: Variables = {"uid": person["uid"]}
    if person["group"] == name:
        entry["gid"] = person["gid"]
    elif person["group"] in local_groups:
        entry["group"] = person["group"]
    entry["groups"] = [group for group in person["groups"] if group in local_groups]
    entry["comment"] = person["comment"]
    entry["shell"] = person["shell"] if person["shell"] != "/bin/bash" else None
    entry["home"] = person["home"] if person["home"] != f"/home/{name}" else None
    entry["keys"] = list(keys)
    entry["state"] = "locked" if _is_locked(person) else None
    return {key: value for key, value in entry.items() if value}


def _describe_groups(people: People, users: Variables) -> Variables:
    """Return the groups that people have made, and those of packages that an account is in."""
    in_use = set()
    for entry in users.values():
        in_use.update([entry.get("group"), *entry.get("groups", ())])
    own_groups = {name for name, entry in users.items() if "gid" in entry}
    groups: Variables = {}
    for name, gid in people.groups.items():
        if name in own_groups or not re.fullmatch(NAME, name):
            continue
        if gid in _IDS_OF_PEOPLE:
            groups[name] = {"gid": gid}
        elif name in in_use and gid > _LAST_FIXED_GID:
            groups[name] = {"system": True}  # its id differs from one installation to the next
    return groups


def describe_accounts(host: Host, people: People, findings: Findings) -> Variables:
    users: Variables = {}
    for person in people.all:
        name = person["name"]
        has_taken_uid = any(entry["uid"] == person["uid"] for entry in users.values())
        if has_taken_uid or not re.fullmatch(NAME, name):
            findings.notes.append(f"the account {name} is left out, since its uid or its name cannot be given again")
            continue
        users[name] = _describe_person(person, _keys_of(host, name, findings), people.groups)
        users[name] |= _home_mode(person, people.usual_home_mode, findings)
        if person["has_password"]:
            findings.losses.append(Loss("password", f"{name}'s password", name))
        if person["expires"] and not _is_locked(person):
            findings.notes.append(f"the day on which {name}'s account expires is not recorded")
    for service in people.of_services:
        is_in_peoples_group = any(people.groups.get(group) in _IDS_OF_PEOPLE for group in service["groups"])
        if is_in_peoples_group or service["shell"].endswith("sh") or service["home"].startswith(("/opt/", "/srv/")):
            findings.notes.append(f"the system account {service['name']} is left out; its package may make it again")
    if not users:
        return {}

    findings.roles.append("accounts")
    groups = _describe_groups(people, users)
    return {"accounts_groups": groups, "accounts_users": users} if groups else {"accounts_users": users}
