"""`owed.json` on a host: what earlier runs have left to do. It is written before the change that causes a debt."""

import glob
import json
from collections.abc import Collection, Iterable
from typing import Any

from provision import remote
from provision.engine.connection import Connection
from provision.facts.files import FileInfo
from provision.model.errors import HostError
from provision.model.facts import Facts
from provision.remote.wire import encode
from provision.transport.calls import Call
from provision.transport.client import Agent

FORMAT = 1


def _folders(agent: Agent, facts: Facts) -> list[str]:
    """Return where this host's records are written, and then where an earlier release may have left some."""
    if agent.is_root:
        return ["/var/lib/provision"]
    account = facts.accounts[agent.login]
    folder = f"{account.home.rstrip('/')}/.local/state/provision"
    if account.home_is_remote:
        return [f"{folder}/on-{facts.hostname}", folder]
    return [folder]


class Journal:
    handlers: list[str]  # notified, and not yet run
    reboot_asked_in: str | None  # the id of the boot in which a task asked for a reboot
    # The boot `after` which one is due for a module's sake, and a digest of that next boot's `inputs`.
    awaited_boot: dict[str, str] | None
    drained: bool
    open_record: str | None  # the path of the record of an apply or a rollback that has not verified
    # The packages that an interrupted apt transaction left without their `held` and `automatic` marks.
    marks: dict[str, list[str]] | None

    def __init__(self, connection: Connection, facts: Facts) -> None:
        self.connection = connection
        self.folders = _folders(connection.agent, facts)
        self.folder = self.folders[0]
        self.load([])

    @property
    def read(self) -> Call[Any]:
        """The call whose result `load` takes."""
        patterns = [f"{glob.escape(folder)}/owed.json" for folder in self.folders]
        return Call(remote.files.find, patterns=patterns, content=1 << 20)

    def load(self, found: list[dict[str, Any]]) -> None:
        if not found:
            self._take({"handlers": [], "reboot_asked_in": None})
            return
        file = FileInfo.of(found[0])
        try:
            entries = json.loads(file.text)
            if entries["format"] > FORMAT:
                raise HostError(f"{file.path} is from a newer provision", hint="upgrade provision")
            self._take(entries)
        except (ValueError, KeyError, TypeError):
            hint = "remove it, then restart any service that the last run should have restarted"
            raise HostError(f"{file.path} is damaged", hint=hint) from None

    def _take(self, entries: dict[str, Any]) -> None:
        self.handlers = list(entries["handlers"])
        self.reboot_asked_in = entries["reboot_asked_in"]
        self.awaited_boot = entries.get("awaited_boot")
        self.drained = entries.get("drained", False)
        self.open_record = entries.get("open_record")
        self.marks = entries.get("marks")

    def refresh(self) -> None:
        self.load(self.connection.agent.ask(self.read))

    def save(self) -> None:
        entries = {
            "format": FORMAT,
            "handlers": self.handlers,
            "reboot_asked_in": self.reboot_asked_in,
            "awaited_boot": self.awaited_boot,
            "drained": self.drained,
            "open_record": self.open_record,
            "marks": self.marks,
        }
        content = encode(json.dumps(entries).encode() + b"\n")
        self.connection.agent.ask(Call(remote.files.write, path=f"{self.folder}/owed.json", content=content))

    def notify(self, names: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self.handlers]
        if new:
            self.handlers += new
            self.save()

    def forget_handlers(self, names: Collection[str]) -> None:
        """Note that these handlers are no longer owed."""
        still_owed = [name for name in self.handlers if name not in names]
        if still_owed != self.handlers:
            self.handlers = still_owed
            self.save()
