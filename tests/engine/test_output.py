"""What people read: results, a plan's legend and totals, wrapping, and the live table."""

import re

import pytest

from provision.cli.progress import Progress
from provision.cli.render.results import result_lines
from provision.cli.render.status import status_lines
from provision.cli.render.wrapping import fitted
from provision.model.change import Change, Finding
from provision.model.events import HostReport
from provision.model.summary import HostStatus
from tests.project import has_crashed

WRITE = {"copy": {"dest": "/etc/conf", "content": "new\n"}}
CHECK = {"name": "It works", "check": {"argv": ["true"]}}
USE_THE_STACK = {"copy": {"dest": "/etc/stack", "content": "{{ provision.envs | length }}\n"}}


@pytest.fixture
def on_terminal(lab, monkeypatch):
    """Return a function that runs a command as on a terminal of that width, and returns its errors without styles."""

    def run(columns, *arguments, **options):
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", str(columns))
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", lab.run(*arguments, **options).err)

    return run


def results(*reports, verbose=False):
    return [line.plain for line in result_lines(list(reports), verbose)]


def test_a_healthy_host_gets_one_line(lab, snapshot):
    lab.role([WRITE, CHECK])
    assert lab.run("apply").out == snapshot(name="apply")
    assert lab.run("verify").out == snapshot(name="verify")
    assert lab.run("verify", "-v").out == snapshot(name="verify -v")
    assert lab.run("rollback", "--yes").out == snapshot(name="rollback")


def test_the_line_counts_changes_the_reboot_and_checks():
    changes = [Change("+", "install"), Change("~", "configure"), Change("~", "reboot", reboot=True)]
    findings = [Finding("ok", "the driver is loaded")]
    report = HostReport("gpu-1", "changed", "Ubuntu 24.04", changes=changes, reboot=True, findings=findings)
    assert results(report)[0] == "gpu-1  changed  Ubuntu 24.04: 2 changes, 1 reboot, 1 check passed"


def test_what_needs_attention_is_always_shown_and_the_rest_with_v(snapshot):
    report = HostReport(
        "gpu-1",
        "failed",
        "Ubuntu 24.04",
        findings=[Finding("ok", "it is up"), Finding("skipped", "no GPU is free"), Finding("failed", "it is wrong")],
        warnings=["the disk is nearly full"],
        pending=["a reboot is due"],
        notes=["a mirror was chosen"],
    )
    assert "\n".join(results(report)) == snapshot(name="plain")
    assert "\n".join(results(report, verbose=True)) == snapshot(name="-v")


def test_hosts_that_differ_only_in_what_is_hidden_share_a_line():
    reports = [HostReport(name, findings=[Finding("ok", f"{name} is up")], notes=[name]) for name in ("a", "b")]
    assert results(*reports)[0] == "a, b  ok  1 check passed"
    assert results(*reports, verbose=True)[0] == "a  ok  1 check passed"


def test_a_new_lock_is_mentioned_once_at_the_end(lab):
    lab.add_host("other")
    lab.variables()
    lab.role([USE_THE_STACK])
    first = lab.run("apply").out
    assert first.splitlines()[-1] == "The exact versions are now in inventory.lock. Keep it with the inventory."
    assert first.count("inventory.lock") == 1 and "!" not in first

    lab.add_host("third")
    lab.variables()
    assert "inventory.lock" not in lab.run("apply").out
    assert "third" in (lab.folder / "inventory.lock").read_text()


def test_the_legend_has_only_the_marks_that_the_plan_uses(lab, snapshot):
    lab.role([WRITE])
    assert "[" not in lab.plan()
    lab.role([{"command": "echo hello"}, WRITE])
    assert lab.plan() == snapshot(name="text")
    assert lab.plan("--markdown") == snapshot(name="markdown")


def test_the_totals_count_the_tasks_that_may_run(lab):
    probe = {"command": "echo 1", "register": "answer", "changed_when": False}
    lab.role([probe, {**WRITE, "when": "answer.stdout == '1'"}])
    assert lab.plan().splitlines()[-1] == "1 host: 0 to add, 0 to change, 0 to remove, 0 reboots. 1 task may run."


def test_an_error_is_wrapped_between_words_on_a_terminal_only(lab, on_terminal):
    lab.variables(cuda="the newest one that there is")
    in_pipe = lab.error("validate", expect=2)
    wrapped = on_terminal(40, "validate", expect=2)
    assert max(map(len, wrapped.splitlines())) <= 40 < max(map(len, in_pipe.splitlines()))
    assert wrapped.split() == in_pipe.split()


def test_a_status_that_is_too_wide_for_the_terminal_is_wrapped_between_words(snapshot):
    status = HostStatus("2x RTX 4090", "580.178.04", ("12.8", "11.8"), "9.10.2", ("research", "old"), 3, True, (), True)
    reports = [HostReport("workstation-1", host_status=status), HostReport("down", "unreachable")]
    assert "\n".join(line.plain for line in status_lines(reports, None)) == snapshot(name="in a pipe")
    assert "\n".join(line.plain for line in fitted(status_lines(reports, 80), 80)) == snapshot(name="80 columns")


def test_a_rollback_counts_each_host_once(lab, on_terminal, monkeypatch):
    lab.role([WRITE])
    lab.apply()
    counts = set()
    on_event = Progress.on_event

    def note_the_count(progress, event):
        on_event(progress, event)
        *_, last_row = progress.live_table().columns[0].cells
        counts.add(last_row.plain)

    monkeypatch.setattr(Progress, "on_event", note_the_count)
    on_terminal(80, "rollback", "--yes")
    assert counts == {"0 of 1 host done", "1 of 1 host done"}


def test_a_traceback_from_a_host_can_be_told_from_one_of_our_own(lab):
    first_line = "Traceback (most recent call last):"
    lab.role([{"name": "Build", "shell": f"echo '{first_line}'"}])
    progress = lab.run("apply", "-v").err
    assert first_line in progress and not has_crashed(progress)
    assert has_crashed(f"{progress}{first_line}\n")
    assert has_crashed(f"{progress}hint: this is a fault in provision; please report it with the log\n")
