"""The changes of one host's plan, with their details and diffs."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.marks import marks_of
from provision.cli.render.text import COLOURS, Part, count, styled
from provision.cli.render.wrapping import sentence
from provision.model.change import Change
from provision.model.events import HostReport
from provision.model.sizes import size

_DIFF_LINES_SHOWN = 30
_DIFF_HEADER_LINES = 2  # `--- old` and `+++ new`
_SMALLEST_DOWNLOAD_SHOWN = 1_000_000  # bytes
# Details that say what goes away or moves are shown even without -v.
_DETAILS_ALWAYS_SHOWN = ("- ", "> ")


def _indented(text: str) -> Text:
    """Return a line under a change, in the colour of the mark that it starts with."""
    return styled((f"      {text}", COLOURS.get(text[:1], "dim")))


def _headline(change: Change, role_width: int) -> Text:
    asides = []
    if change.fetch_bytes >= _SMALLEST_DOWNLOAD_SHOWN:
        asides.append(size(change.fetch_bytes))
    marks = marks_of(change)
    if marks:
        asides.append(f"[{', '.join(marks.values())}]")
    lead: list[Part] = [(f"  {change.kind} ", COLOURS[change.kind]), f"{change.role:<{role_width}}  "]
    return sentence(lead, change.summary, aside="  ".join(asides))


def _diff_lines(change: Change, verbose: bool) -> Iterator[Text]:
    is_new_file = change.before is None
    if is_new_file and not verbose:
        return
    if change.private and change.before != change.after:
        yield _indented("the file is private; --diff shows its contents")
    lines = change.diff.splitlines()[_DIFF_HEADER_LINES:]
    shown = lines if verbose else lines[:_DIFF_LINES_SHOWN]
    for line in shown:
        yield _indented(line)
    if len(shown) < len(lines):
        yield _indented(f"... {count(len(lines) - len(shown), 'more line')} with -v")


def _later_task_lines(report: HostReport, verbose: bool) -> Iterator[Text]:
    """Tell of the tasks that have nothing to do now, but come after one whose effects cannot be foreseen."""
    steps = report.summary.may_run
    if not steps:
        return
    tasks = list(dict.fromkeys(f"{step.role}: {step.task}" for step in steps))
    text = f"{count(len(tasks), 'later task')} may run, depending on what `{steps[0].after}` and those after it do"
    if not verbose:
        yield sentence([("  ? ", "dim")], f"{text}; -v lists them")
        return
    yield sentence([("  ? ", "dim")], text)
    for task in tasks:
        yield styled((f"      {task}", "dim"))


def change_lines(report: HostReport, verbose: bool) -> Iterator[Text]:
    role_width = max((len(change.role) for change in report.changes), default=0)
    for change in report.changes:
        yield _headline(change, role_width)
        for detail in change.details:
            if verbose or detail.startswith(_DETAILS_ALWAYS_SHOWN):
                yield _indented(detail)
        yield from _diff_lines(change, verbose)
    yield from _later_task_lines(report, verbose)
