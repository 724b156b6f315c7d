"""What the tasks for systemd's units share."""

from provision.resources.state import State


def parse_properties(output: str) -> dict[str, str]:
    """Return one unit's properties from the output of `systemctl show`."""
    properties = {}
    for line in output.splitlines():
        name, has_value, value = line.partition("=")
        if has_value:
            properties[name] = value.strip()
    return properties


def will_write_units(state: State) -> bool:
    """Return whether an earlier step of the plan writes or removes a file that may define a unit."""
    return any("/systemd/" in path or "/init.d/" in path for path in state.files)
