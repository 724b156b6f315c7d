"""`provision doctor` for people: the chain from the card to the framework, link by link."""

from collections.abc import Iterator

from rich.text import Text

from provision.cli.render.text import Part, styled
from provision.cli.render.wrapping import sentence
from provision.model.diagnosis import Diagnosis
from provision.model.events import HostReport

_STYLES = {"ok": "green", "note": "yellow", "broken": "bold red"}


def _link_lines(diagnosis: Diagnosis) -> Iterator[Text]:
    name_width = max(len(link.name) for link in diagnosis.links)
    for link in diagnosis.links:
        status = f"  {link.status:<7}"
        name = f"{link.name:<{name_width}}  "
        yield sentence([(status, _STYLES[link.status]), (name, "bold")], link.evidence)
        if link.remedy:
            # It is not wrapped, since it is often a command to copy.
            yield styled(" " * len(status + name), ("remedy: ", "cyan"), link.remedy)


def _cuda_lines(diagnosis: Diagnosis) -> Iterator[Text]:
    """Yield the CUDA version of each part that has one."""
    if not diagnosis.cuda:
        return
    yield Text()
    yield styled(("  CUDA", "bold"))
    for part, version in diagnosis.cuda.items():
        parts: list[Part] = [f"  {version:<7}{part}"]
        if part == "driver":
            parts.append((" (the newest that it runs)", "dim"))
        yield styled(*parts)


def _verdict(diagnosis: Diagnosis) -> str:
    if diagnosis.broken:
        return f"The first broken link is: {diagnosis.broken.name}."
    return "No link is broken."


def doctor_lines(reports: list[HostReport]) -> Iterator[Text]:
    for index, report in enumerate(reports):
        if not report.diagnosis:
            continue
        if index > 0:
            yield Text()
        yield styled((report.name, "bold"), "  ", report.system)
        yield from _link_lines(report.diagnosis)
        yield from _cuda_lines(report.diagnosis)
        yield Text()
        yield styled((f"  {_verdict(report.diagnosis)}", "bold"))
