"""What `apply`, `update`, `rollback` and `verify` say at their end. A healthy host gets one line."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.hosts import host_names, message_lines, remark_lines, system_and_gpus
from provision.cli.render.text import COLOURS, Part, count
from provision.cli.render.wrapping import sentence
from provision.model.events import HostReport


def _needs_attention(report: HostReport) -> bool:
    return report.status not in ("ok", "changed")


def _checks_with_status(report: HostReport, status: str) -> int:
    return sum(finding.status == status for finding in report.findings)


def _summary(report: HostReport) -> str:
    """Return words such as `Ubuntu 24.04, RTX 4090: 14 changes, 1 reboot, 9 checks passed`."""
    counts = []
    changes = [change for change in report.changes if not change.reboot]
    if changes:
        counts.append(count(len(changes), "change"))
    if report.reboot:
        counts.append(count(max(report.reboots_made, 1), "reboot"))
    passed = _checks_with_status(report, "ok")
    if passed:
        counts.append(f"{count(passed, 'check')} passed")

    parts = [system_and_gpus(report), ", ".join(counts)]
    return ": ".join(part for part in parts if part)


def _heading(group: list[HostReport], verbose: bool) -> Text:
    report = group[0]
    names = host_names(group, in_full=verbose or _needs_attention(report))
    colour = COLOURS.get(report.status, "red")
    parts: list[Part] = [(names, "bold"), "  ", (report.status, f"bold {colour}")]
    summary = _summary(report)
    if summary:
        parts.append(f"  {summary}")
    return sentence([], *parts)


def _detail_lines(report: HostReport, verbose: bool) -> Iterator[Text]:
    for finding in report.findings:
        if verbose or finding.status != "ok":
            colour = COLOURS.get(finding.status, "red")
            yield sentence([(f"  {finding.status:<7} ", colour)], str(finding))
    if report.has_run_tasks:  # otherwise the plan has just shown them
        yield from message_lines(report)
    yield from remark_lines(report, verbose)


def _alike_hosts(reports: list[HostReport], verbose: bool) -> list[list[HostReport]]:
    """Group the hosts whose results read the same. Those that need attention come last."""
    groups: dict[tuple[str, ...], list[HostReport]] = {}
    for report in sorted(reports, key=_needs_attention):
        details = [line.plain for line in _detail_lines(report, verbose)]
        key = (report.status, _summary(report), *details)
        groups.setdefault(key, []).append(report)
    return list(groups.values())


def _totals(reports: list[HostReport]) -> str:
    """Return words such as `3 hosts: 2 ok, 1 failed; 2 verified.`"""
    hosts_by_status = Counter(report.status for report in reports)
    statuses = ", ".join(f"{number} {status}" for status, number in hosts_by_status.items())
    verified = sum(report.is_verified for report in reports)
    text = f"{count(len(reports), 'host')}: {statuses}; {verified} verified"
    skipped = sum(_checks_with_status(report, "skipped") for report in reports)
    if skipped:
        text += f", with {count(skipped, 'check')} skipped"
    return f"{text}."


def result_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    for group in _alike_hosts(reports, verbose):
        yield _heading(group, verbose)
        yield from _detail_lines(group[0], verbose)
    yield Text()
    yield sentence([], (_totals(reports), "bold"))


def new_lock_line(lock_name: str) -> Text:
    return sentence([], f"The exact versions are now in {lock_name}. Keep it with the inventory.")
