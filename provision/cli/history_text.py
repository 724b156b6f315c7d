"""What `history` and `prune` print."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render import count, notes
from provision.cli.terminal import styled
from provision.model.events import HostReport
from provision.model.outlook import KeptItem
from provision.model.sizes import size

CHANGES_SHOWN = 3
_HEADINGS = {
    "record": "Applies that `rollback` can undo, newest first",
    "cache": "Download caches",
    "saved": "People's files that were moved aside; only `prune --saved` deletes them",
}
_HEADINGS_WHEN_PRUNING = {
    "record": "Applies that can then no longer be rolled back",
    "cache": "Download caches",
    "saved": "People's files that were moved aside",
}


def _item(item: KeptItem, verbose: bool) -> Iterator[Text]:
    yield styled(
        f"    {size(item.bytes):>7}  {item.name}", ("  did not finish" if item.is_unfinished else "", "yellow")
    )
    shown = item.changes if verbose else item.changes[:CHANGES_SHOWN]
    for change in shown:
        yield styled((f"             {change}", "dim"))
    if len(shown) < len(item.changes):
        yield styled((f"             ... {len(item.changes) - len(shown)} more with -v", "dim"))


def history_lines(reports: list[HostReport], is_pruning: bool, verbose: bool) -> Iterator[Text]:
    read = [report for report in reports if not report.error]
    for report in read:
        nothing = "nothing to delete" if is_pruning else "nothing is kept"
        yield styled((report.name, "bold"), "  ", report.system, ("" if report.kept else f": {nothing}", "dim"))
        for kind, heading in (_HEADINGS_WHEN_PRUNING if is_pruning else _HEADINGS).items():
            items = [item for item in report.kept if item.kind == kind]
            if items:
                yield styled(f"  {heading}")
            for item in items:
                yield from _item(item, verbose)
    total = size(sum(item.bytes for report in read for item in report.kept))
    yield Text()
    yield styled((f"{count(len(read), 'host')}: {total} {'to free' if is_pruning else 'kept'}.", "bold"))


def freed_lines(reports: list[HostReport]) -> Iterator[Text]:
    for report in reports:
        for change in report.changes:
            yield styled((report.name, "bold"), "  ", change.summary)
        yield from notes(report)
