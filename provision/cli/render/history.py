"""What `history` and `prune` print."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.hosts import remark_lines
from provision.cli.render.text import Part, count, styled
from provision.model.events import HostReport
from provision.model.sizes import size
from provision.model.summary import KeptItem

_CHANGES_SHOWN = 3
_CHANGE_INDENT = " " * 13
_HISTORY_HEADINGS = {
    "record": "Applies that `rollback` can undo, newest first",
    "cache": "Download caches",
    "saved": "People's files that were moved aside; only `prune --saved` deletes them",
}
_PRUNE_HEADINGS = {
    "record": "Applies that can then no longer be rolled back",
    "cache": "Download caches",
    "saved": "People's files that were moved aside",
}


def _item_lines(item: KeptItem, verbose: bool) -> Iterator[Text]:
    parts: list[Part] = [f"    {size(item.bytes):>7}  {item.name}"]
    if item.is_unfinished:
        parts.append(("  did not finish", "yellow"))
    yield styled(*parts)

    shown = item.changes if verbose else item.changes[:_CHANGES_SHOWN]
    for change in shown:
        yield styled((f"{_CHANGE_INDENT}{change}", "dim"))
    if len(shown) < len(item.changes):
        yield styled((f"{_CHANGE_INDENT}... {len(item.changes) - len(shown)} more with -v", "dim"))


def _host_lines(report: HostReport, headings: dict[str, str], if_empty: str, verbose: bool) -> Iterator[Text]:
    parts: list[Part] = [(report.name, "bold"), "  ", report.system]
    if not report.kept:
        parts.append((f": {if_empty}", "dim"))
    yield styled(*parts)

    for kind, heading in headings.items():
        items = [item for item in report.kept if item.kind == kind]
        if items:
            yield styled(f"  {heading}")
        for item in items:
            yield from _item_lines(item, verbose)


def _total_lines(reports: list[HostReport], ending: str) -> Iterator[Text]:
    total_bytes = 0
    for report in reports:
        total_bytes += sum(item.bytes for item in report.kept)
    yield Text()
    yield styled((f"{count(len(reports), 'host')}: {size(total_bytes)} {ending}.", "bold"))


def history_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    """Yield what each host keeps."""
    readable = [report for report in reports if not report.error]
    for report in readable:
        yield from _host_lines(report, _HISTORY_HEADINGS, "nothing is kept", verbose)
    yield from _total_lines(readable, "kept")


def prune_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    """Yield what `prune` is about to delete."""
    readable = [report for report in reports if not report.error]
    for report in readable:
        yield from _host_lines(report, _PRUNE_HEADINGS, "nothing to delete", verbose)
    yield from _total_lines(readable, "to free")


def freed_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    """Yield what `prune` has deleted."""
    for report in reports:
        for change in report.changes:
            yield styled((report.name, "bold"), "  ", change.summary)
        yield from remark_lines(report, verbose)
