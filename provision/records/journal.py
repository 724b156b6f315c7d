"""The journal on a host: what a run is about to do, and what it still owes. It is written ahead.

`owed.json` holds the handlers that were notified and have not run, and the boot in which a reboot was asked for.
`runs/` holds one file of JSON lines a run, with each change and the contents that it replaces.
"""

import base64
import json
import time
import uuid
from typing import Any

from provision.model.change import Change
from provision.model.errors import HostError
from provision.model.secrets import redact
from provision.transport.agent import Agent, Call, call

FORMAT = 1
KEPT_RUNS = 20


def _encode(record: dict[str, Any]) -> str:
    return base64.b64encode(json.dumps({"format": FORMAT, **record}).encode() + b"\n").decode()


class Journal:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.folder = "/var/lib/provision" if agent.is_root else "~/.local/state/provision"
        self.handlers: list[str] = []
        self.reboot_asked_in: str | None = None
        self._run = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}.jsonl"

    @property
    def read(self) -> Call:
        return call("describe", path=f"{self.folder}/owed.json", content=1 << 20)

    def load(self, found: dict[str, Any]) -> None:
        if found["kind"] == "absent":
            return
        try:
            record = json.loads(base64.b64decode(found["content"]))
            if record["format"] > FORMAT:
                raise HostError(f"{found['path']} is from a newer provision", hint="upgrade provision")
            self.handlers, self.reboot_asked_in = list(record["handlers"]), record["reboot_asked_in"]
        except (ValueError, KeyError, TypeError):
            hint = "remove it, then restart any service that the last run should have restarted"
            raise HostError(f"{found['path']} is damaged", hint=hint) from None

    def open(self, folder: str) -> None:
        """Once the host's lock is held."""
        self.folder = folder
        calls = [
            call("make_directory", path=f"{folder}/runs"),
            self.read,
            call("find", patterns=[f"{folder}/runs/*"]),
        ]
        _, owed, runs = self.agent.ask_all(calls)
        self.load(owed)
        if old := runs[: 1 - KEPT_RUNS]:
            self.agent.batch([call("remove", path=run["path"]) for run in old])

    def _owed(self) -> Call:
        content = _encode({"handlers": self.handlers, "reboot_asked_in": self.reboot_asked_in})
        return call("write", path=f"{self.folder}/owed.json", content=content)

    def save(self) -> None:
        self.agent.ask(self._owed())

    def intend(self, change: Change, notify: list[str]) -> None:
        self.handlers += [name for name in notify if name not in self.handlers]
        before = None if change.before is None else base64.b64encode(change.before).decode()
        entry = {
            "id": change.id,
            "account": change.account,
            "summary": redact(change.summary),
            "path": change.path,
        }
        record = call("append", path=f"{self.folder}/runs/{self._run}", content=_encode({**entry, "before": before}))
        self.agent.ask_all([record, self._owed()] if notify else [record])
