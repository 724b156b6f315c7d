"""`provision status`: one line a host."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render import count
from provision.cli.terminal import styled
from provision.model.events import HostReport

_COLUMNS = ("HOST", "GPUS", "DRIVER", "CUDA", "CUDNN", "ENVS", "DRIFT", "REBOOT", "BUSY")


def _cells(report: HostReport) -> list[str]:
    if (found := report.condition) is None:
        return [report.name, report.status]
    drift = (
        ("?" if report.error else "") if found.drift is None else count(found.drift, "change") if found.drift else "no"
    )
    stack = [found.gpus, found.driver, ", ".join(found.cuda), found.cudnn, ", ".join(found.envs), drift]
    busy = count(len(found.busy), "job") if found.busy else "no"
    return [
        report.name,
        *(cell or "-" for cell in stack),
        "due" if found.reboot_due else "no",
        busy + ", drained" * found.drained,
    ]


def status_lines(reports: list[HostReport]) -> Iterator[Text]:
    rows = [list(_COLUMNS), *map(_cells, reports)]
    widths = [max(len(row[column]) for row in rows if row[column:]) for column in range(len(_COLUMNS))]
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()
        yield styled((line, "bold" if row is rows[0] else "red" if len(row) == 2 else ""))
