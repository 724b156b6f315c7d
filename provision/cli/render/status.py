"""`provision status` for people: one line for each host."""

import shlex
from collections.abc import Iterator, Sequence

from rich.text import Text

from provision.cli.render.text import count, styled
from provision.cli.render.wrapping import sentence
from provision.model.change import abridged
from provision.model.events import HostReport
from provision.model.summary import GpuProcess, HostStatus, Unrecorded

_COLUMNS = ["HOST", "GPUS", "DRIVER", "CUDA", "CUDNN", "ENVS", "DRIFT", "REBOOT", "BUSY"]
_CARD_COLUMNS = ["HOST", "GPU", "CARD", "LOAD", "MEMORY", "USED BY"]
_EMPTY_CELL = "-"


def _drift(report: HostReport, status: HostStatus) -> str:
    if status.drift is None:
        return "?" if report.error or status.drift_unknown else _EMPTY_CELL
    if status.drift == 0:
        return "no"
    return count(status.drift, "change")


def _busy(status: HostStatus) -> str:
    text = count(len(status.busy), "job") if status.busy else "no"
    if status.drained:
        text += ", drained"
    return text


def _cells(report: HostReport) -> list[str]:
    """Return the host's row. A host that could not be read has only its name and the reason."""
    status = report.host_status
    if status is None:
        return [report.name, report.status]
    return [
        report.name,
        status.gpus or _EMPTY_CELL,
        status.driver or _EMPTY_CELL,
        ", ".join(status.cuda) or _EMPTY_CELL,
        status.cudnn or _EMPTY_CELL,
        ", ".join(status.envs) or _EMPTY_CELL,
        _drift(report, status),
        "due" if status.reboot_due else "no",
        _busy(status),
    ]


def _table_row(cells: list[str], widths: list[int]) -> str:
    padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=False)]
    return "  ".join(padded).rstrip()


def _widths(rows: list[list[str]]) -> list[int]:
    """Return each column's width. The first row has every column."""
    widths = [0] * len(rows[0])
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], len(cell))
    return widths


def _table(reports: list[HostReport]) -> Iterator[Text]:
    rows = [_cells(report) for report in reports]
    widths = _widths([_COLUMNS, *rows])
    yield styled((_table_row(_COLUMNS, widths), "bold"))
    for report, row in zip(reports, rows, strict=True):
        style = "" if report.host_status else "red"
        yield styled((_table_row(row, widths), style))


def _labelled_lines(reports: list[HostReport]) -> Iterator[Text]:
    """Yield a line for each host that has the columns' names in it, so that it can be wrapped."""
    name_width = max(len(report.name) for report in reports)
    for report in reports:
        lead = [(f"{report.name:<{name_width}}  ", "bold")]
        if report.host_status is None:
            yield sentence(lead, (report.status, "red"))
            continue
        _, *labelled_cells = zip(_COLUMNS, _cells(report), strict=True)
        facts = [f"{heading.lower()}: {cell}" for heading, cell in labelled_cells if cell != _EMPTY_CELL]
        yield sentence(lead, "; ".join(facts))


def status_lines(reports: list[HostReport], terminal_width: int | None) -> list[Text]:
    """Return a table, unless it is too wide for the terminal, which would break its rows in mid-word."""
    table = list(_table(reports))
    if terminal_width is None or all(row.cell_len <= terminal_width for row in table):
        return table
    return list(_labelled_lines(reports))


def _unrecorded_phrases(items: Sequence[Unrecorded], verbose: bool) -> list[str]:
    """Return phrases such as `ann's env paper` and `tqdm, six in ann's env work`."""
    phrases = [f"{item.account}'s env {item.name}" for item in items if item.kind == "env"]
    packages: dict[str, list[str]] = {}
    for item in items:
        if item.kind != "env":
            where = "from apt" if item.kind == "apt" else f"in {item.account}'s env {item.env}"
            packages.setdefault(where, []).append(item.name)
    for where, names in packages.items():
        phrases.append(f"{', '.join(names) if verbose else abridged(names)} {where}")
    return phrases


def unrecorded_lines(reports: list[HostReport], inventory_name: str, verbose: bool) -> Iterator[Text]:
    """Yield what a rebuild would lose on each host, and the command that records it."""
    unrecorded = {}
    for report in reports:
        if report.host_status and report.host_status.unrecorded:
            unrecorded[report.name] = report.host_status.unrecorded
    if not unrecorded:
        return
    yield Text()
    yield styled(("Not recorded, so a rebuild would lose them:", "bold"))
    for name, items in unrecorded.items():
        yield sentence([f"  {name}  "], "; ".join(_unrecorded_phrases(items, verbose)))
    yield styled(f"To record them: provision capture --update {shlex.quote(inventory_name)}")
    yield styled("That command warns of each one that it cannot record. Copy those before a wipe.")


def _gibibytes(mebibytes: int | None) -> str:
    return "?" if mebibytes is None else f"{mebibytes / 1024:.1f}"


def _age(seconds: int) -> str:
    if seconds < 2 * 3600:
        return f"{seconds // 60} min"
    if seconds < 48 * 3600:
        return f"{seconds // 3600} h"
    return f"{seconds // (24 * 3600)} days"


def _process_text(process: GpuProcess) -> str:
    facts = [f"pid {process.pid}"]
    if process.memory_mib is not None:
        facts.append(f"{_gibibytes(process.memory_mib)} GiB")
    if process.seconds is not None:
        facts.append(_age(process.seconds))
    return f"{process.user or 'unknown'}: {process.command} ({', '.join(facts)})"


def _card_rows(report: HostReport) -> list[list[str]]:
    """Return a row for each card, and one more for each further process on it."""
    if not report.cards:
        return [[report.name, _EMPTY_CELL, report.status if report.error else "no NVIDIA GPU"]]
    rows = []
    for card in report.cards:
        load = "?" if card.load_percent is None else f"{card.load_percent}%"
        memory = f"{_gibibytes(card.memory_used_mib)} of {_gibibytes(card.memory_total_mib)} GiB"
        first_user, *other_users = [_process_text(process) for process in card.processes] or ["nobody"]
        rows.append([report.name, str(card.index), card.name, load, memory, first_user])
        rows += [["", "", "", "", "", user] for user in other_users]
    return rows


def card_lines(reports: list[HostReport]) -> Iterator[Text]:
    rows = [row for report in reports for row in _card_rows(report)]
    widths = _widths([_CARD_COLUMNS, *rows])
    yield styled((_table_row(_CARD_COLUMNS, widths), "bold"))
    for row in rows:
        yield styled(_table_row(row, widths))
