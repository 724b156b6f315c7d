"""The `service_facts` task."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision import remote
from provision.resources.base import Resource
from provision.resources.state import State
from provision.resources.system.units import parse_properties, unit_files_to_be_written
from provision.transport.calls import Call

_PROPERTIES = "--property=Id,Names,LoadState,ActiveState,SubState"
_LOADED = Call(remote.commands.run, argv=["systemctl", "show", "--all", _PROPERTIES, "*.service"])
_UNIT_FILES = Call(remote.commands.run, argv=["systemctl", "list-unit-files", "--no-legend", "--type=service"])
_INIT_SCRIPTS = Call(remote.files.find, patterns=["/etc/init.d/*"], follow=True)
_TROUBLES = ("not-found", "masked", "failed")


def _entry(name: str, state: str, status: str) -> dict[str, str]:
    return {"name": name, "state": state, "status": status, "source": "systemd"}


@dataclass(frozen=True, kw_only=True)
class ServiceFacts(Resource):
    """Makes the fact `services`, which has each service's `state` and `status` under a name such as `ssh.service`."""

    is_in_ansible = True
    only_reads = True

    def reads(self) -> list[Call[Any]]:
        return [_LOADED, _UNIT_FILES, _INIT_SCRIPTS]

    def returned(self, state: State) -> Mapping[str, Any]:
        services = {}
        active_states = {}  # by each of a unit's names
        for block in state.value(_LOADED)["stdout"].split("\n\n"):
            unit = parse_properties(block)
            if not unit:
                continue
            status = unit["LoadState"] if unit["LoadState"] in _TROUBLES else unit["ActiveState"]
            now = "running" if unit["SubState"] == "running" else "stopped"
            services[unit["Id"]] = _entry(unit["Id"], now, status)
            active_states.update(dict.fromkeys(unit["Names"].split(), unit["ActiveState"]))

        for line in state.value(_UNIT_FILES)["stdout"].splitlines():
            name, at_boot = line.split()[:2]
            if name not in services:
                now = "unknown" if name.endswith("@.service") else active_states.get(name, "inactive")
                services[name] = _entry(name, now, at_boot)
            elif services[name]["status"] not in _TROUBLES:
                services[name]["status"] = at_boot

        # Ansible lists these a second time, by their bare names.
        for script in state.matches(_INIT_SCRIPTS):
            if script.kind == "file" and script.mode & 0o100:
                name = posixpath.basename(script.path)
                now = "running" if active_states.get(f"{name}.service") == "active" else "stopped"
                services[name] = {"name": name, "state": now, "source": "sysv"}
        return {"ansible_facts": {"services": services}}

    def answer_holds(self, state: State) -> bool:
        return not unit_files_to_be_written(state)


TASK = ServiceFacts
