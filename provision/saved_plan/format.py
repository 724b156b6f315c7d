"""A plan in a file. It holds versions and salted digests, and no file's contents or command's text."""

import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from provision.model.change import Change
from provision.model.controller_files import replace_file
from provision.model.errors import Place, bad_input
from provision.model.secrets import mask

FORMAT = 3
# A plan that needs nothing of format 3 is saved in this one, which earlier releases can apply too.
_FORMAT_WITHOUT_OPTIONS = 2
_MARK = "provision_plan"
_DIGEST_LENGTH = 32


@dataclass(frozen=True)
class SavedChange:
    role: str
    task: str
    path: str | None
    packages: dict[str, list[str | None]]  # by name, the version before and after
    before: str  # a digest of the file as the plan found it
    work: str  # a digest of what will be done


@dataclass(frozen=True)
class SavedHost:
    pins: dict[str, Any] | None  # the resolver's choices
    changes: dict[str, SavedChange]  # by the step's id
    # The ids of the steps that have nothing to do unless an earlier one makes it necessary.
    may_run: list[str] = field(default_factory=list)
    inputs: str | None = None  # a digest of the variables and roles, if a task could not be rendered
    view: dict[str, Any] | None = None  # for `plan --show`; see view.py


@dataclass(frozen=True)
class SavedPlan:
    inventory: str  # relative to the plan's file
    tags: list[str]
    skip_tags: list[str]
    overrides: dict[str, Any]  # the settings that were given with -e
    withheld: list[str]  # the names of the other -e variables, whose values may be secret
    lock: str | None = None  # as --lock gave it, relative to the plan's file
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hosts: dict[str, SavedHost] = field(default_factory=dict)
    format: int = FORMAT
    # The playbook, Ansible's flags and its settings from the environment, if any of them had a say.
    options: dict[str, Any] | None = None

    def package_pins(self, host: str) -> dict[str, str]:
        """Return the version that each Debian package is to get."""
        pins = {}
        for change in self.hosts[host].changes.values():
            for name, (_, after) in change.packages.items():
                if after:
                    pins[name] = after
        return pins

    def as_saved(self, change: Change, environment: Mapping[str, str]) -> SavedChange:
        """Return a change as a plan of this one's format stores it. `environment` is that of its task."""
        if self.format == 1:
            before = self._digest_of_format_1(change.before)
            work = self._digest_of_format_1(change.kind, change.summary, change.details, change.after, change.fetch)
        else:
            before = self.digest(change.before)
            work = self.digest(_what_will_be_done(change, environment))
        path = mask(change.path) if change.path else None
        packages = {move.name: [move.before, move.after] for move in change.packages}
        return SavedChange(change.role, mask(change.task), path, packages, before, work)

    def digest(self, value: object) -> str:
        text = json.dumps([self.salt, value], sort_keys=True, default=bytes.hex)
        return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]

    def _digest_of_format_1(self, *parts: object) -> str:
        return hashlib.sha256(repr((self.salt, *parts)).encode()).hexdigest()[:_DIGEST_LENGTH]

    def write(self, path: Path) -> None:
        fields = asdict(self)
        version = fields.pop("format")
        if self.options is None:
            del fields["options"]
            version = min(version, _FORMAT_WITHOUT_OPTIONS)
        document = {_MARK: version, **fields}
        replace_file(path, json.dumps(document, indent=1).encode() + b"\n")


def _what_will_be_done(change: Change, environment: Mapping[str, str]) -> dict[str, Any]:
    """Return what tells a change from any other, with none of our wording in it."""
    return {
        "kind": change.kind,
        "path": change.path,
        "after": change.after,
        "fetch": change.fetch,
        "removals": change.removals,
        "disruptive": change.disruptive,
        "reboot": change.reboot,
        "may_run": change.may_run,
        "account": change.account,
        "environment": dict(environment),
        # A task that names no actions is held to its words, which is safe but does not survive rewording.
        "actions": change.actions or (change.summary, *change.details),
    }


def is_saved_plan(text: str) -> bool:
    return text.lstrip().startswith("{") and f'"{_MARK}"' in text


def line_where_plan_starts(text: str) -> int | None:
    """Return the number of the line on which a saved plan starts, if the text has one after something else."""
    start = re.search(rf'^\{{\s*"{_MARK}":', text, re.MULTILINE)
    if not start:
        return None
    return text.count("\n", 0, start.start()) + 1


def _saved_host(fields: dict[str, Any]) -> SavedHost:
    changes = {step_id: SavedChange(**change) for step_id, change in fields["changes"].items()}
    return SavedHost(fields["pins"], changes, list(fields.get("may_run", [])), fields.get("inputs"), fields.get("view"))


def parse_saved_plan(text: str, name: str) -> SavedPlan:
    try:
        fields = json.loads(text)
        version = fields.pop(_MARK)
        if version > FORMAT:
            raise bad_input("the plan was saved by a newer provision", Place(name), "upgrade provision")
        hosts = {host: _saved_host(entry) for host, entry in fields.pop("hosts").items()}
        plan = SavedPlan(**fields, hosts=hosts, format=version)
        for host in hosts:
            plan.package_pins(host)  # this fails on a damaged list of packages
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 0
        hint = "save it again with `provision plan --out`"
        raise bad_input("the saved plan is damaged", Place(name, line), hint) from None
    return plan
