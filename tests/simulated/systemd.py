"""The services of a simulated host."""

from dataclasses import dataclass

from tests.simulated.host import Output


@dataclass
class Unit:
    active: str = "inactive"
    at_boot: str = "disabled"
    after_start: str = "active"  # `inactive` for one that does its job and exits, `failed` for one that crashes


def install_units(host, **units):
    """Give the host a systemctl that knows these units, which it changes in place."""
    other_commands = host.programs["systemctl"]

    def systemctl(command):
        verb, name = command.argv[1], command.argv[-1]
        unit = units.get(name)
        if verb == "show" and unit is None:
            return "LoadState=not-found\nActiveState=inactive\nUnitFileState=\n"
        if unit is None:
            return other_commands(command)
        if verb == "show":
            return f"LoadState=loaded\nActiveState={unit.active}\nUnitFileState={unit.at_boot}\n"
        if verb == "is-enabled":
            return Output(f"{unit.at_boot}\n", status=1 if unit.at_boot == "disabled" else 0)
        if verb in ("enable", "disable"):
            unit.at_boot = f"{verb}d"
        elif verb == "stop":
            unit.active = "inactive"
        elif verb in ("start", "restart"):
            unit.active = unit.after_start
        return None

    host.programs["systemctl"] = systemctl
