"""`owed.json` on a host: what earlier runs have left to do. It is written ahead."""

import base64
import json
from typing import Any

from provision.model.errors import HostError
from provision.transport.agent import Agent, Call, call

FORMAT = 1


class Journal:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.folder = "/var/lib/provision" if agent.is_root else "~/.local/state/provision"
        self.handlers: list[str] = []  # notified, and not yet run
        self.reboot_asked_in: str | None = None
        # The boot `after` which one is due for a module's sake, and a digest of that next boot's `inputs`.
        self.awaited_boot: dict[str, str] | None = None
        self.drained = False
        self.open_record: str | None = None  # of an apply that has not verified

    @property
    def read(self) -> Call:
        return call("describe", path=f"{self.folder}/owed.json", content=1 << 20)

    def load(self, found: dict[str, Any]) -> None:
        self.folder = found["path"].rpartition("/")[0]
        if found["kind"] == "absent":
            return
        try:
            record = json.loads(base64.b64decode(found["content"]))
            if record["format"] > FORMAT:
                raise HostError(f"{found['path']} is from a newer provision", hint="upgrade provision")
            self.handlers, self.reboot_asked_in = list(record["handlers"]), record["reboot_asked_in"]
            self.drained, self.open_record = record.get("drained", False), record.get("open_record")
            self.awaited_boot = record.get("awaited_boot")
        except (ValueError, KeyError, TypeError):
            hint = "remove it, then restart any service that the last run should have restarted"
            raise HostError(f"{found['path']} is damaged", hint=hint) from None

    def refresh(self) -> None:
        self.load(self.agent.ask(self.read))

    def save(self) -> None:
        keys = ("handlers", "reboot_asked_in", "awaited_boot", "drained", "open_record")
        record = {name: getattr(self, name) for name in keys}
        content = base64.b64encode(json.dumps({"format": FORMAT, **record}).encode() + b"\n").decode()
        self.agent.ask(call("write", path=f"{self.folder}/owed.json", content=content))

    def notify(self, names: tuple[str, ...]) -> None:
        if new := [name for name in names if name not in self.handlers]:
            self.handlers += new
            self.save()
