"""A plan for a pull request."""

import re
from collections.abc import Iterable, Iterator

from provision.cli.plan_text import VERDICTS, alike, costs, env_label, steps, totals
from provision.cli.render import about, names
from provision.cli.terminal import harmless
from provision.model.errors import merge_problems
from provision.model.events import HostReport


def _text(text: str) -> str:
    """Hosts' and users' words must not become markup or mentions."""
    return re.sub(r"([\\`*_\[\]<>|~&#!@])", r"\\\1", " ".join(harmless(text).split())).replace("@", "@&#8203;")


def _fenced(kind: str, lines: Iterable[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"{fence}{kind}\n{body}\n{fence}"


def _group(group: list[HostReport]) -> Iterator[str]:
    report, outlook = group[0], group[0].outlook
    yield f"### {_text(names(group, True))}"
    yield _text(about(report)) + ("" if report.changes else ": nothing to change")
    rows = [
        (d.part, d.before or "none", d.after or "none", d.why)
        for d in outlook.stack
        if d.kind != "=" and report.changes
    ]
    rows += [(env_label(each, report), "", VERDICTS[each.verdict], each.why) for each in outlook.impact]
    if rows:
        table = ["| Part | Now | After | Why |", "|---|---|---|---|"]
        yield "\n".join([*table, *("| " + " | ".join(map(_text, row)) + " |" for row in rows)])
    if remarks := [*filter(None, [costs(group)]), *outlook.interrupts, *report.warnings, *report.pending]:
        yield "\n".join(f"- {_text(remark)}" for remark in remarks)
    if report.changes:
        # With its mark in the first column, a line is coloured.
        lines = (re.sub(r"^( +)([+~-])", r"\2\1", line.plain[2:]) for line in steps(report, True))
        yield f"<details><summary>{len(report.changes)} changes</summary>\n\n{_fenced('diff', lines)}\n\n</details>"


def plan_markdown(reports: list[HostReport]) -> str:
    parts = [f"**{totals(reports)}**", *(part for group in alike(reports) for part in _group(group))]
    if errors := merge_problems(report.error for report in reports if report.error):
        parts += ["### Could not be planned", _fenced("text", (harmless(str(error)) for error in errors))]
    return "\n\n".join(parts) + "\n"
