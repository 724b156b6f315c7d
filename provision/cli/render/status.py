"""`provision status` for people: one line for each host."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.text import count, styled
from provision.cli.render.wrapping import sentence
from provision.model.events import HostReport
from provision.model.summary import HostStatus

_COLUMNS = ["HOST", "GPUS", "DRIVER", "CUDA", "CUDNN", "ENVS", "DRIFT", "REBOOT", "BUSY"]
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


def _table(reports: list[HostReport]) -> Iterator[Text]:
    rows = [_cells(report) for report in reports]
    widths = [len(heading) for heading in _COLUMNS]
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], len(cell))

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
