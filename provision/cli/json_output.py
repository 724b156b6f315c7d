"""The documents that --json prints."""

import json
import math
import re
import sys
from dataclasses import asdict
from typing import Any, get_args

from provision.model.change import Change
from provision.model.diagnosis import Diagnosis
from provision.model.errors import Problem
from provision.model.events import HostReport, Status
from provision.model.secrets import mask
from provision.model.values import TypedFloat, Vault, as_typed

_STATUSES = (*get_args(Status), "skipped", "broken", "note")
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)\.\d+")


def _enclosed(parts: list[str], brackets: str, indent: str | None) -> str:
    if indent is None or not parts:
        return brackets[0] + ", ".join(parts) + brackets[1]
    return f"{brackets[0]}\n{indent}  " + f",\n{indent}  ".join(parts) + f"\n{indent}{brackets[1]}"


def to_json(value: Any, indent: str | None = "") -> str:
    """Keeps a number as it was typed, so that `python: 3.10` does not show as 3.1. With no indent, one line."""
    inner = None if indent is None else indent + "  "
    if isinstance(value, Vault):
        value = {"__ansible_vault": value.ciphertext}
    if isinstance(value, dict):
        return _enclosed(
            [f"{to_json(as_typed(k), inner)}: {to_json(v, inner)}" for k, v in value.items()], "{}", indent
        )
    if isinstance(value, list | tuple):
        return _enclosed([to_json(item, inner) for item in value], "[]", indent)
    if isinstance(value, TypedFloat) and _JSON_NUMBER.fullmatch(value.text):
        return value.text
    value = str(value) if isinstance(value, float) and not math.isfinite(value) else value
    return json.dumps(value, ensure_ascii=indent is not None)


def print_json(document: Any) -> None:
    sys.stdout.write(to_json(_masked(document)) + "\n")
    sys.stdout.flush()


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        # Scripts go by these words, even if somebody's password is one of them.
        return {key: item if key == "status" and item in _STATUSES else _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value


def _change(change: Change) -> dict[str, Any]:
    shown = (
        "role",
        "task",
        "summary",
        "diff",
        "id",
        "kind",
        "account",
        "details",
        "disruptive",
        "reboot",
        "provisional",
        "reversible",
        "path",
        "fetch_bytes",
        "unknown",
        "may_run",
        "private",
    )
    return {name: getattr(change, name) for name in shown} | {"packages": [asdict(move) for move in change.packages]}


def problems_document(problems: list[Problem]) -> list[dict[str, Any]]:
    return [
        {"message": p.message, "hosts": p.hosts, "causes": p.causes, "hint": p.hint}
        | {"places": [asdict(cite.place) for cite in p.cites]}
        | {
            "fixes": [
                [{"env": edit.env or None, "key": edit.key, "value": edit.value} for edit in fix] for fix in p.fixes
            ]
        }
        for p in problems
    ]


def _diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    return asdict(diagnosis) | {"broken": diagnosis.broken and asdict(diagnosis.broken)}


def hosts_document(reports: list[HostReport], log: str) -> dict[str, Any]:
    hosts = {
        report.name: {
            "status": report.status,
            "changes": [_change(change) for change in report.changes],
            "error": str(report.error) if report.error else None,
            "reboot": report.reboot,
            "checks": [asdict(finding) for finding in report.findings],
            "pending": report.pending,
            "warnings": [*report.preliminaries, *report.warnings],
            "locked": {name: {"before": move[0], "after": move[1]} for name, move in report.locked.items()},
            "kept": [asdict(item) for item in report.kept],
            **asdict(report.outlook),
            **(_diagnosis(report.diagnosis) if report.diagnosis else {}),
        }
        for report in reports
    }
    return {"hosts": hosts, "log": log}


def status_document(reports: list[HostReport], log: str) -> dict[str, Any]:
    hosts = {
        report.name: {"status": report.status if report.error else "ok", "error": report.error and str(report.error)}
        | (asdict(report.condition) if report.condition else {})
        for report in reports
    }
    return {"hosts": hosts, "log": log}
