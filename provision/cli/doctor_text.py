"""`provision doctor` for people."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.terminal import styled
from provision.cli.wrapping import sentence
from provision.model.diagnosis import Diagnosis
from provision.model.events import HostReport

_STYLES = {"ok": "green", "note": "yellow", "broken": "bold red"}


def _host(diagnosis: Diagnosis) -> Iterator[Text]:
    width = max(len(link.name) for link in diagnosis.links)
    for link in diagnosis.links:
        lead = (f"  {link.status:<7}", _STYLES[link.status]), (f"{link.name:<{width}}  ", "bold")
        yield sentence(lead, link.evidence)
        if link.remedy:
            yield styled(" " * (width + 11), ("remedy: ", "cyan"), link.remedy)
    if diagnosis.cuda:
        yield from (Text(), styled(("  CUDA", "bold")))
    for part, version in diagnosis.cuda.items():
        yield styled(f"  {version:<7}{part}", (" (the newest that it runs)" * (part == "driver"), "dim"))
    yield Text()
    broken = diagnosis.broken
    yield styled((f"  The first broken link is: {broken.name}." if broken else "  No link is broken.", "bold"))


def doctor_lines(reports: list[HostReport]) -> Iterator[Text]:
    for index, report in enumerate(reports):
        if report.diagnosis:
            yield from [Text()] * bool(index)
            yield styled((report.name, "bold"), "  ", report.system)
            yield from _host(report.diagnosis)
