"""The marks that a plan puts beside its changes, and the legend that explains them."""

from collections.abc import Iterator
from enum import Enum

from rich.text import Text

from provision.cli.render.wrapping import sentence
from provision.model.change import Change
from provision.model.events import HostReport


class Mark(Enum):
    DISRUPTIVE = "[disruptive]"
    MAY_RUN = "[may run]"
    PROVISIONAL = "[provisional]"
    UNKNOWN = "[unknown]"
    REPORTS_NO_CHANGE = "[reports no change]"
    NO_ROLLBACK = "[no rollback]"
    LATER_TASKS = "?"


_MEANINGS = {
    Mark.DISRUPTIVE: "disturbs something that works now",
    Mark.MAY_RUN: "an earlier task's result decides whether and how it runs",
    Mark.PROVISIONAL: "is worked out again once the earlier steps have run",
    Mark.UNKNOWN: "part of it cannot be known until it runs",
    Mark.REPORTS_NO_CHANGE: "runs, but does not count as a change",
    Mark.NO_ROLLBACK: "`provision rollback` cannot undo it",
    Mark.LATER_TASKS: "nothing to do now, but an earlier task may change that",
}


def marks_of(change: Change) -> dict[Mark, str]:
    """Return the change's marks, each with the words that stand beside the change."""
    marks = {}
    if change.disruptive:
        marks[Mark.DISRUPTIVE] = "disruptive"
    if change.depends_on:
        marks[Mark.MAY_RUN] = f"may run: depends on {change.depends_on}"
    elif change.provisional:
        marks[Mark.PROVISIONAL] = "provisional"
    if change.unknown:
        marks[Mark.UNKNOWN] = f"unknown: {change.unknown}"
    if change.reports_no_change:
        marks[Mark.REPORTS_NO_CHANGE] = "reports no change"
    elif not change.reversible:
        marks[Mark.NO_ROLLBACK] = "no rollback"
    return marks


def _marks_used(reports: list[HostReport]) -> list[Mark]:
    used: set[Mark] = set()
    for report in reports:
        if report.error:
            continue
        for change in report.changes:
            used.update(marks_of(change))
        if report.summary.may_run:
            used.add(Mark.LATER_TASKS)
    return [mark for mark in Mark if mark in used]


def legend_lines(reports: list[HostReport]) -> Iterator[Text]:
    """Yield one line for each mark that the hosts' plans use."""
    marks = _marks_used(reports)
    width = max((len(mark.value) for mark in marks), default=0)
    for mark in marks:
        yield sentence([(f"{mark.value:<{width}}  ", "dim")], (_MEANINGS[mark], "dim"))
