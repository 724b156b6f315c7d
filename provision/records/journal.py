"""`owed.json` on a host: what earlier runs have left to do. It is written ahead."""

import base64
import glob
import json
from typing import Any

from provision.model.errors import HostError
from provision.model.facts import Facts
from provision.transport.agent import Agent, Call, call

FORMAT = 1


def _folders(agent: Agent, facts: Facts) -> list[str]:
    """Return where this host's records are written, and then where an earlier release may have left some."""
    if agent.is_root:
        return ["/var/lib/provision"]
    account = facts.accounts[agent.login]
    folder = f"{account.home.rstrip('/')}/.local/state/provision"
    return [f"{folder}/on-{facts.hostname}", folder] if account.home_is_remote else [folder]


class Journal:
    def __init__(self, agent: Agent, facts: Facts) -> None:
        self.agent = agent
        self.folders = _folders(agent, facts)
        self.folder = self.folders[0]
        self.handlers: list[str] = []  # notified, and not yet run
        self.reboot_asked_in: str | None = None
        # The boot `after` which one is due for a module's sake, and a digest of that next boot's `inputs`.
        self.awaited_boot: dict[str, str] | None = None
        self.drained = False
        self.open_record: str | None = None  # of an apply or a rollback that has not verified
        # The packages that an interrupted apt transaction left without their `held` and `automatic` marks.
        self.marks: dict[str, list[str]] | None = None

    @property
    def read(self) -> Call:
        return call("find", patterns=[f"{glob.escape(folder)}/owed.json" for folder in self.folders], content=1 << 20)

    def load(self, files: list[dict[str, Any]]) -> None:
        if not files:
            return
        found = files[0]
        try:
            record = json.loads(base64.b64decode(found["content"]))
            if record["format"] > FORMAT:
                raise HostError(f"{found['path']} is from a newer provision", hint="upgrade provision")
            self.handlers, self.reboot_asked_in = list(record["handlers"]), record["reboot_asked_in"]
            self.drained, self.open_record = record.get("drained", False), record.get("open_record")
            self.awaited_boot = record.get("awaited_boot")
            self.marks = record.get("marks")
        except (ValueError, KeyError, TypeError):
            hint = "remove it, then restart any service that the last run should have restarted"
            raise HostError(f"{found['path']} is damaged", hint=hint) from None

    def refresh(self) -> None:
        self.load(self.agent.ask(self.read))

    def save(self) -> None:
        keys = ("handlers", "reboot_asked_in", "awaited_boot", "drained", "open_record", "marks")
        record = {name: getattr(self, name) for name in keys}
        content = base64.b64encode(json.dumps({"format": FORMAT, **record}).encode() + b"\n").decode()
        self.agent.ask(call("write", path=f"{self.folder}/owed.json", content=content))

    def notify(self, names: tuple[str, ...]) -> None:
        if new := [name for name in names if name not in self.handlers]:
            self.handlers += new
            self.save()
