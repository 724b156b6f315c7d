"""Results for people, and what plans share with them."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.terminal import styled
from provision.model.events import HostReport

COLOURS = {
    "+": "green",
    "~": "yellow",
    "-": "red",
    "!": "bold yellow",
    "ok": "green",
    "changed": "yellow",
    "pending": "yellow",
    "skipped": "yellow",
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def about(report: HostReport) -> str:
    gpus = (", ".join(report.stack.gpus) or "no NVIDIA GPU") if report.stack else ""
    return ", ".join(filter(None, [report.system, gpus]))


def notes(report: HostReport) -> Iterator[Text]:
    for note in (*report.preliminaries, *report.warnings, *report.pending):
        yield styled(("  ! ", "bold yellow"), note)


def result_lines(reports: list[HostReport], applied: bool) -> Iterator[Text]:
    for report in reports:
        status = (report.status, "bold " + COLOURS.get(report.status, "red"))
        yield styled((report.name, "bold"), "  ", status, "  ", about(report))
        if applied and report.changes:
            done = count(sum(not change.reboot for change in report.changes), "change")
            yield styled(("  ~ ", "yellow"), done + ", 1 reboot" * report.reboot)
        for finding in report.findings:
            yield styled((f"  {finding.status:<7} ", COLOURS.get(finding.status, "red")), str(finding))
        yield from notes(report)
    statuses = [report.status for report in reports]
    counts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)]
    verified = sum(bool(report.findings) and report.status in ("ok", "changed") for report in reports)
    skipped = sum(finding.status == "skipped" for report in reports for finding in report.findings)
    unchecked = f", with {count(skipped, 'check')} skipped" * bool(skipped)
    yield Text()
    yield styled((f"{count(len(reports), 'host')}: {', '.join(counts)}; {verified} verified{unchecked}.", "bold"))
