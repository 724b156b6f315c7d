"""The `service` task."""

import pytest

from tests.simulated.systemd import Unit, install_units


def manage(lab, unit, **arguments):
    install_units(lab.box, web=unit)
    lab.role([{"service": {"name": "web", **arguments}}])


def test_a_service_is_enabled_and_started(lab, snapshot):
    manage(lab, Unit(), state="started", enabled=True)
    assert lab.plan() == snapshot
    lab.converge()
    assert lab.box.jobs == ["systemctl enable web", "systemctl start web"]


@pytest.mark.parametrize(
    ("unit", "arguments", "verbs"),
    [
        (Unit("active", "enabled"), {"state": "stopped", "enabled": False}, ["disable", "stop"]),
        (Unit("inactive"), {"state": "stopped"}, []),
        (Unit("active"), {"state": "restarted"}, ["restart"]),
        (Unit("active"), {"state": "reloaded"}, ["reload"]),
        (Unit("inactive"), {"state": "reloaded"}, ["start"]),
        (Unit(at_boot="static"), {"enabled": True}, []),
        (Unit(after_start="inactive"), {"state": "started"}, ["start"]),
    ],
)
def test_what_systemctl_is_told(lab, unit, arguments, verbs):
    manage(lab, unit, **arguments)
    lab.apply()
    assert lab.box.jobs == [f"systemctl {verb} web" for verb in verbs]


def test_a_service_that_crashes_at_once_is_an_error(lab, snapshot):
    manage(lab, Unit(after_start="failed"), state="started")
    assert lab.apply(expect=1).host()["error"] == snapshot


def test_a_missing_service_is_an_error_unless_an_earlier_task_writes_a_unit(lab, snapshot):
    install_units(lab.box)
    start = {"service": {"name": "web", "state": "started"}}
    lab.role([start])
    assert lab.error() == snapshot
    lab.box.make_folder("/etc/systemd/system")
    lab.role([{"copy": {"dest": "/etc/systemd/system/web.service", "content": "[Service]\n"}}, start])
    assert lab.run("plan", "--json").host()["changes"][1]["provisional"]
