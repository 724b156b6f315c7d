"""Plans and results for people: the stack in the user's terms first, packages and files second."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.terminal import styled
from provision.model.change import Change
from provision.model.events import HostReport
from provision.model.settings import PIP, WHEEL
from provision.model.stack import Stack

_COLOURS = {
    "+": "green",
    "~": "yellow",
    "-": "red",
    "ok": "green",
    "changed": "yellow",
    "pending": "yellow",
    "skipped": "yellow",
}
DIFF_LINES = 30


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def choices(stack: Stack, name_envs: bool = True) -> Iterator[tuple[str, str]]:
    if driver := stack.driver:
        origin = {"nvidia": ", from NVIDIA", "distro": ", from Ubuntu"}.get(driver.source, "")
        yield f"driver {driver.version} {driver.modules}".rstrip() + origin, driver.reason
    for toolkit in stack.toolkits:
        yield f"CUDA {toolkit.version}", toolkit.reason
        if toolkit.cudnn:
            yield (
                f"cuDNN {toolkit.cudnn.version}" + ", from apt" * (toolkit.cudnn.method == "apt"),
                toolkit.cudnn.reason,
            )
    for env in stack.envs:
        where = f"env {env.name}: " * name_envs
        yield f"{where}Python {env.python}", env.python_reason
        for framework in env.frameworks:
            source = f" from {framework.source}" * (framework.source not in (PIP, WHEEL))
            yield f"{where}{framework.name} {framework.label}{source}", f"{framework.reason}; {env.cuda_of(framework)}"


def _heading(report: HostReport, with_status: bool = False) -> Text:
    gpus = (", ".join(report.stack.gpus) or "no NVIDIA GPU") if report.stack else ""
    about = ", ".join(filter(None, [report.system, gpus]))
    status = [(report.status, "bold " + _COLOURS.get(report.status, "red")), ("  ", "")] if with_status else []
    return styled((report.name, "bold"), "  ", *status, about)


def _change(change: Change, width: int, verbose: bool) -> Iterator[Text]:
    notes = ["disruptive"] * change.disruptive + ["provisional"] * change.provisional
    mark = (f"  {change.kind} ", _COLOURS[change.kind])
    yield styled(mark, f"{change.role:<{width}}  {change.summary}", (f"  [{', '.join(notes)}]" * bool(notes), "dim"))
    # What goes away is never folded.
    for detail in change.details if verbose else [line for line in change.details if line.startswith("- ")]:
        yield styled((f"      {detail}", _COLOURS.get(detail[:1], "dim")))
    lines = change.diff.splitlines()[2:] if verbose or change.before is not None else []
    for line in lines if verbose else lines[:DIFF_LINES]:
        yield styled((f"      {line}", _COLOURS.get(line[:1], "dim")))
    if not verbose and lines[DIFF_LINES:]:
        yield styled((f"      ... {len(lines) - DIFF_LINES} more lines with -v", "dim"))


def _notes(report: HostReport) -> Iterator[Text]:
    for note in (*report.warnings, *report.pending):
        yield styled(("  ! ", "bold yellow"), note)


def plan_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    planned = [report for report in reports if not report.error]
    for report in planned:
        yield _heading(report) + styled(("" if report.changes else ": nothing to change", "dim"))
        for choice, reason in choices(report.stack) if report.stack and (report.changes or verbose) else ():
            yield styled(f"    {choice}", (f"  ({reason})", "dim"))
        width = max((len(change.role) for change in report.changes), default=0)
        for change in report.changes:
            yield from _change(change, width, verbose)
        yield from _notes(report)
        if report.changes or report is planned[-1]:
            yield Text()
    kinds = [change.kind for report in planned for change in report.changes if not change.reboot]
    totals = f"{kinds.count('+')} to add, {kinds.count('~')} to change, {kinds.count('-')} to remove"
    unplanned = f" {len(reports) - len(planned)} could not be planned." * (len(planned) < len(reports))
    reboots = _count(sum(report.reboot for report in planned), "reboot")
    yield styled((f"{_count(len(planned), 'host')}: {totals}, {reboots}.{unplanned}", "bold"))


def result_lines(reports: list[HostReport], applied: bool) -> Iterator[Text]:
    for report in reports:
        yield _heading(report, with_status=True)
        if applied and report.changes:
            done = _count(sum(not change.reboot for change in report.changes), "change")
            yield styled(("  ~ ", "yellow"), done + ", 1 reboot" * report.reboot)
        for finding in report.findings:
            yield styled((f"  {finding.status:<7} ", _COLOURS.get(finding.status, "red")), str(finding))
        yield from _notes(report)
    statuses = [report.status for report in reports]
    counts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)]
    verified = sum(bool(report.findings) and report.status in ("ok", "changed") for report in reports)
    skipped = sum(finding.status == "skipped" for report in reports for finding in report.findings)
    unchecked = f", with {_count(skipped, 'check')} skipped" * bool(skipped)
    yield Text()
    yield styled((f"{_count(len(reports), 'host')}: {', '.join(counts)}; {verified} verified{unchecked}.", "bold"))
