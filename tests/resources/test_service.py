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
    assert lab.run("plan", "--json").host()["changes"][1]["summary"] == "start web"


def changed_on_disk(lab, *paths):
    """Have systemd be behind these files until it is next reloaded."""
    lab.box.operations["changed_since_reload"] = lambda: [] if "systemctl daemon-reload" in lab.box.jobs else paths


@pytest.mark.parametrize(
    ("path", "reloads"),
    [
        ("/etc/systemd/system/web.service", True),
        ("/etc/systemd/system/web.service.d/limits.conf", True),
        ("/etc/systemd/system/other.service", False),
    ],
)
def test_a_restart_reloads_first_only_if_the_units_own_files_have_changed(lab, path, reloads):
    manage(lab, Unit("active"), state="restarted")
    changed_on_disk(lab, path)
    lab.apply()
    assert ("systemctl daemon-reload" in lab.box.jobs) == reloads
    assert lab.box.jobs[-1] == "systemctl restart web"


def test_a_bare_reload_runs_only_when_it_is_due_and_is_no_change(lab):
    handlers = [{"name": "told", "command": "echo told"}]
    lab.role([{"systemd": {"daemon_reload": True}, "notify": "told"}], handlers=handlers)
    lab.assert_converged()
    assert lab.box.jobs == []
    changed_on_disk(lab, "/etc/fstab")
    lab.assert_converged()
    assert lab.box.jobs == ["systemctl daemon-reload"]


def test_a_rollback_never_stops_ssh(lab):
    install_units(lab.box, ssh=Unit())
    lab.role([{"service": {"name": "ssh", "state": "started", "enabled": True}}])
    assert "[no rollback]" in lab.plan()
