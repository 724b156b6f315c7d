"""Each card's limits and load, as nvidia-smi gives them."""

import csv
from dataclasses import dataclass

_CSV = "--format=csv,noheader,nounits"
LIMITS_QUERY = [
    "nvidia-smi",
    "--query-gpu=index,compute_mode,power.limit,power.default_limit,power.min_limit,power.max_limit",
    _CSV,
]
LOAD_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,name,utilization.gpu,memory.used,memory.total", _CSV]
PROCESSES_QUERY = ["nvidia-smi", "--query-compute-apps=gpu_uuid,pid,used_memory,process_name", _CSV]


@dataclass(frozen=True)
class CardLimits:
    """The figures are in watts, or None where the card has none."""

    index: int
    compute_mode: str
    power_limit: float | None
    default: float | None
    lowest: float | None
    highest: float | None


def rows(output: str, width: int) -> list[list[str]]:
    """Return the lines that have this many fields or more. An error or a warning has fewer."""
    return [row for row in csv.reader(output.splitlines(), skipinitialspace=True) if len(row) >= width]


def number(field: str) -> float | None:
    """Return a figure, or None for a text such as `[N/A]` or `[Not Supported]`."""
    return float(field) if field.replace(".", "", 1).isdecimal() else None


def parse_limits(output: str) -> list[CardLimits]:
    cards = []
    for index, mode, limit, default, lowest, highest, *_ in rows(output, 6):
        cards.append(
            CardLimits(int(index), mode.lower(), number(limit), number(default), number(lowest), number(highest))
        )
    return cards
