"""Plans for people: the stack in the user's terms first, packages and files second."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rich.text import Text

from provision.cli.render.changes import change_lines
from provision.cli.render.hosts import host_names, message_lines, remark_lines, system_and_gpus, warning_line
from provision.cli.render.marks import legend_lines
from provision.cli.render.text import COLOURS, Part, count
from provision.cli.render.wrapping import sentence
from provision.model.change import Change
from provision.model.events import HostReport
from provision.model.sizes import size
from provision.model.summary import Impact, Space

VERDICTS = {"unaffected": "unaffected", "rebuild": "must be rebuilt", "breaks": "will stop working"}


class _StackRow(NamedTuple):
    mark: str
    part: str
    text: str
    why: str


def env_label(impact: Impact, report: HostReport) -> str:
    """Return `env NAME`, with the account if the plan tells of several accounts' envs."""
    accounts = {other.account for other in report.summary.impact}
    if len(accounts) > 1:
        return f"env {impact.env} ({impact.account})"
    return f"env {impact.env}"


def _stack_rows(report: HostReport, verbose: bool) -> list[_StackRow]:
    rows = []
    for difference in report.summary.stack:
        if verbose or difference.kind != "=":
            rows.append(_StackRow(difference.kind, difference.part, difference.text, difference.why))
    for impact in report.summary.impact:
        mark = "=" if impact.verdict == "unaffected" else "!"
        rows.append(_StackRow(mark, env_label(impact, report), VERDICTS[impact.verdict], impact.why))
    return rows


def _stack_lines(report: HostReport, verbose: bool) -> Iterator[Text]:
    """Yield what becomes of the driver, CUDA, cuDNN and each env, and what the plan interrupts."""
    rows = _stack_rows(report, verbose)
    part_width = max((len(row.part) for row in rows), default=0)
    text_width = max((len(row.text) for row in rows), default=0)
    for row in rows:
        lead: list[Part] = [(f"  {row.mark} ", COLOURS.get(row.mark, "dim")), (f"{row.part:<{part_width}}  ", "bold")]
        text = row.text.ljust(text_width) if row.why else row.text
        yield sentence(lead, text, aside=row.why)
    for interruption in report.summary.interrupts:
        yield warning_line(interruption)


def _download_cost(changes: list[Change]) -> str:
    known_bytes = sum(change.fetch_bytes for change in changes)
    has_unknown = any(change.unknown for change in changes)
    if known_bytes and has_unknown:
        return f"at least {size(known_bytes)} to fetch"
    if known_bytes:
        return f"{size(known_bytes)} to fetch"
    if has_unknown:
        return "an unknown amount to fetch"
    return ""


def _tightest_spaces(group: list[HostReport]) -> list[Space]:
    """Return the space needed on each mount, with the least free space that any of the hosts has there."""
    by_mount: dict[str, Space] = {}
    for report in group:
        for space in report.summary.space:
            earlier = by_mount.get(space.mount, space)
            by_mount[space.mount] = replace(space, free=min(space.free, earlier.free))
    return list(by_mount.values())


def _space_cost(space: Space) -> str:
    if not space.at_least:
        needed = size(space.needed)
    elif space.needed:
        needed = f"at least {size(space.needed)}"
    else:
        needed = "an unknown amount"
    return f"{needed} on {space.mount} ({size(space.free)} free)"


def costs(group: list[HostReport]) -> str:
    """Return what each host of the group downloads, and the disk space that it needs."""
    parts = []
    download = _download_cost(group[0].changes)
    if download:
        parts.append(download)
    for space in _tightest_spaces(group):
        parts.append(_space_cost(space))
    return "; ".join(parts)


def alike_hosts(reports: list[HostReport], verbose: bool) -> list[list[HostReport]]:
    """Group the planned hosts whose whole plans are the same, including the details that only -v shows."""
    groups: dict[tuple[str, ...], list[HostReport]] = {}
    planned = [report for report in reports if not report.error]
    # Writing out the diffs of a large folder takes long, and only changes that differ need it.
    have_same_changes = all(_have_same_changes(report, planned[0]) for report in planned)
    for report in planned:
        lines = [*_stack_lines(report, verbose=True), *message_lines(report), *remark_lines(report, verbose)]
        if not have_same_changes:
            lines += change_lines(report, verbose=True)
        key = (system_and_gpus(report), report.undoing, *(line.plain for line in lines))
        groups.setdefault(key, []).append(report)
    return list(groups.values())


def _have_same_changes(report: HostReport, other: HostReport) -> bool:
    return report.changes == other.changes and report.summary.may_run == other.summary.may_run


def totals(reports: list[HostReport]) -> str:
    """Return the plan's last line, such as `1 host: 2 to add, 7 to change, 0 to remove, 1 reboot.`"""
    planned = [report for report in reports if not report.error]
    kinds: Counter[str] = Counter()
    may_run = 0
    for report in planned:
        for change in report.changes:
            if change.reboot:
                continue
            if change.may_run:
                may_run += 1
            elif not change.reports_no_change:
                kinds[change.kind] += 1
    reboots = sum(report.reboot for report in planned)

    changes = f"{kinds['+']} to add, {kinds['~']} to change, {kinds['-']} to remove"
    text = f"{count(len(planned), 'host')}: {changes}, {count(reboots, 'reboot')}."
    if may_run:
        text += f" {count(may_run, 'task')} may run."
    if len(planned) < len(reports):
        text += f" {len(reports) - len(planned)} could not be planned."
    return text


def _group_lines(group: list[HostReport], verbose: bool) -> Iterator[Text]:
    report = group[0]
    heading: list[Part] = [(host_names(group, in_full=verbose), "bold"), "  ", system_and_gpus(report)]
    if not report.changes and not report.pending:
        heading.append((": nothing to change", "dim"))
    yield sentence([], *heading)
    if report.undoing:
        yield sentence(["  "], f"Undoing {report.undoing}")

    if report.changes or verbose:
        overview = list(_stack_lines(report, verbose))
        yield from overview
        if overview and report.changes:
            yield Text()

    yield from change_lines(report, verbose)
    cost = costs(group)
    if cost:
        yield sentence(["    "], cost)
    yield from message_lines(report)
    yield from remark_lines(report, verbose)


def plan_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    groups = alike_hosts(reports, verbose)
    for group in groups:
        yield from _group_lines(group, verbose)
        if group[0].changes or group is groups[-1]:
            yield Text()
    legend = list(legend_lines(reports))
    if legend:
        yield from legend
        yield Text()
    yield sentence([], (totals(reports), "bold"))
