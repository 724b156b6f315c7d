"""The part of a saved plan that is only for reading, so that `plan --show` needs no host and no inventory.

Like the rest of the file, it has no file's contents and no command's text.
"""

from dataclasses import asdict, replace
from typing import Any

from provision.model.change import Change, PackageMove
from provision.model.errors import Place, bad_input
from provision.model.events import HostReport
from provision.model.secrets import masked_texts
from provision.model.stack import Stack
from provision.model.summary import Difference, Impact, MayRun, PlanSummary, Space
from provision.saved_plan.format import SavedChange, SavedHost, SavedPlan

_KEPT_OF_A_CHANGE = (
    *("kind", "summary", "path", "details", "fetch_bytes", "unknown", "disruptive", "reboot", "provisional"),
    *("may_run", "depends_on", "reports_no_change", "id", "role", "task", "account", "reversible"),
)
_NO_VIEW = "the plan was saved by an older provision, which kept only its tasks, paths and packages"


def _stored_change(change: Change) -> dict[str, Any]:
    if change.actions[:1] == ("run",):
        change = replace(change, summary=f"run the command of the task `{change.task}`", details=())
    stored = {name: getattr(change, name) for name in _KEPT_OF_A_CHANGE}
    stored["packages"] = [asdict(move) for move in change.packages]
    return stored


def view_of(report: HostReport) -> dict[str, Any]:
    """Return what is stored of a host's plan for its readers."""
    view = {
        "system": report.system,
        "gpus": report.stack.gpus if report.stack else None,
        "changes": [_stored_change(change) for change in report.changes],
        "summary": asdict(report.summary),
        "warnings": report.warnings,
        "pending": report.pending,
    }
    return dict(masked_texts(view))


def _change_from_view(stored: dict[str, Any]) -> Change:
    fields = {name: stored[name] for name in _KEPT_OF_A_CHANGE}
    fields["details"] = tuple(stored["details"])
    return Change(**fields, packages=tuple(PackageMove(**move) for move in stored["packages"]))


def _report_from_view(name: str, view: dict[str, Any]) -> HostReport:
    stored = view["summary"]
    summary = PlanSummary(
        stack=[Difference(**fields) for fields in stored["stack"]],
        impact=[Impact(**fields) for fields in stored["impact"]],
        interrupts=list(stored["interrupts"]),
        space=[Space(**fields) for fields in stored["space"]],
        may_run=[MayRun(**fields) for fields in stored["may_run"]],
    )
    changes = [_change_from_view(change) for change in view["changes"]]
    return HostReport(
        name,
        system=view["system"],
        stack=None if view["gpus"] is None else Stack(gpus=tuple(view["gpus"])),
        summary=summary,
        changes=changes,
        warnings=list(view["warnings"]),
        pending=list(view["pending"]),
        reboot=any(change.reboot for change in changes),
    )


def _bare_change(step_id: str, saved: SavedChange) -> Change:
    moves = tuple(PackageMove(name, before, after) for name, (before, after) in saved.packages.items())
    summary = f"{saved.task}: {saved.path}" if saved.path else saved.task
    details = tuple(map(str, moves))
    return Change(
        "~", summary, saved.path, details=details, packages=moves, id=step_id, role=saved.role, task=saved.task
    )


def _report(name: str, host: SavedHost) -> HostReport:
    if host.view:
        return _report_from_view(name, host.view)
    changes = [_bare_change(step_id, change) for step_id, change in host.changes.items()]
    return HostReport(name, changes=changes, warnings=[_NO_VIEW])


def reports_in(saved: SavedPlan, file_name: str) -> list[HostReport]:
    """Return each host's report as it was when the plan was saved."""
    try:
        reports = [_report(name, host) for name, host in saved.hosts.items()]
    except (KeyError, TypeError):
        raise bad_input(
            "the saved plan is damaged", Place(file_name), "save it again with `provision plan --out`"
        ) from None
    for report in reports:
        report.status = report.status_after_success()
    return reports
