"""What `provision run` prints: each distinct output once, under the hosts that gave it."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from provision.cli.render.hosts import host_names
from provision.cli.render.text import COLOURS, Part, count, styled
from provision.cli.render.wrapping import sentence
from provision.model.events import HostReport


def _alike_hosts(reports: list[HostReport]) -> list[list[HostReport]]:
    """Group the hosts by what the command gave. The largest group comes first, so that the odd ones stay in view."""
    groups: dict[tuple[int, str, str], list[HostReport]] = {}
    for report in reports:
        if output := report.output:
            groups.setdefault((output.status, output.stdout, output.stderr), []).append(report)
    return sorted(groups.values(), key=len, reverse=True)


def _group_lines(group: list[HostReport], names_all_hosts: bool) -> Iterator[Text]:
    output = group[0].output
    assert output
    heading: list[Part] = [(host_names(group, in_full=names_all_hosts), "bold")]
    if output.status:
        heading.append((f"  exit status {output.status}", "bold red"))
    yield sentence([], *heading)
    for line in output.stdout.splitlines():
        yield styled(f"  {line}")
    for line in output.stderr.splitlines():
        yield styled((f"  {line}", COLOURS["~"]))


def output_lines(reports: list[HostReport], verbose: bool) -> Iterator[Text]:
    for number, group in enumerate(_alike_hosts(reports)):
        is_the_usual_result = number == 0 and group[0].status == "ok"
        yield from _group_lines(group, names_all_hosts=verbose or not is_the_usual_result)

    succeeded = sum(report.status == "ok" for report in reports)
    totals = f"{count(len(reports), 'host')}: {succeeded} ok"
    for status in ("failed", "unreachable"):
        if hosts := sum(report.status == status for report in reports):
            totals += f", {hosts} {status}"
    yield styled((f"{totals}.", "bold"))


def command_document(reports: list[HostReport], log_path: str) -> dict[str, Any]:
    hosts = {}
    for report in reports:
        output = report.output
        hosts[report.name] = {
            "status": report.status,
            "error": str(report.error) if report.error else None,
            "rc": output.status if output else None,
            "stdout": output.stdout if output else "",
            "stderr": output.stderr if output else "",
        }
    return {"hosts": hosts, "log": log_path}
