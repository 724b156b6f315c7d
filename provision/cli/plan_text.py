"""Plans for people: the stack in the user's terms first, packages and files second."""

from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text

from provision.cli.render import COLOURS, about, caution, count, names, notes
from provision.cli.terminal import styled
from provision.cli.wrapping import Part, sentence
from provision.model.change import Change
from provision.model.events import HostReport
from provision.model.outlook import Impact, Space
from provision.model.sizes import size

DIFF_LINES = 30
VERDICTS = {"unaffected": "unaffected", "rebuild": "must be rebuilt", "breaks": "will stop working"}


def labels(change: Change) -> list[str]:
    found = ["disruptive"] * change.disruptive + ["provisional"] * change.provisional
    return found + [f"unknown: {change.unknown}"] * bool(change.unknown) + ["no rollback"] * (not change.reversible)


def _change(change: Change, width: int, verbose: bool) -> Iterator[Text]:
    mark, marks = (f"  {change.kind} ", COLOURS[change.kind]), labels(change)
    amount = f"  {size(change.fetch_bytes)}" * (change.fetch_bytes >= 1e6)
    tail = amount + f"  [{', '.join(marks)}]" * bool(marks)
    yield sentence([mark, f"{change.role:<{width}}  "], change.summary, aside=tail.lstrip())
    # What goes away or moves is never folded.
    for detail in change.details if verbose else [line for line in change.details if line.startswith(("- ", "> "))]:
        yield styled((f"      {detail}", COLOURS.get(detail[:1], "dim")))
    if change.private and change.before != change.after and (verbose or change.before is not None):
        yield styled(("      the file is private; --diff shows its contents", "dim"))
    lines = change.diff.splitlines()[2:] if verbose or change.before is not None else []
    for line in lines if verbose else lines[:DIFF_LINES]:
        yield styled((f"      {line}", COLOURS.get(line[:1], "dim")))
    if not verbose and lines[DIFF_LINES:]:
        yield styled((f"      ... {len(lines) - DIFF_LINES} more lines with -v", "dim"))


def env_label(impact: Impact, report: HostReport) -> str:
    several = len({each.account for each in report.outlook.impact}) > 1
    return f"env {impact.env}" + f" ({impact.account})" * several


def _stack(report: HostReport, verbose: bool) -> Iterator[Text]:
    rows = [(d.kind, d.part, d.text, d.why) for d in report.outlook.stack if verbose or d.kind != "="]
    for impact in report.outlook.impact:
        rows.append(
            (
                "=" if impact.verdict == "unaffected" else "!",
                env_label(impact, report),
                VERDICTS[impact.verdict],
                impact.why,
            )
        )
    widths = [max((len(row[column]) for row in rows), default=0) for column in (1, 2)]
    for kind, part, text, why in rows:
        lead: list[Part] = [(f"  {kind} ", COLOURS.get(kind, "dim")), (f"{part:<{widths[0]}}  ", "bold")]
        yield sentence(lead, f"{text:<{widths[1] * bool(why)}}", aside=why)
    yield from map(caution, report.outlook.interrupts)


def costs(group: list[HostReport]) -> str:
    """The free space is the least among the hosts."""
    changes, spaces = group[0].changes, dict[str, Space]()
    for space in (space for report in group for space in report.outlook.space):
        spaces[space.mount] = replace(space, free=min(space.free, spaces.get(space.mount, space).free))
    fetched, unknown = sum(change.fetch_bytes for change in changes), any(change.unknown for change in changes)
    parts = [f"{'at least ' * unknown}{size(fetched)} to fetch"] * bool(fetched) or [
        "an unknown amount to fetch"
    ] * unknown
    for space in spaces.values():
        needed = (
            f"{'at least ' * space.at_least}{size(space.needed)}"
            if space.needed or not space.at_least
            else "an unknown amount"
        )
        parts.append(f"{needed} on {space.mount} ({size(space.free)} free)")
    return "; ".join(parts)


def _may_run(report: HostReport, verbose: bool) -> Iterator[Text]:
    listed = report.outlook.may_run
    if not listed:
        return
    tasks = list(dict.fromkeys(f"{each.role}: {each.task}" for each in listed))
    text = f"{count(len(tasks), 'later task')} may run, depending on what `{listed[0].after}` and those after it do"
    yield sentence([("  ? ", "dim")], text if verbose else f"{text}; -v lists them")
    for task in tasks if verbose else ():
        yield styled((f"      {task}", "dim"))


def steps(report: HostReport, verbose: bool) -> Iterator[Text]:
    width = max((len(change.role) for change in report.changes), default=0)
    for change in report.changes:
        yield from _change(change, width, verbose)
    yield from _may_run(report, verbose)


def alike(reports: list[HostReport]) -> list[list[HostReport]]:
    """Hosts whose whole plans read the same."""
    groups: dict[object, list[HostReport]] = {}
    for report in (report for report in reports if not report.error):
        lines = (line.plain for line in (*_stack(report, True), *steps(report, True), *notes(report)))
        groups.setdefault((about(report), report.undoing, *lines), []).append(report)
    return list(groups.values())


def totals(reports: list[HostReport]) -> str:
    planned = [report for report in reports if not report.error]
    kinds = [change.kind for report in planned for change in report.changes if not (change.reboot or change.may_run)]
    changes = f"{kinds.count('+')} to add, {kinds.count('~')} to change, {kinds.count('-')} to remove"
    unplanned = f" {len(reports) - len(planned)} could not be planned." * (len(planned) < len(reports))
    return f"{count(len(planned), 'host')}: {changes}, {count(sum(r.reboot for r in planned), 'reboot')}.{unplanned}"


def plan_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    groups = alike(reports)
    for group in groups:
        report = group[0]
        yield styled(
            (names(group, verbose), "bold"),
            "  ",
            about(report),
            ("" if report.changes or report.pending else ": nothing to change", "dim"),
        )
        if report.undoing:
            yield styled(f"  Undoing {report.undoing}")
        overview = list(_stack(report, verbose)) if report.changes or verbose else []
        yield from (*overview, *[Text()] * bool(overview and report.changes))
        yield from steps(report, verbose)
        if cost := costs(group):
            yield sentence(["    "], cost)
        yield from notes(report)
        if report.changes or group is groups[-1]:
            yield Text()
    yield styled((totals(reports), "bold"))
