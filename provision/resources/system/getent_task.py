"""The `getent` task."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.model.errors import TaskFailed
from provision.model.secrets import remember_secrets_in
from provision.resources.arguments import arg
from provision.resources.base import Resource
from provision.resources.state import State
from provision.transport.calls import Call

_WITH_COLONS = ("passwd", "shadow", "group", "gshadow")
_NO_SUCH_KEY = 2  # an exit status
_CANNOT_BE_LISTED = 3


@dataclass(frozen=True, kw_only=True)
class Getent(Resource):
    """Looks up accounts, groups, hosts and so on. The entries become the fact `getent_DATABASE`."""

    is_in_ansible = True
    only_reads = True
    database: str = arg("name", "The database, such as passwd")
    key: str | None = arg("text", "The entry to look up. By default, all", None)
    service: str | None = arg("name", "The source to ask, such as `files`. By default, those of nsswitch.conf", None)
    split: str | None = arg("text", "What is between the fields. By default `:` for accounts, or else spaces", None)
    fail_key: bool = arg("bool", "Fail if there is no such key. Otherwise its value is null", True)

    @property
    def _lookup(self) -> Call[Any]:
        argv = ["getent"]
        if self.service:
            argv += ["--service", self.service]
        argv += ["--", self.database]
        if self.key is not None:
            argv.append(self.key)
        return Call(remote.commands.run, argv=argv).as_account(self.account)

    def reads(self) -> list[Call[Any]]:
        return [self._lookup]

    def _entries(self, output: str) -> dict[str, Any]:
        """Return each entry's other fields. A key that has several lines gets a list of those lists."""
        separator = self.split or (":" if self.database in _WITH_COLONS else None)
        lines_by_key: dict[str, list[list[str]]] = {}
        for line in filter(str.strip, output.splitlines()):
            key, *fields = line.split(separator)
            lines_by_key.setdefault(key, []).append(fields)
            if self.database.endswith("shadow") and fields and "$" in fields[0]:
                remember_secrets_in(fields[0], "password")
        return {key: lines[0] if len(lines) == 1 else lines for key, lines in lines_by_key.items()}

    def returned(self, state: State) -> Mapping[str, Any]:
        result = state.value(self._lookup)
        fact = f"getent_{self.database}"
        if result["status"] == 0:
            return {"ansible_facts": {fact: self._entries(result["stdout"])}}
        if result["status"] == _NO_SUCH_KEY:
            message = f"{self.database} has no entry `{self.key}`"
            if not self.fail_key:
                return {"ansible_facts": {fact: {self.key: None}}, "msg": message}
        elif result["status"] == _CANNOT_BE_LISTED:
            message = f"{self.database} cannot be listed, so the task needs a `key`"
        else:
            message = f"getent cannot read `{self.database}`"
        raise TaskFailed(message, {"msg": message}, result["stderr"].splitlines()[:1])

    def answer_holds(self, state: State) -> bool:
        return not any(posixpath.dirname(path) == "/etc" for path in state.files)


TASK = Getent
