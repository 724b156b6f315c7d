"""Results for people, and what plans share with them."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.terminal import styled
from provision.cli.wrapping import sentence
from provision.model.change import abridged
from provision.model.events import HostReport

SOUND = ("ok", "changed")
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


def names(group: list[HostReport], verbose: bool) -> str:
    hosts = [report.name for report in group]
    return ", ".join(hosts) if verbose else abridged(hosts)


def caution(text: str) -> Text:
    return sentence([("  ! ", "bold yellow")], text)


def notes(report: HostReport) -> Iterator[Text]:
    return map(caution, (*report.preliminaries, *report.warnings, *report.pending))


def _result(report: HostReport, applied: bool) -> Iterator[Text]:
    if applied and report.changes:
        done = count(sum(not change.reboot for change in report.changes), "change")
        yield styled(("  ~ ", "yellow"), done + ", 1 reboot" * report.reboot)
    for finding in report.findings:
        yield sentence([(f"  {finding.status:<7} ", COLOURS.get(finding.status, "red"))], str(finding))
    yield from notes(report)


def result_lines(reports: list[HostReport], applied: bool, verbose: bool) -> Iterator[Text]:
    """Hosts with the same result are shown once. Those that need attention come last, and are all named."""
    groups: dict[tuple[str, ...], list[HostReport]] = {}
    for report in sorted(reports, key=lambda report: report.status not in SOUND):
        lines = (line.plain for line in _result(report, applied))
        groups.setdefault((report.status, about(report), *lines), []).append(report)
    for (status, system, *_), group in groups.items():
        hosts = names(group, verbose or status not in SOUND)
        yield sentence([], (hosts, "bold"), "  ", (status, "bold " + COLOURS.get(status, "red")), "  ", system)
        yield from _result(group[0], applied)
    statuses = [report.status for report in reports]
    counts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)]
    verified = sum(report.is_verified for report in reports)
    skipped = sum(finding.status == "skipped" for report in reports for finding in report.findings)
    unchecked = f", with {count(skipped, 'check')} skipped" * bool(skipped)
    yield Text()
    yield styled((f"{count(len(reports), 'host')}: {', '.join(counts)}; {verified} verified{unchecked}.", "bold"))
