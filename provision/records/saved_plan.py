"""A plan in a file. It holds versions and salted digests, and no file's contents or command's text."""

import hashlib
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from provision.model.change import Change
from provision.model.errors import Place, bad_input
from provision.model.secrets import mask
from provision.records.user_files import replace_file

FORMAT = 1
_MARK = "provision_plan"


@dataclass(frozen=True)
class SavedPlan:
    inventory: str  # relative to the plan's file
    tags: list[str]
    skip_tags: list[str]
    overrides: dict[str, Any]  # the settings that were given with -e
    withheld: list[str]  # the names of the other -e variables, whose values may be secret
    lock: str | None = None  # as --lock gave it, relative to the plan's file
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def _digest(self, *parts: object) -> str:
        return hashlib.sha256(repr((self.salt, *parts)).encode()).hexdigest()[:32]

    def _entry(self, change: Change) -> dict[str, Any]:
        return {
            "role": change.role,
            "task": mask(change.task),
            "path": change.path and mask(change.path),
            "packages": {move.name: [move.before, move.after] for move in change.packages},
            "before": self._digest(change.before),
            "work": self._digest(change.kind, change.summary, change.details, change.after, change.fetch),
        }

    def add(self, host: str, pins: dict[str, Any] | None, changes: Sequence[Change], may_run: Sequence[str]) -> None:
        """`may_run` are the ids of the steps that have nothing to do unless an earlier one makes it necessary."""
        entries = {change.id: self._entry(change) for change in changes}
        self.hosts[host] = {"pins": pins, "changes": entries, "may_run": list(may_run)}

    def lists(self, host: str, step: str) -> bool:
        return step in self.hosts[host]["changes"] or step in self.hosts[host].get("may_run", ())

    def package_pins(self, host: str) -> dict[str, str]:
        moves = (move for entry in self.hosts[host]["changes"].values() for move in entry["packages"].items())
        return {name: after for name, (_, after) in moves if after}

    def _moved_in(self, saved: dict[str, Any], change: Change) -> Iterator[str]:
        now = self._entry(change)
        if saved["packages"] != now["packages"]:
            for name in sorted(saved["packages"].keys() | now["packages"].keys()):
                moves = [entry["packages"].get(name) for entry in (saved, now)]
                if moves[0] != moves[1]:
                    was, will = (" -> ".join(v or "none" for v in move) if move else "no change" for move in moves)
                    yield f"{name}: the plan had {was}; now {will}"
        elif saved["before"] != now["before"]:
            yield f"{change.path} has been edited on the host"
        elif saved["work"] != now["work"]:
            yield f"`{change.task}` would now do something else: {change.summary}"

    def moved(self, host: str, changes: Sequence[Change]) -> list[str]:
        """How a fresh plan differs from this one."""
        saved, found = dict(self.hosts[host]["changes"]), list[str]()
        for change in changes:
            if change.id in saved:
                found += self._moved_in(saved.pop(change.id), change)
            else:
                found.append(f"`{change.task}` was not in the plan: {change.summary}")
        return found + [f"`{entry['task']}` is no longer needed" for entry in saved.values()]

    def write(self, path: Path) -> None:
        replace_file(path, json.dumps({_MARK: FORMAT, **asdict(self)}, indent=1).encode() + b"\n")


def is_saved_plan(text: str) -> bool:
    return text.lstrip().startswith("{") and f'"{_MARK}"' in text


def parse_saved_plan(text: str, name: str) -> SavedPlan:
    try:
        fields = json.loads(text)
        if fields.pop(_MARK) > FORMAT:
            raise bad_input("the plan was saved by a newer provision", Place(name), "upgrade provision")
        plan = SavedPlan(**fields)
        for host in plan.hosts:
            plan.package_pins(host)
            plan.moved(host, [])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        place = Place(name, getattr(error, "lineno", 0))
        raise bad_input("the saved plan is damaged", place, "save it again with `provision plan --out`") from None
    return plan
