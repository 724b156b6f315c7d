"""The documents that --json prints."""

import json
import math
import re
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, get_args

from provision.model.change import Change
from provision.model.errors import Edit, Problem
from provision.model.events import HostReport, Status
from provision.model.secrets import mask
from provision.model.values import TypedFloat, Vault, as_typed

# Those of a host, a check and a link of doctor's chain.
_STATUSES = (*get_args(Status), "skipped", "broken", "note")
# A decimal number that JSON allows as it stands, such as 3.10 but not 03.1 or 1.
_JSON_DECIMAL = re.compile(r"-?(0|[1-9]\d*)\.\d+")


def _enclosed(opening: str, items: list[str], closing: str, indent: str | None) -> str:
    if indent is None or not items:
        return opening + ", ".join(items) + closing
    body = ",\n".join(f"{indent}  {item}" for item in items)
    return f"{opening}\n{body}\n{indent}{closing}"


def to_json(value: Any, indent: str | None = "") -> str:
    """Return the value as JSON, on one line if `indent` is None.

    Unlike `json.dumps`, this keeps a number as it was typed, so that `python: 3.10` does not show as 3.1.
    """
    inner_indent = None if indent is None else indent + "  "
    if isinstance(value, Vault):
        return to_json({"__ansible_vault": value.ciphertext}, indent)
    if isinstance(value, dict):
        pairs = []
        for key, item in value.items():
            pairs.append(f"{to_json(as_typed(key), inner_indent)}: {to_json(item, inner_indent)}")
        return _enclosed("{", pairs, "}", indent)
    if isinstance(value, list | tuple):
        items = [to_json(item, inner_indent) for item in value]
        return _enclosed("[", items, "]", indent)
    if isinstance(value, TypedFloat) and _JSON_DECIMAL.fullmatch(value.text):
        return value.text
    if isinstance(value, float) and not math.isfinite(value):
        value = str(value)  # JSON has no infinity and no NaN
    is_for_people = indent is None
    return json.dumps(value, ensure_ascii=not is_for_people)


def _with_secrets_masked(value: Any) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list | tuple):
        return [_with_secrets_masked(item) for item in value]
    if not isinstance(value, dict):
        return value
    masked = {}
    for key, item in value.items():
        # Scripts go by these words, even if somebody's password is one of them.
        is_status = key == "status" and item in _STATUSES
        masked[key] = item if is_status else _with_secrets_masked(item)
    return masked


def print_json(document: Any) -> None:
    sys.stdout.write(to_json(_with_secrets_masked(document)) + "\n")
    sys.stdout.flush()


def _fix_document(fix: Iterable[Edit]) -> list[dict[str, Any]]:
    return [{"env": edit.env or None, "key": edit.key, "value": edit.value} for edit in fix]


def _problem_document(problem: Problem) -> dict[str, Any]:
    return {
        "message": problem.message,
        "hosts": problem.hosts,
        "causes": problem.causes,
        "hint": problem.hint,
        "places": [asdict(cite.place) for cite in problem.cites],
        "fixes": [_fix_document(fix) for fix in problem.fixes],
    }


def problems_document(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [_problem_document(problem) for problem in problems]


def _change_document(change: Change) -> dict[str, Any]:
    return {
        "role": change.role,
        "task": change.task,
        "summary": change.summary,
        "diff": change.diff,
        "id": change.id,
        "kind": change.kind,
        "account": change.account,
        "details": change.details,
        "disruptive": change.disruptive,
        "reboot": change.reboot,
        "provisional": change.provisional,
        "reversible": change.reversible,
        "path": change.path,
        "fetch_bytes": change.fetch_bytes,
        "unknown": change.unknown,
        "may_run": change.may_run,
        "private": change.private,
        "depends_on": change.depends_on,
        "reports_no_change": change.reports_no_change,
        "packages": [asdict(move) for move in change.packages],
    }


def _error_text(report: HostReport) -> str | None:
    return str(report.error) if report.error else None


def _host_document(report: HostReport) -> dict[str, Any]:
    document = {
        "status": report.status,
        "changes": [_change_document(change) for change in report.changes],
        "error": _error_text(report),
        "reboot": report.reboot,
        "checks": [asdict(finding) for finding in report.findings],
        "pending": report.pending,
        "warnings": [*report.preliminaries, *report.warnings],
        "notes": report.notes,
        "messages": report.messages,
        "locked": {name: {"before": before, "after": after} for name, (before, after) in report.locked.items()},
        "kept": [asdict(item) for item in report.kept],
        **asdict(report.summary),
    }
    if report.losses:
        document["will_not_come_back"] = [asdict(loss) for loss in report.losses.found]
        document["not_searched"] = report.losses.not_searched
    if report.diagnosis:
        document.update(asdict(report.diagnosis))
        broken_link = report.diagnosis.broken
        document["broken"] = asdict(broken_link) if broken_link else None
    return document


def hosts_document(reports: list[HostReport], log_path: str) -> dict[str, Any]:
    """Return the document of every command that connects, except `status`."""
    hosts = {report.name: _host_document(report) for report in reports}
    return {"hosts": hosts, "log": log_path}


def status_document(reports: list[HostReport], log_path: str) -> dict[str, Any]:
    hosts = {}
    for report in reports:
        # Drift has a key of its own, so a host that could be read is `ok`.
        document: dict[str, Any] = {"status": report.status if report.error else "ok", "error": _error_text(report)}
        if report.host_status:
            document.update(asdict(report.host_status))
        if report.cards is not None:
            document["cards"] = [asdict(card) for card in report.cards]
        if report.findings or report.pending:
            document["checks"] = [asdict(finding) for finding in report.findings]
            document["pending"] = report.pending
        hosts[report.name] = document
    return {"hosts": hosts, "log": log_path}
